"""Load and unload the versions that the tool store holds."""

import importlib
import sys
import threading
from importlib import metadata
from pathlib import Path
from types import ModuleType

from bioimageflow_nb.core import aliases
from bioimageflow_nb.core.text.suggest import suggest
from bioimageflow_nb.core.tool import BaseTool
from bioimageflow_nb.toolcode.identity.installed import package_folders
from bioimageflow_nb.toolcode.packages.dependencies import applicable, warn_of_unmet
from bioimageflow_nb.toolcode.packages.importing import LoadedPackage, modules_of, own_tool_classes, tool_class_of
from bioimageflow_nb.toolcode.packages.pins import Pin
from bioimageflow_nb.toolcode.packages.tool_store import StorePath, installed_folder

_loaded: dict[Pin, LoadedPackage] = {}
_lock = threading.RLock()


def load_versioned_package(package: str, version: str, store_path: StorePath = None) -> ModuleType:
    """Import one version of a package from the tool store, beside any other version. It installs nothing.

    Args:
        package: Its name, as `my_tools` or `my-tools`.
        version: Its exact version.
        store_path: By default `$BIOIMAGEFLOW_TOOL_STORE`, or else `tool_packages` in `$BIOIMAGEFLOW_HOME`, which is
            `~/.bioimageflow` unless set.

    Returns:
        The package, under a name such as `my_tools__1_0_0`. Loading it again gives the same module.

    Raises:
        FileNotFoundError: If that version is not in the store.
    """
    pin = Pin.of(package, version)
    with _lock:
        if pin not in _loaded:
            _load(pin.package, installed_folder(pin, store_path))
        elif store_path and installed_folder(pin, store_path) != _loaded[pin].folder:
            raise ImportError(
                f"{pin} is already loaded from {_loaded[pin].folder}. To load it from {store_path}, first call "
                f"unload_versioned_package('{package}', '{version}')."
            )
        return importlib.import_module(_loaded[pin].pin.scoped_name)


def unload_versioned_package(package: str, version: str) -> None:
    """Forget a version's modules, if it is loaded, so that loading it again gives new ones."""
    with _lock:
        if loaded := _loaded.pop(Pin.of(package, version), None):
            if _plain_file(loaded.pin).is_relative_to(loaded.folder):
                _forget(loaded.pin.package)
            _forget(loaded.pin.scoped_name)
            sys.meta_path[:] = [finder for finder in sys.meta_path if finder is not loaded]
            sys.path[:] = [entry for entry in sys.path if entry != str(loaded.folder)]


def resolve_tool_class(package: str, version: str, canonical_module: str, class_name: str) -> type[BaseTool]:
    """Find a tool by the names that `get_tool_package_info` gives. The package is loaded if it has not been.

    Raises:
        ImportError: If that version has no such module, or no such tool in it.
    """
    pin = Pin.of(package, version)
    if canonical_module.partition(".")[0] != pin.package:
        raise ValueError(f"'{canonical_module}' is no module of the package {pin.package}.")
    load_versioned_package(package, version)
    module = importlib.import_module(_loaded[pin].scoped(canonical_module))
    if found := tool_class_of(getattr(module, class_name, None)):
        return found
    known = (kind.__name__ for kind in own_tool_classes(module))
    raise ImportError(f"{canonical_module} of {pin} has no tool '{class_name}'. {suggest(class_name, known, 'tools')}")


def get_tool_package_info(tool: BaseTool | type[BaseTool]) -> tuple[str | None, str | None, str]:
    """A tool's package, version and module. The first two are None unless it comes from the tool store."""
    kind = tool if isinstance(tool, type) else type(tool)
    marks = vars(kind)  # A subclass that is written elsewhere inherits them, but is no part of the package.
    return (
        marks.get("_bif_package"),
        marks.get("_bif_package_version"),
        marks.get("_bif_canonical_module", kind.__module__),
    )


def give_plain_name(pin: Pin) -> None:
    """Make `import my_tools` give this loaded version, in place of any other."""
    with _lock:
        if (file := _plain_file(pin)).name and not any(map(file.is_relative_to, package_folders)):
            raise ImportError(
                f"{pin.package} is already imported from {file}, so that name cannot stand for {pin}. "
                f"Restart the kernel, and call require_tool_packages before importing it."
            )
        for other in _loaded.values():
            if other.pin.package == pin.package:
                other.has_plain_name = other.pin == pin
        _forget(pin.package)
        for name in modules_of(_loaded[pin].pin.scoped_name):
            sys.modules[pin.package + name.removeprefix(_loaded[pin].pin.scoped_name)] = sys.modules[name]


def _load(package: str, folder: Path) -> None:
    aliases.install()
    pin = Pin.of(package, folder.name)
    _loaded[pin] = LoadedPackage(pin, folder)
    sys.meta_path.insert(0, _loaded[pin])
    # Last, so that nothing that came with the package hides a library of the kernel.
    sys.path.append(str(folder))
    package_folders.add(folder)
    importlib.invalidate_caches()
    try:
        for distribution in metadata.distributions(name=package, path=[str(folder)]):
            warn_of_unmet(applicable(distribution.requires), str(pin))
        module = importlib.import_module(pin.scoped_name)
        for lazy_export in getattr(module, "__all__", ()):
            # As `from package import name` does, this also finds a submodule.
            importlib.__import__(pin.scoped_name, fromlist=[lazy_export])
    except BaseException as error:
        unload_versioned_package(package, folder.name)
        error.add_note(f"While loading the tool package {pin} from {folder}.")
        raise


def _plain_file(pin: Pin) -> Path:
    return Path(getattr(sys.modules.get(pin.package), "__file__", None) or "")


def _forget(package: str) -> None:
    for name in modules_of(package):
        del sys.modules[name]
