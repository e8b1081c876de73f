"""Run a function over items. The rows of a table and the blocks of a volume are both items."""

from bioimageflow_nb.core.monitor import Cancelled, Monitor, current_monitor, monitored
from bioimageflow_nb.execution.config import DaskConfig, RunnerConfig, SlurmConfig, available_cpus
from bioimageflow_nb.execution.threads import Failure, run_items

__all__ = [
    "Cancelled",
    "DaskConfig",
    "Failure",
    "Monitor",
    "RunnerConfig",
    "SlurmConfig",
    "available_cpus",
    "current_monitor",
    "monitored",
    "run_items",
]
