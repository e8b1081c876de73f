"""What the views of a workflow have in common."""

from collections.abc import Callable
from typing import Any

import anywidget
import ipywidgets
import traitlets

from bioimageflow_nb.graph.nesting import scope_of
from bioimageflow_nb.graph.node import Node
from bioimageflow_nb.widgets.base.lifetime import close_parts
from bioimageflow_nb.widgets.base.scripts import script
from bioimageflow_nb.widgets.base.viewer import LastingViewer
from bioimageflow_nb.widgets.model.states import LOOKS
from bioimageflow_nb.widgets.model.workflow_model import WorkflowModel
from bioimageflow_nb.widgets.static.markup import Markup, tag
from bioimageflow_nb.workflow.workflow import Workflow

_PLAN_PATIENCE_SECONDS = 3


class Panel(anywidget.AnyWidget):
    """A piece of HTML. A press on an element with `data-node` calls `on_pick` with that name."""

    _esm = script("base/viewer.js", "base/panel.js")
    _css = script("base/model_view.css")
    html = traitlets.Unicode().tag(sync=True)

    def __init__(self, html: str = "", on_pick: Callable[[str], None] | None = None) -> None:
        super().__init__(html=html)
        if on_pick:
            self.on_msg(lambda _, content, __: on_pick(content["node"]))


class ModelView(LastingViewer, ipywidgets.VBox):
    """A view of a workflow. A subclass makes its children, calls `_follow`, and has `_draw` and `_still`."""

    def __init__(self, workflow: Workflow, css_class: str) -> None:
        if not isinstance(workflow, Workflow):
            raise TypeError(f"{type(self).__name__} shows a Workflow, or its nodes; got {workflow!r:.80}.")
        super().__init__(_dom_classes=["flow-view", css_class])
        self._model = WorkflowModel.of(workflow)

    @property
    def selected(self) -> str | None:
        """The name of the selected node, which all views of a workflow share. Assign a node or a name."""
        return self._model.selected

    @selected.setter
    def selected(self, node: Node | str | None) -> None:
        self._model.select(scope_of(node)[1] if isinstance(node, Node) else node)

    def close(self) -> None:
        """Stop following the workflow, and free the widgets."""
        if hasattr(self, "_model"):
            self._model.unsubscribe(self._redraw)
        super().close()

    def _follow(self, *children: ipywidgets.Widget) -> None:
        self.children = children
        self._model.subscribe(self._redraw)

    def _redraw(self) -> None:
        self._draw()
        self._note_change()

    def _draw(self) -> None:
        raise NotImplementedError

    def _repr_mimebundle_(self, **options: Any) -> Any:
        # The still version is saved with the notebook, so it is worth a short wait.
        self._model.wait_for_plan(_PLAN_PATIENCE_SECONDS)
        return super()._repr_mimebundle_(**options)

    def _still_html(self) -> str:
        with self._model.lock:
            return super()._still_html()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self._model.workflow.name!r}>"


def discard(*widgets: ipywidgets.Widget) -> None:
    for widget in widgets:
        close_parts(widget)
        widget.close()


def button(text: str, action: Callable[[], None], *, is_primary: bool = False, **traits: str) -> ipywidgets.Button:
    made = ipywidgets.Button(description=text, _dom_classes=["flow-primary"] if is_primary else [], **traits)
    made.on_click(lambda _: action())
    return made


def badge(status: str) -> Markup:
    look = LOOKS[status]
    return tag("span", f"{look.symbol} {status}", class_="flow-badge", style=f"--ink:{look.ink}")


def note(text: str, kind: str = "error") -> Markup:
    """`kind` is "error", "warning" or "hint"."""
    return tag("div", text, class_=f"flow-{kind}") if text else Markup()


def node_row(model: WorkflowModel, name: str, *cells: Markup) -> Markup:
    """A table's row that selects its node."""
    title = tag("th", tag("button", model.titles[name], title=name), scope="row")
    return tag("tr", title, *cells, data_node=name, class_="flow-selected" if name == model.selected else None)
