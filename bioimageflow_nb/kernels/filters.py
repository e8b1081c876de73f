"""The filters, on arrays in memory. Each computes a region of an array that it mirrors at the edges."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from bioimageflow_nb.kernels.regions import Array, Roi, Shape, halves, relative, roi_shape, widen
from bioimageflow_nb.kernels.separable import gaussian, gaussian_radius

type Scales = tuple[float, ...]

_TILE_VOXELS = 2**17  # Large enough to have little halo, and small enough to stay in the processor's cache.
_SMOOTHING_TILE_VOXELS = 2**21  # Smoothing holds only one array at a time.
_SORTED_VALUES = 2**20


@dataclass(frozen=True)
class Filter:
    """A filter with its scale along each axis. An axis whose scale is 0 is left alone."""

    name: str
    sigma: Scales
    outer_scale: Scales

    @property
    def axes(self) -> list[int]:
        return [axis for axis, sigma in enumerate(self.sigma) if sigma]

    @property
    def channels(self) -> Shape:
        """The shape that the result has in front of the input's."""
        return (len(self.axes),) if self.name.endswith("eigenvalues") else ()

    @property
    def halo(self) -> Shape:
        order = FILTERS[self.name][1]
        if order is None:
            return tuple(map(int, self.sigma))
        scales = zip(self.sigma, self.outer_scale, strict=True)
        return tuple(gaussian_radius(sigma, order) + gaussian_radius(outer) for sigma, outer in scales)

    def result_type(self, dtype: np.dtype[Any]) -> np.dtype[Any]:
        return dtype if self.name == "median" else np.result_type(dtype, np.float32)

    def apply(self, data: Array, roi: Roi) -> Array:
        """Filter the region `roi` of `data`, which includes the halo wherever the image does."""
        kernel, halo = FILTERS[self.name][0], self.halo
        result = np.empty(self.channels + roi_shape(roi), self.result_type(data.dtype))
        channels = (slice(None),) * len(self.channels)
        for tile in _tiles(roi, halo, _SMOOTHING_TILE_VOXELS if kernel is _smoothing else _TILE_VOXELS):
            outer = widen(tile, halo, data.shape)
            kernel(data[outer], relative(tile, outer), self, result[channels + relative(tile, roi)])
        return result

    def derivative(self, data: Array, roi: Roi, *axes: int) -> Array:
        return gaussian(data, roi, self.sigma, [axes.count(axis) for axis in range(data.ndim)])


def _tiles(roi: Roi, halo: Shape, voxels: int) -> Iterator[Roi]:
    """Halve `roi` until its parts are small, or until they would be mostly halo."""
    shape = roi_shape(roi)
    axis = max(range(len(shape)), key=lambda axis: shape[axis] / (halo[axis] + 0.1))
    if math.prod(shape) <= voxels or shape[axis] < 8 * halo[axis]:
        yield roi
        return
    for half in halves(roi, axis):
        yield from _tiles(half, halo, voxels)


def _smoothing(data: Array, roi: Roi, spec: Filter, out: Array) -> None:
    gaussian(data, roi, spec.sigma, [0] * data.ndim, out)


def _gradient_magnitude(data: Array, roi: Roi, spec: Filter, out: Array) -> None:
    out[...] = np.sqrt(sum(spec.derivative(data, roi, axis) ** 2 for axis in spec.axes))


def _laplacian(data: Array, roi: Roi, spec: Filter, out: Array) -> None:
    out[...] = sum(spec.derivative(data, roi, axis, axis) for axis in spec.axes)


def _hessian_eigenvalues(data: Array, roi: Roi, spec: Filter, out: Array) -> None:
    pairs = itertools.combinations_with_replacement(spec.axes, 2)
    out[...] = eigenvalues([spec.derivative(data, roi, *pair) for pair in pairs])


def _structure_tensor_eigenvalues(data: Array, roi: Roi, spec: Filter, out: Array) -> None:
    outer = widen(roi, [gaussian_radius(scale) for scale in spec.outer_scale], data.shape)
    pairs = itertools.combinations_with_replacement([spec.derivative(data, outer, axis) for axis in spec.axes], 2)
    out[...] = eigenvalues([gaussian(a * b, relative(roi, outer), spec.outer_scale, [0] * data.ndim) for a, b in pairs])


def eigenvalues(upper: list[Array]) -> Array:
    """The eigenvalues, largest first, of symmetric matrices of size 1 to 3, given as their upper triangles."""
    if len(upper) == 1:
        return upper[0][np.newaxis]
    if len(upper) == 3:
        a, b, d = upper
        centre, spread = (a + d) / 2, np.sqrt(((a - d) / 2) ** 2 + b**2)
        return np.stack([centre + spread, centre - spread])
    # The trigonometric solution of the characteristic cubic.
    a, b, c, d, e, f = upper
    centre = (a + d + f) / 3
    a, d, f = a - centre, d - centre, f - centre
    spread = np.sqrt((a**2 + d**2 + f**2 + 2 * (b**2 + c**2 + e**2)) / 6)
    determinant = a * (d * f - e**2) - b * (b * f - c * e) + c * (b * e - c * d)
    scale = np.maximum(2 * spread * spread * spread, np.finfo(np.float64).tiny)
    cosine = np.cos(np.arccos(np.clip(determinant / scale, -1, 1)) / 3)
    sine = np.sqrt(3 * (1 - cosine**2))
    return centre + spread * np.stack([2 * cosine, sine - cosine, -sine - cosine])


def _median(data: Array, roi: Roi, spec: Filter, out: Array) -> None:
    spans = zip(roi, spec.halo, data.shape, strict=True)
    padded = data[np.ix_(*(_mirror(part.start - radius, part.stop + radius, size) for part, radius, size in spans))]
    # NumPy sorts with vector instructions from 32 bits on.
    padded = padded.astype(np.result_type(data.dtype, np.float32) if data.itemsize < 4 else data.dtype, copy=False)
    window = [2 * radius + 1 for radius in spec.halo]
    out[...] = _window_medians(np.lib.stride_tricks.sliding_window_view(padded, window), roi_shape(roi))


def _mirror(start: int, stop: int, size: int) -> Array:
    """The positions from `start` to `stop`, reflected into an axis of `size` without repeating its edges.

    >>> _mirror(-2, 6, 4).tolist()
    [2, 1, 0, 1, 2, 3, 2, 1]
    """
    period = max(1, 2 * size - 2)
    positions = np.arange(start, stop) % period
    return np.minimum(positions, period - positions)


def _window_medians(windows: Array, shape: Shape) -> Array:
    if windows.size > _SORTED_VALUES and max(shape) > 1:
        axis = next(axis for axis, size in enumerate(shape) if size > 1)
        parts = np.array_split(windows, 2, axis)
        return np.concatenate([_window_medians(part, part.shape[: len(shape)]) for part in parts], axis)
    ranked = windows.copy().reshape(*shape, -1)
    ranked.sort()
    largest = ranked[..., -1]
    return np.where(np.isnan(largest), largest, ranked[..., ranked.shape[-1] // 2])


FILTERS: dict[str, tuple[Callable[[Array, Roi, Filter, Array], None], int | None]] = {
    "gaussian_smoothing": (_smoothing, 0),
    "gaussian_gradient_magnitude": (_gradient_magnitude, 1),
    "laplacian_of_gaussian": (_laplacian, 2),
    "hessian_of_gaussian_eigenvalues": (_hessian_eigenvalues, 2),
    "structure_tensor_eigenvalues": (_structure_tensor_eigenvalues, 1),
    "median": (_median, None),
}
"""Each filter's kernel, and the highest derivative of a Gaussian that it takes."""
