"""Find the positions that agree best with all the links between tiles."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import splu

from bioimageflow_nb.kernels.regions import Array
from bioimageflow_nb.tools.mosaics.matching import Links

_TOLERANCE = 2.0  # Pixels by which a link may differ from the fit.
_NEARLY_WORST = 0.8


class Fit(NamedTuple):
    """For each tile: its position, the confidence of its best link or 0, and whether none leads to most others."""

    positions: Array
    confidence: Array
    is_doubtful: Array


def fit_positions(nominal: Array, links: Links) -> Fit:
    """Least squares, without the links that the others contradict. Each linked group keeps its nominal centre."""
    while True:
        positions, groups = _solve(nominal, links)
        first, second = positions[links.pairs.T]
        errors = np.linalg.norm(second - first - links.offsets, axis=1)
        if errors.max(initial=0) <= _TOLERANCE:
            break
        kept = ~_worst(links.pairs, errors, len(nominal))
        links = Links(*(column[kept] for column in links))
    confidence, sizes = np.zeros(len(nominal)), np.bincount(groups)
    np.maximum.at(confidence, links.pairs, links.confidence[:, np.newaxis])
    is_alone = (sizes[groups] == 1) & (len(nominal) > 1)
    return Fit(positions, confidence, is_alone | (groups != sizes.argmax()))


def _solve(nominal: Array, links: Links) -> tuple[Array, Array]:
    count, weights = len(nominal), links.confidence**2
    rows = np.repeat(np.arange(len(weights)), 2)
    signs = np.tile([-1.0, 1.0], len(weights))
    differences = sparse.csr_array((signs, (rows, links.pairs.ravel())), (len(weights), count))
    weighted = differences.T @ sparse.diags_array(weights)
    normal = weighted @ differences
    _, groups = connected_components(normal, directed=False)
    # Links say nothing of where a group lies, so its first tile is held still, and the group is moved afterwards.
    held = np.zeros(count)
    held[np.unique(groups, return_index=True)[1]] = 1
    moves = splu((normal + sparse.diags_array(held)).tocsc()).solve(weighted @ (links.offsets - differences @ nominal))
    centres = np.stack([np.bincount(groups, along) / np.bincount(groups) for along in moves.T], axis=1)
    return nominal + moves - centres[groups], groups


def _worst(pairs: Array, errors: Array, count: int) -> Array:
    """A false link strains those around it, so of the links that share a tile only the worst goes at a time."""
    ranks, highest = np.argsort(np.argsort(errors, kind="stable")), np.zeros(count, int)
    np.maximum.at(highest, pairs, ranks[:, np.newaxis])
    return (ranks == highest[pairs].max(axis=1)) & (errors > max(_TOLERANCE, _NEARLY_WORST * errors.max()))
