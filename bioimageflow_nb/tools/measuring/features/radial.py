"""The family "radial": how the intensity is spread from an object's centre to its edge."""

import numpy as np

from bioimageflow_nb.tools.measuring.features.objects import (
    Columns,
    Floats,
    Integers,
    Objects,
    around,
    first_highest,
    ratio,
    starts_of,
)
from bioimageflow_nb.tools.measuring.features.zernike import Discs

_RINGS, _WEDGES = 4, 8


def sectors(objects: Objects) -> Integers:
    """For each pixel, one number for its object, its ring and its wedge.

    The centre is the pixel that lies deepest in the object, and of several, the one nearest to the centroid.
    """
    is_deepest = objects.depth == objects.spread(objects.max(objects.depth))
    centres = first_highest(np.where(is_deepest, -(objects.from_centroid**2).sum(axis=0), -np.inf), objects.starts)
    away = (objects.indices - objects.spread(objects.indices[:, centres])) * objects.steps[:, None]
    walked = _path_lengths(objects, centres)
    walked = np.where(np.isfinite(walked), walked, np.sqrt((away**2).sum(axis=0)))  # No path leads to a loose piece.
    ring = (_RINGS * walked / (walked + objects.depth + 0.001)).astype(np.intp)
    y, x = away[-2:]
    return (objects.owner * _RINGS + ring) * _WEDGES + (y > 0) + 2 * (x > 0) + 4 * (np.abs(y) > np.abs(x))


def radial(objects: Objects, values: Floats, sector: Integers) -> Columns:
    shape = (len(objects), _RINGS, _WEDGES)
    sizes, totals = (np.bincount(sector, each, np.prod(shape)).reshape(shape) for each in (None, values))
    fraction = ratio(totals.sum(axis=2), totals.sum(axis=(1, 2))[:, None])
    means, wedges = ratio(totals, sizes), np.count_nonzero(sizes, axis=2)
    mean = ratio(np.nansum(means, axis=2), wedges)
    by_ring = {
        "fraction": fraction,
        "mean_fraction": ratio(fraction * objects.sizes[:, None], sizes.sum(axis=2)),
        "cv": ratio(np.sqrt(ratio(np.nansum((means - mean[..., None]) ** 2, axis=2), wedges)), mean),
    }
    return {
        f"radial_{name}_{ring + 1}of{_RINGS}": rows[:, ring] for name, rows in by_ring.items() for ring in range(_RINGS)
    }


def radial_zernike(objects: Objects, values: Floats, discs: Discs) -> Columns:
    return {f"radial_{name}": moment / objects.sizes for name, moment in discs.moments(values).items()}


def _path_lengths(objects: Objects, centres: Integers) -> Floats:
    """The shortest way from the centre to each pixel that stays in the object. One wave runs through all objects."""
    lengths = np.full(len(objects.owner), np.inf)
    lengths[centres], front = 0, centres
    steps = {offset: np.linalg.norm(offset * objects.steps) for offset in around(objects.ndim)}
    while len(front):
        reached = []
        for offset, step in steps.items():
            here, there = objects.pairs(offset, front)
            length = lengths[here] + step
            shorter = np.flatnonzero(length < lengths[there] - 1e-9)
            lengths[there[shorter]] = length[shorter]
            reached.append(there[shorter])
        front = np.sort(np.concatenate(reached))
        front = front[starts_of(front)]
    return lengths
