"""Constants as tagged JSON."""

import contextlib
import datetime
import enum
from collections.abc import Callable
from pathlib import Path, PurePath
from typing import Any, cast

import numpy as np

from bioimageflow_nb.core.text.addresses import Url, revealed

type Tagged = dict[str, Any]
MAX_DEPTH = 32
RELATIVE_PATH = "relative_path"


class RelativePath(str):
    """A path from the folder of the saved file."""


_SCALARS: dict[str, type] = {"none": type(None), "bool": bool, "int": int, "float": float, "str": str}
# The tags below are ours. They are written only for a value that the others cannot carry.
_COLLECTIONS: dict[str, type] = {"typed_list": list, "typed_tuple": tuple, "set": set, "frozenset": frozenset}
_TEXTS: dict[str, tuple[type, Callable[[str], Any]]] = {
    "path": (PurePath, Path),
    RELATIVE_PATH: (RelativePath, Path),
    "datetime": (datetime.datetime, datetime.datetime.fromisoformat),
    "date": (datetime.date, datetime.date.fromisoformat),
    "time": (datetime.time, datetime.time.fromisoformat),
}


def serialize_constant(value: Any) -> Tagged:
    """A value as JSON that keeps its type. Paths and enums go as text, and an input's annotation brings them back.

    Raises:
        TypeError: If the value is of a type that cannot be saved.

    >>> serialize_constant((1, 2))
    {'__type__': 'tuple', 'value': [1, 2]}
    """
    _refuse_depth(value, MAX_DEPTH)
    return serialize_for(_as_text(value), lambda plain: plain)


def serialize_for(value: Any, convert: Callable[[Any], Any]) -> Tagged:
    """With BioImageFlow's tags wherever `convert`, an input's own conversion, makes the same value of them."""
    _refuse_depth(value, MAX_DEPTH)
    exact = _exact(value)
    with contextlib.suppress(TypeError, ValueError):
        plain = _as_text(value)
        is_sequence = type(plain) in (list, tuple)
        simple = _tagged(type(plain).__name__, _as_json(plain)) if is_sequence else _exact(plain)
        if repr(_exact(convert(deserialize_constant(simple)))) == repr(exact):
            return simple
    return exact


def deserialize_constant(envelope: Tagged) -> Any:
    """The value that `serialize_constant` was given.

    Raises:
        ValueError: If the tag is unknown, or does not suit the value.
    """
    _refuse_depth(envelope, 4 * MAX_DEPTH + 1)  # A tagged dict has four levels around each value.
    return _value_of(envelope)


def _refuse_depth(value: Any, most: int) -> None:
    level = [value]
    for _ in range(most + 1):
        containers = [each for each in level if isinstance(each, dict | list | tuple | set | frozenset)]
        if not containers:
            return
        level = [item for each in containers for item in (each.values() if isinstance(each, dict) else each)]
    raise ValueError(f"The lists and dicts of a constant nest at most {MAX_DEPTH} deep. Keep it in a file of its own.")


def _value_of(tagged: Tagged) -> Any:
    with contextlib.suppress(KeyError, TypeError, OverflowError):
        tag, value = tagged["__type__"], tagged["value"]
        if type(value) is _SCALARS.get(tag) or (tag, type(value)) == ("float", int):
            return float(value) if tag == "float" else value
        if tag in _TEXTS:
            return _TEXTS[tag][1](value)
        if type(value) is list and tag in ("list", "tuple"):
            return list(value) if tag == "list" else tuple(value)
        if type(value) is list and (tag == "dict" or tag in _COLLECTIONS):
            return _COLLECTIONS.get(tag, dict)(map(_value_of, value))
    raise ValueError(f"{tagged!r:.100} is no constant that this version can read.")


def _tagged(tag: str, value: Any) -> Tagged:
    return {"__type__": tag, "value": value}


def _exact(value: Any) -> Tagged:
    if isinstance(value, enum.Enum):
        return _exact(value.value)
    if isinstance(value, Url):  # Whole, so that an export which would hold a secret is refused.
        return _tagged("path", revealed(value))
    if isinstance(value, np.generic | np.ndarray) and not value.ndim:
        return _exact(value.item())
    if type(value) is dict:
        return _tagged("dict", list(map(_exact, value.items())))
    for tag, kind in (_SCALARS | _COLLECTIONS).items():
        if type(value) is kind:
            items: Any = list(map(_exact, cast(Any, value))) if tag in _COLLECTIONS else value
            return _tagged(tag, sorted(items, key=repr) if kind in (set, frozenset) else items)
    for tag, (kind, _) in _TEXTS.items():
        if isinstance(value, kind):
            return _tagged(tag, str(value))
    raise TypeError(f"A {type(value).__name__} cannot be saved. Use numbers, text, paths, dates, or lists and dicts.")


def _as_text(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_as_text, value))
    if isinstance(value, Url):
        return revealed(value)
    return str(value) if isinstance(value, PurePath) else value.value if isinstance(value, enum.Enum) else value


def _as_json(value: Any) -> Any:
    if type(value) in (list, tuple):
        return list(map(_as_json, value))
    if type(value) is dict and all(type(key) is str for key in value):
        return {key: _as_json(item) for key, item in value.items()}
    if type(value) not in _SCALARS.values():
        raise TypeError
    return value
