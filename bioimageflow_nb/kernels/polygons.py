"""Which points lie in a polygon."""

import numpy as np

from bioimageflow_nb.kernels.regions import Array


def in_polygon(x: Array, y: Array, corners: Array) -> Array:
    """By the even-odd rule. A point with a coordinate that is not finite lies outside.

    >>> in_polygon(np.array([1, 3, np.nan]), np.array([1, 3, 1]), np.array([[0, 0], [4, 0], [0, 4]])).tolist()
    [True, False, False]
    """
    (left, low), (right, high) = corners.min(axis=0), corners.max(axis=0)
    near = np.flatnonzero((x >= left) & (x <= right) & (y >= low) & (y <= high))
    # In order of height, the points that an edge passes are a slice, so many edges cost no more than a few.
    near = near[np.argsort(y[near])]
    xs, ys, is_odd = x[near], y[near], np.zeros(len(near), bool)
    for (x0, y0), (x1, y1) in zip(corners, np.roll(corners, 1, axis=0), strict=True):
        if y0 != y1:
            passed = slice(*np.searchsorted(ys, sorted((y0, y1))))
            is_odd[passed] ^= xs[passed] < x0 + (ys[passed] - y0) * ((x1 - x0) / (y1 - y0))
    inside = np.zeros(len(x), bool)
    inside[near] = is_odd
    return inside
