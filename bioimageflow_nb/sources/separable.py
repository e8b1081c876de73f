"""Gaussians and their derivatives as banded matrix products, with a mirrored border.

A threshold often follows a filter, so a voxel's value must not change with the block that it is computed in, not
even in its last bit. All products therefore have one shape, the border is mirrored in the data and not in the
weights, and sums are in float64: the float32 routines for AVX2 add in an order that depends on the position.
"""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from bioimageflow_nb.sources.indexing import Array, Roi

_STEP = 16  # Positions along the filtered axis in one product.
_LINES = 192  # Lines in one product: few enough that BLAS stays in its cache, and on one thread.


def gaussian_radius(sigma: float, order: int = 0) -> int:
    """How many voxels to each side a Gaussian, or its derivative of `order`, reads.

    >>> gaussian_radius(2.0), gaussian_radius(2.0, order=2)
    (6, 8)
    """
    return math.ceil((3 + 0.5 * order) * sigma)


def gaussian(data: Array, roi: Roi, sigma: Sequence[float], orders: Sequence[int]) -> Array:
    """The region `roi` of a Gaussian derivative of `data`, in float64. `data` is mirrored at its own edges."""
    axes = [axis for axis in range(data.ndim) if sigma[axis]]
    others = [axis for axis in range(data.ndim) if not sigma[axis]]
    values = data[tuple(slice(None) if axis in axes else part for axis, part in enumerate(roi))]
    finite = data.dtype.kind != "f" or bool(np.isfinite(values).all())
    values = values.transpose(axes + others).astype(np.float64, order="C")
    for axis in axes:  # Each pass filters the first axis and makes it the last.
        band = _band(sigma[axis], orders[axis], min(data.shape[axis], gaussian_radius(sigma[axis], orders[axis]) + 1))
        values = (_filter_first_axis if finite else _filter_with_holes)(values, roi[axis], band)
    return values.transpose(np.argsort(others + axes))


def mirror(start: int, stop: int, size: int) -> Array:
    """The positions from `start` to `stop`, reflected into an axis of `size` without repeating its edges.

    >>> mirror(-2, 6, 4).tolist()
    [2, 1, 0, 1, 2, 3, 2, 1]
    """
    period = max(1, 2 * size - 2)
    positions = np.arange(start, stop) % period
    return np.minimum(positions, period - positions)


def _weights(sigma: float, order: int) -> Array:
    """Sampled weights, scaled to give the exact derivative of a polynomial of degree `order`."""
    radius = gaussian_radius(sigma, order)
    x = np.arange(-radius, radius + 1.0)
    sigma = max(sigma, 0.1)  # Below this the scaled weights no longer change, but the tails underflow.
    weights = np.exp(-0.5 * (x / sigma) ** 2) * (1, x, x**2 - sigma**2)[order]
    if order == 2:
        weights -= weights.mean()
    return weights * math.factorial(order) / (weights * x**order).sum()


@lru_cache(maxsize=64)
def _band(sigma: float, order: int, size: int) -> Array:
    """The matrix that turns a stretch of a line into `_STEP` filtered values. It reads under `size` to each side."""
    weights = _weights(sigma, order)
    radius = len(weights) // 2
    if radius >= size:  # A mirrored line repeats, so weights that reach past it can be wrapped around.
        wrapped = (np.arange(-radius, radius + 1) + size - 1) % max(1, 2 * size - 2)
        weights = np.bincount(wrapped, weights, minlength=2 * size - 1)
    band = np.zeros((len(weights) + _STEP - 1, _STEP))
    for column in range(_STEP):
        band[column : column + len(weights), column] = weights
    return band


def _filter_first_axis(values: Array, span: slice, band: Array) -> Array:
    size, *rest = values.shape
    count, length, reach = math.prod(rest), span.stop - span.start, len(band)
    lines = values.reshape(size, count)
    if count < _LINES:
        lines = np.concatenate([lines, np.zeros((size, _LINES - count))], axis=1)
    result = np.empty((lines.shape[1], max(length, _STEP)))
    full = len(result) - len(result) % _LINES
    # The last product in each direction overlaps the one before it, so that it has the same shape.
    for start in [*range(0, length - _STEP, _STEP), max(0, length - _STEP)]:
        low = span.start + start - (reach - _STEP) // 2
        stretch = lines[slice(low, low + reach) if 0 <= low <= size - reach else mirror(low, low + reach, size)].T
        target = result[:, start : start + _STEP]
        np.matmul(stretch[:full].reshape(-1, _LINES, reach), band, out=target[:full].reshape(-1, _LINES, _STEP))
        if full < len(result):
            np.matmul(stretch[-_LINES:], band, out=target[-_LINES:])
    return result[:count, :length].reshape(*rest, length)


def _filter_with_holes(values: Array, span: slice, band: Array) -> Array:
    """Give NaN within reach of a NaN or an infinity. Left in, they would spread further, through the band's zeros."""
    holes = ~np.isfinite(values)
    result = _filter_first_axis(np.where(holes, 0.0, values), span, band)
    offsets = np.subtract.outer(np.arange(len(band)), np.arange(_STEP))
    footprint = ((offsets >= 0) & (offsets <= len(band) - _STEP)).astype(np.float64)
    result[_filter_first_axis(holes.astype(np.float64), span, footprint) > 0] = np.nan
    return result
