"""Settings of a backend, and what this machine offers."""

import os
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class RunnerConfig:
    """Settings that every backend understands.

    Attributes:
        poll_interval: Seconds between two status polls of a scheduler. Threads need no polling.
        tmp_root: The folder for the intermediate arrays of an operation. The default is the system's.
    """

    poll_interval: float = 10.0
    tmp_root: str | Path | None = None


def available_cpus() -> int:
    """The number of CPUs that this process may use, which inside a cluster job is fewer than the machine has."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
