"""Get the tool packages that a script or a cell lists in its PEP 723 header."""

import importlib
import linecache
import os
import re
import sys
import tokenize
import tomllib
from types import ModuleType

from packaging.requirements import Requirement
from packaging.version import Version

from bioimageflow_nb.core import aliases
from bioimageflow_nb.toolcode.packages.dependencies import applicable, kernel_version, provided, warn_of_unmet
from bioimageflow_nb.toolcode.packages.loading import give_plain_name, load_versioned_package
from bioimageflow_nb.toolcode.packages.pins import Pin, import_name, is_version
from bioimageflow_nb.toolcode.packages.tool_store import StorePath, find_folder, install_package

_HEADER = re.compile(r"^# /// script[ \t]*\n((?:#(?: (?!/// script).*)?\n)*?)# ///[ \t]*$", re.MULTILINE)
_EXAMPLE = '# /// script\n# dependencies = ["my-tools==1.0.0"]\n# ///'


def require_tool_packages(
    script_path: str | os.PathLike[str] | None = None, *, store_path: StorePath = None, auto_install: bool = True
) -> None:
    """Install and load the packages that a `# /// script` header pins, so that a plain `import` gives that version.

    What comes with this library is left alone, as is a package that the kernel has at the very version pinned.

    Args:
        script_path: The script, usually `__file__`. By default, the notebook cell or the file that makes this call.
        store_path: The tool store, as for `load_versioned_package`.
        auto_install: If False, a package that is not in the store raises `FileNotFoundError`.

    Raises:
        ValueError: If there is no header, or a package is not pinned with `==`. Nothing has been installed then.
        PackageInstallError: With the installer's reason.
    """
    if script_path is None:
        caller = sys._getframe(1).f_code.co_filename
        where, text = "the calling cell or file", "".join(linecache.getlines(caller))
    else:
        with tokenize.open(script_path) as script:
            where, text = os.fspath(script_path), script.read()
    requirements = _requirements(text, where)
    pins = _pins([each for each in requirements if import_name(each.name) not in provided()], where)
    aliases.install()
    warn_of_unmet((each for each in requirements if import_name(each.name) in provided()), f"The header of {where}")
    for pin in pins:
        _provide(pin, store_path, auto_install)


def require(requirement: str, *, store_path: StorePath = None) -> ModuleType:
    """Install a tool package unless it is there, and return it. A plain `import` then gives that version too.

    The real BioImageFlow is never installed: the package gets this library under its names.

    Args:
        requirement: A name and an exact version, as in `"bioimageflow-restoration-tools==0.2.2"`.
        store_path: The tool store, as for `load_versioned_package`.

    Raises:
        ValueError: If the version is not pinned with `==`.
        PackageInstallError: With the installer's reason.
    """
    (pin,) = _pins([Requirement(requirement)], "the call of require")
    aliases.install()
    _provide(pin, store_path, auto_install=True)
    return importlib.import_module(pin.package)


def _provide(pin: Pin, store_path: StorePath, auto_install: bool) -> None:
    if _is_the_kernels(pin) and not find_folder(pin, store_path):
        return
    if auto_install:
        install_package(pin.package, str(pin.version), store_path)
    load_versioned_package(pin.package, str(pin.version), store_path)
    give_plain_name(pin)


def _requirements(text: str, where: str) -> list[Requirement]:
    headers = _HEADER.findall(text)
    if len(headers) != 1:
        raise ValueError(f"Found {len(headers)} script headers in {where}. It needs one, such as:\n{_EXAMPLE}")
    try:
        listed = tomllib.loads(re.sub(r"(?m)^# ?", "", headers[0])).get("dependencies", [])
        if not isinstance(listed, list) or not all(isinstance(each, str) for each in listed):
            raise ValueError("`dependencies` must be a list of strings")
        return applicable(listed)
    except (ValueError, KeyError, RecursionError) as error:
        raise ValueError(f"The header of {where} cannot be read: {error}\nIt should look like:\n{_EXAMPLE}") from None


def _pins(requirements: list[Requirement], where: str) -> list[Pin]:
    pins: dict[str, Pin] = {}
    for requirement in requirements:
        version = str(requirement.specifier).removeprefix("==")
        if requirement.extras or not is_version(version):
            raise ValueError(
                f"'{requirement}' in {where} must be an exact pin with no extras, as in '{requirement.name}==1.0.0', "
                f"so that everyone who runs it gets the same tools."
            )
        pin = Pin.of(requirement.name, version)
        if pins.setdefault(pin.package, pin) != pin:
            raise ValueError(
                f"The header of {where} lists both {pins[pin.package]} and {pin}, but one name can stand for one "
                f"version. Get the other with load_versioned_package."
            )
    return list(pins.values())


def _is_the_kernels(pin: Pin) -> bool:
    version = kernel_version(pin.package)
    return version is not None and Version(version) == pin.version
