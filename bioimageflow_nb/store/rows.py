"""The row cache: what one tool, with one set of parameters, has returned for each row that it has seen."""

import json
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple

from bioimageflow_nb.core.columns import Columns, Layout
from bioimageflow_nb.store.assets import Asset, damage_of
from bioimageflow_nb.store.codec import Codec
from bioimageflow_nb.store.files import digest_of
from bioimageflow_nb.store.fingerprints import DigestMemo
from bioimageflow_nb.store.journal import Journal
from bioimageflow_nb.store.parts import numbers
from bioimageflow_nb.store.parts.folder import Part, Parts

READS = "reads "  # Starts the key of an entry that holds dependencies, which many rows may share.


class ReadSet(NamedTuple):
    """The state of each of some dependencies."""

    key: str
    states: dict[str, str]

    @classmethod
    def of(cls, states: dict[str, str]) -> "ReadSet":
        return cls(READS + digest_of(sorted(states.items())), states)


class RowResult(NamedTuple):
    """The values of each output row that one input row gave, the files that it wrote, and what it was seen to read."""

    outputs: Sequence[list[Any]]
    assets: list[Asset]
    reads: tuple[ReadSet, ...] = ()


class RowCache:
    """It reads the journal once. One that `is_shared` between nodes also serves what is put into it after that.

    The numbers of a row with many outputs go to a part, which leaves memory at once and which records refer to.
    """

    def __init__(self, folder: str, codec: Codec, memo: DigestMemo, parts: Parts, *, is_shared: bool = False) -> None:
        self._is_shared = is_shared
        self._lock = threading.Lock()
        self._journal = Journal(folder)
        self._codec = codec
        self._memo = memo
        self._parts = parts
        self._noted: set[str] = set()

    @cached_property
    def _entries(self) -> dict[str, list[Any]]:
        # A row has several entries if it was made again after damage or a change, or by two processes at once.
        entries: dict[str, list[Any]] = {}
        for entry in self._journal.read():
            entries.setdefault(entry[0], []).append(entry)
        return entries

    def is_empty(self) -> bool:
        return not self._entries

    def get(self, key: str, holds: Callable[[ReadSet], bool]) -> RowResult | None:
        return next(self.results(key, holds), None)

    def results(self, key: str, holds: Callable[[ReadSet], bool]) -> Iterator[RowResult]:
        """Those of the row whose dependencies are as they were and whose files are all sound, oldest first."""
        for _, outputs, stored_assets, *shared in self._entries.get(key, ()):
            reads = tuple(ReadSet(each, self._entries[each][0][1]) for each in shared if each in self._entries)
            if len(reads) < len(shared) or not all(map(holds, reads)):
                continue
            assets = [Asset(self._codec.expand(path), *rest) for path, *rest in stored_assets]
            if any(damage_of(asset, self._memo) for asset in assets):
                continue
            if isinstance(outputs, list):
                yield RowResult(self._codec.decode(outputs), assets, reads)
            elif "part" not in outputs or not self._parts.damage_of(*outputs["part"]):
                yield RowResult(self._columns_from(outputs), assets, reads)

    def put(self, key: str, result: RowResult) -> None:
        assets = [(self._codec.shorten(asset.path), *asset[1:]) for asset in result.assets]
        outputs = result.outputs
        stored = self._store_columns(outputs) if isinstance(outputs, Columns) else self._codec.encode(outputs)
        entry = [key, stored, assets, *(each.key for each in result.reads)]
        with self._lock:
            for each in result.reads:
                if each.key not in self._noted and each.key not in self._entries:
                    self._append([*each, []])
                    self._noted.add(each.key)
            self._append(entry)

    def _store_columns(self, outputs: Columns) -> dict[str, Any]:
        values = [[at, self._codec.encode(each)] for at, each in outputs.values.items()]
        # The layout goes as one text, which is parsed once for all the rows that have it.
        stored = {"layout": json.dumps(outputs.layout), "rows": len(outputs), "values": values}
        if not outputs:
            return stored
        part = Part.of(data := numbers.packed(outputs), numbers.SUFFIX)
        self._parts.write(part, data)
        outputs.leave_numbers_to(part, partial(_numbers_in, self._parts, part, len(outputs)))
        written = os.stat(self._parts.path_of(part.name)).st_mtime_ns
        return stored | {"part": [*part, written]}

    def _columns_from(self, stored: dict[str, Any]) -> Columns:
        values = dict(self._codec.decode(stored["values"]))
        outputs = Columns(_layout_in(stored["layout"]), stored["rows"], values, None)
        if outputs:
            part = Part(*stored["part"][:2])
            outputs.leave_numbers_to(part, partial(_numbers_in, self._parts, part, len(outputs)))
        return outputs

    def _append(self, entry: list[Any]) -> None:
        self._journal.append(entry)
        if self._is_shared:
            self._entries.setdefault(entry[0], []).append(entry)

    def take_back(self) -> None:
        """Forget the rows that were put since the last `close`."""
        with self._lock:
            self._journal.take_back()
            self._noted.clear()
            vars(self).pop("_entries", None)

    def close(self) -> None:
        with self._lock:
            self._journal.close()


def part_of(entry: list[Any]) -> str | None:
    """The name of the part that an entry of the journal refers to."""
    has_none = entry[0].startswith(READS) or isinstance(entry[1], list) or "part" not in entry[1]
    return None if has_none else entry[1]["part"][0]


def _numbers_in(parts: Parts, part: Part, rows: int) -> Any:
    return numbers.unpacked(parts.read(part.name, None), rows)[1]


@lru_cache(maxsize=64)
def _layout_in(text: str) -> Layout:
    names, kinds, declared = json.loads(text)
    return Layout(tuple(names), kinds, declared)
