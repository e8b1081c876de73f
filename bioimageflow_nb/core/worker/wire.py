"""Messages between the kernel and a worker, which may differ in their versions of Python and of NumPy."""

from __future__ import annotations

import io
import os
import pickle
import sys
from collections.abc import Sequence
from pathlib import Path, PurePath
from typing import IO, Any, NamedTuple

from bioimageflow_nb.core.types import with_layouts

_PROTOCOL = 4
_LENGTH_BYTES = 8


class Shipment(NamedTuple):
    """An object with its code, ready for a worker.

    Attributes:
        name: A worker keeps one object for each name, so an edited tool frees the model of the one before.
        digest: Changes with the code.
        classes: Those that travel as source. Both sides know them by their position.
    """

    name: str
    digest: str
    data: bytes
    classes: Sequence[type]


def send(stream: IO[bytes], *message: Any) -> None:
    data = pickle.dumps(message, _PROTOCOL)
    stream.write(len(data).to_bytes(_LENGTH_BYTES, "big"))
    stream.write(data)
    stream.flush()


def receive(stream: IO[bytes]) -> tuple[Any, ...] | None:
    """The next message, or None once the other side is gone."""
    header = stream.read(_LENGTH_BYTES)
    data = stream.read(int.from_bytes(header, "big"))
    return pickle.loads(data) if data and len(data) == int.from_bytes(header, "big") else None


class PortablePickler(pickle.Pickler):
    """Paths and arrays pickle themselves in ways that older versions cannot read, so here they go as plain data."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file, _PROTOCOL)

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, PurePath):
            layouts = getattr(value, "layouts", ())
            return (with_layouts, (os.fspath(value), layouts)) if layouts else (_path, (os.fspath(value),))
        np: Any = sys.modules.get("numpy")
        # Other kinds of array, such as a masked one, hold more than their values.
        is_plain = np and (type(value) in (np.ndarray, np.memmap) or isinstance(value, np.generic))
        if is_plain and not value.dtype.hasobject:
            kind = value.dtype.descr if value.dtype.names else value.dtype.str
            return _array, (value.tobytes(), kind, value.shape, isinstance(value, np.generic))
        return NotImplemented


def _path(text: str) -> Path:
    return Path(text)


def _array(data: bytes, kind: Any, shape: tuple[int, ...], is_scalar: bool) -> Any:
    import numpy as np

    array: Any = np.ndarray(shape, np.lib.format.descr_to_dtype(kind), bytearray(data))
    return array[()] if is_scalar else array


class _ValuePickler(PortablePickler):
    classes: Sequence[type] = ()

    def persistent_id(self, value: Any) -> int | None:
        return self.classes.index(value) if isinstance(value, type) and value in self.classes else None


class _ValueUnpickler(pickle.Unpickler):
    classes: Sequence[type] = ()

    def persistent_load(self, position: Any) -> type:
        return self.classes[position]


def dump_value(value: Any, classes: Sequence[type]) -> bytes:
    file = io.BytesIO()
    pickler = _ValuePickler(file)
    pickler.classes = classes
    pickler.dump(value)
    return file.getvalue()


def load_value(data: bytes, classes: Sequence[type]) -> Any:
    unpickler = _ValueUnpickler(io.BytesIO(data))
    unpickler.classes = classes
    return unpickler.load()
