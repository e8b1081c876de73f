"""Sort and filter a table by what a user types. Nothing that is typed is evaluated."""

import operator
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bioimageflow_nb.kernels.regions import Array

_COMPARISONS = {
    ">=": operator.ge,
    "<=": operator.le,
    "!=": operator.ne,
    ">": operator.gt,
    "<": operator.lt,
    "=": operator.eq,
}


class TableQuery:
    """Columns go by their position, and the index comes first.

    >>> query = TableQuery(pd.DataFrame({"area": [30, 5, 12]}))
    >>> query.rows({1: "> 10"}, sort=1).tolist()
    [2, 0]
    """

    def __init__(self, table: pd.DataFrame) -> None:
        index = pd.Series(table.index.to_flat_index(), name=table.index.name or "row")
        self.columns = [index, *(column.reset_index(drop=True) for _, column in table.items())]
        self._order: tuple[object, Array] = (None, np.empty(0))

    def rows(self, filters: Mapping[int, str], sort: int | None = None, descending: bool = False) -> Array:
        """The positions of the rows that pass every filter, in order. Missing values come last either way."""
        keep = np.ones(len(self.columns[0]), bool)
        for number, text in filters.items():
            if text.strip():
                keep &= _matches(self.columns[number], text.strip()).to_numpy(bool, na_value=False)
        if sort is None:
            return np.flatnonzero(keep)
        if self._order[0] != (sort, descending):
            ordered = _sort_key(self.columns[sort]).sort_values(ascending=not descending, kind="stable")
            self._order = ((sort, descending), ordered.index.to_numpy())
        return self._order[1][keep[self._order[1]]]


def is_number(column: "pd.Series[Any]") -> bool:
    return column.dtype.kind in "iuf"


def _matches(column: "pd.Series[Any]", text: str) -> "pd.Series[Any]":
    if not is_number(column):
        words = column.astype("str")
        return words == text[1:] if text.startswith("=") else words.str.contains(text, case=False, regex=False)
    try:
        if ".." in text:
            return column.between(*map(_number, text.split("..", 1)))
        sign = next((each for each in _COMPARISONS if text.startswith(each)), "=")
        return _COMPARISONS[sign](column, _number(text.removeprefix(sign))) & column.notna()
    except (ValueError, OverflowError):
        raise ValueError(f"Filter {column.name} with 5, >5, <=5, !=5 or 5..9; got {text!r}.") from None


def _number(text: str) -> Any:
    # A float cannot tell neighbouring 64-bit ids apart.
    return int(text) if re.fullmatch(r"\s*-?\d+\s*", text) else float(text)


def _sort_key(column: "pd.Series[Any]") -> "pd.Series[Any]":
    """Text sorts naturally, with img2 before img10."""
    if column.dtype.kind != "O" or getattr(column.dtype, "ordered", False):
        return column
    codes, words = pd.factorize(column.astype("str"))
    padded = words.str.lower().str.replace(r"(\d+)", "0" * 11 + r"\1", regex=True)
    ranks = padded.str.replace(r"0*(\d{12,})", r"\1", regex=True).argsort().argsort()
    return pd.Series(np.append(ranks, np.nan)[codes])
