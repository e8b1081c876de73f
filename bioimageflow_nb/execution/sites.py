"""Where the rows of a node run: on the kernel's threads, or as tasks of a backend."""

import dataclasses
from typing import NamedTuple

from bioimageflow_nb.core.environment import ResourceSpec
from bioimageflow_nb.execution.config import RunnerConfig, SlurmConfig, config_for


class Site(NamedTuple):
    """`workers` is None where the backend is to choose."""

    job_type: str = "local"
    config: RunnerConfig | None = None
    workers: int | None = None

    def checked(self, store: str = ".") -> "Site":
        """Every worker must see the result store anyway, so that serves as the shared folder unless one is named."""
        if not (self.workers is None or (isinstance(self.workers, int) and self.workers >= 1)):
            raise ValueError(f"max_workers must be a whole number of at least 1; got {self.workers!r}.")
        config = SlurmConfig() if self.config is None and self.job_type == "slurm" else self.config
        if isinstance(config, SlurmConfig) and config.tmp_root is None:
            config = dataclasses.replace(config, tmp_root=store)
        return self._replace(config=config_for(self.job_type, config))

    def with_resources(self, needs: ResourceSpec | None) -> "Site":
        """What a tool declares overrides the configuration.

        >>> site = Site("slurm", SlurmConfig(mem="2G"), 50).with_resources(ResourceSpec(gpu=1, max_concurrent=4))
        >>> site.config.gpus, site.config.mem, site.workers
        (1, '2G', 4)
        """
        if needs is None or self.job_type == "local":
            return self
        config = self.config
        if isinstance(config, SlurmConfig):
            config = dataclasses.replace(
                config,
                cpus_per_task=needs.cpu if needs.cpu > 1 else config.cpus_per_task,
                gpus=config.gpus if needs.gpu_optional else needs.gpu or config.gpus,
                mem=needs.memory.replace(" ", "") if needs.memory else config.mem,
            )
        elif config and self.job_type == "subprocess":
            config = dataclasses.replace(config, gpus=needs.gpu or config.gpus)
        limits = [limit for limit in (self.workers, needs.max_concurrent) if limit]
        return Site(self.job_type, config, min(limits, default=None))
