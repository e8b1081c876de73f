"""The unfinished work of one long row, kept for its next try."""

import contextlib
import shutil
from pathlib import Path
from typing import Any

from bioimageflow_nb.store.files import unique_name


class Checkpoint:
    """Costs nothing until it is claimed."""

    def __init__(self, rows_folder: str, row_key: str) -> None:
        self._place = rows_folder, "unfinished", row_key
        self._folder: Path | None = None
        self._lock: Any = None

    def claim(self) -> Path:
        """The folder. While another process is at work in it, a new one, which no later try will find."""
        from filelock import FileLock, Timeout

        self._folder = Path(*self._place)
        self._folder.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self._folder.with_suffix(".lock"), thread_local=False)
        try:
            lock.acquire(blocking=False)
            self._lock = lock
        except Timeout:
            self._folder = self._folder.with_suffix(f".{unique_name()}")
        self._folder.mkdir(exist_ok=True)
        return self._folder

    def remove(self) -> None:
        if self._folder is not None:
            shutil.rmtree(self._folder)

    def release(self) -> None:
        if self._lock is not None:
            self._lock.release()
        elif self._folder is not None:
            with contextlib.suppress(FileNotFoundError):
                self.remove()
