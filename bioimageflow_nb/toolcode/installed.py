"""Tell installed code, which has a version, from loose code, which has only its text."""

import functools
import hashlib
import importlib.util
import os
import re
import sys
from pathlib import Path
from types import FunctionType

from bioimageflow_nb.core.aliases import is_alias

LIBRARY = "bioimageflow_nb"
_IMMUTABLE_TYPE = 1 << 8
_SITE_FOLDERS = ("site-packages", "dist-packages")
_DISTRIBUTION_OF = {"skimage": "scikit_image", "PIL": "pillow", "sklearn": "scikit_learn"}

# The tool store's folders that have been loaded from. What was imported from one outlives its unloading.
package_folders: set[Path] = set()


def version_of(module_name: str | None) -> str | None:
    """The version of the installed package that holds a module, or None for a cell or a loose file."""
    package = (module_name or "__main__").partition(".")[0]
    if package == LIBRARY or is_alias(package):
        return _library_digest()
    if package == "__main__":
        return None
    location = _location(package)
    if location is None:
        return "python" if package in sys.stdlib_module_names else None
    for folder in package_folders.intersection(location.parents):
        # The version of a tool package, and those of the libraries that were installed with it.
        return f"{folder.name} {sorted(_versions_in(str(folder), folder.stat().st_mtime_ns).items())}"
    if any(part in _SITE_FOLDERS for part in location.parts):
        return _package_version(package)
    return "python" if location.is_relative_to(Path(os.__file__).parent) else None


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


def _location(package: str) -> Path | None:
    module = sys.modules.get(package)
    if module is not None:
        found = getattr(module, "__file__", None) or next(iter(getattr(module, "__path__", ())), None)
    else:
        spec = importlib.util.find_spec(package) if package.isidentifier() else None
        found = spec and (spec.origin if spec.has_location else next(iter(spec.submodule_search_locations or ()), None))
    return Path(found) if found else None


@functools.cache
def distribution_version(name: str) -> str:
    """The version of a distribution as this process first saw it, which is the one that it has imported."""
    from importlib import metadata

    # Reading the folder's name is a hundred times quicker than parsing the metadata inside it.
    wanted = re.sub(r"[-_.]+", "_", name).lower()
    for folder in filter(os.path.isdir, sys.path):
        if version := _versions_in(folder, os.stat(folder).st_mtime_ns).get(wanted):
            return version
    return next((each.version for each in metadata.distributions(name=name)), "")


@functools.cache
def _versions_in(folder: str, _changed: int) -> dict[str, str]:
    stems = (entry.removesuffix(".dist-info") for entry in os.listdir(folder) if entry.endswith(".dist-info"))
    return {name.lower(): version for name, _, version in (stem.partition("-") for stem in stems)}


@functools.cache
def _package_version(package: str) -> str:
    if version := distribution_version(_DISTRIBUTION_OF.get(package, package)):
        return version
    from importlib import metadata

    return " ".join(sorted(map(distribution_version, set(metadata.packages_distributions().get(package, ())))))


@functools.cache
def _library_digest() -> str:
    """Built-in tools are keyed by the code that computes for them: a checkout changes without a new version."""
    digest = hashlib.sha256(distribution_version("bioimage-cpp").encode())
    for folder in ("tools", "blocks", "sources"):
        for file in sorted((Path(__file__).parents[1] / folder).rglob("*.py")):
            digest.update(file.read_bytes())
    return digest.hexdigest()[:16]
