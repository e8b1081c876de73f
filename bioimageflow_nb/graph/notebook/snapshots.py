"""Enough of a variable's value to tell later whether it has changed, without keeping an image alive."""

import dataclasses
import enum
import numbers
import weakref
from collections.abc import Iterator, Sequence
from pathlib import PurePath
from types import SimpleNamespace
from typing import Any

from bioimageflow_nb.core.tool import BaseTool
from bioimageflow_nb.graph.interface import WorkflowInput
from bioimageflow_nb.graph.node import ColumnRef, Node

_PLAIN = (str, bytes, numbers.Number, PurePath, enum.Enum, range, type(None))
_MOST_ITEMS = 20_000


class Parts(dict[Any, Any]):
    """The imprints of a container's items, or of an object's attributes."""

    def __init__(self, kind: type, parts: Any) -> None:
        super().__init__(parts)
        self.kind = kind


class Identity:
    """Stands for an object that cannot be compared, and equals only what stands for the same object."""

    def __init__(self, value: object) -> None:
        try:
            self.get: Any = weakref.ref(value)
        except TypeError:
            self.get = lambda: value

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Identity) and self.get() is other.get() is not None)

    __hash__ = None  # type: ignore[assignment]


def tool_class_of(value: object) -> type[BaseTool] | None:
    """The class that a `class` statement or `@tool` has made."""
    kind = type(value) if isinstance(value, BaseTool) and hasattr(value, "__wrapped__") else value
    return kind if isinstance(kind, type) and issubclass(kind, BaseTool) else None


def imprint(value: object) -> Any:
    room = _MOST_ITEMS

    def of(value: Any, depth: int) -> Any:
        nonlocal room
        if isinstance(value, Node):
            return value
        if isinstance(value, _PLAIN):
            return (type(value), value if value == value else "nan")
        if kind := tool_class_of(value):
            return kind
        parts = _parts_of(value)
        if parts is None or len(parts) > room or depth > 8:
            return Identity(value)
        room -= len(parts)
        items = parts.items() if isinstance(parts, dict) else enumerate(parts)
        return Parts(type(value), ((key, of(part, depth + 1)) for key, part in list(items)))

    return of(value, 0)


def item_of(whole: Any, keys: Sequence[object]) -> Any:
    for key in keys:
        if not (isinstance(whole, Parts) and whole.kind in (dict, list, tuple) and key in whole):
            break
        whole = whole[key]
    return whole


def is_same(old: Any, new: Any) -> bool:
    if isinstance(old, Node) and isinstance(new, Node):
        return vars(old) is vars(new)
    if isinstance(old, Parts) and isinstance(new, Parts):
        return (old.kind, list(old)) == (new.kind, list(new)) and all(is_same(old[key], new[key]) for key in old)
    return bool(old == new)


def counterparts(old: Any, new: Any) -> Iterator[tuple[Node, Node]]:
    """The nodes that are found at the same place in both."""
    if isinstance(old, Node) and isinstance(new, Node):
        yield old, new
    elif isinstance(old, Parts) and isinstance(new, Parts):
        for key in old:
            yield from counterparts(old[key], new.get(key))


def nodes_in(held: Any) -> list[Node]:
    return [node for node, _ in counterparts(held, held)]


def _parts_of(value: Any) -> Any:
    if isinstance(value, dict | list | tuple):
        return value
    if isinstance(value, set | frozenset):
        return dict.fromkeys(value)
    if isinstance(value, WorkflowInput):
        return (value.owner, value.name)
    is_record = isinstance(value, ColumnRef | SimpleNamespace | BaseTool) or dataclasses.is_dataclass(type(value))
    return getattr(value, "__dict__", None) if is_record else None
