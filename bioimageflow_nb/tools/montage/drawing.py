"""Draw the tiles and sheets of `Montage`."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from bioimageflow_nb.authoring import channel_axis, check_same_grid, names_of_channels, open_image, open_mask
from bioimageflow_nb.kernels.regions import Array
from bioimageflow_nb.sources import ChannelSource, ResizedSource, RoiSource, Source

_OUTLINE, _PAPER, _INK = (255, 214, 0), (255, 255, 255), (40, 40, 40)
_COMPOSITE = ((0, 1, 0), (1, 0, 1), (0, 0.6, 1), (1, 0.4, 0))
_RGB = ("red", "green", "blue")
_GAP, _CAPTION_HEIGHT, _FONT_SIZE = 6, 18, 12


def draw_tile(image_path: Path, labels_path: Path | None, channel: int | str | None, size: int) -> Array:
    """An RGB picture whose longer side has `size` pixels."""
    image = open_image(image_path, channel)
    sides = [side for axis, side in zip(image.axes or "", image.shape, strict=True) if axis in "YX"]
    shape = [max(1, round(side * size / max(sides))) for side in sides]
    picture = _colours(image, shape)
    if labels_path is not None:
        labels = open_mask(labels_path)
        check_same_grid({image_path: image, labels_path: labels})
        picture[_outlines(ResizedSource(_plane(labels), shape)[...])] = _OUTLINE
    return picture


def draw_sheet(tiles: Sequence[Array], captions: Sequence[str], columns: int, size: int) -> Image.Image:
    columns, tallest = min(columns, len(tiles)), max(len(tile) for tile in tiles)
    width, height = size + _GAP, tallest + _CAPTION_HEIGHT + _GAP
    sheet = Image.new("RGB", (columns * width + _GAP, math.ceil(len(tiles) / columns) * height + _GAP), _PAPER)
    pen = ImageDraw.Draw(sheet)
    pen.font = ImageFont.load_default(_FONT_SIZE)
    for number, (tile, caption) in enumerate(zip(tiles, captions, strict=True)):
        left, top = _GAP + number % columns * width, _GAP + number // columns * height
        pen.text((left, top + 2), _shortened(caption, pen, size), _INK)
        sheet.paste(Image.fromarray(tile), (left, top + _CAPTION_HEIGHT))
    return sheet


def _plane(source: Source) -> Source:
    """The middle plane of the first time point, and of the first of any colours that channels have."""
    sizes = zip(source.axes or "", source.shape, strict=True)
    roi = tuple(slice(None) if axis in "YX" else size // 2 if axis == "Z" else 0 for axis, size in sizes)
    return RoiSource(source, roi, squeeze=True)


def _colours(image: Source, shape: Sequence[int]) -> Array:
    if (axis := channel_axis(image.axes)) is None:
        picture = _stretched(_sampled(image, shape))[..., None].repeat(3, axis=-1)
    elif names_of_channels(image)[:3] == _RGB:
        picture = _stretched(np.stack([_sampled(ChannelSource(image, name), shape) for name in _RGB], axis=-1))
    else:
        channels = (_stretched(_sampled(ChannelSource(image, index), shape)) for index in range(image.shape[axis]))
        picture = np.sum([np.multiply.outer(*pair) for pair in zip(channels, _COMPOSITE, strict=False)], axis=0)
    return np.rint(255 * picture.clip(0, 1)).astype(np.uint8)


def _sampled(channel: Source, shape: Sequence[int]) -> Array:
    """The mean of 2 × 2 samples for each pixel, which calms noise and needs little memory for any image."""
    height, width = shape
    samples = ResizedSource(_plane(channel), (2 * height, 2 * width))[...].astype(np.float64)
    return np.where(np.isfinite(samples), samples, np.nan).reshape(height, 2, width, 2).mean(axis=(1, 3))


def _stretched(values: Array) -> Array:
    known = values[~np.isnan(values)]
    if not known.size or known.min() == known.max():
        return np.zeros(values.shape)
    low, high = np.percentile(known, [0.5, 99.8])
    if low == high:  # A few bright pixels on a flat background.
        low, high = known.min(), known.max()
    return np.nan_to_num((values - low) / (high - low)).clip(0, 1)


def _outlines(labels: Array) -> Array:
    """The pixels of objects that have another value beside them."""
    around = np.pad(labels, 1, mode="edge")
    beside = (around[:-2, 1:-1], around[2:, 1:-1], around[1:-1, :-2], around[1:-1, 2:])
    return (labels != 0) & np.any([labels != each for each in beside], axis=0)


def _shortened(text: str, pen: ImageDraw.ImageDraw, width: int) -> str:
    """Without as much of its middle as it takes, since names differ at either end."""
    text = shown = " ".join(text.split())
    kept = min(len(text), width) // 2
    while kept and pen.textlength(shown) > width:
        shown, kept = f"{text[:kept]}…{text[-kept:]}", kept - 1
    return shown
