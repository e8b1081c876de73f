"""Which tools run in an environment of their own, and with which workers."""

from collections.abc import Callable, Iterable, Mapping

from bioimageflow_nb.core.environment import GENERAL_ENV, EnvironmentSpec
from bioimageflow_nb.core.tool import BaseTool, ProcessingTool
from bioimageflow_nb.execution.environments import Launch
from bioimageflow_nb.execution.gpus import gpu_variables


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
    variables_of = settings.worker_env or (lambda number: gpu_variables(number, gpus))
    workers = range(settings.max_workers or default_workers)
    variables = tuple({name: str(value) for name, value in variables_of(number).items()} for number in workers)
    return Launch(variables, settings.worker_timeout)
