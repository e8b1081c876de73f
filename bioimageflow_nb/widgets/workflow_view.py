"""All views of a workflow in one."""

import time
from typing import TYPE_CHECKING, ClassVar

import ipywidgets

from bioimageflow_nb import widgets
from bioimageflow_nb.widgets.base.lifetime import current_execution
from bioimageflow_nb.widgets.base.model_view import ModelView, Panel, discard, note
from bioimageflow_nb.widgets.forms.parameter_form import ParameterForm
from bioimageflow_nb.widgets.graph.graph_view import GraphView
from bioimageflow_nb.widgets.model.debouncer import Debouncer
from bioimageflow_nb.widgets.model.inputs import show_with
from bioimageflow_nb.widgets.model.states import NotStoredError, describe_error
from bioimageflow_nb.widgets.run.plan_table import PlanTable
from bioimageflow_nb.widgets.run.progress_view import ProgressView, RunControls
from bioimageflow_nb.widgets.static.markup import Markup
from bioimageflow_nb.workflow.inspection import node_named

if TYPE_CHECKING:
    from bioimageflow_nb.workflow.workflow import Inputs, Workflow

_TITLES = ("Plan", "Progress", "Results", "Tune")
_PLAN, _PROGRESS, _RESULTS, _TUNE = range(len(_TITLES))
# A growing table is read anew at most this often, and so that reading it takes at most a tenth of the run's time.
GROWTH_SECONDS, _GROWTH_FACTOR = 2.0, 10


class WorkflowView(ModelView):
    """What `Workflow.show` returns: the graph, the plan, the run, and the parameters and results of the selected node.

    Attributes:
        graph: Its `GraphView`.
        plan: Its `PlanTable`.
        progress: Its `ProgressView`.
        form: Its `ParameterForm`.
    """

    _shared: ClassVar[dict[tuple["Workflow", str | None], "WorkflowView"]] = {}

    def __init__(self, workflow: "Workflow") -> None:
        super().__init__(workflow, "flow-workflow")
        self._controls = RunControls(workflow)
        self.graph = GraphView(workflow)
        self.plan = PlanTable(workflow)
        self.progress = ProgressView(workflow, controls=False)
        self.form = ParameterForm(workflow)
        details = (ipywidgets.VBox(_dom_classes=["flow-detail"]) for _ in (_RESULTS, _TUNE))
        self._tabs = ipywidgets.Tab([self.plan, self.progress, *details], titles=_TITLES)
        self._tabs.observe(lambda _: self._model.redraw(), "selected_index")
        self._contents: dict[int, tuple[str | None, int]] = {}
        self._filler = Debouncer(self._fill, delay=0)
        self._rows_shown, self._shown_until = 0, 0.0
        self._seen = (0, self._model.edits)
        self._follow(self._controls, self.graph, ipywidgets.HBox([self._tabs, self.form], _dom_classes=["flow-body"]))

    @classmethod
    def _of(cls, workflow: "Workflow", inputs: "Inputs" = None) -> "WorkflowView":
        """One view serves every `show` of a workflow in one cell, so that views do not pile up."""
        if inputs is not None:
            show_with(workflow, inputs)
        key = workflow, current_execution()[0]
        if key not in cls._shared:
            cls._shared[key] = cls(workflow)
        cls._shared[key]._model.replan()
        return cls._shared[key]

    def close(self) -> None:
        for key in [key for key, view in self._shared.items() if view is self]:
            del self._shared[key]
        super().close()

    def _draw(self) -> None:
        self._turn_to_the_news()
        tab = self._tabs.selected_index
        self.form.layout.display = "none" if tab in (_RESULTS, _TUNE) else None
        if self._needs_filling(tab):
            self._filler.request()

    def _turn_to_the_news(self) -> None:
        """A run turns from the plan to the bars, and an edit turns back."""
        model, tab = self._model, self._tabs.selected_index
        (starts, edits), self._seen = self._seen, (model.starts, model.edits)
        if tab == _PLAN and model.starts != starts:
            self._tabs.selected_index = _PROGRESS
        elif tab == _PROGRESS and model.edits != edits and not model.is_running:
            self._tabs.selected_index = _PLAN

    def _needs_filling(self, tab: int) -> bool:
        if tab not in (_RESULTS, _TUNE) or self.comm is None:
            return False
        model, (content, *_) = self._model, self._tabs.children[tab].children or [None]
        if content is None or content.comm is None or self._contents[tab][0] != self.selected:
            return True
        if tab == _RESULTS and model.is_running:
            is_due = self._rows_done() != self._rows_shown and time.monotonic() > self._shown_until
            return is_due and not self._is_being_read(tab)
        # A tuner outlives the edits that it makes itself. A table, or an error, is of one state of the store.
        is_lasting = tab == _TUNE and not isinstance(content, Panel)
        return not (is_lasting or model.is_running or model.is_planning or self._contents[tab][1] == model.plans)

    def _fill(self) -> None:
        """Make the selected node's table or tuner. That reads the store, so it has a thread of its own."""
        with self._model.lock:
            tab, name = self._tabs.selected_index, self.selected
            if not self._needs_filling(tab):
                return
            is_growing = self._model.is_running and self._contents.get(tab, [None])[0] == name
            self._contents[tab], start = (name, self._model.plans), time.monotonic()
            self._rows_shown = self._rows_done()
            if not is_growing:
                self._put(tab, Panel(note("Loading…", "hint")))
        content = self._make(tab, name)
        with self._model.lock:
            if is_growing and self._is_being_read(tab):  # That began while the new rows were fetched.
                discard(content)
            else:
                self._put(tab, content)
        self._shown_until = start + max(GROWTH_SECONDS, _GROWTH_FACTOR * (time.monotonic() - start))

    def _is_being_read(self, tab: int) -> bool:
        return not all(getattr(each, "_is_untouched", True) for each in self._tabs.children[tab].children)

    def _rows_done(self) -> int:
        progress = self._model.progress.get(self.selected or "")
        return progress.done if progress else 0

    def _put(self, tab: int, content: ipywidgets.Widget) -> None:
        with self._model.lock:
            box = self._tabs.children[tab]
            former, box.children = box.children, [content]
            discard(*former, *([content] if self.comm is None else []))

    def _make(self, tab: int, name: str | None) -> ipywidgets.Widget:
        if name is None:
            return Panel(note("Select a node in the graph.", "hint"))
        try:
            return self._results(name) if tab == _RESULTS else widgets.Tuner(node_named(self._model.workflow, name))
        except Exception as error:
            is_refusal = type(error) in (ValueError, NotStoredError)
            return Panel(note(str(error), "hint") if is_refusal else note(describe_error(error), "warning"))

    def _results(self, name: str) -> ipywidgets.Widget:
        try:
            return widgets.TableView(node_named(self._model.workflow, name))
        except NotStoredError:
            if (result := self._model.result_of_last_run(name)) is None:
                raise
        remark = "As of the last run" + ("." if result.is_complete else ", without the rows that failed.")
        return ipywidgets.VBox([Panel(note(remark, "hint")), widgets.TableView(result.table.to_frame())])

    def _still(self) -> Markup:
        return self.graph._still()
