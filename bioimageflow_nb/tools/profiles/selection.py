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

# What a well was given, and where or when a row is.
_DESCRIPTION = re.compile(
    r"(.*_)?metadata_.*|(dose|conc|concentration)([\W_].*)?"
    r"|(plate|batch|well|row|col|column|site|field|plane|channel|replicate|day|image_count)(_\d+|_id)?"
    r"|(.*_)?(label|track|parent_track|lineage|time|time_s|centroid_[zyx]|bbox_m(in|ax)_[zyx])(_\d+|_left|_right)?",
    re.IGNORECASE,
)


def features_of(df: "pd.DataFrame", given: str | list[str] | None, besides: list[str]) -> list[str]:
    """The columns that are given, or else those of numbers that do not describe the row."""
    if given is not None:
        return names_in(given)
    names = list(df.columns)
    if "count" in names:
        own = names[names.index("count") :]
        if own[1:] and own[1].rpartition("_")[2] in get_args(Statistic):
            names = own  # `Aggregate` puts what it knows of a group in front of what it has measured.
    numeric = [name for name in names if df[name].dtype.kind in "iuf" and name not in besides]
    if not (features := [name for name in numeric if not _DESCRIPTION.fullmatch(name)]):
        raise ValueError(f"None of the columns {listed(df.columns)} looks like a measurement. Name them with columns=.")
    return features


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
    chosen = [
        has_one_of(column_of(df, name), list(value) if isinstance(value, list | tuple) else [value], parameter, refuse)
        for name, value in wanted.items()
    ]
    return functools.reduce(operator.and_, chosen)


def keys_of(df: "pd.DataFrame", by: list[str], groups: dict[str, list[int]]) -> "pd.DataFrame":
    """A row for each group, with its values of `by`."""
    import pandas as pd

    keys = df[by].iloc[[rows[0] for rows in groups.values()]] if by else pd.DataFrame(index=[0])
    return keys.set_axis(pd.Index(list(groups), dtype="str"))
