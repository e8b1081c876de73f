"""Keep what each block found under provisional ids, until the seams have decided the final ones."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from bioimageflow_nb.blocks.common import temporary_array
from bioimageflow_nb.blocks.grid import make_blocking, to_roi
from bioimageflow_nb.blocks.options import RunOptions
from bioimageflow_nb.blocks.segmentation.ids import check_ids_fit
from bioimageflow_nb.blocks.segmentation.relabelling import write_relabelled
from bioimageflow_nb.kernels.regions import Array, Shape
from bioimageflow_nb.sources import Source

_PIECE_BITS = 32  # A provisional id is the id of the block, followed by this many bits for the piece.


def store_pieces(store: Source, block: Any, block_shape: Shape, pieces: Array) -> None:
    """Write the `pieces` of one block, numbered from 1, to the array of a `PieceRegister`."""
    block_id = make_blocking(store.shape, block_shape).coordinates_to_block_id(block.begin)
    store[to_roi(block)] = (pieces + np.int64(block_id << _PIECE_BITS)).astype(np.int64, copy=False)


class PieceRegister:
    """Numbers the pieces of all blocks through, and pairs up what neighbouring blocks say about their seam.

    Attributes:
        store: The temporary array for `store_pieces`.
        count: The number of pieces so far. Each block has a piece 0, for its background.
    """

    def __init__(self, store: Source, block_shape: Shape) -> None:
        self.store = store
        self.count = 0
        self._blocking = make_blocking(store.shape, block_shape)
        self._offsets = np.zeros(self._blocking.number_of_blocks, np.intp)
        self._waiting: dict[tuple[int, int], tuple[int, Any]] = {}

    def add(self, block_id: int, count: int) -> int:
        """Make room for the `count` pieces of a block, and return the number that its piece 0 gets."""
        self._offsets[block_id] = self.count
        self.count += count
        return self.count - count

    def meet[Side](self, block_id: int, sides: Sequence[tuple[Side, Side]]) -> Iterator[tuple[int, Side, Side]]:
        """Take a block's lower and upper side along each axis, after those of all earlier blocks.

        Yields:
            For each earlier neighbour: the number of its piece 0, its side of the seam, and this block's side.
        """
        for axis, (lower, upper) in enumerate(sides):
            if (neighbour := self._waiting.pop((block_id, axis), None)) is not None:
                yield *neighbour, lower
            if (later := self._blocking.get_neighbor_id(block_id, axis, False)) >= 0:
                self._waiting[later, axis] = int(self._offsets[block_id]), upper

    def write(self, ids: Array, target: Source, options: RunOptions) -> None:
        """Write to `target` the final id of each stored piece."""
        check_ids_fit(target, int(ids.min(initial=0)), int(ids.max(initial=0)))
        ids, offsets = ids.astype(target.dtype), self._offsets

        def lookup(provisional: Array) -> Array:
            return ids[offsets[provisional >> _PIECE_BITS] + (provisional & (2**_PIECE_BITS - 1))]

        write_relabelled(self.store, target, lookup, options)


@contextmanager
def piece_register(shape: Shape, block_shape: Shape, options: RunOptions) -> Iterator[PieceRegister]:
    with temporary_array(shape, np.int64, block_shape, options) as store:
        yield PieceRegister(store, block_shape)
