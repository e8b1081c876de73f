"""Browse a table of any length, and see the image behind each row."""

import math
from collections.abc import Mapping
from typing import Any

import anywidget
import numpy as np
import pandas as pd
import traitlets

from bioimageflow_nb.core.text.suggest import suggest
from bioimageflow_nb.widgets.base.model_view import Panel, note
from bioimageflow_nb.widgets.base.scripts import script
from bioimageflow_nb.widgets.image.columns import Images
from bioimageflow_nb.widgets.static import markup
from bioimageflow_nb.widgets.static.figures import figure_columns, figures_html
from bioimageflow_nb.widgets.static.markup import Markup, join, tag
from bioimageflow_nb.widgets.static.value_text import short_path
from bioimageflow_nb.widgets.table.linked_view import LinkedView
from bioimageflow_nb.widgets.table.query import TableQuery, cell_text, is_number
from bioimageflow_nb.widgets.table.row_images import NO_IMAGES, Channels
from bioimageflow_nb.widgets.table.selection import Change, Rows, Selection

_LONGEST_VALUE = 2000


class Pages(anywidget.AnyWidget):
    """The browser's side of a `TableView`. Columns go by their position, and the index comes first."""

    _esm = script("base/viewer.js", "table/table_view.js")
    _css = script("base/viewer.css")

    columns = traitlets.List(traitlets.Dict()).tag(sync=True)
    has_thumbnails = traitlets.Bool().tag(sync=True)
    shown = traitlets.Dict().tag(sync=True)
    page = traitlets.Int(0).tag(sync=True)
    sort = traitlets.Any(None, allow_none=True).tag(sync=True)
    filters = traitlets.Dict().tag(sync=True)
    selected = traitlets.Int(None, allow_none=True).tag(sync=True)


class TableView(LinkedView):
    """A table that is paged, sorted and filtered in the kernel. A click shows a row's image, object or figure.

    Args:
        table: A DataFrame; a node, whose stored rows are shown and followed from run to run; or another view of a
            table, such as a `ScatterView`, which narrows this one to the rows that are chosen in it.
        image: The image of each row: a column's name, a column of a node or of another table, or one image for all.
            A list of columns is shown as the channels of one image. By default, what the node read, or a DataFrame's
            first column of image paths.
        labels: The labels of each row, given in the same ways.
        page_size: How many rows are shown at once.

    Attributes:
        selection: What it shares with the views that are linked to it.
        viewer: The `ImageView` of the selected row, once there is one.
    """

    def __init__(self, table: Rows, image: Channels = None, labels: Images = None, *, page_size: int = 8) -> None:
        if page_size < 1:
            raise ValueError(f"page_size must be at least 1; got {page_size}.")
        self.selection = Selection.of(table, image, labels, self)
        self._page_size = page_size
        self._is_held = False
        self._pages, self._details = Pages(), Panel()
        self._pages.observe(self._locked(self._search), ["sort", "filters"])
        self._pages.observe(self._locked(self._turn), "page")
        self._pages.observe(lambda change: self.selection.look_at(change.new), "selected")
        self._pages.on_msg(lambda *_: self.selection.choose())
        self._follow("bifv-stack", self._pages, self._details)

    @property
    def rows(self) -> pd.DataFrame:
        """Every row that passes the filters, in the order shown."""
        self.selection._require_current()
        with self.selection.lock:
            return self._table.iloc[self._rows]

    @property
    def _table(self) -> pd.DataFrame:
        return self.selection.table

    @property
    def _is_untouched(self) -> bool:
        pages = self._pages
        return not (pages.page or pages.sort or pages.filters) and pages.selected is None

    def sort(self, column: str, descending: bool = False) -> None:
        """Sort by a column."""
        self._pages.sort = [self._position_of(column), descending]

    def filter(self, conditions: Mapping[str, str]) -> None:
        """Replace the filters: "5", ">5", "<=5", "!=5" or "5..9" for numbers, and "part", "=all" or "!=all" for text.

        They compare what the cells show: six digits of a number, and a file's name. A slash also finds folders.
        """
        filters = {self._position_of(name): str(text) for name, text in conditions.items()}
        self._query.rows(filters)  # Raises on a faulty one, which the browser would only show.
        self._pages.filters = {str(number): text for number, text in filters.items()}

    def select(self, row: int) -> None:
        """Do what a click does, on the row at this position in `rows`."""
        self.selection.catch_up()
        self.selection.look_at(int(self._rows[row]))

    def __repr__(self) -> str:
        return f"TableView({len(self._table):,} rows, {len(self._table.columns)} columns)"

    def _still(self) -> Markup:
        shown, header = self._pages.shown, ["", *(column["name"] for column in self._pages.columns)]
        pictures = [tag("img", src=url, width=36, alt="") if (url := row["thumbnail"]) else "" for row in shown["rows"]]
        lines = [[picture, *row["cells"]] for picture, row in zip(pictures, shown["rows"], strict=True)]
        return join([markup.table(header, lines), tag("small", shown["summary"]), Markup(self._details.html)])

    def _position_of(self, name: str) -> int:
        self.selection.catch_up()
        names = [column["name"] for column in self._pages.columns]
        if str(name) not in names:
            raise KeyError(f"The table has no column {name!r}. {suggest(str(name), names, 'columns')}")
        return len(names) - 1 - names[::-1].index(str(name))  # A column wins over an index of the same name.

    def _draw(self, change: Change) -> None:
        self._pages.selected = self.selection.current
        if change == "table":
            self._take_columns()
        elif change == "chosen":
            self._search()
        else:
            if change == "current" and (at := np.flatnonzero(self._rows == self.selection.current)).size:
                self._pages.page = int(at[0]) // self._page_size
            self._turn()

    def _take_columns(self) -> None:
        """The filters and the order stay with their columns, as far as a new table has them."""
        pages, self._query = self._pages, TableQuery(self._table)
        columns = [{"name": str(column.name), "is_number": is_number(column)} for column in self._query.columns]
        moved = {number: columns.index(each) for number, each in enumerate(pages.columns) if each in columns}
        self._figure_names = figure_columns(self._table.columns, self.selection.node)
        self._is_held = True
        with pages.hold_sync():
            if columns != pages.columns:
                pages.filters = {str(moved[int(at)]): text for at, text in pages.filters.items() if int(at) in moved}
                pages.sort = [moved[pages.sort[0]], pages.sort[1]] if pages.sort and pages.sort[0] in moved else None
            pages.columns, pages.has_thumbnails = columns, self.selection.images.exist
            self._is_held = False
            self._search()

    def _search(self, _change: object = None) -> None:
        if self._is_held:
            return
        filters, chosen = {int(number): text for number, text in self._pages.filters.items()}, self.selection.chosen
        try:
            rows, self._problem = self._query.rows(filters, *self._pages.sort or ()), ""
        except ValueError as error:
            rows, self._problem = np.arange(0), str(error)
        self._rows = rows if chosen is None else rows[chosen[rows]]
        self._pages.page = 0
        self._turn()

    def _turn(self, _change: object = None) -> None:
        count, pages = len(self._rows), max(1, math.ceil(len(self._rows) / self._page_size))
        page = min(max(self._pages.page, 0), pages - 1)
        start = page * self._page_size
        rows = self._rows[start : start + self._page_size].tolist()
        summary = f"{start + 1:,}–{start + len(rows):,} of {count:,} rows" if rows else "No rows"
        is_narrowed = self.selection.chosen is not None
        if count < len(self._table):
            summary += f" ({'chosen' if is_narrowed else 'filtered'} from {len(self._table):,})"
        self._pages.shown = {
            "rows": [self._line(row) for row in rows],
            "page": page,
            "pages": pages,
            "summary": ". ".join(filter(None, [summary, self.selection.notice])),
            "problem": self._problem,
            "has_notice": bool(self.selection.notice),
            "is_narrowed": is_narrowed,
        }
        self._details.html = self._figures(rows) or self._values()
        self._details.layout.display = None if self._details.html else "none"

    def _figures(self, rows: list[int]) -> Markup:
        """Those of the selected row, if it is on this page, and otherwise of the page's first."""
        chosen = [row for row in rows if row == self.selection.current] or rows[:1]
        return figures_html(
            {
                f"{self._table.index[row]}: {name}": self._table[name].iloc[row]
                for row in chosen
                for name in self._figure_names
            }
        )

    def _values(self) -> Markup:
        """A selected row that has no picture is written out, with all its digits."""
        if (row := self.selection.current) is None or self.selection.images.exist:
            return Markup()
        texts = ((str(column.name), str(column.iloc[row])) for column in self._query.columns)
        lines = [(name, markup.shorten(short_path(text), _LONGEST_VALUE)) for name, text in texts]
        listed = tag("div", markup.table([], lines), style="max-height:240px;overflow:auto")
        return join([note(NO_IMAGES, "hint"), listed])

    def _line(self, row: int) -> dict[str, Any]:
        cells, images = [cell_text(column.iloc[row]) for column in self._query.columns], self.selection.images
        return {"row": row, "cells": cells, "thumbnail": images.thumbnail(row) if images.exist else None}
