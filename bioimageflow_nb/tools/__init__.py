"""The built-in tools."""

from bioimageflow_nb.tools.annotations.steps import CorrectLabels, Regions, Scribbles
from bioimageflow_nb.tools.classification.object_tools import ClassifyObjects, TrainObjectClassifier
from bioimageflow_nb.tools.classification.pixel_tools import ClassifyPixels, TrainPixelClassifier
from bioimageflow_nb.tools.converting.convert import ExtractChannel, ReadImage, SaveOmeZarr, StackImages
from bioimageflow_nb.tools.figures.curves import PlotDoseResponse
from bioimageflow_nb.tools.figures.distributions import PlotDistributions
from bioimageflow_nb.tools.figures.plates import PlotPlate
from bioimageflow_nb.tools.filtering.filters import GaussianSmooth, MedianFilter, Project, SubtractBackground
from bioimageflow_nb.tools.illumination.correction import CorrectIllumination, EstimateIllumination
from bioimageflow_nb.tools.measuring.measure import MeasureObjects
from bioimageflow_nb.tools.measuring.overlaps import AssignToParents, CompareToTruth
from bioimageflow_nb.tools.measuring.quality import MeasureQuality
from bioimageflow_nb.tools.methods.texts import describe
from bioimageflow_nb.tools.montage.montage import Montage
from bioimageflow_nb.tools.mosaics.stitch import StitchTiles
from bioimageflow_nb.tools.movies.lineages import PlotLineages, SummarizeTracks
from bioimageflow_nb.tools.movies.objects import ListObjects
from bioimageflow_nb.tools.movies.painting import ExportTracks, PaintLabels
from bioimageflow_nb.tools.movies.registration import RegisterFrames
from bioimageflow_nb.tools.movies.tracking import TrackObjects
from bioimageflow_nb.tools.networks.cellpose import SegmentCellpose, SegmentCellposeSAM
from bioimageflow_nb.tools.networks.stardist import SegmentStarDist
from bioimageflow_nb.tools.outlines.exchange import ExportOutlines, ImportOutlines, ListOutlines
from bioimageflow_nb.tools.profiles.controls import NormalizeToControls, ScoreAssay
from bioimageflow_nb.tools.profiles.dose_response import FitDoseResponse
from bioimageflow_nb.tools.profiles.saving import SaveProfiles
from bioimageflow_nb.tools.segmentation.editing import ExpandLabels, FilterObjects, GrowCells, SubtractObjects
from bioimageflow_nb.tools.segmentation.finding import DetectSpots, FillHoles, LabelObjects, SplitTouching, Threshold
from bioimageflow_nb.tools.segmentation.tissue import SegmentBoundaries
from bioimageflow_nb.tools.tables.aggregate import Aggregate
from bioimageflow_nb.tools.tables.columns import ColumnRegex, FilterRows, SelectColumns
from bioimageflow_nb.tools.tables.compartments import JoinCompartments
from bioimageflow_nb.tools.tables.files import Files
from bioimageflow_nb.tools.tables.generate import Generate
from bioimageflow_nb.tools.tables.groups import GroupRows
from bioimageflow_nb.tools.tables.merge import Collect, Concat, CrossJoin, InnerJoin, JoinOnColumn
from bioimageflow_nb.tools.tables.pairing import PairChannels
from bioimageflow_nb.tools.tables.sheets.reading import ReadPlateMap, ReadTable
from bioimageflow_nb.tools.tables.sheets.saving import SaveTable
from bioimageflow_nb.tools.tables.times import ListTimes

__all__ = [
    "Aggregate",
    "AssignToParents",
    "ClassifyObjects",
    "ClassifyPixels",
    "Collect",
    "ColumnRegex",
    "CompareToTruth",
    "Concat",
    "CorrectIllumination",
    "CorrectLabels",
    "CrossJoin",
    "DetectSpots",
    "EstimateIllumination",
    "ExpandLabels",
    "ExportOutlines",
    "ExportTracks",
    "ExtractChannel",
    "Files",
    "FillHoles",
    "FilterObjects",
    "FilterRows",
    "FitDoseResponse",
    "GaussianSmooth",
    "Generate",
    "GroupRows",
    "GrowCells",
    "ImportOutlines",
    "InnerJoin",
    "JoinCompartments",
    "JoinOnColumn",
    "LabelObjects",
    "ListObjects",
    "ListOutlines",
    "ListTimes",
    "MeasureObjects",
    "MeasureQuality",
    "MedianFilter",
    "Montage",
    "NormalizeToControls",
    "PaintLabels",
    "PairChannels",
    "PlotDistributions",
    "PlotDoseResponse",
    "PlotLineages",
    "PlotPlate",
    "Project",
    "ReadImage",
    "ReadPlateMap",
    "ReadTable",
    "Regions",
    "RegisterFrames",
    "SaveOmeZarr",
    "SaveProfiles",
    "SaveTable",
    "ScoreAssay",
    "Scribbles",
    "SegmentBoundaries",
    "SegmentCellpose",
    "SegmentCellposeSAM",
    "SegmentStarDist",
    "SelectColumns",
    "SplitTouching",
    "StackImages",
    "StitchTiles",
    "SubtractBackground",
    "SubtractObjects",
    "SummarizeTracks",
    "Threshold",
    "TrackObjects",
    "TrainObjectClassifier",
    "TrainPixelClassifier",
]

describe(globals()[name] for name in __all__)
