"""A task's append-only record of its items. Each record has a checksum, and the first unsound one ends the journal."""

import os
import struct
import threading
import time
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

RESULT, ERROR, SENTINEL, STEP, READS = range(5)

_HEADER = struct.Struct("<BqQ")  # The kind, the item and the length of the data
_CHECKSUM_BYTES = 4
_SYNC_SECONDS = 1.0


class Entry(NamedTuple):
    kind: int
    item: int
    data: bytes
    start: int
    end: int


def read_records(path: Path, start: int = 0) -> Iterator[Entry]:
    """The sound records from the offset `start` on. A file that does not show yet has none."""
    try:
        file = path.open("rb")
    except FileNotFoundError:
        return
    with file:
        size = os.fstat(file.fileno()).st_size
        while record := read_record(file, start, size):
            yield record
            start = record.end


def read_record(file: BinaryIO, start: int, size: int) -> Entry | None:
    file.seek(start)
    if len(header := file.read(_HEADER.size)) < _HEADER.size:
        return None
    kind, item, length = _HEADER.unpack(header)
    if (end := start + _HEADER.size + length + _CHECKSUM_BYTES) > size:
        return None
    data = file.read(length)
    return Entry(kind, item, data, start, end) if file.read(_CHECKSUM_BYTES) == _checksum(header, data) else None


def _checksum(header: bytes, data: bytes) -> bytes:
    return zlib.crc32(data, zlib.crc32(header)).to_bytes(_CHECKSUM_BYTES)


class JournalWriter:
    """Carries on where an earlier attempt at the task, such as one that Slurm requeued, has stopped."""

    def __init__(self, path: Path) -> None:
        self.recorded: set[int] = set()
        self.errors, self.has_ended, end = 0, False, 0
        for record in read_records(path):
            self._count(record.kind, record.item)
            end = record.end
        self._file = path.open("ab")
        self._file.truncate(end)
        self._synced = time.monotonic()
        self._writing = threading.Lock()

    def append(self, kind: int, item: int = -1, data: bytes = b"") -> None:
        header = _HEADER.pack(kind, item, len(data))
        with self._writing:
            self._file.write(header + data + _checksum(header, data))
            self._file.flush()
            self._count(kind, item)
        # Until it is synced, a network file system may keep a write from the other machines.
        if self.has_ended or time.monotonic() - self._synced > _SYNC_SECONDS:
            os.fsync(self._file.fileno())
            self._synced = time.monotonic()

    def close(self) -> None:
        self._file.close()

    def _count(self, kind: int, item: int) -> None:
        if kind in (RESULT, ERROR):
            self.recorded.add(item)
        self.errors += kind == ERROR
        self.has_ended |= kind == SENTINEL
