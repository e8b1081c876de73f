"""The lowest or the highest value around each voxel."""

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from bioimageflow_nb.kernels.regions import Array, Shape

_SLACK = 1e-12  # A voxel exactly on the ball's surface belongs to it, however the floats round.


def box_maximum(values: Array, radii: Shape) -> Array:
    """The highest value in the box that reaches `radii` to each side, as far as the array goes."""
    for axis, radius in enumerate(radii):
        if (radius := min(radius, values.shape[axis] - 1)) <= 0:
            continue
        before = (slice(None),) * axis
        values = np.pad(values, [(radius * (each == axis),) * 2 for each in range(values.ndim)], "edge")
        width = 1  # Each voxel stands for this many from itself onwards.
        while step := min(width, 2 * radius + 1 - width):
            values, width = np.maximum(values[*before, :-step], values[*before, step:]), width + step
    return values


def ball_extreme(choose: np.ufunc, values: Array, radii: Sequence[float]) -> Array:
    """What `choose` makes of the values in the ellipsoid around each voxel, as far as the array goes."""
    halo = reach_of(radii, values.shape)
    rows, result = _rows_of_ball(radii, halo), values.copy()
    for reach in range(halo[-1] + 1):
        values = _widen(choose, values) if reach else values
        for offset in rows.get(reach, ()):
            _absorb(choose, result, values, offset)
    return result


def reach_of(radii: Sequence[float], shape: Shape) -> Shape:
    return tuple(max(min(int(radius), size - 1), 0) for radius, size in zip(radii, shape, strict=True))


def _rows_of_ball(radii: Sequence[float], halo: Shape) -> dict[int, list[Shape]]:
    """The offsets of a ball's rows, by how far they reach to each side. Rows of one length share one 1D filter."""
    rows = defaultdict(list)
    for offset in itertools.product(*(range(-margin, margin + 1) for margin in halo[:-1])):
        rest = 1 + _SLACK - sum((step / radius) ** 2 for step, radius in zip(offset, radii, strict=False) if step)
        if rest >= 0:
            rows[min(int(radii[-1] * math.sqrt(rest)), halo[-1])].append(offset)
    return rows


def _widen(choose: np.ufunc, values: Array) -> Array:
    """The extreme of each voxel and its two neighbours in the row."""
    result = values.copy()
    for shift in (-1, 1):
        _absorb(choose, result, values, (0,) * (values.ndim - 1) + (shift,))
    return result


def _absorb(choose: np.ufunc, result: Array, values: Array, offset: Shape) -> None:
    """Let each voxel of `result` choose between itself and the voxel of `values` at `offset` from it."""
    here = tuple(slice(-step, None) if step <= 0 else slice(None, -step) for step in offset)
    there = tuple(slice(step, None) if step >= 0 else slice(None, step) for step in offset)
    choose(result[here], values[there], out=result[here])
