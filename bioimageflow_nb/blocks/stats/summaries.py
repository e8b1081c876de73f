"""Extremes, mean and standard deviation. A NaN makes the result NaN, unless `ignore_nan`."""

import functools
import math
from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple, Self, Unpack

import numpy as np

from bioimageflow_nb.blocks.operation import operation
from bioimageflow_nb.blocks.options import RunOptions
from bioimageflow_nb.blocks.stats.values import Values, pieces
from bioimageflow_nb.kernels.regions import Array
from bioimageflow_nb.sources import SourceLike

_ONES = np.ones(2**8)  # NumPy lets other threads run only beside over 500 dot products: those of one piece.
_MOST_CANCELLATION = 2**10  # Costs 3 of the 16 digits at most, and spares two passes over the values.


@operation
def min(input: SourceLike, *, ignore_nan: bool = False, **options: Unpack[RunOptions]) -> float:
    """The smallest value. For integers it is an exact `int`."""
    return Values(input, "min", options, "nan" if ignore_nan else None).reduce(np.min, np.minimum).item()


@operation
def max(input: SourceLike, *, ignore_nan: bool = False, **options: Unpack[RunOptions]) -> float:
    """The largest value. For integers it is an exact `int`.

    >>> max(np.array([3, 9, 4]), mask=np.array([True, False, True]))
    4
    """
    return Values(input, "max", options, "nan" if ignore_nan else None).reduce(np.max, np.maximum).item()


@operation
def min_and_max(input: SourceLike, *, ignore_nan: bool = False, **options: Unpack[RunOptions]) -> tuple[float, float]:
    """The smallest and the largest value, in one pass."""
    low, high = Values(input, "min_and_max", options, "nan" if ignore_nan else None).extremes()
    return low.item(), high.item()


@operation
def mean(input: SourceLike, *, ignore_nan: bool = False, **options: Unpack[RunOptions]) -> float:
    """The arithmetic mean."""
    return float(moments(Values(input, "mean", options, "nan" if ignore_nan else None)).mean)


@operation
def std(input: SourceLike, *, ignore_nan: bool = False, **options: Unpack[RunOptions]) -> float:
    """The standard deviation of the population, as `numpy.std` gives it."""
    return moments(Values(input, "std", options, "nan" if ignore_nan else None)).std


@operation
def mean_and_std(input: SourceLike, *, ignore_nan: bool = False, **options: Unpack[RunOptions]) -> tuple[float, float]:
    """The mean and the standard deviation, in one pass.

    >>> mean_and_std(np.array([1, 1, np.nan, 5, 5]), ignore_nan=True, block_shape=(2,))
    (3.0, 2.0)
    """
    found = moments(Values(input, "mean_and_std", options, "nan" if ignore_nan else None))
    return float(found.mean), found.std


class Moments(NamedTuple):
    """For integers of up to 16 bits these are exact fractions, which no division into blocks can change."""

    size: int
    mean: Fraction | float
    squared_deviations: Fraction | float

    @property
    def std(self) -> float:
        return math.sqrt(self.squared_deviations / self.size)

    def merge(self, other: Self) -> "Moments":
        size, gap = self.size + other.size, other.mean - self.mean
        # Moving by the gap is the more precise, but an infinite mean must stay infinite.
        mean = self.mean + gap * other.size / size if math.isfinite(gap) else self.mean + other.mean
        between = gap * gap * self.size * other.size / size
        return Moments(size, mean, self.squared_deviations + other.squared_deviations + between)


def moments(values: Values) -> Moments:
    exact = values.dtype.kind != "f" and values.dtype.itemsize <= 2
    return values.reduce(_exact_moments if exact else _float_moments, Moments.merge)


def _rows_of(block: Array) -> Iterator[Array]:
    """`block` in pieces of float64. Dot products are the quickest sums, and BLAS starts no threads for short rows."""
    buffer: Array = np.empty(0)
    for piece in pieces(block):
        if buffer.size != piece.size:
            buffer = np.empty(piece.size).reshape(-1, math.gcd(piece.size, len(_ONES)))
        buffer.reshape(-1)[:] = piece
        yield buffer


def _sums(rows: Array) -> tuple[float, float]:
    """Of the values, and of their squares."""
    return float(np.vecdot(rows, _ONES[: rows.shape[1]]).sum()), float(np.vecdot(rows, rows).sum())


def _exact_moments(block: Array) -> Moments:
    # The sums of one piece stay under 2**53, so nothing is rounded.
    total, squares = (sum(map(int, column)) for column in zip(*map(_sums, _rows_of(block)), strict=True))
    return Moments(block.size, Fraction(total, block.size), squares - Fraction(total**2, block.size))


@np.errstate(invalid="ignore", over="ignore")
def _float_moments(block: Array) -> Moments:
    return functools.reduce(Moments.merge, map(_moments_of_piece, _rows_of(block)))


def _moments_of_piece(rows: Array) -> Moments:
    total, squares = _sums(rows)
    centre = total / rows.size
    deviations = squares - total * centre
    if not deviations > squares / _MOST_CANCELLATION:  # The values lie far from zero, or are not all finite.
        rows -= centre
        deviations = float(np.vecdot(rows, rows).sum())
    return Moments(rows.size, centre, deviations)
