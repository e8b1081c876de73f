"""Tools that find objects."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Literal, NamedTuple

import numpy as np

from bioimageflow_nb.authoring import GreySource, ImageSource, LabelsSource, Length, Lengths, MaskSource, Output
from bioimageflow_nb.core import Category, GUIMeta, Range, Template
from bioimageflow_nb.tools.fields import Foreground, MinSize, Sigma, built_in

_Method = Annotated[Literal["otsu", "li", "yen", "triangle", "isodata", "mean", "local", "manual"], GUIMeta("Method")]


class Thresholded(NamedTuple):
    mask: Annotated[MaskSource, Template("{image.base}_mask.tif")]
    threshold: float


def in_each_frame(
    find: Callable[[ImageSource, ImageSource], int], image: ImageSource, labels: ImageSource
) -> tuple[ImageSource, int]:
    """Fill `labels` with what `find(frame, target)` finds in each time point, and add up its counts."""
    from bioimageflow_nb.authoring import timed_frames

    return labels, sum(find(*pair) for _, pair in timed_frames(image, labels))


@built_in(Category.SEGMENTATION, per="series")
def Threshold(
    image: GreySource,
    method: _Method = "otsu",
    value: Annotated[float | None, GUIMeta("Value", "A fixed threshold, in place of the method's.")] = None,
    dark_objects: Annotated[
        bool, GUIMeta("Dark objects", "Mark the pixels up to the threshold instead, as for brightfield.")
    ] = False,
    sigma: Annotated[
        Lengths, Range(0), GUIMeta("Surroundings", "For the local method: more than an object's radius.", max=200)
    ] = 25.0,
) -> Thresholded:
    """Mark the pixels above a threshold: `value` if it is given, or else the one that `method` finds in each image.

    With "local", the threshold says how far a pixel must stand out from its surroundings, a Gaussian of width `sigma`.
    """
    from bioimageflow_nb.blocks import stats
    from bioimageflow_nb.sources import ThresholdSource

    if method == "manual" and value is None:
        raise ValueError("method='manual' needs the threshold itself. Pass value=...")
    if method == "local":
        from bioimageflow_nb.tools.segmentation.surroundings import local_threshold

        return Thresholded(*local_threshold(image, sigma, value, dark_objects))
    threshold = stats.threshold(image, method) if value is None else value
    compare: np.ufunc = np.greater
    if dark_objects:
        # A constant image is its own threshold, and has no objects.
        is_blank = value is None and stats.max(image, ignore_nan=True) <= threshold
        compare = np.less if is_blank else np.less_equal
    return Thresholded(ThresholdSource(image, threshold, compare), threshold)


@built_in(Category.SEGMENTATION, per="frame")
def FillHoles(mask: MaskSource, output: Output) -> Annotated[MaskSource, Template("{mask.base}_filled.tif")]:
    """Fill the background that objects enclose. In a stack, a hole must be closed above and below too."""
    from bioimageflow_nb.blocks import morphology

    return morphology.fill_holes(mask, output("uint8"))


class Labelled(NamedTuple):
    labels: Annotated[LabelsSource, Template("{mask.base}_labels.tif")]
    count: int  # type: ignore[assignment]


@built_in(Category.SEGMENTATION, per="series")
def LabelObjects(
    mask: Foreground,
    output: Output,
    connectivity: Annotated[
        int | None, Range(1, 3), GUIMeta("Connectivity", "1 joins by faces only. By default corners join too.")
    ] = None,
    min_size: MinSize = 0,
) -> Labelled:
    """Number the connected objects of a mask from 1. Each time point is labelled by itself, and `count` is the sum."""
    from bioimageflow_nb.authoring import scratch
    from bioimageflow_nb.blocks import segmentation, stats

    def label(frame: ImageSource, target: ImageSource) -> int:
        if min_size <= 1:
            segmentation.label(frame, target, connectivity=connectivity)
        else:
            with scratch(frame, "uint32") as unfiltered:
                segmentation.label(frame, unfiltered, connectivity=connectivity)
                segmentation.size_filter(unfiltered, target, min_size=min_size)
        return int(stats.max(target))

    return Labelled(*in_each_frame(label, mask, output("uint32")))


class Split(NamedTuple):
    labels: Annotated[LabelsSource, Template("{mask.base}_split.tif")]
    count: int  # type: ignore[assignment]


@built_in(Category.SEGMENTATION, per="series")
def SplitTouching(
    mask: Foreground,
    output: Output,
    min_distance: Annotated[
        Length,
        Range(1),
        GUIMeta("Least distance", "Between two centres, in pixels or as 3 µm: about a radius.", max=100, step=1),
    ] = 10,
) -> Split:
    """Number the objects of a mask from 1, and cut those that touch apart at their waist.

    Every pixel of the mask keeps a label. Pixels are joined through their faces, not through their corners.
    """
    from bioimageflow_nb.tools.segmentation.splitting import split_touching

    return Split(*in_each_frame(partial(split_touching, min_distance=min_distance), mask, output("uint32")))


class Spots(NamedTuple):
    labels: Annotated[LabelsSource, Template("{image.base}_spots.tif")]
    count: int  # type: ignore[assignment]


@built_in(Category.SPOT_DETECTION, per="series")
def DetectSpots(
    image: GreySource,
    output: Output,
    threshold: Annotated[
        float, Range(0), GUIMeta("Threshold", "How many grey values a spot must rise above its surroundings.")
    ],
    sigma: Sigma = 1.5,
    min_distance: Annotated[
        Length, Range(2), GUIMeta("Least distance", "Between two spots, in pixels or as 1 µm.", max=50, step=1)
    ] = 2,
) -> Spots:
    """Find small bright spots, whatever the background beneath them. Each becomes an object of one pixel.

    The spots are the peaks of the difference of two Gaussians, of widths `sigma` and 1.6 `sigma`. None is found within
    5 `sigma` of a NaN.
    """
    from bioimageflow_nb.tools.segmentation.spots import detect_spots

    detect = partial(detect_spots, sigma=sigma, threshold=threshold, min_distance=min_distance)
    return Spots(*in_each_frame(detect, image, output("uint32")))
