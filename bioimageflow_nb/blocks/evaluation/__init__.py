"""Score a segmentation against the truth.

Each metric takes the two images. Its `*_scores` form takes their `contingency_table`, so one pass serves them all.
"""

from bioimageflow_nb.blocks.evaluation.dice import best_dice_scores, dice_score, dice_scores, symmetric_best_dice_score
from bioimageflow_nb.blocks.evaluation.objects import (
    matching,
    matching_scores,
    mean_segmentation_accuracy,
    mean_segmentation_accuracy_scores,
)
from bioimageflow_nb.blocks.evaluation.partitions import (
    cremi_score,
    cremi_scores,
    object_vi,
    object_vi_scores,
    rand_index,
    rand_scores,
    variation_of_information,
    vi_scores,
)
from bioimageflow_nb.blocks.evaluation.points import centroid_matching, coordinate_matching
from bioimageflow_nb.blocks.evaluation.table import ContingencyTable, contingency_table

__all__ = [
    "ContingencyTable",
    "best_dice_scores",
    "centroid_matching",
    "contingency_table",
    "coordinate_matching",
    "cremi_score",
    "cremi_scores",
    "dice_score",
    "dice_scores",
    "matching",
    "matching_scores",
    "mean_segmentation_accuracy",
    "mean_segmentation_accuracy_scores",
    "object_vi",
    "object_vi_scores",
    "rand_index",
    "rand_scores",
    "symmetric_best_dice_score",
    "variation_of_information",
    "vi_scores",
]
