"""Count how often each value occurs."""

from collections.abc import Callable, Sequence

import numpy as np

from bioimageflow_nb.blocks.grouping import run_bounds
from bioimageflow_nb.blocks.merging import TableMerger
from bioimageflow_nb.blocks.stats.values import Values, pieces
from bioimageflow_nb.kernels.regions import Array

type Counts = tuple[Array, Array]


def count_values(values: Values, transform: Callable[[Array], Array] = np.asarray) -> Counts:
    """The distinct results of `transform`, in ascending order, and how often each occurs."""
    merger = TableMerger(_merge, count_rows=lambda counts: len(counts[0]))
    values.fold(lambda block: _count(transform(block)), TableMerger.add, merger)
    return merger.merged() or (transform(np.empty(0, values.dtype)), np.empty(0, np.int64))


def _count(block: Array) -> Counts:
    if block.dtype.kind in "biu" and block.itemsize <= 2 and block.size > 2**12:
        return _count_in_table(block)
    if block.dtype == np.float16:  # NumPy's vectorised sort gets the order of float16 wrong on some processors.
        found, counts = _count(block.astype(np.float32))
        return found.astype(np.float16), counts
    flat = block.reshape(-1)
    if 4 * np.count_nonzero(flat[1:] == flat[:-1]) <= 3 * flat.size:
        return np.unique(flat, return_counts=True)
    bounds = run_bounds(flat)  # Labels come in long runs, which need no sorting within.
    return _add_up(flat[bounds[:-1]], np.diff(bounds))


def _count_in_table(block: Array) -> Counts:
    if block.dtype == bool:
        block = block != 0  # A true byte need not be 1.
    unsigned = np.dtype(f"u{block.itemsize}")
    table = np.zeros(256**block.itemsize, np.int64)
    for piece in pieces(block):
        counts = np.bincount(piece.view(unsigned))
        table[: len(counts)] += counts
    found = np.flatnonzero(table)
    return _add_up(found.astype(unsigned).view(block.dtype), table[found])


def _add_up(values: Array, counts: Array) -> Counts:
    order = np.argsort(values, kind="stable")
    distinct = np.unique(values[order], return_index=True)
    return distinct[0], np.add.reduceat(counts[order], distinct[1])


def _merge(parts: Sequence[Counts]) -> Counts:
    filled = [part for part in parts if len(part[0])]
    return filled[0] if len(filled) == 1 else _add_up(*map(np.concatenate, zip(*filled, strict=True)))
