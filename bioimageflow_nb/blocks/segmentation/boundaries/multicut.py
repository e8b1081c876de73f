"""Part a graph so that the edges that are cut cost as little as possible. The solvers are bioimage-cpp's."""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from bioimageflow_nb.blocks.segmentation.boundaries.regions import RegionGraph
from bioimageflow_nb.blocks.segmentation.ids import number_objects
from bioimageflow_nb.kernels.regions import Array


def multicut_gaec(graph: Any, costs: ArrayLike) -> Array:
    """Join the two parts that attract each other most, until none do. This is the quickest solver.

    Args:
        graph: A `RegionGraph`, or a graph of bioimage-cpp.
        costs: For each edge, what it costs to cut it.

    Returns:
        The part of each node, numbered from 0 in the order of the nodes. Each part is connected.
    """
    return _solve(graph, costs, _solver("greedy-additive"))


def multicut_kernighan_lin(graph: Any, costs: ArrayLike, warmstart: bool = True) -> Array:
    """Move nodes between parts while that lowers the cost, with `warmstart` from the result of `multicut_gaec`."""
    import bioimage_cpp

    multicut = bioimage_cpp.graph.multicut
    return _solve(graph, costs, _solver("kernighan-lin") if warmstart else multicut.KernighanLinMulticut())


def multicut_decomposition(
    graph: Any,
    costs: ArrayLike,
    n_threads: int = 1,
    internal_solver: Literal["kernighan-lin", "greedy-additive", "greedy-fixation"] = "kernighan-lin",
) -> Array:
    """Solve apart the pieces that no attracting edge links. The result does not depend on `n_threads`."""
    import bioimage_cpp

    multicut = bioimage_cpp.graph.multicut
    return _solve(graph, costs, multicut.MulticutDecomposer(_solver(internal_solver), number_of_threads=n_threads))


def _solver(name: str) -> Any:
    import bioimage_cpp

    multicut = bioimage_cpp.graph.multicut
    greedy = multicut.GreedyAdditiveMulticut()
    solvers = {
        "kernighan-lin": multicut.ChainedMulticutSolvers([greedy, multicut.KernighanLinMulticut()]),
        "greedy-additive": greedy,
        "greedy-fixation": multicut.GreedyFixationMulticut(),
    }
    if name not in solvers:
        raise ValueError(f"internal_solver must be one of {', '.join(solvers)}; got {name!r}.")
    return solvers[name]


def _solve(graph: Any, costs: ArrayLike, solver: Any) -> Array:
    import bioimage_cpp

    multicut = bioimage_cpp.graph.multicut
    if isinstance(graph, RegionGraph):
        graph = bioimage_cpp.graph.UndirectedGraph.from_unique_edges(len(graph.ids), graph.edges.astype(np.uint64))
    weights, count = np.asarray(costs, np.float64), graph.number_of_nodes
    if weights.shape != (graph.number_of_edges,) or not np.isfinite(weights).all():
        raise ValueError(f"costs needs a finite number for each of the {graph.number_of_edges} edges; got {weights}.")
    if not weights.size:
        return np.arange(count, dtype=np.uint64)
    parts = solver.optimize(multicut.MulticutObjective(graph, weights))
    first, second = graph.uv_ids().T
    joined = parts[first] == parts[second]
    return (number_objects(count, [(first[joined], second[joined])]) - 1).astype(np.uint64)
