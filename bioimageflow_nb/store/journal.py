"""A journal that several processes append to, on file systems whose locks and appends cannot be trusted."""

import contextlib
import os
from pathlib import Path
from typing import Any, BinaryIO

from bioimageflow_nb.core.disk.busy_files import once_free
from bioimageflow_nb.core.disk.journal import journal_line, read_journal
from bioimageflow_nb.store.files import FORMAT_VERSION, refuse_newer, unique_name, write_draft

_FREE, _CLAIMED = ".journal", ".claimed"
_HEADER = journal_line({"version": FORMAT_VERSION})


class Journal:
    """A folder of journal files. A writer claims one by renaming it, so each file has one writer at a time.

    The folder holds as many files as there have been writers at once, plus one for each that was killed.
    Each starts with the format's version. That is a dict, which no entry may be.
    """

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._claimed: str | None = None
        self._file: BinaryIO | None = None
        self._own_start = 0

    def read(self) -> list[Any]:
        while True:
            with contextlib.suppress(FileNotFoundError):  # A writer renamed it.
                segments = (
                    each for each in map(Path, self._list(_FREE, _CLAIMED)) if not each.is_symlink() or each.exists()
                )
                return [entry for segment in segments for entry in _entries_of(segment)]

    def append(self, entry: Any) -> None:
        """Once this returns, the entry survives the death of the process."""
        if self._file is None:
            self._file = self._claim()
        self._file.write(journal_line(entry))
        self._file.flush()

    def take_back(self) -> None:
        """Remove what this writer has appended since it last closed."""
        if self._file is not None:
            self._file.truncate(self._own_start)
        self.close()

    def close(self) -> None:
        file, self._file = self._file, None
        if file is not None and self._claimed is not None:
            try:
                file.close()
            finally:
                with contextlib.suppress(OSError):  # It is read under either name.
                    os.rename(self._claimed, self._claimed.removesuffix(_CLAIMED) + _FREE)

    def replace(self, entries: list[Any]) -> None:
        """Keep only these entries. Nobody else may be writing."""
        former = self._list(_FREE, _CLAIMED, ".tmp")
        if entries:
            path = os.path.join(self._folder, unique_name() + _FREE)
            once_free(os.rename, write_draft(path, b"".join([_HEADER, *map(journal_line, entries)])), path)
        for segment in former:
            with contextlib.suppress(FileNotFoundError):
                once_free(os.unlink, segment)

    def _list(self, *suffixes: str) -> list[str]:
        try:
            names = sorted(os.listdir(self._folder))
        except FileNotFoundError:
            return []
        return [os.path.join(self._folder, name) for name in names if name.endswith(suffixes) and name[0] != "."]

    def _claim(self) -> BinaryIO:
        self._claimed = os.path.join(self._folder, unique_name() + _CLAIMED)
        for segment in self._list(_FREE):
            # Another writer was quicker or, on Windows, a reader has it open.
            with contextlib.suppress(FileNotFoundError, PermissionError):
                os.rename(segment, self._claimed)
                break
        else:
            os.makedirs(self._folder, exist_ok=True)
        # On Windows, a writer that had begun to rename the same file may yet take it. This one is then new.
        file = once_free(lambda path: open(path, "ab"), self._claimed)  # noqa: SIM115
        file.write(b"\n" if file.tell() else _HEADER)  # The line break ends a line that a full disk may have torn.
        self._own_start = file.tell()
        return file


def size_of(entries: list[Any]) -> int:
    """The bytes that `Journal.replace` writes for these entries."""
    return len(_HEADER) + sum(len(journal_line(entry)) for entry in entries) if entries else 0


def _entries_of(segment: Path) -> list[Any]:
    entries = read_journal(segment)
    if entries and isinstance(entries[0], dict):
        refuse_newer(entries.pop(0), segment)
    return entries
