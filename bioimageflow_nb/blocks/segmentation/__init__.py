"""Find objects and edit label images."""

from bioimageflow_nb.blocks.segmentation.flooding import watershed
from bioimageflow_nb.blocks.segmentation.labelling import label
from bioimageflow_nb.blocks.segmentation.relabelling import relabel, relabel_consecutive, size_filter
from bioimageflow_nb.blocks.segmentation.stitching import stitch_segmentation

__all__ = ["label", "relabel", "relabel_consecutive", "size_filter", "stitch_segmentation", "watershed"]
