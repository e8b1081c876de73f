"""The import names of BioImageFlow's three packages, as views of this one. Nothing is imported until it is used."""

from __future__ import annotations

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_LIBRARY = "bioimageflow_nb"
_CORE = f"{_LIBRARY}.core"
PACKAGES = {"bioimageflow": _LIBRARY, "bioimageflow_core": _CORE, "bioimageflow_common_tools": f"{_LIBRARY}.tools"}
_SUBMODULES = {
    "bioimageflow": "cache dataframe_tool engine node registry resolution storage template tool_loader validation "
    "workflow",
    "bioimageflow_core": "arguments environment external io tool types",
    "bioimageflow_common_tools": "connected_components extract_channel files generate label_overlaps merge mosaic "
    "table",
}
# We divide our code differently, so a submodule shows all the names of its package.
_TARGETS = {
    **PACKAGES,
    **{f"{package}.{name}": PACKAGES[package] for package, names in _SUBMODULES.items() for name in names.split()},
    "bioimageflow_core.shm": f"{_CORE}.shm",
}


class _Alias(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if f"{self.__name__}.{name}" in _TARGETS:
            return import_module(f"{self.__name__}.{name}")
        # Debuggers and `inspect` probe every module for private names, which must import nothing.
        if name == "__all__" or not name.startswith("_"):
            return getattr(import_module(_TARGETS[self.__name__]), name)
        raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")

    def __dir__(self) -> list[str]:
        return dir(import_module(_TARGETS[self.__name__]))


class _Importer:
    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in _TARGETS:
            return None
        return ModuleSpec(name, self, origin=f"alias of {_TARGETS[name]}", is_package=name in PACKAGES)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _Alias(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        """An alias has no code of its own."""


_IMPORTER = _Importer()


def is_alias(package: str) -> bool:
    """Whether importing this top-level name gives our code, now or once `install` has been called."""
    return package in PACKAGES and (package not in sys.modules or isinstance(sys.modules[package], _Alias))


def install() -> None:
    """Make `bioimageflow`, `bioimageflow_core` and `bioimageflow_common_tools` importable, as names of this library.

    Raises:
        ImportError: If one of the real packages has been imported. Its tools could not join our workflows.
    """
    for package in PACKAGES:
        if not is_alias(package):
            raise ImportError(
                f"The real {package} is already imported, and its classes cannot be mixed with those of {_LIBRARY}. "
                f"Restart the kernel, and call {_LIBRARY}.compat.install() before anything imports {package}."
            )
    if _IMPORTER not in sys.meta_path:
        sys.meta_path.insert(0, _IMPORTER)
