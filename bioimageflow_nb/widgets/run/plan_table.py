"""The live plan."""

from typing import TYPE_CHECKING

from bioimageflow_nb.engine.planning.plan import ALWAYS_RUNS
from bioimageflow_nb.widgets.base.model_view import ModelView, Panel, badge, node_row, note
from bioimageflow_nb.widgets.model.states import NodeState
from bioimageflow_nb.widgets.static.markup import Markup, join, tag
from bioimageflow_nb.widgets.static.titles import Titles

if TYPE_CHECKING:
    from bioimageflow_nb.workflow.workflow import Workflow


class PlanTable(ModelView):
    """For each node: whether it would run, why, and on how many rows. It follows edits and runs."""

    def __init__(self, workflow: "Workflow") -> None:
        super().__init__(workflow, "flow-plan")
        self._panel = Panel(on_pick=self._model.pick)
        self._follow(self._panel)

    def _draw(self) -> None:
        self._panel.html = self._html({name: self._model.state(name) for name in self._model.shown()})

    def _still(self) -> Markup:
        return self._html({name: self._model.state(name).at_rest() for name in self._model.shown()})

    def _html(self, states: dict[str, NodeState]) -> Markup:
        model = self._model
        counts = (tag("th", title, class_="flow-number") for title in ("Done", "To run"))
        header = tag("tr", tag("th", "Node"), tag("th", "Status"), *counts, tag("th", "Why"))
        rows = [node_row(model, name, *_cells(state, model.titles)) for name, state in states.items()]
        table = tag("table", tag("thead", header), tag("tbody", *rows), aria_busy=str(model.is_planning).lower())
        texts = (f"{model.titles[name]}: {text}" for name, state in states.items() for text in state.warnings)
        warnings = (note(text, "warning") for text in texts)
        return join([note(model.plan_error), *warnings, table if rows else note("No nodes yet.", "hint")])


def _cells(state: NodeState, titles: Titles) -> list[Markup]:
    unknown = "" if state.status in ("skipped", ALWAYS_RUNS) else "?"
    counts = (unknown if count is None else f"{count:,}" for count in (state.rows_cached, state.rows_to_run))
    reason = "" if state.reason == state.status else titles.within(state.reason)
    return [
        tag("td", badge(state.status)),
        *(tag("td", count, class_="flow-number") for count in counts),
        tag("td", reason, class_="flow-wide" + ("" if state.is_cause else " flow-muted")),
    ]
