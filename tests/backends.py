"""Fixtures that repeat a test on each backend. A conftest.py imports them.

The Slurm tests use whichever cluster is there. On a real one, give pytest a `--basetemp` that the nodes share, and
put the partition and account in slurm.toml.
"""

import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from bioimageflow_nb import DaskConfig, RunnerConfig, SlurmConfig
from tests.abilities import WINE

JOB_TYPES = ["subprocess", "slurm", "dask"]


def wait_until(condition):
    """The test's timeout ends a wait in vain."""
    while not (value := condition()):
        time.sleep(0.05)
    return value


@pytest.fixture(scope="session")
def slurm(require):
    """Runs a Slurm command and returns what it prints."""
    # Without a configuration, Slurm's commands would search the network for a controller.
    configured = "SLURM_CONF" in os.environ or any(
        Path(each).exists() for each in ("/etc/slurm/slurm.conf", "/run/slurm/conf/slurm.conf")
    )
    require(configured and shutil.which("sbatch"), "there is no Slurm; set SLURM_CONF to that of a running one")
    return lambda *command: subprocess.run(command, capture_output=True, text=True, check=True).stdout


@pytest.fixture(scope="module")
def dask_client():
    if WINE:
        pytest.skip("Dask waits for ever for a tick of Windows' coarse clock, which Wine lacks")
    import dask
    from distributed import Client, LocalCluster

    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with (
        # Or the cluster gives up a killed worker that takes over 15 s to restart, as on a busy machine.
        dask.config.set({"distributed.deploy.lost-worker-timeout": "10m"}),
        LocalCluster(n_workers=2, threads_per_worker=1, scheduler_kwargs={"dashboard": False}, **loopback) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module", params=JOB_TYPES)
def backend(request):
    """Makes the `job_type` and `job_config` keywords for a run under a given `tmp_root`."""
    job_type = request.param
    if job_type == "slurm":
        request.getfixturevalue("slurm")
    kind = {"subprocess": RunnerConfig, "slurm": SlurmConfig, "dask": DaskConfig}[job_type]
    fixed = {"client": request.getfixturevalue("dask_client")} if job_type == "dask" else {}

    def options(tmp_root, **settings):
        pause = 0.25 if job_type == "slurm" else 0.1  # Each look at Slurm starts a program.
        return {"job_type": job_type, "job_config": kind(tmp_root=tmp_root, poll_interval=pause, **fixed, **settings)}

    return options
