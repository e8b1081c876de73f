"""The object that lies nearest to each of some points."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from bioimageflow_nb.blocks.common import read_mask
from bioimageflow_nb.blocks.grid import to_roi
from bioimageflow_nb.blocks.morphology.space import PerAxis, Space
from bioimageflow_nb.blocks.operation import operation
from bioimageflow_nb.blocks.options import RunOptions, refuse_block_ids
from bioimageflow_nb.blocks.runner import run_blocks
from bioimageflow_nb.kernels.extremes import box_maximum
from bioimageflow_nb.kernels.regions import Array
from bioimageflow_nb.sources import Source, SourceLike, as_source

_SLACK = 1 + 1e-9  # Equal distances are a tie, however the floats round.

type Found = tuple[Array, Array, Array]
"""Which points, the id of an object for each, and how far that is."""


@operation
def map_points_to_objects(
    segmentation: SourceLike, points: ArrayLike, *, sampling: PerAxis | None = None, **options: Unpack[RunOptions]
) -> tuple[Array, Array]:
    """For each point the nearest object, however far it is, and the distance to it. Of equals, the lowest id wins.

    Args:
        segmentation: A 2D or 3D label image.
        points: A row of pixel coordinates for each point, which stands for the voxel that it lies in.
        sampling: The length of a voxel, for all axes or for each.
        **options: See `RunOptions`. Voxels outside `mask` are background.

    Returns:
        The ids and the distances. A point in an object has the distance 0. Without any object they are 0 and infinity.

    >>> map_points_to_objects(np.array([[5, 0, 0, 0, 0, 8]]), [[0, 0], [0, 3]], block_shape=(1, 2))
    (array([5, 8]), array([0., 2.]))
    """
    source = as_source(segmentation)
    refuse_block_ids(options, "map_points_to_objects")
    space = Space.of_one_image(source, "map_points_to_objects")
    steps = np.array(space.spread(space.lengths(1 if sampling is None else sampling, "sampling"), 1.0))
    voxels = _as_voxels(points, source)
    ids, distances = np.zeros(len(voxels), source.dtype), np.full(len(voxels), np.inf)

    def keep_nearer(_: int, found: Found) -> None:
        which, new_ids, new = found
        old = distances[which]
        better = (new * _SLACK < old) | ((new <= old * _SLACK) & (new_ids < ids[which]))
        ids[which[better]], distances[which[better]] = new_ids[better], new[better]

    # Each point looks in its own block, and then in those that lie no farther than what it has found.
    search = partial(_search, voxels, steps)
    run_blocks(partial(search, None), [source], name="Look at points", on_result=keep_nearer, **options)
    run_blocks(partial(search, distances.copy()), [source], name="Look around points", on_result=keep_nearer, **options)
    return ids, distances


def _as_voxels(points: ArrayLike, source: Source) -> Array:
    given = np.asarray(points, np.float64)
    if given.size and given.shape[1:] != (source.ndim,):
        raise ValueError(f"points needs a row of {source.ndim} coordinates for each point; got shape {given.shape}.")
    voxels = np.floor(given.reshape(-1, source.ndim) + 0.5)
    if not (inside := ((voxels >= 0) & (voxels < source.shape)).all(axis=1)).all():
        raise ValueError(f"The point {given[~inside][0].tolist()} lies outside the image of shape {source.shape}.")
    return voxels.astype(np.intp)


def _search(
    voxels: Array, steps: Array, bounds: Array | None, block: Any, inputs: Sequence[Source], _: Any, mask: Source | None
) -> Found | None:
    from scipy.spatial import KDTree

    gaps = np.linalg.norm((voxels - np.clip(voxels, block.begin, np.subtract(block.end, 1))) * steps, axis=1)
    which = np.flatnonzero(gaps == 0 if bounds is None else (gaps > 0) & (gaps <= bounds * _SLACK))
    if not len(which):
        return None
    labels, inside = inputs[0][to_roi(block)], read_mask(mask, to_roi(block))
    labels = labels if inside is None else labels * inside
    # Only the outline of the objects can be nearest to a point outside them.
    beside_background = box_maximum(np.pad(labels == 0, 1, constant_values=True), (1,) * labels.ndim)
    candidates = (labels != 0) & beside_background[(slice(1, -1),) * labels.ndim]
    local = voxels[which] - block.begin
    if bounds is None:
        candidates[*local.T] = labels[*local.T] != 0
    if not candidates.any():
        return None
    places, owners = np.argwhere(candidates), labels[candidates]
    tree = KDTree(places * steps)
    tied = tree.query_ball_point(local * steps, tree.query(local * steps)[0] * _SLACK)
    nearest = np.array([each[owners[each].argmin()] for each in tied])
    return which, owners[nearest], np.linalg.norm((places[nearest] - local) * steps, axis=1)
