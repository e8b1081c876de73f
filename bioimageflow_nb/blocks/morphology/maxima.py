"""Find the peaks of an image."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

from bioimageflow_nb.blocks.common import read_mask, reduce_blocks
from bioimageflow_nb.blocks.grid import per_axis
from bioimageflow_nb.blocks.morphology.regions import visit_regions
from bioimageflow_nb.blocks.morphology.space import Space
from bioimageflow_nb.blocks.operation import operation
from bioimageflow_nb.blocks.options import RunOptions, refuse_block_ids
from bioimageflow_nb.kernels.extremes import box_maximum
from bioimageflow_nb.kernels.regions import Array, Roi, Shape, relative, widen
from bioimageflow_nb.sources import Source, SourceLike, as_source

type Points = NDArray[np.intp]


@operation
def find_local_maxima(
    input: SourceLike,
    *,
    min_distance: int | Sequence[int] = 1,
    threshold_abs: float | None = None,
    threshold_rel: float | None = None,
    exclude_border: bool = True,
    **options: Unpack[RunOptions],
) -> Points:
    """Find the voxels that nothing near them exceeds, as scikit-image's `peak_local_max` does.

    Args:
        input: A 2D or 3D image. NaN is left out, and a constant image has no peaks.
        min_distance: A peak is the highest voxel of the box that reaches this far to each side: one number, or one for
            each spatial axis. Of equal peaks that are closer than this, the first in scan order is kept.
        threshold_abs: Peaks must be above this value. The default is the image's minimum.
        threshold_rel: Peaks must also be above this fraction of the image's maximum.
        exclude_border: Leave out the peaks within `min_distance` of the image's border.
        **options: See `RunOptions`. Voxels outside `mask` are left out.

    Returns:
        One row of indices for each peak, the highest first.

    >>> find_local_maxima(np.array([0, 2, 0, 0, 5, 0, 1, 0]), threshold_abs=1).tolist()
    [[4], [1]]
    """
    source = as_source(input)
    space = Space.of_one_image(source, "find_local_maxima")
    distances = per_axis(min_distance, len(space.axes), "min_distance", minimum=1)
    refuse_block_ids(options, "find_local_maxima")
    found = [(np.empty((0, source.ndim), np.intp), np.empty(0, source.dtype))]
    threshold = _threshold(source, threshold_abs, threshold_rel, options)
    if threshold is not None:
        search = _Search(space.spread(distances, 0), threshold, exclude_border)
        visit_regions(search.peaks_of, [source], found.append, options, name="Local maxima", halo=search.radii)
    points, heights = map(np.concatenate, zip(*found, strict=True))
    # Negating the heights would wrap unsigned ones, so sort the other way round and reverse.
    order = np.lexsort((*-points.T[::-1], heights))[::-1]
    return _space_out(points[order], space.spread(distances, 1))


def _threshold(source: Source, absolute: float | None, fraction: float | None, options: RunOptions) -> Any:
    """The value that a peak must exceed, or `None` if the image has no two different values."""

    def limits(values: Array) -> Array:
        return np.array([np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)])

    def merge(total: Array | None, part: Array) -> Array:
        return part if total is None else limits(np.concatenate([total, part]))

    found = reduce_blocks(limits, source, merge=merge, initial=None, name="Range", **options)
    if found is None or not found[0] < found[1]:
        return None
    threshold = found[0] if absolute is None else absolute
    return threshold if fraction is None else max(threshold, fraction * found[1])


@dataclass(frozen=True)
class _Search:
    radii: Shape
    threshold: Any
    exclude_border: bool

    def peaks_of(self, roi: Roi, sources: Sequence[Source], mask: Source | None) -> tuple[Points, Array]:
        shape = sources[0].shape
        outer = widen(roi, self.radii, shape)
        values, inside = sources[0][outer], read_mask(mask, outer)
        candidates = values > self.threshold
        if inside is not None:
            candidates &= inside
        if inside is not None or (values.dtype.kind == "f" and np.isnan(values.max())):
            # What is masked out, or NaN, must not hide a peak beside it.
            values = np.where(candidates, values, np.fmin.reduce(values, axis=None))
        inner = relative(roi, outer)
        peaks = candidates[inner] & (values[inner] == box_maximum(values, self.radii)[inner])
        local = np.unravel_index(np.flatnonzero(peaks), peaks.shape)
        points, heights = np.stack(local, axis=1) + [part.start for part in roi], values[inner][local]
        margin = np.multiply(self.radii, self.exclude_border)
        kept = ((points >= margin) & (points < shape - margin)).all(axis=1)
        return points[kept], heights[kept]


def _space_out(points: Points, distances: Shape) -> Points:
    """Drop each point that is closer than `distances`, along every axis, to an earlier one that is kept."""
    if len(points) < 2 or max(distances) == 1:
        return points
    from scipy.spatial import KDTree

    # In these units, two points are too close if no coordinate differs by more than 1.
    scaled = points / (np.array(distances) - 0.5)
    tree = KDTree(scaled)
    gaps, _ = tree.query(scaled, k=[2], p=np.inf, distance_upper_bound=1)
    kept = np.ones(len(points), bool)
    for index in np.flatnonzero(np.isfinite(gaps)).tolist():
        if kept[index]:
            kept[tree.query_ball_point(scaled[index], r=1, p=np.inf)] = False
            kept[index] = True
    return points[kept]
