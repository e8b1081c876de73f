"""Numbers that tell a blurred, saturated or empty image from a good one."""

import math
from typing import NamedTuple

import numpy as np

from bioimageflow_nb.authoring import GreySource
from bioimageflow_nb.core import Category
from bioimageflow_nb.tools.fields import built_in

_NOISE, _FINE, _COARSE = 0.1, 1.5, 4.5  # Sigmas in pixels. The first gives the Laplacian of the four neighbours.
_LEAST_SIGNAL = 2  # How many times the coarse detail must exceed what noise alone would give.


class Quality(NamedTuple):
    focus: float
    saturated: float
    background: float
    brightest: float
    noise: float


@built_in(Category.MEASUREMENT, per="frame")
def MeasureQuality(image: GreySource) -> Quality:
    """How sharp and how well exposed an image is. The planes of a stack are taken together.

    `focus` compares fine detail with coarse, apart from the noise. It is about 1 for perfectly sharp edges, falls
    towards 0.2 with blur, and is missing for an image that shows nothing. `saturated` is the share of pixels that pile
    up at the highest value. `background` and `brightest` are the percentiles 10 and 99.9, and `noise` is a
    standard deviation.
    """
    from bioimageflow_nb.blocks import stats
    from bioimageflow_nb.sources import CombinedSource

    if not (known := stats.mean(CombinedSource(np.isfinite, image, dtype=bool))):
        return Quality(*[math.nan] * len(Quality._fields))
    background, brightest, top = stats.percentile(image, [10, 99.9, 100], ignore_nan=True).tolist()
    at_top = stats.mean(CombinedSource(lambda values: values == top, image, dtype=bool))
    # Some pixel is always the brightest, and a black image is not saturated.
    is_piled_up = at_top * image.size > 1.5 and top > 0
    # The mean of the absolute values is less swayed by edges than that of the squares.
    noise = _detail(image, _NOISE, 1) * math.sqrt(math.pi / 2 / _noise_gain(_NOISE))
    return Quality(_focus(image, noise, abs(top)), is_piled_up * at_top / known, background, brightest, noise)


def _focus(image: GreySource, noise: float, top: float) -> float:
    fine, coarse = (_detail(image, sigma, 2) - noise**2 * _noise_gain(sigma) for sigma in (_FINE, _COARSE))
    rounding = (1e-6 * top) ** 2
    if not coarse > _LEAST_SIGNAL * noise**2 * _noise_gain(_COARSE) + rounding:
        return math.nan
    return math.sqrt(max(fine, 0) / coarse * (_FINE / _COARSE) ** 3)  # An edge's energy falls with the cube of sigma.


def _detail(image: GreySource, sigma: float, power: int) -> float:
    """The mean of a power of each plane's Laplacian, where no NaN is near."""
    from bioimageflow_nb.blocks import stats
    from bioimageflow_nb.sources import CombinedSource, FilterSource

    laplacian = FilterSource(image, "laplacian_of_gaussian", [0] * (image.ndim - 2) + [sigma] * 2)
    powers = CombinedSource(lambda values: np.abs(values, dtype=float) ** power, laplacian, dtype=float)
    if image.dtype.kind == "f" and not stats.max(CombinedSource(np.isfinite, laplacian, dtype=bool)):
        return math.nan
    return stats.mean(powers, ignore_nan=True)


def _noise_gain(sigma: float) -> float:
    """By how much the Laplacian multiplies the variance of noise."""
    from bioimageflow_nb.sources import FilterSource

    impulse = np.pad([[1.0]], math.ceil(4 * sigma) + 1)
    return float(np.square(FilterSource(impulse, "laplacian_of_gaussian", sigma)[...]).sum())
