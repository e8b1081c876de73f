"""Group equal values: those that follow one another in a row, or all with one id.

Labels are mostly long runs, so whatever is counted per run rather than per voxel is many times faster.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def run_bounds(*arrays: NDArray[Any]) -> NDArray[np.intp]:
    """The flat start of each stretch of a row along which none of the `arrays` changes, and the end of the last.

    >>> run_bounds(np.array([[0, 7, 7], [7, 7, 7]]))
    array([0, 1, 3, 6])
    """
    first, *others = (array.reshape(-1) for array in arrays)
    words = np.empty(first.size // 8 + 1, np.uint64)
    words[-1] = 0
    is_bound = words.view(bool)[: first.size + 1]
    np.not_equal(first[1:], first[:-1], out=is_bound[1:-1])
    for other in others:
        is_bound[1:-1] |= other[1:] != other[:-1]
    is_bound[:: max(arrays[0].shape[-1], 1)] = True
    return _true_bytes(words)


def _true_bytes(words: NDArray[np.uint64]) -> NDArray[np.intp]:
    """As `np.flatnonzero` of the booleans in `words`. Where few are true, skipping eight at a time is quicker."""
    filled = np.flatnonzero(words != 0)
    if 3 * len(filled) > len(words):
        return np.flatnonzero(words.view(bool))
    found = np.flatnonzero(words[filled].view(bool))
    return filled[found >> 3] << 3 | found & 7


def group(ids: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """The distinct `ids` in ascending order, and the position of each id among them."""
    if ids.size == 0:
        return np.unique(ids, return_inverse=True)
    lowest = ids.min()
    offsets = np.subtract(ids, lowest, dtype=np.uint64, casting="unsafe")
    gap = np.uint64(0)
    if offsets.max() > ids.size:  # The background lies far below the other ids of most blocks.
        gap = (offsets - np.uint64(1)).min()
        offsets = np.maximum(offsets, gap, out=offsets) - gap
    if offsets.max() > 4 * ids.size:
        return np.unique(ids, return_inverse=True)
    # Ids that lie close together need no sorting.
    present = np.bincount(offsets.view(np.int64)) > 0
    distinct = np.flatnonzero(present).view(np.uint64)
    distinct[1:] += gap
    return distinct.astype(ids.dtype) + lowest, (np.cumsum(present) - 1)[offsets.view(np.int64)]
