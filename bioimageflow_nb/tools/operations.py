"""What the image tools compute, from a source into a target of any size.

Lengths are in pixels along X. Where the pixel size is known, they reach equally far in µm along the other axes.
"""

from contextlib import ExitStack

import numpy as np

from bioimageflow_nb.blocks import copy, filters, map_blocks, morphology, segmentation, stats
from bioimageflow_nb.blocks.morphology.extremes import ball_extreme, box_maximum
from bioimageflow_nb.sources import FilterSource, Source, WrapperSource
from bioimageflow_nb.sources.filtered import Sigma, per_spatial_axis
from bioimageflow_nb.sources.indexing import Array, Roi, Shape, roi_shape
from bioimageflow_nb.tools.images import scratch, space_axes, voxel_steps
from bioimageflow_nb.tools.lazy import Combined

_NEAR_PEAK, _PEAK = 1, 2
_PLACES = 2**29 - 3  # A prime, so that in a larger image the same pixel of two planes still differs.
_SURROUND = 1.6  # The ratio of widths at which a difference of Gaussians is closest to their Laplacian.


def smooth(image: Source, sigma: Sigma, target: Source) -> None:
    # The filter would take the Z, Y and X of a stack for the three axes of a plane with channels or time points.
    widths = zip(image.axes or "", per_spatial_axis(image, sigma, "sigma", neutral=0), strict=True)
    if any(width for axis, width in widths if axis not in "ZYX"):
        raise ValueError(
            f"sigma={sigma} would blur across the channels or time points of an image with the axes {image.axes}. "
            f"Give one number, or one for each of {', '.join(space_axes(image))}."
        )
    filters.gaussian_smoothing(image, sigma, target)


def subtract_background(image: Source, radius: float, target: Source) -> None:
    radii = [radius if axis in "YX" else 0 for axis in image.axes or ""]

    def top_hat(values: Array) -> Array:
        opened = ball_extreme(np.fmax, ball_extreme(np.fmin, values, radii), radii)
        return np.subtract(values, opened, dtype=np.result_type(values, np.float32)).astype(np.float32, copy=False)

    map_blocks(top_hat, image, target, halo=[2 * int(each) for each in radii])


def label_objects(mask: Source, target: Source, connectivity: int | None, min_size: int) -> int:
    if min_size <= 1:
        segmentation.label(mask, target, connectivity=connectivity)
    else:
        with scratch(mask, "uint32") as unfiltered:
            segmentation.label(mask, unfiltered, connectivity=connectivity)
            segmentation.size_filter(unfiltered, target, min_size=min_size)
    return int(stats.max(target))


def split_touching(mask: Source, target: Source, min_distance: int) -> int:
    """Flood the mask from the peaks of its distance transform. A piece without a peak stays one object."""
    with ExitStack() as stack:
        distances, marks, groups, basins, rest = (
            stack.enter_context(scratch(mask, dtype)) for dtype in ("float32", "uint8", "uint32", "uint32", "uint32")
        )
        morphology.distance_transform(mask, distances, sampling=voxel_steps(mask))
        reach = _in_voxels(min_distance, mask)
        _mark_peaks(distances, reach, marks)
        segmentation.label(marks, groups, threshold=0)
        seeds = Combined(lambda ids, marks: ids * (marks == _PEAK), groups, marks, dtype="uint32")
        segmentation.watershed(
            _Depths(distances, "float64"), seeds, basins, halo=[2 * each for each in reach], mask=mask
        )
        segmentation.label(Combined(lambda inside, ids: (inside != 0) & (ids == 0), mask, basins, dtype=bool), rest)
        last = int(stats.max(basins))
        merged = Combined(lambda ids, more: np.where(more, more + last, ids), basins, rest, dtype="uint32")
        return segmentation.relabel_consecutive(merged, target)[1]


class _Depths(WrapperSource):
    """Negated distances without ties, which a watershed would settle by its blocks.

    A voxel's place in scan order goes into bits that are too fine for float32, and so changes no other comparison.
    """

    def _getitem(self, roi: Roi) -> Array:
        places = np.ravel_multi_index(np.ogrid[roi], self.shape) % _PLACES
        distances = np.minimum(self.source[roi], np.finfo(np.float32).max).astype(np.float64)
        return -(distances.view(np.int64) | places).view(np.float64)


def _mark_peaks(distances: Source, reach: Shape, target: Source) -> None:
    """Mark the peaks and what lies near them, so that equal peaks along a ridge join up into one seed."""
    near = tuple(each // 2 for each in reach)

    def find_peaks(values: Array) -> Array:
        inside = values > 0
        peaks = inside & (values == box_maximum(values, reach))
        return np.where(peaks, np.uint8(_PEAK), (inside & box_maximum(peaks, near)) * np.uint8(_NEAR_PEAK))

    map_blocks(find_peaks, distances, target, halo=np.add(reach, near).tolist())


def expand_labels(labels: Source, distance: float, target: Source) -> None:
    import bioimage_cpp

    steps = voxel_steps(labels)

    def expand(ids: Array) -> Array:
        if not ids.any():
            return ids
        gaps, nearest = bioimage_cpp.distance.distance_transform(ids == 0, sampling=steps, return_indices=True)
        return np.where(gaps <= np.float32(distance), ids[tuple(nearest)], ids)

    map_blocks(expand, labels, target, halo=[int(distance / step) + 1 for step in steps])


def filter_objects(labels: Source, target: Source, sizes: tuple[float, float], border_axes: str) -> int:
    """Keep the objects whose size lies within `sizes`, and that touch neither end of any of `border_axes`."""
    table = morphology.measure(labels)
    kept = table["area"].between(*sizes)
    for axis, size in zip(labels.axes or "", labels.shape, strict=True):
        if axis in border_axes:
            kept &= (table[f"bbox_min_{axis.lower()}"] > 0) & (table[f"bbox_max_{axis.lower()}"] < size)
    segmentation.relabel(labels, dict(zip(table["label"], table["label"].where(kept, 0), strict=True)), target)
    return int(kept.sum())


def detect_spots(image: Source, target: Source, sigma: Sigma, threshold: float, min_distance: int) -> int:
    """Give each spot's brightest pixel an id, in scan order."""
    widths = per_spatial_axis(image, sigma, "sigma", neutral=0)
    if not any(widths):
        raise ValueError(f"sigma must be above 0 along at least one axis; got {sigma}.")
    # What the two blurs leave of a Gaussian spot of width sigma and height 1.
    ndim = np.count_nonzero(widths)
    gain = 2 ** (-ndim / 2) - (1 + _SURROUND**2) ** (-ndim / 2)
    centre, surround = (FilterSource(image, "gaussian_smoothing", [k * w for w in widths]) for k in (1, _SURROUND))
    with scratch(image, "float32") as heights:
        copy(Combined(lambda near, far: (near - far) / gain, centre, surround, dtype="float32"), heights)
        # At a distance of 1, a spot that lies midway between two planes would be found in both.
        reach = [max(2, each) for each in _in_voxels(min_distance, image)]
        points = morphology.find_local_maxima(
            heights, min_distance=reach, threshold_abs=threshold, exclude_border=False
        )
    copy(_Points(points, image.shape), target)
    return len(points)


class _Points(Source):
    """A label image with one voxel for each point."""

    def __init__(self, points: Array, shape: Shape) -> None:
        super().__init__(shape, "uint32")
        self._axes = np.ascontiguousarray(points[np.lexsort(points.T[::-1])].T)

    def _getitem(self, roi: Roi) -> Array:
        first, last = self._axes[0].searchsorted([roi[0].start, roi[0].stop])
        labels = np.zeros(roi_shape(roi), self.dtype)
        local = self._axes[:, first:last].T - [part.start for part in roi]
        inside = ((local >= 0) & (local < labels.shape)).all(axis=1)
        labels[tuple(local[inside].T)] = first + 1 + np.flatnonzero(inside)
        return labels


def _in_voxels(length: float, source: Source) -> Shape:
    return tuple(max(1, round(length / step)) for step in voxel_steps(source))
