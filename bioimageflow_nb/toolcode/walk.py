"""Describe a tool, and all the code that it leads to, as plain data."""

import enum
import functools
import importlib
import importlib.util
import sys
import types
from collections.abc import Iterable, Iterator
from pathlib import PurePath
from typing import Any, Literal

from bioimageflow_nb.core.model import IOModel, fields_of, is_bookkeeping
from bioimageflow_nb.core.tool import BaseTool
from bioimageflow_nb.toolcode.bytecode import summarize
from bioimageflow_nb.toolcode.installed import LIBRARY, exporter_of, home_of, version_of
from bioimageflow_nb.toolcode.memos import Memo
from bioimageflow_nb.toolcode.values import SYNCHRONIZERS, Described, Describer, digest_of
from bioimageflow_nb.toolcode.variables import Variable, Variables, before_runs, entries_of, text_that_made

# These count only where the code reads an attribute of that name.
_ABOUT_THE_TOOL = {"display_name", "documentation", "category", "tags", "resources", "environment"}
_LOOKUPS = {"getattr", "vars", "__dict__", "attrgetter", "methodcaller", "getmembers"}
_UNBOUND = object()

type _Kind = Literal["global", "closure variable", "attribute", "default of"]


class Walk(Describer):
    """Describes a tool, and each loose function and class that it leads to, free of module names and addresses.

    Args:
        written: The names of the variables that the code is known to change.
    """

    def __init__(self, tool: object, dev_mode: bool, written: frozenset[str]) -> None:
        super().__init__()
        self.definitions: list[str] = []
        self.loose_modules: set[str] = set()
        self.functions: list[types.FunctionType] = []
        self.memos: set[Any] = set()
        self.versions: dict[str, str] = {}
        self.problems: list[str] = []
        self.read: set[str] = set()
        self.written: set[str] = set()
        self.variables = Variables()
        self._recalled: set[str] = set()
        self._literals: set[str] = set()
        self._opened: set[str] = set()
        self._settings: list[tuple[Variable, object]] = []
        self._known_written = written
        self._version_of = functools.cache(version_of)  # It is asked for each item of a list.
        self._home = home_of(type(tool)) or "__main__"
        self._package_in_development = self._home.partition(".")[0] if dev_mode else None
        self._numbers: dict[int, int] = {}
        self._attributes: set[str] = set()
        self._looks_up_names = False
        self._modules: list[types.ModuleType] = []
        self._tools: list[object] = []
        self.description = [self._value(type(tool)), self._members(tool), *self._named_members()]

    @property
    def digest(self) -> str:
        return digest_of([self.description, sorted(self.definitions)])

    @property
    def handwritten_memos(self) -> list[Memo]:
        """The variables that start empty, and that the code fills and reads back."""
        if not self.variables.changing:
            return []
        starts_as_none = {digest_of(self._value(None)): True, digest_of(self._value({})): False}
        return [
            Memo(variable, starts_as_none[before])
            for variable, before in self.variables.changing
            if before in starts_as_none and _is_among(variable, self._recalled)
        ]

    @property
    def texts(self) -> set[str | PurePath]:
        """The literals and the values of variables that may name a file which the code reads."""
        values = [value for variable, value in self._settings if _is_among(variable, self._opened)]
        held = (each for value in values for each in (value, *entries_of(value)))
        return {*self._literals, *(each for each in held if isinstance(each, str | PurePath))}

    def _contents(self, value: Any) -> object:
        if isinstance(value, functools._lru_cache_wrapper) and not self._version(value.__module__):
            self.memos.add(value)
        return super()._contents(value)

    def _variable(self, variable: Variable, kind: _Kind, module: str | None) -> object:
        value = variable.read()
        described = self.describe(value)
        self.read.add(variable.name)
        if self._is_written(variable, kind):
            before = before_runs(variable, described.state) or digest_of(self._whole(described, variable, kind, module))
            self.variables.changing.append((variable, before))
            return before
        self.variables.expect(variable, value)
        self._watch_attributes(value)
        if not (isinstance(variable.owner, type) and issubclass(variable.owner, IOModel)) and kind != "default of":
            self._settings.append((variable, value))
        return self._whole(described, variable, kind, module)

    def _watch_attributes(self, value: object) -> None:
        """Those of an object of the user's own class, which may be edited in place while a run uses it."""
        if isinstance(value, type) or not self._is_loose_subclass(value):
            return
        if not any(self._version(home_of(base)) for base in type(value).__mro__[:-1]):
            for name, held in getattr(value, "__dict__", {}).items():
                self.read.add(name)
                if f".{name}" not in self._known_written:
                    self.variables.expect(Variable(value, name, functools.partial(vars(value).get, name)), held)

    def _is_written(self, variable: Variable, kind: _Kind) -> bool:
        names = [variable.name, f".{variable.name}"] if kind == "attribute" else [variable.name]
        return not self._known_written.isdisjoint(names)

    def _whole(self, described: Described, variable: Variable, kind: _Kind, module: str | None) -> object:
        """The description, with what stands for the opaque objects: the module that made them, if one did."""
        description, opaque = described
        if not opaque:
            return description
        # What a closure holds was passed in by a caller, of which its module says nothing.
        is_passed_in = kind == "closure variable" and any(map(_is_data, opaque))
        if module and not is_passed_in and (module != self._home or version_of(module)):
            if version := self._version(module):
                return version
            if text := text_that_made(opaque, variable, module, is_written=self._is_written(variable, kind)):
                return description, text
        cure = " (if it is a memo that was filled outside a run, empty it)" if self._is_written(variable, kind) else ""
        self.problems.append(f"the {kind} '{variable.name}', which holds a {type(opaque[0]).__name__}{cure}")
        return None

    def _version(self, module: str | None) -> str | None:
        package = (module or "").partition(".")[0]
        version = None if package == self._package_in_development != LIBRARY else self._version_of(package)
        if version and package != LIBRARY and package not in sys.stdlib_module_names:
            self.versions[package] = version
        return version or None

    def _definition(self, value: Any) -> object:
        module = home_of(value)
        if module and module.startswith((f"{LIBRARY}.core.", f"{LIBRARY}.graph.")):
            return value.__qualname__
        # What an installed factory makes depends on its arguments, which a version does not cover.
        if (version := self._version(module)) and "<locals>" not in value.__qualname__:
            return module, value.__qualname__, version, self._decoration(value)
        if module and not version:
            self.loose_modules.add(module)
        if id(value) not in self._numbers:
            number = self._numbers[id(value)] = len(self._numbers)
            parts = self._class(value) if isinstance(value, type) else self._function(value)
            self.definitions.append(digest_of([number, parts]))
        return self._numbers[id(value)]

    def _decoration(self, wrapper: Any) -> object:
        """The code that an installed decorator wraps or dispatches to, and the decorator's arguments."""
        wrapped = vars(wrapper).get("__wrapped__")
        if wrapped is None or id(wrapper) in self._numbers:
            return self._numbers.get(id(wrapper))
        if self._version(wrapper.__module__) and (exporter_of(wrapper) or "." in wrapper.__qualname__):
            return self._value(wrapped)  # A package has decorated its own function.
        self._numbers[id(wrapper)] = len(self._numbers)
        held = [*map(_cell_contents, getattr(wrapper, "__closure__", None) or ()), vars(wrapper).get("registry")]
        # Its own inner functions are covered by its version, and lead to caches that fill as it is called.
        given = [each for each in held if getattr(each, "__globals__", None) is not getattr(wrapper, "__globals__", {})]
        return self._value(wrapped), [self.describe(each).description for each in given]

    def _function(self, function: types.FunctionType) -> object:
        code, names = summarize(function.__code__), function.__globals__
        module = names.get("__name__")
        self.functions.append(function)
        # IPython's autoreload gives a function new code in place.
        self.variables.expect(Variable(function, "__code__", lambda: function.__code__), function.__code__)
        self.written |= code.written
        self._recalled |= code.recalled
        self._literals |= code.texts
        self._opened |= code.opened
        self._attributes |= code.attributes
        self._looks_up_names |= not _LOOKUPS.isdisjoint(code.globals | code.attributes)
        used = [
            self._variable(Variable(names, name, functools.partial(names.get, name, _UNBOUND)), "global", module)
            for name in sorted(code.globals - {"__name__"})
        ]
        enclosed = [
            self._variable(Variable(cell, name, functools.partial(_cell_contents, cell)), "closure variable", module)
            for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        ]
        resolve = names.get("__resolve__", str)  # A module that was loaded in a scope imports from that scope.
        defaults = (function.__defaults__, function.__kwdefaults__)
        return [
            function.__name__,
            code.digest,
            used + enclosed,
            self._variable(Variable(function, function.__name__, lambda: defaults), "default of", None),
            self._attributes_of(function, [name for name in vars(function) if not name.startswith("__")], None),
            [self._import(resolve(name), names.get("__package__")) for name in sorted(code.imports)],
        ]

    def _class(self, kind: type) -> object:
        family = self._value([type(kind), *kind.__bases__])
        if issubclass(kind, enum.Enum):
            written = [each for name, each in vars(kind).items() if _is_method(each) and name != "__new__"]
            return family, self._value([[(member.name, member.value) for member in kind], written])
        fields = fields_of(kind).values() if issubclass(kind, IOModel) else ()
        annotations = [(field.name, self._value(field.annotation)) for field in fields]
        for name, field in vars(kind).get("__pydantic_fields__", {}).items():  # Its defaults are no attributes.
            annotations.append((name, self._value([field.default, field.default_factory])))
        return kind.__name__, family, annotations, self._members(kind)

    def _members(self, owner: object) -> object:
        names = {name for name, value in vars(owner).items() if _can_matter(owner, name, value)}
        if issubclass(owner if isinstance(owner, type) else type(owner), BaseTool):
            self._tools.append(owner)
            names -= _ABOUT_THE_TOOL
        return self._attributes_of(owner, names, home_of(owner) if isinstance(owner, type) else None)

    def _attributes_of(self, owner: object, names: Iterable[str], module: str | None) -> list[object]:
        variables = (Variable(owner, name, functools.partial(vars(owner).get, name)) for name in sorted(names))
        return [(each.name, self._variable(each, "attribute", module)) for each in variables]

    def _module(self, module: types.ModuleType) -> object:
        if version := self._version(module.__name__):
            return module.__name__, version
        if module not in self._modules:
            self._modules.append(module)
        return "module", self._modules.index(module)

    def _named_members(self) -> Iterator[object]:
        """The members that count because the code names them. Each may name more."""
        done: set[tuple[int, str]] = set()
        while due := [each for each in self._members_named() if (id(each[0]), each[1]) not in done]:
            for owner, name, module in due:
                done.add((id(owner), name))
                yield self._attributes_of(owner, [name], module)

    def _members_named(self) -> Iterator[tuple[object, str, str | None]]:
        for module in self._modules:
            names = vars(module).keys() if self._looks_up_names else self._attributes & vars(module).keys()
            yield from ((module, name, module.__name__) for name in sorted(names) if not name.startswith("__"))
        for tool in self._tools:
            yield from ((tool, name, None) for name in sorted(_ABOUT_THE_TOOL & self._attributes & vars(tool).keys()))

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
        except ImportError:
            return None
        # `import package.module` gives the code the package too.
        parent = sys.modules.get(name.rpartition(".")[0])
        return self._module(module), parent and not parent.__name__.startswith("_") and self._module(parent)


def _is_among(variable: Variable, names: set[str]) -> bool:
    return variable.name in names or f".{variable.name}" in names


def _cell_contents(cell: types.CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:
        return _UNBOUND


def _is_data(value: object) -> bool:
    """True for a table, an image or a model. False for plumbing, such as a queue or a workflow."""
    package, _, rest = type(value).__module__.partition(".")
    return rest.startswith("sources.") if package == LIBRARY else package not in sys.stdlib_module_names


def _is_method(value: object) -> bool:
    return isinstance(value, types.FunctionType | property | staticmethod | classmethod)


def _can_matter(owner: object, name: str, value: object) -> bool:
    """False for what Python or `IOModel` puts in a class by itself, and for locks, which hold no data."""
    if name.startswith("__") and name.endswith("__"):
        function = getattr(value, "__func__", value)
        return isinstance(function, types.FunctionType | functools._lru_cache_wrapper) and "__annotate" not in name
    return not is_bookkeeping(owner, name, value) and not isinstance(value, SYNCHRONIZERS)
