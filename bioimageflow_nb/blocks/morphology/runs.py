"""Label images as runs of equal ids.

Labels are mostly long runs, so whatever is counted per run rather than per voxel is many times faster.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray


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


def as_ids(values: NDArray[Any]) -> NDArray[Any]:
    """Label values as `int64`, or as `uint64` if they are that already. Whole floats count, as Fiji saves them."""
    if values.dtype == np.uint64:
        return values
    with np.errstate(invalid="ignore"):
        ids = values.astype(np.int64)
    if values.dtype.kind == "f" and (fractional := values[ids != values]).size:
        raise ValueError(
            f"Labels must be whole numbers, but this {values.dtype} image holds {fractional[0]}. "
            "Pass a label image, such as the result of segmentation.label."
        )
    return ids


def group(ids: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """The distinct `ids` in ascending order, and the position of each id among them."""
    if ids.size == 0 or int(ids.max()) - int(lowest := ids.min()) > 4 * ids.size:
        return np.unique(ids, return_inverse=True)
    # Ids that lie close together need no sorting.
    offsets = (ids - lowest).astype(np.intp, copy=False)
    present = np.bincount(offsets) > 0
    return np.flatnonzero(present).astype(ids.dtype) + lowest, (np.cumsum(present) - 1)[offsets]
