"""A node's table, held as the Parquet bytes that are stored, so that a fresh table equals the cached one."""

import json
from collections.abc import Iterable
from functools import cached_property
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from bioimageflow_nb.store.codec import Codec
from bioimageflow_nb.store.files import json_bytes

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

_INDEX = "__row_index__"
_METADATA = b"bioimageflow"
_ARROW_TYPES = {int: "int64", float: "float64", bool: "bool", str: "large_string"}
_NULLABLE_DTYPES = {int: "Int64", bool: "boolean"}


class Column(NamedTuple):
    """`kind` is int, float, bool or str, or None where it follows from the values."""

    kind: type | None
    nullable: bool
    values: list[Any]


class Table:
    """Decodes itself only when it is asked for values. Text that Parquet cannot type is stored as tagged JSON."""

    def __init__(self, data: bytes, codec: Codec) -> None:
        self.data = data
        self._codec = codec
        self._columns: dict[str, list[Any]] = {}

    @classmethod
    def from_columns(cls, index: list[str], columns: dict[str, Column], codec: Codec) -> Self:
        writer = _Writer(codec)
        for name, column in columns.items():
            writer.add(name, column)
        table = cls(writer.finish(index), codec)
        table.index = index
        table.names = list(columns)
        table._columns = {name: column.values for name, column in columns.items() if column.kind is not None}
        return table

    @classmethod
    def from_frame(cls, index: list[str], frame: "pd.DataFrame", codec: Codec) -> Self:
        import pandas as pd

        writer = _Writer(codec)
        for name, series in frame.items():
            if series.dtype == object or isinstance(series.dtype, pd.StringDtype):
                writer.add(str(name), Column(None if series.dtype == object else str, True, _values_of(series)))
            elif isinstance(series.dtype, pd.CategoricalDtype):
                writer.add_categorical(str(name), series)
            else:
                writer.add_series(str(name), series)
        table = cls(writer.finish(index), codec)
        table.index = index
        return table

    @cached_property
    def index(self) -> list[str]:
        return self._arrow[_INDEX].to_pylist()

    @cached_property
    def names(self) -> list[str]:
        return [name for name in self._arrow.column_names if name != _INDEX]

    def column(self, name: str) -> list[Any]:
        """The values of a column, with None for a missing one."""
        if name not in self._columns:
            values = self._arrow[name].to_pylist()
            if name in self._layout["json"]:
                values = [self._codec.decode(json.loads(value)) for value in values]
            elif name in self._layout["paths"]:
                values = [value and self._codec.expand(value) for value in values]
            self._columns[name] = values
        return self._columns[name]

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        frame = pd.DataFrame({name: self._series(name) for name in self.names}, index=range(self._arrow.num_rows))
        frame.index = pd.Index(pd.array(self._arrow[_INDEX], dtype="str"))
        return frame

    def _series(self, name: str) -> Any:
        import pandas as pd

        if name in self._layout["categories"]:
            return pd.Series(pd.Categorical(self.column(name), *self._codec.decode(self._layout["categories"][name])))
        if name in self._layout["json"]:
            return pd.Series(
                [self._codec.decode(json.loads(each)) for each in self._arrow[name].to_pylist()], dtype=object
            )
        if name in self._layout["paths"]:
            return pd.Series(self.column(name), dtype="str")
        dtype = self._layout["dtypes"].get(name)
        return pd.Series(self.column(name), dtype=dtype) if dtype else self._arrow[name].to_pandas()

    @cached_property
    def _arrow(self) -> "pa.Table":
        import pyarrow as pa
        import pyarrow.parquet as pq

        return pq.ParquetFile(pa.BufferReader(self.data)).read(use_threads=False)

    @cached_property
    def _layout(self) -> dict[str, Any]:
        return json.loads(self._arrow.schema.metadata[_METADATA])


class _Writer:
    def __init__(self, codec: Codec) -> None:
        self._codec = codec
        self._arrays: dict[str, pa.Array] = {}
        self._layout: dict[str, Any] = {"json": [], "paths": [], "dtypes": {}, "categories": {}}

    def add(self, name: str, column: Column) -> None:
        import pyarrow as pa

        kind, values = column.kind or _common_kind(column.values), column.values
        if kind is str:
            text = [value if value is None else str(value) for value in values]
            values = [value and self._codec.shorten(value) for value in text]
            if values != text:
                self._layout["paths"].append(name)
        if kind is None or (kind is int and any(not -(2**63) <= value < 2**63 for value in values if value)):
            kind, values = str, self._as_json(name, values)
        elif kind in _NULLABLE_DTYPES and (column.nullable if column.kind else None in values):
            self._layout["dtypes"][name] = _NULLABLE_DTYPES[kind]
        self._arrays[name] = pa.array(values, _ARROW_TYPES[kind], from_pandas=False)

    def add_series(self, name: str, series: "pd.Series[Any]") -> None:
        import pandas as pd
        import pyarrow as pa

        if series.dtype.kind in "iufb" and isinstance(series.dtype, pd.api.extensions.ExtensionDtype):
            self._layout["dtypes"][name] = str(series.dtype)
        if series.dtype.kind == "c":
            self.add(name, Column(None, True, series.tolist()))
        else:
            is_plain_float = series.dtype.kind == "f" and name not in self._layout["dtypes"]
            self._arrays[name] = pa.array(series.to_numpy(), from_pandas=False) if is_plain_float else pa.array(series)

    def add_categorical(self, name: str, series: "pd.Series[Any]") -> None:
        """Parquet by itself would drop the categories that no row has, and with them their order."""
        import pandas as pd

        if isinstance(series.cat.categories, pd.IntervalIndex | pd.PeriodIndex):
            series = series.cat.rename_categories(str)
        self._layout["categories"][name] = self._codec.encode([series.cat.categories.tolist(), series.cat.ordered])
        self.add(name, Column(None, True, _values_of(series)))

    def _as_json(self, name: str, values: list[Any]) -> list[str]:
        self._layout["json"].append(name)
        try:
            return [json.dumps(self._codec.encode(value)) for value in values]
        except TypeError as error:
            raise TypeError(f"Column '{name}': {error}") from None

    def finish(self, index: list[str]) -> bytes:
        import pyarrow as pa
        import pyarrow.parquet as pq

        arrays = {_INDEX: pa.array(index, _ARROW_TYPES[str]), **self._arrays}
        table = pa.table(arrays, metadata={_METADATA: json_bytes(self._layout)})
        sink = pa.BufferOutputStream()
        pq.write_table(table, sink, use_dictionary=False, write_statistics=False)
        return sink.getvalue().to_pybytes()


def _values_of(series: "pd.Series[Any]") -> list[Any]:
    return series.astype(object).where(series.notna(), None).tolist()


def _common_kind(values: Iterable[Any]) -> type | None:
    kinds = {type(value) for value in values if value is not None}
    if kinds and all(kind is str or issubclass(kind, PurePath) for kind in kinds):
        return str
    return kinds.pop() if len(kinds) == 1 and kinds <= _ARROW_TYPES.keys() else None
