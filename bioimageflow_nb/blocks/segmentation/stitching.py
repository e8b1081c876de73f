"""Run any segmenter on overlapping tiles, and join the objects that neighbouring tiles agree on."""

import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np

from bioimageflow_nb.blocks.common import get_mask, prepare_output, read_mask
from bioimageflow_nb.blocks.grid import choose_block_shape, make_blocking, per_axis, to_roi, with_halo
from bioimageflow_nb.blocks.operation import operation
from bioimageflow_nb.blocks.options import RunOptions, check_options, refuse_block_ids
from bioimageflow_nb.blocks.runner import run_blocks
from bioimageflow_nb.blocks.segmentation.ids import Links, as_ids, number_in_scan_order
from bioimageflow_nb.blocks.segmentation.pieces import piece_register, store_pieces
from bioimageflow_nb.blocks.segmentation.runs import Runs
from bioimageflow_nb.kernels.regions import Array, Shape
from bioimageflow_nb.sources import Source, SourceLike, as_source


@operation
def stitch_segmentation(
    input: SourceLike,
    segmentation_function: Callable[..., Any],
    tile_shape: Sequence[int],
    tile_overlap: int | Sequence[int],
    output: SourceLike | None = None,
    beta: float = 0.5,
    shape: Sequence[int] | None = None,
    with_background: bool = True,
    **options: Unpack[RunOptions],
) -> Any:
    """Segment an image tile by tile, and give an object that spans several tiles one id.

    Each voxel takes its object from the tile that it lies in. Objects of two neighbouring tiles are joined if they
    share a voxel at the seam and, where both tiles see them, more than `beta` of the smaller one. Ids count from 1 in
    the scan order of each object's first voxel.

    Args:
        input: The image.
        segmentation_function: Takes a tile with its overlap, and returns its label image. If it has a second required
            argument, that gets the number of the tile. Several threads call it at once, unless `num_workers=1`.
        tile_shape: The shape of a tile without its overlap. It need not fit the output's chunks.
        tile_overlap: How far a tile reaches into its neighbours, for all axes or for each. About the size of an
            object is a good choice.
        output: An array or a new path to write to. The default is a new `uint32` NumPy array.
        beta: From 0 to below 1. A higher value joins fewer objects.
        shape: The shape of the labels, if the input also has channels before or after these axes.
        with_background: Whether 0 is background in what the segmenter returns, rather than an object.
        **options: See `RunOptions`. `block_shape` is only for writing the output.

    Returns:
        The output.

    >>> from skimage.measure import label
    >>> stitch_segmentation(np.array([[1, 0, 1, 1, 1, 1]]), label, tile_shape=(1, 2), tile_overlap=1)
    array([[1, 0, 2, 2, 2, 2]], dtype=uint32)
    """
    source = as_source(input)
    tiling = _plan_tiling(source, shape, tile_shape, tile_overlap)
    segmenter = _Segmenter(
        source, segmentation_function, _takes_tile_id(segmentation_function), with_background, tiling
    )
    return _stitch(segmenter, output, beta, "stitch_segmentation", options)


@operation
def stitch_tiled_segmentation(
    segmentation: SourceLike,
    tile_shape: Sequence[int],
    output: SourceLike | None = None,
    overlap: int = 1,
    with_background: bool = True,
    beta: float = 0.5,
    **options: Unpack[RunOptions],
) -> Any:
    """Join the objects of a label image that was made in tiles without overlap. Tiles may use the same ids.

    Two objects are joined if they touch at a seam, and face each other there with more than `beta` of the smaller one.

    Args:
        segmentation: The label image.
        tile_shape: The shape of its tiles.
        output: As for `stitch_segmentation`.
        overlap: How many planes on each side of a seam are compared, each with its mirror image.
        with_background: Whether 0 is background, rather than an object.
        beta: From 0 to below 1. A higher value joins fewer objects.
        **options: See `RunOptions`. `block_shape` is only for writing the output.

    Returns:
        The output.

    >>> stitch_tiled_segmentation(np.array([[1, 0, 2, 1, 0, 2]]), tile_shape=(1, 3))
    array([[1, 0, 2, 2, 0, 3]], dtype=uint32)
    """
    source = as_source(segmentation)
    tiling = _plan_tiling(source, None, tile_shape, per_axis(overlap, source.ndim, "overlap", minimum=1))
    reader = _TileReader(source, np.asarray, False, with_background, tiling)
    return _stitch(reader, output, beta, "stitch_tiled_segmentation", options)


def _stitch(segmenter: "_Segmenter", output: SourceLike | None, beta: float, name: str, options: RunOptions) -> Any:
    check_options(options)
    refuse_block_ids(options, name)
    if not 0 <= beta < 1:
        raise ValueError(f"beta must be at least 0 and below 1; got {beta!r}.")
    source, tiling = segmenter.source, segmenter.tiling
    mask = get_mask(as_source(np.broadcast_to(False, tiling.shape)), options)
    result, target = prepare_output(
        output, tiling.shape, np.uint32, inputs=[source, mask], like=source, block_shape=options.get("block_shape")
    )
    choose_block_shape(target, [target], options.get("block_shape"))  # Refuse an unsafe one before the long part.
    first_voxels = [np.empty(0, np.intp)]
    links: list[tuple[Array, Array]] = []
    with piece_register(tiling.shape, tiling.tile_shape, options) as register:

        def collect(tile_id: int, tile: _Tile) -> None:
            offset = register.add(tile_id, len(tile.first_voxels))
            first_voxels.append(tile.first_voxels)
            for earlier_offset, earlier, own in register.meet(tile_id, tile.overlaps):
                theirs, ours = _agreeing(earlier, own, beta)
                links.append((theirs + earlier_offset, ours + offset))

        tiled = options | {"block_shape": tiling.tile_shape}
        run_blocks(segmenter, [], [register.store], name="Segment tiles", on_result=collect, **tiled)
        register.write(_final_ids(np.concatenate(first_voxels), links, target.size), target, options)
    return result


@dataclass(frozen=True)
class _Tiling:
    shape: Shape
    tile_shape: Shape
    overlap: Shape
    channels_first: bool


def _plan_tiling(
    source: Source, shape: Sequence[int] | None, tile_shape: Sequence[int], tile_overlap: int | Sequence[int]
) -> _Tiling:
    shape = source.shape if shape is None else tuple(shape)
    leads, trails = source.shape[: len(shape)] == shape, source.shape[-len(shape) :] == shape
    if not (leads or trails):
        raise ValueError(f"shape must be the input's shape {source.shape} without its channels; got {shape}.")
    if np.ndim(tile_shape) and len(tile_shape) < len(shape):
        raise ValueError(
            f"tile_shape {tuple(tile_shape)} has fewer axes than {shape}. If the others are channels, pass the shape "
            "of the labels as shape=."
        )
    tiles = per_axis(tile_shape, len(shape), "tile_shape", minimum=1)
    overlap = per_axis(tile_overlap, len(shape), "tile_overlap")
    if any(margin == 0 and side < size for margin, side, size in zip(overlap, tiles, shape, strict=True)):
        raise ValueError(f"Tiles that do not overlap cannot be joined. Use a tile_overlap of 1 or more; got {overlap}.")
    return _Tiling(shape, tiles, overlap, channels_first=not leads or (trails and (source.axes or "").startswith("C")))


def _takes_tile_id(function: Callable[..., Any]) -> bool:
    """An optional second argument means something else, such as `background` in scikit-image's `label`."""
    positional = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # Compiled functions may not say.
        return False
    return sum(parameter.kind in positional and parameter.default is parameter.empty for parameter in parameters) > 1


@dataclass(frozen=True)
class _Overlap:
    """A tile's pieces in the region that a neighbour also sees, and the two planes of it that meet at the seam."""

    pieces: Runs
    seam: tuple[slice, ...]


@dataclass(frozen=True)
class _Tile:
    """The flat index of each piece's first voxel, and the tile's lower and upper overlap along each axis."""

    first_voxels: Array
    overlaps: list[tuple[_Overlap, _Overlap]]


@dataclass(frozen=True)
class _Segmenter:
    source: Source
    function: Callable[..., Any]
    takes_tile_id: bool
    with_background: bool
    tiling: _Tiling

    def __call__(self, tile: Any, _: Sequence[Source], outputs: Sequence[Source], mask: Source | None) -> _Tile:
        shape = self.tiling.shape
        block = with_halo(tile, self.tiling.overlap, shape)
        pieces = self._segment(block, mask)
        inner = pieces[to_roi(block.inner_block_local)]
        store_pieces(outputs[0], tile, self.tiling.tile_shape, inner)
        runs = Runs.encode(inner).placed(tile.begin, shape)
        first_voxels = np.full(pieces.max() + 1, math.prod(shape))  # Past the end for a piece only in the overlap.
        np.minimum.at(first_voxels, runs.values, runs.starts)
        local = block.inner_block_local
        overlaps = [
            (self._overlap(pieces, local, axis, local.begin[axis]), self._overlap(pieces, local, axis, local.end[axis]))
            for axis in range(len(shape))
        ]
        return _Tile(first_voxels, overlaps)

    def _segment(self, block: Any, mask: Source | None) -> Array:
        """The segmenter's objects in a tile with its overlap, numbered from 1."""
        roi, shape = to_roi(block.outer_block), tuple(block.outer_block.shape)
        image = self.source[(..., *roi) if self.tiling.channels_first else roi].copy()
        tile_id = make_blocking(self.tiling.shape, self.tiling.tile_shape).coordinates_to_block_id(
            block.inner_block.begin
        )
        labels = self.function(image, tile_id) if self.takes_tile_id else self.function(image)
        if getattr(labels, "shape", None) != shape:
            got = f"shape {labels.shape}" if hasattr(labels, "shape") else f"a {type(labels).__name__}"
            raise ValueError(f"segmentation_function must return only a label image of shape {shape}; got {got}.")
        labels = np.asarray(labels)
        runs = Runs.encode(labels)
        _, numbers = np.unique(as_ids(runs.values, "What segmentation_function returns"), return_inverse=True)
        pieces = runs.with_values(numbers + 1).decode()
        if not self.with_background:
            pieces += 1
        inside = read_mask(mask, roi)
        return pieces if inside is None else pieces * inside

    def _overlap(self, pieces: Array, inner: Any, axis: int, seam: int) -> _Overlap:
        margin = self.tiling.overlap[axis]
        region = [slice(None)] * pieces.ndim
        region[axis] = slice(start := max(0, seam - margin), seam + margin)
        # One voxel past the tile's sides, so that objects that meet only at a corner are joined through a third tile.
        planes = [slice(max(0, begin - 1), end + 1) for begin, end in zip(inner.begin, inner.end, strict=True)]
        planes[axis] = slice(seam - start - 1, seam - start + 1)
        return _Overlap(Runs.encode(pieces[tuple(region)]), tuple(planes))


class _TileReader(_Segmenter):
    """Tiles that are segmented already. Each is mirrored into its overlap, so neighbours compare their sides."""

    def _segment(self, block: Any, mask: Source | None) -> Array:
        inner, outer = block.inner_block, block.outer_block
        pieces = super()._segment(with_halo(inner, (0,) * inner.ndim, self.tiling.shape), mask)
        margins = np.subtract([inner.begin, outer.end], [outer.begin, inner.end]).T
        return np.pad(pieces, margins, "symmetric")


def _agreeing(first: _Overlap, second: _Overlap, beta: float) -> tuple[Array, Array]:
    """The pairs of pieces that are one object."""
    theirs, ours = first.pieces.decode(), second.pieces.decode()
    both = (theirs != 0) & (ours != 0)
    keys = (theirs << 32 | ours) * both
    runs = Runs.encode(keys)
    pairs, groups = np.unique(runs.values, return_inverse=True)
    shared = np.bincount(groups, runs.stops - runs.starts, len(pairs))
    left, right = pairs >> 32, pairs & (2**32 - 1)
    smaller = np.minimum(_sizes(first.pieces)[left], _sizes(second.pieces)[right])
    joined = (shared > beta * smaller) & np.isin(pairs, keys[first.seam])
    return left[joined], right[joined]


def _sizes(pieces: Runs) -> Array:
    return np.bincount(pieces.values, pieces.stops - pieces.starts)


def _final_ids(first_voxels: Array, links: Links, size: int) -> Array:
    """Background, and pieces that lie only in an overlap, come last in the order and show nowhere."""
    return number_in_scan_order(first_voxels, links) * (first_voxels < size)
