"""Sort and filter a table by what a user types. Both go by the values as shown. Nothing typed is evaluated."""

import operator
import os
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bioimageflow_nb.kernels.regions import Array
from bioimageflow_nb.widgets.static.value_text import number_text

_LONGEST_CELL = 200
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


def cell_text(value: Any) -> str:
    """
    >>> [cell_text(each) for each in (1234.56789, 2**63, None, "/data/plate/a.tif")]
    ['1234.57', '9223372036854775808', '', 'a.tif']
    """
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    text = number_text(float(value)) if isinstance(value, float | np.floating) else str(value)
    return (os.path.basename(text) or text if os.path.isabs(text) else text)[:_LONGEST_CELL]


def _texts(column: "pd.Series[Any]") -> "pd.Series[str]":
    """What the cells show. Missing values stay missing."""
    if column.dtype == object:
        return column.map(cell_text, na_action="ignore").astype("str")
    if column.dtype == "str" and not column.str.contains(rf"^(?:[/\\]|.:|.{{{_LONGEST_CELL}}})").any():
        return column
    codes, distinct = column.factorize()
    return pd.Series(pd.array([cell_text(each) for each in distinct], "str").take(codes, allow_fill=True))


def _matches(column: "pd.Series[Any]", text: str) -> "pd.Series[Any]":
    if not is_number(column):
        is_order = text.startswith(("<", ">")) or ".." in text
        if not is_order or (numbers := _numbers_in(column)) is None:
            return _matches_text(column, text, is_order=is_order)
        column = numbers
    try:
        if ".." in text:
            low, high = map(_number, text.split("..", 1))
            return (_shown_near(column, low) >= low) & (_shown_near(column, high) <= high)
        sign = next((each for each in _COMPARISONS if text.startswith(each)), "=")
        number = _number(text.removeprefix(sign))
        return _COMPARISONS[sign](_shown_near(column, number), number) & column.notna()
    except (ValueError, OverflowError):
        raise ValueError(f"Filter {column.name} with 5, >5, <=5, !=5 or 5..9; got {text!r}.") from None


def _matches_text(column: "pd.Series[Any]", text: str, *, is_order: bool) -> "pd.Series[bool]":
    if text.startswith("!="):
        return ~_matches_text(column, text[1:], is_order=False) & column.notna()
    wanted = text[1:].strip()

    def among(words: "pd.Series[str]") -> "pd.Series[bool]":
        return words == wanted if text.startswith("=") else words.str.contains(text, case=False, regex=False)

    # A path shows as its file's name. Whoever types a slash means its folders too.
    is_path = "/" in text or os.sep in text
    found = among(_texts(column)) | among(column.astype("str")) if is_path else among(_texts(column))
    if is_order and not found.any():
        raise ValueError(f"{column.name} holds no numbers, so filter it with part, =whole or !=whole; got {text!r}.")
    return found


def _numbers_in(column: "pd.Series[Any]") -> "pd.Series[Any] | None":
    """Numbers that were cut out of a file's name are text. None unless all the texts are numbers."""
    codes, words = pd.factorize(_texts(column))
    try:
        numbers = pd.to_numeric(pd.Series(words)).to_numpy(float)
    except ValueError:
        return None
    return pd.Series(np.append(numbers, np.nan)[codes], name=column.name)


def _shown_near(column: "pd.Series[Any]", number: float) -> "pd.Series[Any]":
    """The column, with `number` wherever a cell shows that. One of more digits than are shown is taken as exact."""
    if column.dtype.kind != "f":
        return column
    values = column.astype(float)
    near = values[(values - number).abs() <= 1e-5 * abs(number)].unique()
    return values.mask(values.isin([each for each in near if float(number_text(each)) == number]), number)


def _number(text: str) -> Any:
    # A float cannot tell neighbouring 64-bit ids apart.
    return int(text) if re.fullmatch(r"\s*-?\d+\s*", text) else float(text)


def _sort_key(column: "pd.Series[Any]") -> "pd.Series[Any]":
    """Text sorts naturally, with img2 before img10."""
    if column.dtype.kind != "O" or getattr(column.dtype, "ordered", False):
        return column
    if (numbers := _numbers_in(column)) is not None and not (numbers.abs() > 2**53).any():
        return numbers
    codes, words = pd.factorize(_texts(column))
    padded = words.str.lower().str.replace(r"(\d+)", "0" * 11 + r"\1", regex=True)
    ranks = padded.str.replace(r"0*(\d{12,})", r"\1", regex=True).argsort().argsort()
    return pd.Series(np.append(ranks, np.nan)[codes])
