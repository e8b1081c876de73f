"""Turn the probability of a boundary into the cost of cutting there."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from bioimageflow_nb.kernels.regions import Array

_LEAST_DOUBT = 0.001  # Or one certain edge would outweigh all others.


def transform_probabilities_to_costs(
    probs: ArrayLike,
    beta: float = 0.5,
    edge_sizes: ArrayLike | None = None,
    edge_populations: Sequence[ArrayLike] | None = None,
    weighting_exponent: float = 1.0,
) -> Array:
    """The log odds against a boundary: positive where two nodes attract each other, and negative where they repel.

    Args:
        probs: The probability of a boundary at each edge.
        beta: Between 0 and 1. A higher value cuts more: an edge repels where its probability exceeds `1 - beta`.
        edge_sizes: If given, each cost is weighted by its edge's size over that of the largest.
        edge_populations: Masks or indices of groups of edges, each of which is weighted by its own largest.
        weighting_exponent: The power to which the weights are raised.

    >>> transform_probabilities_to_costs([0.1, 0.5, 0.9], edge_sizes=[1, 2, 2]).round(2).tolist()
    [1.09, 0.0, -2.19]
    """
    check_beta(beta)
    given = np.asarray(probs, np.float64)
    if not (fits := (given >= 0) & (given <= 1)).all():
        raise ValueError(f"probs must lie from 0 to 1; got {given[~fits][0]}.")
    doubted = _LEAST_DOUBT + (1 - 2 * _LEAST_DOUBT) * given
    costs = np.log((1 - doubted) / doubted) + np.log((1 - beta) / beta)
    if edge_sizes is None:
        return costs
    sizes = np.asarray(edge_sizes, np.float64)
    if sizes.shape != costs.shape or not (sizes > 0).all():
        raise ValueError(f"edge_sizes needs a size above 0 for each of the {costs.size} edges; got {sizes}.")
    for edges in [...] if edge_populations is None else map(np.asarray, edge_populations):
        costs[edges] *= (sizes[edges] / sizes[edges].max(initial=0)) ** weighting_exponent
    return costs


def compute_edge_costs(
    probs: ArrayLike,
    edge_sizes: ArrayLike | None = None,
    z_edge_mask: ArrayLike | None = None,
    beta: float = 0.5,
    weighting_scheme: Literal["none", "all", "xyz", "z"] | None = None,
    weighting_exponent: float = 1.0,
) -> Array:
    """`transform_probabilities_to_costs`, with the weighting chosen by name.

    Args:
        probs: The probability of a boundary at each edge.
        edge_sizes: The size of each edge, for any weighting.
        z_edge_mask: Which edges lie between planes, for "xyz" and "z".
        beta: Between 0 and 1. A higher value cuts more.
        weighting_scheme: "all" weights every edge by its size. "xyz" weights those between planes and those within
            them apart, and "z" only those between planes. By default none is weighted.
        weighting_exponent: The power to which the weights are raised.
    """
    if weighting_scheme in (None, "none"):
        return transform_probabilities_to_costs(probs, beta)
    if weighting_scheme not in ("all", "xyz", "z"):
        raise ValueError(f"weighting_scheme must be 'none', 'all', 'xyz' or 'z'; got {weighting_scheme!r}.")
    if edge_sizes is None or (weighting_scheme != "all" and z_edge_mask is None):
        needed = "edge_sizes" if edge_sizes is None else "z_edge_mask"
        raise ValueError(f"weighting_scheme={weighting_scheme!r} needs {needed}.")
    between = np.asarray(z_edge_mask, bool)
    populations = {"all": None, "xyz": [between, ~between], "z": [between]}[weighting_scheme]
    return transform_probabilities_to_costs(probs, beta, edge_sizes, populations, weighting_exponent)


def check_beta(beta: float) -> None:
    if not 0 < beta < 1:
        raise ValueError(f"beta must lie between 0 and 1, and be neither; got {beta!r}.")
