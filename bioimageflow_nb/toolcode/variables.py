"""Follow the variables that a tool's code reads, to notice an edit while it runs."""

import ast
import dataclasses
import operator
import sys
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from bioimageflow_nb.toolcode.values import digest_of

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


class _Origin(NamedTuple):
    """The objects that one import of a module made, and the digest of its text then."""

    spec: object
    objects: list[object]
    text: str


_origins: dict[tuple[int, str], _Origin] = {}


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


def text_that_made(objects: list[object], variable: Variable, module_name: str) -> str | None:
    """The digest of a module's text, to stand for opaque objects in it. None if they were put there from outside."""
    module = sys.modules.get(module_name)
    if module is None or not getattr(module, "__file__", None):
        return None
    # The file may be edited without being imported again, so it is read once for each import.
    origin = _origins.get(variable.key)
    if origin is None or origin.spec is not module.__spec__:
        tree = ast.parse(Path(str(module.__file__)).read_bytes())
        if _is_placeholder(variable.name, tree):
            return None
        origin = _origins[variable.key] = _Origin(module.__spec__, objects, digest_of(ast.unparse(tree)))
    return origin.text if _are_same(objects, origin.objects) else None


def _is_placeholder(name: str, tree: ast.Module) -> bool:
    """Whether a module only ever sets a name to a literal, as in `MODEL = None`."""
    values = [
        node.value
        for node in ast.walk(tree)
        if isinstance(node, ast.Assign | ast.AnnAssign)
        for target in (node.targets if isinstance(node, ast.Assign) else [node.target])
        if getattr(target, "id", None) == name
    ]
    return bool(values) and all(value is None or isinstance(value, ast.Constant) for value in values)


def _are_same(some: list[object], others: list[object]) -> bool:
    return len(some) == len(others) and all(map(operator.is_, some, others))


def _entries_of(value: object) -> list[object]:
    """What a small collection of settings holds, which is cheap enough to check after each row."""
    is_record = isinstance(value, types.SimpleNamespace) or dataclasses.is_dataclass(type(value))
    members = getattr(value, "__dict__", None) if is_record else value
    if not isinstance(members, dict | list) or len(members) > _WATCHED_ENTRIES:
        return []
    return list(members.values() if isinstance(members, dict) else members)
