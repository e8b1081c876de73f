"""The import hook that gives each version of a package modules of its own, and marks the tools in them."""

import ast
import sys
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path
from types import ModuleType

from bioimageflow_nb.core.tool import BaseTool
from bioimageflow_nb.toolcode.identity.library import bound_by
from bioimageflow_nb.toolcode.packages.pins import Pin


@dataclass
class LoadedPackage(MetaPathFinder):
    """Finds one version's modules for as long as it is in `sys.meta_path`.

    Attributes:
        has_plain_name: Whether `import my_tools` gives this version too, beside `import my_tools__1_0_0`.
    """

    pin: Pin
    folder: Path
    has_plain_name: bool = False

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        package, dot, _ = name.partition(".")
        if package == self.pin.package and self.has_plain_name:
            return ModuleSpec(name, _Renamer(self.scoped(name))) if self.find_spec(self.scoped(name), path) else None
        if package != self.pin.scoped_name:
            return None
        entry = self.folder / self.pin.package / "__init__.py"
        spec = PathFinder.find_spec(name, path) if dot else spec_from_file_location(name, entry)
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Marker(name, spec.loader.path, self.pin)
        return spec

    def scoped(self, canonical_module: str) -> str:
        return self.pin.scoped_name + canonical_module.removeprefix(self.pin.package)


def modules_of(package: str) -> list[str]:
    """The names of the imported modules in a top-level package."""
    return [name for name in list(sys.modules) if name.partition(".")[0] == package]


def tool_class_of(value: object) -> type[BaseTool] | None:
    """The class itself, or the class of a tool such as `@tool` makes."""
    kind = value if isinstance(value, type) else type(value)
    return kind if issubclass(kind, BaseTool) else None


def own_tool_classes(module: ModuleType) -> Iterator[type[BaseTool]]:
    """The tool classes in a module that its own package defines."""
    for kind in filter(None, map(tool_class_of, list(vars(module).values()))):
        if kind.__module__.partition(".")[0] == module.__name__.partition(".")[0]:
            yield kind


class _Renamer(Loader):
    """Gives an existing module a second name. Python imports whatever a loader leaves in `sys.modules`."""

    def __init__(self, original: str) -> None:
        self._original = original

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(self._original)


class _Marker(SourceFileLoader):
    def __init__(self, name: str, path: str, pin: Pin) -> None:
        super().__init__(name, path)
        self._pin = pin

    def exec_module(self, module: ModuleType) -> None:
        package, version = self._pin.package, str(self._pin.version)
        vars(module)["_bif_package_version"] = version
        self._warn_of_absolute_imports()
        super().exec_module(module)
        for kind in own_tool_classes(module):
            canonical = package + kind.__module__.removeprefix(self._pin.scoped_name)
            for name, value in {"package": package, "package_version": version, "canonical_module": canonical}.items():
                setattr(kind, f"_bif_{name}", value)

    def _warn_of_absolute_imports(self) -> None:
        source = self.get_data(self.path)
        for statement in ast.walk(ast.parse(source, self.path)) if self._pin.package.encode() in source else ():
            if any(module.partition(".")[0] == self._pin.package for _, (module, _) in bound_by(statement)):
                message = (
                    f"{self._pin} imports itself by name, which may give it the code of another version. "
                    f"A tool package must use relative imports, as in `from .filters import smooth`."
                )
                warnings.warn_explicit(message, UserWarning, self.path, statement.lineno)  # type: ignore[attr-defined]
                return
