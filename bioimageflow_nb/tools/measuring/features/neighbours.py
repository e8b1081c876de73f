"""The family "neighbours": the objects that touch each, and those whose centroids are nearest."""

import numpy as np

from bioimageflow_nb.tools.measuring.features.objects import Columns, Floats, Objects, around, faces, ratio


def touching(objects: Objects) -> Columns:
    offsets = around(objects.ndim)
    rim = np.flatnonzero(objects.at_rim(offsets))
    owner, own = objects.owner[rim], objects.number[rim]
    is_touching, pairs = np.zeros(len(rim), bool), []
    for offset in offsets:
        other = objects.number_at(offset, rim)
        meets = (other > 0) & (other != own)
        is_touching |= meets
        if offset in faces(objects.ndim):
            pairs.append(owner[meets] << 32 | other[meets])
    return {
        "neighbour_count": np.bincount(np.unique(np.concatenate(pairs)) >> 32, minlength=len(objects)),
        "percent_touching": 100 * np.bincount(owner, is_touching) / np.bincount(owner),
    }


def nearest(centroids: Floats) -> Columns:
    """`centroids` has a row for each object of the whole image."""
    from scipy.spatial import KDTree

    distances, found = KDTree(centroids).query(centroids, [2, 3])
    distances[np.isinf(distances)] = np.nan
    first, second = (centroids.take(each, axis=0, mode="clip") - centroids for each in found.T)
    cosine = ratio((first * second).sum(axis=1), distances.prod(axis=1))
    return {
        "nearest_distance": distances[:, 0],
        "second_nearest_distance": distances[:, 1],
        "nearest_angle": np.degrees(np.arccos(cosine.clip(-1, 1))),
    }
