"""Boxes of an array."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

type Array = NDArray[Any]
type Shape = tuple[int, ...]
type Roi = tuple[slice, ...]


def roi_shape(roi: Roi) -> Shape:
    return tuple(part.stop - part.start for part in roi)


def widen(roi: Roi, halo: Sequence[int], shape: Shape) -> Roi:
    """`roi` with its halo, as far as an array of `shape` goes."""
    parts = zip(roi, halo, shape, strict=True)
    return tuple(slice(max(0, part.start - margin), min(size, part.stop + margin)) for part, margin, size in parts)


def halves(roi: Roi, axis: int) -> list[Roi]:
    """`roi`, cut in two along `axis`."""
    start, stop = roi[axis].start, roi[axis].stop
    middle = (start + stop) // 2
    return [(*roi[:axis], half, *roi[axis + 1 :]) for half in (slice(start, middle), slice(middle, stop))]


def relative(roi: Roi, outer: Roi) -> Roi:
    """Where `roi` lies within `outer`."""
    return tuple(slice(part.start - base.start, part.stop - base.start) for part, base in zip(roi, outer, strict=True))
