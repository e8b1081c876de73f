from tests.backends import backend, dask_client, slurm  # noqa: F401
