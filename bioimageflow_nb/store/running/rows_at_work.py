"""Which rows a run is at, in a file that outlives a kernel that one of them kills."""

import contextlib
import json
import os
import threading
from collections.abc import Iterator
from typing import BinaryIO

from bioimageflow_nb.store.files import json_bytes, names_in, read_bytes
from bioimageflow_nb.store.running.leases import AT_WORK, Leases

_SLOT_BYTES = 1024


class RowsAtWork:
    """The file lies beside the run's lease, and has a line of fixed length for each thread."""

    def __init__(self, leases: Leases, lease: str) -> None:
        self._leases, self._path = leases, os.path.join(leases.folder, lease + AT_WORK)
        self._file: BinaryIO | None = None
        self._free: list[int] = []
        self._slots = 0
        self._lock = threading.Lock()
        self._left: dict[str, list[dict[str, str]]] | None = None

    @contextlib.contextmanager
    def noting(self, node: str, row: str) -> Iterator[None]:
        with self._lock:
            if not self._free:
                self._free.append(self._slots)
                self._slots += 1
            self._write(slot := self._free.pop(), json_bytes({"node": node, "row": row}))
        try:
            yield
        finally:
            with self._lock:
                self._write(slot, b"")
                self._free.append(slot)

    def of_dead_runs(self, node: str) -> list[str]:
        """The rows that a node was at when a process died."""
        return [each["row"] for entries in self._left_behind().values() for each in entries if each["node"] == node]

    def forget(self, node: str) -> None:
        for path, entries in self._left_behind().items():
            entries[:] = [each for each in entries if each["node"] != node]
            if not entries:
                _remove(path)

    def close(self) -> None:
        if self._file is not None:
            with contextlib.suppress(OSError):  # Its content is of no use now, should the disk be full.
                self._file.close()
            _remove(self._path)

    def _write(self, slot: int, line: bytes) -> None:
        self._file = self._file or open(self._path, "wb", buffering=0)  # noqa: SIM115
        self._file.seek(slot * _SLOT_BYTES)
        self._file.write(line[: _SLOT_BYTES - 1].ljust(_SLOT_BYTES - 1) + b"\n")

    def _left_behind(self) -> dict[str, list[dict[str, str]]]:
        with self._lock:
            if self._left is None:
                names = {name for name in names_in(self._leases.folder) if name.endswith(AT_WORK)}
                names -= {lease["name"] + AT_WORK for lease in (self._leases.live("run") if names else ())}
                paths = (os.path.join(self._leases.folder, name) for name in names)
                self._left = {path: list(_entries_in(path)) for path in paths}
            return self._left


def _entries_in(path: str) -> Iterator[dict[str, str]]:
    with contextlib.suppress(FileNotFoundError):
        for line in read_bytes(path).splitlines():
            with contextlib.suppress(ValueError):  # A thread that was between two rows.
                yield json.loads(line)


def _remove(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)
