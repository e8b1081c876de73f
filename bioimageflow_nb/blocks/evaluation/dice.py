"""Dice scores, of the foreground and of each object."""

import operator
from functools import partial
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

from bioimageflow_nb.blocks.common import reduce_blocks
from bioimageflow_nb.blocks.evaluation.objects import Overlaps
from bioimageflow_nb.blocks.evaluation.table import NOTHING_TO_COMPARE, ContingencyTable, LabelSet, complete_table
from bioimageflow_nb.blocks.operation import operation
from bioimageflow_nb.blocks.options import RunOptions, refuse_block_ids
from bioimageflow_nb.sources import SourceLike


@operation
def dice_score(
    segmentation: SourceLike,
    groundtruth: SourceLike,
    *,
    threshold_seg: float | None = 0,
    threshold_gt: float | None = 0,
    **options: Unpack[RunOptions],
) -> float:
    """Twice the shared foreground over the sum of both foregrounds: 1 if they are equal, 0 if there is none.

    Args:
        segmentation: A mask, a label image or a probability map.
        groundtruth: The same for the truth.
        threshold_seg: Foreground is above this value. With `None`, the values themselves are weights.
        threshold_gt: The same for `groundtruth`.
        **options: See `RunOptions`.

    >>> dice_score(np.array([1, 1, 2, 0]), np.array([0, 0, 5, 0]))
    0.5
    """
    refuse_block_ids(options, "A metric")
    sums = partial(_foreground_sums, threshold_seg=threshold_seg, threshold_gt=threshold_gt)
    shared, total, voxels = reduce_blocks(
        sums, segmentation, groundtruth, merge=operator.add, initial=np.zeros(3), name="Dice", **options
    )
    if voxels == 0:
        raise ValueError(NOTHING_TO_COMPARE)
    return _dice(shared, total)


def dice_scores(table: ContingencyTable) -> float:
    """`dice_score` of the labels above 0, from the table of a segmentation against the truth."""
    predicted, true = (table.labels_a > 0)[table.rows], (table.labels_b > 0)[table.columns]
    shared, in_predicted, in_true = (int(table.counts[part].sum()) for part in (predicted & true, predicted, true))
    return _dice(shared, in_predicted + in_true)


@operation
def symmetric_best_dice_score(
    segmentation: SourceLike, groundtruth: SourceLike, *, ignore_label: LabelSet = 0, **options: Unpack[RunOptions]
) -> float:
    """Give each object its best Dice score with an object of the other image; the lower of the two images' means.

    The label or labels `ignore_label` are no objects. The score is 0 if either image has no object.

    >>> symmetric_best_dice_score(np.array([1, 1, 0, 2]), np.array([1, 1, 0, 0]))
    0.5
    """
    return best_dice_scores(complete_table(segmentation, groundtruth, options), ignore_label=ignore_label)


def best_dice_scores(table: ContingencyTable, *, ignore_label: LabelSet = 0) -> float:
    """`symmetric_best_dice_score` from the table of a segmentation against the truth."""
    overlaps = Overlaps(table, ignore_label)
    dice = 2 * overlaps.shared / (overlaps.predicted_size + overlaps.true_size)

    def mean_of_best(owners: NDArray[np.intp], is_object: NDArray[np.bool_]) -> float:
        best = np.zeros(len(is_object))
        np.maximum.at(best, owners, dice)
        return float(best[is_object].mean()) if is_object.any() else 0.0

    return min(mean_of_best(overlaps.rows, overlaps.is_predicted), mean_of_best(overlaps.columns, overlaps.is_true))


def _foreground_sums(
    segmentation: NDArray[Any], groundtruth: NDArray[Any], threshold_seg: float | None, threshold_gt: float | None
) -> NDArray[np.float64]:
    """The shared foreground, the sum of both foregrounds and the number of voxels."""
    predicted = segmentation.astype(np.float64) if threshold_seg is None else segmentation > threshold_seg
    true = groundtruth.astype(np.float64) if threshold_gt is None else groundtruth > threshold_gt
    return np.array([_sum(predicted * true), _sum(predicted) + _sum(true), predicted.size], np.float64)


def _sum(weights: NDArray[Any]) -> float:
    return float(np.count_nonzero(weights) if weights.dtype == bool else weights.sum())


def _dice(shared: float, total: float) -> float:
    return float(2 * shared / total) if total else 0.0
