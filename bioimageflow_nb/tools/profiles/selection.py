"""Which columns of a table are measurements, and which rows are controls."""

import functools
import operator
import re
from typing import TYPE_CHECKING, Annotated, Any, NoReturn, get_args

from bioimageflow_nb.core import GUIMeta
from bioimageflow_nb.tools.tables.aggregate import Statistic
from bioimageflow_nb.tools.tables.base import column_of, listed, names_in
from bioimageflow_nb.tools.tables.columns import as_numbers, has_one_of

if TYPE_CHECKING:
    import pandas as pd

Columns = Annotated[str | list[str] | None, GUIMeta("Columns", "By default, every measurement.")]
Plates = Annotated[str | list[str] | None, GUIMeta("Plate", "The columns that name a plate. None for a single plate.")]

_STATISTIC = rf"_({'|'.join(get_args(Statistic))})"
_JOINED = r"(_\d+|_left|_right)?"
# What a well was given, and where or when a row is.
_DESCRIPTION = re.compile(
    r"(.*_)?metadata_.*|(dose|conc|concentration)([\W_].*)?"
    r"|((plate|batch|well|row|col|column|site|field|plane|channel|rep|replicate|repeat|run|experiment|barcode|passage"
    r"|days?|hours?|time_?point|time_(h|min)|dilution|moi|image_count|(.*_)?(id|dose)"
    r"|(drug|compound|treatment)_conc(entration)?|(incubation|exposure|treatment)_time|seeding_density)"
    rf"(_\d+|_no|_number)?({_STATISTIC})?"
    rf"|time|(.*_)?(label|track|lineage|time_s|centroid_[zyx]|bbox_m(in|ax)_[zyx])){_JOINED}",
    re.IGNORECASE,
)
_SUMMARY = re.compile(rf"(count|.+{_STATISTIC}){_JOINED}")


def features_of(df: "pd.DataFrame", given: str | list[str] | None, besides: list[str]) -> list[str]:
    """The columns that are given, or else those of numbers that do not describe the row."""
    if given is not None:
        return names_in(given)
    numeric = [name for name, dtype in df.dtypes.items() if dtype.kind in "iuf" and name not in besides]
    features = [name for name in map(str, numeric) if not _DESCRIPTION.fullmatch(name)]
    if summarised := _from_count_on(list(df.columns)):
        features = [name for name in features if name in summarised or _SUMMARY.fullmatch(name)]
        added = [name for name in features if not _SUMMARY.fullmatch(name)]
        if repeating := [name for name in added if 0 < 2 * df[name].nunique() <= df[name].count()]:
            raise ValueError(
                f"The columns {listed(repeating)} were added after Aggregate, and their values repeat as a plate "
                "map's do. If they describe the wells, join them first and add them to its by=, or rename them as in "
                f"'Metadata_{repeating[0]}'. If they were measured, name the measurements with columns=."
            )
    if not features:
        raise ValueError(f"None of the columns {listed(df.columns)} looks like a measurement. Name them with columns=.")
    return features


def _from_count_on(names: list[str]) -> set[str]:
    """Nothing unless the table is from `Aggregate`, which puts what it knows of a group in front of `count`."""
    at = names.index("count") if "count" in names else len(names)
    is_summary = "image_count" in names[:at] or any(map(_SUMMARY.fullmatch, names[at + 1 : at + 2]))
    return set(names[at:]) if is_summary else set()


def numbers_of(df: "pd.DataFrame", name: str) -> "pd.Series[float]":
    """A column as floats, with NaN for what is missing or infinite. Numbers from a file's name are text."""
    import numpy as np

    numbers = as_numbers(column_of(df, name))
    return numbers.where(np.isfinite(numbers))


def rows_with(df: "pd.DataFrame", wanted: dict[str, Any], parameter: str) -> "pd.Series[bool]":
    """The rows that have the value, or one of a list of values, in each of these columns."""

    def refuse(problem: str) -> NoReturn:
        raise ValueError(f"{problem} Check {parameter}=.")

    if not wanted:
        raise ValueError(f"{parameter} must say which rows are meant, as in {parameter}={{'drug': 'DMSO'}}.")
    chosen = []
    for name, value in wanted.items():
        column, values = column_of(df, name), list(value) if isinstance(value, list | tuple) else [value]
        chosen.append(has_one_of(column, values, parameter, refuse))
        folded = {_folded(each) for each in values if isinstance(each, str)}
        others = column[~chosen[-1]].unique()
        if twins := [each for each in others if isinstance(each, str) and _folded(each) in folded]:
            raise ValueError(
                f"'{name}' also holds {listed(twins)}, which may or may not mean {listed(values)}. Spell them alike, "
                f"or list each, as in {parameter}={ {name: [*values, *twins]} }."
            )
    return functools.reduce(operator.and_, chosen)


def _folded(text: str) -> str:
    return text.strip().casefold()
