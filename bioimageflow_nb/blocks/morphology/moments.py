"""Per-object sums that are taken block by block and then merged."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement, pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from bioimageflow_nb.blocks.grouping import group, run_bounds
from bioimageflow_nb.blocks.segmentation.ids import as_wide_ids

type Floats = NDArray[np.float64]

_RUNS_PER_SLAB = 2**18


class _Owners:
    """Which object each piece belongs to. A piece is a run, or the part of an object that lies in one block."""

    def __init__(self, ids: NDArray[Any]) -> None:
        self.ids, self.index = group(ids)

    def sum(self, values: NDArray[Any]) -> Floats:
        return np.bincount(self.index, values, minlength=len(self.ids)).astype(np.float64, copy=False)

    def extreme(self, choose: np.ufunc, values: NDArray[Any]) -> NDArray[Any]:
        chosen = np.empty(len(self.ids), values.dtype)
        chosen[self.index] = values
        choose.at(chosen, self.index, values)
        return chosen


@dataclass(frozen=True)
class Shapes:
    """The extent and the moments of objects, which lie along the last axis of each array.

    Moments are taken about the corner `low` of an object's own bounding box. That makes them sums of small whole
    numbers, which floats add without rounding, so they do not depend on how the object was cut into blocks.
    """

    count: Floats
    low: NDArray[np.int64]
    high: NDArray[np.int64]
    first: Floats
    second: Floats  # One row for each pair of axes

    @classmethod
    def of_runs(cls, owners: _Owners, starts: Sequence[NDArray[np.intp]], lengths: NDArray[np.intp]) -> Self:
        along = len(starts) - 1
        low = np.stack([owners.extreme(np.minimum, start) for start in starts])
        ends = [start + (lengths if axis == along else 1) for axis, start in enumerate(starts)]
        high = np.stack([owners.extreme(np.maximum, end) for end in ends])
        count = lengths.astype(np.float64)
        centres = [(start - low[axis][owners.index]).astype(np.float64) for axis, start in enumerate(starts)]
        centres[along] += (count - 1) / 2
        first = [count * centre for centre in centres]
        second = np.stack([owners.sum(first[i] * centres[j]) for i, j in _axis_pairs(len(starts))])
        second[-1] += owners.sum(count * (count * count - 1) / 12)  # The spread of a run about its own centre
        return cls(owners.sum(count), low, high, np.stack([owners.sum(row) for row in first]), second)

    @classmethod
    def merged(cls, owners: _Owners, parts: Sequence[Self]) -> Self:
        pieces = _concatenate(parts)
        low = np.stack([owners.extreme(np.minimum, row) for row in pieces.low])
        high = np.stack([owners.extreme(np.maximum, row) for row in pieces.high])
        shift = pieces.low - low[:, owners.index]
        first = pieces.first + pieces.count * shift
        second = [
            owners.sum(row + shift[i] * pieces.first[j] + shift[j] * first[i])
            for row, (i, j) in zip(pieces.second, _axis_pairs(len(low)), strict=True)
        ]
        return cls(owners.sum(pieces.count), low, high, np.stack([owners.sum(row) for row in first]), np.stack(second))

    def centroids(self) -> Floats:
        return self.low + self.first / self.count

    def covariances(self) -> Floats:
        """One matrix for each object, along the first axis."""
        ndim = len(self.low)
        matrices = np.empty((len(self.count), ndim, ndim))
        for row, (i, j) in zip(self.second, _axis_pairs(ndim), strict=True):
            matrices[:, i, j] = matrices[:, j, i] = (row - self.first[i] * self.first[j] / self.count) / self.count
        return matrices


@dataclass(frozen=True)
class Intensities:
    """The values of one channel in each object. Squared deviations, unlike squares, stay accurate far from zero."""

    total: Floats
    squared_deviation: Floats
    lowest: Floats
    highest: Floats

    @classmethod
    def of_runs(cls, owners: _Owners, values: NDArray[Any], lengths: NDArray[np.intp], count: Floats) -> Self:
        """Sum up `values`, which holds the runs one after the other."""
        starts = np.cumsum(lengths) - lengths
        lowest = owners.extreme(np.minimum, np.minimum.reduceat(values, starts).astype(np.float64))
        highest = owners.extreme(np.maximum, np.maximum.reduceat(values, starts).astype(np.float64))
        floats = values.astype(np.float64)
        total = owners.sum(np.add.reduceat(floats, starts))
        floats -= np.repeat((total / count)[owners.index], lengths)
        floats *= floats
        return cls(total, owners.sum(np.add.reduceat(floats, starts)), lowest, highest)

    @classmethod
    def merged(cls, owners: _Owners, parts: Sequence[Self], piece_count: Floats, count: Floats) -> Self:
        pieces = _concatenate(parts)
        total = owners.sum(pieces.total)
        offset = pieces.total / piece_count - (total / count)[owners.index]
        return cls(
            total,
            owners.sum(pieces.squared_deviation + piece_count * offset**2),
            owners.extreme(np.minimum, pieces.lowest),
            owners.extreme(np.maximum, pieces.highest),
        )


@dataclass(frozen=True)
class Moments:
    """All that is needed to measure the objects `ids`, as far as they have been seen."""

    ids: NDArray[Any]
    shapes: Shapes
    channels: tuple[Intensities, ...]

    def __len__(self) -> int:
        return len(self.ids)

    @classmethod
    def of_block(cls, labels: NDArray[Any], channels: Sequence[NDArray[Any]], origin: Sequence[int]) -> Self:
        labels = np.ascontiguousarray(labels)
        bounds = run_bounds(labels)
        slabs = min(len(bounds) // _RUNS_PER_SLAB, len(labels))
        if slabs < 2:
            return cls._of_runs(labels, channels, origin, bounds)
        # Noise has as many runs as voxels, and each takes a hundred bytes to work on.
        del bounds
        spans = pairwise(len(labels) * slab // slabs for slab in range(slabs + 1))
        return cls.merged(
            [
                cls.of_block(labels[a:b], [channel[a:b] for channel in channels], (origin[0] + a, *origin[1:]))
                for a, b in spans
            ]
        )

    @classmethod
    @np.errstate(invalid="ignore")
    def _of_runs(
        cls,
        labels: NDArray[Any],
        channels: Sequence[NDArray[Any]],
        origin: Sequence[int],
        bounds: NDArray[np.intp],
    ) -> Self:
        ids = labels.reshape(-1)[bounds[:-1]]
        objects = np.flatnonzero(ids != 0)
        owners, starts = _Owners(as_wide_ids(ids[objects])), bounds[objects]
        lengths = bounds[1:][objects] - starts
        shapes = Shapes.of_runs(owners, _coordinates(starts, labels.shape, origin), lengths)
        inside = labels != 0 if channels else None
        intensities = (Intensities.of_runs(owners, channel[inside], lengths, shapes.count) for channel in channels)
        return cls(owners.ids, shapes, tuple(intensities))

    @classmethod
    @np.errstate(invalid="ignore")
    def merged(cls, parts: Sequence[Self]) -> Self:
        owners = _Owners(np.concatenate([part.ids for part in parts]))
        shapes = Shapes.merged(owners, [part.shapes for part in parts])
        piece_count = np.concatenate([part.shapes.count for part in parts])
        by_channel = zip(*(part.channels for part in parts), strict=True)
        intensities = (Intensities.merged(owners, pieces, piece_count, shapes.count) for pieces in by_channel)
        return cls(owners.ids, shapes, tuple(intensities))


def _axis_pairs(ndim: int) -> list[tuple[int, int]]:
    return list(combinations_with_replacement(range(ndim), 2))


def _coordinates(flat: NDArray[np.intp], shape: Sequence[int], origin: Sequence[int]) -> list[NDArray[np.intp]]:
    """As `np.unravel_index`, which is several times slower, shifted by `origin`."""
    coordinates = []
    for size, begin in zip(reversed(shape), reversed(origin), strict=True):
        outer = flat // size
        coordinates.append(flat - outer * size + begin)
        flat = outer
    return coordinates[::-1]


def _concatenate[Table: (Shapes, Intensities)](parts: Sequence[Table]) -> Table:
    columns = zip(*(vars(part).values() for part in parts), strict=True)
    return type(parts[0])(*(np.concatenate(column, axis=-1) for column in columns))
