"""What a view may know of a workflow and of its runs. Nothing here changes either, and no row runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import TYPE_CHECKING

from bioimageflow_nb.engine.events import ProgressEvent
from bioimageflow_nb.engine.planning.planner import Planner
from bioimageflow_nb.engine.results import Result
from bioimageflow_nb.engine.rows.runner import RowFailure
from bioimageflow_nb.graph.flattening import FlatGraph
from bioimageflow_nb.graph.node import Node
from bioimageflow_nb.workflow.runs import Activity, activities_of

if TYPE_CHECKING:
    from bioimageflow_nb.workflow.workflow import Inputs, Workflow


@dataclass(frozen=True)
class RunView:
    """A run, read-only. Two views of one run are equal."""

    _activity: Activity

    @property
    def started_by(self) -> "Workflow":
        return self._activity.workflow

    @property
    def node_names(self) -> list[str]:
        return list(self._activity.run.recipes)

    @property
    def is_cancelling(self) -> bool:
        return self._activity.run.cancel.is_set()

    @property
    def latest_events(self) -> list[ProgressEvent]:
        """Of a run in the background, each node's last."""
        return list(self._activity.latest.copy().values())

    @property
    def results(self) -> Mapping[str, Result]:
        return MappingProxyType(self._activity.run.scope.results)


def runs_of(workflow: "Workflow") -> frozenset[RunView]:
    """Those in progress, with any from before its cell was run again."""
    return frozenset(map(RunView, activities_of(workflow)))


def last_failures(workflow: "Workflow") -> Sequence[RowFailure]:
    return tuple(workflow._failures)


def node_named(workflow: "Workflow", scoped_name: str) -> Node:
    """A name such as `outer/inner` reaches into a nested workflow."""
    return workflow._node(scoped_name)


def flattened(workflow: "Workflow", inputs: "Inputs", names: Sequence[str] = ()) -> FlatGraph:
    """The graph as a run would see it. A faulty input is refused."""
    return workflow._flat(inputs, names)


def planner_of(workflow: "Workflow", flat: FlatGraph) -> Planner:
    return Planner(flat.steps(), workflow._settings(), dev_mode=False)


def stored_result(workflow: "Workflow", scoped_name: str, inputs: "Inputs") -> Result | None:
    """As much of a node's result as is up to date."""
    return workflow._peek(scoped_name, inputs)
