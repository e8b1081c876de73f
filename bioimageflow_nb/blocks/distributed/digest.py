"""Tell whether two calls, perhaps in different kernels, were given the same argument.

Pickles will not do: those of one function differ with its cell's number, and those of a set with the process.
"""

import copy
import copyreg
import hashlib
import sys
import types
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from bioimageflow_nb.core.disk.moved import released_as
from bioimageflow_nb.sources import Source, WrapperSource
from bioimageflow_nb.sources.files import FileSource
from bioimageflow_nb.toolcode.identity.bytecode import summarize
from bioimageflow_nb.toolcode.identity.installed import home_of, is_loose

_SHOWN_BY_REPR = (int, float, complex, str, bytes, np.generic, types.NoneType)


def digest(value: object) -> str:
    """Equal for equal data, for the same array on disk, and for the same code with the same constants.

    >>> digest(lambda x: x + 1) == digest(lambda x: x + 1) != digest(lambda x: x + 2)
    True
    """
    return _Digester().digest(value)


class _Digester:
    def __init__(self) -> None:
        self._known: dict[int, tuple[object, str]] = {}  # The value is held, so that its id is not used again.

    def digest(self, value: Any) -> str:
        if isinstance(value, _SHOWN_BY_REPR):
            return repr(value)
        if id(value) not in self._known:
            self._known[id(value)] = value, "itself"
            parts = " ".join(map(self.digest, self._parts(value)))
            self._known[id(value)] = value, hashlib.sha256(parts.encode()).hexdigest()
        return self._known[id(value)][1]

    def _parts(self, value: Any) -> list[Any]:
        match value:
            case list() | tuple():
                return list(value)
            case dict() | types.MappingProxyType():
                return list(value.items())
            case set() | frozenset():
                return sorted(map(self.digest, value))
            case np.ndarray() if not value.dtype.hasobject:
                return [str(value.dtype), value.shape, hashlib.sha256(value.tobytes()).hexdigest()]
            case PurePath():
                return [str(value)]
            case FileSource():
                return list(value.storage)
            case WrapperSource() if "__reduce__" not in vars(type(value)):
                bare = copy.copy(value)
                for name in ("time_step", "origin", "channel_colors"):  # They change no pixel.
                    vars(bare).pop(name, None)
                return _pickled_parts(bare)
            case Source() if not isinstance(value, WrapperSource):
                return [value.to_spec()]
            case types.ModuleType():
                return [value.__name__, _loose_text(value)]
            case type() | types.FunctionType():
                return self._definition(value)
            case property():
                return [value.fget]
            case staticmethod() | classmethod():
                return [value.__func__]
        return _pickled_parts(value)

    def _definition(self, value: Any) -> list[Any]:
        home = home_of(value)
        if "<" not in value.__qualname__ and home in sys.modules and not is_loose(home):
            return [*released_as(home, value.__qualname__), getattr(value, "__wrapped__", None)]
        if isinstance(value, type):
            own = {name: each for name, each in vars(value).items() if callable(each) or not name.startswith("__")}
            return [value.__name__, value.__bases__, own]
        code = summarize(value.__code__)
        used = [value.__globals__.get(name) for name in sorted(code.globals - {"__name__"})]
        cells = list(map(_contents, value.__closure__ or ()))
        return [code.digest, used, cells, value.__defaults__, value.__kwdefaults__]


def _loose_text(module: types.ModuleType) -> bytes:
    """A module of the user's own has no version to tell its edits by."""
    file = getattr(module, "__file__", None)
    return Path(file).read_bytes() if file and is_loose(module.__name__) else b""


def _pickled_parts(value: Any) -> list[Any]:
    reducer = copyreg.dispatch_table.get(type(value))
    try:
        reduced = reducer(value) if reducer else value.__reduce_ex__(4)
    except TypeError:  # Such as a lock in a module, which the workers import rather than receive.
        return [type(value)]
    if isinstance(reduced, str):
        return [reduced, getattr(value, "__wrapped__", None)]
    return [list(part) if isinstance(part, Iterator) else part for part in reduced]


def _contents(cell: types.CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:
        return None
