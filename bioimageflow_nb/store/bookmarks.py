"""Which attempt the unfinished tasks of a node write to, for the kernel that comes next."""

import contextlib
import json
import os

from bioimageflow_nb.store.files import create_json, read_bytes
from bioimageflow_nb.store.values import Codec


class Bookmark:
    def __init__(self, path: str, codec: Codec) -> None:
        self._path, self._codec = path, codec

    def keep(self, attempt: str) -> str:
        """Note this attempt unless one is noted already, and return the one that is."""
        create_json(self._path, {"attempt": self._codec.shorten(attempt)})
        return self._codec.expand(json.loads(read_bytes(self._path))["attempt"])

    def remove(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(self._path)
