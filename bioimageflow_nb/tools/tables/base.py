"""What the built-in table tools share."""

import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from bioimageflow_nb.core import Category
from bioimageflow_nb.core.text.suggest import suggest
from bioimageflow_nb.graph.errors import ColumnNotFoundError
from bioimageflow_nb.graph.schema import Schema
from bioimageflow_nb.graph.table_tool import DataFrameTool

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

type Schemas = Sequence[Schema | None]
type Parameters = dict[str, Any] | None
TRACK_IDS = ("track", "parent_track", "lineage")  # These count from 1 in each movie.
_LISTED = 8


class QuickTableTool(DataFrameTool):
    """Changes nothing and opens no image, so that a plan can look past it."""

    category = Category.UTILITIES
    run_in_plan = True
    thread_safe = True
    takes_urls = True


def column_of(df: "pd.DataFrame", name: str, table: str = "The table") -> "pd.Series[Any]":
    if name not in df.columns:
        raise ColumnNotFoundError(f"{table} has no column '{name}'. {suggest(name, df.columns, 'columns')}")
    return df[name]


def names_in(given: str | Sequence[str] | None) -> list[str]:
    """An input that names one column, several or none."""
    return [given] if isinstance(given, str) else list(dict.fromkeys(given or ()))


def distinct_rows(df: "pd.DataFrame", names: list[str]) -> tuple["pd.DataFrame", "np.ndarray"]:
    """The first row with each combination of values in these columns, and which of those each row has."""
    import numpy as np
    import pandas as pd

    codes = np.zeros(len(df), int)
    for name in names:
        own, values = df[name].array.factorize(use_na_sentinel=False)
        codes = pd.factorize(codes * len(values) + own)[0]
    return df[names].loc[~pd.Index(codes).duplicated()], codes


def unit_columns(df: "pd.DataFrame") -> list[str]:
    """The columns that give the unit of measured lengths. A join may have added a suffix, beside the unit of a dose."""
    named = [name for name in df.columns if re.fullmatch(r"unit(_\w+)?", name)]
    return [name for name in named if df[name].dropna().isin(("px", "µm")).all()]


def as_label(text: str) -> str:
    """Escape colons, which would read as the mark of a split row.

    >>> as_label("a::b"), as_label("50%")
    ('a%3A%3Ab', '50%')
    """
    return re.sub("%(?=25|3A)", "%25", text).replace(":", "%3A")


def listed(values: Iterable[object]) -> str:
    """
    >>> listed(range(10))
    '0, 1, 2, 3, 4, 5, 6, 7 and 2 more'
    """
    distinct = list(dict.fromkeys(map(repr, values)))
    return ", ".join(distinct[:_LISTED]) + (f" and {len(distinct) - _LISTED} more" if len(distinct) > _LISTED else "")
