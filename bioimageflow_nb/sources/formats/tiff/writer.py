"""Write an array as a TIFF that Fiji understands."""

import json
import os
import uuid
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import quote

import numpy as np
from numpy.typing import ArrayLike

from bioimageflow_nb.sources.formats.tiff.envelopes import Envelope, Recent
from bioimageflow_nb.sources.indexing import Array
from bioimageflow_nb.sources.metadata import ATTRIBUTE, Metadata

_UNNAMED_AXES = {2: "YX", 3: "ZYX", 4: "TZYX", 5: "TZCYX"}
_OME_TYPES = ("uint8", "uint16", "uint32", "int8", "int16", "int32", "float32", "float64")

_envelopes = Recent[Envelope]()


def write_tiff(
    path: str | os.PathLike[str],
    array: ArrayLike,
    *,
    axes: str | None = None,
    pixel_size: Mapping[str, float] | None = None,
    channel_names: Sequence[str] | None = None,
) -> None:
    """Write an uncompressed ImageJ TIFF, or an OME-TIFF if the name ends in ".ome.tif".

    The same arguments always give the same bytes, and `open_source` gives all of them back. The planes are stored
    in the order that Fiji needs (TZCYX), which is the order in which other readers return them.

    Args:
        path: The file, which is replaced if it exists.
        array: The pixels, with 2 to 6 axes. Booleans are stored as uint8 0 and 1.
        axes: One letter of "TCZYXS" per axis. Without it, a last axis of 3 or 4 uint8 values is taken for colour.
        pixel_size: Micrometres per pixel, such as {"Y": 0.5, "X": 0.5}.
        channel_names: One name per channel.
    """
    path, pixels = os.path.expanduser(path), np.asarray(array)
    if not 2 <= pixels.ndim <= 6 or not pixels.size or pixels.dtype.kind not in "biuf":
        raise ValueError(
            f"Cannot write {path}: a TIFF holds real numbers along 2 to 6 axes, none empty; "
            f"got {pixels.dtype} of shape {pixels.shape}."
        )
    metadata = Metadata.checked(pixels.shape, axes or _evident_axes(pixels), pixel_size, channel_names)
    letters = _stored_letters(pixels, metadata.axes)
    order = sorted(range(pixels.ndim), key=lambda axis: "TZCYXS".index(letters[axis]))
    stored = np.asarray(pixels.transpose(order), "uint8" if pixels.dtype == bool else pixels.dtype.newbyteorder("="))
    stored_axes = "".join(letters[axis] for axis in order)
    # Quoted, since "=" and backslashes mean something in ImageJ's description.
    note = quote(json.dumps({**metadata.to_attribute(), "shape": pixels.shape, "order": order}), safe='{}[]":, ')
    describe = _ome_options if path.lower().endswith((".ome.tif", ".ome.tiff")) else _imagej_options
    kind = (note, stored.dtype, describe)
    if envelope := _envelopes.get(kind):
        with open(path, "wb") as stream:
            stream.writelines([envelope.head, np.ascontiguousarray(stored).data, envelope.tail])
    elif envelope := _compose(path, stored, "S" in stored_axes, describe(stored, stored_axes, metadata, note)):
        _envelopes.put(kind, envelope)


def _compose(path: str, stored: Array, colour: bool, options: dict[str, Any]) -> Envelope | None:
    import tifffile

    place = tifffile.imwrite(
        path,
        stored,
        photometric="rgb" if colour else "minisblack",
        planarconfig="contig" if colour else None,
        software="bioimageflow-nb",
        returnoffset=True,
        **options,
    )
    with open(path, "rb") as stream:
        return place and Envelope.read(stream, place[0], stored.nbytes)


def _is_rgb(pixels: Array, axis: int) -> bool:
    return pixels.dtype == np.uint8 and pixels.shape[axis] in (3, 4)


def _evident_axes(pixels: Array) -> str | None:
    if pixels.ndim > 2 and _is_rgb(pixels, -1):
        return _UNNAMED_AXES[pixels.ndim - 1] + "S"
    return "YX" if pixels.ndim == 2 else None


def _stored_letters(pixels: Array, axes: str | None) -> str:
    """The name under which each axis is stored. Fiji's only colour type is 8-bit, so other samples become channels."""
    letters = axes or _UNNAMED_AXES.get(pixels.ndim, "")
    if "S" in letters and not _is_rgb(pixels, letters.index("S")):
        letters = letters.replace("S", "C")
    if not set("YX") <= set(letters) <= set("TZCYXS") or len(set(letters)) < len(letters):
        raise ValueError(
            "A TIFF needs the axes Y and X and may add T, Z, C and S (beside C, only as 8-bit RGB); "
            f"got axes={axes!r} for {pixels.dtype} of shape {pixels.shape}. Use create_source with a '.zarr' name."
        )
    return letters


def _imagej_options(stored: Array, axes: str, metadata: Metadata, note: str) -> dict[str, Any]:
    # tifffile's own ImageJ mode refuses the 32-bit integers and doubles that Fiji does read.
    import tifffile

    sizes = metadata.pixel_size or {}
    fields: dict[str, Any] = {"unit": "micron"} if sizes else {}
    if "Z" in sizes:
        fields["spacing"] = sizes["Z"]
    options: dict[str, Any] = {
        "metadata": None,
        "description": tifffile.imagej_description(stored.shape, axes, **fields) + f"{ATTRIBUTE}={note}\n",
        "resolution": (1 / sizes.get("X", 1), 1 / sizes.get("Y", 1)),
        "resolutionunit": "NONE",
    }
    if metadata.channel_names and "C" in axes:
        labels = list(metadata.channel_names) * int(np.prod(stored.shape[: axes.index("C")]))
        options |= {"extratags": tifffile.imagej_metadata_tag({"Labels": labels}, "<" if np.little_endian else ">")}
    return options


def _ome_options(stored: Array, axes: str, metadata: Metadata, note: str) -> dict[str, Any]:
    if stored.dtype.name not in _OME_TYPES:
        raise ValueError(f"OME-TIFF has no {stored.dtype}. Cast to one of {_OME_TYPES}, or use a plain '.tif' name.")
    fields: dict[str, Any] = {f"PhysicalSize{axis}": size for axis, size in (metadata.pixel_size or {}).items()}
    if metadata.channel_names and "C" in axes:
        fields["Channel"] = {"Name": list(metadata.channel_names)}
    # The UUID only links the files of a set, so a fixed one does no harm in a file that stands alone.
    identity = {"UUID": str(uuid.uuid5(uuid.NAMESPACE_OID, note)), "Creator": "bioimageflow-nb"}
    return {"ome": True, "metadata": {"axes": axes, "Description": f"{ATTRIBUTE}={note}", **identity, **fields}}
