"""Threshold each pixel against its surroundings."""

from collections.abc import Sequence

import numpy as np

from bioimageflow_nb.blocks import stats
from bioimageflow_nb.kernels.regions import Array
from bioimageflow_nb.sources import CombinedSource, FilterSource, Source, ThresholdSource
from bioimageflow_nb.tools.filtering.filters import widths_in_space

_ROUNDING = 1e-5  # What a Gaussian in float32 may be off by, as a share of the values.


def local_threshold(
    image: Source, sigma: float | tuple[float, ...], value: float | None, dark_objects: bool
) -> tuple[Source, float]:
    """The pixels that stand out by more than `value`, which by default is Otsu's threshold of how far all do."""
    if not any(widths := widths_in_space(image, sigma, "sigma")):
        raise ValueError(f"sigma must be above 0 along at least one axis; got {sigma}.")
    sign, (low, high) = -1 if dark_objects else 1, stats.min_and_max(image)
    if np.isfinite([low, high]).all():
        around: Source = FilterSource(image, "gaussian_smoothing", widths)
    else:
        around, (low, high) = _mean_of_numbers(image, widths), stats.min_and_max(_numbers(image))
    heights = CombinedSource(lambda own, mean: sign * (own - mean), image, around, dtype=around.dtype)
    if value is None:
        value = max(stats.threshold(heights), _ROUNDING * max(-float(low), float(high)))
    return ThresholdSource(heights, value), value


def _numbers(image: Source) -> Source:
    return CombinedSource(lambda values: np.where(np.isfinite(values), values, 0), image, dtype=image.dtype)


def _mean_of_numbers(image: Source, widths: Sequence[float]) -> Source:
    """A Gaussian that leaves NaN out, where a plain one would spread it over its whole width."""
    known = CombinedSource(np.isfinite, image, dtype=bool)
    total, weight = (FilterSource(each, "gaussian_smoothing", widths) for each in (_numbers(image), known))

    def divide(total: Array, weight: Array) -> Array:
        return np.divide(total, weight, out=np.zeros_like(total), where=weight > 0)

    return CombinedSource(divide, total, weight, dtype=total.dtype)
