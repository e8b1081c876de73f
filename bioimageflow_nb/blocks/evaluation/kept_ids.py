"""Whether a label image that was made from another still numbers its objects as that one does."""

from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np

from bioimageflow_nb.blocks.evaluation.table import ContingencyTable
from bioimageflow_nb.blocks.grid import to_roi
from bioimageflow_nb.blocks.merging import TableMerger
from bioimageflow_nb.blocks.options import RunOptions
from bioimageflow_nb.blocks.runner import run_blocks
from bioimageflow_nb.sources import Source, SourceLike


def keeps_ids(before: SourceLike, after: SourceLike, **options: Unpack[RunOptions]) -> bool:
    """Whether each object of `after` lies on or against the object of `before` that has its id.

    Among crowded nuclei, a sliver of cytoplasm may touch a neighbour a little more than its own, so that an object
    passes while no other holds more than twice as much of it.

    >>> keeps_ids(np.array([0, 1, 0, 0, 2]), np.array([1, 0, 1, 2, 0])), keeps_ids(np.array([1, 2]), np.array([0, 1]))
    (True, False)
    """
    merger = TableMerger(ContingencyTable._merged)
    run_blocks(_contacts, [before, after], name="Ids", halo=1, on_result=lambda _, part: merger.add(part), **options)
    if (table := merger.merged()) is None:
        return True
    ids, others = table.pairs.T
    own, most = np.zeros((2, len(table.labels_a)), np.int64)
    own[table.rows[ids == others]] = table.counts[ids == others]
    np.maximum.at(most, table.rows[others != 0], table.counts[others != 0])
    return bool(((own > 0) & (2 * own >= most)).all())


def _contacts(block: Any, inputs: Sequence[Source], *_: object) -> ContingencyTable | None:
    """Each voxel of an object counts for the id that was there before or, where there was none, for those beside it."""
    inner = to_roi(block.inner_block_local)
    after = inputs[1][to_roi(block.inner_block)]
    if not after.any():
        return None
    before = np.pad(inputs[0][to_roi(block.outer_block)], 1)

    def shifted(axis: int, step: int) -> Any:
        starts = [part.start + 1 + step * (number == axis) for number, part in enumerate(inner)]
        return before[tuple(slice(start, start + size) for start, size in zip(starts, after.shape, strict=True))]

    inside = after != 0
    new = inside & (shifted(0, 0) == 0)
    beside = [shifted(axis, step)[new] for axis in range(after.ndim) for step in (-1, 1)]
    ids = np.concatenate([after[inside], *[after[new]] * len(beside)])
    return ContingencyTable._of_block(ids, np.concatenate([shifted(0, 0)[inside], *beside]))
