"""Write a live value as the Python expression that makes it."""

import dataclasses
import datetime
import enum
import functools
import logging
import math
import re
import types
import typing
from collections.abc import Callable
from pathlib import Path, PurePath
from typing import Any

import numpy as np

_MAX_ARRAY_SIZE = 100_000


def spell(value: Any, refer: Callable[[Any], str]) -> str:
    """`refer` gives the name of a class, a function or a module, and sees to it that the name is defined.

    >>> spell({"a": (1, float("inf"))}, lambda kind: kind.__name__)
    "{'a': (1, float('inf'))}"
    """
    inner, kind = functools.partial(spell, refer=refer), type(value)

    def call(function: Any, *arguments: Any, **keywords: Any) -> str:
        parts = [*map(inner, arguments), *(f"{name}={inner(each)}" for name, each in keywords.items())]
        return f"{refer(function)}({', '.join(parts)})"

    if kind is float and not math.isfinite(value):
        return f"float('{value}')"
    if kind in (bool, int, float, complex, str, bytes, range, slice, types.NoneType, types.EllipsisType):
        return repr(value)
    if kind in (list, tuple):
        items = ", ".join(map(inner, value))
        return f"[{items}]" if kind is list else f"({items}{',' * (len(value) == 1)})"
    if kind in (set, frozenset):
        return f"{kind.__name__}([{', '.join(sorted(map(inner, value)))}])"
    if kind is dict:
        return "{" + ", ".join(f"{inner(key)}: {inner(item)}" for key, item in value.items()) + "}"
    if isinstance(value, enum.Enum):
        return f"{refer(kind)}.{value.name}"
    if isinstance(value, PurePath):
        return call(Path, str(value))
    if isinstance(value, np.ndarray | np.generic) and value.size <= _MAX_ARRAY_SIZE:
        return call(np.array, value.tolist(), str(value.dtype)) + ("[()]" if isinstance(value, np.generic) else "")
    if isinstance(value, datetime.date | datetime.time):
        return f"{refer(kind)}.fromisoformat({value.isoformat()!r})"
    if isinstance(value, re.Pattern):
        return call(re.compile, value.pattern, value.flags)
    if isinstance(value, logging.Logger):
        return call(logging.getLogger, value.name)
    if isinstance(value, functools.partial):
        return call(functools.partial, value.func, *value.args, **value.keywords)
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return call(kind, *value)
    if kind is types.SimpleNamespace:
        return call(kind, **vars(value))
    if dataclasses.is_dataclass(kind):
        return call(kind, **{each.name: getattr(value, each.name) for each in dataclasses.fields(kind) if each.init})
    if (origin := typing.get_origin(value)) and (parts := list(map(inner, typing.get_args(value)))):
        return f"{refer(typing.Union if origin is types.UnionType else origin)}[{', '.join(parts)}]"
    return "None" if value is types.NoneType else refer(value)
