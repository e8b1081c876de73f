"""The built-in tools."""

from bioimageflow_nb.tools.aggregate import Aggregate
from bioimageflow_nb.tools.columns import ColumnRegex, FilterRows, SelectColumns
from bioimageflow_nb.tools.convert import ExtractChannel, ReadImage, SaveOmeZarr
from bioimageflow_nb.tools.files import Files
from bioimageflow_nb.tools.filters import GaussianSmooth, Project, SubtractBackground
from bioimageflow_nb.tools.generate import Generate
from bioimageflow_nb.tools.measure import AssignToParents, CompareToTruth, MeasureObjects
from bioimageflow_nb.tools.merge import Collect, Concat, CrossJoin, InnerJoin, JoinOnColumn
from bioimageflow_nb.tools.montage import Montage
from bioimageflow_nb.tools.objects import ExpandLabels, FilterObjects
from bioimageflow_nb.tools.pairing import PairChannels
from bioimageflow_nb.tools.segment import DetectSpots, LabelObjects, SplitTouching, Threshold
from bioimageflow_nb.tools.sheets.reading import ReadPlateMap, ReadTable
from bioimageflow_nb.tools.sheets.saving import SaveTable
from bioimageflow_nb.tools.tables.groups import GroupRows

__all__ = [
    "Aggregate",
    "AssignToParents",
    "Collect",
    "ColumnRegex",
    "CompareToTruth",
    "Concat",
    "CrossJoin",
    "DetectSpots",
    "ExpandLabels",
    "ExtractChannel",
    "Files",
    "FilterObjects",
    "FilterRows",
    "GaussianSmooth",
    "Generate",
    "GroupRows",
    "InnerJoin",
    "JoinOnColumn",
    "LabelObjects",
    "MeasureObjects",
    "Montage",
    "PairChannels",
    "Project",
    "ReadImage",
    "ReadPlateMap",
    "ReadTable",
    "SaveOmeZarr",
    "SaveTable",
    "SelectColumns",
    "SplitTouching",
    "SubtractBackground",
    "Threshold",
]
