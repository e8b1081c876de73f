"""A band is some columns of a table over all its rows, as a list of parts. Tables may share whole bands."""

import json
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

from bioimageflow_nb.core.columns import Columns
from bioimageflow_nb.store.codec import Codec
from bioimageflow_nb.store.parts import numbers
from bioimageflow_nb.store.parts.cuts import Cuts
from bioimageflow_nb.store.parts.folder import Part, Parts
from bioimageflow_nb.store.parts.parquet import METADATA, Decoder, Encoder

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd
    import pyarrow as pa

# A part is about this large, which is what one more image adds. In a huge table it grows, to keep the files few.
_PART_BYTES, _MOST_NUMBER_PARTS = 2**17, 4096
_PARQUET_ROWS = 1024


class Piece(NamedTuple):
    name: str
    size: int
    rows: int


@dataclass(eq=False, repr=False)
class Band(ABC):
    """
    Attributes:
        columns: For each name in the table, the name in the parts and, for numbers, the dtype.
        unwritten: The content of those parts that are only in memory, by name.
        node: For the message that a damaged part gives.
    """

    format: ClassVar[str]
    columns: Mapping[str, Sequence[str]]
    pieces: Sequence[Piece]
    unwritten: dict[str, bytes]
    codec: Codec
    parts: Parts | None = None
    node: str | None = None

    @abstractmethod
    def values(self, name: str) -> list[Any]:
        """With None for a missing one."""

    @abstractmethod
    def series(self, names: Sequence[str]) -> Mapping[str, Any]:
        """Each column as a Series, or as its `Line`."""

    @abstractmethod
    def dtypes(self) -> dict[str, Any]: ...

    def texts(self, name: str) -> list[Any]:
        return []

    def renamed(self, names: Mapping[str, str]) -> Self:
        """With the columns that `names` gives for each new name."""
        return replace(self, columns={new: self.columns[old] for new, old in names.items()})

    def describe(self) -> dict[str, Any]:
        return {"format": self.format, "columns": self.columns, "parts": self.pieces}

    def _read(self, name: str) -> bytes:
        return self.unwritten[name] if name in self.unwritten or not self.parts else self.parts.read(name, self.node)

    def _add(self, data: bytes, rows: int) -> Piece:
        part = Part.of(data, f".{self.format}")
        self.unwritten[part.name] = data
        return Piece(*part, rows)


class ParquetBand(Band):
    format = "parquet"

    @classmethod
    def of(cls, encoder: Encoder, rows: int, cuts: Cuts, codec: Codec) -> Self:
        band = cls({name: [name] for name in encoder.arrays}, [], {}, codec)
        spans = cuts.about(max(_PARQUET_ROWS, 12 * math.isqrt(rows)))
        band.pieces = [band._add(encoder.encoded(start, stop, is_part=True), stop - start) for start, stop in spans]
        return band

    def arrow(self, names: Sequence[str]) -> list["pa.ChunkedArray"]:
        import pyarrow as pa

        sources = [self.columns[name][0] for name in names]
        wanted, coded = list(dict.fromkeys(sources)), self._decoder.layout["paths"]
        table = pa.concat_tables([read_parquet(self._read(each.name), wanted, coded) for each in self.pieces])
        return [table[source] for source in sources]

    def values(self, name: str) -> list[Any]:
        return self._decoder.values(self.columns[name][0], *self.arrow([name]))

    def texts(self, name: str) -> list[Any]:
        source = self.columns[name][0]
        may_hold_text = "string" in str(self._head[source].type)
        return self._decoder.texts(source, *self.arrow([name])) if may_hold_text else []

    def series(self, names: Sequence[str]) -> dict[str, Any]:
        arrays = zip(names, self.arrow(names), strict=True)
        return {name: self._decoder.series(self.columns[name][0], array) for name, array in arrays}

    def dtypes(self) -> dict[str, Any]:
        return {name: self._decoder.series(own, self._head[own][:0]).dtype for name, (own,) in self.columns.items()}

    @cached_property
    def _head(self) -> "pa.Table":
        return read_parquet(self._read(self.pieces[0].name))

    @cached_property
    def _decoder(self) -> Decoder:
        return Decoder(json.loads(self._head.schema.metadata[METADATA]), self.codec)


class WholeBand(ParquetBand):
    """All of a small table, as the one file that its record holds. It is decoded once."""

    def __init__(self, data: bytes, codec: Codec) -> None:
        self.data, self.codec = data, codec

    @cached_property
    def columns(self) -> dict[str, list[str]]:  # type: ignore[override]
        return {name: [name] for name in self._head.column_names}

    def arrow(self, names: Sequence[str]) -> list["pa.ChunkedArray"]:
        return [self._head[name] for name in names]

    @cached_property
    def _head(self) -> "pa.Table":
        return read_parquet(self.data)


class Line(NamedTuple):
    """A column that is one line of a matrix. Neighbours become one block of a DataFrame without being copied."""

    matrix: "np.ndarray"
    line: int


class NumberBand(Band):
    """Its parts may hold further columns, and whole numbers where the table has floats."""

    format = "numbers"

    @classmethod
    def of(cls, arrays: Mapping[str, "np.ndarray"], dtypes: Mapping[str, str], cuts: Cuts, codec: Codec) -> Self:
        band = cls({name: [name, dtypes.get(name, array.dtype.name)] for name, array in arrays.items()}, [], {}, codec)
        stored = {name: array.astype(array.dtype.newbyteorder("<"), copy=False) for name, array in arrays.items()}
        header = numbers.header_for([(name, array.dtype.str) for name, array in stored.items()])
        rows, lines = len(next(iter(arrays.values()))), [memoryview(array) for array in stored.values()]
        spans = cuts.about(max(_PART_BYTES // (numbers.WIDTH * len(lines)), rows // _MOST_NUMBER_PARTS))
        band.pieces = [
            band._add(b"".join([header, *(line[start:stop] for line in lines)]), stop - start) for start, stop in spans
        ]
        return band

    @classmethod
    def of_outputs(cls, outputs: Sequence[Columns], dtypes: Mapping[str, str], codec: Codec, parts: Parts) -> Self:
        """It refers to the parts that the row cache has written."""
        band = cls({name: [name, dtype] for name, dtype in dtypes.items()}, [], {}, codec, parts)
        band.pieces = [
            Piece(each.stored.name, each.stored.size, len(each))
            if each.stored
            else band._add(numbers.packed(each), len(each))
            for each in outputs
        ]
        return band

    def values(self, name: str) -> list[Any]:
        return self._lines([name])[name].matrix[0].tolist()

    def dtypes(self) -> dict[str, Any]:
        import pandas as pd

        return {name: pd.api.types.pandas_dtype(dtype) for name, (_, dtype) in self.columns.items()}

    def series(self, names: Sequence[str]) -> dict[str, Any]:
        import pandas as pd

        return {
            name: pd.Series(each.matrix[each.line], dtype="Int64") if self.columns[name][1] == "Int64" else each
            for name, each in self._lines(names).items()
        }

    def _lines(self, names: Sequence[str]) -> dict[str, Line]:
        import numpy as np
        import pyarrow as pa

        pa.default_memory_pool().release_unused()  # NumPy cannot use what Arrow has freed but kept.
        matrix = np.empty((len(names), sum(piece.rows for piece in self.pieces)), "int64")
        floats, start = matrix.view("float64"), 0
        is_float = [self.columns[name][1] == "float64" for name in names]
        plans: dict[bytes, tuple[Any, slice, list[int]]] = {}

        def plan(header: bytes) -> tuple[Any, slice, list[int]]:
            """The lines to take from a span of a part's, and those of ours that then hold whole numbers for floats."""
            found = [numbers.columns_in(header)[self.columns[name][0]] for name in names]
            lines = np.array([line for line, _ in found])
            whole = [at for at, (_, dtype) in enumerate(found) if is_float[at] and dtype == numbers.INT]
            taken = slice(None) if (np.diff(lines) == 1).all() else lines - lines.min()
            return taken, slice(lines.min(), lines.max() + 1), whole

        for piece in self.pieces:
            header, everything = self._headers.get(piece.name), None
            if header is None:
                header, everything = numbers.unpacked(self._read(piece.name), piece.rows)
                self._headers[piece.name] = self._headers.setdefault(header, header)
            taken, span, whole = plans.get(header) or plans.setdefault(header, plan(header))
            stop = start + piece.rows
            matrix[:, start:stop] = (self._span(piece, header, span) if everything is None else everything[span])[taken]
            if whole:
                floats[whole, start:stop] = matrix[whole, start:stop]
            start = stop
        return {name: Line(floats if is_float[at] else matrix, at) for at, name in enumerate(names)}

    @cached_property
    def _headers(self) -> dict[Any, bytes]:
        """Of the parts that have been read whole, and so checked. After that, only the columns that are wanted are."""
        return {}

    def _span(self, piece: Piece, header: bytes, lines: slice) -> "np.ndarray":
        import numpy as np

        start, stop = (len(header) + numbers.WIDTH * piece.rows * line for line in (lines.start, lines.stop))
        if piece.name in self.unwritten or not self.parts:
            data = self.unwritten[piece.name][start:stop]
        else:
            data = self.parts.read_range(piece.name, start, stop, self.node)
        return np.frombuffer(data, numbers.INT).reshape(-1, piece.rows)


def band_from(description: dict[str, Any], codec: Codec, parts: Parts, node: str) -> Band:
    kind = {"parquet": ParquetBand, "numbers": NumberBand}[description["format"]]
    return kind(description["columns"], [Piece(*each) for each in description["parts"]], {}, codec, parts, node)


def blocks_of(columns: Mapping[str, Any], rows: int) -> Iterator["pd.DataFrame"]:
    """Frames that, side by side, hold what `Band.series` gave."""
    import pandas as pd

    def run_of(item: tuple[int, str]) -> object:
        each = columns[item[1]]
        return (id(each.matrix), each.line - item[0]) if isinstance(each, Line) else None

    for run, items in groupby(enumerate(columns), run_of):
        names = [name for _, name in items]
        if run is None:
            yield pd.DataFrame({name: columns[name] for name in names}, index=range(rows))
        else:
            matrix, first = columns[names[0]]
            yield pd.DataFrame(matrix[first : first + len(names)].T, columns=names, copy=False)


def read_parquet(data: bytes, columns: list[str] | None = None, coded: list[str] | None = None) -> "pa.Table":
    import pyarrow as pa
    import pyarrow.parquet as pq

    return pq.ParquetFile(pa.BufferReader(data), read_dictionary=coded).read(columns, use_threads=False)
