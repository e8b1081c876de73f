"""Tell installed code, which has a version, from loose code, which has only its text."""

import functools
import importlib.util
import os
import sys
from pathlib import Path
from types import FunctionType

from bioimageflow_nb.core.aliases import is_alias
from bioimageflow_nb.toolcode.identity.builds import SITE_FOLDERS, build_of, is_distributed, is_installed_at

LIBRARY = "bioimageflow_nb"
_IMMUTABLE_TYPE = 1 << 8

# The tool store's folders that have been loaded from. What was imported from one outlives its unloading.
package_folders: set[Path] = set()


def is_loose(module_name: str | None) -> bool:
    """Whether a module is a cell's or a file of the user's own, and not part of an installed package."""
    package = (module_name or "__main__").partition(".")[0]
    if package == LIBRARY or is_alias(package):
        return False
    if package == "__main__" or (location := location_of(package)) is None:
        return package == "__main__" or package not in sys.stdlib_module_names
    if not package_folders.isdisjoint(location.parents):
        return False
    if any(part in SITE_FOLDERS for part in location.parts):
        return not is_distributed(package)
    return not (location.is_relative_to(Path(os.__file__).parent) or is_installed_at(package, location))


def version_of(package: str) -> tuple[str, str] | None:
    """The version of an installed package and a digest of its build, or None for loose code.

    Raises:
        RestartRequiredError: If this process has imported another build.
    """
    if is_loose(package):
        return None
    if package == LIBRARY or is_alias(package) or package in sys.stdlib_module_names:
        return "", ""
    location = location_of(package) or Path()
    for folder in package_folders.intersection(location.parents):
        return folder.name, _brought_with(folder, folder.stat().st_mtime_ns)
    return build_of(package, location)


def home_of(definition: type | FunctionType) -> str | None:
    """The module whose code made a class or a function."""
    if isinstance(definition, FunctionType):
        return definition.__globals__.get("__name__")
    module = definition.__module__
    # A class that is made with no module around it, as by `exec`, gets the name of one of these.
    is_stray = module in ("builtins", "abc", "types") and not is_compiled(definition)
    return None if is_stray and getattr(sys.modules[module], definition.__name__, None) is not definition else module


def is_compiled(kind: type) -> bool:
    return bool(kind.__flags__ & _IMMUTABLE_TYPE)


def exporter_of(function: object) -> str | None:
    """The module that offers a compiled function under its own name. An object made by the user has none."""
    # SciPy's ufuncs do not say where they live.
    for module in (getattr(function, "__module__", None) or "", "numpy", "scipy.special"):
        if getattr(sys.modules.get(module), getattr(function, "__name__", ""), None) is function:
            return module
    return None


def published_name(value: object) -> str | None:
    """The name of an object that a third-party package offers, such as `scipy.stats.norm` or `pandas.NA`."""
    module = type(value).__module__
    if (package := module.partition(".")[0]) in sys.stdlib_module_names:
        return None
    members = (
        member for each in (module, package) for member in getattr(sys.modules.get(each), "__dict__", {}).items()
    )
    return next((name for name, each in members if each is value and not name.startswith("_")), None)


def location_of(package: str) -> Path | None:
    module = sys.modules.get(package)
    if module is not None:
        found = getattr(module, "__file__", None) or next(iter(getattr(module, "__path__", ())), None)
    else:
        spec = importlib.util.find_spec(package) if package.isidentifier() else None
        found = spec and (spec.origin if spec.has_location else next(iter(spec.submodule_search_locations or ()), None))
    return Path(found) if found else None


@functools.cache
def _brought_with(folder: Path, _changed: int) -> str:
    """A tool package's folder is written once, and holds the libraries that were installed with it."""
    return " ".join(sorted(each.stem for each in folder.glob("*.dist-info")))
