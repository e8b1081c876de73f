"""Automatic thresholds, each from one histogram of the whole image."""

import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple, Unpack

import numpy as np

from bioimageflow_nb.blocks.operation import operation
from bioimageflow_nb.blocks.options import RunOptions
from bioimageflow_nb.blocks.stats.counting import count_values
from bioimageflow_nb.blocks.stats.distribution import as_number
from bioimageflow_nb.blocks.stats.summaries import moments
from bioimageflow_nb.blocks.stats.values import Values, pieces
from bioimageflow_nb.kernels.regions import Array
from bioimageflow_nb.sources import SourceLike

_FLOAT_BINS = 256
_FINE_BINS = 2**16
_CELLS = 2**14
_MAX_INTEGER_BINS = 2**22


class _Histogram(NamedTuple):
    """`centres` are measured from `origin`, which is 0 unless rounding would otherwise run the bins together."""

    counts: Array
    centres: Array
    origin: float = 0


@operation
def threshold(input: SourceLike, method: str = "otsu", **options: Unpack[RunOptions]) -> float:
    """The value that separates the foreground, `input > threshold`, from the background.

    NaN and infinity are left out. A constant image gives its own value, and so has no foreground.

    Args:
        input: The image. Integers get a bin for each value and floats get 256 bins, as in scikit-image.
        method: `"otsu"`, `"li"`, `"yen"`, `"triangle"`, `"isodata"` or `"mean"`.
        **options: See `RunOptions`.

    >>> threshold(np.array([1, 2, 2, 8, 9, 9]), "isodata")
    5
    """
    if method not in (*_METHODS, "mean"):
        raise ValueError(f"There is no threshold method {method!r}. Choose from {', '.join(_METHODS)}, mean.")
    values = Values(input, f"{method} threshold", options, "non-finite")
    if method == "mean":
        return _mean(values)
    # Li's method is defined on the values themselves, which only fine bins stand for.
    counts, centres, origin = _histogram(values, _FINE_BINS if method == "li" else _FLOAT_BINS)
    found = centres[0] if len(counts) == 1 else _METHODS[method](counts, centres)
    return origin + np.asarray(found).item()


@operation
def threshold_otsu(input: SourceLike, **options: Unpack[RunOptions]) -> float:
    """The threshold that leaves the least variance within foreground and background. See `threshold`.

    >>> threshold_otsu(np.array([1, 2, 2, 8, 9, 9]))
    2
    """
    return threshold(input, "otsu", **options)


def _mean(values: Values) -> float:
    low, high = values.extremes()
    return float(np.clip(float(moments(values).mean), float(low), float(high)))  # Rounding must not lower a constant.


def _histogram(values: Values, bins: int) -> _Histogram:
    integers = values.dtype.kind != "f"
    if integers and values.dtype.itemsize <= 2:
        return _integer_histogram(values)
    low, high = values.extremes()
    if low == high:
        return _Histogram(np.ones(1), np.array([low]))
    if integers and int(high) - int(low) < _MAX_INTEGER_BINS:
        return _integer_histogram(values)
    return _equal_bins(values, _FINE_BINS if integers else bins, low, high)


def _integer_histogram(values: Values) -> _Histogram:
    found, counts = count_values(values, as_number)
    if not len(found):
        raise values.empty_error()
    low, high = int(found[0]), int(found[-1])
    dense = np.zeros(high - low + 1, np.int64)
    dense[found.astype(np.int64) - found[:1].astype(np.int64)] = counts
    origin = low if abs(low) > 2**31 else 0
    return _Histogram(dense, np.arange(low - origin, high - origin + 1), origin)


def _equal_bins(values: Values, bins: int, low: Any, high: Any) -> _Histogram:
    dtype = np.result_type(values.dtype, np.float32)
    origin = 0.0
    if float(high) - float(low) < 4 * bins * float(np.spacing(dtype.type(max(abs(float(low)), abs(float(high)))))):
        dtype, origin = np.dtype(np.float64), float(low)

    def measure(block: Any) -> Any:
        return block.astype(dtype) - origin if origin else block.astype(dtype, copy=False)

    span = (measure(low), measure(high))
    edges = np.histogram_bin_edges(np.empty(0, dtype), bins, span)

    def count(block: Array) -> Array:
        return (
            _count_between(measure(block), edges)
            if bins <= _FLOAT_BINS
            else np.histogram(measure(block), bins, span)[0]
        )

    return _Histogram(values.reduce(count, operator.add), (edges[:-1] + edges[1:]) / 2, origin)


def _count_between(block: Array, edges: Array) -> Array:
    """The counts of `np.histogram`, several times as fast, for values that all lie within a few `edges`.

    Values are counted in much finer cells. However that rounds, it keeps their order, so only those that share a cell
    with an edge need a closer look.
    """
    with np.errstate(over="ignore"):
        scale = (_CELLS - 1) / (edges[-1] - edges[0])
    if not 0 < scale < np.inf:
        return np.histogram(block, edges)[0]

    def cells_of(values: Array) -> Array:
        return ((values - edges[0]) * scale).astype(np.intp)

    bounds, in_cells, is_shared = cells_of(edges), np.zeros(_CELLS, np.intp), np.zeros(_CELLS, bool)
    is_shared[bounds], doubtful = True, []
    for piece in pieces(block):
        in_cells += np.bincount(cells := cells_of(piece), minlength=_CELLS)
        doubtful.append(piece[is_shared.take(cells)])
    in_cells[bounds] = 0
    return np.diff(np.cumsum(in_cells)[bounds]) + np.histogram(np.concatenate(doubtful), edges)[0]


def _from_skimage(name: str) -> Callable[[Array, Array], Any]:
    def method(counts: Array, centres: Array) -> Any:
        from skimage import filters

        return getattr(filters, name)(hist=(counts, centres))

    return method


def _li(counts: Array, centres: Array) -> float:
    """Li and Tam's iteration towards the least cross-entropy, on heights above the lowest bin."""
    heights = centres.astype(np.float64) - centres[0]
    sizes, masses = np.cumsum(counts), np.cumsum(counts * heights)
    level, previous = masses[-1] / sizes[-1], -math.inf
    while abs(level - previous) > heights[1] / 2:
        last = min(int(np.searchsorted(heights, level, side="right")), len(heights) - 1) - 1
        dark, bright = masses[last] / sizes[last], (masses[-1] - masses[last]) / (sizes[-1] - sizes[last])
        if dark == 0:
            break
        previous, level = level, (bright - dark) / (math.log(bright) - math.log(dark))
    return level + centres[0]


def _triangle(counts: Array, centres: Array) -> Any:
    """The bin that lies furthest under the line from the peak to the end of the longer tail (Zack et al.)."""
    peak, last = int(counts.argmax()), len(counts) - 1
    tail = np.arange(last, peak, -1) if peak < last - peak else np.arange(peak)
    depth = np.arange(len(tail)) * float(counts[peak]) - counts[tail] * float(len(tail))
    return centres[min(tail[depth.argmax()], last - 1)]  # The last bin would leave no foreground.


_METHODS: dict[str, Callable[[Array, Array], Any]] = {
    "otsu": _from_skimage("threshold_otsu"),
    "li": _li,
    "yen": _from_skimage("threshold_yen"),
    "triangle": _triangle,
    "isodata": _from_skimage("threshold_isodata"),
}
