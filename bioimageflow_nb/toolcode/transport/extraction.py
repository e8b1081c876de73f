"""Write a tool from a cell or a script as a module: its definition, and all that it uses, with today's values."""

import __future__

import ast
import builtins
import dis
import importlib.util
import inspect
import linecache
import sys
from collections.abc import Collection
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from bioimageflow_nb.core.tool import BaseTool
from bioimageflow_nb.toolcode.identity.builds import distribution_version
from bioimageflow_nb.toolcode.identity.bytecode import summarize
from bioimageflow_nb.toolcode.identity.installed import LIBRARY, exporter_of, is_loose
from bioimageflow_nb.toolcode.transport.definitions import definition_of
from bioimageflow_nb.toolcode.transport.literals import spell

# What BioImageFlow has too is imported by its names, so that a tool which needs no more also runs there.
_SHARED = {
    "bioimageflow_core": "Arguments BaseTool Category Connectable EnvironmentSpec GENERAL_ENV GUIMeta IOModel "
    "ImageShared ImageSpec Layout ProcessingTool ResourceSpec Semantic SharedArray Template",
    "bioimageflow": "DataFrameTool Passthrough",
}
_NAMED_VALUES = ("GENERAL_ENV", "Image", "Labels", "Mask")
_POSTPONED = __future__.annotations.compiler_flag
_ENVIRONMENT = {"environ", "getenv"}


def is_installed(module: str | None) -> bool:
    return not is_loose(module) or bool(distribution_version((module or "__main__").partition(".")[0]))


class ModuleWriter:
    """`reset` names the variables to write as their cell sets them, and not as runs have left them."""

    def __init__(self, name: str, tool: object, reset: Collection[str]) -> None:
        self._reset = reset
        self._imports: set[str] = set()
        self._statements: list[str] = []
        self._bound: dict[str, object] = {}
        self._attributes: set[str] = set()
        self._postpones = False
        self._bind(name, tool, {})

    def text(self) -> str:
        # `import scipy.ndimage` binds `scipy` alone.
        packages = [name for name, value in self._bound.items() if isinstance(value, ModuleType)]
        inner = (f"{name}.{each}" for name in packages for each in self._attributes)
        imports = sorted(self._imports | {f"import {name}" for name in inner if name in sys.modules})
        header = ["from __future__ import annotations"] * self._postpones + imports
        return "\n\n\n".join(["\n".join(header), *self._statements]) + "\n"

    def _refer(self, value: Any, held_by: str) -> str:
        name = getattr(value, "__name__", None)
        if not (isinstance(name, str) and name.isidentifier()) or (name == held_by and value is self._bound[name]):
            raise ValueError(f"'{held_by}' holds a {type(value).__name__}, which has no source. Make that an input")
        if getattr(builtins, name, None) is not value:
            self._bind(name, value, {})
        return name

    def _bind(self, name: str, value: Any, names: dict[str, Any]) -> None:
        if name in self._bound:
            if self._bound[name] is not value:
                raise ValueError(f"it uses two different things named '{name}'. Rename one, or run its cell again")
            return
        self._bound[name] = value
        if name == "__file__":
            raise ValueError("it finds files by __file__. Keep it, with those files, in a folder named tools")
        if origin := _origin(value):
            self._imports.add(origin if origin.endswith(f" {name}") else f"{origin} as {name}")
        elif (set_to := _assigned(name, names)) and self._keeps_assignment(name, set_to, names):
            self._write(name, f"{name} = {ast.unparse(set_to)}", names)
        elif isinstance(definition := _unwrapped(value), type | FunctionType):
            self._define(name, value, definition)
        else:
            self._statements.append(f"{name} = {spell(value, lambda each: self._refer(each, held_by=name))}")

    def _keeps_assignment(self, name: str, set_to: ast.expr, names: dict[str, Any]) -> bool:
        """Text from the environment may be a secret, so it travels as the expression that reads it."""
        if name in self._reset and not any(isinstance(node, ast.Call) for node in ast.walk(set_to)):
            return True
        return not isinstance(self._bound[name], int | float | np.ndarray) and _reads_environment(set_to, names, {name})

    def _define(self, name: str, value: Any, definition: Any) -> None:
        if definition.__name__ == "<lambda>":
            text, names = f"{name} = {definition_of(definition).text}", definition.__globals__
        elif definition.__name__ != name:
            self._statements.append(f"{name} = {self._refer(value, name)}")
            return
        else:
            text, names = _statement_of(definition)
        self._postpones |= any(each.__code__.co_flags & _POSTPONED for each in _own(definition))
        self._write(name, text, names)

    def _write(self, name: str, text: str, names: dict[str, Any]) -> None:
        code = compile(text, "<tool>", "exec", dont_inherit=True)
        summary = summarize(code)
        self._attributes |= summary.attributes
        for module in summary.imports:
            top = module.partition(".")[0]
            if not top or (not is_installed(top) and (top in sys.modules or importlib.util.find_spec(top))):
                raise ValueError(f"{name} imports the local module '{module}'. Import from it outside of {name}")
        at_once, later = _names_read(code)
        for each in sorted(at_once & names.keys()):
            self._bind(each, names[each], names)
        self._statements.append(text)
        for each in sorted(later & names.keys()):
            self._bind(each, names[each], names)


def _origin(value: Any) -> str | None:
    """The statement that imports something installed."""
    if isinstance(value, ModuleType):
        if not is_installed(value.__name__):
            raise ValueError(f"it uses the local module '{value.__name__}'. Write `from module import name`")
        return f"import {value.__name__}"
    library, core = sys.modules[LIBRARY], sys.modules[f"{LIBRARY}.core"]
    name = next((each for each in _NAMED_VALUES if getattr(core, each) is value), getattr(value, "__name__", None))
    module = LIBRARY if name in _NAMED_VALUES else exporter_of(value) or getattr(value, "__module__", None)
    if not (isinstance(name, str) and isinstance(module, str) and is_installed(module)):
        return None
    if module.partition(".")[0] == LIBRARY and getattr(library, name, None) is value:
        module = next((alias for alias, names in _SHARED.items() if name in names.split()), LIBRARY)
        return f"from {module} import {name}"
    parts = module.split(".")
    packages = (".".join(parts[:count]) for count in range(1, len(parts) + 1))
    exporters = (each for each in packages if getattr(sys.modules.get(each), name, None) is value)
    return next((f"from {each} import {name}" for each in exporters), None)


def _unwrapped(value: Any) -> Any:
    is_decorated = isinstance(value, BaseTool) or callable(value)
    return inspect.unwrap(value) if is_decorated and not isinstance(value, type) else value


def _own(definition: Any) -> list[FunctionType]:
    """A function itself, or the methods that were written in a class."""
    if isinstance(definition, FunctionType):
        return [definition]
    members = (_unwrapped(getattr(each, "fget", each)) for each in vars(definition).values())
    written = (each for each in members if isinstance(each, FunctionType) and each.__code__.co_filename != "<string>")
    return [each for each in written if each.__code__.co_qualname.startswith(f"{definition.__qualname__}.")]


def _statement_of(definition: Any) -> tuple[str, dict[str, Any]]:
    """The `def` or `class` statement with its decorators, and the names that it sees."""
    function = next(iter(_own(definition)), None)
    if function:
        names, line = function.__globals__, function.__code__.co_firstlineno
        texts = ["".join(linecache.getlines(function.__code__.co_filename, names))]
    else:
        names, line = getattr(sys.modules.get(definition.__module__), "__dict__", {}), None
        texts = _texts(names)
    for text in texts:
        for node in reversed(list(ast.walk(_parsed(text)))):
            if isinstance(node, ast.ClassDef | ast.FunctionDef) and node.name == definition.__name__:
                first, last = min(each.lineno for each in [node, *node.decorator_list]), node.end_lineno or 0
                if first <= line <= last if line else not node.col_offset:
                    as_typed = "\n".join(text.split("\n")[first - 1 : last])
                    return ast.unparse(node) if node.col_offset else as_typed, names
    raise ValueError(f"the source of {definition.__name__} cannot be found. Define it in a cell or a file")


def _texts(names: dict[str, Any]) -> list[str]:
    """A module's file, or a notebook's cells with the latest first."""
    if "__file__" in names and "_ih" not in names:
        return ["".join(linecache.getlines(names["__file__"], names))]
    return names.get("_ih", [])[::-1]


def _parsed(text: str) -> ast.Module:
    try:
        return ast.parse(text)
    except SyntaxError:
        return ast.Module([], [])


def _assigned(name: str, names: dict[str, Any]) -> ast.expr | None:
    """What the latest assignment sets a variable to."""
    for node in (node for text in _texts(names) if name in text for node in reversed(_parsed(text).body)):
        if isinstance(node, ast.Assign | ast.AnnAssign):
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            unpacked = zip(getattr(target, "elts", ()), getattr(node.value, "elts", ()), strict=False)
            for each, value in [(target, node.value), *unpacked]:
                if getattr(each, "id", None) == name:
                    return value
    return None


def _reads_environment(value: ast.expr, names: dict[str, Any], seen: set[str]) -> bool:
    used = {getattr(node, "id", None) or getattr(node, "attr", "") for node in ast.walk(value)}
    earlier = filter(None, (_assigned(name, names) for name in used & names.keys() - seen))
    return bool(used & _ENVIRONMENT) or any(_reads_environment(each, names, seen | used) for each in earlier)


def _names_read(code: CodeType) -> tuple[set[str], set[str]]:
    """The globals that a statement reads as it runs, and those that its functions read when they are called."""
    if code.co_flags & inspect.CO_OPTIMIZED:
        return set(), summarize(code).globals - {"__name__"}
    at_once: set[str] = set()
    later: set[str] = set()
    local = {"__name__", "__annotations__"}
    for step in dis.get_instructions(code):
        if isinstance(step.argval, CodeType):
            inner = _names_read(step.argval)
            at_once, later = at_once | inner[0], later | inner[1]
        elif step.opname == "STORE_NAME":
            local.add(step.argval)
        elif step.opname == "LOAD_NAME" and step.argval not in local:
            at_once.add(step.argval)
    return at_once, later
