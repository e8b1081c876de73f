"""The software and the hardware that a tool needs."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

_NAME = r"(?:[\w.-]+::)?[\w.-]+(?:\[[^\]]*\])?"
_PINNED = {
    "pip": re.compile(rf"{_NAME}===?[\w.!+-]+"),
    "conda": re.compile(rf"{_NAME}==?[\w.!+-]+(?:=[\w.*]+)?"),
}
_CONSTRAINED = re.compile(rf"{_NAME}[=<>~!]+[^=<>~!].*")


@dataclass(frozen=True)
class EnvironmentSpec:
    """A named set of dependencies, such as `{"python": "3.12", "pip": ["cellpose==4.0.8"]}`.

    Each `pip` and `conda` entry pins one version. With `allow_flexible_versions` it may give a range.
    """

    name: str
    dependencies: dict[str, Any]
    allow_flexible_versions: bool = False

    def __post_init__(self) -> None:
        for installer in _PINNED:
            requirements = self.dependencies.get(installer, [])
            if isinstance(requirements, str):
                raise ValueError(f"Environment '{self.name}': '{installer}' must be a list. Write [{requirements!r}].")
            for requirement in requirements:
                # A dict is a local dependency and `name @ url` a direct reference: neither asks an index.
                if isinstance(requirement, str) and "@" not in requirement:
                    self._check_version(installer, requirement)

    def __hash__(self) -> int:
        return hash(self.name)

    def _check_version(self, installer: str, requirement: str) -> None:
        compact = "".join(requirement.partition(";")[0].split())
        if _PINNED[installer].fullmatch(compact):
            return
        where = f"Environment '{self.name}': the {installer} dependency {requirement!r}"
        if not _CONSTRAINED.fullmatch(compact):
            name = requirement.strip().partition(" ")[0]
            raise ValueError(f"{where} has no version. Pin an exact one, as in '{name}==1.2.3'.")
        if not self.allow_flexible_versions:
            raise ValueError(f"{where} is not an exact pin. Pin it with '==', or pass allow_flexible_versions=True.")


@dataclass(frozen=True)
class ResourceSpec:
    """What one row of a tool needs from a scheduler. `max_concurrent=0` sets no limit.

    With `gpu_optional`, the tool uses the GPUs that there are, and a cluster is asked for none on its behalf.
    """

    cpu: int = 1
    gpu: int = 0
    gpu_memory: str | None = None
    max_concurrent: int = 0
    memory: str | None = None
    gpu_optional: bool = False


GENERAL_ENV = EnvironmentSpec(
    name="bioimageflow-general",
    dependencies={
        "python": "3.12",
        "pip": [
            "numpy==2.5.0",
            "scipy==1.18.0",
            "scikit-image==0.26.0",
            "imageio==2.37.3",
            "tifffile==2026.6.1",
            "Pillow==12.3.0",
            "pandas==3.0.3",
        ],
    },
)
