"""A journal that several processes append to, on file systems whose locks and appends cannot be trusted."""

import contextlib
import os
from pathlib import Path
from typing import Any, BinaryIO

from bioimageflow_nb.core.journal import journal_line, read_journal
from bioimageflow_nb.store.files import unique_name

_FREE, _CLAIMED = ".journal", ".claimed"


class Segments:
    """A folder of journal files. A writer claims one by renaming it, so each file has one writer at a time.

    The folder holds as many files as there have been writers at once, plus one for each that was killed.
    """

    def __init__(self, folder: str) -> None:
        self._folder = Path(folder)
        self._claimed: Path | None = None
        self._file: BinaryIO | None = None

    def read(self) -> list[Any]:
        while True:
            try:
                return [entry for segment in self._list(_FREE, _CLAIMED) for entry in read_journal(segment)]
            except FileNotFoundError:
                continue  # A writer renamed it.

    def append(self, entry: Any) -> None:
        """Once this returns, the entry survives the death of the process."""
        if self._file is None:
            self._file = self._claim()
        self._file.write(journal_line(entry))
        self._file.flush()

    def close(self) -> None:
        file, self._file = self._file, None
        if file is not None and self._claimed is not None:
            try:
                file.close()
            finally:
                with contextlib.suppress(FileNotFoundError):
                    self._claimed.rename(self._claimed.with_suffix(_FREE))

    def replace(self, entries: list[Any]) -> None:
        """Keep only these entries. Nobody else may be writing."""
        former = self._list(_FREE, _CLAIMED)
        if entries:
            (self._folder / (unique_name() + _FREE)).write_bytes(b"".join(map(journal_line, entries)))
        for segment in former:
            segment.unlink(missing_ok=True)

    def _list(self, *suffixes: str) -> list[Path]:
        try:
            return [self._folder / name for name in sorted(os.listdir(self._folder)) if name.endswith(suffixes)]
        except FileNotFoundError:
            return []

    def _claim(self) -> BinaryIO:
        self._claimed = self._folder / (unique_name() + _CLAIMED)
        for segment in self._list(_FREE):
            with contextlib.suppress(FileNotFoundError):
                segment.rename(self._claimed)
                break
        else:
            self._folder.mkdir(parents=True, exist_ok=True)
        file = self._claimed.open("ab")
        if file.tell():
            file.write(b"\n")  # Ends a line that a full disk may have torn.
        return file
