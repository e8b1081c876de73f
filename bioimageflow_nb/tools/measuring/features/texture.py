"""The family "texture": Haralick's thirteen features of the pairs of grey levels that lie a given step apart."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bioimageflow_nb.tools.measuring.features.objects import Columns, Floats, Integers, Objects, ratio, starts_of

_TOP = 255
_IN_PLANE = [(0, 1), (1, 1), (1, 0), (1, -1)]
DIRECTIONS: dict[int, Sequence[tuple[int, ...]]] = {
    2: _IN_PLANE,
    3: [*((0, *step) for step in _IN_PLANE), *((1, *step) for step in itertools.product((-1, 0, 1), repeat=2))],
}


def _grey_levels(objects: Objects, values: Floats, limits: tuple[float, float] | None) -> NDArray[np.uint32]:
    """256 levels between the limits, or else between each object's own lowest and highest value."""
    low, high = limits or (objects.spread(objects.min(values)), objects.spread(objects.max(values)))
    scaled = (values - low) * (_TOP / np.where(high == low, 1, high - low))
    return np.rint(scaled.clip(0, _TOP)).astype(np.uint32)


def pairs_by_direction(objects: Objects, distances: Sequence[int]) -> list[tuple[Integers, Integers]]:
    """`distances` is the step in pixels along each axis."""
    return [objects.pairs(tuple(np.multiply(each, distances).tolist())) for each in DIRECTIONS[objects.ndim]]


def texture(
    objects: Objects, values: Floats, limits: tuple[float, float] | None, pairs: list[tuple[Integers, Integers]]
) -> Columns:
    levels = _grey_levels(objects, values, limits)
    level_counts = objects.max(levels) + 1.0
    owner, by_direction = objects.owner.astype(np.uint32) << 16, []
    for here, there in pairs:
        one, other = levels.take(here), levels.take(there)
        keys = owner.take(here) | np.minimum(one, other) << 8 | np.maximum(one, other)
        keys.sort()
        by_direction.append(_haralick(keys, level_counts))
    return {
        f"texture_{name}_{direction:02}": features[name]
        for name in by_direction[0]
        for direction, features in enumerate(by_direction)
    }


def _haralick(keys: NDArray[np.uint32], level_counts: Floats) -> Columns:
    """From the sorted pairs, each as the bytes of its object, its lower level and its higher level.

    Only the cells of each co-occurrence matrix that are filled, on one side of its diagonal, are ever listed. An
    object's matrix has `level_counts` rows, up to its own highest level.
    """
    firsts = starts_of(keys)
    cells, times = keys[firsts].astype(np.intp), np.diff(firsts, append=len(keys))
    owner, low, high = cells >> 16, cells >> 8 & _TOP, cells & _TOP
    starts = starts_of(owner)
    sizes = np.diff(starts, append=len(owner))
    row = np.repeat(np.arange(len(starts)), sizes)
    share = times / np.repeat(np.add.reduceat(times, starts), sizes)

    def mean(values: NDArray[Any]) -> Floats:
        return np.add.reduceat(share * values, starts)

    def histogram(values: Integers, width: int) -> Floats:
        """The share of the pairs that have each value, with a row for each object."""
        return np.bincount(row * width + values, share, len(starts) * width).reshape(-1, width).astype(float)

    gap, total = high - low, high + low
    width, bins = int(high.max(initial=0)) + 1, level_counts[owner[starts]]
    gaps, totals = histogram(gap, width), histogram(total, 2 * width)
    singles = np.add(histogram(low, width), histogram(high, width)) / 2
    cell = np.where(gap == 0, share, share / 2)  # A pair of unequal levels fills two cells.
    contrast, offset = mean(gap * gap), total - np.repeat(total[starts], sizes)
    sum_variance = (mean(offset * offset) - mean(offset) ** 2).clip(min=0)
    entropy, single_entropy = 0 - mean(np.log2(cell)), _entropy(singles)
    information = (2 * single_entropy - entropy).clip(min=0)
    features = {
        "angular_second_moment": mean(cell),
        "contrast": contrast,
        "correlation": np.nan_to_num(ratio(sum_variance - contrast, sum_variance + contrast), nan=1),
        "variance": (sum_variance + contrast) / 4,
        "inverse_difference_moment": mean(1 / (1 + gap * gap)),
        "sum_average": mean(total),
        "sum_variance": sum_variance,
        "sum_entropy": _entropy(totals),
        "entropy": entropy,
        "difference_variance": (_row_sums(gaps, lambda shares: shares**2) - 1 / bins) / bins,
        "difference_entropy": _entropy(gaps),
        "info_measure1": np.nan_to_num(0 - ratio(information, single_entropy)),
        "info_measure2": np.sqrt(1 - np.exp(-2 * information)),
    }
    table = np.full((len(features), len(level_counts)), np.nan)
    table[:, owner[starts]] = list(features.values())
    return dict(zip(features, table, strict=True))


def _entropy(histograms: Floats) -> Floats:
    return 0 - _row_sums(histograms, lambda shares: shares * np.log2(shares))


def _row_sums(histograms: Floats, function: Callable[[Floats], Floats]) -> Floats:
    """Of the filled bins alone, so that the rounding does not depend on the width that other objects need."""
    filled = np.flatnonzero(histograms != 0)
    starts = np.searchsorted(filled, np.arange(len(histograms)) * histograms.shape[1])
    return np.add.reduceat(function(histograms.take(filled)), starts)
