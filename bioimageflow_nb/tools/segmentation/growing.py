"""Grow objects: straight outwards, or along the cheapest paths through an image (Jones, Carpenter and Golland, 2005).

A voxel's key is the cost of its cheapest path times the number of seeds, plus the rank of the seed at that path's
start. Costs are whole numbers, so sums are exact and a tie goes to the lowest id. Blocks lower their keys in turns,
until none changes, and so end with the keys of the whole image.
"""

import itertools
import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import bioimage_cpp
import numpy as np
from scipy import ndimage, sparse
from scipy.sparse import csgraph

from bioimageflow_nb.authoring import calibration, fill, scratch, voxel_steps
from bioimageflow_nb.blocks import copy, map_blocks, stats
from bioimageflow_nb.kernels.regions import Array, Roi, relative, widen
from bioimageflow_nb.sources import CombinedSource, Source, SourceSpec, ThresholdSource, WrapperSource, as_source

_PIXEL_COST = 64  # Of a step along X at an even brightness.
_HIGHEST_COST = 2**16
_WHOLE_VOXELS = 2**21
_MOST_VOXELS = {2: 2**21, 3: 1_250_000}  # With their halo. Each takes up to 350 bytes.
_HALO = {2: 64, 3: 12}  # By the number of axes. A wider one takes fewer turns, and more memory.


def expand(labels: Source, target: Source, distance: float, steps: tuple[float, ...]) -> Source:
    """Give each voxel within `distance` of an object to the nearest."""

    def expand_labels(ids: Array) -> Array:
        if not ids.any():
            return ids
        gaps, nearest = bioimage_cpp.distance.distance_transform(ids == 0, sampling=steps, return_indices=True)
        return np.where(gaps <= np.float32(distance), ids[tuple(nearest)], ids)

    return map_blocks(expand_labels, labels, target, halo=[int(distance / step) + 1 for step in steps])


def grow_cells(
    seeds: Source, image: Source, mask: Source | None, target: Source, max_distance: float | None, regularity: float
) -> Source:
    steps = voxel_steps(seeds if calibration(seeds, image) == seeds.pixel_size else image)
    if not len(ids := np.setdiff1d(stats.unique(seeds), np.zeros(1, seeds.dtype))):
        return copy(seeds, target)
    with ExitStack() as stack:
        smooth = copy(_Smoothed(image, "float32"), stack.enter_context(scratch(image, "float32")))
        allowed = [mask or ThresholdSource(smooth, stats.threshold(smooth, "li"))]
        if max_distance is not None:
            allowed.append(expand(seeds, stack.enter_context(scratch(seeds, seeds.dtype)), max_distance, steps))

        def first_keys(own: Array, *masks: Array) -> Array:
            keys = np.where(np.all(masks, axis=0), np.inf, np.nan)  # Not yet reached, and out of bounds.
            keys[own != 0] = ids.searchsorted(own[own != 0])
            return keys

        def ids_of(keys: Array) -> Array:
            found, reached = np.zeros(keys.shape, ids.dtype), np.isfinite(keys)
            found[reached] = ids[keys[reached].astype(np.int64) % len(ids)]
            return found

        start = CombinedSource(first_keys, seeds, *allowed, dtype="float64")
        gain = _PIXEL_COST / (regularity * _contrast(smooth, start))
        with _settled(start, smooth, steps, gain, len(ids)) as keys:
            return copy(CombinedSource(ids_of, keys, dtype=ids.dtype), target)


class _Smoothed(WrapperSource):
    """Each plane under a binomial filter, whose sums are the same to the last bit in any block."""

    def _getitem(self, roi: Roi) -> Array:
        outer = widen(roi, [0] * (self.ndim - 2) + [1, 1], self.shape)
        values = self.source[outer].astype(self.dtype)
        for axis in -2, -1:
            values = ndimage.correlate1d(values, [0.25, 0.5, 0.25], axis, mode="nearest")
        return np.where(np.isfinite(values), values, np.nan)[relative(roi, outer)]


def _contrast(image: Source, keys: Source) -> float:
    """The range of the image within bounds, without its outliers."""
    inside = CombinedSource(lambda values, keys: np.where(np.isnan(keys), np.nan, values), image, keys, dtype="float32")
    low, high, least, most = stats.percentile(inside, [1, 99, 0, 100], ignore_nan=True)
    return float(high - low or most - least or 1)


@contextmanager
def _settled(keys: Source, image: Source, steps: tuple[float, ...], gain: float, seeds: int) -> Iterator[Source]:
    """The keys once no path can lower them."""
    if keys.size <= _WHOLE_VOXELS:
        yield as_source(_lowered(keys[...], image[...], steps, gain, seeds))
        return
    with ExitStack() as held:
        has_changed = True
        while has_changed:
            with held.pop_all():  # The keys of the turn before.
                lower = held.enter_context(scratch(keys, "float64"))
                fill(lower, _Lowered(keys, image, steps, gain, seeds), voxels_read_for_each=4)
                has_changed = bool(stats.max(CombinedSource(np.less, lower, keys, dtype=bool)))
            keys = lower
        yield keys


class _Lowered(WrapperSource):
    """One turn. Its values depend on the region that is read, but those that all turns end with do not."""

    def __init__(self, source: Source, image: Source, steps: tuple[float, ...], gain: float, seeds: int) -> None:
        super().__init__(source)
        self._image, self._costs = image, (steps, gain, seeds)

    def to_spec(self) -> SourceSpec:
        return Source.to_spec(self)

    def _getitem(self, roi: Roi) -> Array:
        outer = widen(roi, [math.ceil(_HALO[self.ndim] / step) for step in self._costs[0]], self.shape)
        sides = [part.stop - part.start for part in roi]
        if math.prod(part.stop - part.start for part in outer) > _MOST_VOXELS[self.ndim] and max(sides) > 16:
            axis = sides.index(max(sides))  # A block holds whole chunks, which may be too much at once.
            ends = roi[axis].start, roi[axis].start + sides[axis] // 2, roi[axis].stop
            halves = [(*roi[:axis], slice(*each), *roi[axis + 1 :]) for each in itertools.pairwise(ends)]
            return np.concatenate([self._getitem(half) for half in halves], axis)
        return _lowered(self.source[outer], self._image[outer], *self._costs)[relative(roi, outer)]


def _lowered(keys: Array, image: Array, steps: tuple[float, ...], gain: float, seeds: int) -> Array:
    """Dijkstra's algorithm, from a root whose edge to each voxel is the best key that its neighbours offer."""
    # A wall around the array lets a step to a neighbour be one addition to a flat index.
    walled, values = np.pad(keys, 1, constant_values=np.nan), np.pad(image, 1).ravel()
    flat = walled.ravel()
    free = np.flatnonzero(flat >= seeds)
    moves = [move for move in itertools.product((-1, 0, 1), repeat=keys.ndim) if 0 < np.count_nonzero(move) <= 2]
    root, own = len(free), np.arange(len(free), dtype=np.int32)
    nodes = np.full(flat.size, root, np.int32)  # An edge back to the root is never taken.
    nodes[free] = own
    edges = root * len(moves)  # The root's come after these.
    costs, ends = np.empty(edges + root), np.empty(edges + root, np.int32)
    here, best = values[free].astype(np.float64), flat[free]
    for number, move in enumerate(moves):
        there = free + np.dot(move, walled.strides) // walled.itemsize
        change = np.nan_to_num((values[there] - here) * gain, copy=False)  # Beside NaN, only the distance counts.
        length = _PIXEL_COST * math.hypot(*np.multiply(move, steps))
        cost = np.ceil(np.sqrt(np.minimum(change**2, _HIGHEST_COST**2) + length**2)) * seeds
        costs[number : edges : len(moves)], ends[number : edges : len(moves)] = cost, nodes[there]
        np.fmin(best, flat[there] + cost, out=best)
    if not (is_lower := best < flat[free]).any():
        return keys
    last = edges + np.count_nonzero(is_lower)
    costs[edges:last], ends[edges:last] = best[is_lower], own[is_lower]
    rows = np.append(np.arange(0, edges + 1, len(moves)), last).astype(np.int32)
    graph = sparse.csr_array((costs[:last], ends[:last], rows), (root + 1, root + 1))
    flat[free] = np.minimum(best, csgraph.dijkstra(graph, indices=root, min_only=True)[:root])
    return walled[(slice(1, -1),) * keys.ndim]
