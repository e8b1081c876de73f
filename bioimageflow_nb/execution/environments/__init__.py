"""Isolated environments, which Wetlands builds, and the worker processes that run in them."""

from bioimageflow_nb.execution.environments.building import EnvironmentBuildError, configure_wetlands
from bioimageflow_nb.execution.environments.manager import Launch, WetlandsEnvManager, WorkerPool
from bioimageflow_nb.execution.environments.worker import Caller, WorkerError, WorkerTimeoutError

__all__ = [
    "Caller",
    "EnvironmentBuildError",
    "Launch",
    "WetlandsEnvManager",
    "WorkerError",
    "WorkerPool",
    "WorkerTimeoutError",
    "configure_wetlands",
]
