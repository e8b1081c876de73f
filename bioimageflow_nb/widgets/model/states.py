"""What a view says of each node, and how each state looks."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from bioimageflow_nb.engine.planning.plan import STATUS_LABELS, Plan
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
    "running": Look("▸", "#0969da", "#e2f0ff"),
    "stale": Look("↻", "#9a6700", "#fff4d1"),
    "new": Look("+", "#7a4fd0", "#f3edff"),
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

    @property
    def rows_to_run(self) -> int | None:
        return None if self.rows_total is None or self.rows_cached is None else self.rows_total - self.rows_cached


def states_of(plan: Plan) -> dict[str, NodeState]:
    """A node that waits for a stale one is shown as stale too, so that the reach of an edit can be seen."""
    states: dict[str, NodeState] = {}
    for name, entry in plan.items():
        has_run = entry.reason != "never run"
        follows_stale = has_run and any(states[each].status == "stale" for each in entry.pending_upstreams)
        status = "stale" if follows_stale else STATUS_LABELS[entry.status]
        is_cause = has_run and not (entry.cached or entry.skipped or entry.pending_upstreams)
        states[name] = NodeState(status, entry.reason or "", entry.rows_total, entry.rows_cached, is_cause)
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
    """
    statuses = [state.status for state in states.values()]
    return " · ".join(f"{statuses.count(each)} {each}" for each in LOOKS if each in statuses and each != "unknown")
