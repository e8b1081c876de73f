"""Describe a tool, and all that its code refers to, as plain data."""

import ast
import dataclasses
import datetime
import decimal
import enum
import fractions
import functools
import hashlib
import importlib
import importlib.util
import logging
import re
import sys
import threading
import types
import typing
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from bioimageflow_nb.core.gui import GUIMeta
from bioimageflow_nb.core.model import IOModel, fields_of
from bioimageflow_nb.core.tool import BaseTool
from bioimageflow_nb.toolcode.bytecode import summarize
from bioimageflow_nb.toolcode.installed import LIBRARY, exporter_of, home_of, version_of

SYNCHRONIZERS = (type(threading.Lock()), type(threading.RLock()), threading.Event, threading.Semaphore)
SYNCHRONIZERS += (threading.Barrier, threading.Condition)  # type: ignore[assignment]

_SHOWN_BY_REPR = (bool, int, float, complex, str, bytes, range, slice, PurePath, types.NoneType, types.EllipsisType)
_SHOWN_BY_REPR += (datetime.date, datetime.time, datetime.timedelta, decimal.Decimal, fractions.Fraction)  # type: ignore[assignment]
_NOT_OF_THE_RESULT = {"display_name", "documentation", "category", "tags", "resources", "environment"}
_CLASS_MACHINERY = {"_abc_impl", "_declared", "_scope", "_names", "_fields"}
_UNBOUND = object()
_WATCHED_ENTRIES = 100


@dataclass(frozen=True)
class _Variable:
    """A global, closure variable or attribute that the tool's code reads."""

    owner: object
    name: str
    read: Callable[[], Any]


# For a variable that a tool changes as it runs (a log, a memo): its state after the last run, and before the first.
CHANGED_BY_RUNS: dict[tuple[int, str], tuple[str, str]] = {}
RUNNING = "any state, since the run has yet to end"


def digest_of(description: object) -> str:
    return hashlib.sha256(repr(description).encode()).hexdigest()[:32]


class Walk:
    """Describes a tool, and each loose function and class that it leads to, free of module names and addresses."""

    def __init__(self, tool: BaseTool, dev_mode: bool, written: frozenset[str]) -> None:
        self.definitions: list[str] = []
        self.loose_modules: set[str] = set()
        self.functions: list[types.FunctionType] = []
        self.versions: dict[str, str] = {}
        self.problems: list[str] = []
        self.read: set[str] = set()
        self.written: set[str] = set()
        self.fixed: list[tuple[_Variable, object]] = []
        self.settings: list[tuple[object, list[object]]] = []
        self.changing: list[tuple[_Variable, str]] = []
        self._known_written = written
        self._home = home_of(type(tool)) or "__main__"
        self._package_in_development = self._home.partition(".")[0] if dev_mode else None
        self._numbers: dict[int, int] = {}
        self._open_containers: set[int] = set()
        self._opaque: list[object] = []
        self._attributes: set[str] = set()
        self._looks_up_names = False
        self._modules: list[types.ModuleType] = []
        self.description = [self._value(type(tool)), self._members(tool, vars(tool)), *self._module_members()]

    def state_of(self, variable: _Variable) -> str:
        return digest_of(self._apart(variable.read())[0])

    def _apart(self, value: object) -> tuple[object, list[object]]:
        """Describe a value, and return the opaque objects in it rather than blame the variable around it."""
        outer, self._opaque = self._opaque, []
        description = self._value(value)
        opaque, self._opaque = self._opaque, outer
        return description, opaque

    def _variable(self, variable: _Variable, kind: str, module: str | None) -> object:
        value = variable.read()
        description, opaque = self._apart(value)
        self.read.add(variable.name)
        if variable.name in self._known_written or (kind == "attribute" and f".{variable.name}" in self._known_written):
            state = digest_of(description)
            after, before = CHANGED_BY_RUNS.get((id(variable.owner), variable.name), (None, state))
            description, opaque = (before, []) if after in (state, RUNNING) else (state, opaque)
            self.changing.append((variable, description))
        else:
            self.fixed.append((variable, value))
            if entries := entries_of(value):
                self.settings.append((value, entries))
        if not opaque:
            return description
        file = getattr(sys.modules.get(module or ""), "__file__", None)
        if file and (module != self._home or version_of(module)):
            # In a module that the tool merely uses, the text that made the object stands for it.
            return digest_of(ast.dump(ast.parse(Path(file).read_bytes())))
        self.problems.append(f"the {kind} '{variable.name}', which holds a {type(opaque[0]).__name__}")
        return None

    def _version(self, module: str | None) -> str | None:
        package = (module or "").partition(".")[0]
        version = None if package == self._package_in_development != LIBRARY else version_of(module)
        if version and package != LIBRARY and package not in sys.stdlib_module_names:
            self.versions[package] = version
        return version

    def _value(self, value: Any) -> object:
        if value is _UNBOUND or isinstance(value, logging.Logger):
            return None
        if isinstance(value, enum.Enum):
            return self._value(type(value)), self._value(value.value)
        if isinstance(value, _SHOWN_BY_REPR):
            return repr(value)
        if isinstance(value, types.ModuleType):
            return self._module(value)
        if typing.get_origin(value) is not None:
            parts = [part for part in typing.get_args(value) if not isinstance(part, GUIMeta)]
            is_bare = typing.get_origin(value) is typing.Annotated and len(parts) == 1
            return self._value(parts[0]) if is_bare else (str(typing.get_origin(value)), self._value(parts))
        if isinstance(value, type | types.FunctionType):
            return self._definition(value)
        if id(value) in self._open_containers:
            return "itself"
        self._open_containers.add(id(value))
        try:
            return type(value).__name__, self._contents(value)
        finally:
            self._open_containers.remove(id(value))

    def _contents(self, value: Any) -> object:
        if isinstance(value, list | tuple):
            return [self._value(item) for item in (*value, type(value))]
        if isinstance(value, set | frozenset):
            return sorted(repr(self._value(item)) for item in value)
        if isinstance(value, dict | types.MappingProxyType):
            return self._value([*value.items(), getattr(value, "default_factory", None)])
        if isinstance(value, re.Pattern):
            return value.pattern, value.flags
        if isinstance(value, functools.partial):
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

    def _instance(self, value: Any) -> object:
        kind = type(value)
        if kind is object or kind.__module__ == "dataclasses":
            return None  # A marker, such as the one for "no default".
        if kind.__module__ in ("typing", "numpy.dtypes"):
            return repr(value)
        if isinstance(value, np.ndarray | np.generic):
            data = self._value(value.tolist()) if value.dtype.hasobject else hashlib.sha256(value.tobytes()).hexdigest()
            return str(value.dtype), value.shape, data, self._value(getattr(value, "__dict__", None))
        if dataclasses.is_dataclass(value):
            return self._value([kind, *(getattr(value, field.name) for field in dataclasses.fields(value))])
        is_plain = kind is types.SimpleNamespace or isinstance(value, BaseTool) or self._version(home_of(kind)) is None
        if is_plain and hasattr(value, "__dict__"):
            return self._value([kind, vars(value)])
        self._opaque.append(value)
        return id(value)

    def _definition(self, value: Any) -> object:
        module = home_of(value)
        if module and module.startswith((f"{LIBRARY}.core.", f"{LIBRARY}.graph.")):
            return value.__qualname__
        # What an installed factory makes depends on its arguments, which a version does not cover.
        if (version := self._version(module)) and "<locals>" not in value.__qualname__:
            # An installed decorator may wrap loose code.
            return module, value.__qualname__, version, self._value(getattr(value, "__wrapped__", None))
        if module and not version:
            self.loose_modules.add(module)
        if id(value) not in self._numbers:
            number = self._numbers[id(value)] = len(self._numbers)
            parts = self._class(value) if isinstance(value, type) else self._function(value)
            self.definitions.append(digest_of([number, parts]))
        return self._numbers[id(value)]

    def _function(self, function: types.FunctionType) -> object:
        code, names = summarize(function.__code__), function.__globals__
        self.functions.append(function)
        self.written |= code.written
        self._attributes |= code.attributes
        variables = [
            _Variable(names, name, functools.partial(names.get, name, _UNBOUND))
            for name in sorted(code.globals - {"__name__"})
        ]
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            variables.append(_Variable(cell, name, functools.partial(_cell_contents, cell)))
        resolve = names.get("__resolve__", str)  # A module that was loaded in a scope imports from that scope.
        defaults = (function.__defaults__, function.__kwdefaults__)
        self._looks_up_names |= "getattr" in code.globals
        return [
            code.digest,
            [self._variable(each, "global", names.get("__name__")) for each in variables],
            self._variable(_Variable(function, function.__name__, lambda: defaults), "default of", None),
            self._attributes_of(function, [name for name in vars(function) if not name.startswith("__")], None),
            [self._import(resolve(name), names.get("__package__")) for name in sorted(code.imports)],
        ]

    def _class(self, kind: type) -> object:
        if issubclass(kind, enum.Enum):
            members = [(member.name, member.value) for member in kind]
            return self._value([members, [each for each in vars(kind).values() if type(each) is types.FunctionType]])
        fields = fields_of(kind).values() if issubclass(kind, IOModel) else ()
        return [
            kind.__name__,
            self._value(kind.__bases__),
            [(field.name, self._value(field.annotation)) for field in fields],
            self._members(kind, vars(kind)),
        ]

    def _members(self, owner: object, members: Mapping[str, Any]) -> object:
        is_tool = issubclass(owner if isinstance(owner, type) else type(owner), BaseTool)
        skipped = _CLASS_MACHINERY | _NOT_OF_THE_RESULT if is_tool else _CLASS_MACHINERY
        return self._attributes_of(
            owner,
            (name for name, value in members.items() if name not in skipped and _can_matter(name, value)),
            home_of(owner) if isinstance(owner, type) else None,
        )

    def _attributes_of(self, owner: object, names: Iterable[str], module: str | None) -> list[object]:
        variables = (_Variable(owner, name, functools.partial(vars(owner).get, name)) for name in sorted(names))
        return [(each.name, self._variable(each, "attribute", module)) for each in variables]

    def _module(self, module: types.ModuleType) -> object:
        if version := self._version(module.__name__):
            return module.__name__, version
        if module not in self._modules:
            self._modules.append(module)
        return "module", self._modules.index(module)

    def _module_members(self) -> Iterator[object]:
        """Of a loose module, the members that the code names count, or all under `getattr`. Each may name more."""
        done: set[tuple[str, str]] = set()
        while due := [
            (module, name)
            for module in self._modules
            for name in sorted(vars(module) if self._looks_up_names else self._attributes & vars(module).keys())
            if (module.__name__, name) not in done and not name.startswith("__")
        ]:
            for module, name in due:
                done.add((module.__name__, name))
                yield self._attributes_of(module, [name], module.__name__)

    def _import(self, name: str, package: str | None) -> object:
        """An import inside a function. An installed package is not imported here: it may be heavy, or absent."""
        try:
            name = importlib.util.resolve_name(name, package)
            if version := self._version(name):
                return version
            module = importlib.import_module(name)
            # `from package import module` binds a member that exists only once it has been imported.
            for member in sorted(self._attributes - vars(module).keys()) if hasattr(module, "__path__") else ():
                if importlib.util.find_spec(f"{name}.{member}"):
                    importlib.import_module(f"{name}.{member}")
            return self._module(module)
        except ImportError:
            return None


def entries_of(value: object) -> list[object]:
    """What a small collection of settings holds, which is cheap enough to check after each row."""
    is_record = isinstance(value, types.SimpleNamespace) or dataclasses.is_dataclass(type(value))
    members = getattr(value, "__dict__", None) if is_record else value
    if not isinstance(members, dict | list) or len(members) > _WATCHED_ENTRIES:
        return []
    return list(members.values() if isinstance(members, dict) else members)


def _cell_contents(cell: types.CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:
        return _UNBOUND


def _can_matter(name: str, value: object) -> bool:
    """False for what Python puts in a class by itself, and for locks, which hold no data."""
    if name.startswith("__") and name.endswith("__"):
        function = getattr(value, "__func__", value)
        return isinstance(function, types.FunctionType) and "__annotate" not in name
    is_slot = isinstance(value, types.MemberDescriptorType) or type(value).__name__ == "_tuplegetter"
    return not is_slot and not isinstance(value, SYNCHRONIZERS)
