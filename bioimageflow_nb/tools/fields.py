"""The annotations that the image tools share."""

import math
from pathlib import Path
from typing import Annotated

from bioimageflow_nb.core import Connectable, GUIMeta, ImageSpec, Semantic

_PIN = Connectable.BY_DEFAULT

ImageFile = Annotated[Path, ImageSpec(), GUIMeta("Image", connectable=_PIN)]
IntensityFile = Annotated[Path, ImageSpec({Semantic.INTENSITY}), GUIMeta("Image", connectable=_PIN)]
MaskFile = Annotated[Path, ImageSpec({Semantic.BINARY}), GUIMeta("Mask", connectable=_PIN)]
LabelsFile = Annotated[Path, ImageSpec({Semantic.LABEL}), GUIMeta("Labels", connectable=_PIN)]
ForegroundFile = Annotated[Path, ImageSpec({Semantic.BINARY, Semantic.LABEL}), GUIMeta("Mask", connectable=_PIN)]
Channel = Annotated[int | str | None, GUIMeta("Channel", "Its number from 0, or its name.")]
# An output that holds whatever its input held: intensities, a mask or labels.
AnyImageFile = Annotated[Path, GUIMeta("Image")]
PixelSize = Annotated[
    float | tuple[float, ...] | None,
    GUIMeta("Pixel size", "In µm, in place of the file's: one number, or one for each of Z, Y and X.", min=0),
]
Sigma = Annotated[
    float | tuple[float, ...],
    GUIMeta("Sigma", "The width in pixels: one number, or one for each of Z, Y and X.", min=0, max=20, step=0.1),
]
MinSize = Annotated[int, GUIMeta("Smallest size", "Objects with fewer pixels are removed.", min=0)]


def check_at_least(minimum: float, /, **values: float) -> None:
    """A `GUIMeta` range guides a form, and nothing else: a tool checks what it cannot work with."""
    for name, value in values.items():
        if not minimum <= value < math.inf:
            raise ValueError(f"{name} must be a number of at least {minimum}; got {value}.")
