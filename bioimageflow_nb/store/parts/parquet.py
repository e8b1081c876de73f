"""Columns of any type as Parquet and back. What Parquet cannot type is stored as tagged JSON."""

import json
from collections.abc import Callable, Iterable
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, NamedTuple

from bioimageflow_nb.core.columns import values_of
from bioimageflow_nb.store.codec import Codec
from bioimageflow_nb.store.files import json_bytes

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd
    import pyarrow as pa

INDEX = "__row_index__"
TEXT = "large_string"
METADATA = b"bioimageflow"
_ARROW_TYPES = {int: "int64", float: "float64", bool: "bool", str: TEXT}
_NULLABLE_DTYPES = {int: "Int64", bool: "boolean"}


class Column(NamedTuple):
    """
    Attributes:
        kind: int, float, bool or str, or None where it follows from the values.
        codes: Where values repeat: the position in `values` of each row's.
    """

    kind: type | None
    nullable: bool
    values: list[Any]
    codes: "np.ndarray | None" = None


class Encoder:
    """Gathers columns as Arrow arrays, and notes in `layout` how to get their values back."""

    def __init__(self, codec: Codec) -> None:
        self._codec = codec
        self.arrays: dict[str, pa.Array] = {}
        self.layout: dict[str, Any] = {"json": [], "paths": [], "dtypes": {}, "categories": {}}

    def add(self, name: str, column: Column) -> None:
        import pyarrow as pa

        kind, values = column.kind or _common_kind(column.values), column.values
        if kind is str:
            text = [value if value is None else str(value) for value in values]
            values = [value and self._codec.shorten(value) for value in text]
            if values != text:
                self.layout["paths"].append(name)
        if kind is None or (kind is int and any(not -(2**63) <= value < 2**63 for value in values if value)):
            kind, values = str, self._as_json(name, values)
        elif kind in _NULLABLE_DTYPES and (column.nullable if column.kind else None in values):
            self.layout["dtypes"][name] = _NULLABLE_DTYPES[kind]
        array = pa.array(values, _ARROW_TYPES[kind], from_pandas=False)
        if column.codes is not None:  # Text that repeats is spelled out only for one part at a time.
            array = pa.DictionaryArray.from_arrays(column.codes, array) if kind is str else array.take(column.codes)
        self.arrays[name] = array

    def add_series(self, name: str, series: "pd.Series[Any]") -> None:
        import pandas as pd
        import pyarrow as pa

        dtype = series.dtype
        if isinstance(dtype, pd.StringDtype):
            self.add(name, Column(str, True, *_distinct(pa.array(series, TEXT))))
        elif isinstance(dtype, pd.CategoricalDtype):
            self._add_categorical(name, series)
        elif dtype == object or dtype.kind == "c":  # noqa: E721
            self.add(name, Column(None, True, series.tolist() if dtype.kind == "c" else values_of(series)))
        elif dtype.kind in "iufb" and isinstance(dtype, pd.api.extensions.ExtensionDtype):
            self.layout["dtypes"][name] = str(dtype)
            self.arrays[name] = pa.array(series)
        elif dtype.kind == "f":
            self.arrays[name] = pa.array(series.to_numpy(), from_pandas=False)
        else:
            self.arrays[name] = pa.array(series)

    def encoded(self, start: int, stop: int, *, is_part: bool) -> bytes:
        """Some rows of all the columns. A part is one of many, so its size counts for more than its speed."""
        import pyarrow as pa
        import pyarrow.parquet as pq

        arrays = {name: _spelled_out(array.slice(start, stop - start)) for name, array in self.arrays.items()}
        table = pa.table(arrays, metadata={METADATA: json_bytes(self.layout)})
        repeating = [name for name, array in self.arrays.items() if pa.types.is_dictionary(array.type)]
        sink = pa.BufferOutputStream()
        options: dict[str, Any] = {"use_dictionary": False}
        if is_part:
            by_prefix = {INDEX: "DELTA_BYTE_ARRAY"} if INDEX in arrays else None
            options = {"use_dictionary": repeating or False, "column_encoding": by_prefix, "compression": "zstd"}
        pq.write_table(table, sink, write_statistics=False, **options)
        return sink.getvalue().to_pybytes()

    def _add_categorical(self, name: str, series: "pd.Series[Any]") -> None:
        """Parquet by itself would drop the categories that no row has, and with them their order."""
        import pandas as pd

        if isinstance(series.cat.categories, pd.IntervalIndex | pd.PeriodIndex):
            series = series.cat.rename_categories(str)
        self.layout["categories"][name] = self._codec.encode([series.cat.categories.tolist(), series.cat.ordered])
        codes, values = series.factorize(use_na_sentinel=False)
        self.add(name, Column(None, True, values_of(pd.Series(values)), codes))

    def _as_json(self, name: str, values: list[Any]) -> list[str]:
        self.layout["json"].append(name)
        try:
            return [json.dumps(self._codec.encode(value)) for value in values]
        except TypeError as error:
            raise TypeError(f"Column '{name}': {error}") from None


class Decoder:
    """Undoes what an `Encoder` with this layout did. Each method takes a column's name and its array."""

    def __init__(self, layout: dict[str, Any], codec: Codec) -> None:
        self.layout, self._codec = layout, codec

    def values(self, name: str, array: Any) -> list[Any]:
        values = array.to_pylist()
        if name in self.layout["json"]:
            return [self._codec.decode(json.loads(value)) for value in values]
        return [value and self._codec.expand(value) for value in values] if name in self.layout["paths"] else values

    def texts(self, name: str, array: Any) -> list[Any]:
        return self.values(name, array.unique().drop_null())

    def series(self, name: str, array: Any) -> "pd.Series[Any]":
        import pandas as pd

        if name in self.layout["categories"]:
            categories, is_ordered = self._codec.decode(self.layout["categories"][name])
            coded = _spelled_out(array).dictionary_encode("encode").combine_chunks()
            distinct = pd.Categorical(self.values(name, coded.dictionary), categories, is_ordered)
            return pd.Series(distinct.take(coded.indices.to_numpy()))
        if name in self.layout["json"]:
            return pd.Series(self.values(name, array), dtype=object)
        if name in self.layout["paths"]:
            return pd.Series(_mapped(array, self._codec.expand), dtype="str")
        if dtype := self.layout["dtypes"].get(name):
            return array.to_pandas(types_mapper=lambda _: pd.api.types.pandas_dtype(dtype))
        return array.to_pandas()


def _distinct(array: Any) -> tuple[list[Any], "np.ndarray"]:
    import pyarrow as pa

    coded = array.dictionary_encode("encode")
    coded = coded.combine_chunks() if isinstance(coded, pa.ChunkedArray) else coded
    return coded.dictionary.to_pylist(), coded.indices.to_numpy()


def _spelled_out(array: Any) -> Any:
    import pyarrow as pa

    return array.cast(TEXT) if pa.types.is_dictionary(array.type) else array


def _mapped(texts: "pa.ChunkedArray", function: Callable[[str], str]) -> "pa.ChunkedArray":
    """The function is called once for each distinct text of a chunk."""
    import pyarrow as pa

    coded = (chunk if pa.types.is_dictionary(chunk.type) else chunk.dictionary_encode() for chunk in texts.chunks)
    chunks = [pa.array(map(function, each.dictionary.to_pylist()), TEXT).take(each.indices) for each in coded]
    return pa.chunked_array(chunks, TEXT)


def _common_kind(values: Iterable[Any]) -> type | None:
    kinds = {type(value) for value in values if value is not None}
    if kinds and all(kind is str or issubclass(kind, PurePath) for kind in kinds):
        return str
    return kinds.pop() if len(kinds) == 1 and kinds <= _ARROW_TYPES.keys() else None
