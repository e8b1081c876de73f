"""The still version of a view, which JupyterLab shows and saves in its place when it has no kernel."""

from collections.abc import Callable
from typing import Any

import anywidget
import traitlets
from IPython.display import display
from ipywidgets import Widget

from bioimageflow_nb.widgets.base.scripts import script
from bioimageflow_nb.widgets.model.debouncer import Debouncer
from bioimageflow_nb.widgets.static.markup import GREY, Markup, tag

_DELAY_SECONDS = 0.5
_NOTE = "This view has no kernel, so it shows its last state. Run the cell to use it again."


class StillKeeper(anywidget.AnyWidget):
    """Keeps a view's still up to date in the notebook. It is never shown itself.

    `update_display` could not do that: a page that was reloaded has forgotten its display ids.
    """

    _esm = script("base/viewer.js", "base/still.js")
    html = traitlets.Unicode().tag(sync=True)

    def __init__(self, view: Widget, draw: Callable[[], str]) -> None:
        super().__init__()
        self._draw = draw
        self._updater = Debouncer(self._update, delay=_DELAY_SECONDS)
        self._watch(view)

    def show(self, still: str) -> None:
        """Add the output that is kept up to date. It must follow that of the live view."""
        self._put(still)
        display({"text/html": self.html}, raw=True, metadata={"bioimageflow_nb": {"still": self.model_id}})

    def note_change(self) -> None:
        self._updater.request()

    def _watch(self, widget: Widget) -> None:
        widget.observe(self._on_change)
        for child in getattr(widget, "children", ()):
            self._watch(child)

    def _on_change(self, change: Any) -> None:
        for child in change.new if change.name == "children" else ():
            self._watch(child)
        self.note_change()

    def _update(self) -> None:
        if self.comm is not None:
            self._put(self._draw())

    def _put(self, still: str) -> None:
        note = tag("div", tag("small", _NOTE), class_="bifv-no-kernel", style=f"color:{GREY}")
        style = tag("style", Markup(script("base/still.css")))
        self.html = str(tag("div", note, Markup(still), style, class_="bifv-still"))
