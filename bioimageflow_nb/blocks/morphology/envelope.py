"""One axis of the separable Euclidean distance transform, for lines of any length."""

import numpy as np
from numpy.typing import NDArray

# Few enough for the temporaries to stay in the processor's cache.
_VOXELS_PER_BATCH = 1 << 16


def spread_along(squared: NDArray[np.float64], axis: int, step: float) -> NDArray[np.float64]:
    """Give each position `i` along `axis` the least `squared[j] + (step * (i - j))**2` of its line.

    Starting from 0 on the background and infinity elsewhere, one call per axis gives squared distances.

    >>> spread_along(np.array([np.inf, 0, np.inf, np.inf, 2]), axis=0, step=1.0)
    array([1., 0., 1., 3., 2.])
    """
    result = np.array(np.moveaxis(squared, axis, -1), order="C")
    lines = result.reshape(-1, result.shape[-1])
    batch = max(_VOXELS_PER_BATCH // lines.shape[1], 1)
    for begin in range(0, len(lines), batch):
        _spread_lines(lines[begin : begin + batch], step)
    return np.moveaxis(result, -1, axis)


def _spread_lines(lines: NDArray[np.float64], step: float) -> None:
    """Replace each line by the lower envelope of the parabolas that stand on its finite values.

    Neighbouring parabolas of an envelope cross in ascending order. Pooling two crossings that are out of order into
    their mean, weighted by the parabolas' spacing, gives the crossing of the two outer parabolas. So an isotonic
    regression finds the envelope, without a loop in Python.
    """
    from scipy.optimize import isotonic_regression

    finite = np.isfinite(lines)
    heights = lines[finite]
    if heights.size == 0:
        return
    # All lines go end to end, so far apart that no parabola wins in another's line.
    count, length = lines.shape
    pitch = 2 * length + np.ceil(np.sqrt(heights.max()) / step)
    positions = np.arange(count)[:, None] * pitch + np.arange(length)
    feet = positions[finite]
    spacing = np.diff(feet)
    crossings = (np.diff(heights) / (spacing * step**2) + feet[:-1] + feet[1:]) / 2
    if crossings.size:
        crossings = isotonic_regression(crossings, weights=spacing).x
    nearest = np.searchsorted(crossings, positions)
    lines[:] = heights[nearest] + (step * (positions - feet[nearest])) ** 2
    lines[~finite.any(axis=1)] = np.inf
