"""The annotations that the image tools share."""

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
