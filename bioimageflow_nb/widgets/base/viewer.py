"""What the views share: their scripts, their lifetime, and what a saved notebook shows in their place."""

from importlib.resources import files
from typing import Any

from IPython.display import display
from ipywidgets import DOMWidget

from bioimageflow_nb.widgets.base.lifetime import close_parts, current_execution, is_asked_by_jupyterlab, note_display
from bioimageflow_nb.widgets.static.markup import NO_MATH, Markup, tag

_HIDE_WHILE_LIVE = ".jp-OutputArea-child:has(.bifv-live) + .jp-OutputArea-child:has(.bifv-still) { display: none }"


class Viewer(DOMWidget):
    """A widget that frees its parts when it is closed, and has a still version. `repr` is that version's text."""

    def open(self) -> None:
        super().open()
        self._made_by = current_execution()

    def close(self) -> None:
        close_parts(self)
        super().close()

    def _still(self) -> Markup:
        raise NotImplementedError

    def _repr_mimebundle_(self, **options: Any) -> Any:
        still = {"text/plain": repr(self), "text/html": str(tag("div", self._still(), class_=NO_MATH))}
        if self.comm is None:
            return still
        note_display(self, self._made_by)
        live = {"version_major": 2, "version_minor": 0, "model_id": self.model_id}
        return still | {"application/vnd.jupyter.widget-view+json": live}


class LastingViewer(Viewer):
    """Leaves its still version even in a trusted notebook, where JupyterLab shows an error for a dead widget.

    There the still version is an output of its own, which is hidden as long as the widget above it lives.
    """

    def _ipython_display_(self) -> None:
        bundle = self._repr_mimebundle_()
        if self.comm is None or not is_asked_by_jupyterlab():
            display(bundle, raw=True)
            return
        self.add_class("bifv-live")
        still = tag("div", Markup(bundle.pop("text/html")), tag("style", _HIDE_WHILE_LIVE), class_="bifv-still")
        display(bundle, {"text/html": str(still)}, raw=True)


def script(*names: str) -> str:
    """Files under widgets/, joined. They travel with the widget, so the page loads nothing."""
    return "\n".join((files("bioimageflow_nb.widgets") / name).read_text(encoding="utf-8") for name in names)
