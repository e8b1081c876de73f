"""Give objects their ids, and check that ids are whole numbers that fit the output."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from bioimageflow_nb.kernels.regions import Array
from bioimageflow_nb.sources import Source

type Links = Iterable[tuple[Array, Array]]


def number_objects(count: int, links: Links) -> Array:
    """The object that each of `count` pieces belongs to, from 1 and in the order of each object's first piece.

    >>> number_objects(4, [(np.array([3]), np.array([1]))])
    array([1, 2, 3, 2])
    """
    import bioimage_cpp

    sets = bioimage_cpp.utils.UnionFind(count)
    for pair in links:
        sets.merge(np.stack(pair, axis=1, dtype=np.uint64, casting="unsafe"))
    roots = sets.element_labeling().view(np.int64)
    leaders = first_occurrences(roots, count)[roots]
    return np.cumsum(leaders == np.arange(count))[leaders]


def number_in_scan_order(first_voxels: Array, links: Links) -> Array:
    """As `number_objects`, but in the order of each object's first voxel, given the flat index of each piece's."""
    ranks = np.empty(len(first_voxels), np.intp)
    ranks[np.argsort(first_voxels, kind="stable")] = np.arange(len(ranks))
    return number_objects(len(ranks), ((ranks[first], ranks[second]) for first, second in links))[ranks]


def first_occurrences(values: Array, count: int) -> Array:
    """Where each number below `count` first occurs in `values`, or their length if it does not."""
    first = np.full(count, len(values))
    np.minimum.at(first, values, np.arange(len(values)))
    return first


def as_ids(values: Array, name: str, advice: str = "") -> Array:
    """`values` as integers. Floats are taken if they are whole, since ImageJ keeps many labels in that type."""
    if values.dtype.kind != "f":
        return values.astype(np.uint8) if values.dtype == bool else values
    with np.errstate(invalid="ignore"):
        ids = values.astype(np.int64)
    if (wrong := ids != values).any():
        raise ValueError(f"{name} must hold whole numbers, but holds {values[wrong][0]}. {advice}".strip())
    return ids


def as_wide_ids(values: Array) -> Array:
    """Label values as `int64`, or as `uint64` if they are that already, so that tables of many images have one type."""
    ids = as_ids(values, "A label image", "To find the objects in an image, use segmentation.label.")
    return ids if ids.dtype == np.uint64 else ids.astype(np.int64, copy=False)


def holds(dtype: np.dtype[Any], lowest: int, highest: int) -> bool:
    """Whether `dtype` has every whole number from `lowest` to `highest`."""
    if dtype.kind in "iu":
        return np.iinfo(dtype).min <= lowest and highest <= np.iinfo(dtype).max
    if dtype.kind == "f":
        return max(-lowest, highest) <= 2 ** (np.finfo(dtype).nmant + 1)
    return lowest >= 0 and highest <= 1


def check_ids_fit(target: Source, lowest: int, highest: int) -> None:
    if not holds(target.dtype, lowest, highest):
        culprit = lowest if holds(target.dtype, 0, highest) else highest
        raise ValueError(
            f"The output's type {target.dtype} cannot hold the id {culprit}. "
            f"Use an output of type {type_for_ids(lowest, highest)}."
        )


def type_for_ids(lowest: int, highest: int) -> np.dtype[Any]:
    """The usual type of a label image, or a wider one if the ids need it."""
    for dtype in map(np.dtype, ("uint32", "int32", "uint64", "int64")):
        if holds(dtype, lowest, highest):
            return dtype
    raise ValueError(f"No integer type holds ids from {lowest} to {highest}. Use smaller ids.")
