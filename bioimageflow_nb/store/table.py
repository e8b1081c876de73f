"""A node's table, held as the bytes that are stored, so that a fresh table equals the cached one."""

import hashlib
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from bioimageflow_nb.store.codec import Codec
from bioimageflow_nb.store.parts.bands import Band, NumberBand, ParquetBand, WholeBand, band_from, blocks_of
from bioimageflow_nb.store.parts.cuts import Cuts
from bioimageflow_nb.store.parts.folder import Part, Parts
from bioimageflow_nb.store.parts.parquet import INDEX, TEXT, Column, Encoder
from bioimageflow_nb.store.parts.sharing import Lent

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

_SMALL_VALUES = 2**14


def is_large(rows: int, columns: int) -> bool:
    return rows * (columns + 1) > _SMALL_VALUES


class Table:
    """A small table is one Parquet file. A large one is bands of parts, which are read when their values are wanted.

    Attributes:
        data: That file. None for a large table.
    """

    def __init__(self, content: bytes | Sequence[Band], codec: Codec) -> None:
        self.data = content if isinstance(content, bytes) else None
        self._bands = [WholeBand(content, codec)] if isinstance(content, bytes) else content
        self._codec = codec
        self._columns: dict[str, list[Any]] = {}

    @classmethod
    def from_columns(
        cls, index: "list[str] | pa.Array", columns: Mapping[str, Column | NumberBand], codec: Codec
    ) -> Self:
        """A column that is given as a band is that band's of the same name."""
        labels, encoder = _as_labels(index), Encoder(codec)
        encoder.arrays[INDEX] = labels
        own = {name: column for name, column in columns.items() if isinstance(column, Column)}
        for name, column in own.items():
            encoder.add(name, column)
        bands = {id(each): each for each in columns.values() if isinstance(each, NumberBand)}
        table = cls._of(labels, list(columns), encoder, list(bands.values()), codec)
        table._columns = {name: each.values for name, each in own.items() if each.kind and each.codes is None}
        if isinstance(index, list):
            table.index = index
        return table

    @classmethod
    def from_frame(
        cls, index: "list[str] | pa.Array", frame: "pd.DataFrame", codec: Codec, lent: Lent | None = None
    ) -> Self:
        """`lent` is what the frame was made from."""
        import pandas as pd

        labels, encoder = _as_labels(index), Encoder(codec)
        # Without labels: a Series that pyarrow probes for an attribute makes a Python object of each.
        columns = {str(name): series for name, series in frame.reset_index(drop=True).items()}
        shared = []
        if lent and is_large(*frame.shape):
            shared = lent.among(columns | {INDEX: pd.Series(labels, dtype="str")})
        covered = {name for band in shared for name in band.columns}
        if INDEX not in covered:
            encoder.arrays[INDEX] = labels
        for name in (name for name in columns if name not in covered):
            encoder.add_series(name, columns[name])
        return cls._of(labels, list(columns), encoder, shared, codec)

    @classmethod
    def _of(cls, labels: "pa.Array", names: list[str], encoder: Encoder, bands: list[Band], codec: Codec) -> Self:
        if bands or is_large(len(labels), len(names)):
            table = cls([*bands, *_bands_of(encoder, labels, codec)], codec)
        else:
            table = cls(encoder.encoded(0, len(labels), is_part=False), codec)
        table.labels, table.names = labels, names
        return table

    @classmethod
    def described(cls, description: dict[str, Any], codec: Codec, parts: Parts, node: str) -> Self:
        table = cls([band_from(each, codec, parts, node) for each in description["bands"]], codec)
        table.names, table.description = description["names"], description
        return table

    @cached_property
    def description(self) -> str | dict[str, Any]:
        """What stands for the table in a manifest: the digest of its file, or its columns and parts."""
        if self.data is not None:
            return hashlib.sha256(self.data).hexdigest()
        return {"names": self.names, "bands": [band.describe() for band in self._bands]}

    def written_to(self, parts: Parts, node: str) -> "Table":
        """Write the parts that are only in memory. The table that comes back holds none."""
        if isinstance(self.description, str):
            return self
        for name, data in (each for band in self._bands for each in band.unwritten.items()):
            parts.write(Part(name, len(data)), data)
        table = self.described(self.description, self._codec, parts, node)
        table.labels, table._columns = self.labels, self._columns
        return table

    @cached_property
    def labels(self) -> "pa.Array":
        band = self._band_of[INDEX]
        assert isinstance(band, ParquetBand), "Labels are text."
        return _as_labels(*band.arrow([INDEX]))

    @cached_property
    def index(self) -> list[str]:
        """The labels as a list, which is costly for a table of objects."""
        return self.labels.to_pylist()

    @property
    def rows(self) -> int:
        return len(self.labels)

    @cached_property
    def names(self) -> list[str]:
        return [name for name in self._band_of if name != INDEX]

    def column(self, name: str) -> list[Any]:
        """The values of a column, with None for a missing one."""
        if name not in self._columns:
            self._columns[name] = self._band_of[name].values(name)
        return self._columns[name]

    def texts(self, name: str) -> list[Any]:
        """Each distinct value of a column that may hold text, also within a list. Nothing for one of numbers."""
        return self._band_of[name].texts(name)

    def dtypes(self) -> dict[str, Any]:
        """Those of `to_frame`, for which little is read."""
        found = {name: dtype for band in self._bands for name, dtype in band.dtypes().items()}
        return {name: found[name] for name in self.names}

    def to_frame(self, names: Sequence[str] | None = None, lent: Lent | None = None) -> "pd.DataFrame":
        """All columns, or those that are named. `lent` gets a note of them."""
        import pandas as pd

        wanted = dict.fromkeys(self.names if names is None else names)
        for band in self._bands:
            if own := [name for name in wanted if self._band_of[name] is band]:
                wanted.update(band.series(own))
        blocks = list(blocks_of(wanted, self.rows)) or [pd.DataFrame({}, index=range(self.rows))]
        frame = blocks[0] if len(blocks) == 1 else pd.concat(blocks, axis="columns")
        index = pd.Index(pd.array(self.labels, dtype="str"))
        if lent and self.data is None:
            lent.note(self._bands, {name: frame[name] for name in wanted} | {INDEX: pd.Series(index)})
        frame.index = index
        return frame

    @cached_property
    def _band_of(self) -> dict[str, Band]:
        return {name: band for band in self._bands for name in band.columns}


def parts_of(description: str | dict[str, Any]) -> list[Part]:
    bands = () if isinstance(description, str) else description["bands"]
    return [Part(name, size) for band in bands for name, size, _ in band["parts"]]


def _as_labels(index: Any) -> "pa.Array":
    import pyarrow as pa

    if isinstance(index, pa.ChunkedArray):
        return index.chunk(0) if index.num_chunks == 1 else index.combine_chunks()
    return index if isinstance(index, pa.Array) else pa.array(index, TEXT)


def _bands_of(encoder: Encoder, labels: "pa.Array", codec: Codec) -> list[Band]:
    """Plain numbers go to one band, and all else to another."""
    dtypes, cuts, bands = encoder.layout["dtypes"], Cuts(labels), list[Band]()
    plain = [
        name
        for name, array in encoder.arrays.items()
        if str(array.type) in ("int64", "double") and not array.null_count
        if dtypes.get(name, "Int64") == "Int64" and name not in encoder.layout["categories"]
    ]
    if plain:
        bands.append(NumberBand.of({name: encoder.arrays.pop(name).to_numpy() for name in plain}, dtypes, cuts, codec))
    if encoder.arrays:
        bands.append(ParquetBand.of(encoder, len(labels), cuts, codec))
    return bands
