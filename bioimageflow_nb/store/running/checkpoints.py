"""The unfinished work of one long row, kept for its next try."""

import contextlib
from pathlib import Path
from typing import Any

from bioimageflow_nb.core.disk.busy_files import once_free, remove_folder
from bioimageflow_nb.store.files import unique_name
from bioimageflow_nb.store.running import locks


class Checkpoint:
    """Nothing is written until it is claimed. It is removed at the end of a `with` block that raised no error."""

    def __init__(self, rows_folder: str, key: str) -> None:
        self._place = rows_folder, "unfinished", key
        self._folder: Path | None = None
        self._lock: Any = None
        self._is_spoiled = False

    def claim(self) -> Path:
        """The folder. While another process is at work in it, a new one, which no later try will find."""
        self._folder = Path(*self._place)
        self._folder.parent.mkdir(parents=True, exist_ok=True)
        try:
            self._lock = locks.acquire(str(self._folder), wait=False)
        except TimeoutError:
            self._folder = self._folder.with_suffix(f".{unique_name()}")
        self._folder.mkdir(exist_ok=True)
        return self._folder

    def spoil(self) -> None:
        """Have it removed even after an error."""
        self._is_spoiled = True

    def __enter__(self) -> None:
        pass

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        try:
            if self._folder is not None and (error_type is None or self._lock is None or self._is_spoiled):
                # Moved away first: the next try would take what a kill left of it for finished work.
                with contextlib.suppress(FileNotFoundError):
                    remove_folder(once_free(self._folder.rename, self._folder.with_suffix(f".{unique_name()}")))
        finally:
            if self._lock is not None:
                self._lock.release()
