"""Which tools run in an environment of their own, and with which workers."""

import os
from collections.abc import Callable, Iterable, Mapping

from bioimageflow_nb.core.environment import GENERAL_ENV, EnvironmentSpec
from bioimageflow_nb.core.tool import BaseTool, ProcessingTool
from bioimageflow_nb.execution.environments import Launch

_GPUS = "CUDA_VISIBLE_DEVICES"


class WorkflowEnvironment:
    """How one environment's workers are started. `Workflow.get_environment` returns it.

    Attributes:
        max_workers: How many processes. 0 takes the workflow's `max_workers`.
        worker_env: Gives the environment variables of each worker, from its number. By default, GPUs are shared out.
        worker_timeout: A worker that is silent for this many seconds fails its row, and is replaced.
    """

    __slots__ = ("_name", "_spec", "max_workers", "worker_env", "worker_timeout")

    def __init__(self, name: str, spec: EnvironmentSpec | None = None) -> None:
        self._name, self._spec = name, spec
        self.max_workers = 0
        self.worker_env: Callable[[int], Mapping[str, str]] | None = None
        self.worker_timeout: float | None = None

    @property
    def name(self) -> str:
        return self._name

    @property
    def spec(self) -> EnvironmentSpec | None:
        """None while the environment is known only by its name."""
        return self._spec

    def __repr__(self) -> str:
        return f"<WorkflowEnvironment {self.name!r}: max_workers={self.max_workers}>"


def is_isolated(tool: BaseTool, use_wetlands: bool | None) -> bool:
    if not isinstance(tool, ProcessingTool) or use_wetlands is False or tool.needs_library:
        return False
    return bool(use_wetlands) or tool.environment != GENERAL_ENV


def launch_for(settings: WorkflowEnvironment, tools: Iterable[ProcessingTool], default_workers: int) -> Launch:
    """`tools` are those that share the environment."""
    if not isinstance(settings.max_workers, int) or settings.max_workers < 0:
        raise ValueError(f"max_workers of '{settings.name}' must be 0 or more; got {settings.max_workers!r}.")
    gpus = max((tool.resources.gpu for tool in tools if tool.resources), default=0)
    variables_of = settings.worker_env or (lambda number: {_GPUS: _gpus_of(number, gpus)} if gpus else {})
    workers = range(settings.max_workers or default_workers)
    variables = tuple({name: str(value) for name, value in variables_of(number).items()} for number in workers)
    return Launch(variables, settings.worker_timeout)


def _gpus_of(worker: int, each: int) -> str:
    """Workers take turns at the GPUs that the kernel was given, which on a cluster need not start at 0."""
    wanted = range(worker * each, (worker + 1) * each)
    if _GPUS not in os.environ:
        return ",".join(map(str, wanted))
    given = [device.strip() for device in os.environ[_GPUS].split(",")]
    return ",".join(dict.fromkeys(given[number % len(given)] for number in wanted))
