"""What a view may know of a workflow and of its runs. Nothing here changes either."""

import dataclasses
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import TYPE_CHECKING

from bioimageflow_nb.engine.events import ProgressEvent
from bioimageflow_nb.engine.planning.planner import Planner
from bioimageflow_nb.engine.results import Result
from bioimageflow_nb.engine.rows.runner import RowFailure
from bioimageflow_nb.engine.run import Run
from bioimageflow_nb.graph.flattening import FlatGraph
from bioimageflow_nb.graph.node import Node
from bioimageflow_nb.store.assets import is_temporary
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


def make_again(workflow: "Workflow", scoped_name: str, inputs: "Inputs", paths: Iterable[object]) -> None:
    """Have those of the paths there that are files of a temporary node, this one or one upstream of it."""
    gone = [path for path in paths if isinstance(path, str) and is_temporary(path) and not os.path.lexists(path)]
    if not gone:
        return
    node = workflow._flat(inputs, [scoped_name]).node(scoped_name)
    run = Run([node], dataclasses.replace(workflow._settings(), listeners=tuple), dev_mode=False, on_error="raise")
    with run.open(is_noted=False):
        for name, result in workflow._stored(node).items():
            run.scope.add(name, result)
        if run.scope.temporary:
            run.scope.temporary.provide(gone)


def stored_result(workflow: "Workflow", scoped_name: str, inputs: "Inputs") -> Result | None:
    """As much of a node's result as is up to date."""
    return workflow._peek(scoped_name, inputs)
