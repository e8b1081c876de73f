"""The most that a file may claim about itself. A few damaged bytes could otherwise ask for all the memory."""

import math

from bioimageflow_nb.kernels.regions import Shape

MAX_VOXELS = 2**53
MAX_PIECE_BYTES = 2**32
MAX_CHUNKS_PER_SHARD = 2**24
MAX_PLANES = 2**22


class LimitError(OSError):
    """A header describes more than can be read."""


def check_layout(where: object, shape: Shape, itemsize: int, chunks: Shape | None, shards: Shape | None) -> None:
    if math.prod(shape) > MAX_VOXELS:
        raise LimitError(
            f"{where} claims the shape {shape}, and the limit is {MAX_VOXELS:,} voxels. Its header is probably "
            "damaged: copy or export it again."
        )
    if chunks:
        check_piece(where, chunks, itemsize)
    if chunks and shards and (count := math.prod(shards) // math.prod(chunks)) > MAX_CHUNKS_PER_SHARD:
        raise LimitError(
            f"{where} claims {count:,} chunks in one shard, and the limit is {MAX_CHUNKS_PER_SHARD:,}. "
            "Export it with smaller shards."
        )


def check_piece(where: object, shape: Shape, itemsize: int) -> None:
    """A chunk, tile, strip or picture is decoded whole, however little of it is read."""
    if (nbytes := math.prod(shape) * itemsize) > MAX_PIECE_BYTES:
        raise LimitError(
            f"{where} claims {nbytes / 2**30:,.1f} GiB of pixels in one compressed piece, and the limit is "
            f"{MAX_PIECE_BYTES // 2**30} GiB. Export it as an OME-Zarr or a tiled TIFF with smaller chunks."
        )


def check_planes(where: object, count: int) -> None:
    if count > MAX_PLANES:
        raise LimitError(
            f"{where} claims {count:,} planes, and the limit for a TIFF is {MAX_PLANES:,}. If its header is not "
            "damaged, export it as an OME-Zarr."
        )
