"""The outlines of a label image. They run along the edges of the pixels, so they enclose exactly the objects."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from bioimageflow_nb.kernels.regions import Array
from bioimageflow_nb.sources import RoiSource, Source, as_source
from bioimageflow_nb.tools.outlines.geometry import Feature, enclosing, make_feature

_TILE_SIDE = 2048


def outlines_of(labels: Any, classes: Mapping[tuple[int, int], str] | None = None) -> list[Feature]:
    """A feature named "label 7", and so on, for each object on each plane, with its holes and all its parts.

    Args:
        labels: A 2D array, or a source of any size with named axes.
        classes: The class of each (time, label) that has one. Without a time axis, the time is 0.

    >>> outlines_of(np.array([[0, 7]]))[0]["geometry"]["coordinates"]
    [[[1, 0], [2, 0], [2, 1], [1, 1], [1, 0]]]
    """
    source = as_source(labels)
    axes = source.axes or "YX"
    if axes not in ("YX", "ZYX", "TYX", "TZYX") or len(axes) != source.ndim or source.dtype.kind not in "biu":
        raise ValueError(f"Labels must be whole numbers with the axes YX, ZYX, TYX or TZYX; got {source!r}.")
    features = []
    for place in np.ndindex(source.shape[:-2]):
        plane = dict(zip(axes.lower(), place, strict=False))
        for label, rings in itertools.groupby(_rings(RoiSource(source, place, squeeze=True)), lambda each: each[0]):
            of_class = (classes or {}).get((plane.get("t", 0), label))
            features.append(make_feature(enclosing([ring for _, ring in rings]), plane, f"label {label}", of_class))
    return features


def _rings(plane: Source) -> Iterator[tuple[int, Array]]:
    """Each ring with its label, in the order of the labels."""
    if not (found := list(_corners(plane))):
        return
    labels, x, y, dx, dy = map(np.concatenate, zip(*found, strict=True))
    if labels.min() < 0:
        raise ValueError(f"The labels hold {labels.min()}. They must be positive, with 0 for the background.")
    # Along a line of the grid, an object's first corner is joined to its second, the third to the fourth, and so on.
    by_rows, by_columns = np.lexsort((dx, x, y, labels)), np.lexsort((dy, y, x, labels))
    partners = np.empty((2, len(labels)), np.intp)
    for own, order in zip(partners, (by_rows, by_columns), strict=True):
        own[order[::2]], own[order[1::2]] = order[1::2], order[::2]
    (beside, beneath), points = partners.tolist(), list(zip(x.tolist(), y.tolist(), strict=True))
    seen = [False] * len(labels)
    for first in by_rows[::2].tolist():
        walk, corner = list[tuple[int, int]](), first
        while not seen[corner]:
            seen[corner] = seen[beside[corner]] = True
            walk += points[corner], points[beside[corner]]
            corner = beneath[beside[corner]]
        yield from ((int(labels[first]), np.array(loop)) for loop in _simple_loops(walk))


def _corners(plane: Source) -> Iterator[tuple[Array, ...]]:
    """The label, x and y of each corner of an outline, and in which direction its two edges leave it."""
    height, width = plane.shape
    for top, left in itertools.product(range(0, height + 1, _TILE_SIDE), range(0, width + 1, _TILE_SIDE)):
        bottom, right = top + _TILE_SIDE, left + _TILE_SIDE
        tile = plane[max(0, top - 1) : bottom, max(0, left - 1) : right]
        tile = np.pad(tile, [(int(top == 0), int(bottom > height)), (int(left == 0), int(right > width))])
        side = {-1: slice(None, -1), 1: slice(1, None)}
        for dy, dx in itertools.product(side, side):
            own, opposite = tile[side[dy], side[dx]], tile[side[-dy], side[-dx]]
            across, down = own == tile[side[dy], side[-dx]], own == tile[side[-dy], side[dx]]
            y, x = np.nonzero((own != 0) & (across == down) & ~(across & (own == opposite)))
            if len(y):
                outwards = np.where(across[y, x], -1, 1)
                yield own[y, x], x + left, y + top, dx * outwards, dy * outwards


def _simple_loops(walk: list[tuple[int, int]]) -> Iterator[list[tuple[int, int]]]:
    """Cut a closed walk where it touches itself, which QuPath would call an invalid polygon."""
    path: dict[tuple[int, int], None] = {}
    for point in [*walk, *walk[:1]]:
        if point in path:
            loop = []
            while (last := path.popitem()[0]) != point:
                loop.append(last)
            yield [point, *loop[::-1]]
        path[point] = None
