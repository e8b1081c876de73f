"""Arrays in memory, in files and on servers, read and written one region at a time."""

from bioimageflow_nb.sources.base import Source, SourceSpec, from_spec
from bioimageflow_nb.sources.creating import create_source
from bioimageflow_nb.sources.formats.tiff import write_tiff
from bioimageflow_nb.sources.metadata import ImageInfo
from bioimageflow_nb.sources.opening import SourceLike, as_source, open_source, register_source
from bioimageflow_nb.sources.wrappers.affine import AffineSource
from bioimageflow_nb.sources.wrappers.arranging import ArrangedSource
from bioimageflow_nb.sources.wrappers.base import WrapperSource
from bioimageflow_nb.sources.wrappers.extending import ExpandDimsSource, PadSource
from bioimageflow_nb.sources.wrappers.filtered import FilterSource
from bioimageflow_nb.sources.wrappers.pointwise import CastSource, CombinedSource, RescaleSource, ThresholdSource
from bioimageflow_nb.sources.wrappers.regions import ChannelSource, ResizedSource, RoiSource

__all__ = [
    "AffineSource",
    "ArrangedSource",
    "CastSource",
    "ChannelSource",
    "CombinedSource",
    "ExpandDimsSource",
    "FilterSource",
    "ImageInfo",
    "PadSource",
    "RescaleSource",
    "ResizedSource",
    "RoiSource",
    "Source",
    "SourceLike",
    "SourceSpec",
    "ThresholdSource",
    "WrapperSource",
    "as_source",
    "create_source",
    "from_spec",
    "open_source",
    "register_source",
    "write_tiff",
]
