"""Find the image that a TIFF holds, check that all of it is there, and read its description."""

import json
import math
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote
from xml.etree import ElementTree

import tifffile

from bioimageflow_nb.sources.formats.tiff.integrity import check_announced_planes, check_page_chain, logging_on_success
from bioimageflow_nb.sources.indexing import Shape
from bioimageflow_nb.sources.metadata import ATTRIBUTE, Metadata, to_pixel_size

_PREVIEWS = ("thumbnail", "label", "macro", "overview")


@dataclass(frozen=True)
class Description:
    """An image as it is presented. Axis `order[i]` of it is stored as axis `i`."""

    shape: Shape
    order: tuple[int, ...]
    metadata: Metadata


@contextmanager
def open_tiff(path: str) -> Iterator[Any]:
    """Open a file so that its series are whole images."""
    with logging_on_success(), ExitStack() as stack:
        file = _checked(stack.enter_context(tifffile.TiffFile(path)))
        if options := _regrouping(file):
            file = _checked(stack.enter_context(tifffile.TiffFile(options.pop("file"), **options)))
        yield file


def _checked(file: Any) -> Any:
    check_page_chain(file)
    check_announced_planes(file)
    return file


def _regrouping(file: Any) -> dict[str, Any]:
    """The arguments with which tifffile sees as one image what it would otherwise see in parts."""
    path = Path(file.filehandle.path)
    if file.is_ome and "<BinaryOnly" in file.ome_metadata:
        link = ElementTree.fromstring(file.ome_metadata).findall("{*}BinaryOnly")[0]
        master = path.parent / link.attrib["MetadataFile"]
        if not master.exists():
            raise ValueError(f"it is one of a set of files, and {master.name}, which describes the set, is missing")
        return {"file": path, "omexml": master.read_text("utf-8")} if master.suffix == ".ome" else {"file": master}
    if file.is_scanimage and not file.is_bigtiff and file.filehandle.size < 2**31:
        # tifffile would reckon where the frames lie, as it must in a larger file, and miss the last one.
        return {"file": path, "is_scanimage": False}
    if file.is_shaped and len(file.series) > 1:
        saved_plane_by_plane = all(series.shape == file.pages.first.shape for series in file.series)
        return {"file": path, "is_shaped": False} if saved_plane_by_plane else {}
    return {}


def find_images(file: Any) -> dict[str, Any]:
    """The file's series by their number, leaving out the previews that come with an image."""
    first, *others = file.series
    if file.is_imagej and not file.is_ome:
        planes, promised = first.size // math.prod(first.keyframe.shaped[2:4]), file.imagej_metadata.get("images", 1)
        if planes < promised or (first.kind != "imagej" and len(file.pages) < promised):
            raise ValueError(f"it holds fewer than the {promised} planes that it announces")
    if file.is_shaped and first.kind == "generic" and '"truncated": true' in file.pages.first.description:
        raise ValueError("it holds fewer planes than it announces")
    images = {"0": first}
    for number, series in enumerate(others, 1):
        if not series.keyframe.is_reduced and (series.kind == "ome" or series.name.lower() not in _PREVIEWS):
            images[str(number)] = series
    return images


def files_of(series: Any) -> set[str]:
    """The real paths of the files that hold an image's pixels. Only an OME-TIFF's may lie in others."""
    pages = series if series.kind == "ome" else [series.keyframe]
    return set(map(os.path.realpath, {page.parent.filehandle.path for page in pages if page is not None}))


def describe(file: Any, number: int, level: Any) -> Description:
    """Describe `level`, one resolution of the series with that number."""
    series = file.series[number]
    note, sizes, names = None, None, None
    if series.kind == "ome":
        note, sizes, names = _ome_fields(file.ome_metadata, number)
    elif series.kind == "imagej":
        note, sizes = file.imagej_metadata.get(ATTRIBUTE), _imagej_pixel_size(file.imagej_metadata, series)
    if note and (description := _from_note(json.loads(unquote(note)), level.shape)):
        return description
    scaled = {
        axis: size * series.sizes[name] / level.sizes.get(name, 1)
        for axis, name in zip(series.axes, series.dims, strict=True)
        if (size := (sizes or {}).get(axis))
    }
    has_names = names and "C" in level.axes and len(names) == level.shape[level.axes.index("C")]
    metadata = Metadata(_named_axes(level.axes), scaled or None, names if has_names else None)
    return Description(level.shape, tuple(range(level.ndim)), metadata)


def _from_note(note: dict[str, Any], stored_shape: Shape) -> Description | None:
    """What `write_tiff` was given, unless another program has since changed the image and kept the note."""
    shape, order = tuple(note["shape"]), tuple(note["order"])
    if [shape[axis] for axis in order if shape[axis] > 1] != [size for size in stored_shape if size > 1]:
        return None
    return Description(shape, order, Metadata.from_attribute(note))


def _named_axes(axes: str) -> str | None:
    axes = axes.replace("I", "Q")
    if "Q" in axes and set(axes) <= set("QYX"):
        return None
    # Giving no axes would hide the colours of a stack, so its planes count as slices, as they do in Fiji.
    return axes.replace("Q", "Z") if axes.count("Q") == 1 and "Z" not in axes else axes


def _imagej_pixel_size(fields: dict[str, Any], series: Any) -> dict[str, float] | None:
    unit = fields.get("unit")
    x, y = (1 / per_unit if per_unit else None for per_unit in series.keyframe.resolution)
    # ImageJ leaves out a spacing of 1, and units that equal that of X.
    z = abs(fields.get("spacing", 1.0))
    return to_pixel_size([("Z", z, fields.get("zunit", unit)), ("Y", y, fields.get("yunit", unit)), ("X", x, unit)])


def _ome_fields(xml: str, number: int) -> tuple[str | None, dict[str, float] | None, tuple[str, ...] | None]:
    """The note of `write_tiff`, the pixel size and the channel names of one image."""
    image = ElementTree.fromstring(xml).findall("{*}Image")[number]
    pixels = image.findall("{*}Pixels")[0]
    sizes = to_pixel_size(
        (axis, float(pixels.get(f"PhysicalSize{axis}", 0)), pixels.get(f"PhysicalSize{axis}Unit", "µm"))
        for axis in "ZYX"
    )
    names = tuple(channel.get("Name", "") for channel in pixels.findall("{*}Channel"))
    key, _, note = image.findtext("{*}Description", "").partition("=")
    return note if key == ATTRIBUTE else None, sizes, names if all(names) else None
