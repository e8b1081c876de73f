"""Metrics that pair each segmented object with a true one."""

from collections.abc import Sequence
from typing import Literal, Unpack

import numpy as np
from numpy.typing import NDArray

from bioimageflow_nb.blocks.evaluation.table import ContingencyTable, LabelSet, complete_table, is_among
from bioimageflow_nb.blocks.operation import operation
from bioimageflow_nb.blocks.options import RunOptions
from bioimageflow_nb.sources import SourceLike

type Criterion = Literal["iou", "iot", "iop"]
type Thresholds = Sequence[float] | NDArray[np.float64] | None
type Accuracies = tuple[float, NDArray[np.float64]]

_DEFAULT_THRESHOLDS = tuple(percent / 100 for percent in range(50, 100, 5))
# Thresholds from np.arange lie a hair above the decimals that they stand for.
_THRESHOLD_SLACK = 1 - 1e-14


@operation
def matching(
    segmentation: SourceLike,
    groundtruth: SourceLike,
    *,
    threshold: float = 0.5,
    criterion: Criterion = "iou",
    ignore_label: LabelSet = 0,
    **options: Unpack[RunOptions],
) -> dict[str, float]:
    """Match as many objects as possible one to one, and score how many that is.

    Args:
        segmentation: The label image to judge.
        groundtruth: The true labels.
        threshold: The least overlap at which two objects can match, above 0 and up to 1.
        criterion: The overlap is the intersection over the union ("iou"), over the true object ("iot") or over the
            predicted object ("iop").
        ignore_label: The label or labels that are no objects, in either image. Their voxels still count in unions.
        **options: See `RunOptions`.

    Returns:
        `precision`, `recall`, `segmentation_accuracy` and `f1`, each 0 if nothing matches, and the numbers of
        `true_positives`, `false_positives` and `false_negatives`.

    >>> scores = matching(np.array([1, 1, 2, 2]), np.array([1, 1, 1, 1]))
    >>> scores["precision"], scores["recall"], scores["false_positives"]
    (0.5, 1.0, 1)
    """
    _check_thresholds([threshold])
    _check_criterion(criterion)
    table = complete_table(segmentation, groundtruth, options)
    return matching_scores(table, threshold=threshold, criterion=criterion, ignore_label=ignore_label)


def matching_scores(
    table: ContingencyTable, *, threshold: float = 0.5, criterion: Criterion = "iou", ignore_label: LabelSet = 0
) -> dict[str, float]:
    """`matching` from the table of a segmentation against the truth."""
    _check_thresholds([threshold])
    _check_criterion(criterion)
    return Overlaps(table, ignore_label).scores(criterion, threshold)


@operation
def mean_segmentation_accuracy(
    segmentation: SourceLike,
    groundtruth: SourceLike,
    *,
    thresholds: Thresholds = None,
    ignore_label: LabelSet = 0,
    return_accuracies: bool = False,
    **options: Unpack[RunOptions],
) -> float | Accuracies:
    """The mean of `matching`'s TP / (TP + FP + FN) over IoU `thresholds`, by default 0.50, 0.55, ..., 0.95.

    With `return_accuracies`, the result is that mean and the accuracy at each threshold.

    >>> mean_segmentation_accuracy(np.array([1, 1, 1, 0]), np.array([1, 1, 1, 1]))
    0.6
    """
    checked = _check_thresholds(thresholds)
    table = complete_table(segmentation, groundtruth, options)
    return mean_segmentation_accuracy_scores(
        table, thresholds=checked, ignore_label=ignore_label, return_accuracies=return_accuracies
    )


def mean_segmentation_accuracy_scores(
    table: ContingencyTable,
    *,
    thresholds: Thresholds = None,
    ignore_label: LabelSet = 0,
    return_accuracies: bool = False,
) -> float | Accuracies:
    """`mean_segmentation_accuracy` from the table of a segmentation against the truth."""
    overlaps = Overlaps(table, ignore_label)
    scores = [overlaps.scores("iou", threshold) for threshold in _check_thresholds(thresholds)]
    accuracies = np.array([score["segmentation_accuracy"] for score in scores])
    return (float(accuracies.mean()), accuracies) if return_accuracies else float(accuracies.mean())


class Overlaps:
    """The entries of a table in which both labels are objects."""

    def __init__(self, table: ContingencyTable, ignore_label: LabelSet) -> None:
        self.is_predicted, self.is_true = (~is_among(ids, ignore_label) for ids in (table.labels_a, table.labels_b))
        kept = self.is_predicted[table.rows] & self.is_true[table.columns]
        self.rows, self.columns, self.shared = table.rows[kept], table.columns[kept], table.counts[kept]
        self.predicted_size, self.true_size = table.sizes_a[self.rows], table.sizes_b[self.columns]

    def scores(self, criterion: Criterion, threshold: float) -> dict[str, float]:
        union = self.predicted_size + self.true_size - self.shared
        whole = {"iou": union, "iot": self.true_size, "iop": self.predicted_size}[criterion]
        close = self.shared / whole >= threshold * _THRESHOLD_SLACK
        matched = count_matches(self.rows[close], self.columns[close])
        return scores_of_counts(matched, int(self.is_predicted.sum()), int(self.is_true.sum()))


def scores_of_counts(matched: int, predicted: int, true: int) -> dict[str, float]:
    return {
        "precision": matched / max(predicted, 1),
        "recall": matched / max(true, 1),
        "segmentation_accuracy": matched / max(predicted + true - matched, 1),
        "f1": 2 * matched / max(predicted + true, 1),
        "true_positives": matched,
        "false_positives": predicted - matched,
        "false_negatives": true - matched,
    }


def count_matches(rows: NDArray[np.intp], columns: NDArray[np.intp]) -> int:
    """The most pairs `(row, column)` that can be chosen with no row or column used twice."""
    if len(rows) == 0 or max(np.bincount(rows).max(), np.bincount(columns).max()) == 1:
        return len(rows)  # Always so above an IoU of 0.5.
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import maximum_bipartite_matching

    partners = maximum_bipartite_matching(csr_array((np.ones(len(rows), bool), (rows, columns))))
    return int(np.count_nonzero(partners >= 0))


def _check_thresholds(thresholds: Thresholds) -> list[float]:
    values = [float(value) for value in (_DEFAULT_THRESHOLDS if thresholds is None else thresholds)]
    if not values or not all(0 < value <= 1 for value in values):
        raise ValueError(f"Matching needs a threshold above 0 and up to 1, such as 0.5; got {values}.")
    return values


def _check_criterion(criterion: str) -> None:
    if criterion not in ("iou", "iot", "iop"):
        raise ValueError(f"criterion must be 'iou', 'iot' or 'iop'; got {criterion!r}.")
