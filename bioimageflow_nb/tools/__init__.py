"""The built-in tools."""

from bioimageflow_nb.tools.columns import ColumnRegex, FilterRows
from bioimageflow_nb.tools.files import Files
from bioimageflow_nb.tools.filters import GaussianSmooth
from bioimageflow_nb.tools.generate import Generate
from bioimageflow_nb.tools.measure import MeasureObjects
from bioimageflow_nb.tools.merge import Collect, Concat, CrossJoin, InnerJoin, JoinOnColumn
from bioimageflow_nb.tools.segment import LabelObjects, Threshold

__all__ = [
    "Collect",
    "ColumnRegex",
    "Concat",
    "CrossJoin",
    "Files",
    "FilterRows",
    "GaussianSmooth",
    "Generate",
    "InnerJoin",
    "JoinOnColumn",
    "LabelObjects",
    "MeasureObjects",
    "Threshold",
]
