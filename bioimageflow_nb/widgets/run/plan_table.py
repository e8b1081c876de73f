"""The live plan."""

from typing import TYPE_CHECKING

from bioimageflow_nb.widgets.base.model_view import ModelView, Panel, badge, node_row, note
from bioimageflow_nb.widgets.model.states import NodeState
from bioimageflow_nb.widgets.static.markup import NO_MATH, Markup, join, tag

if TYPE_CHECKING:
    from bioimageflow_nb.workflow.workflow import Workflow


class PlanTable(ModelView):
    """For each node: whether it would run, why, and on how many rows. It follows edits and runs."""

    def __init__(self, workflow: "Workflow") -> None:
        super().__init__(workflow, "flow-plan")
        self._panel = Panel(on_pick=self._model.pick)
        self._follow(self._panel)

    def _draw(self) -> None:
        counts = (tag("th", title, class_="flow-number") for title in ("Rows cached", "To run"))
        header = tag("tr", tag("th", "Node"), tag("th", "Status"), *counts, tag("th", "Why"))
        rows = [node_row(name, self.selected, *_cells(self._model.state(name))) for name in self._model.shown()]
        table = tag("table", tag("thead", header), tag("tbody", *rows), aria_busy=str(self._model.is_planning).lower())
        self._panel.html = join([note(self._model.plan_error), table if rows else note("No nodes yet.", "hint")])

    def _still(self) -> Markup:
        return tag("div", Markup(self._panel.html), class_=NO_MATH)


def _cells(state: NodeState) -> list[Markup]:
    unknown = "" if state.status == "skipped" else "?"
    counts = (unknown if count is None else f"{count:,}" for count in (state.rows_cached, state.rows_to_run))
    return [
        tag("td", badge(state.status)),
        *(tag("td", count, class_="flow-number") for count in counts),
        tag("td", state.reason, class_="flow-wide" + ("" if state.is_cause else " flow-muted")),
    ]
