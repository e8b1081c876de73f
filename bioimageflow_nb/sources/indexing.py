"""NumPy's basic indexing, reduced to reads of plain boxes."""

import math
import operator
from collections.abc import Callable, Sequence
from types import EllipsisType
from typing import Any, SupportsIndex

import numpy as np

from bioimageflow_nb.kernels.regions import Array, Roi, Shape, roi_shape

type AxisIndex = SupportsIndex | slice | EllipsisType
type Index = AxisIndex | tuple[AxisIndex, ...]

_MAX_GATHERED_BOX = 2**24


def normalize_index(index: Index, shape: Shape) -> list[int | range]:
    """Spell out `index` as one in-bounds position or range for each axis.

    >>> normalize_index((-1, ..., slice(2, 99)), (4, 5, 6))
    [3, range(0, 5), range(2, 6)]
    """
    items = list(index) if isinstance(index, tuple) else [index]
    gap = next((axis for axis, item in enumerate(items) if item is Ellipsis), len(items))
    del items[gap : gap + 1]
    if len(items) > len(shape):
        raise IndexError(f"Too many indices for a source of shape {shape}: {index!r}.")
    items[gap:gap] = [slice(None)] * (len(shape) - len(items))
    return [
        range(*item.indices(size)) if isinstance(item, slice) else _position(item, axis, size)
        for axis, (item, size) in enumerate(zip(items, shape, strict=True))
    ]


def _position(item: Any, axis: int, size: int) -> int:
    if isinstance(item, bool) or not isinstance(item, int | np.integer):
        raise IndexError(
            f"A source takes integers, slices and one '...' as indices; got {type(item).__name__}. "
            "Read a region first, then index the array: source[0:100][index]."
        )
    if not -size <= item < size:
        raise IndexError(f"Index {item} is out of bounds for axis {axis} of size {size}.")
    return operator.index(item) % size


def as_ranges(selection: Sequence[int | range]) -> list[range]:
    return [item if isinstance(item, range) else range(item, item + 1) for item in selection]


def selected_shape(selection: Sequence[int | range]) -> Shape:
    return tuple(len(item) for item in selection if isinstance(item, range))


def is_box(ranges: Sequence[range]) -> bool:
    return all(span.step == 1 for span in ranges)


def to_box(ranges: Sequence[range]) -> Roi:
    return tuple(slice(span.start, span.stop) for span in ranges)


def gather(read: Callable[[Roi], Array], positions: Sequence[Array]) -> Array:
    """Read the grid of `positions` (one monotonic array per axis), never holding more than a bounded box."""
    box = tuple(slice(int(along.min()), int(along.max()) + 1) for along in positions)
    extents = roi_shape(box)
    if math.prod(extents) > _MAX_GATHERED_BOX:
        axis = extents.index(max(extents))
        halves = np.array_split(positions[axis], 2)
        parts = [gather(read, [*positions[:axis], half, *positions[axis + 1 :]]) for half in halves]
        return np.concatenate(parts, axis=axis)
    values = read(box)
    for axis, along in enumerate(positions):
        values = values.take(along - box[axis].start, axis=axis)
    return values
