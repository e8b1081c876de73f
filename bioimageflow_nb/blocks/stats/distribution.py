"""How the values are distributed: distinct values, histograms and percentiles."""

import operator
from collections.abc import Sequence
from functools import partial
from typing import Any, Literal, Unpack, overload

import numpy as np

from bioimageflow_nb.blocks.operation import operation
from bioimageflow_nb.blocks.options import RunOptions
from bioimageflow_nb.blocks.stats.counting import count_values
from bioimageflow_nb.blocks.stats.values import Values
from bioimageflow_nb.kernels.regions import Array
from bioimageflow_nb.sources import SourceLike

_BITS_PER_PASS = 16


@overload
def unique(input: SourceLike, return_counts: Literal[False] = False, **options: Unpack[RunOptions]) -> Array: ...
@overload
def unique(input: SourceLike, return_counts: Literal[True], **options: Unpack[RunOptions]) -> tuple[Array, Array]: ...
@operation
def unique(
    input: SourceLike, return_counts: bool = False, **options: Unpack[RunOptions]
) -> Array | tuple[Array, Array]:
    """The distinct values in ascending order and, with `return_counts`, how often each occurs.

    >>> unique(np.array([7, 0, 7, 2]), return_counts=True, block_shape=(2,))
    (array([0, 2, 7]), array([1, 1, 2]))
    """
    found, counts = count_values(Values(input, "unique", options))
    return (found, counts) if return_counts else found


@operation
def histogram(
    input: SourceLike,
    bins: int | Sequence[float] | Array = 256,
    range: tuple[float, float] | None = None,
    *,
    ignore_nan: bool = False,
    **options: Unpack[RunOptions],
) -> tuple[Array, Array]:
    """The counts and the bin edges, as `numpy.histogram` gives them.

    Args:
        input: The image.
        bins: The number of equal bins, or their edges.
        range: What equal bins span. The default, from the smallest value to the largest, takes one more pass.
        ignore_nan: Whether to leave NaN out when finding that range. It never falls into a bin.
        **options: See `RunOptions`.

    >>> histogram(np.array([0, 1, 1, 4]), bins=2)
    (array([3, 1]), array([0., 2., 4.]))
    """
    if isinstance(bins, str):
        raise TypeError(f"bins must be a number or the edges of the bins; got {bins!r}.")
    values = Values(input, "histogram", options, "nan" if ignore_nan else None)
    if range is None and np.ndim(bins) == 0:
        range = tuple(map(as_number, values.extremes()))
        if not np.isfinite(range).all():
            raise ValueError("The input holds NaN or infinity, so it has no range. Pass ignore_nan=True or a range.")
    counts, edges = np.histogram(as_number(np.empty(0, values.dtype)), bins, range)
    return values.fold(lambda block: np.histogram(as_number(block), bins, range)[0], operator.add, counts), edges


def as_number(values: Any) -> Any:
    return values.astype(np.uint8) if values.dtype == bool else values


@operation
def percentile(
    input: SourceLike, q: float | Sequence[float], *, ignore_nan: bool = False, **options: Unpack[RunOptions]
) -> Any:
    """The exact percentile, or an array of several, interpolated linearly as by `numpy.percentile`.

    It takes one pass for every 16 bits of the input's type, and never holds more than a block of values.

    >>> percentile(np.arange(11), [5, 50], block_shape=(4,)).tolist()
    [0.5, 5.0]
    """
    shares = np.asarray(q, np.float64) / 100
    if not ((shares >= 0) & (shares <= 1)).all():
        raise ValueError(f"q must lie between 0 and 100; got {q!r}.")
    values = Values(input, "percentile", options, "nan" if ignore_nan else None)
    shift = max(0, 8 * values.dtype.itemsize - _BITS_PER_PASS)
    prefixes, counts = count_values(values, lambda block: _prefixes(_to_keys(block), shift))
    if not len(counts):
        raise values.empty_error()
    position = shares * (counts.sum() - 1)
    # NaN has the highest key, so the last rank tells whether there is one.
    ranks = np.append([np.floor(position), np.ceil(position)], counts.sum() - 1).astype(np.int64)
    ranked = _from_keys(_select(values, ranks, prefixes, counts, shift), values.dtype).astype(np.float64)
    below, above = ranked[:-1].reshape(2, *shares.shape)
    with np.errstate(invalid="ignore"):
        result = np.where(below == above, below, below + (above - below) * (position % 1))
    result = np.where(np.isnan(ranked[-1]), np.nan, result)
    return result if result.ndim else result.item()


def _select(values: Values, ranks: Array, prefixes: Array, counts: Array, shift: int) -> Array:
    """The key of each rank. Given how often each prefix occurs, a pass lengthens those prefixes that hold a rank."""
    ends = np.cumsum(counts)
    holder = np.searchsorted(ends, ranks, side="right")
    if shift == 0:
        return prefixes[holder]
    needed = np.unique(holder)
    left_out = counts.copy()
    left_out[needed] = 0
    longer = count_values(values, partial(_longer_prefixes, prefixes[needed], shift))
    return _select(values, ranks - np.cumsum(left_out)[holder], *longer, shift - _BITS_PER_PASS)


def _longer_prefixes(wanted: Array, shift: int, block: Array) -> Array:
    keys = _to_keys(block)
    return keys[np.isin(_prefixes(keys, shift), wanted)] >> (shift - _BITS_PER_PASS)


def _prefixes(keys: Array, shift: int) -> Array:
    return (keys >> shift).astype(np.min_scalar_type(np.iinfo(keys.dtype).max >> shift), copy=False)


def _to_keys(block: Array) -> Array:
    """Unsigned integers of the same size and in the same order as the values."""
    bits = as_number(block).view(f"u{block.itemsize}")
    sign = 1 << (8 * block.itemsize - 1)
    if block.dtype.kind == "f":
        return np.where((bits >= sign) & ~np.isnan(block), ~bits, bits | sign)
    return bits ^ sign if block.dtype.kind == "i" else bits


def _from_keys(keys: Array, dtype: np.dtype[Any]) -> Array:
    sign = 1 << (8 * dtype.itemsize - 1)
    if dtype.kind == "f":
        return np.where(keys >= sign, keys ^ sign, ~keys).view(dtype)
    return (keys ^ sign if dtype.kind == "i" else keys).view(dtype)
