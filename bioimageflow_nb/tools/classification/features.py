"""What the pixel classifier sees of a pixel: how its surroundings look at several scales."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from bioimageflow_nb.kernels.filters import eigenvalues
from bioimageflow_nb.kernels.regions import Array, Roi, Shape, relative, roi_shape, widen
from bioimageflow_nb.kernels.separable import gaussian, gaussian_radius
from bioimageflow_nb.sources import Source

# By the number of axes in space.
_TILE_SIDE = {2: 256, 3: 64}
_PATCH_SIDE = {2: 256, 3: 32}
_PATCHES_ALONG = {2: 6, 3: 3}

_SQUARE = 8
_LEAST_CONTRAST = 25  # In units of `_noise`.


def tile_side(shape: Shape) -> int:
    """One plane of a stack takes the larger tiles of an image, or most of its work would go into their margins."""
    return _TILE_SIDE[2 if min(shape) == 1 else len(shape)]


def tiles(roi: Roi, side: int) -> Iterator[Roi]:
    spans = ([slice(at, min(at + side, part.stop)) for at in range(part.start, part.stop, side)] for part in roi)
    return itertools.product(*spans)


def brightness(frame: Source) -> Array:
    """For each channel of a C(Z)YX frame, the level of its background, and its contrast.

    A large frame is judged by evenly spaced patches. An empty one is not stretched until its noise looks like objects.
    """
    space = frame.shape[1:]
    side, count = _PATCH_SIDE[len(space)], _PATCHES_ALONG[len(space)]
    middles = ((np.arange(count) + 0.5) / count * size for size in space)
    spans = (
        [slice(0, size)] if size <= side * count else [slice(int(at - side / 2), int(at + side / 2)) for at in own]
        for size, own in zip(space, middles, strict=True)
    )
    patches = np.stack([frame[:, *patch] for patch in itertools.product(*spans)], axis=1)
    return np.array([_levels(channel.astype(np.float64)) for channel in patches])


def _levels(values: Array) -> tuple[float, float]:
    values[np.isinf(values)] = np.nan
    if not (known := values[~np.isnan(values)]).size:
        return 0.0, 1.0
    dark, bright = np.percentile(known, [0.2, 99.8])
    contrast = max(bright - dark, _LEAST_CONTRAST * _noise(values)) or np.ptp(known) or 1.0
    return _background(values, known), contrast


def _background(values: Array, known: Array) -> float:
    """The level of the calmest places, whether objects are bright or dark, and even if they cover most of the image.

    Places without any noise are padding, or saturated.
    """
    down, along = (size // _SQUARE for size in values.shape[-2:])
    rows = down * math.prod(values.shape[:-2])
    squares: Array = values[..., : down * _SQUARE, : along * _SQUARE].reshape(rows, _SQUARE, along, _SQUARE)
    squares = squares.swapaxes(1, 2).reshape(-1, _SQUARE**2)
    squares = squares[np.ptp(squares, axis=1) > 0]
    if not len(squares):
        return np.median(known)
    spread = squares.std(axis=1)
    return np.median(squares[spread <= np.percentile(spread, 10) * (1 + 1e-6)])


def _noise(values: Array) -> float:
    """The mean step from one pixel to the next, without the largest quarter, which holds the edges."""
    steps = np.abs(np.diff(values))
    steps = np.sort(steps[~np.isnan(steps)])[: steps.size * 3 // 4]
    return steps.mean() if steps.size else 0.0


@dataclass(frozen=True)
class Features:
    """For each channel and scale: the blurred value, its slope, its curvatures with their sum, and the local variance.

    Stored models depend on these and on `brightness`, so a change must keep the old arithmetic for the old files.

    Attributes:
        scales: The sigmas of the Gaussians.
        steps: The length of a voxel along each axis in space, in the unit of the scales.
    """

    scales: Sequence[float]
    steps: Sequence[float]

    @property
    def halo(self) -> Shape:
        return tuple(gaussian_radius(max(self.scales) / step) + 1 for step in self.steps)

    def of(self, frame: Source, levels: Array, roi: Roi) -> Iterator[tuple[Roi, Array]]:
        """Tile by tile, a row of features for each pixel in the region `roi` of a C(Z)YX frame. NaN stays NaN."""
        space = frame.shape[1:]
        read = widen(roi, self.halo, space)
        block = frame[:, *read]
        for tile in tiles(roi, tile_side(roi_shape(roi))):
            outer = widen(tile, self.halo, space)
            yield tile, self._of_tile(block[:, *relative(outer, read)], levels, relative(tile, outer))

    def _of_tile(self, block: Array, levels: Array, roi: Roi) -> Array:
        found = np.empty((len(block), len(self.scales), 4 + len(roi), *roi_shape(roi)), np.float32)
        for own, channel, (background, contrast) in zip(found, block, levels, strict=True):
            data = np.subtract(channel, background, dtype=np.float64)
            data /= contrast
            data[~np.isfinite(data)] = 0  # As background, so that a hole does not spread as far as the filters reach.
            for at_scale, scale in zip(own, self.scales, strict=True):
                np.stack(self._at_scale(data, roi, scale), out=at_scale)
        found[..., ~np.isfinite(block[:, *roi]).all(axis=0)] = np.nan
        return found.reshape(-1, math.prod(roi_shape(roi))).T

    def _at_scale(self, data: Array, roi: Roi, scale: float) -> list[Array]:
        """Derivatives are differences of the blurred image, so one Gaussian does the work of ten."""
        axes, steps = range(data.ndim), self.steps
        sigma = [scale / step for step in steps]
        near = widen(roi, [gaussian_radius(each) + 1 for each in sigma], data.shape)
        data, roi = data[near], relative(roi, near)
        wider = widen(roi, [1] * data.ndim, data.shape)
        edges = [(1 - own.start + more.start, 1 - more.stop + own.stop) for own, more in zip(roi, wider, strict=True)]
        blurred = np.pad(_blur(data, wider, sigma), edges, mode="reflect")

        def moved(*moves: tuple[int, int]) -> Array:
            starts = (1 + dict(moves).get(axis, 0) for axis in axes)
            return blurred[tuple(slice(at, at + size) for at, size in zip(starts, roi_shape(roi), strict=True))]

        def curvature(a: int, b: int) -> Array:
            if a == b:
                return (moved((a, 1)) + moved((a, -1)) - 2 * value) * (scale / steps[a]) ** 2
            twist = moved((a, 1), (b, 1)) + moved((a, -1), (b, -1)) - moved((a, 1), (b, -1)) - moved((a, -1), (b, 1))
            return twist * (scale**2 / (4 * steps[a] * steps[b]))

        value = moved()
        rises = ((moved((a, 1)) - moved((a, -1))) * (scale / (2 * steps[a])) for a in axes)
        slope = np.sqrt(np.asarray(sum(rise**2 for rise in rises)))
        curvatures = eigenvalues([curvature(*pair) for pair in itertools.combinations_with_replacement(axes, 2)])
        return [value, slope, *curvatures, curvatures.sum(axis=0), _blur(data**2, roi, sigma) - value**2]


def _blur(data: Array, roi: Roi, sigma: Sequence[float]) -> Array:
    """Along Z first, so that a view of one plane does not pay for blurring all the planes around it."""
    if data.ndim == 3:
        data = gaussian(data, (roi[0], *(slice(0, size) for size in data.shape[1:])), (sigma[0], 0, 0), (0, 0, 0))
        roi, sigma = (slice(0, len(data)), *roi[1:]), (0, *sigma[1:])
    return gaussian(data, roi, sigma, [0] * data.ndim)
