"""Which pixels a stroke or an outline covers. `rows` and `columns` are ascending indices, with any gaps or repeats."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from bioimageflow_nb.kernels.regions import Array

type Window = tuple[slice, slice]


def brushed(points: Sequence[Sequence[int]], radius: float, rows: Array, columns: Array) -> tuple[Window, Array]:
    """The part of the grid that a round brush may reach on its way through pixels (y, x), and what it covers there.

    >>> brushed([(0, 1), (1, 2)], 0.5, np.arange(2), np.arange(3))[1].astype(int).tolist()
    [[1, 0], [0, 1]]
    """
    path = np.array(points, float)
    window = _window(path.min(0) - radius, path.max(0) + radius, rows, columns)
    rows, columns = rows[window[0]], columns[window[1]]
    covered = np.zeros((len(rows), len(columns)), bool)
    for start, stop in pairwise(path if len(path) > 1 else [*path, *path]) if covered.size else ():
        near = _window(np.minimum(start, stop) - radius, np.maximum(start, stop) + radius, rows, columns)
        down, across, (dy, dx) = rows[near[0], None] - start[0], columns[near[1]] - start[1], stop - start
        along = ((down * dy + across * dx) / (dy * dy + dx * dx or 1)).clip(0, 1)
        covered[near] |= (down - along * dy) ** 2 + (across - along * dx) ** 2 <= radius**2 + 1e-9
    return window, covered


def enclosed(rings: Sequence[Sequence[Sequence[float]]], rows: Array, columns: Array) -> tuple[Window, Array]:
    """Like `brushed`, for the pixels whose centres lie in a GeoJSON polygon. (x, y) is (0, 0) at the image's corner."""
    corners = [np.array(ring, float)[:, 1::-1] - 0.5 for ring in rings]
    start, stop = np.concatenate(corners), np.concatenate([np.roll(ring, 1, axis=0) for ring in corners])
    window = _window(start.min(0), start.max(0), rows, columns)
    rows, columns = rows[window[0]], columns[window[1]]
    # Along a row, each edge that crosses it turns outside into inside, or back.
    first, last = np.sort(np.searchsorted(rows, [start[:, 0], stop[:, 0]]), axis=0)
    edge = np.repeat(np.arange(len(start)), last - first)
    row = np.arange(len(edge)) - np.searchsorted(edge, edge) + first[edge]
    (y, x), (dy, dx) = start[edge].T, (stop - start)[edge].T
    turns = np.zeros((len(rows), len(columns) + 1), bool)
    # A centre that lies right on an edge goes to its left, as in ImageJ.
    np.logical_xor.at(turns, (row, np.searchsorted(columns, x + (rows[row] - y) * dx / dy, "right")), True)
    return window, np.logical_xor.accumulate(turns[:, :-1], axis=1)


def _window(low: Array, high: Array, rows: Array, columns: Array) -> Window:
    return (
        slice(rows.searchsorted(low[0]), rows.searchsorted(high[0], "right")),
        slice(columns.searchsorted(low[1]), columns.searchsorted(high[1], "right")),
    )
