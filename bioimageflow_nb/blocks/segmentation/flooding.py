"""The seeded watershed.

Each block settles the basins that lie wholly inside it. Those at its seams stay open, and are flooded together as
one graph, so a seed reaches as far as it does in the whole array.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Unpack

import numpy as np

from bioimageflow_nb.blocks.common import get_mask, is_direct, prepare_output, read_mask, whole, write_masked
from bioimageflow_nb.blocks.grid import choose_block_shape, per_axis, to_roi
from bioimageflow_nb.blocks.job import check_sources
from bioimageflow_nb.blocks.operation import operation
from bioimageflow_nb.blocks.options import RunOptions, refuse_block_ids
from bioimageflow_nb.blocks.runner import run_blocks
from bioimageflow_nb.blocks.segmentation.basins import Passes, find_basins, flood
from bioimageflow_nb.blocks.segmentation.ids import as_ids, check_ids_fit
from bioimageflow_nb.blocks.segmentation.pieces import piece_register, store_pieces
from bioimageflow_nb.kernels.regions import Array, Roi, Shape
from bioimageflow_nb.sources import Source, SourceLike, as_source

_HALO = 4

type Face = tuple[Array, Array]
"""The pieces and the heights in the outermost plane of a block."""


@operation
def watershed(
    input: SourceLike,
    seeds: SourceLike,
    output: SourceLike | None = None,
    halo: int | Sequence[int] | None = None,
    **options: Unpack[RunOptions],
) -> Any:
    """Give each voxel to a seed that reaches it over the lowest pass, in whichever block that seed lies.

    A path steps between voxels that share a face, and its pass is its highest voxel. Where several seeds tie, a voxel
    goes the way that it would run downhill, and a plateau is split by distance. Only ties between equal heights can
    depend on the blocks. A voxel that no seed reaches within the mask is 0.

    Args:
        input: The heights, such as a boundary map or a negated distance transform.
        seeds: A label image of the same shape. Its non-zero voxels keep their ids.
        output: An array or a new path to write to. A new output has the type of `seeds`.
        halo: How far beyond itself a block looks to settle equal heights as the whole array would. The default is 4.
        **options: See `RunOptions`.

    Returns:
        The output.

    >>> watershed(np.array([0, 1, 2, 9, 3, 0]), np.array([5, 0, 0, 0, 0, 7]), block_shape=(2,))
    array([5, 5, 5, 5, 7, 7])
    """
    heights, markers = as_source(input), as_source(seeds)
    check_sources([heights, markers])
    if markers.dtype == bool:
        raise TypeError("Each seed needs its own id, but seeds is a mask. Pass label(seeds).")
    margins = per_axis(_HALO if halo is None else halo, heights.ndim, "halo")
    refuse_block_ids(options, "watershed")
    direct, mask = is_direct(heights, options), get_mask(heights, options)
    result, target = prepare_output(
        output,
        heights.shape,
        markers.dtype,
        inputs=[heights, markers, mask],
        like=heights,
        block_shape=options.get("block_shape"),
    )
    if heights.size and direct:
        _flood_whole(heights, markers, mask, target)
    elif heights.size:
        block_shape = choose_block_shape(heights, [target], options.get("block_shape"), halo=margins)
        _flood_blocks(heights, markers, target, block_shape, margins, options | {"block_shape": block_shape})
    return result


def _read_basins(heights: Source, seeds: Source, inside: Array | None, roi: Roi) -> tuple[Array, Array, Array]:
    """The heights in `roi`, the basin of each voxel, and the seed of each basin."""
    levels = heights[roi].view(np.uint8) if heights.dtype == bool else heights[roi]
    if inside is None:
        inside = np.ones(levels.shape, bool)
    if levels.dtype.kind == "f" and (np.isnan(levels) & inside).any():
        raise ValueError("The input of watershed holds NaN, which has no height. Leave it out with mask=.")
    rim = np.zeros(levels.shape, bool)
    for axis, (part, size) in enumerate(zip(roi, heights.shape, strict=True)):
        np.moveaxis(rim, axis, 0)[0] |= part.start > 0
        np.moveaxis(rim, axis, 0)[-1] |= part.stop < size
    basins, seed_ids = find_basins(levels, seeds[roi], inside, None if roi == whole(heights) else rim)
    return levels, basins, as_ids(seed_ids, "seeds")


def _flood_whole(heights: Source, seeds: Source, mask: Source | None, target: Source) -> None:
    inside = read_mask(mask, whole(heights))
    levels, basins, seed_ids = _read_basins(heights, seeds, inside, whole(heights))
    ids = seed_ids[flood(Passes.between(basins, levels, range(basins.ndim)), seed_ids != 0)]
    check_ids_fit(target, int(ids.min()), int(ids.max()))
    write_masked(target, whole(target), ids.astype(target.dtype).take(basins), inside)


@dataclass(frozen=True)
class _OpenBasins:
    """What is left of a block once its inner basins are settled: pieces that have a seed or lie at a seam."""

    seed_ids: Array
    passes: Passes
    faces: list[tuple[Face, Face]]


def _settle_block(
    block_shape: Shape, block: Any, inputs: Sequence[Source], outputs: Sequence[Source], mask: Source | None
) -> _OpenBasins:
    outer, inner = to_roi(block.outer_block), to_roi(block.inner_block_local)
    levels, basins, seed_ids = _read_basins(inputs[0], inputs[1], read_mask(mask, outer), outer)
    levels, basins = np.ascontiguousarray(levels[inner]), np.ascontiguousarray(basins[inner])
    anchored = seed_ids != 0
    for axis, size in enumerate(inputs[0].shape):
        for end, is_seam in (0, block.inner_block.begin[axis] > 0), (-1, block.inner_block.end[axis] < size):
            anchored[basins.take(end, axis)] |= is_seam
    anchored[0] = False
    passes = Passes.between(basins, levels, range(basins.ndim))
    # What no anchored basin reaches is cut off by the mask, and joins the outside as piece 0.
    names = (np.cumsum(anchored) * anchored)[flood(passes, anchored)]
    pieces, seed_ids = names.take(basins), np.pad(seed_ids[anchored], (1, 0))
    store_pieces(outputs[0], block.inner_block, block_shape, pieces)

    def face(axis: int, end: int) -> Face:
        return pieces.take(end, axis), levels.take(end, axis)

    faces = [(face(axis, 0), face(axis, -1)) for axis in range(pieces.ndim)]
    return _OpenBasins(seed_ids, passes.renamed(names, seed_ids != 0).lowest_of_each_pair(), faces)


def _flood_blocks(
    heights: Source, seeds: Source, target: Source, block_shape: Shape, halo: Shape, options: RunOptions
) -> None:
    seed_ids: list[Array] = []
    passes: list[Passes] = []
    with piece_register(heights.shape, block_shape, options) as register:

        def collect(block_id: int, block: _OpenBasins) -> None:
            offset = register.add(block_id, len(block.seed_ids))
            seed_ids.append(block.seed_ids)
            passes.append(replace(block.passes, first=block.passes.first + offset, second=block.passes.second + offset))
            for earlier_offset, earlier, own in register.meet(block_id, block.faces):
                passes.append(_passes_across(earlier, earlier_offset, own, offset))

        settle = partial(_settle_block, block_shape)
        run_blocks(
            settle, [heights, seeds], [register.store], name="Find basins", halo=halo, on_result=collect, **options
        )
        if seed_ids:  # Otherwise the mask is empty.
            ids = np.concatenate(seed_ids)
            register.write(ids[flood(Passes.join(passes), ids != 0)], target, options)


def _passes_across(first: Face, first_offset: int, second: Face, second_offset: int) -> Passes:
    pieces = [
        np.where(face[0] != 0, face[0] + offset, 0) for face, offset in [(first, first_offset), (second, second_offset)]
    ]
    return Passes.between(np.stack(pieces), np.stack([first[1], second[1]]), [0]).lowest_of_each_pair()
