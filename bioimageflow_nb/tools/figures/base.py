"""What the figures share: their style, their files, and a grid of panels."""

import math
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from bioimageflow_nb.core import Arguments, Category, GUIMeta, IOModel, Template
from bioimageflow_nb.core.columns import values_of
from bioimageflow_nb.graph.alignment import ALL_ROWS
from bioimageflow_nb.graph.table_tool import DataFrameTool

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Label = Annotated[str | None, GUIMeta("Label", "What the axis is called. By default, the column's name.")]

# Okabe and Ito's, which people with any common colour blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
GREY = "#666666"
MOST_PANELS = 60
_STYLE = {
    "font.size": 8,
    "axes.titlesize": 9,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "savefig.dpi": 300,
    "savefig.bbox": "tight",
    "pdf.fonttype": 42,  # Text that can be edited, as journals ask.
    "text.parse_math": False,  # A name with dollar signs is no formula.
}


class FigureTool(DataFrameTool):
    """Draws a table as a PNG, in the column `figure`, and as a PDF, in `pdf`. A notebook's style does not reach it."""

    category = Category.UTILITIES

    class Outputs(IOModel):
        figure: Path = Template("{node_name}.png")
        pdf: Path = Template("{node_name}.pdf")

    def draw(self, figure: "Figure", df: "pd.DataFrame", arguments: Arguments) -> None:
        raise NotImplementedError

    def transform(self, df: "pd.DataFrame", arguments: Arguments) -> "pd.DataFrame":
        import pandas as pd

        try:
            from matplotlib import style
            from matplotlib.figure import Figure
        except ImportError:
            name = type(self).__name__
            raise ImportError(f"{name} needs matplotlib: pip install 'bioimageflow-nb[figures]'.") from None
        if df.empty:
            raise ValueError("There is nothing to draw. Pass a table that has rows, by position.")
        with style.context(_STYLE, after_reset=True):
            self.draw(figure := Figure(layout="constrained"), df, arguments)
            figure.savefig(arguments.figure)
            figure.savefig(arguments.pdf, metadata={"CreationDate": None})
        # An index with a name is not taken for the labels of an input.
        index = pd.Index([ALL_ROWS], name="figure")
        return pd.DataFrame({"figure": [str(arguments.figure)], "pdf": [str(arguments.pdf)]}, index)


def panels(figure: "Figure", count: int, size: tuple[float, float], across: int, **shared: Any) -> list["Axes"]:
    """Size the figure for this many panels, each of `size` in inches, in rows of up to `across`."""
    if count > MOST_PANELS:
        raise ValueError(f"A figure holds {MOST_PANELS} panels, and this one needs {count}. Pick some with FilterRows.")
    rows = math.ceil(count / max(across, math.isqrt(count)))
    columns = math.ceil(count / rows)
    figure.set_size_inches(columns * size[0] + 0.5, rows * size[1] + 0.3)
    grid = figure.subplots(rows, columns, squeeze=False, **shared).ravel().tolist()
    for spare in grid[count:]:
        spare.remove()
    return grid[:count]


def titles(keys: "pd.DataFrame", width: int) -> list[str]:
    """What each row of `keys` is called, in up to three lines."""
    columns = [
        [f"{each:.12g}" if isinstance(each, float) else str(each) for each in values_of(keys[name])] for name in keys
    ]
    names = [", ".join(column[row] for column in columns if column[row]) for row in range(len(keys))]
    return [textwrap.fill(name, width, max_lines=3, placeholder="…") for name in names]
