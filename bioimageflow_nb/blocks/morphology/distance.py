"""The exact Euclidean distance transform.

Where the background is near, a block needs only a halo, and the distances that it finds show how wide that must be.
If some block would need too wide a one, the transform is instead taken one axis at a time, on whole lines.
"""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from itertools import cycle
from typing import Any, Unpack

import numpy as np

from bioimageflow_nb.blocks.common import (
    get_mask,
    is_direct,
    prepare_output,
    read_mask,
    temporary_array,
    whole,
    write_masked,
)
from bioimageflow_nb.blocks.grid import choose_block_shape, to_roi
from bioimageflow_nb.blocks.morphology.envelope import spread_along
from bioimageflow_nb.blocks.morphology.regions import unmasked
from bioimageflow_nb.blocks.morphology.space import PerAxis, Space
from bioimageflow_nb.blocks.operation import operation
from bioimageflow_nb.blocks.options import RunOptions, refuse_block_ids
from bioimageflow_nb.blocks.runner import run_blocks
from bioimageflow_nb.kernels.regions import Array, Roi, Shape, relative, roi_shape, widen
from bioimageflow_nb.sources import Source, SourceLike, as_source

type Steps = tuple[float, ...]

_NAME = "Distance transform"
_FIRST_RADIUS = 8  # In voxels of the finest axis
_MAX_GROWTH = 4  # How many times its first size a block's surroundings may grow to
_TILE_VOXELS = 2**15  # The size of the chunks that carry squared distances from one axis to the next


@operation
def distance_transform(
    input: SourceLike,
    output: SourceLike | None = None,
    *,
    sampling: PerAxis | None = None,
    **options: Unpack[RunOptions],
) -> Any:
    """The Euclidean distance from each voxel to the nearest one that is 0, however far away that is.

    Args:
        input: A 2D or 3D mask. If it has no 0 at all, every distance is infinite.
        output: A float array of the same shape, a path for a new one, or `None` for a new float32 NumPy array.
        sampling: The size of a voxel: one number, one for each axis, or a source's `pixel_size`. The default is 1.
        **options: See `RunOptions`. Outside a `mask` the output stays as it is.

    >>> distance_transform(np.array([0, 1, 1, 1, 1, 0]), sampling=0.5, block_shape=(2,)).tolist()
    [0.0, 0.5, 1.0, 1.0, 0.5, 0.0]
    """
    source = as_source(input)
    space = Space.of_one_image(source, "distance_transform")
    lengths = space.lengths(1 if sampling is None else sampling, "sampling")
    steps = space.spread(lengths, max(lengths))
    refuse_block_ids(options, "distance_transform")
    mask, direct = get_mask(source, options), is_direct(source, options)
    result, target = prepare_output(
        output, source.shape, np.float32, inputs=[source, mask], like=source, block_shape=options.get("block_shape")
    )
    if target.dtype.kind != "f":
        raise ValueError(f"An output of type {target.dtype} cannot hold distances. Use float32.")
    if direct:
        roi = whole(source)
        write_masked(target, roi, _distances(source[roi], steps), read_mask(mask, roi))
        return result
    near = _NearDistances(steps, source.shape)
    block_shape = choose_block_shape(source, [target], options.get("block_shape"), halo=near.first_halo)
    options = options | {"block_shape": block_shape}
    too_far: list[int] = []
    run_blocks(
        near,
        [source],
        [target],
        name=_NAME,
        halo=near.first_halo,
        on_result=lambda id_, _: too_far.append(id_),
        **options,
    )
    if too_far:
        _write_far_distances(source, target, steps, math.prod(block_shape), options | {"block_ids": too_far})
    return result


def _distances(values: Array, steps: Steps) -> Array:
    import bioimage_cpp

    foreground = np.ascontiguousarray(values, dtype=bool)
    if foreground.all():
        return np.full(values.shape, np.inf, np.float32)
    return bioimage_cpp.distance.distance_transform(foreground, steps)


class _NearDistances:
    """Writes a block's distances, or returns `True` if the background is too far away for that."""

    def __init__(self, steps: Steps, shape: Shape) -> None:
        self._steps, self._shape = steps, shape
        self._first_radius = _FIRST_RADIUS * min(steps)
        self.first_halo = self._halo(self._first_radius)
        # What the blocks so far have shown. It only spares work, so workers need not share it.
        self._likely_radius = self._first_radius
        self._given_up = False

    def __call__(
        self, block: Any, inputs: Sequence[Source], outputs: Sequence[Source], mask: Source | None
    ) -> bool | None:
        roi, radius = to_roi(block.inner_block), self._likely_radius
        while not self._given_up:
            outer = self._surroundings(roi, radius)
            distances = _distances(inputs[0][outer], self._steps)[relative(roi, outer)]
            # Wider surroundings can only shorten a distance, so nothing beyond the longest one matters.
            longest = float(distances.max())
            if self._surroundings(roi, max(longest, radius)) == outer:
                self._likely_radius = max(self._first_radius, min(radius, 1.25 * longest))
                write_masked(outputs[0], roi, distances, read_mask(mask, roi))
                return None
            radius = min(longest, 2 * radius)
            if math.prod(roi_shape(self._surroundings(roi, radius))) > _MAX_GROWTH * math.prod(block.outer_block.shape):
                self._given_up = True
        return True

    def _halo(self, radius: float) -> Shape:
        return tuple(int(min(radius / step, size)) for step, size in zip(self._steps, self._shape, strict=True))

    def _surroundings(self, roi: Roi, radius: float) -> Roi:
        return widen(roi, self._halo(radius), self._shape)


def _write_far_distances(source: Source, target: Source, steps: Steps, block_voxels: int, options: RunOptions) -> None:
    shape = source.shape
    axes = [axis for axis in reversed(range(source.ndim)) if shape[axis] > 1]
    tile = (2 ** math.ceil(math.log2(_TILE_VOXELS) / len(axes)),) * source.ndim
    # Each stage fills a new array, so any can be run again. Only the last two are needed at a time.
    with ExitStack() as even, ExitStack() as odd:
        known = source
        for axis, keeper in zip(axes, cycle([even, odd])):
            keeper.close()
            squared = keeper.enter_context(temporary_array(shape, np.float64, tile, options))
            stage = partial(_spread_block, axis=axis, step=steps[axis], from_mask=known is source)
            everywhere = unmasked(options) | {"block_shape": _lines(shape, axis, tile, block_voxels), "block_ids": None}
            run_blocks(stage, [known], [squared], name=f"{_NAME}, axis {axis}", **everywhere)
            known = squared
        run_blocks(_write_roots, [known], [target], name=_NAME, **options)


def _lines(shape: Shape, axis: int, tile: Shape, block_voxels: int) -> Shape:
    """A block of whole tiles that spans `axis`, of about `block_voxels` unless one row of tiles is more."""
    block = list(map(min, tile, shape))
    block[axis] = shape[axis]
    for other in reversed(range(len(shape))):
        while block[other] < shape[other] and 2 * math.prod(block) <= block_voxels:
            block[other] = min(2 * block[other], shape[other])
    return tuple(block)


def _spread_block(
    block: Any, inputs: Sequence[Source], outputs: Sequence[Source], _: Any, *, axis: int, step: float, from_mask: bool
) -> None:
    values = inputs[0][to_roi(block)]
    outputs[0][to_roi(block)] = spread_along(np.where(values, np.inf, 0) if from_mask else values, axis, step)


def _write_roots(block: Any, inputs: Sequence[Source], outputs: Sequence[Source], mask: Source | None) -> None:
    roi = to_roi(block)
    write_masked(outputs[0], roi, np.sqrt(inputs[0][roi]).astype(np.float32), read_mask(mask, roi))
