"""Find objects and edit label images."""

from bioimageflow_nb.blocks.segmentation.boundaries.cells import segment_boundaries
from bioimageflow_nb.blocks.segmentation.boundaries.costs import compute_edge_costs, transform_probabilities_to_costs
from bioimageflow_nb.blocks.segmentation.boundaries.fragments import find_fragments
from bioimageflow_nb.blocks.segmentation.boundaries.multicut import (
    multicut_decomposition,
    multicut_gaec,
    multicut_kernighan_lin,
)
from bioimageflow_nb.blocks.segmentation.boundaries.regions import RegionGraph, region_graph
from bioimageflow_nb.blocks.segmentation.flooding import watershed
from bioimageflow_nb.blocks.segmentation.labelling import label
from bioimageflow_nb.blocks.segmentation.relabelling import (
    relabel,
    relabel_consecutive,
    segmentation_filter,
    size_filter,
)
from bioimageflow_nb.blocks.segmentation.stitching import stitch_segmentation, stitch_tiled_segmentation

__all__ = [
    "RegionGraph",
    "compute_edge_costs",
    "find_fragments",
    "label",
    "multicut_decomposition",
    "multicut_gaec",
    "multicut_kernighan_lin",
    "region_graph",
    "relabel",
    "relabel_consecutive",
    "segment_boundaries",
    "segmentation_filter",
    "size_filter",
    "stitch_segmentation",
    "stitch_tiled_segmentation",
    "transform_probabilities_to_costs",
    "watershed",
]
