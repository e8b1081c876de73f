"""Fit a dose-response curve for each drug, and rank the drugs."""

import math
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from bioimageflow_nb.core import Arguments, GUIMeta, IOModel
from bioimageflow_nb.tools.profiles.selection import keys_of, numbers_of, rows_with
from bioimageflow_nb.tools.tables.base import QuickTableTool, listed, names_in
from bioimageflow_nb.tools.tables.groups import rows_by_group

if TYPE_CHECKING:
    import pandas as pd

    from bioimageflow_nb.kernels.regions import Array
    from bioimageflow_nb.tools.profiles.curves import Curve

_ESTIMATES = ("ec50", "hill", "top", "bottom")


class DoseResponseInputs(IOModel):
    dose: Annotated[str, GUIMeta("Dose", "The column of doses, which are no logarithms.")]
    response: Annotated[str, GUIMeta("Response", "The column that was measured.")]
    by: Annotated[str | list[str] | None, GUIMeta("Group by", "Columns such as drug. Each group gets a curve.")] = None
    controls: Annotated[
        dict[str, Any] | None, GUIMeta("Controls", "Rows that are every curve's dose of 0, as in {'drug': 'DMSO'}.")
    ] = None


class Fitted(NamedTuple):
    doses: "Array"
    responses: "Array"
    curve: "Curve"


class FitDoseResponse(QuickTableTool):
    """A row for each group, the most potent first, with `ec50`, `hill`, `top` and `bottom` of a logistic curve.

    Each has a 95% interval, as `ec50_low` and `ec50_high`. Where the data support no curve, they are all missing and
    `note` says why. `effect` is the mean response at the highest dose less that at the lowest, and needs no curve.
    """

    run_in_plan = False  # Thousands of curves take many seconds.

    class Inputs(DoseResponseInputs):
        pass

    def transform(self, df: "pd.DataFrame", arguments: Arguments) -> "pd.DataFrame":
        import pandas as pd

        keys, fits = fit_groups(df, arguments)
        table = pd.DataFrame(map(_row, fits), keys.index)
        if taken := [name for name in keys if name in table]:
            raise ValueError(f"The result has its own {listed(taken)}. Rename that column with SelectColumns first.")
        order = table.assign(effect=-table["effect"].abs()).sort_values(["ec50", "effect"], kind="stable").index
        # An index with a name is not taken for the labels of an input.
        return pd.concat([keys, table], axis="columns").loc[order].rename_axis([*keys.columns, "ec50"][0])


def fit_groups(df: "pd.DataFrame", arguments: Arguments) -> tuple["pd.DataFrame", list[Fitted]]:
    """The values of `by` for each group, and its points and curve. A row with no dose or no response is no point."""
    import numpy as np

    from bioimageflow_nb.tools.profiles.curves import fit_curve

    is_control = np.zeros(len(df), bool)
    if arguments.controls is not None:
        is_control = rows_with(df, arguments.controls, "controls").to_numpy()
    by, treated = names_in(arguments.by), df[~is_control]
    if treated.empty:
        raise ValueError("The table has no treated rows, so there is no curve to fit.")
    doses, responses = (numbers_of(treated, name).to_numpy() for name in (arguments.dose, arguments.response))
    if (doses < 0).any():
        raise ValueError(
            f"'{arguments.dose}' holds {listed(doses[doses < 0].tolist())}. Give the doses, and not their logarithms."
        )
    untreated = numbers_of(df[is_control], arguments.response).dropna().to_numpy()
    groups, fits = rows_by_group(treated, by), []
    for members in groups.values():
        rows = np.array(members)[np.isfinite(doses[members] + responses[members])]
        points = np.append(np.zeros_like(untreated), doses[rows]), np.append(untreated, responses[rows])
        fits.append(Fitted(*points, fit_curve(*points)))
    return keys_of(treated, by, groups), fits


def _row(fit: Fitted) -> dict[str, Any]:
    doses, responses, curve = fit
    row: dict[str, Any] = {}
    for name in _ESTIMATES:
        row |= zip((name, f"{name}_low", f"{name}_high"), curve.estimates.get(name, [math.nan] * 3), strict=True)
    effect = math.nan
    if len(set(doses)) > 1:
        effect = responses[doses == doses.max()].mean() - responses[doses == doses.min()].mean()
    return row | {"effect": effect, "r_squared": curve.r_squared, "points": len(doses), "note": curve.note}
