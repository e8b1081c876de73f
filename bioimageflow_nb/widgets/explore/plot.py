"""A drawing of a table that answers to the mouse. It is drawn in the kernel, so no row travels to the browser."""

from typing import Any, Protocol

import anywidget
import pandas as pd
import traitlets

from bioimageflow_nb.core.text.suggest import suggest
from bioimageflow_nb.tools.profiles.selection import features_of
from bioimageflow_nb.widgets.base.scripts import script
from bioimageflow_nb.widgets.static.markup import Markup, image_url, tag
from bioimageflow_nb.widgets.table.query import is_number
from bioimageflow_nb.widgets.table.selection import Change, Selection

type Control = dict[str, Any]
"""The `name` of a setting, its `label`, and for a menu its `options`. Any other is a box to tick."""


class Drawing(Protocol):
    """Made anew for each table and each change of `settings`, from both. It refuses those that it cannot draw."""

    settings: dict[str, Any]
    size: tuple[int, int]

    def __init__(self, selection: Selection, settings: dict[str, Any]) -> None: ...

    def controls(self) -> list[Control]: ...

    def draw(self) -> Markup: ...

    def caption(self) -> str: ...

    def respond(self, message: dict[str, Any]) -> None: ...


class Plot(anywidget.AnyWidget):
    _esm = script("base/viewer.js", "explore/plot.js")
    _css = script("base/viewer.css", "explore/explore.css")

    svg = traitlets.Unicode().tag(sync=True)
    caption = traitlets.Unicode().tag(sync=True)
    problem = traitlets.Unicode().tag(sync=True)
    controls = traitlets.List(traitlets.Dict()).tag(sync=True)
    settings = traitlets.Dict().tag(sync=True)

    def __init__(self, selection: Selection, drawing: Drawing) -> None:
        super().__init__(settings=drawing.settings, controls=drawing.controls())
        self.drawing, self._selection, self._table = drawing, selection, selection.table
        self.observe(self._start_anew, "settings")
        self.on_msg(self._respond)

    def change(self, **settings: Any) -> None:
        if unknown := sorted(settings.keys() - self.settings.keys()):
            raise TypeError(f"There is no setting {unknown[0]!r}. {suggest(unknown[0], self.settings, 'settings')}")
        with self._selection.lock:  # A faulty one raises here, where the browser would only show it.
            self.settings = type(self.drawing)(self._selection, self.settings | settings).settings

    def draw(self, change: Change) -> None:
        if self._table is not self._selection.table:
            self._start_anew()
        elif change != "notice" and not self.problem:
            width, height = self.drawing.size
            frame = {"xmlns": "http://www.w3.org/2000/svg", "viewBox": f"0 0 {width} {height}"}
            with self.hold_sync():
                self.svg = str(tag("svg", self.drawing.draw(), font_size=11, font_family="sans-serif", **frame))
                self.caption = self.drawing.caption()

    def still(self) -> Markup:
        url = image_url("svg+xml", self.svg.encode())
        picture = tag("img", src=url, alt="Plot", width=self.drawing.size[0], style="background-color:white")
        return tag("div", self.problem or picture, tag("div", tag("small", self.caption.partition(". ")[0])))

    def _start_anew(self, _change: object = None) -> None:
        with self._selection.lock, self.hold_sync():
            self._table = self._selection.table
            try:
                self.drawing, self.problem = type(self.drawing)(self._selection, self.settings), ""
            except ValueError as error:
                self.svg, self.caption, self.problem = "", "", str(error)
            self.controls = self.drawing.controls()
            self.draw("table")

    def _respond(self, _widget: object, message: dict[str, Any], _buffers: object) -> None:
        with self._selection.lock:
            if not self.problem:
                self.drawing.respond(message)


def number_columns(table: pd.DataFrame) -> list[str]:
    """The measurements first, since one of them is what a plot should open with."""
    names = [name for name, column in table.items() if isinstance(name, str) and is_number(column)]
    try:
        return list(dict.fromkeys([*(name for name in features_of(table, None, []) if name in names), *names]))
    except ValueError:
        return names
