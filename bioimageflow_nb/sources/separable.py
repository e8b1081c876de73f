"""Gaussians and their derivatives as banded matrix products, with a mirrored border.

A threshold often follows a filter, so a voxel's value must not change with the block that it is computed in, not
even in its last bit. BLAS adds in another order at the ragged edge of a product, so no product has one. The border
is mirrored in the data and not in the weights, and sums are in float64: the float32 routines for AVX2 add in an
order that depends on the position.
"""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import DTypeLike

from bioimageflow_nb.sources.indexing import Array, Roi, Shape, roi_shape

_STEP = 16  # Filtered positions that one product gives along the rows.
_COLUMN_STEP = 8  # The same along any other axis.
_ROWS = 48  # Rows in one product: a multiple of those that each BLAS routine takes at a time.
_SLAB_VOXELS = 2**15  # So many stay in the processor's cache from one pass to the next.


def gaussian_radius(sigma: float, order: int = 0) -> int:
    """How many voxels to each side a Gaussian, or its derivative of `order`, reads.

    >>> gaussian_radius(2.0), gaussian_radius(2.0, order=2)
    (6, 8)
    """
    return math.ceil((3 + 0.5 * order) * sigma)


def gaussian(data: Array, roi: Roi, sigma: Sequence[float], orders: Sequence[int], dtype: DTypeLike = float) -> Array:
    """The region `roi` of a Gaussian derivative of `data`, which is mirrored at its own edges."""
    axes = [axis for axis in range(data.ndim) if sigma[axis]]
    if not axes:
        return data[roi].astype(dtype)
    order = [axis for axis in range(data.ndim) if not sigma[axis]] + axes
    steps = {axis: _STEP if axis == axes[-1] else _COLUMN_STEP for axis in axes}
    bands = [_band(sigma[axis], orders[axis], data.shape[axis], steps[axis]) for axis in axes]
    values = _surround(data.transpose(order), [roi[axis] for axis in order], bands)
    stack = values.reshape(-1, *values.shape[-len(axes) :])
    has_holes = data.dtype.kind == "f" and not np.isfinite(stack).all()
    result = (_filter_with_holes if has_holes else _filter)(
        stack, bands, np.empty(_filtered_shape(stack, bands), dtype)
    )
    result = result.reshape(values.shape[: -len(axes)] + result.shape[1:]).transpose(np.argsort(order))
    return result[tuple(map(slice, roi_shape(roi)))]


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
def _band(sigma: float, order: int, size: int, step: int) -> Array:
    """The matrix that turns a stretch of a line of `size` into `step` filtered values."""
    weights = _weights(sigma, order)
    radius = len(weights) // 2
    if radius >= size:  # A mirrored line repeats, so weights that reach past it can be wrapped around.
        wrapped = (np.arange(-radius, radius + 1) + size - 1) % max(1, 2 * size - 2)
        weights = np.bincount(wrapped, weights, minlength=2 * size - 1)
    band = np.zeros((len(weights) + step - 1, step))
    for column in range(step):
        band[column : column + len(weights), column] = weights
    return band


def _surround(data: Array, roi: Sequence[slice], bands: Sequence[Array]) -> Array:
    """The region with all that `bands` read along the last axes, where it is also lengthened to whole steps."""
    parts, margins = list(roi), [(0, 0)] * data.ndim
    for axis, band in enumerate(bands, start=-len(bands)):
        (reach, step), part = band.shape, roi[axis]
        start = part.start - (reach - step) // 2
        stop = part.stop + (reach - step) // 2 + (part.start - part.stop) % step
        parts[axis], margins[axis] = slice(max(0, start), stop), (max(0, -start), max(0, stop - data.shape[axis]))
    return np.pad(data[tuple(parts)], margins, "reflect") if any(map(any, margins)) else data[tuple(parts)]


def _filtered_shape(stack: Array, bands: Sequence[Array]) -> Shape:
    return len(stack), *(size - len(band) + band.shape[1] for size, band in zip(stack.shape[1:], bands, strict=True))


def _filter(stack: Array, bands: Sequence[Array], result: Array) -> Array:
    """Filter each image of `stack`, with one band for each of its axes. What the bands only read is cut off."""
    if len(bands) == 1:
        _filter_rows(stack, bands[0], result)
        return result
    partial = np.empty((*stack.shape[:2], *result.shape[2:]))
    images, parts = (each.reshape(-1, *each.shape[2:]) for each in (stack, partial))
    unit = _ROWS if len(bands) == 2 else 1
    count = unit * max(1, _SLAB_VOXELS // (unit * parts[0].size))
    for start in range(0, len(images), count):
        _filter(images[start : start + count], bands[1:], parts[start : start + count])
    _filter_columns(partial, bands[0], result)
    return result


def _filter_rows(rows: Array, band: Array, result: Array) -> None:
    if len(rows) < _ROWS:
        rows = np.concatenate([rows, np.zeros((_ROWS - len(rows), rows.shape[1]))])
        result[:] = _filter(rows, [band], np.empty((_ROWS, result.shape[1])))[: len(result)]
        return
    if rest := len(rows) % _ROWS:  # The last product overlaps the one before it, so that it has the same shape.
        _filter_rows(rows[-_ROWS:], band, result[-_ROWS:])
        rows, result = rows[:-rest], result[:-rest]
    (reach, step), rows = band.shape, np.ascontiguousarray(rows, float)
    targets = result.reshape(len(rows) // _ROWS, _ROWS, -1, step).swapaxes(1, 2)
    down, along = rows.strides
    strides = (_ROWS * down, step * along, down, along)
    np.matmul(np.ndarray((*targets.shape[:3], reach), float, rows, strides=strides), band, out=targets)


def _filter_columns(partial: Array, band: Array, result: Array) -> None:
    """Filter along the second axis. A product spans just one row, which keeps BLAS on one thread."""
    (reach, step), width = band.shape, result.shape[-1]
    planes = partial.reshape(*partial.shape[:2], -1, width)
    targets = result.reshape(len(result), -1, step, *planes.shape[2:]).swapaxes(2, 3)
    onward, deeper, down, along = planes.strides
    strides = (onward, step * deeper, down, deeper, along)
    stretches = np.ndarray((*targets.shape[:3], reach, width), float, planes, strides=strides)
    weights = np.ascontiguousarray(band.T)
    if result.dtype == float:
        np.matmul(weights, stretches, out=targets)
        return
    for number in range(targets.shape[1]):  # Sums are rounded while they are still in the cache.
        targets[:, number] = weights @ stretches[:, number]


def _filter_with_holes(stack: Array, bands: Sequence[Array], result: Array) -> Array:
    """Give NaN within reach of a NaN or an infinity. Left in, they would spread further, through the bands' zeros."""
    holes = ~np.isfinite(stack)
    _filter(np.where(holes, 0, stack), bands, result)
    footprints = [np.triu(np.tril(np.ones_like(band)), band.shape[1] - len(band)) for band in bands]
    result[_filter(holes, footprints, np.empty_like(result)) > 0] = np.nan
    return result
