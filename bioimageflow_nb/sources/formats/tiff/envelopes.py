"""The bytes around a TIFF's pixels, which are the same for most images of a study.

Composing or parsing them takes far longer than moving a small image's pixels, so each is done once for each kind.
"""

import os
import threading
from collections.abc import Hashable
from dataclasses import dataclass
from typing import BinaryIO, Self

_LARGEST = 2**16
_KINDS = 256


@dataclass(frozen=True)
class Envelope:
    """All that a file holds before and after its pixels."""

    head: bytes
    tail: bytes

    @classmethod
    def read(cls, stream: BinaryIO, offset: int, nbytes: int) -> Self | None:
        """What lies around the `nbytes` at `offset`, unless that is too much to keep."""
        if os.fstat(stream.fileno()).st_size - nbytes > _LARGEST:
            return None
        head = stream.read(offset)
        stream.seek(offset + nbytes)
        return cls(head, stream.read())


class Recent[Value]:
    """The latest value for each of a bounded number of keys."""

    def __init__(self) -> None:
        self._values: dict[Hashable, Value] = {}
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> Value | None:
        return self._values.get(key)

    def put(self, key: Hashable, value: Value) -> None:
        with self._lock:
            self._values[key] = value
            if len(self._values) > _KINDS:
                del self._values[next(iter(self._values))]
