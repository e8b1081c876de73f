from bioimageflow_nb.authoring.annotations import (
    AnyImage,
    Channel,
    GreySource,
    ImageSource,
    LabelsSource,
    Length,
    Lengths,
    MaskSource,
    Model,
    Output,
    parse_length,
)
from bioimageflow_nb.authoring.axes import (
    calibration,
    check_same_grid,
    in_ome_order,
    in_voxels,
    space_axes,
    timed_frames,
    times_of,
    voxel_steps,
    widths_along_axes,
)
from bioimageflow_nb.authoring.block_tool import BlockTool
from bioimageflow_nb.authoring.functions import tool
from bioimageflow_nb.authoring.opening import open_image, open_labels, open_mask, open_stated
from bioimageflow_nb.authoring.writing import fill, save, scratch
from bioimageflow_nb.blocks.operation import spread_options
from bioimageflow_nb.core.observing.notices import warn
from bioimageflow_nb.sources.metadata import channel_axis
from bioimageflow_nb.sources.wrappers.regions import names_of_channels

__all__ = [
    "AnyImage",
    "BlockTool",
    "Channel",
    "GreySource",
    "ImageSource",
    "LabelsSource",
    "Length",
    "Lengths",
    "MaskSource",
    "Model",
    "Output",
    "calibration",
    "channel_axis",
    "check_same_grid",
    "fill",
    "in_ome_order",
    "in_voxels",
    "names_of_channels",
    "open_image",
    "open_labels",
    "open_mask",
    "open_stated",
    "parse_length",
    "save",
    "scratch",
    "space_axes",
    "spread_options",
    "timed_frames",
    "times_of",
    "tool",
    "voxel_steps",
    "warn",
    "widths_along_axes",
]
