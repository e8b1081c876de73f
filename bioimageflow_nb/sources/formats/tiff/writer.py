"""Write an array as a TIFF that Fiji understands."""

import json
import math
import os
import uuid
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import quote

import numpy as np
from numpy.typing import ArrayLike

from bioimageflow_nb.core.text.urls import is_url, redacted
from bioimageflow_nb.kernels.regions import Array
from bioimageflow_nb.sources.metadata import ATTRIBUTE, ImageInfo, overridden

UNNAMED_AXES = {2: "YX", 3: "ZYX", 4: "TZYX", 5: "TZCYX"}
_STRIP_BYTES = 2**19
_OME_TYPES = ("uint8", "uint16", "uint32", "int8", "int16", "int32", "float32", "float64")


def write_tiff(
    path: str | os.PathLike[str],
    array: ArrayLike,
    *,
    axes: str | None = None,
    pixel_size: Mapping[str, float] | None = None,
    channel_names: Sequence[str] | None = None,
    time_step: float | None = None,
    origin: Mapping[str, float] | None = None,
    channel_colors: Sequence[str] | None = None,
    info: ImageInfo | None = None,
    compress: bool = False,
) -> None:
    """Write an ImageJ TIFF, or an OME-TIFF if the name ends in ".ome.tif".

    The same arguments always give the same bytes, and `open_source` gives all of them back. The planes are stored
    in the order that Fiji needs (TZCYX), which is the order in which other readers return them.

    Args:
        path: The file, which is replaced if it exists.
        array: The pixels, with 2 to 6 axes. Booleans are stored as uint8 0 and 1.
        axes: One letter of "TCZYXS" per axis. Without it, a last axis of 3 or 4 uint8 values is taken for colour.
        pixel_size: Micrometres per pixel, such as {"Y": 0.5, "X": 0.5}.
        channel_names: One name per channel.
        time_step: Seconds from one frame to the next.
        origin: Where the centre of the first pixel lies, in µm, such as {"Y": 100, "X": 200}.
        channel_colors: One colour per channel, such as "00FF00".
        info: All of these at once, such as another source's `info`. Those that are given beside it win.
        compress: Compress without loss (zlib), which shrinks masks and labels many times. Fiji opens such a file,
            unless its values take 64 bits.
    """
    import tifffile

    if is_url(path):
        raise ValueError(f"{redacted(str(path))} is a URL. Give a path on a disk or a mounted drive.")
    path, pixels = os.path.expanduser(path), np.asarray(array)
    if not 2 <= pixels.ndim <= 6 or not pixels.size or pixels.dtype.kind not in "biuf":
        raise ValueError(
            f"Cannot write {path}: a TIFF holds real numbers along 2 to 6 axes, none empty; "
            f"got {pixels.dtype} of shape {pixels.shape}."
        )
    info = overridden(
        info,
        pixels.shape,
        axes,
        pixel_size=pixel_size,
        channel_names=channel_names,
        time_step=time_step,
        origin=origin,
        channel_colors=channel_colors,
    )
    info = info.updated(axes=info.axes or _evident_axes(pixels)).checked(pixels.shape)
    letters = _stored_letters(pixels, info.axes)
    order = sorted(range(pixels.ndim), key=lambda axis: "TZCYXS".index(letters[axis]))
    stored = np.asarray(pixels.transpose(order), "uint8" if pixels.dtype == bool else pixels.dtype.newbyteorder("="))
    stored_axes = "".join(letters[axis] for axis in order)
    # Quoted, since "=" and backslashes mean something in ImageJ's description.
    note = quote(json.dumps({**info.to_attribute(), "shape": pixels.shape, "order": order}), safe='{}[]":, ')
    describe = _ome_options if path.lower().endswith((".ome.tif", ".ome.tiff")) else _imagej_options
    options, colour = describe(stored, stored_axes, info, note), "S" in stored_axes
    tifffile.imwrite(
        path,
        **(_compressed(stored, stored_axes) if compress else {"data": stored}),
        photometric="rgb" if colour else "minisblack",
        planarconfig="contig" if colour else None,
        software="bioimageflow-nb",
        **options,
    )


def _compressed(stored: Array, axes: str) -> dict[str, Any]:
    """tifffile's own choice of encoder takes up to seven times as long as zlib-ng, and makes the same format."""
    import imagecodecs

    encode = imagecodecs.zlibng_encode if imagecodecs.ZLIBNG.available else imagecodecs.zlib_encode
    planes = np.ascontiguousarray(stored).reshape(-1, *stored.shape[axes.index("Y") :])
    rows = min(max(1, _STRIP_BYTES // planes[0, 0].nbytes), planes.shape[1])
    strips = (encode(plane[top : top + rows], level=2) for plane in planes for top in range(0, len(plane), rows))
    return {"data": strips, "shape": stored.shape, "dtype": stored.dtype, "compression": "zlib", "rowsperstrip": rows}


def _is_rgb(pixels: Array, axis: int) -> bool:
    return pixels.dtype == np.uint8 and pixels.shape[axis] in (3, 4)


def _evident_axes(pixels: Array) -> str | None:
    if pixels.ndim > 2 and _is_rgb(pixels, -1):
        return UNNAMED_AXES[pixels.ndim - 1] + "S"
    return "YX" if pixels.ndim == 2 else None


def _stored_letters(pixels: Array, axes: str | None) -> str:
    """The name under which each axis is stored. Fiji's only colour type is 8-bit, so other samples become channels."""
    letters = axes or UNNAMED_AXES.get(pixels.ndim, "")
    if "S" in letters and not _is_rgb(pixels, letters.index("S")):
        letters = letters.replace("S", "C")
    if not set("YX") <= set(letters) <= set("TZCYXS") or len(set(letters)) < len(letters):
        raise ValueError(
            "A TIFF needs the axes Y and X and may add T, Z, C and S (beside C, only as 8-bit RGB); "
            f"got axes={axes!r} for {pixels.dtype} of shape {pixels.shape}. Use create_source with a '.zarr' name."
        )
    return letters


def _imagej_options(stored: Array, axes: str, info: ImageInfo, note: str) -> dict[str, Any]:
    # tifffile's own ImageJ mode refuses the 32-bit integers and doubles that Fiji does read.
    import tifffile

    sizes = info.pixel_size or {}
    fields: dict[str, Any] = {"unit": "micron"} if sizes else {}
    if "Z" in sizes:
        fields["spacing"] = sizes["Z"]
    if info.time_step:
        fields["finterval"] = info.time_step
    # ImageJ's origin is the pixel at which positions are 0.
    fields |= {f"{axis.lower()}origin": -place / sizes[axis] for axis, place in (info.origin or {}).items() if place}
    options: dict[str, Any] = {
        "metadata": None,
        "description": tifffile.imagej_description(stored.shape, axes, **fields) + f"{ATTRIBUTE}={note}\n",
        "resolution": (1 / sizes.get("X", 1), 1 / sizes.get("Y", 1)),
        "resolutionunit": "NONE",
    }
    channels: dict[str, Any] = {}
    if info.channel_names and "C" in axes:
        channels["Labels"] = list(info.channel_names) * math.prod(stored.shape[: axes.index("C")])
    if info.channel_colors and "C" in axes:
        ramps = (np.linspace(0, list(bytes.fromhex(color)), 256, axis=1) for color in info.channel_colors)
        channels["LUTs"] = [ramp.round().astype(np.uint8) for ramp in ramps]
    options["extratags"] = tifffile.imagej_metadata_tag(channels, "<" if np.little_endian else ">")
    return options


def _ome_options(stored: Array, axes: str, info: ImageInfo, note: str) -> dict[str, Any]:
    if stored.dtype.name not in _OME_TYPES:
        raise ValueError(f"OME-TIFF has no {stored.dtype}. Cast to one of {_OME_TYPES}, or use a plain '.tif' name.")
    fields: dict[str, Any] = {f"PhysicalSize{axis}": size for axis, size in (info.pixel_size or {}).items()}
    if info.time_step:
        fields["TimeIncrement"] = info.time_step
    if info.origin:
        fields["Plane"] = _plane_positions(stored, axes, info)
    channels = fields["Channel"] = {}
    if info.channel_names and "C" in axes:
        channels["Name"] = list(info.channel_names)
    if info.channel_colors and "C" in axes:
        channels["Color"] = [int.from_bytes(bytes.fromhex(f"{color}FF"), signed=True) for color in info.channel_colors]
    # The UUID only links the files of a set, so a fixed one does no harm in a file that stands alone.
    identity = {"UUID": str(uuid.uuid5(uuid.NAMESPACE_OID, note)), "Creator": "bioimageflow-nb"}
    return {"ome": True, "metadata": {"axes": axes, "Description": f"{ATTRIBUTE}={note}", **identity, **fields}}


def _plane_positions(stored: Array, axes: str, info: ImageInfo) -> list[dict[str, Any]]:
    """OME has no origin, but a stage position for each plane."""
    planes = []
    for index in np.ndindex(stored.shape[: axes.index("Y")]):
        steps = dict(zip(axes, index, strict=False))
        plane: dict[str, Any] = {}
        for axis, place in (info.origin or {}).items():
            plane[f"Position{axis}"] = place + steps.get(axis, 0) * (info.pixel_size or {})[axis]
            plane[f"Position{axis}Unit"] = "µm"
        planes.append(plane)
    return planes
