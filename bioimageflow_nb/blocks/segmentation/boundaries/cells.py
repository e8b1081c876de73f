"""All stages in one call, from a boundary map to cells."""

from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np

from bioimageflow_nb.blocks.common import get_mask, prepare_output, temporary_array
from bioimageflow_nb.blocks.grid import choose_block_shape
from bioimageflow_nb.blocks.operation import operation
from bioimageflow_nb.blocks.options import RunOptions, check_options, count_workers, refuse_block_ids
from bioimageflow_nb.blocks.segmentation.boundaries.costs import check_beta, transform_probabilities_to_costs
from bioimageflow_nb.blocks.segmentation.boundaries.fragments import find_fragments
from bioimageflow_nb.blocks.segmentation.boundaries.multicut import multicut_decomposition
from bioimageflow_nb.blocks.segmentation.boundaries.regions import RegionGraph, region_graph
from bioimageflow_nb.blocks.segmentation.ids import number_objects
from bioimageflow_nb.blocks.segmentation.relabelling import relabel
from bioimageflow_nb.kernels.regions import Array
from bioimageflow_nb.sources import SourceLike, as_source


@operation
def segment_boundaries(
    boundaries: SourceLike,
    output: SourceLike | None = None,
    beta: float = 0.5,
    min_size: int = 0,
    sigma: float | Sequence[float] = 1.0,
    **options: Unpack[RunOptions],
) -> Any:
    """Find the cells between boundaries, which may have gaps. The result does not depend on the blocks.

    Args:
        boundaries: The probability of a boundary, from 0 to 1, at each voxel of a 2D or 3D image.
        output: An array or a new path to write to. The default is a new `uint32` NumPy array.
        beta: Between 0 and 1. A higher value gives more cells: a boundary counts from about `1 - beta` on.
        min_size: A cell of fewer voxels joins the neighbour behind its weakest boundary. Without any it is removed.
        sigma: See `find_fragments`.
        **options: See `RunOptions`.

    Returns:
        The output, with ids from 1.

    >>> segment_boundaries(np.array([[0, 0.2, 0, 0.9, 0.1, 0]]), sigma=0)
    array([[1, 1, 1, 1, 2, 2]], dtype=uint32)
    """
    check_options(options)
    refuse_block_ids(options, "segment_boundaries")
    check_beta(beta)
    source, given = as_source(boundaries), options.get("block_shape")
    result, target = prepare_output(
        output, source.shape, np.uint32, inputs=[source, get_mask(source, options)], like=source, block_shape=given
    )
    with temporary_array(source.shape, np.uint32, choose_block_shape(source, [target], given), options) as fragments:
        find_fragments(source, fragments, sigma, **options)
        graph = region_graph(fragments, source, **options)
        costs = transform_probabilities_to_costs(graph.strengths, beta, graph.edge_sizes)
        # Kernighan-Lin seldom mends anything here, and its time grows with the square of a large cell's fragments.
        threads = count_workers(options.get("num_workers"))
        cells = multicut_decomposition(graph, costs, threads, "greedy-additive").astype(np.intp)
        relabel(fragments, np.pad(_without_small(graph, cells, min_size), (1, 0)), target, **options)
    return result


def _without_small(graph: RegionGraph, cells: Array, min_size: int) -> Array:
    """The id of each node's cell, from 1. Only small cells choose a neighbour, so no two large ones are joined."""
    graph = graph.merged(cells)
    while len(choices := _weakest_edges(graph, graph.sizes < min_size)):
        groups = number_objects(len(graph.ids), [(choices[:, 0], choices[:, 1])]) - 1
        graph, cells = graph.merged(groups), groups[cells]
    kept = graph.sizes >= min_size
    return (np.cumsum(kept) * kept)[cells]


def _weakest_edges(graph: RegionGraph, chosen: Array) -> Array:
    """One for each of the chosen nodes that has any."""
    near = chosen[graph.edges].any(axis=1)
    edges = graph.edges[near][np.argsort(graph.strengths[near], kind="stable")]
    nodes, first = np.unique(edges, return_index=True)
    return edges[first[chosen[nodes]] // 2]
