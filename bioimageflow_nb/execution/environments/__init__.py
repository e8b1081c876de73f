"""Isolated environments, which Wetlands builds, and the worker processes that run in them."""

from bioimageflow_nb.execution.environments.building import EnvironmentBuildError, configure_wetlands
from bioimageflow_nb.execution.environments.manager import (
    Launch,
    WetlandsEnvManager,
    WorkerPool,
    kernel_pool,
    release_kernel_pool,
)
from bioimageflow_nb.execution.environments.worker import Caller, Occasion, WorkerError, WorkerTimeoutError

__all__ = [
    "Caller",
    "EnvironmentBuildError",
    "Launch",
    "Occasion",
    "WetlandsEnvManager",
    "WorkerError",
    "WorkerPool",
    "WorkerTimeoutError",
    "configure_wetlands",
    "kernel_pool",
    "release_kernel_pool",
]
