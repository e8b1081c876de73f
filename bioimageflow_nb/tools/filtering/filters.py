"""Smooth an image, even out its background, or flatten it."""

from typing import Annotated, Literal

import numpy as np

from bioimageflow_nb.authoring import AnyImage, ImageSource, Length, Lengths, Output
from bioimageflow_nb.core import Category, Connectable, GUIMeta, Range, Template
from bioimageflow_nb.core.types import Image
from bioimageflow_nb.kernels.extremes import ball_extreme
from bioimageflow_nb.tools.fields import Sigma, built_in


def widths_in_space(image: ImageSource, given: Lengths, name: str) -> tuple[float, ...]:
    """A filter's width along each axis, which is 0 for channels and time."""
    from bioimageflow_nb.authoring import space_axes, widths_along_axes

    # A filter would take the Z, Y and X of a stack for the three axes of a plane with channels or time points.
    widths = widths_along_axes(image, given, name)
    if any(width for axis, width in zip(image.axes or "", widths, strict=True) if axis not in "ZYX"):
        raise ValueError(
            f"{name}={given} would blur across the channels or time points of an image with the axes {image.axes}. "
            f"Give one number, or one for each of {', '.join(space_axes(image))}."
        )
    return widths


@built_in(Category.IMAGE_PROCESSING, per="series")
def GaussianSmooth(
    image: ImageSource, sigma: Sigma, output: Output
) -> Annotated[ImageSource, Template("{image.base}_smooth.tif")]:
    """Blur an image, as float32. Channels and time points are blurred apart."""
    from bioimageflow_nb.blocks import filters

    return filters.gaussian_smoothing(image, widths_in_space(image, sigma, "sigma"), output("float32"))


@built_in(Category.IMAGE_PROCESSING, per="series")
def MedianFilter(
    image: ImageSource,
    output: Output,
    radius: Annotated[
        Lengths,
        Range(0),
        GUIMeta("Radius", "In pixels or as 1 µm, for all axes or each of Z, Y, X.", max=20, step=1),
    ] = 1,
) -> Annotated[AnyImage, Template("{image.base}_median.tif")]:
    """Remove specks and keep edges: each pixel becomes the median of the box that reaches `radius` to each side."""
    from bioimageflow_nb.blocks import filters

    widths = widths_in_space(image, radius, "radius")
    if any(widths) and max(widths) < 0.5:
        raise ValueError(f"radius is {max(widths):g} pixels, which would change nothing. Give at least one pixel.")
    return filters.median(image, [int(width + 0.5) for width in widths], output(image.dtype))


@built_in(Category.IMAGE_PROCESSING, per="plane", halo=lambda radius: 2 * int(radius))
def SubtractBackground(
    image: Annotated[Image, GUIMeta("Image", connectable=Connectable.BY_DEFAULT)],
    radius: Annotated[
        Length, Range(1), GUIMeta("Radius", "In pixels or as 8 µm, above the largest object's.", max=200, step=1)
    ] = 25.0,
) -> Annotated[Image, Template("{image.base}_flat.tif")]:
    """Even out the background of each plane, as float32. What a disc of `radius` fits into is taken for background.

    This is the white top-hat. It is for bright objects on a dark background. NaN stays NaN, and does not spread.
    """
    disc = (radius, radius)
    background = ball_extreme(np.fmax, ball_extreme(np.fmin, image, disc), disc)
    return np.subtract(image, background, dtype=np.result_type(image, np.float32)).astype(np.float32, copy=False)


@built_in(Category.IMAGE_PROCESSING, per="series")
def Project(
    image: ImageSource,
    output: Output,
    method: Annotated[Literal["max", "mean", "min"], GUIMeta("Method")] = "max",
    axis: Annotated[Literal["Z", "T"], GUIMeta("Axis")] = "Z",
) -> Annotated[AnyImage, Template("{image.base}_{method}.tif")]:
    """Flatten a stack along Z, or a series along time. The mean is float32, and the others keep the image's type."""
    from bioimageflow_nb.authoring import fill
    from bioimageflow_nb.sources import ArrangedSource
    from bioimageflow_nb.tools.filtering.projection import Projected

    if axis not in (axes := image.axes or ""):
        if other := set(axes) & set("TZ"):
            raise ValueError(f"The image has the axes {axes}, and no {axis}. Pass axis={other.pop()!r}.")
        image = ArrangedSource(image, axis + axes)  # A stack of one plane.
    flat = Projected(image, axis, method)
    return fill(output(flat.dtype, flat, may_shard=False), flat, voxels_read_for_each=flat.layer)
