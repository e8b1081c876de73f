"""Cut an array into blocks that are quick to read and safe to write."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from bioimageflow_nb.kernels.regions import Roi, Shape

if TYPE_CHECKING:
    from bioimage_cpp.utils import Block, Blocking, BlockWithHalo

    from bioimageflow_nb.sources import Source

BLOCK_VOXELS = 2**22
"""The usual size of a derived block, and the largest array that is processed in one piece."""

_MAX_BLOCK_VOXELS = 2**24  # Large chunks or a wide halo may stretch a derived block this far.


def to_roi(block: Block) -> Roi:
    """The slices that cut `block` out of an array.

    >>> from bioimage_cpp.utils import Block
    >>> to_roi(Block([0, 8], [4, 16]))
    (slice(0, 4, None), slice(8, 16, None))
    """
    return tuple(map(slice, block.begin, block.end))


def per_axis(value: int | Sequence[int], ndim: int, name: str, minimum: int = 0) -> Shape:
    """One whole number for each axis, from one for all or one for each."""
    try:
        numbers = tuple(map(operator.index, np.broadcast_to(value, ndim) if np.ndim(value) == 0 else value))  # type: ignore[arg-type]
    except TypeError:
        raise TypeError(f"{name} must be made of whole numbers; got {value!r}.") from None
    if len(numbers) != ndim or any(number < minimum for number in numbers):
        raise ValueError(f"{name} needs a number of at least {minimum} for each of the {ndim} axes; got {value!r}.")
    return numbers


def make_blocking(shape: Sequence[int], block_shape: Sequence[int]) -> Blocking:
    """The blocks of a whole array, numbered in scan order as the runner numbers them."""
    import bioimage_cpp

    return bioimage_cpp.utils.Blocking([0] * len(shape), list(shape), list(block_shape))


def with_halo(block: Block, halo: Shape, shape: Shape) -> BlockWithHalo:
    """Widen `block` by `halo`, as far as the array goes."""
    import bioimage_cpp

    begin = [max(0, start - margin) for start, margin in zip(block.begin, halo, strict=True)]
    end = [min(size, stop + margin) for stop, margin, size in zip(block.end, halo, shape, strict=True)]
    return bioimage_cpp.utils.BlockWithHalo(bioimage_cpp.utils.Block(begin, end), block)


def choose_block_shape(
    source: Source,
    outputs: Sequence[Source] = (),
    block_shape: Sequence[int] | None = None,
    *,
    halo: Sequence[int] | None = None,
    voxels: int = BLOCK_VOXELS,
) -> Shape:
    """Check that `block_shape` is safe for writing `outputs`, or derive one of about `voxels` that is.

    A derived shape does not depend on the number of workers, so block ids mean the same in every run.
    """
    unit = write_unit(source.shape, outputs)
    if block_shape is None:
        return _derive(source, unit, halo or (0,) * source.ndim, voxels)
    given = per_axis(block_shape, source.ndim, "block_shape", minimum=1)
    safe = tuple(
        side if side >= size else math.ceil(side / step) * step
        for side, step, size in zip(given, unit, source.shape, strict=True)
    )
    if safe != given:
        raise ValueError(
            f"block_shape {given} is not a multiple of the output's {_unit_name(outputs)} {unit}, so two workers could "
            f"corrupt one that they share. Use block_shape={safe}, or leave it out."
        )
    return given


def write_unit(shape: Shape, outputs: Sequence[Source]) -> Shape:
    """The smallest block of an array of `shape` that covers whole chunks, or whole shards, of every output."""
    units = [_write_unit(shape, output) for output in outputs]
    return tuple(math.lcm(*steps) for steps in zip((1,) * len(shape), *units, strict=True))


def _write_unit(shape: Shape, output: Source) -> Shape:
    piece, ndim = output.shards or output.chunks, len(shape)
    if piece is None:
        return (1,) * ndim
    if output.ndim == ndim:  # In a downsampled output, one chunk stands for several chunks' worth of the input.
        scales = (max(1, round(size / max(1, own))) for size, own in zip(shape, output.shape, strict=True))
        return tuple(map(operator.mul, piece, scales))
    # Channels come first or last.
    if fits := [piece[spatial] for spatial in (slice(-ndim, None), slice(ndim)) if output.shape[spatial] == shape]:
        return tuple(map(math.lcm, *fits))
    raise ValueError(
        f"An output of shape {output.shape} does not lie on the grid of an input of shape {shape}, so two workers "
        "could corrupt a chunk that they share. Return each block's value instead of writing it."
    )


def _unit_name(outputs: Sequence[Source]) -> str:
    return "shards" if any(output.shards for output in outputs) else "chunks"


def _derive(source: Source, unit: Shape, halo: Sequence[int], voxels: int) -> Shape:
    """Double the sides of `unit`: first to spare repeated reads, then to reach the usual size."""
    shape = [max(1, size) for size in source.shape]
    chunks = source.chunks or (1,) * source.ndim
    block = list(map(min, unit, shape))
    aligned = list(map(min, map(math.lcm, unit, chunks), shape))
    if math.prod(aligned) <= _MAX_BLOCK_VOXELS:
        block = aligned
    wanted = [min(size, max(chunk, 8 * margin)) for size, chunk, margin in zip(shape, chunks, halo, strict=True)]
    _grow(block, shape, wanted, _MAX_BLOCK_VOXELS)
    _grow(block, shape, shape, voxels)
    return tuple(block)


def _grow(block: list[int], shape: Sequence[int], goal: Sequence[int], limit: int) -> None:
    last = len(block) - 1
    while short := [axis for axis, side in enumerate(block) if side < goal[axis]]:
        # Rows are contiguous in memory, so the last axis is made the longest.
        axis = min(reversed(short), key=lambda axis: block[axis] / (2 if axis == last else 1))
        side = min(2 * block[axis], shape[axis])
        if math.prod(block) // block[axis] * side > limit:
            return
        block[axis] = side
