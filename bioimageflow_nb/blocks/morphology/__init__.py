"""The shapes of objects: measurements, distances, peaks, erosion, dilation and hole filling."""

from bioimageflow_nb.blocks.morphology.distance import distance_transform
from bioimageflow_nb.blocks.morphology.extremes import dilation, erosion
from bioimageflow_nb.blocks.morphology.holes import fill_holes
from bioimageflow_nb.blocks.morphology.maxima import find_local_maxima
from bioimageflow_nb.blocks.morphology.measurements import measure
from bioimageflow_nb.blocks.morphology.nearest import map_points_to_objects

__all__ = [
    "dilation",
    "distance_transform",
    "erosion",
    "fill_holes",
    "find_local_maxima",
    "map_points_to_objects",
    "measure",
]
