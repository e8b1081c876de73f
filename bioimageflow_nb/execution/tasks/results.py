"""Hand the results in the journals to the caller, each once."""

import os
from array import array
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from bioimageflow_nb.core.disk import moved
from bioimageflow_nb.execution.tasks.journal import Entry, read_record


class Results:
    """A result that is not due yet stays on disk, so memory takes a few bytes per item whatever the results hold."""

    def __init__(self, items: Sequence[int], on_done: Callable[[int, Any], object], in_order: bool) -> None:
        self.count = 0
        self._items, self._on_done, self._in_order = items, on_done, in_order
        self._missing = bytearray(items[-1] + 1 if items else 0)
        for item in items:
            self._missing[item] = True
        self._delivered = 0
        self._journals: dict[Path, int] = {}
        self._journal_of = array("i", [0]) * (len(self._missing) * in_order)
        self._start_of = array("q", [0]) * (len(self._missing) * in_order)

    def is_missing(self, item: int) -> bool:
        return item < len(self._missing) and bool(self._missing[item])

    def add(self, journal: Path, record: Entry) -> None:
        if not self.is_missing(record.item):
            return
        self._missing[record.item] = False
        self.count += 1
        if self._in_order and record.item != self._items[self._delivered]:
            self._journal_of[record.item] = self._journals.setdefault(journal, len(self._journals))
            self._start_of[record.item] = record.start
            return
        self._deliver(record)
        if self._in_order:
            self._catch_up()

    def _deliver(self, record: Entry) -> None:
        self._on_done(record.item, moved.loads(record.data) if record.data else None)
        self._delivered += 1

    def _due(self) -> Iterator[int]:
        for position in range(self._delivered, len(self._items)):
            if self._missing[item := self._items[position]]:
                return
            yield item

    def _catch_up(self) -> None:
        for number, items in groupby(self._due(), self._journal_of.__getitem__):
            path = list(self._journals)[number]
            with path.open("rb") as file:
                size = os.fstat(file.fileno()).st_size
                for item in items:
                    if (record := read_record(file, self._start_of[item], size)) is None or record.item != item:
                        raise OSError(f"The journal {path} was damaged while the run was reading it. Resume the run.")
                    self._deliver(record)
