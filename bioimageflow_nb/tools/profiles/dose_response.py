"""Fit a dose-response curve for each drug, and rank the drugs."""

import math
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from bioimageflow_nb.core import Arguments, GUIMeta, IOModel
from bioimageflow_nb.core.columns import values_of
from bioimageflow_nb.tools.profiles.doses import doses_of
from bioimageflow_nb.tools.profiles.selection import numbers_of, rows_with
from bioimageflow_nb.tools.tables.base import QuickTableTool, column_of, listed, names_in
from bioimageflow_nb.tools.tables.groups import keys_of, rows_by_group
from bioimageflow_nb.tools.tables.wells import comparable

if TYPE_CHECKING:
    import pandas as pd

    from bioimageflow_nb.kernels.regions import Array
    from bioimageflow_nb.tools.profiles.curves import Curve

_ESTIMATES = ("ec50", "hill", "top", "bottom")


class DoseResponseInputs(IOModel):
    dose: Annotated[str, GUIMeta("Dose", "The column of doses, as 0.5 or 0.5 µM, and no logarithms.")]
    response: Annotated[str, GUIMeta("Response", "The column that was measured.")]
    by: Annotated[str | list[str] | None, GUIMeta("Group by", "Columns such as drug. Each group gets a curve.")] = None
    controls: Annotated[
        dict[str, Any] | None, GUIMeta("Controls", "Rows that are every curve's dose of 0, as in {'drug': 'DMSO'}.")
    ] = None


class Fitted(NamedTuple):
    doses: "Array"
    responses: "Array"
    curve: "Curve"
    unit: str


class FitDoseResponse(QuickTableTool):
    """A row for each group, the most potent first, with `ec50`, `hill`, `top` and `bottom` of a logistic curve.

    Each has a 95% interval, as `ec50_low` and `ec50_high`. Where the data support no curve, they are all missing and
    `note` says why. `effect` is the mean response at the highest dose less that at the lowest, and needs no curve.

    The curve is bottom + (top − bottom) / (1 + (ec50 / dose) ** hill), fitted by least squares, and the intervals come
    from the standard errors. Rows with no dose or no response are left out, and `points` counts the rest. If `by` names
    a plate, a cell line or a time, each curve takes the controls of its own.

    Units may also stand in a column `unit` or `dose_unit`, which then belongs in the `by` of `Aggregate`. Several units
    are converted to µM or µg/mL, and `ec50_unit` gives that of each curve.
    """

    run_in_plan = False  # Thousands of curves take many seconds.

    class Inputs(DoseResponseInputs):
        pass

    def transform(self, df: "pd.DataFrame", arguments: Arguments) -> "pd.DataFrame":
        import pandas as pd

        keys, fits = fit_groups(df, arguments)
        table = pd.DataFrame(map(_row, fits), keys.index)
        if any(units := [fit.unit for fit in fits]):
            table.insert(list(table).index("hill"), "ec50_unit", units)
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
    typed = doses_of(treated, arguments.dose)
    doses, units = np.array([each.amount for each in typed]), np.array([each.unit for each in typed])
    # A well that the plate map does not list has neither a drug nor a dose.
    is_known = ~np.isnan(doses) | np.all([column_of(treated, name).notna() for name in by], axis=0)
    treated, doses, units = treated[is_known], doses[is_known], units[is_known]
    if treated.empty:
        raise ValueError("The table has no treated rows, so there is no curve to fit.")
    if (doses < 0).any():
        raise ValueError(
            f"'{arguments.dose}' holds {listed(doses[doses < 0].tolist())}. Give the doses, and not their logarithms."
        )
    responses, untreated = (numbers_of(each, arguments.response).to_numpy() for each in (treated, df[is_control]))
    groups, fits = rows_by_group(treated, by), []
    keys = keys_of(treated, by, groups)
    for (group, members), is_own in zip(groups.items(), _own_controls(keys, df[is_control]), strict=True):
        rows = np.array(members)[np.isfinite(doses[members] + responses[members])]
        if len(own_units := set(units[rows][doses[rows] > 0].tolist())) > 1:
            raise ValueError(
                f"The doses of {group!r} have the units {listed(sorted(own_units))}, which cannot be compared. Give "
                "each a unit of the same kind."
            )
        zeros = untreated[is_own & ~np.isnan(untreated)]
        points = np.append(np.zeros_like(zeros), doses[rows]), np.append(zeros, responses[rows])
        fits.append(Fitted(*points, fit_curve(*points), "".join(own_units)))
    return keys, fits


def _own_controls(keys: "pd.DataFrame", controls: "pd.DataFrame") -> "Array":
    """For each group, the controls that are not another's, as those of another plate or cell line are."""
    import numpy as np

    is_own = np.ones((len(keys), len(controls)), bool)
    for name in keys.columns:
        ours, theirs = (comparable(name, values_of(each[name])) for each in (keys, controls))
        numbers = {value: number for number, value in enumerate(ours)}
        owners = np.array([numbers.get(value, -1) for value in theirs], int)
        is_own &= (owners < 0) | (owners == np.array([[numbers[value]] for value in ours]))
    return is_own


def _row(fit: Fitted) -> dict[str, Any]:
    doses, responses, curve, _ = fit
    row: dict[str, Any] = {}
    for name in _ESTIMATES:
        row |= zip((name, f"{name}_low", f"{name}_high"), curve.estimates.get(name, [math.nan] * 3), strict=True)
    effect = math.nan
    if len(set(doses)) > 1:
        effect = responses[doses == doses.max()].mean() - responses[doses == doses.min()].mean()
    return row | {"effect": effect, "r_squared": curve.r_squared, "points": len(doses), "note": curve.note}
