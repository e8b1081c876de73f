"""Label images as runs of equal ids.

Labels are mostly long runs, so whatever is counted per run rather than per voxel is many times faster.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bioimageflow_nb.blocks.segmentation.ids import as_ids


def find_runs(*arrays: NDArray[Any]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The flat start and the length of each stretch of a row along which none of the `arrays` changes."""
    first, *others = (array.reshape(-1) for array in arrays)
    begins = np.empty(first.size, dtype=bool)
    np.not_equal(first[1:], first[:-1], out=begins[1:])
    for other in others:
        begins[1:] |= other[1:] != other[:-1]
    begins[:: max(arrays[0].shape[-1], 1)] = True
    starts = np.flatnonzero(begins)
    return starts, np.diff(starts, append=first.size)


def as_wide_ids(values: NDArray[Any]) -> NDArray[Any]:
    """Label values as `int64`, or as `uint64` if they are that already, so that tables of many images have one type."""
    ids = as_ids(values, "A label image", "To find the objects in an image, use segmentation.label.")
    return ids if ids.dtype == np.uint64 else ids.astype(np.int64, copy=False)


def group(ids: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """The distinct `ids` in ascending order, and the position of each id among them."""
    if ids.size == 0 or int(ids.max()) - int(lowest := ids.min()) > 4 * ids.size:
        return np.unique(ids, return_inverse=True)
    # Ids that lie close together need no sorting.
    offsets = (ids - lowest).astype(np.intp, copy=False)
    present = np.bincount(offsets) > 0
    return np.flatnonzero(present).astype(ids.dtype) + lowest, (np.cumsum(present) - 1)[offsets]
