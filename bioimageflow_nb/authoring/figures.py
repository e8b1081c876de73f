"""A matplotlib figure as a function's result, which is stored as a PNG. Only the function imports matplotlib."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from bioimageflow_nb.core import IOModel
from bioimageflow_nb.core.model import Field, fields_of

FIGURE = "figure"
_DPI = 150


@dataclass(frozen=True)
class Drawn:
    """Marks an output whose file is a figure."""


def is_figure(field: Field) -> bool:
    """Whether an annotation is matplotlib's `Figure`."""
    module = sys.modules.get("matplotlib.figure")
    return module is not None and field.types == (module.Figure,)


def as_file(field: Field) -> Field:
    """The output that holds the path of a figure."""
    return Field(field.name, Annotated[Path | None, Drawn()] if field.nullable else Annotated[Path, Drawn()])


def is_drawn(field: Field) -> bool:
    return field._metadata(Drawn) is not None


def figure_outputs(outputs: type[IOModel]) -> list[str]:
    return [name for name, field in fields_of(outputs).items() if is_drawn(field)]


def save_figure(figure: Any, path: Path, function: str) -> Path:
    """Write a figure and close it, so that a notebook neither shows nor keeps one for every row."""
    if not hasattr(figure, "savefig"):
        advice = " Return its `.figure`." if hasattr(figure, "figure") else ""
        raise TypeError(f"{function} must return a matplotlib Figure; got {type(figure).__name__}.{advice}")
    figure = figure.figure  # Seaborn's grids hold one.
    try:
        figure.savefig(path, dpi=max(figure.dpi, _DPI), bbox_inches="tight")
    finally:
        if pyplot := sys.modules.get("matplotlib.pyplot"):
            pyplot.close(figure)
    return path
