"""Tools that compare two label images."""

from typing import TYPE_CHECKING, Annotated, NamedTuple

import numpy as np

from bioimageflow_nb.authoring import LabelsSource
from bioimageflow_nb.core import Category, Connectable, GUIMeta, IdsOf, Range
from bioimageflow_nb.tools.fields import built_in

if TYPE_CHECKING:
    from bioimageflow_nb.blocks.evaluation import ContingencyTable


class Parent(NamedTuple):
    label: Annotated[int, IdsOf("parents")]
    child_count: int


@built_in(Category.MEASUREMENT, per="frame")
def AssignToParents(
    labels: Annotated[LabelsSource, GUIMeta("Children", connectable=Connectable.BY_DEFAULT)],
    parents: Annotated[LabelsSource, GUIMeta("Parents", connectable=Connectable.BY_DEFAULT)],
) -> list[Parent]:
    """Count the objects of `labels` in each object of `parents`, such as the spots in each nucleus.

    There is one row for each parent, also for one without children. A child belongs to the parent that holds most of
    its pixels, the lowest label winning a tie. One that overlaps none is not counted.
    """
    table = _overlaps(labels=labels, parents=parents)
    return [Parent(*each) for each in zip(table.labels_b.tolist(), _count_children(table), strict=True) if each[0]]


class Scores(NamedTuple):
    precision: float
    recall: float
    f1: float
    segmentation_accuracy: float
    mean_segmentation_accuracy: float
    true_positives: int
    false_positives: int
    false_negatives: int
    dice: float
    vi_split: float
    vi_merge: float
    adapted_rand_error: float


@built_in(Category.MEASUREMENT, per="frame")
def CompareToTruth(
    labels: LabelsSource,
    truth: Annotated[LabelsSource, GUIMeta("Truth", connectable=Connectable.BY_DEFAULT)],
    iou_threshold: Annotated[
        float, Range(0, 1), GUIMeta("Least overlap", "The intersection over union of a match.", min=0.05, step=0.05)
    ] = 0.5,
) -> Scores:
    """Score labels against the true ones. A time series gets one row for each time point.

    Objects match one to one where their intersection over union is at least `iou_threshold`.
    `mean_segmentation_accuracy` is the mean of `segmentation_accuracy` over the thresholds 0.5, 0.55, ..., 0.95.

    `vi_split`, `vi_merge` and `adapted_rand_error` count the background as an object. Each value in `truth` is one
    object, so pass a binary truth through `LabelObjects` first.
    """
    from bioimageflow_nb.blocks import evaluation

    table = _overlaps(labels=labels, truth=truth)
    split, merge = evaluation.vi_scores(table)
    return Scores(
        **evaluation.matching_scores(table, threshold=iou_threshold),  # type: ignore[arg-type]
        mean_segmentation_accuracy=evaluation.mean_segmentation_accuracy_scores(table),  # type: ignore[arg-type]
        dice=evaluation.dice_scores(table),
        vi_split=split,
        vi_merge=merge,
        adapted_rand_error=evaluation.rand_scores(table)[0],
    )


def _overlaps(**images: LabelsSource) -> "ContingencyTable":
    """How many pixels each label of one image shares with each of another."""
    from bioimageflow_nb.authoring import check_same_grid
    from bioimageflow_nb.blocks.evaluation import contingency_table

    check_same_grid(images)
    first, second = images.values()
    return contingency_table(first, second)


def _count_children(table: "ContingencyTable") -> list[int]:
    shared = (table.labels_a != 0)[table.rows] & (table.labels_b != 0)[table.columns]
    children, parents, sizes = table.rows[shared], table.columns[shared], table.counts[shared]
    order = np.lexsort((parents, -sizes, children))
    _, best = np.unique(children[order], return_index=True)
    return np.bincount(parents[order][best], minlength=len(table.labels_b)).tolist()
