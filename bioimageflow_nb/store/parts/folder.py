"""The folder of parts. Each is named by a digest of its content, so whoever needs the same bytes shares the file."""

import contextlib
import os
import re
from typing import NamedTuple

import xxhash

from bioimageflow_nb.core.disk.busy_files import once_free, remove_file
from bioimageflow_nb.core.disk.status import status_of
from bioimageflow_nb.store.files import corruption, read_bytes, write_draft
from bioimageflow_nb.store.fingerprints import DigestMemo

NAME = re.compile(r"[0-9a-f]{32}\.(numbers|parquet|json\.gz)")
_CHANGED = "is not what was written"


class Part(NamedTuple):
    name: str
    size: int

    @classmethod
    def of(cls, data: bytes, suffix: str) -> "Part":
        return cls(xxhash.xxh3_128_hexdigest(data) + suffix, len(data))


class Parts:
    def __init__(self, folder: str, memo: DigestMemo) -> None:
        self.folder = folder
        self._memo = memo

    def path_of(self, name: str) -> str:
        if not NAME.fullmatch(name):
            raise ValueError(f"{name!r} is not the name of a part.")
        return f"{self.folder}{os.sep}{name}"

    def write(self, part: Part, data: bytes) -> None:
        """The writer must hold a lease, since a clean-up takes any part that nothing refers to yet."""
        path = self.path_of(part.name)
        with contextlib.suppress(FileNotFoundError):
            if read_bytes(path) == data:
                return
        once_free(os.replace, write_draft(path, data), path)

    def read(self, name: str, node: str | None) -> bytes:
        """
        Raises:
            CacheCorruptionError: If the part is missing or has changed.
        """
        try:
            data = read_bytes(path := self.path_of(name))
        except FileNotFoundError:
            raise corruption(node, path, "is missing") from None
        if not name.startswith(xxhash.xxh3_128_hexdigest(data)):
            raise corruption(node, path, _CHANGED)
        return data

    def read_range(self, name: str, start: int, stop: int, node: str | None) -> bytes:
        """Some bytes of a part that `read` has found sound."""
        try:
            with open(path := self.path_of(name), "rb") as file:
                file.seek(start)
                data = file.read(stop - start)
        except FileNotFoundError:
            raise corruption(node, path, "is missing") from None
        if len(data) < stop - start:
            raise corruption(node, path, _CHANGED)
        return data

    def damage_of(self, name: str, size: int, sound_at: int) -> str | None:
        """What is wrong with a part that was sound at a time. It is read only if it has been written to since."""
        try:
            status = status_of(path := self.path_of(name))
        except FileNotFoundError:
            return "is missing"
        if status.st_size != size:
            return _CHANGED
        return None if status.st_mtime_ns <= sound_at or name.startswith(self._memo.digest(path, status)) else _CHANGED

    def remove_if_damaged(self, name: str) -> bool:
        """For damage that left the size and the time as they were, and that a lookup would therefore miss."""
        with contextlib.suppress(FileNotFoundError):
            if not name.startswith(xxhash.xxh3_128_hexdigest(read_bytes(path := self.path_of(name)))):
                remove_file(path)
                return True
        return False
