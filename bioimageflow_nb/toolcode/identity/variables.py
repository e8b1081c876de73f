"""Follow the variables that a tool's code reads, to notice an edit while it runs."""

import dataclasses
import operator
import types
from collections.abc import Callable
from typing import Any

_WATCHED_ENTRIES = 100


@dataclasses.dataclass(frozen=True)
class Variable:
    """A global, closure variable or attribute."""

    owner: object
    name: str
    read: Callable[[], Any]

    @property
    def key(self) -> tuple[int, str]:
        return id(self.owner), self.name

    def write(self, value: object) -> None:
        if isinstance(self.owner, dict):
            self.owner[self.name] = value
        else:
            setattr(self.owner, "cell_contents" if isinstance(self.owner, types.CellType) else self.name, value)


class Variables:
    """Those of one tool, as they were when it was identified."""

    def __init__(self) -> None:
        self._fixed: list[tuple[Variable, object]] = []
        self._settings: list[tuple[object, list[object]]] = []

    def expect(self, variable: Variable, value: object) -> None:
        self._fixed.append((variable, value))
        if entries := _entries_of(value):
            self._settings.append((value, entries))

    def are_as_expected(self) -> bool:
        return all(variable.read() is value for variable, value in self._fixed) and all(
            _are_same(_entries_of(value), before) for value, before in self._settings
        )


def _are_same(some: list[object], others: list[object]) -> bool:
    return len(some) == len(others) and all(map(operator.is_, some, others))


def _entries_of(value: object) -> list[object]:
    """What a small collection of settings holds, which is cheap enough to check after each row."""
    is_record = isinstance(value, types.SimpleNamespace) or dataclasses.is_dataclass(type(value))
    members = getattr(value, "__dict__", None) if is_record else value
    if not isinstance(members, dict | list) or len(members) > _WATCHED_ENTRIES:
        return []
    return list(members.values() if isinstance(members, dict) else members)
