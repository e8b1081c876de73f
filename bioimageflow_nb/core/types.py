"""What an image column holds, so that a wrong connection is caught while the graph is built."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Set
from dataclasses import dataclass, fields
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from bioimageflow_nb.core.gui import Connectable, GUIMeta


class Semantic(str, Enum):
    """The meaning of an image's values."""

    BINARY = "binary"
    LABEL = "label"
    INTENSITY = "intensity"
    PROBABILITY = "probability"
    DISPLACEMENT = "displacement"
    FEATURE = "feature"


SCALAR_IMAGE_SEMANTICS = frozenset({Semantic.INTENSITY, Semantic.BINARY, Semantic.LABEL, Semantic.PROBABILITY})


class Layout(str, Enum):
    """The order of an image's axes."""

    PLANAR = "YX"
    PLANAR_CHANNEL = "CYX"
    PLANAR_TIME = "TYX"
    PLANAR_TIME_CHANNEL = "TCYX"
    VOLUMETRIC = "ZYX"
    VOLUMETRIC_CHANNEL = "CZYX"
    VOLUMETRIC_TIME = "TZYX"
    VOLUMETRIC_TIME_CHANNEL = "TCZYX"

    @property
    def ndim(self) -> int:
        return len(self.value)


@dataclass(frozen=True)
class ImageSpec:
    """Constraints on an image field, as in `Annotated[Path, ImageSpec(...)]`. An empty set allows anything."""

    semantics: Set[Semantic] = frozenset()
    layouts: Set[Layout] = frozenset()
    dtypes: Set[str] = frozenset()
    formats: Set[str] = frozenset()

    def __post_init__(self) -> None:
        # Frozen sets make the spec hashable, which `Annotated[...] | None` needs.
        for name, kind in (("semantics", Semantic), ("layouts", Layout), ("dtypes", str), ("formats", str)):
            given = getattr(self, name) or ()
            values = (given,) if isinstance(given, str) else given
            object.__setattr__(self, name, frozenset(map(kind, values)))


# To the graph these are files. To the function of a `@tool` or a `BlockTool`, and so to its author, they are arrays.
if TYPE_CHECKING:
    from numpy.typing import NDArray

    Image = NDArray[Any]
    Mask = NDArray[Any]
    Labels = NDArray[Any]
else:
    _PINNED = GUIMeta(connectable=Connectable.BY_DEFAULT)
    Image = Annotated[Path, ImageSpec(), _PINNED]
    Mask = Annotated[Path, ImageSpec({Semantic.BINARY}), _PINNED]
    Labels = Annotated[Path, ImageSpec({Semantic.LABEL}), _PINNED]


_PlainPath: Any = type(Path())


class _LaidOutPath(_PlainPath):
    layouts: tuple[str, ...] = ()  # One that pathlib derives from it names another file.

    def __reduce__(self) -> tuple[Any, ...]:
        return with_layouts, (os.fspath(self), self.layouts)


_LaidOutPath.__name__ = _PlainPath.__name__  # For its repr.


def with_layouts(path: Any, layouts: Iterable[str]) -> Path:
    """A path that tells whoever opens the image which `layouts` the step that made it has declared."""
    marked = _LaidOutPath(path)
    marked.layouts = tuple(layouts)
    return marked


@dataclass(frozen=True)
class SharedArray:
    """A reference to an array in shared memory, which stands where a path would."""

    name: str
    shape: tuple[int, ...]
    dtype: str


def ImageShared(semantics: Any = None, layouts: Any = None, dtypes: Any = None, gui: GUIMeta | None = None) -> Any:
    """The annotation of an image in shared memory. Each constraint is one value, a set, or None for any."""
    spec = ImageSpec(semantics, layouts, dtypes, {"memory"})
    return Annotated[SharedArray, spec] if gui is None else Annotated[SharedArray, spec, gui]


def check_compatibility(producer_spec: ImageSpec, consumer_spec: ImageSpec) -> bool:
    """Whether the consumer accepts what the producer makes. Warns about constraints that cannot be verified."""
    conflicting, unverified = compare_specs(producer_spec, consumer_spec)
    for name in unverified:
        warnings.warn(f"The producer does not declare '{name}', so that constraint cannot be verified.", stacklevel=2)
    return not conflicting


def compare_specs(producer: ImageSpec, consumer: ImageSpec) -> tuple[list[str], list[str]]:
    """The consumer's constraints that the producer breaks, and those about which it says nothing."""
    conflicting, unverified = [], []
    for field in fields(ImageSpec):
        made, accepted = getattr(producer, field.name), getattr(consumer, field.name)
        if accepted and not made:
            unverified.append(field.name)
        elif accepted and not made & accepted:
            conflicting.append(field.name)
    return conflicting, unverified
