"""Label images as runs along the last axis. Objects are mostly long runs, so there are far fewer runs than voxels."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from bioimageflow_nb.blocks.grouping import run_bounds
from bioimageflow_nb.kernels.regions import Array, Shape


@dataclass(frozen=True)
class Runs:
    """The stretches of equal, non-zero values in the rows of an array, in scan order.

    Attributes:
        shape: The shape of the array.
        starts: The flat index of each run's first voxel.
        stops: The flat index just after its last voxel.
        values: Its value.

    >>> runs = Runs.encode(np.array([[0, 7, 7], [7, 0, 2]]))
    >>> runs.starts, runs.stops, runs.values
    (array([1, 3, 5]), array([3, 4, 6]), array([7, 7, 2]))
    """

    shape: Shape
    starts: Array
    stops: Array
    values: Array

    @classmethod
    def encode(cls, array: Array) -> Self:
        array = np.ascontiguousarray(array)
        bounds = run_bounds(array)
        values = array.ravel()[bounds[:-1]]
        kept = np.flatnonzero(values)
        return cls(array.shape, bounds[kept], bounds[kept + 1], values[kept])

    def decode(self) -> Array:
        bounds = np.zeros(2 * len(self.values) + 2, np.intp)
        bounds[1:-1:2], bounds[2:-1:2], bounds[-1] = self.starts, self.stops, math.prod(self.shape)
        values = np.zeros(len(bounds) - 1, self.values.dtype)
        values[1::2] = self.values
        return np.repeat(values, np.diff(bounds)).reshape(self.shape)

    def voxels(self) -> Array:
        """The flat index of each voxel, run after run."""
        lengths = self.stops - self.starts
        return np.repeat(self.stops - np.cumsum(lengths), lengths) + np.arange(lengths.sum())

    def values_at(self, voxels: Array) -> Array:
        """The value at each of these flat indices, all of which lie in runs."""
        return self.values[np.searchsorted(self.stops, voxels, side="right")]

    def with_values(self, values: Array) -> Self:
        return type(self)(self.shape, self.starts, self.stops, values)

    def __getitem__(self, chosen: Array) -> Self:
        return type(self)(self.shape, self.starts[chosen], self.stops[chosen], self.values[chosen])

    def placed(self, origin: Sequence[int], shape: Shape) -> Self:
        """The same runs in a larger array of `shape`, in which this one begins at `origin`."""
        rows = np.ix_(*(np.arange(start, start + size) for start, size in zip(origin[:-1], self.shape, strict=False)))
        new_row_starts = np.ravel(np.ravel_multi_index((*rows, origin[-1]), shape))
        width = self.shape[-1]
        shifts = (new_row_starts - np.arange(len(new_row_starts)) * width)[self.starts // width]
        return type(self)(shape, self.starts + shifts, self.stops + shifts, self.values)

    def touching(self, connectivity: int) -> Iterator[tuple[Array, Array]]:
        """The indices of each two runs of one value that are neighbours, in several batches."""
        if not len(self.values):
            return
        # With a margin after each axis, a step over the edge of the array meets no run.
        *outer, width = self.shape
        roomy = self.placed((0,) * len(self.shape), (*(size + (size > 1) for size in outer), width + 1))
        end_to_end = np.flatnonzero(roomy.stops[:-1] == roomy.starts[1:])
        batches = (roomy._overlapping(shift, reach) for shift, reach in _later_rows(roomy.shape, connectivity))
        for first, second in itertools.chain([(end_to_end, end_to_end + 1)], batches):
            if self.values.dtype == bool:
                yield first, second
            else:
                equal = self.values[first] == self.values[second]
                yield first[equal], second[equal]

    def _overlapping(self, shift: int, reach: int) -> tuple[Array, Array]:
        """Each run, moved by `shift` and lengthened by `reach` at both ends, paired with those that it then meets."""
        begin = np.searchsorted(self.stops, self.starts + (shift - reach), side="right")
        limits = self.stops + (shift + reach)
        starts = np.append(self.starts, [np.iinfo(np.intp).max] * 2)
        # Most runs meet one other at most, which takes no second search to tell.
        counts = (starts[begin] < limits).astype(np.intp)
        several = np.flatnonzero(starts[1:][begin] < limits)
        counts[several] = np.searchsorted(self.starts, limits[several]) - begin[several]
        moved = np.repeat(np.arange(len(counts)), counts)
        return moved, (begin + counts - np.cumsum(counts))[moved] + np.arange(len(moved))


def _later_rows(shape: Shape, connectivity: int) -> Iterator[tuple[int, int]]:
    """The flat distance to each neighbouring row that comes later, and 1 if a step there may also be diagonal."""
    strides = [math.prod(shape[axis + 1 :]) for axis, size in enumerate(shape[:-1]) if size > 1]
    for steps in itertools.product((-1, 0, 1), repeat=len(strides)):
        shift = sum(step * stride for step, stride in zip(steps, strides, strict=True))
        axes_crossed = len(steps) - steps.count(0)
        if shift > 0 and axes_crossed <= connectivity:
            yield shift, int(axes_crossed < connectivity)
