"""A package at one exact version, checked so that it is safe in a path and in a command."""

import re
from dataclasses import dataclass
from typing import Self

from packaging.version import InvalidVersion, Version

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9]*([-_.][A-Za-z0-9]+)*")


def import_name(distribution: str) -> str:
    """
    >>> import_name("SimpleITK-tools")
    'simpleitk_tools'
    """
    return re.sub(r"[-_.]+", "_", distribution).lower()


@dataclass(frozen=True)
class Pin:
    """Pins are equal when they install the same thing, as `3.0` and `3.0.0` do."""

    package: str
    version: Version

    @classmethod
    def of(cls, package: str, version: str) -> Self:
        if not isinstance(package, str) or not _NAME.fullmatch(package):
            raise ValueError(f"A package's name must look like 'my_tools' or 'my-tools'; got {package!r}.")
        if not isinstance(version, str) or not is_version(version):
            raise ValueError(f"The version of {package} must be exact, and text such as '1.2.0'; got {version!r}.")
        return cls(import_name(package), Version(version))

    def __str__(self) -> str:
        return f"{self.package}=={self.version}"

    @property
    def scoped_name(self) -> str:
        """The name of this version's module.

        >>> Pin.of("my-tools", "1.0.0").scoped_name
        'my_tools__1_0_0'
        """
        suffix = str(self.version).replace(".", "_").replace("+", "_local_").replace("!", "_epoch_")
        return f"{self.package}__{suffix}"


def unscoped(module: str) -> str:
    """A package's own name, from that of one version's module.

    >>> unscoped("my_tools__1_0_0"), unscoped("numpy")
    ('my_tools', 'numpy')
    """
    return re.sub(r"__\d\w*$", "", module)


def is_version(text: str) -> bool:
    try:
        Version(text)
    except InvalidVersion:
        return False
    return True
