"""Estimate how evenly a microscope lights its field, and divide that out."""

from typing import Annotated, NamedTuple

import numpy as np

from bioimageflow_nb.authoring import ImageSource
from bioimageflow_nb.core import Category, GUIMeta, Range, Template
from bioimageflow_nb.core.types import Image
from bioimageflow_nb.tools.fields import PIN, built_in

_DARK = GUIMeta("Dark frame", "An image taken with the shutter closed.", connectable=PIN)
_Offset = Annotated[float, Range(0), GUIMeta("Offset", "What the camera adds to each pixel, such as 100.")]


class FlatField(NamedTuple):
    flat_field: Annotated[ImageSource, Template("flat_field.tif")]


@built_in(Category.RESTORATION, per="series")
def EstimateIllumination(
    images: Annotated[list[ImageSource], GUIMeta("Images", "A column of GroupRows.", connectable=PIN)],
    dark: Annotated[ImageSource | None, _DARK] = None,
    offset: _Offset = 0.0,
) -> FlatField:
    """How brightly each part of the field is lit, with a mean of 1, from many images of different places.

    It is the smoothed lower quartile of the images, which bright cells do not move. Each channel gets its own, and
    the planes of stacks and series count as further images.

    It reads at most 512 planes, one after another. They are chosen at random, but are the same each time.
    """
    from bioimageflow_nb.tools.illumination.flat_field import estimate_flat_field

    return FlatField(estimate_flat_field(images, dark, offset))


@built_in(Category.RESTORATION, per="plane", halo=0)
def CorrectIllumination(
    image: Annotated[Image, GUIMeta("Image", connectable=PIN)],
    flat_field: Annotated[Image, GUIMeta("Flat field", "From EstimateIllumination.", connectable=PIN)],
    dark: Annotated[Image | None, _DARK] = None,
    offset: _Offset = 0.0,
) -> Annotated[Image, Template("{image.base}_even.tif")]:
    """Subtract `dark` and `offset` from each plane, and divide it by the flat field, as float32."""
    if not (flat_field > 0).all():
        raise ValueError(
            f"A flat field must be above 0 everywhere, and this one holds {flat_field.min():g}. To make one of "
            "images of a blank slide, pass them through EstimateIllumination."
        )
    light = image.astype(np.result_type(image, np.float32)) - offset
    return ((light if dark is None else light - dark) / flat_field).astype(np.float32, copy=False)
