"""Make a new, empty array on disk."""

import json
import math
import operator
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from bioimageflow_nb.core.disk.busy_files import remove_file, remove_folder
from bioimageflow_nb.core.text.urls import is_url, redacted
from bioimageflow_nb.kernels.regions import Shape
from bioimageflow_nb.sources.base import Source
from bioimageflow_nb.sources.files import has_backslash
from bioimageflow_nb.sources.formats import n5, ome_zarr
from bioimageflow_nb.sources.metadata import ATTRIBUTE, ImageInfo, default_axes, overridden
from bioimageflow_nb.sources.opening import PathLike, open_source, reader_of

_BLOSC = {"cname": "lz4", "clevel": 5}  # About twice as fast as zstd at level 1, for somewhat larger files.
_CHUNK_VOXELS = 64**3
_MAX_CHUNK_BYTES = 2**31 - 32  # Blosc's limit.
_MOST_CHUNK_FILES = 4096


@dataclass(frozen=True)
class _Layout:
    shape: Shape
    dtype: np.dtype[Any]
    chunks: Shape
    shards: Shape | None
    info: ImageInfo


def create_source(
    path: PathLike,
    shape: Sequence[int],
    dtype: DTypeLike,
    chunks: Sequence[int] | None = None,
    shards: Sequence[int] | None = None,
    *,
    axes: str | None = None,
    pixel_size: Mapping[str, float] | None = None,
    channel_names: Sequence[str] | None = None,
    time_step: float | None = None,
    origin: Mapping[str, float] | None = None,
    channel_colors: Sequence[str] | None = None,
    info: ImageInfo | None = None,
    overwrite: bool = False,
) -> Source:
    """Create a compressed array of zeros on disk, and open it for writing.

    Args:
        path: Its ending picks the format: ".ome.zarr" (OME-Zarr 0.5), ".n5", ".h5", or else zarr version 3.
        shape: The size of each axis.
        dtype: The type of the values.
        chunks: The shape of the pieces that are compressed as one. By default 512² or 64³ of one channel and time.
        shards: For zarr, a multiple of `chunks` that is stored as one file.
        axes: One capital per axis, such as "CZYX". Where names are needed, the end of "TCZYX" by default.
        pixel_size: Micrometres per pixel, such as {"Z": 2.0, "Y": 0.5, "X": 0.5}.
        channel_names: One name per channel.
        time_step: Seconds from one frame to the next.
        origin: Where the centre of the first pixel lies, in µm, such as {"Y": 100, "X": 200}.
        channel_colors: One colour per channel, such as "00FF00".
        info: All of these at once, such as another source's `info`. Those that are given beside it win.
        overwrite: Whether to replace an array, image or HDF5 file that is already at `path`.
    """
    target = Path(os.path.expanduser(path))
    name = target.name.lower()
    reader = reader_of(name)
    if is_url(path) or reader not in (None, "hdf5"):
        raise ValueError(
            f"Cannot create {redacted(str(path))}: only a local .zarr, .ome.zarr, .n5 or .h5 can be written region "
            "by region. For a TIFF, pass a whole array to write_tiff."
        )
    size, is_image = tuple(map(operator.index, shape)), name.endswith(".ome.zarr")
    info = overridden(
        info,
        size,
        axes,
        pixel_size=pixel_size,
        channel_names=channel_names,
        time_step=time_step,
        origin=origin,
        channel_colors=channel_colors,
    )
    info = info.updated(axes=info.axes or (default_axes(len(size)) if is_image else None))
    layout = _plan(size, np.dtype(dtype), chunks, shards, info.checked(size))
    create = (
        _create_hdf5 if reader else _create_n5 if name.endswith(".n5") else _create_image if is_image else _create_zarr
    )
    if shards is not None and create in (_create_hdf5, _create_n5):
        raise ValueError(f"Only zarr has shards. Leave them out, or give {path} the ending '.zarr'.")
    create(target, layout, overwrite)
    return open_source(target, mode="r+")


def _plan(
    shape: Shape, dtype: np.dtype[Any], chunks: Sequence[int] | None, shards: Sequence[int] | None, info: ImageInfo
) -> _Layout:
    if dtype.kind not in "biufc" or min(shape, default=-1) < 0:
        raise ValueError(f"An array needs a numeric dtype and a shape of one or more sizes; got {dtype} and {shape}.")
    outer = None if shards is None else _checked_piece("shards", shards, shape)
    inner = _default_chunks(shape, info.axes) if chunks is None else _checked_piece("chunks", chunks, shape)
    if outer and any(shard % chunk for shard, chunk in zip(outer, inner, strict=True)):
        raise ValueError(f"shards {outer} must be a multiple of chunks {inner}.")
    if math.prod(inner) * dtype.itemsize > _MAX_CHUNK_BYTES:
        raise ValueError(f"A chunk must be under 2 GiB; got {inner} of {dtype}. Use smaller chunks.")
    return _Layout(shape, dtype.newbyteorder("="), inner, outer, info)


def _checked_piece(name: str, piece: Sequence[int], shape: Shape) -> Shape:
    sizes = tuple(map(operator.index, piece))
    if len(sizes) != len(shape) or min(sizes) < 1:
        raise ValueError(f"{name} must give a positive size for each axis of the shape {shape}; got {sizes}.")
    return sizes


def _default_chunks(shape: Shape, axes: str | None) -> Shape:
    letters = axes or "ZYX".rjust(len(shape), "T")[-len(shape) :]
    spatial = [axis for axis, letter in enumerate(letters) if letter not in "TCS"]
    chunks = [max(size, 1) if letter == "S" else 1 for size, letter in zip(shape, letters, strict=True)]
    # Doubling all edges in step gives cubes, and lets a thin stack spread its voxels over Y and X.
    while True:
        growing = [axis for axis in spatial if chunks[axis] < shape[axis]]
        if not growing or math.prod(chunks[axis] for axis in spatial) * 2 ** len(growing) > _CHUNK_VOXELS:
            return tuple(chunks)
        for axis in growing:
            chunks[axis] = min(2 * chunks[axis], shape[axis])


def shards_to_spare_files(shape: Shape, axes: str) -> Shape | None:
    """For an array of very many default chunks, shards of up to 16, which is no more than a block of the usual size.

    >>> shards_to_spare_files((2, 2000, 2000, 2000), "CZYX"), shards_to_spare_files((2000, 2000), "YX")
    ((1, 128, 128, 256), None)
    """
    chunks = _default_chunks(shape, axes)
    if math.prod(shape) <= _MOST_CHUNK_FILES * _CHUNK_VOXELS:
        return None
    shards = list(chunks)
    spatial = [axis for axis in reversed(range(len(shape))) if axes[axis] in "ZYX"]
    for axis in 4 * spatial:
        if shards[axis] < shape[axis] and math.prod(shards) < 16 * math.prod(chunks):
            shards[axis] *= 2
    return tuple(shards)


def _make_room(target: Path, overwrite: bool) -> None:
    """Called once all else is checked, so that a refusal never costs the data that was there."""
    from bioimageflow_nb.sources.formats.folders import holds_one_image

    if target.is_file() or (target.is_dir() and any(target.iterdir())):
        if not overwrite:
            raise FileExistsError(f"{target} exists. Choose another name, or replace it with overwrite=True.")
        if target.is_file():
            remove_file(target)
        elif holds_one_image(str(target)):
            remove_folder(target.resolve())
        else:
            raise FileExistsError(f"{target} is not one array or image, so it is not replaced. Remove it first.")
    target.parent.mkdir(parents=True, exist_ok=True)


def _create_image(target: Path, layout: _Layout, overwrite: bool) -> None:
    attributes = ome_zarr.image_attributes(layout.info, layout.dtype)
    _make_room(target, overwrite)
    _create_zarr(target / "0", layout, overwrite)
    ome_zarr.write_group(target, attributes)


def _create_zarr(target: Path, layout: _Layout, overwrite: bool) -> None:
    codecs: list[dict[str, Any]] = [
        {"name": "bytes", "configuration": {"endian": "little"}},
        {"name": "blosc", "configuration": {**_BLOSC, "shuffle": "shuffle", "typesize": layout.dtype.itemsize}},
        {"name": "crc32c"},  # Blosc alone would decode many damaged chunks into wrong values.
    ]
    if layout.shards:
        codecs = [{"name": "sharding_indexed", "configuration": {"chunk_shape": layout.chunks, "codecs": codecs}}]
    metadata: dict[str, Any] = {
        "shape": layout.shape,
        "data_type": layout.dtype.name,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": layout.shards or layout.chunks}},
        "codecs": codecs,
    }
    if axes := layout.info.axes:
        metadata["dimension_names"] = [None if letter == "Q" else letter.lower() for letter in axes]
        metadata["attributes"] = {ATTRIBUTE: layout.info.to_attribute()}
    _create_store("zarr3", target, metadata, overwrite)


def _create_n5(target: Path, layout: _Layout, overwrite: bool) -> None:
    if layout.dtype.kind in "bc" or layout.dtype == np.float16:
        raise ValueError(f"N5 has no {layout.dtype}. Use uint8 for a mask, or give {target} the ending '.zarr'.")
    if has_backslash(str(target.resolve())):
        raise ValueError(f"N5 cannot lie at {target.resolve()}, a path with a backslash. Give it the ending '.zarr'.")
    metadata = {
        "n5": "2.0.0",
        "dimensions": layout.shape[::-1],
        "blockSize": layout.chunks[::-1],
        "dataType": layout.dtype.name,
        "compression": {"type": "gzip", "level": 1},  # The one that every N5 reader has.
        **n5.attributes_of(layout.info),
        ATTRIBUTE: layout.info.to_attribute(),
    }
    _create_store("n5", target, metadata, overwrite)


def _create_store(driver: str, target: Path, metadata: dict[str, Any], overwrite: bool) -> None:
    """An empty array is one file, which tensorstore checks and completes in memory."""
    import tensorstore as ts

    files = ts.KvStore.open("memory://").result()
    ts.open({"driver": driver, "metadata": metadata}, kvstore=files, create=True).result()
    _make_room(target, overwrite)
    target.resolve().mkdir(exist_ok=True)
    for name in files.list().result():
        (target / name.decode()).write_bytes(files[name])


def _create_hdf5(target: Path, layout: _Layout, overwrite: bool) -> None:
    import h5py

    chunks = tuple(map(min, layout.chunks, layout.shape)) if all(layout.shape) else True
    _make_room(target, overwrite)
    with h5py.File(target, "x") as file:
        dataset = file.create_dataset(
            "data", layout.shape, layout.dtype, chunks=chunks, compression="gzip", compression_opts=1, shuffle=True
        )
        dataset.attrs[ATTRIBUTE] = json.dumps(layout.info.to_attribute())
        for dimension, letter in zip(dataset.dims, layout.info.axes or "", strict=False):
            dimension.label = letter.lower()
        sizes = layout.info.pixel_size or {}
        if set(sizes) == set("ZYX"):
            dataset.attrs["element_size_um"] = [sizes[axis] for axis in "ZYX"]
