"""Make again, in a worker, the functions and classes of a cell. `transport.shipping` pickles calls to these."""

from __future__ import annotations
import __future__

import ast
import collections
import dataclasses
import enum
import functools
import importlib
import importlib.util
import linecache
import sys
import threading
import types
from typing import Any

from bioimageflow_nb.core.observing.keeping import watched
from bioimageflow_nb.core.tool import ProcessingTool


def source_file(filename: str, text: str) -> str:
    """Lets tracebacks show the lines of a file that this process has never seen."""
    linecache.cache[filename] = (len(text), None, text.splitlines(keepends=True), filename)
    return filename


def function(filename: str, line: int, text: str, names: dict[str, Any], cells: dict[str, Any]) -> types.FunctionType:
    """Compile one definition. It is never executed, so its annotations, defaults and decorators need not exist."""
    statement: Any = ast.parse("\n" * (line - 1) + text, filename).body[0]
    definition = statement.body[0] if isinstance(statement, ast.If) else statement
    if isinstance(statement, ast.If):
        ast.increment_lineno(definition, -1)
    name = getattr(definition, "name", "<lambda>")
    # Inside a function whose parameters they are, the closure's variables compile as free ones.
    around: Any = ast.parse(f"def around({', '.join(cells)}): pass")
    own_name = [] if name in cells or name == "<lambda>" else ast.parse(f"global {name}").body
    around.body[0].body = [*own_name, definition]
    module = compile(around, filename, "exec", __future__.annotations.compiler_flag, dont_inherit=True)
    code = [each for each in _code_in(module)[0].co_consts if getattr(each, "co_name", None) == name][-1]
    return types.FunctionType(code, names, name, None, tuple(cells[each] for each in code.co_freevars))


def _code_in(code: types.CodeType) -> list[types.CodeType]:
    return [each for each in code.co_consts if isinstance(each, types.CodeType)]


def fill_function(made: types.FunctionType, state: tuple[dict[str, Any], dict[str, Any], object]) -> None:
    names, attributes, _ = state  # Unpickling the third part has filled the closure.
    made.__globals__.update(names)
    for name, value in attributes.items():
        setattr(made, name, value)


def namespace(names: dict[str, Any]) -> dict[str, Any]:
    return {**names, "__builtins__": __builtins__}


def cell() -> Any:
    return types.CellType()


def plain_class(name: str, bases: tuple[type, ...], members: dict[str, Any]) -> type:
    return types.new_class(name, bases, exec_body=lambda body: body.update(members))


def tuple_class(name: str, fields: tuple[str, ...], defaults: list[Any]) -> type:
    return collections.namedtuple(name, fields, defaults=defaults)


def enum_class(name: str, bases: tuple[Any, ...], members: list[tuple[str, Any]]) -> Any:
    return bases[-1](name, members, type=bases[0] if len(bases) > 1 else None)


def fill_class(made: type, state: tuple[dict[str, Any], dict[str, Any] | None, dict[str, Any]]) -> None:
    members, options, fields = state
    for name, value in members.items():
        setattr(made, name, value)
        if hasattr(value, "__set_name__") and not isinstance(value, (type, enum.Enum)):
            value.__set_name__(made, name)
    if options is not None:
        made.__annotations__ = dict.fromkeys(fields, object)
        for name, field in fields.items():
            setattr(made, name, dataclasses.field(**field))
        dataclasses.dataclass(**options)(made)


def tool_base() -> type:
    """Stands for a base class of the library whose own work is done in the kernel."""
    return ProcessingTool


def memoized(wrapped: Any, size: int | None, typed: bool) -> Any:
    return watched(functools.lru_cache(size, typed)(wrapped))


def synchronizer(kind: str) -> Any:
    return getattr(threading, kind)()


def same(value: Any) -> Any:
    return value


def module(name: str, submodules: list[str]) -> types.ModuleType:
    for each in submodules:
        importlib.import_module(each)
    return importlib.import_module(name)


def provide_packages(locations: dict[str, str]) -> None:
    """Make top-level modules importable from where the kernel has them, and nothing else that lies beside them."""
    for name in [name for name in sys.modules if name.partition(".")[0] in locations]:
        del sys.modules[name]
    _Provided.locations.update(locations)
    if _Provided not in sys.meta_path:
        sys.meta_path.insert(0, _Provided)
    importlib.invalidate_caches()


class _Provided:
    locations: dict[str, str] = {}  # noqa: RUF012

    @classmethod
    def find_spec(cls, name: str, *_: Any) -> Any:
        location = cls.locations.get(name)
        if location is None or location.endswith(".py"):
            return location and importlib.util.spec_from_file_location(name, location)
        spec = importlib.util.spec_from_loader(name, None, is_package=True)
        spec.submodule_search_locations = [location]  # type: ignore[union-attr]
        return spec
