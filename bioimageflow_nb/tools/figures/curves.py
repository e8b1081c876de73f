"""Dose-response curves over their points."""

import math
from typing import TYPE_CHECKING

from bioimageflow_nb.core import Arguments
from bioimageflow_nb.tools.figures.base import COLOURS, GREY, FigureTool, Label, panels, titles
from bioimageflow_nb.tools.profiles.dose_response import DoseResponseInputs, Fitted, fit_groups

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


class PlotDoseResponse(FigureTool):
    """A panel for each group, with its points and the curve, EC50 and 95% interval that `FitDoseResponse` gives.

    A dose of 0 stands apart, left of the logarithmic axis. A group with no curve says why.
    """

    class Inputs(DoseResponseInputs):
        label: Label = None
        dose_label: Label = None

    def draw(self, figure: "Figure", df: "pd.DataFrame", arguments: Arguments) -> None:
        keys, fits = fit_groups(df, arguments)
        grid = panels(figure, len(fits), (2.15, 2.0), across=3, sharey=True)
        for axes, fit, title in zip(grid, fits, titles(keys, 26), strict=True):
            _draw_fit(axes, fit)
            axes.set_title(title, pad=15, weight="bold")
            axes.annotate(_caption(fit), (0.5, 1), (0, 4), "axes fraction", "offset points", ha="center", size=7)
            axes.set_xlabel(arguments.dose_label or arguments.dose + (fit.unit and f" ({fit.unit})"))
            if (place := axes.get_subplotspec()) and place.is_first_col():
                axes.set_ylabel(arguments.label or arguments.response)


def _draw_fit(axes: "Axes", fit: Fitted) -> None:
    import numpy as np

    doses, responses, curve, _ = fit
    logs = np.log10(doses[doses > 0])
    low, high = (logs.min(), logs.max()) if len(logs) else (0, 0)
    margin = max(high - low, 1) / 12
    low, high, zero = low - margin, high + margin, low - 3 * margin
    powers = range(math.ceil(low), math.floor(high) + 1)
    ticks: dict[float, str] = {power: _power_of_ten(power) for power in powers[:: len(powers) // 6 + 1]}
    if len(ticks) < 2:
        ticks = {each: f"{10**each:.3g}" for each in ([logs.min(), logs.max()] if len(logs) else [])}
    axes.scatter(logs, responses[doses > 0], 13, COLOURS[0], alpha=0.8, linewidths=0, zorder=3)
    if has_zero := (doses == 0).any():
        axes.scatter(np.full(np.sum(doses == 0), zero), responses[doses == 0], 13, GREY, alpha=0.7, linewidths=0)
        axes.hlines(
            0,
            zero - margin / 2,
            zero + margin / 2,
            "black",
            lw=0.6,
            clip_on=False,
            transform=axes.get_xaxis_transform(),
        )
        ticks[zero] = "0"
    if curve.estimates:
        along = np.linspace(low, high, 200)
        axes.plot(along, curve.at(10**along), color="black", linewidth=1)
        middle, *interval = np.log10(curve.estimates["ec50"])
        axes.axvspan(*interval, color=COLOURS[1], alpha=0.18, linewidth=0)
        axes.axvline(middle, color=COLOURS[1], linewidth=0.7, linestyle=(0, (3, 2)))
    minor = np.add.outer(np.arange(math.floor(low), high), np.log10(np.arange(1, 10))).ravel()
    axes.set_xticks(list(ticks), ticks.values())
    axes.set_xticks(minor[(minor > low) & (minor < high) & (len(powers) < 8)], minor=True)
    axes.tick_params(which="minor", width=0.4, length=1.5)
    axes.spines["bottom"].set_bounds(low, high)
    axes.set_xlim(zero - margin if has_zero else low, high)


def _power_of_ten(power: int) -> str:
    return f"{10.0**power:g}" if abs(power) < 4 else f"10{str(power).translate(_SUPERSCRIPTS)}"


def _caption(fit: Fitted) -> str:
    if not fit.curve.estimates:
        return fit.curve.note
    ec50, low, high = (f"{float(f'{each:.3g}'):g}" for each in fit.curve.estimates["ec50"])
    return f"EC₅₀ {ec50} ({low} to {high})"
