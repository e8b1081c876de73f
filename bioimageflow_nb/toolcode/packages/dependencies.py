"""What a tool package needs, against what the kernel has."""

import functools
import sys
import warnings
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

from bioimageflow_nb.core import aliases
from bioimageflow_nb.toolcode.identity.installed import LIBRARY, package_folders
from bioimageflow_nb.toolcode.packages.pins import import_name


def applicable(requirements: Iterable[str] | None) -> list[Requirement]:
    """Without those that are meant for an extra or for another platform."""
    parsed = map(Requirement, requirements or ())
    return [each for each in parsed if each.marker is None or each.marker.evaluate({"extra": ""})]


@functools.cache
def provided() -> frozenset[str]:
    """The distributions that every kernel has with this library, and that a tool package therefore never brings."""
    own = (import_name(each.name) for each in applicable(metadata.requires(LIBRARY)))
    return frozenset({LIBRARY, *aliases.PACKAGES, *own})


def version_in(folders: Iterable[str | Path], name: str) -> str | None:
    found = metadata.distributions(name=name, path=list(map(str, folders)))
    return next((each.version for each in found), None)


def kernel_version(name: str) -> str | None:
    """The version of a distribution in the kernel's own environment, whatever tool packages have brought."""
    return version_in((entry for entry in sys.path if Path(entry) not in package_folders), name)


def warn_of_unmet(requirements: Iterable[Requirement], asker: str) -> None:
    """A process holds one version of each library: the kernel's, or else that of the first package to bring it."""
    for requirement in requirements:
        if import_name(requirement.name) in aliases.PACKAGES:
            continue
        version = version_in(sys.path, requirement.name)
        if version and not requirement.specifier.contains(version, prereleases=True):
            warnings.warn(
                f"{asker} asks for {requirement.name}{requirement.specifier}, but gets the {version} that this kernel "
                f"has. A tool that needs another version must declare it in its own EnvironmentSpec.",
                stacklevel=3,
            )
