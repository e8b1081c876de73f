"""The region graph: which fragments touch, and how strong the boundary between them is."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, Unpack

import numpy as np

from bioimageflow_nb.blocks.common import get_mask, is_direct, read_mask, whole
from bioimageflow_nb.blocks.grid import to_roi
from bioimageflow_nb.blocks.grouping import group, run_bounds
from bioimageflow_nb.blocks.job import check_sources
from bioimageflow_nb.blocks.operation import operation
from bioimageflow_nb.blocks.options import RunOptions, refuse_block_ids
from bioimageflow_nb.blocks.runner import run_blocks
from bioimageflow_nb.blocks.segmentation.ids import as_wide_ids
from bioimageflow_nb.kernels.regions import Array, Roi, relative
from bioimageflow_nb.sources import Source, SourceLike, as_source

_LEVELS = 2**16  # Strengths are added up as whole numbers, whose sum does not depend on the blocks.


@dataclass(frozen=True)
class RegionGraph:
    """The regions of a label image as nodes, with an edge between two that share a face.

    Attributes:
        ids: The label of each node, ascending. Background is no node.
        sizes: The number of voxels of each node.
        edges: Two nodes for each edge, as positions in `ids`, the lower first. The rows are sorted.
        edge_sizes: The number of faces along each edge.
        strengths: The mean boundary value along each edge. Of the two voxels at a face, the higher counts.
    """

    ids: Array
    sizes: Array
    edges: Array
    edge_sizes: Array
    strengths: Array

    def merged(self, groups: Array) -> Self:
        """The graph in which each node has become part of its group. The groups are numbered from 0, without gaps."""
        sizes = np.bincount(groups, self.sizes).astype(np.int64)
        first, second = groups[self.edges].T
        edges, faces, sums = _by_pair(first, second, self.edge_sizes, self.strengths * self.edge_sizes)
        return type(self)(np.arange(len(sizes)), sizes, edges, faces, sums / faces)


class _Part(NamedTuple):
    """The graph of one block, with the sum of the levels along each edge."""

    ids: Array
    sizes: Array
    edges: Array
    faces: Array
    sums: Array


@operation
def region_graph(fragments: SourceLike, boundaries: SourceLike, **options: Unpack[RunOptions]) -> RegionGraph:
    """Find which fragments touch, and average the boundary map along each contact. It is the same in any blocks.

    Args:
        fragments: A label image.
        boundaries: The probability of a boundary, from 0 to 1, at each voxel.
        **options: See `RunOptions`. Voxels outside `mask` are background.

    >>> graph = region_graph(np.array([4, 4, 9, 0, 7]), np.array([0, 0.25, 0.5, 1, 1]))
    >>> graph.ids[graph.edges].tolist(), graph.strengths.tolist()
    ([[4, 9]], [0.5])
    """
    sources = as_source(fragments), as_source(boundaries)
    check_sources(sources)
    refuse_block_ids(options, "region_graph")
    none = np.empty(0, np.int64)
    parts = [_Part(as_wide_ids(np.empty(0, sources[0].dtype)), none, none.reshape(0, 2), none, none)]
    if not is_direct(sources[0], options):
        run_blocks(
            lambda block, inputs, _, mask: _part(to_roi(block.inner_block), inputs, mask),
            sources,
            name="Region graph",
            halo=1,
            on_result=lambda _, part: parts.append(part),
            **options,
        )
    elif sources[0].size:
        parts.append(_part(whole(sources[0]), sources, get_mask(sources[0], options)))
    return _joined(parts)


def _part(roi: Roi, sources: Sequence[Source], mask: Source | None) -> _Part:
    """A face belongs to the block of the voxel before it."""
    outer = tuple(slice(part.start, min(part.stop + 1, size)) for part, size in zip(roi, sources[0].shape, strict=True))
    labels, values, own = sources[0][outer], sources[1][outer], relative(roi, outer)
    if (inside := read_mask(mask, outer)) is not None:
        labels = labels * inside
    bounds = run_bounds(labels)
    ids, numbers = group(as_wide_ids(labels.reshape(-1)[bounds[:-1]]))
    nodes = np.repeat(np.where(ids[numbers] == 0, -1, numbers).astype(np.int32), np.diff(bounds)).reshape(labels.shape)
    contacts = [_contacts(nodes, values, own, axis) for axis in range(nodes.ndim)]
    first, second, strengths = map(np.concatenate, zip(*contacts, strict=True))
    if not (fits := (values >= 0) & (values <= 1) | (nodes < 0)).all():
        raise ValueError(
            f"boundaries must be probabilities from 0 to 1, but holds {values[~fits][0]}. "
            "Pass RescaleSource(boundaries, in_range=...)."
        )
    sizes = np.bincount(nodes[own].reshape(-1) + 1, minlength=len(ids) + 1)[1:]
    return _Part(ids, sizes, *_by_pair(first, second, None, np.rint(strengths.astype(np.float64) * _LEVELS)))


def _contacts(nodes: Array, values: Array, own: Roi, axis: int) -> tuple[Array, Array, Array]:
    before, after = ((*own[:axis], part, *own[axis + 1 :]) for part in (slice(-1), slice(1, None)))
    touch = (nodes[before] != nodes[after]) & (nodes[before] >= 0) & (nodes[after] >= 0)
    return nodes[before][touch], nodes[after][touch], np.maximum(values[before][touch], values[after][touch])


def _by_pair(first: Array, second: Array, faces: Array | None, sums: Array) -> tuple[Array, Array, Array]:
    """Each pair of different nodes once, with its totals."""
    keys = np.minimum(first, second).astype(np.int64) << 32 | np.maximum(first, second)
    pairs, places = np.unique(keys, return_inverse=True)
    edges = np.stack([pairs >> 32, pairs & (2**32 - 1)], axis=1)
    kept = edges[:, 0] != edges[:, 1]
    return edges[kept], np.bincount(places, faces).astype(np.int64)[kept], np.bincount(places, sums)[kept]


def _joined(parts: list[_Part]) -> RegionGraph:
    def column(name: str) -> Any:
        return np.concatenate([getattr(part, name) for part in parts])

    ids, places = np.unique(column("ids"), return_inverse=True)
    sizes = np.bincount(places, column("sizes")).astype(np.int64)
    nodes, is_node = np.cumsum(ids != 0) - 1, ids != 0
    first, second = np.concatenate([nodes[np.searchsorted(ids, part.ids)][part.edges] for part in parts]).T
    edges, faces, sums = _by_pair(first, second, column("faces"), column("sums"))
    return RegionGraph(ids[is_node], sizes[is_node], edges, faces, sums / faces / _LEVELS)
