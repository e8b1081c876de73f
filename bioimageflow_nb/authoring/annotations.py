"""What a function may ask for and give, besides `Image`, `Mask` and `Labels`."""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Protocol

from bioimageflow_nb.core import Connectable, GUIMeta, ImageSpec, Semantic

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

    from bioimageflow_nb.sources import Source

type Kind = Literal["image", "mask", "labels"]
type Per = Literal["frame", "plane", "series"]

_LENGTH = re.compile(r"\s*(\d+\.?\d*|\.\d+)(e[-+]?\d+)?\s*(px|nm|[µμu]m|mm)?\s*")
_MICROMETRES = {"nm": 1e-3, "mm": 1e3}


@dataclass(frozen=True)
class Role:
    """How an image field reaches a function: as an array or as a source, and with any channels or with one."""

    kind: Kind
    is_source: bool = False
    is_grey: bool = False


@dataclass(frozen=True)
class Pickled:
    """Marks a file that holds a Python object."""


@dataclass(frozen=True)
class InPixels:
    """Marks a length, which is given in pixels or with a unit. With `per_axis`, a unit gives one for each axis."""

    per_axis: bool = False

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        from pydantic_core import core_schema

        return core_schema.no_info_after_validator_function(_checked, handler(source))


def parse_length(text: str) -> tuple[float, bool]:
    """The number, and whether it is in µm and not in pixels.

    >>> parse_length("800 nm"), parse_length("3px")
    ((0.8, True), (3.0, False))
    """
    if not (match := _LENGTH.fullmatch(text)):
        raise ValueError('a length is a number of pixels, or a text such as "0.8 µm" in nm, µm (um) or mm')
    number, exponent, unit = match.groups("")
    return float(number + exponent) * _MICROMETRES.get(unit, 1), unit not in ("", "px")


def _checked(value: Any) -> Any:
    if value == () or (isinstance(value, float) and not math.isfinite(value)):
        raise ValueError("a length must be a finite number")
    if not isinstance(value, str):
        return tuple(map(_checked, value)) if isinstance(value, tuple) else value
    number, has_unit = parse_length(value)
    number = _checked(number)
    return value if has_unit else number


class Output(Protocol):
    """The annotation of a parameter that makes room for the function's image, in memory or on disk as its size asks."""

    def __call__(self, dtype: "DTypeLike", like: "Source | None" = None, *, may_shard: bool = True) -> "Source":
        """An array of zeros to fill and return, with the shape and description of `like`, or of the first image.

        A shard is written whole, so `may_shard` must be off if it is filled in blocks smaller than the usual ones.
        """


Channel = Annotated[int | str | None, GUIMeta("Channel", "Its number from 0, or its name.")]

# To the graph these are files and settings. To a function, and so to its author, they are what it is handed.
if TYPE_CHECKING:
    ImageSource = Source
    GreySource = Source
    MaskSource = Source
    LabelsSource = Source
    AnyImage = Any
    Model = Any
    Length = float
    Lengths = float | tuple[float, ...]
else:
    _IMAGE, _MASK, _LABELS = (GUIMeta(name, connectable=Connectable.BY_DEFAULT) for name in ("Image", "Mask", "Labels"))
    ImageSource = Annotated[Path, ImageSpec(), _IMAGE, Role("image", True)]
    GreySource = Annotated[Path, ImageSpec(), _IMAGE, Role("image", True, True)]
    MaskSource = Annotated[Path, ImageSpec({Semantic.BINARY}), _MASK, Role("mask", True, True)]
    LabelsSource = Annotated[Path, ImageSpec({Semantic.LABEL}), _LABELS, Role("labels", True, True)]
    AnyImage = Annotated[Path, GUIMeta("Image"), Role("image")]  # A result that holds whatever its input held.
    Model = Annotated[Path, GUIMeta("Model", connectable=Connectable.BY_DEFAULT), Pickled()]
    Length = Annotated[float | str, InPixels()]
    Lengths = Annotated[float | str | tuple[float | str, ...], InPixels(per_axis=True)]
