"""Find cells that touch on all sides, by what lies between them."""

from typing import Annotated, NamedTuple

from bioimageflow_nb.authoring import GreySource, ImageSource, LabelsSource, Output
from bioimageflow_nb.core import Category, GUIMeta, Range, Template
from bioimageflow_nb.tools.fields import Foreground, Sigma, built_in

_STAIN_PERCENTILES = 1, 99
_FAINTEST_MAP = 0.5


class Tissue(NamedTuple):
    labels: Annotated[LabelsSource, Template("{boundaries.base}_cells.tif")]
    count: int  # type: ignore[assignment]


@built_in(Category.SEGMENTATION, per="series")
def SegmentBoundaries(
    boundaries: GreySource,
    output: Output,
    beta: Annotated[
        float, Range(0.001, 0.999), GUIMeta("Beta", "A higher value trusts fainter boundaries: more cells.", step=0.05)
    ] = 0.5,
    min_size: Annotated[int, Range(0), GUIMeta("Smallest size", "A cell of fewer pixels joins a neighbour.")] = 0,
    sigma: Sigma = 1.0,
    mask: Foreground | None = None,
    dark_boundaries: Annotated[bool, GUIMeta("Dark boundaries", "They are darker than the cells.")] = False,
) -> Tissue:
    """Number the cells between the membranes of a stain, or the boundaries of a map, from 1. Gaps in them are closed.

    Every pixel gets a cell, or every pixel of `mask`. Each time point is segmented by itself, and `count` is the sum.
    """
    from bioimageflow_nb.authoring import check_same_grid, timed_frames
    from bioimageflow_nb.blocks import segmentation, stats

    masks = [] if mask is None else [mask]
    if mask is not None and "T" in (mask.axes or ""):
        check_same_grid({"boundaries": boundaries, "mask": mask})
    labels, count = output("uint32"), 0
    for _, (frame, target, *inside) in timed_frames(boundaries, labels, *masks):
        within = inside[0] if inside else None
        if within is not None:
            check_same_grid({"boundaries": frame, "mask": within})
            if stats.min_and_max(within) == (0, 0):
                continue
        probabilities = _as_probabilities(frame, within, dark_boundaries)
        segmentation.segment_boundaries(probabilities, target, beta, min_size, sigma, mask=within)
        count += int(stats.max(target))
    return Tissue(labels, count)


def _as_probabilities(image: ImageSource, mask: ImageSource | None, inverted: bool) -> ImageSource:
    """Values from 0 to 1 are probabilities already. A stain is stretched to that range."""
    from bioimageflow_nb.authoring import warn
    from bioimageflow_nb.blocks import stats
    from bioimageflow_nb.sources import RescaleSource

    low, high = map(float, stats.min_and_max(image, mask=mask))
    if not float("-inf") < low <= high < float("inf"):
        raise ValueError("boundaries holds NaN or an infinity. Leave those pixels out with mask=.")
    if low >= 0 and high <= 1:
        if low < high < _FAINTEST_MAP:
            warn(
                f"boundaries is taken for probabilities, since it lies from 0 to 1, but reaches only {high:.2g}, so "
                "few cells will be parted. If it is a stain, pass the image in its original grey values."
            )
        low, high = 0, 1
    else:
        dim, bright = stats.percentile(image, _STAIN_PERCENTILES, mask=mask)
        low, high = (dim, bright) if dim < bright else (low, high)
    return RescaleSource(image, (low, high), (1, 0) if inverted and low < high else (0, 1))
