"""What a run would do, as `Workflow.plan` returns it."""

from dataclasses import dataclass
from enum import StrEnum
from html import escape


class NodePlanStatus(StrEnum):
    """
    Attributes:
        CACHED: The node's result is stored.
        PRIOR_SELECTION_MISS: It has a stored result, for other inputs, parameters or code.
        UNEXECUTED: It has none.
        SKIPPED: It is disabled, or downstream of a node that is.
        PENDING_UPSTREAM: A node upstream has to run first.
    """

    CACHED = "cached"
    PRIOR_SELECTION_MISS = "prior_selection_miss"
    UNEXECUTED = "unexecuted"
    SKIPPED = "skipped"
    PENDING_UPSTREAM = "pending_upstream"


ALWAYS_RUNS = "runs every time"
WILL_FAIL = "will fail"
STATUS_LABELS = {
    NodePlanStatus.CACHED: "cached",
    NodePlanStatus.PRIOR_SELECTION_MISS: "stale",
    NodePlanStatus.UNEXECUTED: "new",
    NodePlanStatus.SKIPPED: "skipped",
    NodePlanStatus.PENDING_UPSTREAM: "waiting",
}


@dataclass(frozen=True)
class NodePlan:
    """
    Attributes:
        final_result_key: What the result is stored under. None until every input has a record.
        pending_upstreams: The inputs that have none.
        logical_signature: A diagnostic digest of the tool, its environment and its parameters.
        reason: Why the node would run, such as "sigma: 2.0 → 3.0". None for a cached node.
        rows_total: The rows that a processing tool is given, or that a table tool returns. None where not yet known.
        rows_cached: How many of them need not run. None where not yet known.
        warnings: What its tool has to say, as far as is known without a run: that a pattern matches no file, say.
    """

    node_name: str
    final_result_key: str | None
    selected_record_id: str | None
    status: NodePlanStatus
    upstream: tuple[str, ...] = ()
    pending_upstreams: tuple[str, ...] = ()
    logical_signature: str | None = None
    reason: str | None = None
    rows_total: int | None = None
    rows_cached: int | None = None
    warnings: tuple[str, ...] = ()

    @property
    def cached(self) -> bool:
        return self.status is NodePlanStatus.CACHED

    @property
    def skipped(self) -> bool:
        return self.status is NodePlanStatus.SKIPPED


class Plan(dict[str, NodePlan]):
    """Each node's `NodePlan` by name, inputs first. It prints as a table."""

    def _cells(self) -> list[tuple[str, ...]]:
        rows: list[tuple[str, ...]] = [("node", "status", "rows cached", "rows to run", "reason")]
        for name, entry in self.items():
            total, cached, unknown = entry.rows_total, entry.rows_cached, "" if entry.skipped else "?"
            counts = cached, None if total is None or cached is None else total - cached
            shown = (unknown if count is None else f"{count:,}" for count in counts)
            rows.append((name, STATUS_LABELS[entry.status], *shown, entry.reason or ""))
        return rows

    def __repr__(self) -> str:
        rows = self._cells()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)

    def _repr_html_(self) -> str:
        def line(tag: str, cells: tuple[str, ...]) -> str:
            sides = ("left", "left", "right", "right", "left")
            styled = zip(sides, cells, strict=True)
            return "<tr>" + "".join(f'<{tag} style="text-align:{s}">{escape(c)}</{tag}>' for s, c in styled) + "</tr>"

        header, *rows = self._cells()
        body = "".join(line("td", row) for row in rows)
        no_math = "tex2jax_ignore mathjax_ignore"
        return f'<table class="{no_math}"><thead>{line("th", header)}</thead><tbody>{body}</tbody></table>'
