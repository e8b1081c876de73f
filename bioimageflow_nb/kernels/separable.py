"""Gaussians and their derivatives, with a mirrored border."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from bioimageflow_nb.kernels.banded import correlate
from bioimageflow_nb.kernels.regions import Array, Roi, roi_shape


def gaussian_radius(sigma: float, order: int = 0) -> int:
    """How many voxels to each side a Gaussian, or its derivative of `order`, reads.

    >>> gaussian_radius(2.0), gaussian_radius(2.0, order=2)
    (6, 8)
    """
    return math.ceil((3 + 0.5 * order) * sigma)


def gaussian(data: Array, roi: Roi, sigma: Sequence[float], orders: Sequence[int], out: Array | None = None) -> Array:
    """The region `roi` of a Gaussian derivative of `data`, which is mirrored at its own edges. By default float64."""
    result = np.empty(roi_shape(roi)) if out is None else out
    kernels = {axis: _kernel(sigma[axis], orders[axis], size) for axis, size in enumerate(data.shape) if sigma[axis]}
    if not kernels:
        result[...] = data[roi]
    elif data.dtype.kind != "f" or (finite := np.isfinite(data)).all():
        correlate(data, roi, kernels, result)
    else:
        # NaN goes as far as the kernels reach. Left in the products, it would spread further, through their zeros.
        correlate(np.where(finite, data, 0), roi, kernels, result)
        holes = np.empty_like(result)
        correlate(~finite, roi, {axis: np.ones_like(kernel) for axis, kernel in kernels.items()}, holes)
        result[holes > 0] = np.nan
    return result


@lru_cache(maxsize=64)
def _kernel(sigma: float, order: int, size: int) -> Array:
    """The weights for an axis of `size`. A mirrored line repeats, so those that reach past it are wrapped around."""
    weights = _weights(sigma, order)
    radius = len(weights) // 2
    if radius < size:
        return weights
    wrapped = (np.arange(-radius, radius + 1) + size - 1) % max(1, 2 * size - 2)
    return np.bincount(wrapped, weights, minlength=2 * size - 1)


def _weights(sigma: float, order: int) -> Array:
    """Sampled weights, scaled to give the exact derivative of a polynomial of degree `order`."""
    radius = gaussian_radius(sigma, order)
    x = np.arange(-radius, radius + 1.0)
    sigma = max(sigma, 0.1)  # Below this the scaled weights no longer change, but the tails underflow.
    weights = np.exp(-0.5 * (x / sigma) ** 2) * (1, x, x**2 - sigma**2)[order]
    if order == 2:
        weights -= weights.mean()
    return weights * math.factorial(order) / (weights * x**order).sum()
