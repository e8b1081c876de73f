"""Describe a tool, and all the code that it leads to, as plain data."""

import collections
import enum
import functools
import importlib
import importlib.util
import sys
import types
from collections.abc import Callable, Iterable, Iterator
from pathlib import PurePath
from typing import Any, Literal

import numpy as np

from bioimageflow_nb.core.aliases import PACKAGES, is_alias
from bioimageflow_nb.core.model import IOModel, fields_of, is_bookkeeping
from bioimageflow_nb.core.observing.hooks import unheard_as
from bioimageflow_nb.core.observing.keeping import Keeper, is_loader, was_filled, watched
from bioimageflow_nb.core.observing.settings import figure_style
from bioimageflow_nb.core.tool import BaseTool
from bioimageflow_nb.toolcode.identity import library
from bioimageflow_nb.toolcode.identity.bytecode import CodeSummary, summarize
from bioimageflow_nb.toolcode.identity.data import SYNCHRONIZERS, Described, Describer, digest_of
from bioimageflow_nb.toolcode.identity.installed import LIBRARY, exporter_of, home_of, version_of
from bioimageflow_nb.toolcode.identity.variables import Variable, Variables

# These count only where the code reads an attribute of that name.
_ABOUT_THE_TOOL = {"display_name", "documentation", "category", "tags", "resources", "environment", "thread_safe"}
_ABOUT_THE_TOOL |= {"methods_text", "citations"}
_LOOKUPS = {"getattr", "vars", "__dict__", "attrgetter", "methodcaller", "getmembers"}
POOLS = {"Pool", "Process", "ProcessPoolExecutor"}
UNBOUND = object()
# What a statement such as `log.append(x)` or `log.calls += 1` changes. Of anything else, `add` may well give a sum.
_CHANGEABLE = (list, dict, set, collections.deque, types.SimpleNamespace, np.ndarray, int, float, str, types.NoneType)

type _Kind = Literal["global", "closure variable", "attribute", "default of"]


class CodeDescriber(Describer):
    """Describes a tool, and each loose function and class that it leads to, free of module names and addresses.

    Args:
        earlier: A first walk, which has found what the code changes. That decides how this one describes it.

    Attributes:
        imported: The loose modules that the code imports inside a function.
        loaders: The functions under `functools.cache`.
        logs: The variables that the code changes and never reads, which therefore do not count.
        memos: Those that it changes and reads back.
        texts: Those among its literals and values, any of which may name a file.
    """

    def __init__(self, tool: object, dev_mode: bool, earlier: "CodeDescriber | None" = None) -> None:
        super().__init__()
        self.definitions: list[str] = []
        self.loose_modules: set[str] = set()
        self.imported: set[str] = set()
        self.functions: list[types.FunctionType] = []
        self.loaders: set[Any] = set()
        self.versions: dict[str, str] = {}
        self.problems: list[str] = []
        self.unheard: dict[str, str] = {}
        self.logs: set[str] = set()
        self.memos: list[str] = []
        self.texts: set[str | PurePath] = set()
        self.keeper = Keeper(type(tool).__name__)
        self.variables = Variables()
        # With a global or a closure variable under its key.
        self.changes: Any = CodeSummary()
        self._known: Any = earlier.changes if earlier else CodeSummary()
        self._library: set[library.Name] = set()
        self._version_of: Callable[[str], tuple[str, str] | None]
        self._version_of = earlier._version_of if earlier else functools.cache(version_of)
        self._tool = tool
        self._package_in_development = (home_of(type(tool)) or "__main__").partition(".")[0] if dev_mode else None
        self._numbers: dict[int, int] = {}
        self.attributes: set[str] = set()
        self._looks_up_names = False
        self._modules: list[types.ModuleType] = []
        self._tools: list[object] = []
        self.description = [self._value(type(tool)), self._members(tool), *self._named_members()]

    @property
    def digest(self) -> str:
        code, packages = library.used_by(self._library, self.attributes)
        parts = [self.description, sorted(self.definitions), code, list(map(self._version, packages))]
        self.keeper.style = figure_style() if self.versions.keys() & {"matplotlib", "seaborn"} else None
        return digest_of([*parts, self.keeper.style or None])

    def _value(self, value: Any) -> object:
        if isinstance(value, str | PurePath):
            self.texts.add(value)
        elif type(value) is dict and (not value or was_filled(value)):
            self.keeper.fixed.append(("a dict that starts empty", value, None))
        elif is_loader(value) and self._is_users(value.__module__):
            self.loaders.add(watched(value))
            self.keeper.unwatched += [value] * (watched(value) is not value)
        return super()._value(value)

    def _variable(self, variable: Variable, kind: _Kind, module: str | None) -> object:
        value = variable.read()
        if kind != "attribute" and callable(value) and (full_name := unheard_as(value)) and not self._version(module):
            self.unheard[variable.name] = full_name
        inner = getattr(value, "__func__", value) if _is_method(value) else value
        if is_loader(inner) and self._is_users(inner.__module__) and watched(inner) is not inner:
            variable.write(value := watched(inner) if inner is value else type(value)(watched(inner)))
        key = f".{variable.name}" if kind == "attribute" else variable.key
        if key in self._known.written and isinstance(value, _CHANGEABLE):
            is_the_tools = variable.owner is self._tool or variable.owner in type(self._tool).__mro__
            if key not in self._known.recalled:
                self.logs.update([variable.name] * (not is_the_tools or isinstance(value, list | dict | set)))
                return None
            if kind != "attribute":
                self.memos += [f"the {kind} '{variable.name}'"] * (not self._version(module))
                return None
            self.keeper.own.update([variable.name] * is_the_tools)
        elif kind != "attribute" or variable.name not in self._known.assigned:
            self.variables.expect(variable, value)
            if kind != "attribute" and isinstance(value, np.ndarray):
                self.keeper.fixed.append((f"the array '{variable.name}', which it changes in place,", value, None))
        return self._whole(self.describe(value), variable, kind, module)

    def _state(self, value: object) -> object:
        """Its attributes, which may be edited in place while a run uses it."""
        state: Any = object.__getstate__(value) or {}
        is_plain = type(state) is dict and hasattr(value, "__dict__")
        if not is_plain or any(self._version(home_of(base)) for base in type(value).__mro__[:-1]):
            return state
        self._forbid_memos(value, type(value).__name__)
        self.logs.update(logs := {name for name in state if f".{name}" in self._known.written - self._known.recalled})
        for name in state.keys() - logs - self._known.assigned:
            self.variables.expect(Variable(value, name, functools.partial(vars(value).get, name)), state[name])
        return tuple(item for item in state.items() if item[0] not in logs)

    def _forbid_memos(self, owner: Any, label: str) -> None:
        """Code does not say whose attribute it assigns, so that is seen as it runs."""
        changed = self._known.written | {f".{name}" for name in self._known.assigned}
        names = {key[1:] for key in changed & self._known.recalled if isinstance(key, str)}
        names |= {name for name, each in vars(type(owner)).items() if isinstance(each, functools.cached_property)}
        self.keeper.fixed += [(f"'{label}.{name}'", owner, name) for name in sorted(names)]

    def _is_users(self, module: str | None) -> bool:
        return (package := (module or "").partition(".")[0]) != LIBRARY and package not in sys.stdlib_module_names

    def _whole(self, described: Described, variable: Variable, kind: _Kind, module: str | None) -> object:
        """The description. For an opaque object that an installed package has made, that package's build stands."""
        description, opaque = described
        if not opaque:
            return description
        # What a closure holds was passed in by a caller, of which its module says nothing.
        is_passed_in = kind == "closure variable" and any(map(_is_data, opaque))
        if not is_passed_in and (version := self._version_of((module or "__main__").partition(".")[0])):
            return version
        self.problems.append(f"the {kind} '{variable.name}', which holds a {type(opaque[0]).__name__}")
        return None

    def _version(self, module: str | None) -> object:
        package = (module or "").partition(".")[0]
        found = None if package == self._package_in_development != LIBRARY else self._version_of(package)
        if found and found[0]:
            self.versions[package] = found[0]
        return found

    def _installed(self, module: str, name: str | None = None) -> None:
        """Note that the code uses an installed module, or one name in it."""
        package = module.partition(".")[0]
        if package == LIBRARY or is_alias(package):
            self._library.add((PACKAGES.get(package, module), name))
        elif self._is_users(module):
            self.keeper.modules.add(module)

    def _definition(self, value: Any) -> object:
        module = home_of(value)
        self.attributes |= POOLS & {value.__name__}
        if module and module.startswith((f"{LIBRARY}.core.", f"{LIBRARY}.graph.")):
            return value.__qualname__
        # What an installed factory makes depends on its arguments, which a version does not cover.
        if (version := self._version(module)) and "<locals>" not in value.__qualname__:
            self._installed(module or "", value.__qualname__.partition(".")[0])
            return module, value.__qualname__, version, self._decoration(value)
        if module and not version:
            self.loose_modules.add(module)
            self.keeper.modules.update({module} - {"__main__"})
        if id(value) not in self._numbers:
            if not version:
                self._forbid_memos(value, value.__name__)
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
        held = [*map(cell_contents, getattr(wrapper, "__closure__", None) or ()), vars(wrapper).get("registry")]
        # Its own inner functions are covered by its version, and lead to caches that fill as it is called.
        given = [each for each in held if getattr(each, "__globals__", None) is not getattr(wrapper, "__globals__", {})]
        return self._value(wrapped), [self.describe(each).description for each in given]

    def _function(self, function: types.FunctionType) -> object:
        code, names = summarize(function.__code__), function.__globals__
        module = names.get("__name__")
        self.functions.append(function)
        # IPython's autoreload gives a function new code in place.
        self.variables.expect(Variable(function, "__code__", lambda: function.__code__), function.__code__)
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        for found, keys in (code.written, self.changes.written), (code.recalled, self.changes.recalled):
            keys.update(name if name[0] == "." else (id(cells.get(name, names)), name) for name in found)
        self.changes.assigned |= code.assigned
        self.texts |= code.texts
        self.attributes |= code.attributes
        self._looks_up_names |= not _LOOKUPS.isdisjoint(code.globals | code.attributes)
        used = [
            self._variable(Variable(names, name, functools.partial(names.get, name, UNBOUND)), "global", module)
            for name in sorted(code.globals - {"__name__"})
        ]
        enclosed = [
            self._variable(Variable(cell, name, functools.partial(cell_contents, cell)), "closure variable", module)
            for name, cell in cells.items()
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
            self._installed(module.__name__)
            return module.__name__, version
        if module not in self._modules:
            self._forbid_memos(module, module.__name__)
            self.loose_modules.add(module.__name__)
            self.keeper.modules.add(module.__name__)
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
            names = vars(module).keys() if self._looks_up_names else self.attributes & vars(module).keys()
            yield from ((module, name, module.__name__) for name in sorted(names) if not name.startswith("__"))
        for tool in self._tools:
            yield from ((tool, name, None) for name in sorted(_ABOUT_THE_TOOL & self.attributes & vars(tool).keys()))

    def _import(self, name: str, package: str | None) -> object:
        """An import inside a function. An installed package is not imported here: it may be heavy, or absent."""
        try:
            name = importlib.util.resolve_name(name, package)
            if version := self._version(name):
                self._installed(name)
                return version
            module = importlib.import_module(name)
            self.imported.add(name)
            # `from package import module` binds a member that exists only once it has been imported.
            for member in sorted(self.attributes - vars(module).keys()) if hasattr(module, "__path__") else ():
                if importlib.util.find_spec(f"{name}.{member}"):
                    importlib.import_module(f"{name}.{member}")
        except ImportError:
            return None
        # `import package.module` gives the code the package too.
        parent = sys.modules.get(name.rpartition(".")[0])
        return self._module(module), parent and not parent.__name__.startswith("_") and self._module(parent)


def cell_contents(cell: types.CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:
        return UNBOUND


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
