"""What the networks share: how an image is scaled and cut into tiles, and how a model's files are followed."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from bioimageflow_nb.authoring import ImageSource, Length, tool
from bioimageflow_nb.core import Category, EnvironmentSpec, GUIMeta, ProcessingTool, Range, ResourceSpec
from bioimageflow_nb.kernels.regions import Array
from bioimageflow_nb.sources import ImageInfo

type Pair = tuple[float, float]

Percentiles = Annotated[
    tuple[float, float], GUIMeta("Percentiles", "The grey values at these become 0 and 1 for the network.")
]
Limits = Annotated[
    tuple[float, float] | None, GUIMeta("Limits", "Two grey values in place of the percentiles, for all images alike.")
]
TileSize = Annotated[int | None, Range(16), GUIMeta("Tile size", "In pixels. Lower it if memory runs out.")]
Overlap = Annotated[Length | None, Range(1), GUIMeta("Overlap", "Of the tiles. It should exceed the widest object.")]

# For a plane, and for a volume. Multiples of 16 keep a network's pooling on one grid in all tiles.
_TILE_SIZES, _OVERLAPS = (2048, 256), (128, 48)


def network(
    environment: EnvironmentSpec, **from_whole: Callable[..., Any]
) -> Callable[[Callable[..., Any]], type[ProcessingTool]]:
    """`@tool` for a function that segments one tile, and has the inputs `tile_size` and `overlap`."""

    def decorate(function: Callable[..., Any]) -> type[ProcessingTool]:
        made = tool(
            environment=environment,
            resources=ResourceSpec(gpu=1, gpu_optional=True),
            halo=_halo,
            block_shape=_tile_shape,
            stitch="whole",
            from_whole=from_whole,
        )(function)
        type(made).category = Category.SEGMENTATION
        return type(made)

    return decorate


def _tile_shape(info: ImageInfo, tile_size: int | None) -> tuple[int, ...]:
    is_volume = "Z" in (info.axes or "")
    return (tile_size or _TILE_SIZES[is_volume],) * (2 + is_volume)


def _halo(info: ImageInfo, overlap: float | None) -> tuple[float, ...]:
    is_volume = "Z" in (info.axes or "")
    margin = overlap or _OVERLAPS[is_volume]
    return (margin / anisotropy_of(info), margin, margin) if is_volume else (margin, margin)


def limits_of(image: ImageSource, percentiles: Pair, limits: Pair | None) -> list[Pair]:
    """For each channel of the whole image, the grey values that become 0 and 1."""
    from bioimageflow_nb.authoring import channel_axis
    from bioimageflow_nb.sources import ChannelSource

    if not 0 <= percentiles[0] < percentiles[1] <= 100:
        raise ValueError(f"percentiles must be a lower and a higher one from 0 to 100; got {percentiles}.")
    if limits and not -np.inf < limits[0] < limits[1] < np.inf:
        raise ValueError(f"limits must be a lower and a higher grey value; got {limits}.")
    axis = channel_axis(image.axes)
    channels = [image] if axis is None else [ChannelSource(image, each) for each in range(image.shape[axis])]
    return [limits or _percentiles_of(channel, percentiles) for channel in channels]


def _percentiles_of(image: ImageSource, percentiles: Pair) -> Pair:
    from bioimageflow_nb.blocks import stats

    low, high, brightest = stats.percentile(image, (*percentiles, 100), ignore_nan=True).tolist()
    high = high if low < high else brightest  # A few objects on a background of one value.
    if not np.isfinite([low, high]).all():
        raise ValueError("The image holds infinite values, so it cannot be scaled. Pass limits=(low, high).")
    return low, high if low < high else low + 1


# The functions below travel to the network's environment, which has nothing of this library.


def anisotropy_of(info: ImageInfo) -> float:
    """The distance between planes, in pixels."""
    sizes = info.pixel_size or {}
    return sizes["Z"] / sizes["X"] if "Z" in sizes and "X" in sizes else 1.0


def scaled(tile: Array, axes: str | None, limits: list[Pair]) -> Array:
    """The tile as a network takes it: from about 0 to 1, and with a last axis of channels. NaN becomes background."""
    axis = next((number for number, letter in enumerate(axes or "") if letter in "CS"), None)
    channels = tile[..., None] if axis is None else np.moveaxis(tile, axis, -1)
    low, high = np.array(limits, np.float32).T
    return np.nan_to_num((channels.astype(np.float32) - low) / (high - low), copy=False, posinf=1, neginf=0)


def state_of(files: Iterable[Path]) -> tuple[object, ...]:
    """Changes with a model's files. Opening them also makes them count for the cache, though C code loads them."""
    states = []
    for file in sorted(files):
        with file.open("rb") as opened:
            status = os.fstat(opened.fileno())
        states.append((file.name, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return tuple(states)
