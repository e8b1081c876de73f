"""Engines: how a graph is scheduled, and how long its workers live."""

from collections.abc import Iterator, Mapping, Sequence
from enum import StrEnum
from typing import TYPE_CHECKING, Any, ClassVar, Self

from bioimageflow_nb.execution.environments import WetlandsEnvManager

if TYPE_CHECKING:
    import pandas as pd

    from bioimageflow_nb.engine.steps import NodeStep
    from bioimageflow_nb.graph.node import Node
    from bioimageflow_nb.workflow.workflow import Workflow

_kept_managers: dict[str, WetlandsEnvManager] = {}


class EnvironmentLifetime(StrEnum):
    """
    Attributes:
        EXECUTION: Workers stop when each run ends.
        ENGINE: They stay, with the models that they have loaded, until the engine is closed.
        EXTERNAL: They belong to whoever made the `env_manager`.
    """

    EXECUTION = "execution"
    ENGINE = "engine"
    EXTERNAL = "external"


class DefaultEngine:
    """Runs independent branches side by side. Pass one to `Workflow.compute`; `Workflow.create_engine` makes one.

    Args:
        use_wetlands: True isolates every tool that can be, and False none. By default, those with an environment
            of their own.
        wetlands_config: The settings of `configure_wetlands`, for this engine.
        env_manager: A manager to share with other engines.
    """

    _parallel: ClassVar[bool] = True

    def __init__(
        self,
        use_wetlands: bool | None = None,
        *,
        wetlands_config: Mapping[str, Any] | None = None,
        environment_lifetime: EnvironmentLifetime | str = EnvironmentLifetime.EXECUTION,
        env_manager: WetlandsEnvManager | None = None,
    ) -> None:
        self.environment_lifetime = EnvironmentLifetime(environment_lifetime)
        if env_manager is not None and use_wetlands is False:
            raise ValueError("A direct engine starts no workers, so it takes no env_manager. Pass use_wetlands=True.")
        if env_manager is None and self.environment_lifetime is EnvironmentLifetime.EXTERNAL:
            raise ValueError("environment_lifetime='external' needs the env_manager whose workers it is to use.")
        self._use_wetlands = use_wetlands
        self._manager = None if use_wetlands is False else env_manager or WetlandsEnvManager(**(wetlands_config or {}))
        self._is_closed = False

    @property
    def environment_manager(self) -> WetlandsEnvManager | None:
        """None for a direct engine."""
        return self._manager

    def execute(self, targets: Sequence["Node"], workflow: "Workflow") -> dict[str, "pd.DataFrame"]:
        """The table of each target, by name."""
        tables = workflow.compute(*targets, engine=self)
        return tables if len(targets) > 1 else {target.name: tables for target in targets}

    def execute_steps(self, targets: Sequence["Node"], workflow: "Workflow") -> Iterator["NodeStep"]:
        self._refuse_if_closed()
        return workflow.compute_steps(*targets, engine=self)

    def close(self) -> None:
        """Stop the workers, unless they are another's. A closed engine runs nothing."""
        self._is_closed = True
        if self._manager and self.environment_lifetime is not EnvironmentLifetime.EXTERNAL:
            self._manager.shutdown_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _refuse_if_closed(self) -> None:
        if self._is_closed:
            raise RuntimeError("This engine is closed. Make another with wf.create_engine().")

    def _end_execution(self) -> None:
        if self._manager and self.environment_lifetime is EnvironmentLifetime.EXECUTION:
            self._manager.shutdown_all()


class SequentialEngine(DefaultEngine):
    """Runs one node at a time, in a fixed order."""

    _parallel = False


def kept_manager(config: Mapping[str, Any]) -> WetlandsEnvManager:
    """The process's one for these settings, whose workers outlive a workflow whose cell is run again."""
    return _kept_managers.setdefault(repr(config), WetlandsEnvManager(**config))
