"""ipywidgets keeps every widget until it is closed. These functions see to it that ours are."""

import weakref
from typing import Any

from IPython.core.getipython import get_ipython
from ipywidgets import Widget

type Execution = tuple[str | None, str | None]

_cell_of: weakref.WeakKeyDictionary[Widget, str] = weakref.WeakKeyDictionary()


def close_parts(widget: Widget) -> None:
    """Close the children, layouts and styles of a widget, and theirs. Call it from the widget's `close`."""
    # Not getattr, which would make a default layout just to close it.
    held = widget._trait_values
    for part in (*held.get("children", ()), held.get("layout"), held.get("style")):
        if isinstance(part, Widget):
            close_parts(part)
            part.close()


def current_execution() -> Execution:
    """The id of the notebook cell that is running, and of this execution of it."""
    request = _request()
    return request.get("metadata", {}).get("cellId"), request.get("header", {}).get("msg_id")


def is_asked_by_jupyterlab() -> bool:
    """Or by Jupyter Notebook, which is built from it. Other front ends do not list their deleted cells."""
    return "deletedCells" in _request().get("metadata", {})


def note_display(widget: Widget, made_by: Execution) -> None:
    """Running a cell again wipes its output, so that closes the widgets which it made and which only it showed."""
    cell, _ = now = current_execution()
    if cell and now == made_by and (shell := get_ipython()):
        _cell_of[widget] = cell
        shell.events.register("pre_run_cell", _close_those_of_cell)
    else:
        _cell_of.pop(widget, None)


def _request() -> dict[str, Any]:
    return getattr(get_ipython(), "parent_header", None) or {}


def _close_those_of_cell(info: Any) -> None:
    for widget in [widget for widget, cell in _cell_of.items() if cell == info.cell_id]:
        del _cell_of[widget]
        widget.close()
