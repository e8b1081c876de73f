"""How far one array is shifted against another."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import fft, ndimage

from bioimageflow_nb.kernels.regions import Array, Roi, Shape

_CANDIDATES = 4
_SHADING = 49  # Pixels. What varies more slowly is the illumination, which stays put while the sample moves.
_STEPS = 8


class Shift(NamedTuple):
    """What lies at `p` in the moving array lies at `p + offset` in the reference.

    Attributes:
        offset: In pixels along each axis, as `scipy.ndimage.shift` takes it to lay the moving array on the reference.
        confidence: The correlation of their detail where they then overlap, from 0 to 1, less what chance would give.
            It is near 0 for noise and for a blank array, and mostly under 0.3 for different scenes.
    """

    offset: tuple[float, ...]
    confidence: float


def find_shift(reference: Array, moving: Array, max_shift: float | Sequence[float] | None = None) -> Shift:
    """The shift between two arrays of one shape, to a fraction of a pixel. Their brightness may differ.

    Phase correlation proposes a few shifts of whole pixels, up to `max_shift` along each axis (by default half the
    size). The one under which the arrays agree best is then refined by least squares.

    >>> scene = ndimage.gaussian_filter(np.random.default_rng(0).random((80, 80)), 2)
    >>> found = find_shift(scene[:64, 10:74], scene[7:71, :64])
    >>> [round(each, 1) for each in found.offset], found.confidence > 0.5
    ([7.0, -10.0], True)
    """
    if reference.shape != moving.shape:
        raise ValueError(f"A shift is found between arrays of one shape; got {reference.shape} and {moving.shape}.")
    shape = reference.shape
    limits = np.array(shape) // 2 if max_shift is None else np.broadcast_to(np.ceil(max_shift), len(shape))
    reach = tuple(int(min(limit, size - 1)) for limit, size in zip(limits, shape, strict=True))
    reference, moving = _finite(reference), _finite(moving)
    if not reference.size or not np.ptp(reference) or not np.ptp(moving):
        return Shift((0.0,) * len(shape), 0.0)
    details = _detail(reference), _detail(moving)

    def agreement(offset: Shape) -> float:
        here, there = _overlap(shape, offset)
        return _confidence(details[0][here], details[1][there])

    whole = np.array(max(_peaks(*details, reach), key=agreement))
    for _ in range(3):  # Along a short axis the peak may lie a pixel or two too near to 0, where more overlaps.
        here, there = _overlap(shape, tuple(whole))
        # Filtered anew, so that the borders of both lie at the same place in the scene.
        fraction, confidence = _refine(_detail(reference[here]), _detail(moving[there]))
        offset = whole + fraction
        if np.abs(fraction).max() < 0.75:
            break
        whole = offset.round().astype(int).clip(np.negative(reach), reach)
    return Shift(tuple(offset.tolist()), confidence)


def _finite(array: Array) -> Array:
    """As floats around 0, with 0 where a value is missing."""
    known = np.isfinite(array)
    mean = np.mean(array, where=known, dtype=np.float64) if known.any() else 0.0
    return np.where(known, array - mean, 0).astype(np.float32)


def _detail(array: Array) -> Array:
    """Without the noise of single pixels and without shading, on a scale at which no product overflows."""
    # The few planes of a thin stack are not mixed, since all of them lie near its border.
    smooth = ndimage.gaussian_filter(array, [float(size >= 16) for size in array.shape], mode="nearest", truncate=3)
    smooth -= ndimage.uniform_filter(smooth, [_SHADING if size >= 16 else 1 for size in array.shape])
    return smooth / (np.abs(smooth).max() or 1)


def _overlap(shape: Shape, offset: Shape) -> tuple[Roi, Roi]:
    here = tuple(slice(max(0, step), size + min(0, step)) for size, step in zip(shape, offset, strict=True))
    return here, tuple(slice(part.start - step, part.stop - step) for part, step in zip(here, offset, strict=True))


def _peaks(reference: Array, moving: Array, reach: Shape) -> list[Shape]:
    padded = [fft.next_fast_len(size + far, real=True) for size, far in zip(reference.shape, reach, strict=True)]
    power = fft.rfftn(reference, padded) * fft.rfftn(moving, padded).conj()
    # Half way to pure phase: the peak is sharp, and frequencies that hold only noise still count for little.
    power /= np.sqrt(np.abs(power)) + np.finfo(np.float32).tiny
    surface = fft.irfftn(power, padded)[np.ix_(*(np.arange(-far, far + 1) for far in reach))]
    peaks = []
    for _ in range(_CANDIDATES):
        peak = np.unravel_index(surface.argmax(), surface.shape)
        if surface[peak] > -np.inf:
            peaks.append(tuple(int(index) - far for index, far in zip(peak, reach, strict=True)))
        surface[tuple(slice(max(0, index - 2), index + 3) for index in peak)] = -np.inf
    return peaks


def _confidence(one: Array, other: Array) -> float:
    one, other = one - one.mean(), other - other.mean()
    spread = math.sqrt(_dot(one, one) * _dot(other, other))
    # The best of many shifts of smoothed noise reaches about this, so a sliver of overlap proves nothing.
    chance = 12 / math.sqrt(one.size)
    return min(1.0, max(0.0, (_dot(one, other) / spread - chance) / (1 - chance))) if spread and chance < 1 else 0.0


def _dot(one: Array, other: Array) -> float:
    return float(np.sum(one * other, dtype=np.float64))


def _refine(reference: Array, moving: Array) -> tuple[Array, float]:
    """The shift of arrays that agree to about a pixel, by Newton's method, and the confidence in it."""
    offset = np.zeros(reference.ndim)
    axes = [axis for axis, size in enumerate(reference.shape) if size >= 3]
    margins = [3 if size >= 16 else int(size >= 3) for size in reference.shape]
    inner = tuple(slice(margin, size - margin) for margin, size in zip(margins, reference.shape, strict=True))
    fixed = reference[inner] - reference[inner].mean()
    if not axes or not fixed.any():
        return offset, 0.0
    # The slopes of the reference weigh the differences. They share no noise with the other array, so noise pulls
    # the answer neither to whole pixels nor to halves. Their part along the reference would see only brightness.
    slopes = [np.gradient(reference, axis=axis)[inner] for axis in axes]
    slopes = [slope - slope.mean() - fixed * (_dot(slope, fixed) / _dot(fixed, fixed)) for slope in slopes]
    moved = moving
    for _ in range(_STEPS):
        changes = [np.gradient(moved, axis=axis)[inner] for axis in axes]
        jacobian = [[_dot(slope, change) for change in changes] for slope in slopes]
        step = np.linalg.lstsq(jacobian, [_dot(slope, moved[inner]) for slope in slopes], rcond=1e-4)[0]
        offset[axes] = np.clip(offset[axes] + step, -1.5, 1.5)
        moved = _shifted(moving, offset)
        if np.abs(step).max() < 0.01:
            break
    return offset, _confidence(fixed, moved[inner])


def _shifted(array: Array, offset: Array) -> Array:
    """Cubic interpolation, one axis at a time, by less than two pixels."""
    for axis, step in enumerate(offset):
        if step:
            array = ndimage.correlate1d(array, cubic_weights(np.arange(-3, 4) + step), axis, mode="nearest")
    return array


def cubic_weights(distances: Array) -> Array:
    """The weights of Catmull-Rom interpolation for samples at these distances."""
    far = np.abs(distances)
    return np.where(far <= 1, (1.5 * far - 2.5) * far**2 + 1, np.where(far < 2, -0.5 * (far - 1) * (far - 2) ** 2, 0))
