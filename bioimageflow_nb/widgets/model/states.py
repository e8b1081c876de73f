"""What a view says of each node, and how each state looks."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from bioimageflow_nb.engine.planning.plan import ALWAYS_RUNS, STATUS_LABELS, Plan
from bioimageflow_nb.graph.errors import OutdatedCellError
from bioimageflow_nb.graph.nesting import WorkflowNode
from bioimageflow_nb.graph.node import Node
from bioimageflow_nb.graph.table_tool import DataFrameTool
from bioimageflow_nb.widgets.model.inputs import shown_inputs

if TYPE_CHECKING:
    from bioimageflow_nb.workflow.workflow import Workflow


class NotStoredError(ValueError):
    """A node has no rows to show."""


class Look(NamedTuple):
    """A state is told by its symbol and its word too, never by colour alone."""

    symbol: str
    ink: str
    fill: str
    dashed: bool = False


LOOKS = {
    "cached": Look("✓", "#1a7f37", "#e3f6e8"),
    ALWAYS_RUNS: Look("∞", "#1a7f37", "#f6f8fa"),
    "running": Look("▸", "#0969da", "#e2f0ff"),
    "stale": Look("↻", "#9a6700", "#fff4d1"),
    "new": Look("+", "#7a4fd0", "#f3edff"),
    "partial": Look("◐", "#9a6700", "#fff4d1"),
    "waiting": Look("…", "#636c76", "#f6f8fa", dashed=True),
    "failed": Look("✕", "#cf222e", "#ffebe9"),
    "skipped": Look("–", "#636c76", "#f6f8fa", dashed=True),
    "unknown": Look("?", "#636c76", "#f6f8fa"),
}
SKIPPED_OPACITY = 0.5


@dataclass(frozen=True)
class NodeState:
    """
    Attributes:
        status: A key of `LOOKS`.
        is_cause: Whether the reason is the node's own, and more than that it has never run.
    """

    status: str = "unknown"
    reason: str = ""
    rows_total: int | None = None
    rows_cached: int | None = None
    is_cause: bool = False
    warnings: tuple[str, ...] = ()

    @property
    def rows_to_run(self) -> int | None:
        return None if self.rows_total is None or self.rows_cached is None else self.rows_total - self.rows_cached

    def at_rest(self) -> "NodeState":
        """For a still, which may be read long after its run has ended."""
        return dataclasses.replace(self, status="partial") if self.status == "running" else self


def states_of(plan: Plan) -> dict[str, NodeState]:
    """A node that waits for a stale one is shown as stale too, so that the reach of an edit can be seen."""
    states: dict[str, NodeState] = {}
    for name, entry in plan.items():
        has_run = entry.reason != "never run"
        follows_stale = has_run and any(states[each].status == "stale" for each in entry.pending_upstreams)
        status = "stale" if follows_stale else STATUS_LABELS[entry.status]
        if status == "new" and entry.rows_cached:
            status = "partial"
        elif entry.reason == ALWAYS_RUNS and not entry.pending_upstreams:
            status = ALWAYS_RUNS
        is_cause = has_run and not (entry.cached or entry.skipped or entry.pending_upstreams or status == ALWAYS_RUNS)
        states[name] = NodeState(
            status, entry.reason or "", entry.rows_total, entry.rows_cached, is_cause, entry.warnings
        )
    return states


def plan_states(workflow: "Workflow") -> tuple[dict[str, NodeState], str]:
    """Each node's state; or none, and the error that `plan` raised."""
    try:
        return states_of(workflow.plan(inputs=shown_inputs(workflow))), ""
    except Exception as error:
        return {}, describe_error(error)


def is_table_step(node: Node | None) -> bool:
    """Whether a node makes its table whole, so that the store has all of it or nothing."""
    return node is not None and isinstance(node.tool, DataFrameTool) and not isinstance(node, WorkflowNode)


def describe_error(error: BaseException) -> str:
    if isinstance(error, OutdatedCellError):
        return str(error)
    return "\n".join([f"{type(error).__name__}: {error}", *getattr(error, "__notes__", ())])


def summary(states: Mapping[str, NodeState]) -> str:
    """
    >>> summary({"a": NodeState("stale"), "b": NodeState("cached"), "c": NodeState("stale")})
    '1 cached · 2 stale'
    >>> summary({"a": NodeState(ALWAYS_RUNS), "b": NodeState(ALWAYS_RUNS)})
    '2 run every time'
    """
    statuses = [state.status for state in states.values()]
    counts = {each: statuses.count(each) for each in LOOKS if each in statuses and each != "unknown"}
    return " · ".join(f"{count} {each.replace('runs', 'run') if count > 1 else each}" for each, count in counts.items())
