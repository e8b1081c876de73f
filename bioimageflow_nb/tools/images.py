"""Open a row's image by its axes, and store a result in the format that suits its size."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from bioimageflow_nb.blocks import copy
from bioimageflow_nb.sources import ChannelSource, RoiSource, Source, as_source, create_source, open_source, write_tiff
from bioimageflow_nb.sources.metadata import channel_axis

# Up to here an image is held in memory and stored as a TIFF. A larger one goes block by block into an OME-Zarr.
SMALL_VOXELS = 2**25


def open_image(path: Path, channel: int | str | None = None) -> Source:
    """The image with named axes, of which none but Y and X has size 1. With `channel`, only that channel."""
    source = open_source(path)
    source.axes = _named_axes(source, path)
    if channel is not None and (channel != 0 or channel_axis(source.axes) is not None):
        source = ChannelSource(source, channel)
    sizes = zip(source.axes or "", source.shape, strict=True)
    roi = tuple(0 if size == 1 and axis not in "YX" else slice(None) for axis, size in sizes)
    source = RoiSource(source, roi, squeeze=True) if 0 in roi else source
    return in_memory(source[...], like=source) if source.size <= SMALL_VOXELS else source


def open_one_channel(path: Path, channel: int | str | None = None) -> Source:
    """Like `open_image`, for a tool that would otherwise take the channels for the planes of a volume."""
    source = open_image(path, channel)
    if (axis := channel_axis(source.axes)) is not None:
        names = f" ({', '.join(source.channel_names)})" if source.channel_names else ""
        raise ValueError(
            f"{path} has {source.shape[axis]} channels{names}, and this step needs one. "
            f"Choose it with channel=0 or its name, here or in a step upstream."
        )
    return source


def in_memory(array: Any, like: Source) -> Source:
    """An array with the axes, pixel size and channel names of another source."""
    source = as_source(array)
    source.axes, source.pixel_size, source.channel_names = like.axes, like.pixel_size, like.channel_names
    return source


def frames(source: Source) -> list[Source]:
    """Each time point of a source, or the source itself if it has no time axis."""
    if "T" not in (source.axes or ""):
        return [source]
    axis = (source.axes or "").index("T")
    return [RoiSource(source, (*[slice(None)] * axis, time), squeeze=True) for time in range(source.shape[axis])]


def save(path: Path, image: Source) -> Path:
    """Store a source, which may compute its pixels as they are read. Returns the path, whose suffix may differ."""
    if image.size <= SMALL_VOXELS:
        _write_small(path, image[...], image)
        return path
    return fill(path, image, "uint8" if image.dtype == bool else image.dtype, lambda target: copy(image, target))


def fill(path: Path, like: Source, dtype: DTypeLike, write: Callable[[Source], object]) -> Path:
    """Store what `write` puts into an array of zeros with the shape and the description of `like`."""
    if like.size <= SMALL_VOXELS:
        array = np.zeros(like.shape, dtype)
        write(in_memory(array, like))
        _write_small(path, array, like)
        return path
    path = path.with_suffix(".ome.zarr")
    description: dict[str, Any] = {
        "axes": like.axes,
        "pixel_size": like.pixel_size,
        "channel_names": like.channel_names,
    }
    write(create_source(path, like.shape, dtype, **description))
    return path


def _write_small(path: Path, array: Any, like: Source) -> None:
    # Fiji reads 32-bit integers as floats, so labels are stored in 16 bits where they fit.
    if array.dtype == np.uint32 and array.max() < 2**16:
        array = array.astype(np.uint16)
    write_tiff(path, array, axes=like.axes, pixel_size=like.pixel_size, channel_names=like.channel_names)


def _named_axes(source: Source, path: Path) -> str:
    axes = source.axes or ""
    if axes and set(axes) <= set("TCZYXS"):
        return axes
    if not axes and source.ndim in (3, 4) and source.shape[-1] in (3, 4) and source.shape[-2] > 4:
        return "ZYXS"[-source.ndim :]
    axes = axes or "YX".rjust(source.ndim, "Q")
    unnamed = [position for position, axis in enumerate(axes) if axis not in "TCZYXS"]
    free = [axis for axis in "ZTC" if axis not in axes]
    # One unnamed axis is taken for Z. More than one cannot be told apart, unless they have size 1.
    if source.ndim < 2 or len(unnamed) > len(free) or sum(source.shape[each] > 1 for each in unnamed) > ("Z" in free):
        raise ValueError(
            f"{path} has the shape {source.shape} and does not say what its axes are. "
            f"Save it with their names, as write_tiff(path, array, axes='CZYX') does."
        )
    names = dict(zip(sorted(unnamed, key=lambda position: -source.shape[position]), free, strict=False))
    return "".join(names.get(position, axis) for position, axis in enumerate(axes))
