"""Compare each plate's wells with its controls."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

from bioimageflow_nb.core import Arguments, GUIMeta, IOModel
from bioimageflow_nb.graph.schema import Passthrough
from bioimageflow_nb.tools.profiles.selection import Columns, Plates, features_of, numbers_of, rows_with
from bioimageflow_nb.tools.tables.base import QuickTableTool, as_label, listed, names_in
from bioimageflow_nb.tools.tables.groups import keys_of, rows_by_group

if TYPE_CHECKING:
    import pandas as pd

_MAD_TO_STD = 1.4826  # For a normal distribution.
_MOST_NAMED = 50  # Beyond this the plate is at fault, as when its controls have no cells.
_ROUNDING = 1e-14  # Below this share of a mean, a difference is no more than that.


class NormalizeToControls(QuickTableTool):
    """Give each measurement as its distance from the controls of its plate, in units of their spread.

    "standardize" takes their mean and standard deviation, and "mad" their median and 1.4826 times their median
    absolute deviation. Columns keep their names. Where the controls have no spread, a column is only centred.

    A plate with fewer than two controls is an error, and so is a `dmso` beside the controls' `DMSO`.

    Unless `columns` names them, the measurements are the columns of numbers, with three exceptions. In a table from
    `Aggregate`, those in front of `count` are left out, unless an earlier `Aggregate` has made them. So are those that
    describe a well, such as `dose`, `concentration`, `plate`, `row`, `column`, `site`, `replicate`, `passage`, `hours`,
    `…_id` and `Metadata_…`. So are `label`, `time`, centroids and bounding boxes. A column that is joined after
    `Aggregate`, and whose values repeat as a plate map's do, is an error that asks which it is.
    """

    class Inputs(IOModel):
        controls: Annotated[dict[str, Any], GUIMeta("Controls", "A column and its value, as in {'drug': 'DMSO'}.")]
        by: Plates = "plate"
        method: Annotated[Literal["standardize", "mad"], GUIMeta("Method")] = "standardize"
        columns: Columns = None

    class Outputs(Passthrough):
        pass

    def transform(self, df: "pd.DataFrame", arguments: Arguments) -> "pd.DataFrame":
        import pandas as pd

        by = names_in(arguments.by)
        values = _measurements(df, arguments.columns, [*by, *arguments.controls])
        plates = _controls_by_plate(df, by, arguments.controls, "controls")
        result = values.to_numpy(copy=True)
        constant, missing = dict[str, list[str]](), dict[str, list[str]]()
        for plate, rows in rows_by_group(df, by).items():
            centre, spread = _centre_and_spread(values.iloc[plates[plate]], arguments.method)
            result[rows] = (result[rows] - centre.to_numpy()) / spread.where(spread > 0, 1).to_numpy()
            for problem, names in (constant, spread.index[spread == 0]), (missing, centre.index[centre.isna()]):
                for name in names:
                    problem.setdefault(name, []).append(plate)
        if constant:
            self.warn(f"The controls have no spread in {_named(constant, by)}. Those values are centred, not scaled.")
        if missing:
            self.warn(f"The controls have no values in {_named(missing, by)}. Those values are now missing.")
        normalised = pd.DataFrame(result, df.index, values.columns)
        return pd.concat([df.drop(columns=values.columns), normalised], axis="columns")[df.columns]


class ScoreAssay(QuickTableTool):
    """How well each measurement tells the positive controls from the negative ones: a row for each plate and `feature`.

    `z_prime` is 1 − 3 (σ₊ + σ₋) / abs(μ₊ − μ₋), and above 0.5 counts as excellent. `ssmd` is (μ₊ − μ₋) / √(σ₊² + σ₋²).
    Within each plate, the best measurement comes first.
    """

    class Inputs(IOModel):
        positive: Annotated[dict[str, Any], GUIMeta("Positive controls", "As in {'drug': 'taxol'}.")]
        negative: Annotated[dict[str, Any], GUIMeta("Negative controls", "As in {'drug': 'DMSO'}.")]
        by: Plates = "plate"
        columns: Columns = None

    def transform(self, df: "pd.DataFrame", arguments: Arguments) -> "pd.DataFrame":
        import pandas as pd

        by = names_in(arguments.by)
        values = _measurements(df, arguments.columns, [*by, *arguments.positive, *arguments.negative])
        high, low = (_controls_by_plate(df, by, getattr(arguments, side), side) for side in ("positive", "negative"))
        if both := [row for plate in high for row in sorted({*high[plate]} & {*low[plate]})]:
            raise ValueError(f"The rows {listed(df.index[both])} are both positive and negative controls.")
        scores = {plate: _scores(values.iloc[high[plate]], values.iloc[low[plate]]) for plate in high}
        undefined: dict[str, list[str]] = {}
        for plate, each in scores.items():
            for name in each["feature"][each["z_prime"].isna()]:
                undefined.setdefault(name, []).append(plate)
        if undefined:
            self.warn(f"There is no Z′ for {_named(undefined, by)}: the controls are equal, or lack values.")
        table = pd.concat(scores.values())
        plates = keys_of(df, by, high).loc[[plate for plate, each in scores.items() for _ in each.index]]
        # An index with a name is not taken for the labels of an input.
        labels = pd.Index(plates.index + "/" + table["feature"].map(as_label).to_numpy(), dtype="str", name="feature")
        return pd.concat([plates.set_axis(labels), table.set_axis(labels)], axis="columns")


def _measurements(df: "pd.DataFrame", given: str | list[str] | None, besides: list[str]) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame({name: numbers_of(df, name) for name in features_of(df, given, besides)})


def _controls_by_plate(df: "pd.DataFrame", by: list[str], wanted: dict[str, Any], name: str) -> dict[str, list[int]]:
    """The positions of each plate's controls."""
    if by == ["plate"] and "plate" not in df:
        raise ValueError("The table has no column 'plate'. Name its plates with by=, or pass by=None for one plate.")
    if df.empty:
        raise ValueError(f"The table has no rows, so there are none with {name}={wanted}.")
    is_control = rows_with(df, wanted, name).to_numpy()
    plates = {plate: [row for row in rows if is_control[row]] for plate, rows in rows_by_group(df, by).items()}
    if lacking := [plate for plate, rows in plates.items() if len(rows) < 2]:
        where = f"on {'/'.join(by)} {listed(lacking)}" if by else "in the table"
        raise ValueError(
            f"A spread takes two rows with {name}={wanted}, and there are fewer {where}. Check the plate map, or "
            "leave such a plate out with FilterRows(exclude=...)."
        )
    return plates


def _centre_and_spread(controls: "pd.DataFrame", method: str) -> tuple["pd.Series[float]", "pd.Series[float]"]:
    if method == "mad":
        centre = controls.median()
        spread = _MAD_TO_STD * (controls - centre).abs().median()
    else:
        centre, spread = controls.mean(), controls.std(ddof=0)
    return centre, spread.mask(spread <= _ROUNDING * centre.abs(), 0)


def _scores(positive: "pd.DataFrame", negative: "pd.DataFrame") -> "pd.DataFrame":
    import pandas as pd

    sides = {"positive": positive, "negative": negative}
    columns = {f"{side}_{each}": rows.agg(each) for side, rows in sides.items() for each in ("mean", "std", "count")}
    gap = columns["positive_mean"] - columns["negative_mean"]
    gap = gap.where(gap.abs() > _ROUNDING * columns["negative_mean"].abs())
    high, low = columns["positive_std"], columns["negative_std"]
    scores = {"z_prime": 1 - 3 * (high + low) / gap.abs(), "ssmd": gap / (high**2 + low**2) ** 0.5}
    table = pd.DataFrame(scores | columns).reset_index(names="feature")
    return table.sort_values("z_prime", ascending=False, kind="stable")


def _named(plates_by_feature: dict[str, list[str]], by: list[str]) -> str:
    """The features, and after each run of them the plates that they have in common."""
    features_by_plates: dict[str, list[str]] = {}
    for name, plates in plates_by_feature.items():
        features_by_plates.setdefault(f", on {'/'.join(by)} {listed(plates)}" if by else "", []).append(name)
    return "; ".join(
        (listed(names) if len(names) > _MOST_NAMED else ", ".join(map(repr, names))) + where
        for where, names in features_by_plates.items()
    )
