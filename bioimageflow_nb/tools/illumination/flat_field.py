"""A flat field from the lower quartile of many images. It is worked out on a coarse grid, whatever their size."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage

from bioimageflow_nb.authoring import channel_axis
from bioimageflow_nb.blocks import downsample
from bioimageflow_nb.kernels.regions import Array, Roi
from bioimageflow_nb.sources import ArrangedSource, CastSource, RoiSource, Source

_TILES = 128  # Along a side.
_MOST_PLANES = 512
_SMOOTHING = 0.025  # The Gaussian's sigma, as a share of a side.


def estimate_flat_field(images: Sequence[Source], dark: Source | None, offset: float) -> Source:
    """A plane for each channel, which is computed as it is read."""
    if not images:
        raise ValueError("There is no image to estimate the illumination from.")
    like = _as_planes(images[0])
    samples = np.stack([_tile_means(plane) for plane in _sampled_planes(images, like)]) - offset
    if dark is not None:
        dark = _as_planes(dark)
        if dark.shape[3:] != like.shape[3:] or dark.shape[2] not in (1, like.shape[2]):
            raise ValueError(
                f"The dark frame has the channels, height and width {dark.shape[2:]}, and the images have "
                f"{like.shape[2:]}. Take it with the same camera settings."
            )
        samples -= np.mean([_tile_means(plane) for plane in _planes(dark, np.random.default_rng(0), _MOST_PLANES)], 0)
    # Where there are few images, cells show through the quartile, and only neighbouring tiles can outvote them.
    window = [2 * round(count / 8 / math.sqrt(len(samples))) + 1 for count in samples.shape[2:]]
    field = _Surface(ndimage.median_filter(_lower_quartile(samples), (1, *window), mode="nearest"), like)
    if (images[0].axes or "").endswith("S"):  # It is laid over the colour images as they are.
        return ArrangedSource(field, "YXS", "SYX")
    return field if channel_axis(images[0].axes) is not None else RoiSource(field, (0,), squeeze=True)


def _as_planes(image: Source) -> Source:
    return ArrangedSource(image, "TZCYX", (image.axes or "").replace("S", "C"))


def _sampled_planes(images: Sequence[Source], like: Source) -> Iterator[Source]:
    """A random choice, since every ninth image might be the same corner of each well."""
    rng = np.random.default_rng(0)
    chosen = np.sort(rng.permutation(len(images))[:_MOST_PLANES]).tolist()
    for number in chosen:
        _check_alike(image := _as_planes(images[number]), like, number)
        yield from _planes(image, rng, _MOST_PLANES // len(chosen))


def _planes(image: Source, rng: np.random.Generator, most: int) -> Iterator[Source]:
    for place in rng.permutation(image.shape[0] * image.shape[1])[:most].tolist():
        yield RoiSource(image, divmod(place, image.shape[1]), squeeze=True)


def _check_alike(image: Source, like: Source, number: int) -> None:
    names = image.channel_names, like.channel_names
    if image.shape[2:] != like.shape[2:] or (all(names) and names[0] != names[1]):
        own, first = (f"{each.shape[2:]} {', '.join(each.channel_names or ())}".strip() for each in (image, like))
        raise ValueError(
            f"Image {number + 1} of the group has the channels, height and width {own}, and the first has {first}. "
            "One flat field fits only images that were taken alike, so group the others apart."
        )


def _tile_side(size: int) -> int:
    return math.ceil(size / _TILES)


def _tile_means(plane: Source) -> Array:
    return downsample(CastSource(plane, "float32"), [1, *map(_tile_side, plane.shape[1:])], anti_aliasing=True)


def _lower_quartile(samples: Array) -> Array:
    """Along the first axis, without NaN. NumPy's `nanpercentile` would loop over the tiles in Python."""
    samples[~np.isfinite(samples)] = np.nan
    samples.sort(axis=0)
    if not (counts := np.isfinite(samples).sum(axis=0)).all():
        raise ValueError("A part of the field is NaN in every image, so its illumination is unknown. Crop it off.")
    return np.take_along_axis(samples, counts[None] // 4, axis=0)[0]


class _Surface(Source):
    """A smooth surface through the tiles of each channel, with a mean of 1."""

    def __init__(self, tiles: Array, like: Source) -> None:
        shape = like.shape[2:]
        sizes = {axis: size for axis, size in (like.pixel_size or {}).items() if axis in "YX"}
        info = replace(like.info, axes="CYX", pixel_size=sizes, time_step=None, origin=None)
        super().__init__(shape, "float32", metadata=info)
        down, along = (_weights(np.linspace(0, size - 1, min(size, 1024)), size) for size in shape[1:])
        smooth = down @ tiles @ along.T
        if smooth.min() <= 0 or tiles.min() <= 0:
            raise ValueError(
                "The background of these images is 0 or less in places, so it does not show how they were lit. Use "
                "the raw images, before any background is subtracted, and check dark and offset."
            )
        self._tiles = tiles / smooth.mean(axis=(1, 2), keepdims=True)

    def _getitem(self, roi: Roi) -> Array:
        parts = zip(roi[1:], self.shape[1:], strict=True)
        down, along = (_weights(np.arange(part.start, part.stop), size) for part, size in parts)
        return (down @ self._tiles[roi[0]] @ along.T).astype(self.dtype)


def _weights(positions: Array, size: int) -> Array:
    """What each tile adds to each position, where a line is fitted to the tiles nearby.

    A plain Gaussian would flatten the field at its border, where vignetting is steepest.
    """
    side = _tile_side(size)
    starts = np.arange(0, size, side)
    offsets = (starts + np.minimum(starts + side, size) - 1) / 2 - positions[:, None]
    near = np.exp(-0.5 * (offsets / max(_SMOOTHING * size, side)) ** 2)
    if size > 1:
        first, second = ((near * offsets**power).sum(axis=1, keepdims=True) for power in (1, 2))
        near *= second - first * offsets
    return near / near.sum(axis=1, keepdims=True)
