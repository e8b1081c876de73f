"""Find the bands that a table tool has handed on as they were, so that its table refers to them."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import xxhash

from bioimageflow_nb.store.parts.bands import Band
from bioimageflow_nb.store.parts.parquet import INDEX, TEXT

if TYPE_CHECKING:
    import pandas as pd


class Lent:
    """The bands whose columns a tool was given, and what those held then: the tool may edit them in place."""

    def __init__(self) -> None:
        self._bands: list[tuple[Band, dict[str, Any]]] = []

    def note(self, bands: Iterable[Band], columns: Mapping[str, "pd.Series[Any]"]) -> None:
        """A band of which a tool takes a part is not shared, or its table would change with columns that it lacks."""
        whole = [band for band in bands if band.columns.keys() <= columns.keys()]
        self._bands += [(band, {name: _mark(columns[name]) for name in band.columns}) for band in whole]

    def among(self, columns: Mapping[str, "pd.Series[Any]"]) -> list[Band]:
        """Those of which every column is there, under its new name."""
        marks = {name: _mark(series) for name, series in columns.items()} if self._bands else {}
        shared, taken = [], set[str]()
        for band, before in self._bands:
            alike = ((new, old) for old in before for new in marks if (new == INDEX) == (old == INDEX))
            pairs = [(new, old) for new, old in alike if _are_equal(marks[new], before[old])]
            free = {new: old for new, old in pairs if new not in taken}
            if free and {old for _, old in pairs} == before.keys():
                shared.append(band.renamed(free))
                taken.update(free)
        return shared


def _mark(series: "pd.Series[Any]") -> Any:
    """What stands for a column's type and values. None where that cannot be told cheaply."""
    import numpy as np
    import pyarrow as pa

    values = series.array
    if series.dtype == "str":
        array = pa.array(values, TEXT)  # Never changed in place.
        return array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])
    if series.dtype.kind not in "iufb":
        return None
    is_plain = isinstance(series.dtype, np.dtype)
    arrays = [series.to_numpy()] if is_plain else [values.isna(), values.dropna().to_numpy()]
    return series.dtype.name, *(xxhash.xxh3_128_digest(np.ascontiguousarray(each).data) for each in arrays)


def _are_equal(one: Any, other: Any) -> bool:
    if one is None or type(one) is not type(other):
        return False
    return one == other if isinstance(one, tuple) else one.equals(other)
