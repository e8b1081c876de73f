"""How a measurement spreads under each condition."""

from typing import TYPE_CHECKING, Annotated

from bioimageflow_nb.core import Arguments, GUIMeta, IOModel
from bioimageflow_nb.core.columns import values_of
from bioimageflow_nb.tools.figures.base import COLOURS, GREY, FigureTool, Label, titles
from bioimageflow_nb.tools.profiles.doses import in_common_unit, parse_dose
from bioimageflow_nb.tools.profiles.selection import numbers_of
from bioimageflow_nb.tools.tables.base import column_of, names_in
from bioimageflow_nb.tools.tables.groups import keys_of, rows_by_group

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from bioimageflow_nb.kernels.regions import Array

_MOST_CONDITIONS = 200
_MOST_POINTS = 500


class PlotDistributions(FigureTool):
    """The rows of each condition as points, beneath a box from quartile to quartile with a line at the median.

    Whiskers reach the last value within 1.5 boxes. Of more than 500 rows, 500 are drawn, evenly by rank.
    """

    class Inputs(IOModel):
        column: Annotated[str, GUIMeta("Column", "The measurement to show.")]
        by: Annotated[str | list[str], GUIMeta("Conditions", "Columns such as drug. The first sets the colour.")]
        label: Label = None

    def draw(self, figure: "Figure", df: "pd.DataFrame", arguments: Arguments) -> None:
        import numpy as np
        from natsort import index_natsorted, ns

        if not (by := names_in(arguments.by)):
            raise ValueError("by must name the column of the conditions, as in by='drug'.")
        # A control often has no dose, and is still a condition.
        conditions = df[[]].assign(**{name: column_of(df, name).astype(object).fillna("") for name in by})
        if len(groups := rows_by_group(conditions, by)) > _MOST_CONDITIONS:
            raise ValueError(
                f"A figure holds {_MOST_CONDITIONS} conditions, and there are {len(groups)}. Pick some with FilterRows."
            )
        keys, values = keys_of(conditions, by, groups), numbers_of(df, arguments.column)
        keys = keys.iloc[index_natsorted(keys.map(_amount).itertuples(index=False), alg=ns.IGNORECASE | ns.FLOAT)]
        samples = [np.sort(values.iloc[groups[label]].dropna()) for label in keys.index]
        names, kinds = [name or "(empty)" for name in titles(keys, 30)], list(dict.fromkeys(values_of(keys[by[0]])))
        height = (0.3 if len(keys) < 10 else 0.19) + 0.11 * max(name.count("\n") for name in names)
        figure.set_size_inches(3.6 + 0.06 * min(max(map(len, names)), 30), 0.7 + height * len(keys))
        axes, rng = figure.subplots(), np.random.default_rng(0)
        size, alpha = (10, 0.75) if max(map(len, samples)) < 60 else (4, 0.5)
        for place, (sample, kind) in enumerate(zip(samples, values_of(keys[by[0]]), strict=True)):
            shown = sample[np.linspace(0, len(sample) - 1, min(len(sample), _MOST_POINTS)).round().astype(int)]
            colour = COLOURS[kinds.index(kind) % len(COLOURS)]
            axes.scatter(shown, place + rng.uniform(-0.22, 0.22, len(shown)), size, colour, alpha=alpha, linewidths=0)
            if len(sample):
                _draw_box(axes, sample, place)
        axes.set(xlabel=arguments.label or arguments.column, ylabel=", ".join(by), ylim=(len(keys) - 0.4, -0.6))
        axes.set_yticks(range(len(keys)), names)
        counts = axes.secondary_yaxis("right")
        counts.set_yticks(range(len(keys)), [f"n = {len(sample):,}" for sample in samples], color=GREY, size=7)
        counts.tick_params(length=0)
        counts.spines["right"].set_visible(False)


def _amount(condition: object) -> object:
    """What it is sorted by, so that 100 nM comes before 1 µM."""
    dose = parse_dose(condition) if isinstance(condition, str) else None
    return "{} {}".format(*in_common_unit(dose)) if dose else condition


def _draw_box(axes: "Axes", sample: "Array", place: int) -> None:
    from matplotlib.cbook import boxplot_stats
    from matplotlib.patches import Rectangle

    (box,) = boxplot_stats(sample)
    axes.add_patch(Rectangle((box["q1"], place - 0.32), box["iqr"], 0.64, fill=False, linewidth=0.6))
    axes.hlines([place] * 2, [box["whislo"], box["q3"]], [box["q1"], box["whishi"]], "black", linewidth=0.6)
    axes.vlines(box["med"], place - 0.32, place + 0.32, "black", linewidth=1.3)
