"""Join the connected components that were found in separate blocks."""

from dataclasses import dataclass

import numpy as np

from bioimageflow_nb.blocks.segmentation.ids import first_occurrences, number_in_scan_order
from bioimageflow_nb.blocks.segmentation.runs import Runs
from bioimageflow_nb.kernels.regions import Array, Shape


@dataclass(frozen=True)
class BlockSummary:
    """What it takes to join the pieces of one block to those of the others. Positions are in the whole array.

    Attributes:
        origin: Where the block begins.
        first_voxels: The flat index of each piece's first voxel.
        border: The runs that lie next to another block, with the input's values.
        border_pieces: The piece of each of these runs, from 0.
    """

    origin: Shape
    first_voxels: Array
    border: Runs
    border_pieces: Array


def summarize(array: Array, pieces: Runs, origin: Shape, shape: Shape) -> BlockSummary:
    """Summarize the `pieces` of the block `array`, which begins at `origin` in an array of `shape`."""
    first_runs = first_occurrences(pieces.values - 1, int(pieces.values.max(initial=0)))
    border = pieces[_next_to_other_blocks(pieces, origin, shape)]
    return BlockSummary(
        origin,
        pieces[first_runs].placed(origin, shape).starts,
        border.with_values(array.flat[border.starts]).placed(origin, shape),
        border.values - 1,
    )


def _next_to_other_blocks(runs: Runs, origin: Shape, shape: Shape) -> Array:
    *outer, width = runs.shape
    border_rows = np.zeros(outer, bool)
    for axis, side in enumerate(outer):
        planes = np.moveaxis(border_rows, axis, 0)
        planes[0] |= origin[axis] > 0
        planes[-1] |= origin[axis] + side < shape[axis]
    rows = runs.starts // width
    chosen = border_rows.ravel()[rows]
    if width < shape[-1]:
        chosen |= (runs.starts == rows * width) | (runs.stops == (rows + 1) * width)
    return np.flatnonzero(chosen)


class Seams:
    """Takes the summaries of blocks in scan order, and keeps the border runs of only one layer of blocks."""

    def __init__(self, shape: Shape, connectivity: int) -> None:
        self._shape = shape
        self._connectivity = connectivity
        self._axis = next((axis for axis, size in enumerate(shape[:-1]) if size > 1), None)
        self._layer = 0
        self._borders: list[tuple[Runs, Array]] = []
        self._links: list[tuple[Array, Array]] = []
        self._first_voxels = [np.empty(0, np.intp)]
        self._spans: dict[Shape, slice] = {}
        self._count = 0

    def add(self, block: BlockSummary) -> None:
        if self._axis is not None and block.origin[self._axis] != self._layer:
            self._layer = block.origin[self._axis]
            self._link(keep_from=(self._layer - 1) * int(np.prod(self._shape[self._axis + 1 :])))
        self._borders.append((block.border, block.border_pieces + self._count))
        self._first_voxels.append(block.first_voxels)
        self._spans[block.origin] = slice(self._count, self._count + len(block.first_voxels))
        self._count += len(block.first_voxels)

    def resolve(self) -> tuple[Array, dict[Shape, slice]]:
        """The final id of every piece, and for each block's origin which of them are its own."""
        self._link(keep_from=0)
        return number_in_scan_order(np.concatenate(self._first_voxels), self._links), self._spans

    def _link(self, keep_from: int) -> None:
        """Link the border runs at hand, and forget those before a flat index: no later block can touch them."""
        if not self._borders:
            return
        columns = [(runs.starts, runs.stops, runs.values, pieces) for runs, pieces in self._borders]
        starts, stops, values, pieces = map(np.concatenate, zip(*columns, strict=True))
        order = np.argsort(starts, kind="stable")
        runs, pieces = Runs(self._shape, starts, stops, values)[order], pieces[order]
        for first, second in runs.touching(self._connectivity):
            self._links.append(_distinct_pairs(pieces[first], pieces[second], self._count))
        kept = runs.starts >= keep_from
        self._borders = [(runs[kept], pieces[kept])]


def _distinct_pairs(first: Array, second: Array, count: int) -> tuple[Array, Array]:
    differ = first != second
    pairs = np.unique(np.ravel_multi_index((first[differ], second[differ]), (count, count)))
    return pairs // count, pairs % count
