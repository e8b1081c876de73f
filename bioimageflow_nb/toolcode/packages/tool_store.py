"""The folder that holds each version of each tool package, as `<package>/<version>/`."""

import logging
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from packaging.version import Version

from bioimageflow_nb.core.disk.busy_files import once_free, remove_folder
from bioimageflow_nb.toolcode.packages.dependencies import provided, version_in
from bioimageflow_nb.toolcode.packages.pins import Pin, is_version

type StorePath = str | os.PathLike[str] | None

_DRAFT = ".installing-"


class PackageInstallError(RuntimeError):
    """A tool package could not be installed. The tool store is as it was."""


def store_folder(store_path: StorePath) -> Path:
    home = Path(os.environ.get("BIOIMAGEFLOW_HOME") or "~/.bioimageflow")
    return (
        Path(store_path or os.environ.get("BIOIMAGEFLOW_TOOL_STORE") or home / "tool_packages").expanduser().resolve()
    )


def find_folder(pin: Pin, store_path: StorePath) -> Path | None:
    return next((each for each in _version_folders(pin, store_path) if Version(each.name) == pin.version), None)


def installed_folder(pin: Pin, store_path: StorePath) -> Path:
    _refuse_if_provided(pin)
    if folder := find_folder(pin, store_path):
        return folder
    versions = ", ".join(each.name for each in _version_folders(pin, store_path)) or "none"
    raise FileNotFoundError(
        f"{pin} is not in the tool store {store_folder(store_path)} (versions there: {versions}). "
        f"Install it with ToolRegistry().install_package('{pin.package}', '{pin.version}')."
    )


def install_package(package: str, version: str, store_path: StorePath = None) -> Path:
    """Put a package and its dependencies in the tool store, unless it is there, and return its folder.

    The folder appears whole or not at all. Of several processes that ask at once, one installs and the others wait.

    Raises:
        ValueError: If the name or the version is malformed.
        PackageInstallError: With the installer's reason.
    """
    from filelock import FileLock

    pin = Pin.of(package, version)
    _refuse_if_provided(pin)
    # Looking before locking lets a store be read-only.
    if folder := find_folder(pin, store_path):
        return folder
    versions = store_folder(store_path) / pin.package
    with FileLock(versions.with_name(f".{pin.package}.lock")):
        return find_folder(pin, store_path) or _install(pin, versions)


def _version_folders(pin: Pin, store_path: StorePath) -> list[Path]:
    entries = (store_folder(store_path) / pin.package).glob(f"*/{pin.package}/__init__.py")
    folders = (entry.parents[1] for entry in entries)
    return sorted((each for each in folders if is_version(each.name)), key=lambda each: Version(each.name))


def _refuse_if_provided(pin: Pin) -> None:
    if pin.package in provided() or pin.package in sys.stdlib_module_names:
        raise ValueError(f"{pin.package} comes with bioimageflow-nb or Python, and is no tool package. Just import it.")


def _install(pin: Pin, versions: Path) -> Path:
    logging.getLogger("bioimageflow").info("Installing %s in %s", pin, versions.parent)
    prefix = f".{pin.package}{_DRAFT}"
    for left_by_a_killed_process in versions.parent.glob(f"{prefix}*"):
        shutil.rmtree(left_by_a_killed_process, ignore_errors=True)
    with tempfile.TemporaryDirectory(prefix=prefix, dir=versions.parent, ignore_cleanup_errors=True) as draft:
        files = Path(draft, "files")
        _run_installer(pin, files, Path(draft, "excluded.txt"))
        if not (files / pin.package / "__init__.py").is_file():
            raise PackageInstallError(
                f"{pin} holds no {pin.package}/__init__.py. A tool package must be imported by its own name."
            )
        # Naming the folder as the package does makes the cache key the same however the pin was spelled.
        real = Version(version_in([files], pin.package) or str(pin.version))
        folder = versions / str(real if real == pin.version else pin.version)
        if folder.is_dir() and any(folder.iterdir()):
            raise PackageInstallError(f"{folder} exists, but holds no {pin.package}/__init__.py. Delete that folder.")
        versions.mkdir(exist_ok=True)
        remove_folder(folder)  # It is empty, but Windows renames no folder onto another.
        return once_free(files.replace, folder)


def _run_installer(pin: Pin, target: Path, excluded: Path) -> None:
    """uv is used since it needs no pip in the kernel's environment, and can leave dependencies out."""
    from uv import find_uv_bin

    excluded.write_text("\n".join(provided()), encoding="utf-8")
    options = {"python": sys.executable, "target": target, "excludes": excluded.as_uri(), "link-mode": "copy"}
    command = [find_uv_bin(), "pip", "install", *(f"--{name}={value}" for name, value in options.items()), str(pin)]
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8", errors="replace")
    if result.returncode:
        raise PackageInstallError(f"{pin} could not be installed. The installer said:\n{result.stderr.strip()}")
