"""Count how often each value occurs."""

from collections.abc import Callable
from typing import Self

import numpy as np

from bioimageflow_nb.blocks.stats.values import Values, pieces
from bioimageflow_nb.sources.indexing import Array

type Counts = tuple[Array, Array]


def count_values(values: Values, transform: Callable[[Array], Array] = np.asarray) -> Counts:
    """The distinct results of `transform`, in ascending order, and how often each occurs."""
    tally = _Tally(transform(np.empty(0, values.dtype)))
    return values.fold(lambda block: _count(transform(block)), _Tally.add, tally).merged()


def _count(block: Array) -> Counts:
    if block.dtype.kind in "biu" and block.itemsize <= 2 and block.size > 2**12:
        return _count_in_table(block)
    if block.dtype == np.float16:  # NumPy's vectorised sort gets the order of float16 wrong on some processors.
        found, counts = _count(block.astype(np.float32))
        return found.astype(np.float16), counts
    flat = block.reshape(-1)
    repeats = flat[1:] == flat[:-1]
    if 4 * np.count_nonzero(repeats) <= 3 * flat.size:
        return np.unique(flat, return_counts=True)
    starts = np.flatnonzero(np.append(True, ~repeats))  # Labels come in long runs, which need no sorting within.
    return _add_up(flat[starts], np.diff(starts, append=flat.size))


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


class _Tally:
    """Merges only once the new parts outweigh the merged ones, so many blocks do not sort a long list many times."""

    def __init__(self, empty: Array) -> None:
        self._parts: list[Counts] = [(empty, np.empty(0, np.int64))]
        self._unmerged = 0

    def add(self, part: Counts) -> Self:
        self._parts.append(part)
        self._unmerged += len(part[0])
        if self._unmerged > len(self._parts[0][0]):
            self.merged()
        return self

    def merged(self) -> Counts:
        parts = [part for part in self._parts if len(part[0])] or self._parts[:1]
        if len(parts) > 1:
            parts = [_add_up(*map(np.concatenate, zip(*parts, strict=True)))]
        self._parts, self._unmerged = parts, 0
        return parts[0]
