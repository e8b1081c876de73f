"""What the built-in table tools share."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from bioimageflow_nb.core import Category
from bioimageflow_nb.core.suggest import suggest
from bioimageflow_nb.graph.errors import ColumnNotFoundError
from bioimageflow_nb.graph.table_tool import DataFrameTool

if TYPE_CHECKING:
    import pandas as pd

_LISTED = 8


class QuickTableTool(DataFrameTool):
    """Changes nothing and opens no image, so that a plan can look past it."""

    category = Category.UTILITIES
    run_in_plan = True


def column_of(df: "pd.DataFrame", name: str, table: str = "The table") -> "pd.Series[Any]":
    if name not in df.columns:
        raise ColumnNotFoundError(f"{table} has no column '{name}'. {suggest(name, df.columns, 'columns')}")
    return df[name]


def listed(values: Iterable[object]) -> str:
    """
    >>> listed(range(10))
    '0, 1, 2, 3, 4, 5, 6, 7 and 2 more'
    """
    distinct = list(dict.fromkeys(map(repr, values)))
    return ", ".join(distinct[:_LISTED]) + (f" and {len(distinct) - _LISTED} more" if len(distinct) > _LISTED else "")
