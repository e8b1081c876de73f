"""Browse a table of any length, and see the image behind each row."""

import math
import os
from collections.abc import Mapping
from typing import Any

import anywidget
import numpy as np
import pandas as pd
import traitlets
from ipywidgets import VBox

from bioimageflow_nb.core.text.suggest import suggest
from bioimageflow_nb.graph.node import Node
from bioimageflow_nb.widgets.base.model_view import Panel
from bioimageflow_nb.widgets.base.viewer import LastingViewer, script
from bioimageflow_nb.widgets.image.columns import Images, stored_table
from bioimageflow_nb.widgets.image.image_view import ImageView
from bioimageflow_nb.widgets.static import markup
from bioimageflow_nb.widgets.static.figures import figure_columns, figures_html
from bioimageflow_nb.widgets.static.markup import Markup, join, tag
from bioimageflow_nb.widgets.static.value_text import number_text
from bioimageflow_nb.widgets.table.query import TableQuery, is_number
from bioimageflow_nb.widgets.table.row_images import RowImages

_LONGEST_CELL = 200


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


class TableView(LastingViewer, VBox):
    """A table that is paged, sorted and filtered in the kernel. A click shows a row's image, object or figure.

    Args:
        table: A DataFrame, or a node, of which the stored rows are shown.
        image: The image of each row: a column's name, a column of a node or of another table, or one image for all.
            By default, what the node read, or a DataFrame's first column of image paths.
        labels: The labels of each row, given in the same ways.
        page_size: How many rows are shown at once.

    Attributes:
        viewer: The `ImageView` of the selected row, once there is one.
    """

    def __init__(
        self, table: pd.DataFrame | Node, image: Images = None, labels: Images = None, *, page_size: int = 8
    ) -> None:
        if not isinstance(table, pd.DataFrame | Node):
            raise TypeError(f"TableView takes a DataFrame or a node; got {type(table).__name__}.")
        if page_size < 1:
            raise ValueError(f"page_size must be at least 1; got {page_size}.")
        self._table, self._is_whole = stored_table(table) if isinstance(table, Node) else (table.copy(deep=False), True)
        self._images = RowImages(self._table, table if isinstance(table, Node) else None, image, labels)
        self._query = TableQuery(self._table)
        self._rows = np.arange(len(self._table))
        self._page_size = page_size
        self._problem = ""
        self.viewer: ImageView | None = None
        columns = [{"name": str(column.name), "is_number": is_number(column)} for column in self._query.columns]
        self._pages = Pages(columns=columns, has_thumbnails=self._images.exist)
        self._figure_names = figure_columns(self._table.columns, table if isinstance(table, Node) else None)
        self._figures = Panel()
        self._turn()
        self._pages.observe(self._search, ["sort", "filters"])
        self._pages.observe(self._turn, "page")
        self._pages.observe(self._show_selected, "selected")
        super().__init__([self._pages, self._figures], _dom_classes=["bifv-stack"])

    @property
    def rows(self) -> pd.DataFrame:
        """Every row that passes the filters, in the order shown."""
        return self._table.iloc[self._rows]

    @property
    def _is_untouched(self) -> bool:
        pages = self._pages
        return not (pages.page or pages.sort or pages.filters) and pages.selected is None

    def sort(self, column: str, descending: bool = False) -> None:
        """Sort by a column."""
        self._pages.sort = [self._position_of(column), descending]

    def filter(self, conditions: Mapping[str, str]) -> None:
        """Replace the filters: "5", ">5", "<=5", "!=5" or "5..9" for numbers, and "part" or "=whole" for text."""
        filters = {self._position_of(name): str(text) for name, text in conditions.items()}
        self._query.rows(filters)  # Raises on a faulty one, which the browser would only show.
        self._pages.filters = {str(number): text for number, text in filters.items()}

    def select(self, row: int) -> None:
        """Do what a click does, on the row at this position in `rows`."""
        self._pages.selected = int(self._rows[row])
        self._pages.page = row % len(self._rows) // self._page_size

    def __repr__(self) -> str:
        return f"TableView({len(self._table):,} rows, {len(self._table.columns)} columns)"

    def _still(self) -> Markup:
        shown, header = self._pages.shown, ["", *(column["name"] for column in self._pages.columns)]
        pictures = [tag("img", src=url, width=36, alt="") if (url := row["thumbnail"]) else "" for row in shown["rows"]]
        lines = [[picture, *row["cells"]] for picture, row in zip(pictures, shown["rows"], strict=True)]
        return join([markup.table(header, lines), tag("small", shown["summary"]), Markup(self._figures.html)])

    def _position_of(self, name: str) -> int:
        names = [column["name"] for column in self._pages.columns]
        if str(name) not in names:
            raise KeyError(f"The table has no column {name!r}. {suggest(str(name), names, 'columns')}")
        return len(names) - 1 - names[::-1].index(str(name))  # A column wins over an index of the same name.

    def _search(self, _change: object) -> None:
        filters = {int(number): text for number, text in self._pages.filters.items()}
        try:
            self._rows, self._problem = self._query.rows(filters, *self._pages.sort or ()), ""
        except ValueError as error:
            self._rows, self._problem = self._rows[:0], str(error)
        self._pages.page = 0
        self._turn()

    def _turn(self, _change: object = None) -> None:
        count, pages = len(self._rows), max(1, math.ceil(len(self._rows) / self._page_size))
        page = min(max(self._pages.page, 0), pages - 1)
        start = page * self._page_size
        rows = self._rows[start : start + self._page_size].tolist()
        summary = f"{start + 1:,}–{start + len(rows):,} of {count:,} rows" if rows else "No rows"
        if count < len(self._table):
            summary += f" (filtered from {len(self._table):,})"
        if not self._is_whole:
            summary += ". Rows that failed or have yet to run are missing."
        lines = [self._line(row) for row in rows]
        self._pages.shown = {"rows": lines, "page": page, "pages": pages, "summary": summary, "problem": self._problem}
        self._show_figures()

    def _show_figures(self) -> None:
        """Those of the selected row, if it is on this page, and otherwise of the page's first."""
        rows = [line["row"] for line in self._pages.shown["rows"]]
        chosen = [row for row in rows if row == self._pages.selected] or rows[:1]
        self._figures.html = figures_html(
            {
                f"{self._table.index[row]}: {name}": self._table[name].iloc[row]
                for row in chosen
                for name in self._figure_names
            }
        )
        self._figures.layout.display = None if self._figures.html else "none"

    def _line(self, row: int) -> dict[str, Any]:
        cells = [cell_text(column.iloc[row]) for column in self._query.columns]
        return {"row": row, "cells": cells, "thumbnail": self._images.thumbnail(row) if self._images.exist else None}

    def _show_selected(self, _change: object) -> None:
        self._show_figures()
        if self._pages.selected is None or not self._images.exist:
            return
        if self.viewer is None:
            self.viewer = ImageView(height=360)
            self.children = [self._pages, self._figures, self.viewer]
        try:
            image, labels, box, label = self._images.subject(self._pages.selected)
            self.viewer.show(image, labels)
            if box:
                self.viewer.focus(box, label)
        except (OSError, ValueError, TypeError) as error:
            self.viewer._enter(None, str(error))


def cell_text(value: Any) -> str:
    """
    >>> [cell_text(each) for each in (1234.56789, 2**63, None, "/data/plate/a.tif")]
    ['1234.57', '9223372036854775808', '', 'a.tif']
    """
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    text = number_text(float(value)) if isinstance(value, float | np.floating) else str(value)
    return (os.path.basename(text) or text if os.path.isabs(text) else text)[:_LONGEST_CELL]
