"""Metrics that compare how two images partition their voxels: variation of information, Rand and CREMI."""

import math
from typing import TYPE_CHECKING, Unpack

import numpy as np
from numpy.typing import NDArray

from bioimageflow_nb.blocks.evaluation.table import ContingencyTable, LabelSet, complete_table
from bioimageflow_nb.blocks.operation import operation
from bioimageflow_nb.blocks.options import RunOptions
from bioimageflow_nb.sources import SourceLike

if TYPE_CHECKING:
    import pandas as pd


@operation
def variation_of_information(
    segmentation: SourceLike,
    groundtruth: SourceLike,
    *,
    ignore_seg: LabelSet = None,
    ignore_gt: LabelSet = None,
    use_log2: bool = True,
    **options: Unpack[RunOptions],
) -> tuple[float, float]:
    """How much `segmentation` splits the true objects, and how much it merges them. Both are 0 at best.

    Args:
        segmentation: The label image to judge.
        groundtruth: The true labels. Label 0 counts as an object unless it is ignored.
        ignore_seg: Leave out the voxels that have one of these labels in `segmentation`.
        ignore_gt: Leave out the voxels that have one of these labels in `groundtruth`.
        use_log2: Give bits rather than nats.
        **options: See `RunOptions`.

    Returns:
        `(split, merge)`: the entropy of the segmentation given the truth, and the reverse.

    >>> variation_of_information(np.array([1, 1, 2, 2]), np.array([1, 1, 1, 1]))
    (1.0, 0.0)
    """
    table = complete_table(segmentation, groundtruth, options).drop_ignore(ignore_seg, ignore_gt)
    return vi_scores(table, use_log2=use_log2)


def vi_scores(table: ContingencyTable, *, use_log2: bool = True) -> tuple[float, float]:
    """`variation_of_information` from the table of a segmentation against the truth."""
    split, merge = _information(table, use_log2)
    return float(split.sum() / table.n_points), float(merge.sum() / table.n_points)


@operation
def object_vi(
    segmentation: SourceLike,
    groundtruth: SourceLike,
    *,
    ignore_seg: LabelSet = None,
    ignore_gt: LabelSet = None,
    use_log2: bool = True,
    **options: Unpack[RunOptions],
) -> "pd.DataFrame":
    """The `vi_split` and `vi_merge` of each true object's `label`.

    Their means, weighted by the objects' sizes, are the `variation_of_information`, which has the same arguments.
    """
    table = complete_table(segmentation, groundtruth, options).drop_ignore(ignore_seg, ignore_gt)
    return object_vi_scores(table, use_log2=use_log2)


def object_vi_scores(table: ContingencyTable, *, use_log2: bool = True) -> "pd.DataFrame":
    """`object_vi` from the table of a segmentation against the truth."""
    import pandas as pd

    split, merge = (np.bincount(table.columns, terms) / table.sizes_b for terms in _information(table, use_log2))
    return pd.DataFrame({"label": table.labels_b, "vi_split": split, "vi_merge": merge})


@operation
def rand_index(
    segmentation: SourceLike,
    groundtruth: SourceLike,
    *,
    ignore_seg: LabelSet = None,
    ignore_gt: LabelSet = None,
    **options: Unpack[RunOptions],
) -> tuple[float, float]:
    """The adapted Rand error (0 at best) and the Rand index (1 at best).

    Both count the pairs of voxels that lie in one object, each voxel's pair with itself included. The arguments are
    those of `variation_of_information`.

    >>> rand_index(np.array([1, 1, 2, 2]), np.array([1, 1, 1, 1]))
    (0.3333333333333333, 0.5)
    """
    return rand_scores(complete_table(segmentation, groundtruth, options).drop_ignore(ignore_seg, ignore_gt))


def rand_scores(table: ContingencyTable) -> tuple[float, float]:
    """`rand_index` from the table of a segmentation against the truth."""
    in_both, in_a, in_b = map(_sum_of_squares, (table.counts, table.sizes_a, table.sizes_b))
    disagreeing = in_a + in_b - 2 * in_both
    return disagreeing / (in_a + in_b), 1 - disagreeing / table.n_points**2


@operation
def cremi_score(
    segmentation: SourceLike,
    groundtruth: SourceLike,
    *,
    ignore_seg: LabelSet = None,
    ignore_gt: LabelSet = None,
    use_log2: bool = True,
    **options: Unpack[RunOptions],
) -> tuple[float, float, float, float]:
    """`(split, merge, adapted Rand error, CREMI score)`, the last being `sqrt(error * (split + merge))`.

    The arguments are those of `variation_of_information`.
    """
    table = complete_table(segmentation, groundtruth, options).drop_ignore(ignore_seg, ignore_gt)
    return cremi_scores(table, use_log2=use_log2)


def cremi_scores(table: ContingencyTable, *, use_log2: bool = True) -> tuple[float, float, float, float]:
    """`cremi_score` from the table of a segmentation against the truth."""
    split, merge = vi_scores(table, use_log2=use_log2)
    error, _ = rand_scores(table)
    return split, merge, error, math.sqrt(error * (split + merge))


def _information(table: ContingencyTable, use_log2: bool) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """What the voxels of each entry add to the split and to the merge entropy."""
    log, counts = np.log2 if use_log2 else np.log, table.counts.astype(np.float64)
    return counts * log(table.sizes_b[table.columns] / counts), counts * log(table.sizes_a[table.rows] / counts)


def _sum_of_squares(counts: NDArray[np.int64]) -> int:
    # In Python's integers, as an object of three billion voxels overflows NumPy's.
    return sum(count * count for count in counts.tolist())
