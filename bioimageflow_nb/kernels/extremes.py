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
        reach = 0
        while reach < min(radius, values.shape[axis]):
            step = min(reach + 1, radius - reach)  # A longer step would skip voxels at the array's edge.
            values, reach = _widen(np.maximum, values, axis, step), reach + step
    return values


def ball_extreme(choose: np.ufunc, values: Array, radii: Sequence[float]) -> Array:
    """What `choose` makes of the values in the ellipsoid around each voxel, as far as the array goes."""
    halo = reach_of(radii, values.shape)
    rows, result = _rows_of_ball(radii, halo), values.copy()
    for reach in range(halo[-1] + 1):
        values = _widen(choose, values, values.ndim - 1, 1) if reach else values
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


def _widen(choose: np.ufunc, values: Array, axis: int, step: int) -> Array:
    """The extreme of each voxel and the two that lie `step` away along `axis`."""
    result = values.copy()
    for shift in (-step, step):
        _absorb(choose, result, values, (0,) * axis + (shift,))
    return result


def _absorb(choose: np.ufunc, result: Array, values: Array, offset: Shape) -> None:
    """Let each voxel of `result` choose between itself and the voxel of `values` at `offset` from it."""
    here = tuple(slice(-step, None) if step <= 0 else slice(None, -step) for step in offset)
    there = tuple(slice(step, None) if step >= 0 else slice(None, step) for step in offset)
    choose(result[here], values[there], out=result[here])
