"""The pixels of many objects as one list, so that each step of a feature is taken for all of them at once."""

import itertools
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bioimageflow_nb.blocks.grouping import group
from bioimageflow_nb.blocks.segmentation.ids import as_wide_ids

type Floats = NDArray[np.float64]
type Integers = NDArray[np.intp]
type Flags = NDArray[np.bool_]
type Offset = tuple[int, ...]
type Columns = dict[str, NDArray[Any]]

BEYOND = -1  # The number of a pixel outside the image

_BATCH_PIXELS = 2**16  # The arrays of a batch stay in the processor's cache.
_LEAST_PIXELS = 128  # Histograms and hulls take room even for the smallest object.


class Region:
    """A part of a label image that holds the objects `ids` whole, with the pixels next to them.

    Attributes:
        numbers: The objects numbered from 1, in a frame that is `reach` wide, so that no step leaves the array.
        places: The flat positions in `numbers` of the pixels of `ids`, object by object and in scan order.
        pixels: The same positions in the image without its frame.
        rank: For each of those positions, where it is in `places`.
    """

    def __init__(self, labels: NDArray[Any], ids: NDArray[Any], reach: Sequence[int]) -> None:
        pixels = np.flatnonzero(labels != 0)
        present, numbers = group(as_wide_ids(labels.reshape(-1)[pixels]))
        self.reach = np.minimum(reach, labels.shape)
        self.numbers = np.pad(
            np.zeros(labels.shape, np.int32), [(side, side) for side in self.reach], constant_values=BEYOND
        )
        places = np.flatnonzero(self.numbers == 0)[pixels]
        self.numbers.reshape(-1)[places] = numbers + 1
        is_wanted = np.isin(present, ids)
        wanted = np.flatnonzero(is_wanted[numbers])
        order = wanted[np.argsort(numbers[wanted], kind="stable")]
        self.places, self.pixels = places[order], pixels[order]
        self.bounds = np.append(0, np.cumsum(np.bincount(numbers)[is_wanted]))
        self.rank = np.zeros(self.numbers.size, np.int32)
        self.rank[self.places] = np.arange(len(order))

    def batches(self, steps: Floats) -> Iterator["Objects"]:
        load = np.cumsum(np.maximum(np.diff(self.bounds), _LEAST_PIXELS)) // _BATCH_PIXELS
        for first, last in itertools.pairwise([*starts_of(load), len(load)]):
            yield Objects(self, self.bounds[first : last + 1], steps)


class Objects:
    """Some objects of a region. An array has a value either for each object or for each of their pixels.

    Positions count from the corner of an object's own box, so no value depends on where the region was cut.

    Attributes:
        steps: The length of a pixel along each axis, in pixels along X, which is the unit of all lengths here.
        starts: Where each object's pixels begin.
        sizes: How many it has.
        owner: For each pixel, the position of its object.
    """

    def __init__(self, region: Region, bounds: Integers, steps: Floats) -> None:
        self._region, self._first, self.steps, self.ndim = region, bounds[0], steps, len(steps)
        self._places, self.pixels = region.places[bounds[0] : bounds[-1]], region.pixels[bounds[0] : bounds[-1]]
        self.starts, self.sizes = bounds[:-1] - bounds[0], np.diff(bounds)
        self.owner = self.spread(np.arange(len(self)))
        self._continues: dict[Offset, Flags] = {}
        self._strides: dict[Offset, int] = {}
        self.number = self.number_at((0,) * self.ndim)

    def __len__(self) -> int:
        return len(self.sizes)

    def spread(self, values: NDArray[Any]) -> NDArray[Any]:
        """Each object's value at each of its pixels."""
        return np.repeat(values, self.sizes, axis=-1)

    def sum(self, values: NDArray[Any]) -> NDArray[Any]:
        return np.add.reduceat(values, self.starts, axis=-1)

    def mean(self, values: NDArray[Any]) -> Floats:
        return self.sum(values) / self.sizes

    def max(self, values: NDArray[Any]) -> NDArray[Any]:
        return np.maximum.reduceat(values, self.starts, axis=-1)

    def min(self, values: NDArray[Any]) -> NDArray[Any]:
        return np.minimum.reduceat(values, self.starts, axis=-1)

    def centred(self, values: Floats) -> Floats:
        """The values less their object's mean. Those of a constant object are exactly 0."""
        shifted = values - self.spread(values[..., self.starts])
        return shifted - self.spread(self.mean(shifted))

    def sorted(self, values: Floats) -> Floats:
        ordered = values.copy()
        for start, stop in itertools.pairwise([*self.starts.tolist(), None]):
            ordered[start:stop].sort()  # Many short sorts take a tenth of the time of one by two keys.
        return ordered

    def number_at(self, offset: Offset, pixels: Integers | slice = slice(None)) -> NDArray[np.int32]:
        """What lies at this offset from each pixel: an object's number, 0 or `BEYOND`."""
        return self._region.numbers.reshape(-1).take(self._places[pixels] + self._stride(offset))

    def continues(self, offset: Offset) -> Flags:
        """Whether the pixel at this offset from each belongs to the same object."""
        if offset not in self._continues:
            self._continues[offset] = self.number_at(offset) == self.number
        return self._continues[offset]

    def pairs(self, offset: Offset, among: Integers | None = None) -> tuple[Integers, Integers]:
        """The pixels from which the object continues at this offset, and the pixels that lie there."""
        continues = self.continues(offset)
        first = np.flatnonzero(continues) if among is None else among[continues[among]]
        return first, self._region.rank.take(self._places[first] + self._stride(offset)) - self._first

    def at_rim(self, offsets: Sequence[Offset]) -> Flags:
        """Whether one of the pixels at these offsets is not the object's."""
        return ~np.logical_and.reduce([self.continues(offset) for offset in offsets])

    def _stride(self, offset: Offset) -> int:
        if offset not in self._strides:
            numbers, reach = self._region.numbers, self._region.reach  # A step longer than the image ends in the frame.
            self._strides[offset] = int(np.clip(offset, -reach, reach) @ numbers.strides) // numbers.itemsize
        return self._strides[offset]

    @cached_property
    def indices(self) -> Integers:
        """Those of each pixel in its object's box, with a row for each axis."""
        indices = np.array(np.unravel_index(self._places, self._region.numbers.shape))
        return indices - self.spread(self.min(indices))

    @cached_property
    def box_shapes(self) -> Integers:
        return self.max(self.indices) + 1

    @cached_property
    def from_centroid(self) -> Floats:
        return (self.indices - self.spread(self.mean(self.indices))) * self.steps[:, None]

    @cached_property
    def depth(self) -> Floats:
        """The distance from each pixel to the nearest that is not its object's."""
        import bioimage_cpp

        shapes, places = self.box_shapes + 2, np.zeros(len(self.owner), np.intp)
        for sides, indices in zip(shapes, self.indices, strict=True):
            places = places * self.spread(sides) + indices + 1
        depth, steps = np.empty(len(places)), self.steps.tolist()
        for shape, start, size in zip(shapes.T.tolist(), self.starts.tolist(), self.sizes.tolist(), strict=True):
            box, own = np.zeros(shape, bool), places[start : start + size]  # Objects that touch need a box each.
            box.put(own, True)
            depth[start : start + size] = bioimage_cpp.distance.distance_transform(box, steps).take(own)
        return depth


def around(ndim: int) -> list[Offset]:
    """The offsets of the 8 or 26 pixels around one, in scan order."""
    return [offset for offset in itertools.product((-1, 0, 1), repeat=ndim) if any(offset)]


def faces(ndim: int) -> list[Offset]:
    """The offsets of the 4 or 6 pixels that share a side with one."""
    return [offset for offset in around(ndim) if sum(map(abs, offset)) == 1]


def starts_of(keys: NDArray[Any]) -> Integers:
    """Where each stretch of equal keys begins.

    >>> starts_of(np.array([4, 4, 9, 4]))
    array([0, 2, 3])
    """
    is_start = np.ones(len(keys), bool)
    np.not_equal(keys[1:], keys[:-1], out=is_start[1:])
    return np.flatnonzero(is_start)


def first_highest(values: Floats, starts: Integers) -> Integers:
    """The position of the first highest value in each stretch."""
    highest = np.repeat(np.maximum.reduceat(values, starts), np.diff(starts, append=len(values)))
    found = np.flatnonzero(values == highest)
    return found[np.searchsorted(found, starts)]


def ratio(above: NDArray[Any] | float, below: NDArray[Any]) -> Floats:
    """NaN where `below` is 0."""
    return above / np.where(below == 0, np.nan, below)
