"""All views of a workflow in one."""

from typing import TYPE_CHECKING, ClassVar

import ipywidgets
from IPython.core.getipython import get_ipython

from bioimageflow_nb import widgets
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
        self._seen = (0, self._model.edits)
        self._follow(self._controls, self.graph, ipywidgets.HBox([self._tabs, self.form], _dom_classes=["flow-body"]))

    @classmethod
    def _of(cls, workflow: "Workflow", inputs: "Inputs" = None) -> "WorkflowView":
        """One view serves every `show` of a workflow in one cell, so that views do not pile up."""
        if inputs is not None:
            show_with(workflow, inputs)
        key = workflow, getattr(get_ipython(), "parent_header", {}).get("metadata", {}).get("cellId")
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
        # A tuner outlives the edits that it makes itself. A table, or an error, is of one state of the store.
        is_lasting = tab == _TUNE and not isinstance(content, Panel)
        return not (is_lasting or model.is_running or model.is_planning or self._contents[tab][1] == model.plans)

    def _fill(self) -> None:
        """Make the selected node's table or tuner. That reads the store, so it has a thread of its own."""
        with self._model.lock:
            tab, name = self._tabs.selected_index, self.selected
            if not self._needs_filling(tab):
                return
            self._contents[tab] = (name, self._model.plans)
            self._put(tab, Panel(note("Loading…", "hint")))
        self._put(tab, self._make(tab, name))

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
