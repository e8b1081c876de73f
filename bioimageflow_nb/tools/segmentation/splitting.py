"""Cut the objects of a mask apart at their waists."""

from contextlib import ExitStack

import numpy as np

from bioimageflow_nb.authoring import in_voxels, scratch, voxel_steps
from bioimageflow_nb.blocks import map_blocks, morphology, segmentation, stats
from bioimageflow_nb.kernels.extremes import box_maximum
from bioimageflow_nb.kernels.regions import Array, Roi, Shape
from bioimageflow_nb.sources import CombinedSource, Source, WrapperSource

_NEAR_PEAK, _PEAK = 1, 2
_PLACES = 2**29 - 3  # A prime, so that in a larger image the same pixel of two planes still differs.


def split_touching(mask: Source, target: Source, min_distance: float) -> int:
    """Flood the mask from the peaks of its distance transform. A piece without a peak stays one object."""
    with ExitStack() as stack:
        distances, marks, groups, basins, rest = (
            stack.enter_context(scratch(mask, dtype)) for dtype in ("float32", "uint8", "uint32", "uint32", "uint32")
        )
        morphology.distance_transform(mask, distances, sampling=voxel_steps(mask))
        reach = in_voxels(min_distance, mask)
        _mark_peaks(distances, reach, marks)
        segmentation.label(marks, groups, threshold=0)
        seeds = CombinedSource(lambda ids, marks: ids * (marks == _PEAK), groups, marks, dtype="uint32")
        segmentation.watershed(
            _Depths(distances, "float64"), seeds, basins, halo=[2 * each for each in reach], mask=mask
        )
        segmentation.label(
            CombinedSource(lambda inside, ids: (inside != 0) & (ids == 0), mask, basins, dtype=bool), rest
        )
        last = int(stats.max(basins))
        merged = CombinedSource(lambda ids, more: np.where(more, more + last, ids), basins, rest, dtype="uint32")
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
