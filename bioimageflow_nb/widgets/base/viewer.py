"""What the views share: their lifetime, and what a saved notebook shows in their place."""

from typing import Any

from IPython.display import display
from ipywidgets import DOMWidget

from bioimageflow_nb.widgets.base.lifetime import close_parts, current_execution, is_asked_by_jupyterlab, note_display
from bioimageflow_nb.widgets.base.still import StillKeeper
from bioimageflow_nb.widgets.static.markup import NO_MATH, Markup, tag


def live_bundle(widget: DOMWidget) -> dict[str, Any]:
    """The output that has the page show a widget."""
    view = {"version_major": 2, "version_minor": 0, "model_id": widget.model_id}
    return {"application/vnd.jupyter.widget-view+json": view}


class Viewer(DOMWidget):
    """A widget that frees its parts when it is closed, and has a still version. `repr` is that version's text."""

    def open(self) -> None:
        self.add_class("bifv-live")
        super().open()
        self._made_by = current_execution()

    def close(self) -> None:
        close_parts(self)
        super().close()

    def _still(self) -> Markup:
        raise NotImplementedError

    def _still_html(self) -> str:
        return str(tag("div", self._still(), class_=NO_MATH))

    def _repr_mimebundle_(self, **options: Any) -> Any:
        still = {"text/plain": repr(self), "text/html": self._still_html()}
        if self.comm is None:
            return still
        note_display(self, self._made_by)
        return still | live_bundle(self)


class LastingViewer(Viewer):
    """Leaves its still version even in a trusted notebook, where JupyterLab shows an error for a dead widget.

    There the still version is an output of its own, which is hidden as long as the widget above it lives. It is made
    again, on another thread, soon after any trait of the view or of its children changes. So `_still` should only
    put together what the view already shows.
    """

    _keeper: StillKeeper | None = None

    def close(self) -> None:
        if self._keeper:
            close_parts(self._keeper)
            self._keeper.close()
        super().close()

    def _note_change(self) -> None:
        """For a change of the still version that changes no trait."""
        if self._keeper:
            self._keeper.note_change()

    def _ipython_display_(self) -> None:
        bundle = self._repr_mimebundle_()
        if self.comm is None or not is_asked_by_jupyterlab():
            display(bundle, raw=True)
            return
        self._keeper = self._keeper or StillKeeper(self, self._still_html)
        still = bundle.pop("text/html")
        display(bundle, raw=True)
        self._keeper.show(still)
        self._note_change()  # It may have changed before the keeper was there.
