"""The contingency table, from which every metric is computed."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self, Unpack

import numpy as np
from numpy.typing import NDArray

from bioimageflow_nb.blocks.common import reduce_blocks
from bioimageflow_nb.blocks.grouping import group, run_bounds
from bioimageflow_nb.blocks.merging import TableMerger
from bioimageflow_nb.blocks.operation import operation
from bioimageflow_nb.blocks.options import RunOptions, refuse_block_ids
from bioimageflow_nb.blocks.segmentation.ids import as_wide_ids
from bioimageflow_nb.sources import SourceLike

type LabelSet = int | Iterable[int] | None

NOTHING_TO_COMPARE = "There is no voxel to compare: the images are empty, or every voxel is masked out or ignored."


@dataclass(frozen=True, eq=False)
class ContingencyTable:
    """How many voxels each label of an image A shares with each label of an image B.

    Only pairs that overlap have an entry, ordered by A's label and then by B's. Label 0 is a label like any other.

    Attributes:
        labels_a: The distinct labels of A, ascending.
        labels_b: The same for B.
        rows: For each entry, the position of its label in `labels_a`.
        columns: For each entry, the position of its label in `labels_b`.
        counts: For each entry, the number of voxels.
    """

    labels_a: NDArray[Any]
    labels_b: NDArray[Any]
    rows: NDArray[np.intp]
    columns: NDArray[np.intp]
    counts: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.counts)

    @property
    def pairs(self) -> NDArray[Any]:
        """The two labels of each entry, in an array of shape `(len(table), 2)`."""
        a, b = self._entry_labels()
        if a.dtype == b.dtype:
            return np.stack([a, b], axis=1)
        # NumPy would mix signed and unsigned ids as floats, which cannot hold the large ones.
        dtype = object if (a < 0).any() or (b < 0).any() else np.uint64
        return np.stack([a.astype(dtype), b.astype(dtype)], axis=1)

    @property
    def sizes_a(self) -> NDArray[np.int64]:
        """The number of voxels of each of `labels_a`."""
        return _sum_by(self.rows, self.counts, len(self.labels_a))

    @property
    def sizes_b(self) -> NDArray[np.int64]:
        """The number of voxels of each of `labels_b`."""
        return _sum_by(self.columns, self.counts, len(self.labels_b))

    @property
    def n_points(self) -> int:
        """The number of voxels in all."""
        return int(self.counts.sum())

    def as_dicts(self) -> tuple[dict[int, int], dict[int, int]]:
        """The size of each label of A, and of B."""
        return (
            dict(zip(self.labels_a.tolist(), self.sizes_a.tolist(), strict=True)),
            dict(zip(self.labels_b.tolist(), self.sizes_b.tolist(), strict=True)),
        )

    def transpose(self) -> Self:
        """The table of B against A."""
        a, b = self._entry_labels()
        return self._of_counts(b, a, self.counts)

    def drop_ignore(self, ignore_a: LabelSet = None, ignore_b: LabelSet = None) -> Self:
        """The table without the voxels whose label in A is one of `ignore_a`, or in B one of `ignore_b`."""
        kept = ~(is_among(self.labels_a, ignore_a)[self.rows] | is_among(self.labels_b, ignore_b)[self.columns])
        if not kept.any():
            raise ValueError(NOTHING_TO_COMPARE)
        if kept.all():
            return self
        a, b = self._entry_labels()
        return self._of_counts(a[kept], b[kept], self.counts[kept])

    def _entry_labels(self) -> tuple[NDArray[Any], NDArray[Any]]:
        return self.labels_a[self.rows], self.labels_b[self.columns]

    @classmethod
    def _of_counts(cls, a: NDArray[Any], b: NDArray[Any], counts: NDArray[Any]) -> Self:
        """Add up the `counts` of each pair of labels."""
        a, b, counts = _sum_pairs(a, b, counts)
        (labels_a, rows), (labels_b, columns) = group(a), group(b)
        return cls(labels_a, labels_b, rows, columns, counts)

    @classmethod
    def _of_block(cls, a: NDArray[Any], b: NDArray[Any]) -> Self:
        a, b = a.reshape(-1), b.reshape(-1)
        bounds = run_bounds(a, b)
        return cls._of_counts(as_wide_ids(a[bounds[:-1]]), as_wide_ids(b[bounds[:-1]]), np.diff(bounds))

    @classmethod
    def _merged(cls, parts: Sequence[Self]) -> Self:
        columns = zip(*((*part._entry_labels(), part.counts) for part in parts), strict=True)
        return cls._of_counts(*map(np.concatenate, columns))


@operation
def contingency_table(seg_a: SourceLike, seg_b: SourceLike, **options: Unpack[RunOptions]) -> ContingencyTable:
    """Count the overlaps of two label images in one pass. The `*_scores` functions want the segmentation first.

    >>> table = contingency_table(np.array([1, 1, 2, 2]), np.array([5, 5, 5, 0]))
    >>> table.pairs.tolist(), table.counts.tolist()
    ([[1, 5], [2, 0], [2, 5]], [2, 1, 1])
    """
    merger = TableMerger(ContingencyTable._merged)
    reduce_blocks(
        ContingencyTable._of_block, seg_a, seg_b, merge=TableMerger.add, initial=merger, name="Overlaps", **options
    )
    if (table := merger.merged()) is None:
        raise ValueError(NOTHING_TO_COMPARE)
    return table


def complete_table(segmentation: SourceLike, groundtruth: SourceLike, options: RunOptions) -> ContingencyTable:
    refuse_block_ids(options, "A metric")
    return contingency_table(segmentation, groundtruth, **options)


def is_among(labels: NDArray[Any], chosen: LabelSet) -> NDArray[np.bool_]:
    """As `np.isin`, which would compare large ids as floats."""
    ids = [] if chosen is None else list(chosen) if isinstance(chosen, Iterable) else [chosen]
    if not all(isinstance(label, int | np.integer) for label in ids):
        raise TypeError(f"Labels to ignore must be integers; got {chosen!r}.")
    limits = np.iinfo(labels.dtype)
    return np.isin(labels, np.array([int(id_) for id_ in ids if limits.min <= id_ <= limits.max], labels.dtype))


def _sum_pairs(a: NDArray[Any], b: NDArray[Any], counts: NDArray[Any]) -> tuple[NDArray[Any], ...]:
    """The distinct pairs of labels in ascending order, with the sum of each one's counts."""
    bits_a, bits_b, bits_count = map(_bits_needed, (a, b, counts))
    if bits_a + bits_b + bits_count > 63:
        (labels_a, rows), (labels_b, columns) = group(a), group(b)
        cells, entries = group(rows * len(labels_b) + columns)
        rows, columns = np.divmod(cells, len(labels_b))
        return labels_a[rows], labels_b[columns], _sum_by(entries, counts, len(cells))
    # Where all three fit into one number, sorting those is several times quicker than finding their order.
    keys = a.view(np.int64) << bits_b
    keys |= b.view(np.int64)
    keys <<= bits_count
    keys |= counts
    keys.sort()
    cells = keys >> bits_count
    firsts = run_bounds(cells)[:-1]
    keys &= 2**bits_count - 1
    cells = cells[firsts]
    return (cells >> bits_b).view(a.dtype), (cells & 2**bits_b - 1).view(b.dtype), np.add.reduceat(keys, firsts)


def _bits_needed(numbers: NDArray[Any]) -> int:
    """All 64 if one of them is negative."""
    return int(numbers.view(np.uint64).max(initial=0)).bit_length()


def _sum_by(groups: NDArray[np.intp], counts: NDArray[Any], length: int) -> NDArray[np.int64]:
    sums = np.zeros(length, np.int64)
    np.add.at(sums, groups, counts)
    return sums
