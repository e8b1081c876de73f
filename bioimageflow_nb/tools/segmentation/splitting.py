"""Cut the objects of a mask apart at their waists.

A large mask goes block by block. One that fits in memory gets the same labels with less work: empty stretches are left
out, and only the pieces with several seeds are flooded.
"""

import math
from contextlib import ExitStack
from functools import partial

import numpy as np

from bioimageflow_nb.authoring import in_voxels, scratch, spread_options, voxel_steps
from bioimageflow_nb.blocks import map_blocks, morphology, segmentation, stats
from bioimageflow_nb.blocks.segmentation.ids import number_objects
from bioimageflow_nb.blocks.segmentation.labelling import find_pieces
from bioimageflow_nb.blocks.segmentation.runs import Runs
from bioimageflow_nb.kernels.extremes import box_maximum
from bioimageflow_nb.kernels.regions import Array, Roi, Shape
from bioimageflow_nb.sources import CombinedSource, Source, WrapperSource

IN_MEMORY_VOXELS = 2**22
_NEAR_PEAK, _PEAK = 1, 2
_PIECES_ON_A_SHELF = 8  # At least. The last one may stick out.
_PLACES = 2**29 - 3  # A prime, so that in a larger image the same pixel of two planes still differs.


def split_touching(mask: Source, target: Source, min_distance: float) -> int:
    """Flood the mask from the peaks of its distance transform. A piece without a peak stays one object."""
    steps, reach = voxel_steps(mask), in_voxels(min_distance, mask)
    if mask.size > IN_MEMORY_VOXELS or spread_options():
        return _split_blocks(mask, target, steps, reach)
    inside = mask[...] != 0
    labels, count = np.zeros(mask.shape, np.uint32), 0
    if inside.any():
        packed = _without_empty_stretches(inside, reach)
        found, count = _split_array(packed, morphology.distance_transform(packed, sampling=steps), reach)
        if packed.shape == inside.shape:
            labels = found
        else:
            labels[inside] = found[packed]
    target[...] = labels
    return count


def _split_blocks(mask: Source, target: Source, steps: tuple[float, ...], reach: Shape) -> int:
    with ExitStack() as stack:
        distances, marks, groups, basins, rest = (
            stack.enter_context(scratch(mask, dtype)) for dtype in ("float32", "uint8", "uint32", "uint32", "uint32")
        )
        morphology.distance_transform(mask, distances, sampling=steps)
        map_blocks(partial(_marks, reach=reach), distances, marks, halo=[each + each // 2 for each in reach])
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


def _without_empty_stretches(inside: Array, reach: Shape) -> Array:
    """Drop empty rows, columns and planes, but keep so many that what was out of `reach` stays so."""
    for axis, radius in enumerate(reach):
        others = tuple(other for other in range(inside.ndim) if other != axis)
        if not (kept := box_maximum(inside.any(others), (radius // 2 + 1,))).all():
            inside = inside.compress(kept, axis)
    return inside


def _split_array(inside: Array, distances: Array, reach: Shape) -> tuple[Array, int]:
    marks, pieces = _marks(distances, reach), find_pieces(inside, connectivity=1)
    peaks = np.flatnonzero(marks == _PEAK)
    groups, seeds = np.unique(find_pieces(marks != 0, inside.ndim).values_at(peaks), return_inverse=True)
    seeds = (seeds + 1).astype(np.uint32)

    owners, seed_of_piece = pieces.values_at(peaks), np.zeros(pieces.values.max() + 1, np.uint32)
    seed_of_piece[owners] = seeds
    ids = seed_of_piece[pieces.values]
    rest = pieces.with_values(ids == 0)[ids == 0]
    ids[ids == 0] = len(groups) + number_objects(len(rest.values), rest.touching(inside.ndim))
    labels = pieces.with_values(ids).decode()

    contested = pieces[np.isin(pieces.values, owners[seed_of_piece[owners] != seeds])]
    if len(contested.values):
        markers = np.zeros(inside.size, np.uint32)
        markers[peaks], voxels = seeds, contested.voxels()
        labels.put(voxels, _flood(contested, _depths(distances.take(voxels), voxels), markers[voxels]))
    return labels, max(len(groups), int(ids.max()))


def _flood(pieces: Runs, depths: Array, seeds: Array) -> Array:
    """The label of each voxel of the pieces, given its depth and its seed or 0."""
    shelved = _on_shelves(pieces)
    places = shelved.voxels()

    def spread(values: Array) -> Array:
        array = np.zeros(shelved.shape, values.dtype)
        array.put(places, values)
        return array

    inside = spread(np.ones(len(places), bool))
    return segmentation.watershed(spread(depths), spread(seeds), mask=inside).take(places)


def _on_shelves(pieces: Runs) -> Runs:
    """The same runs in a smaller array, with the pieces side by side on shelves, in the order of their heights."""
    ids, owners = np.unique(pieces.values, return_inverse=True)
    starts, lengths = np.array(np.unravel_index(pieces.starts, pieces.shape)), pieces.stops - pieces.starts
    sizes = np.zeros((len(starts), len(ids)), np.intp)  # Of each piece's box, with an empty line after it.
    for axis, along in enumerate(starts):
        lows = np.full(len(ids), along.max())
        np.minimum.at(lows, owners, along)
        along -= lows[owners]
        np.maximum.at(sizes[axis], owners, along + (lengths if axis == len(starts) - 1 else 1) + 1)
    order, ends = np.argsort(sizes[0]), np.zeros(len(ids), np.intp)
    ends[order] = np.cumsum(sizes[-1][order])
    shelves, lefts = np.divmod(ends - sizes[-1], _PIECES_ON_A_SHELF * sizes[-1].max())
    heights = np.zeros(shelves.max() + 1, np.intp)
    np.maximum.at(heights, shelves, sizes[0])
    starts[0] += (np.cumsum(heights) - heights)[shelves][owners]
    starts[-1] += lefts[owners]
    shape = (int(heights.sum()), *sizes[1:-1].max(axis=1).tolist(), int((lefts + sizes[-1]).max()))
    if math.prod(shape) >= math.prod(pieces.shape):
        return pieces
    flat = np.ravel_multi_index(tuple(starts), shape)
    return Runs(shape, flat, flat + lengths, pieces.values)


def _marks(distances: Array, reach: Shape) -> Array:
    """Mark the peaks and what lies near them, so that equal peaks along a ridge join up into one seed."""
    inside = distances > 0
    peaks = inside & (distances == box_maximum(distances, reach))
    near = inside & box_maximum(peaks, tuple(each // 2 for each in reach))
    return near * np.uint8(_NEAR_PEAK) + peaks * np.uint8(_PEAK - _NEAR_PEAK)


def _depths(distances: Array, places: Array) -> Array:
    """Negated distances without ties, which a watershed would settle by its blocks.

    A voxel's place in scan order goes into bits that are too fine for float32, and so changes no other comparison.
    """
    finite = np.minimum(distances, np.finfo(np.float32).max).astype(np.float64)
    return -(finite.view(np.int64) | places % _PLACES).view(np.float64)


class _Depths(WrapperSource):
    def _getitem(self, roi: Roi) -> Array:
        return _depths(self.source[roi], np.ravel_multi_index(np.ogrid[roi], self.shape))
