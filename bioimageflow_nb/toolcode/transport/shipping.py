"""Pack a tool for a worker on another Python: its code as source, with the values that the code sees now."""

import dataclasses
import enum
import functools
import hashlib
import importlib.util
import io
import pickle
import sys
import threading
import types
import typing
from pathlib import Path
from typing import Any

from bioimageflow_nb.core.model import IOModel, is_bookkeeping
from bioimageflow_nb.core.tool import BaseTool, ProcessingTool
from bioimageflow_nb.core.worker import rebuild
from bioimageflow_nb.core.worker.wire import PortablePickler, Shipment
from bioimageflow_nb.toolcode.identity.bytecode import summarize
from bioimageflow_nb.toolcode.identity.code import UNBOUND, cell_contents
from bioimageflow_nb.toolcode.identity.installed import LIBRARY, is_loose
from bioimageflow_nb.toolcode.identity.tools import ToolIdentity
from bioimageflow_nb.toolcode.transport.definitions import definition_of, meaning_of_file

_FRESH = {type(threading.Lock()): "Lock", type(threading.RLock()): "RLock", threading.Event: "Event"}


def ship(tool: ProcessingTool, identity: ToolIdentity) -> Shipment:
    """To the tool's identity, the shipment's digest adds the source that travels."""
    kind = type(tool)
    # A module that uses the kernel's half of the library cannot be imported in a worker.
    is_plain = not any(map(_is_for_the_kernel, kind.__mro__))
    file = io.BytesIO()
    packer = _Packer(file, by_value=None if is_plain else _package_of(kind.__module__))
    try:
        # The list fills while the tool is pickled, and so is whole by its turn.
        packer.dump((authored_part(tool), identity.keeper, packer.classes))
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        raise TypeError(
            f"{kind.__name__} uses an object that cannot be sent to its environment: {error}. "
            f"Create it inside the method that uses it."
        ) from error
    digest = hashlib.sha256(repr([identity.digest, packer.sources]).encode()).hexdigest()[:32]
    data = pickle.dumps((packer.packages, file.getvalue()), 4)
    return Shipment(f"{kind.__module__}.{kind.__qualname__}", digest, data, packer.classes)


def authored_part(tool: BaseTool) -> object:
    is_function = hasattr(tool, "__wrapped__") or getattr(tool, "_authored_methods", ()) == ("function",)
    return types.SimpleNamespace(function=tool.function) if is_function else tool  # type: ignore[attr-defined]


@dataclasses.dataclass(eq=False)
class _Call:
    """Unpickles as the result of a call."""

    function: Any
    arguments: tuple[Any, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        return self.function, self.arguments


class _Packer(PortablePickler):
    """
    Attributes:
        sources: All the code that travels, free of comments and of where it stood.
        packages: Where the worker finds the top-level modules that it imports from the kernel's files.
    """

    def __init__(self, file: io.BytesIO, by_value: str | None) -> None:
        super().__init__(file)
        self.classes: list[type] = []
        self.sources: list[str] = []
        self.packages: dict[str, str] = {}
        self._by_value = by_value
        self._shared: dict[object, _Call] = {}
        self._attributes: set[str] = set()

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, types.FunctionType):
            return self._function(value) if self._is_loose(value.__globals__.get("__name__")) else NotImplemented
        if typing.get_origin(value) is not None:
            return rebuild.same, (object,)  # Only annotations use it, and a worker evaluates none.
        if isinstance(value, type):
            return self._class(value)
        if isinstance(value, types.ModuleType):
            return self._module(value)
        if isinstance(value, BaseTool) and hasattr(value, "__wrapped__"):
            return rebuild.same, (value.__wrapped__,)
        if isinstance(value, functools._lru_cache_wrapper) and self._is_loose(value.__module__):
            return rebuild.memoized, (value.__wrapped__, *value.cache_parameters().values())
        return _wrapper(value) or super().reducer_override(value)

    def _is_loose(self, module: str | None) -> bool:
        if _package_of(module) == LIBRARY:  # Its tools travel like those of any other package.
            return (module or "").startswith(f"{LIBRARY}.tools.")
        return is_loose(module) or _package_of(module) == self._by_value

    def _function(self, function: types.FunctionType) -> tuple[Any, ...]:
        definition, code, names = definition_of(function), summarize(function.__code__), function.__globals__
        self.sources.append(definition.meaning)
        self._attributes |= code.attributes
        for imported in sorted(code.imports):
            module = importlib.util.resolve_name(imported, names.get("__package__"))
            if self._is_loose(module):
                self._provide(module)
        home = {name: names[name] for name in ("__name__", "__file__", "__package__") if name in names}
        namespace = self._shared.setdefault(id(names), _Call(rebuild.namespace, (home,)))
        file = self._shared.setdefault(
            definition.filename, _Call(rebuild.source_file, (definition.filename, definition.whole))
        )
        # Cells are made empty and filled afterwards, since a function may be in its own closure.
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        stand_ins = {name: self._shared.setdefault(id(cell), _Call(rebuild.cell, ())) for name, cell in cells.items()}
        attributes = {name: getattr(function, name) for name in ("__defaults__", "__kwdefaults__", "__qualname__")}
        held = {name: value for name, cell in cells.items() if (value := cell_contents(cell)) is not UNBOUND}
        filled = [_Call(setattr, (stand_ins[name], "cell_contents", value)) for name, value in held.items()]
        state = {name: names[name] for name in sorted(code.globals & names.keys())}, attributes | vars(function), filled
        arguments = file, definition.line, definition.text, namespace, stand_ins
        return rebuild.function, arguments, state, None, None, rebuild.fill_function

    def _class(self, kind: type) -> Any:
        if issubclass(kind, BaseTool) and _is_for_the_kernel(kind):
            return rebuild.tool_base, ()
        if not self._is_loose(kind.__module__):
            if issubclass(kind, BaseTool):
                for base in kind.__mro__:
                    if issubclass(base, BaseTool) and _package_of(base.__module__) != LIBRARY:
                        self._provide(base.__module__)
            return NotImplemented
        self.classes.append(kind)
        members = {name: value for name, value in vars(kind).items() if _is_authored(kind, name, value)}
        members |= {"__module__": kind.__module__, "__qualname__": kind.__qualname__}
        options, fields = _dataclass_recipe(kind)
        if issubclass(kind, enum.Enum):
            members = {
                name: value for name, value in members.items() if name not in kind.__members__ and name[0] != "_"
            }
            values = [(name, member.value) for name, member in kind.__members__.items()]
            made: tuple[Any, ...] = rebuild.enum_class, (kind.__name__, kind.__bases__, values)
        elif kind.__bases__ == (tuple,) and hasattr(kind, "_fields"):
            made = rebuild.tuple_class, (kind.__name__, kind._fields, list(kind._field_defaults.values()))  # type: ignore[attr-defined]
        else:
            declared = {"__annotations__": dict.fromkeys(kind._declared, object)} if issubclass(kind, IOModel) else {}
            bases = tuple(base for base in kind.__bases__ if base is not typing.Generic)
            made = rebuild.plain_class, (kind.__name__, bases, declared)
        return *made, (members, options, fields), None, None, rebuild.fill_class

    def _module(self, module: types.ModuleType) -> tuple[Any, ...]:
        if self._is_loose(module.__name__):
            self._provide(module.__name__)
        # `import scipy.ndimage` binds `scipy` alone.
        known = [module.__name__]
        for parent in known:
            known += [name for each in sorted(self._attributes) if (name := f"{parent}.{each}") in sys.modules]
        return rebuild.module, (module.__name__, known[1:])

    def _provide(self, module: str) -> None:
        package = _package_of(module)
        if package in self.packages or package in ("__main__", LIBRARY):
            return
        spec = getattr(sys.modules.get(package), "__spec__", None) or importlib.util.find_spec(package)
        location = spec and (spec.origin or next(iter(spec.submodule_search_locations or ()), None))
        if spec and location:
            self.packages[package] = location
            if is_loose(package):
                # The worker reads these files, which may be newer than what the kernel has imported.
                folders = spec.submodule_search_locations
                files = (
                    sorted(file for each in folders for file in Path(each).rglob("[!.]*.py")) if folders else [location]
                )
                self.sources += [meaning_of_file(Path(file)) for file in files]


def _package_of(module: str | None) -> str:
    return (module or "__main__").partition(".")[0]


def _is_for_the_kernel(kind: type) -> bool:
    return _package_of(kind.__module__) == LIBRARY and not kind.__module__.startswith(f"{LIBRARY}.core.")


def _is_authored(kind: type, name: str, value: Any) -> bool:
    """False for what Python, a decorator or a metaclass has put in a class, and will put in the rebuilt one."""
    function = getattr(value, "__func__", value)
    if isinstance(function, types.FunctionType):
        home = _package_of(function.__globals__.get("__name__"))
        is_generated = function.__code__.co_filename == "<string>" or "__annotate" in name
        return not is_generated and home not in ("collections", "dataclasses", "enum", "reprlib")
    return not (is_bookkeeping(kind, name, value) or (name.startswith("__") and name.endswith("__")))


def _dataclass_recipe(kind: type) -> tuple[dict[str, Any] | None, dict[str, Any]]:
    parameters = vars(kind).get("__dataclass_params__")
    if parameters is None:
        return None, {}
    options = {name: getattr(parameters, name) for name in ("init", "repr", "eq", "order", "frozen")}
    settings = ("default", "default_factory", "init", "compare")
    return options, {
        field.name: {name: getattr(field, name) for name in settings if getattr(field, name) is not dataclasses.MISSING}
        for field in dataclasses.fields(kind)
    }


def _wrapper(value: Any) -> tuple[Any, ...] | None:
    """How to make again the standard library's objects that do not pickle."""
    if isinstance(value, staticmethod | classmethod):
        return type(value), (value.__func__,)
    if isinstance(value, property):
        return property, (value.fget, value.fset, value.fdel)
    if isinstance(value, functools.cached_property):
        return functools.cached_property, (value.func,)
    return (rebuild.synchronizer, (_FRESH[type(value)],)) if type(value) in _FRESH else None
