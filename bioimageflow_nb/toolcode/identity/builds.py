"""The build of an installed package: its version and its files, and those of the packages that it needs."""

import functools
import hashlib
import itertools
import os
import re
import sys
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from bioimageflow_nb.core.disk.status import status_of
from bioimageflow_nb.core.observing.reads import FILE, stamp_of
from bioimageflow_nb.toolcode.identity.loaded import PROCESS_START_NS, RestartRequiredError, is_outdated

SITE_FOLDERS = ("site-packages", "dist-packages")
DISTRIBUTION_OF = {"skimage": "scikit_image", "PIL": "pillow", "sklearn": "scikit_learn"}
# The lines of RECORD that stand for the build. The others differ from one installation of it to the next.
_RECORDED = re.compile(r"^(?!\.\./|[^,]*(?:\.dist-info/|\.pyc,))(([^,/.]+)[^,]*,\w+=.*)$", re.MULTILINE)
_TOP_LEVEL = re.compile(r"^([^,/.]+)(?:/|(?:\.[^,/]*)?\.(?:py|pyc|so|pyd),)", re.MULTILINE)
# Up to here a package's files are read, so that an edit in place is noticed too.
_SMALL_PACKAGE = 100


class Build(NamedTuple):
    name: str
    version: str
    digest: str
    folder: Path
    packages: frozenset[str]
    needs: tuple[str, ...]


def installation() -> tuple[object, ...]:
    """Changes whenever a package is installed or removed."""
    return tuple((each, holds_installations(each) and _changed_ns(each)) for each in sys.path)


def holds_installations(folder: str) -> bool:
    """Whether an installer writes there, as `pip install --target` does to a folder of any name."""
    return folder.endswith(SITE_FOLDERS) or _has_records(folder, _changed_ns(folder))


@functools.lru_cache(maxsize=256)
def _has_records(folder: str, _changed: int) -> bool:
    return bool(folder) and any(Path(folder).glob("*.dist-info/RECORD"))


def distribution_version(name: str) -> str:
    """Empty for one that is not installed.

    Raises:
        RestartRequiredError: If this process has imported another build.
    """
    if build := _named(name, installation()):
        _refuse_if_replaced(build)
    return build.version if build else ""


def build_of(package: str, location: Path) -> tuple[str, str]:
    """The version of an importable package, and a digest of its build. Both are empty if no installer has noted it."""
    own, needed = _builds(package, installation())
    paths = _files_if_few(location, installation())
    for build in own:
        _refuse_if_replaced(build, package, max((os.stat(path).st_mtime_ns for path in paths), default=0))
    for build in needed:
        _refuse_if_replaced(build)
    parts = [*(build.digest for build in (*own, *needed)), *(_content(path, stamp_of(FILE, path)) for path in paths)]
    return " ".join(build.version for build in own), hashlib.sha256("".join(parts).encode()).hexdigest()[:16]


def is_distributed(package: str) -> bool:
    return bool(_builds(package, installation())[0])


def is_installed_at(package: str, location: Path) -> bool:
    """Whether an installer has put this very file there. A checkout that hides an installed copy is not that."""
    folder = location.parents[location.name == "__init__.py"]
    builds = _builds(package, installation())[0] if holds_installations(str(folder)) else []
    return any(package in build.packages and build.folder.parent.samefile(folder) for build in builds)


@functools.lru_cache(maxsize=1024)
def _builds(package: str, state: object) -> tuple[list[Build], list[Build]]:
    """Those that provide a package, and all that these need."""
    named = _named(DISTRIBUTION_OF.get(package, package), state)
    names = [named.name] if named else sorted(set(_providers(state).get(package, ())))
    found = {build.name: build for name in names if (build := _named(name, state))}
    builds = list(found.values())
    for build in builds:
        for needed in filter(None, (_named(name, state) for name in build.needs)):
            if needed.name not in found and needed.name != "bioimageflow-nb":
                builds.append(found.setdefault(needed.name, needed))
    return builds[: len(names)], builds[len(names) :]


@functools.lru_cache(maxsize=1)
def _providers(_state: object) -> dict[str, list[str]]:
    """Like `metadata.packages_distributions`, which looks for every installed file, for minutes on a slow drive."""
    providers: dict[str, list[str]] = {}
    for each in metadata.distributions():
        packages = (each.read_text("top_level.txt") or "").split() or _TOP_LEVEL.findall(each.read_text("RECORD") or "")
        name = each.metadata.get("Name") or ""
        for package in set(packages):
            providers.setdefault(package, []).append(name)
    return providers


@functools.lru_cache(maxsize=1024)
def _named(name: str, _state: object) -> Build | None:
    found = next(iter(metadata.distributions(name=name)), None) if name else None
    folder = getattr(found, "_path", None)
    return _read(folder, _changed_ns(folder)) if isinstance(folder, Path) else None


@functools.cache
def _read(folder: Path, _changed: int) -> Build:
    found = metadata.PathDistribution(folder)
    about, files = found.metadata, _RECORDED.findall(found.read_text("RECORD") or "")
    name, version = about.get("Name") or folder.stem, about.get("Version") or ""
    needs = (re.split(r"[^\w.-]", each)[0] for each in about.get_all("Requires-Dist", ()) if "extra ==" not in each)
    digest = hashlib.sha256(repr([version, sorted(files)]).encode()).hexdigest()
    return Build(name, version, digest, folder, frozenset(package for _, package in files), tuple(needs))


@functools.lru_cache(maxsize=1024)
def _files_if_few(location: Path, _state: object) -> list[str]:
    files = location.parent.rglob("[!.]*.py") if location.name == "__init__.py" else filter(Path.is_file, [location])
    found = sorted(map(str, itertools.islice(files, _SMALL_PACKAGE + 1)))
    return found if len(found) <= _SMALL_PACKAGE else []


@functools.cache
def _content(path: str, _stamp: str) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


def _refuse_if_replaced(build: Build, package: str = "", edited_ns: int = 0) -> None:
    changed, packages = max(_changed_ns(build.folder), edited_ns), {*build.packages, package}
    modules = list(sys.modules) if changed > PROCESS_START_NS else ()
    if any(is_outdated(name, changed) for name in modules if name.partition(".")[0] in packages):
        raise RestartRequiredError(
            f"{build.name} {build.version} was installed or edited after this kernel had imported it, so the code in "
            "memory is not the code on disk. Restart the kernel."
        )


def _changed_ns(folder: str | Path) -> int:
    try:
        status = status_of(folder)
    except OSError:
        return 0
    return max(status.st_mtime_ns, status.st_ctime_ns)
