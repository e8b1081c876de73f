"""Measure how far each tile lies from its neighbours, on what both of them show."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from bioimageflow_nb import blocks
from bioimageflow_nb.kernels.regions import Array, Shape
from bioimageflow_nb.kernels.shifts import Shift, find_shift
from bioimageflow_nb.sources import ChannelSource, Source
from bioimageflow_nb.tools.mosaics.layout import Tiles

_LEAST_SIDE = 0.25  # Neighbours share this much of a side. A corner alone shows too little.
_THINNEST = 3  # Pixels.
_TRUSTED, _SURE = 0.3, 0.9


class Links(NamedTuple):
    """Pairs of tiles, with the position of the second less that of the first, and how well they then agree."""

    pairs: Array
    offsets: Array
    confidence: Array


def match_neighbours(tiles: Tiles, nominal: Array, reach: float, channel: int | str | None) -> Links:
    """The links that can be trusted, each within `reach` of its nominal offset."""
    _chosen(tiles.images[0], channel)
    pairs = _neighbours(nominal / tiles.plane)
    found: Any = []
    if len(pairs):
        match = partial(_match_block, tiles, nominal, reach, channel)
        found = blocks.get_runner().run(match, [pairs], block_shape=(1, 2), has_return_val=True, name="Match tiles")
    offsets, confidence = (
        np.reshape([each.offset for each in found], (-1, 2)),
        np.array([each.confidence for each in found]),
    )
    trusted = confidence >= _TRUSTED
    return Links(pairs[trusted], offsets[trusted], confidence[trusted])


def _neighbours(in_tiles: Array) -> Array:
    pairs = np.unique(KDTree(in_tiles).query_pairs(1, p=np.inf, output_type="ndarray"), axis=0)
    first, second = in_tiles[pairs.T]
    shared = 1 - np.abs(second - first)
    return pairs[shared.max(axis=1) > _LEAST_SIDE]


def _chosen(image: Source, channel: int | str | None) -> Source:
    is_only_channel = channel == 0 and not set(image.axes or "") & set("CS")
    return image if channel is None or is_only_channel else ChannelSource(image, channel)


def _match_block(tiles: Tiles, nominal: Array, reach: float, channel: Any, block: Any, inputs: Any, *_: Any) -> Shift:
    first, second = inputs[0][block.begin[0]]
    images = [_chosen(tiles.images[int(number)], channel) for number in (first, second)]
    return _match(images, tiles.plane, nominal[second] - nominal[first], reach)


def _match(images: list[Source], plane: Shape, nominal: Array, reach: float) -> Shift:
    def measure(guess: Array, far: float) -> Shift:
        """On the strips that overlap if the offset is `guess`."""
        at = np.rint(guess).astype(int)
        if (plane - np.abs(at) < _THINNEST).any():
            return Shift(tuple(guess), 0)
        found = find_shift(_strip(images[0], plane, at), _strip(images[1], plane, -at), far)
        offset = at + found.offset
        return Shift(tuple(offset), found.confidence * (np.abs(offset - nominal) <= reach + 1).all())

    def confirmed(guess: Array, far: float) -> Shift:
        """Judged on all that the tiles would share, where one cell no longer passes for another."""
        return measure(np.array(measure(guess, far).offset), 1)

    best = confirmed(nominal, reach)
    if best.confidence >= _SURE:
        return best
    # Tiles that lie closer than they should share more than those strips.
    across = np.arange(2) == np.argmax(np.abs(nominal) / plane)
    closer = nominal - np.sign(nominal) * np.minimum(reach, np.abs(nominal)) * across
    return max(best, confirmed(closer, 2 * reach), key=lambda each: each.confidence)


def _strip(image: Source, plane: Shape, offset: Array) -> Array:
    """What a tile shares with one at `offset`: at the first time point, the brightest along Z, summed over channels."""
    axes = image.axes or ""
    box: dict[str, Any] = {
        axis: slice(max(0, at), size + min(0, at)) for axis, at, size in zip("YX", offset, plane, strict=True)
    }
    brightest = None
    for depth in range(dict(zip(axes, image.shape, strict=True)).get("Z", 1)):
        box |= {"T": slice(1), "Z": slice(depth, depth + 1)}
        values = image[tuple(box.get(axis, slice(None)) for axis in axes)]
        values = values.sum(axis=tuple(at for at, axis in enumerate(axes) if axis not in "YX"), dtype=np.float32)
        brightest = values if brightest is None else np.fmax(brightest, values)
    return np.asarray(brightest)
