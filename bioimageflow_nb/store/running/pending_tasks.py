"""Which attempt the unfinished tasks of a node write to, for the kernel that comes next."""

import contextlib
import os

from bioimageflow_nb.store.codec import Codec
from bioimageflow_nb.store.files import create_json, read_json, replace_json


class PendingTasks:
    def __init__(self, path: str, codec: Codec) -> None:
        self._path, self._codec = path, codec

    def keep(self, attempt: str) -> str:
        """Note this attempt unless one is noted already, and return the one that is."""
        note = {"attempt": self._codec.shorten(attempt)}
        if create_json(self._path, note):
            return attempt
        if earlier := read_json(self._path):
            return self._codec.expand(earlier["attempt"])
        replace_json(self._path, note)
        return attempt

    def exists(self) -> bool:
        return os.path.exists(self._path)

    def remove(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(self._path)
