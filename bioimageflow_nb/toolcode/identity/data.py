"""Describe a live value as plain data, free of addresses."""

import dataclasses
import datetime
import decimal
import enum
import fractions
import functools
import hashlib
import logging
import re
import threading
import types
import typing
from abc import ABC, abstractmethod
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np

from bioimageflow_nb.core.gui import GUIMeta
from bioimageflow_nb.core.tool import BaseTool
from bioimageflow_nb.toolcode.identity.installed import exporter_of, home_of, is_compiled, published_name

SYNCHRONIZERS = (type(threading.Lock()), type(threading.RLock()), threading.Event, threading.Semaphore)
SYNCHRONIZERS += (threading.Barrier, threading.Condition)  # type: ignore[assignment]

_SHOWN_BY_REPR = (bool, int, float, complex, str, bytes, range, slice, PurePath, types.NoneType, types.EllipsisType)
_SHOWN_BY_REPR += (datetime.date, datetime.time, datetime.timedelta, decimal.Decimal, fractions.Fraction)  # type: ignore[assignment]


def digest_of(description: object) -> str:
    return hashlib.sha256(repr(description).encode()).hexdigest()[:32]


class Described(NamedTuple):
    """`opaque` holds the objects of which `description` gives only the type."""

    description: object
    opaque: list[object]


class Describer(ABC):
    """Knows data. A subclass describes the code that it comes across."""

    def __init__(self) -> None:
        self._open_containers: set[int] = set()
        self._opaque: list[object] = []

    @abstractmethod
    def _definition(self, value: Any) -> object: ...

    @abstractmethod
    def _module(self, module: types.ModuleType) -> object: ...

    @abstractmethod
    def _version(self, module: str | None) -> object:
        """None for a module that counts by its code."""

    @abstractmethod
    def _state(self, value: object) -> object:
        """The attributes of an object of the user's own class."""

    def describe(self, value: object) -> Described:
        outer, self._opaque = self._opaque, []
        described = Described(self._value(value), self._opaque)
        self._opaque = outer
        return described

    def _value(self, value: Any) -> object:
        if isinstance(value, (logging.Logger, *SYNCHRONIZERS)):
            return None
        if isinstance(value, enum.Enum):
            return self._value(type(value)), self._value(value.value)
        if isinstance(value, _SHOWN_BY_REPR) and not self._is_loose_subclass(value):
            return repr(value)
        if isinstance(value, types.ModuleType):
            return self._module(value)
        if (origin := typing.get_origin(value)) is not None and origin is not value:
            parts = [part for part in typing.get_args(value) if not isinstance(part, GUIMeta)]
            if origin is typing.Annotated and len(parts) == 1:
                return self._value(parts[0])
            return self._value([typing.Union if origin is types.UnionType else origin, *parts])
        if isinstance(value, type | types.FunctionType):
            return self._definition(value)
        if id(value) in self._open_containers:
            return "itself"
        self._open_containers.add(id(value))
        try:
            added = self._value([type(value), self._state(value)]) if self._is_loose_subclass(value) else None
            return type(value).__name__, self._contents(value), added
        finally:
            self._open_containers.remove(id(value))

    def _is_loose_subclass(self, value: object) -> bool:
        """Whether the user's own class may have added methods and attributes to what its base holds."""
        kind = type(value)
        if is_compiled(kind) or (isinstance(value, BaseTool) and hasattr(value, "__wrapped__")):
            return False
        return self._version(home_of(kind)) is None

    def _contents(self, value: Any) -> object:
        if isinstance(value, _SHOWN_BY_REPR):
            bases: Any = (base for base in type(value).__mro__ if issubclass(base, _SHOWN_BY_REPR))
            return next(base for base in bases if self._version(home_of(base))).__repr__(value)
        if isinstance(value, list | tuple):
            return [self._value(item) for item in value]
        if isinstance(value, set | frozenset):
            return sorted(repr(self._value(item)) for item in value)
        if isinstance(value, dict | types.MappingProxyType):
            factory = value.default_factory if hasattr(type(value), "default_factory") else None  # type: ignore[union-attr]
            return self._value([*value.items(), factory])
        if isinstance(value, np.ndarray | np.generic):
            return self._array(value)
        if isinstance(value, re.Pattern):
            return value.pattern, value.flags
        if isinstance(value, typing.TypeAliasType):
            return self._value(value.__value__)
        if isinstance(value, functools.partial | functools.partialmethod):
            return self._value((value.func, value.args, value.keywords))
        if isinstance(value, property):
            return self._value((value.fget, value.fset))
        if isinstance(value, functools.cached_property):
            return self._value(value.func)
        if isinstance(value, types.MethodType):
            return self._value((value.__func__, value.__self__))
        if callable(value) or isinstance(value, classmethod):
            if isinstance(value, np.vectorize):
                return self._value((value.pyfunc, value.otypes, value.excluded, value.signature))
            if hasattr(value, "__wrapped__"):
                return self._value(value.__wrapped__)
            if isinstance(value, types.BuiltinFunctionType) and not isinstance(value.__self__, types.ModuleType):
                return value.__name__, self._value(value.__self__)
            if (module := exporter_of(value)) and (version := self._version(module)):
                return module, value.__name__, version
        return self._instance(value)

    def _array(self, array: Any) -> object:
        if array.dtype.hasobject:
            data = self._value(array.tolist())
        else:
            data = hashlib.sha256(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data).hexdigest()
        return str(array.dtype), array.shape, data, self._value(getattr(array, "__dict__", None))

    def _instance(self, value: Any) -> object:
        kind = type(value)
        if kind is object or kind.__module__ == "dataclasses":
            return None  # A marker, such as the one for "no default".
        if kind.__module__ in ("typing", "numpy.dtypes"):
            return repr(value)
        if self._is_loose_subclass(value) and not any(map(_hides_state, kind.__mro__)):
            return None  # Its class and its attributes are all there is to it.
        if kind is types.SimpleNamespace or isinstance(value, BaseTool):
            return self._value([kind, vars(value)])
        if dataclasses.is_dataclass(value):
            return self._value([kind, *(getattr(value, field.name) for field in dataclasses.fields(value))])
        if (name := published_name(value)) and (version := self._version(kind.__module__)):
            return kind.__module__, name, version
        self._opaque.append(value)
        return None


def _hides_state(kind: type) -> bool:
    """Whether an instance holds more than its attributes show, as a deque or a random generator does."""
    return is_compiled(kind) and kind is not types.SimpleNamespace and kind.__basicsize__ > object.__basicsize__
