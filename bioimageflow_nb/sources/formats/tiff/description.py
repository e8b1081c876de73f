"""Describe an image in a TIFF from the fields of the program that wrote it."""

import json
import math
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import unquote
from xml.etree.ElementTree import Element

from bioimageflow_nb.kernels.regions import Shape
from bioimageflow_nb.sources.formats.tiff import imagej, instruments, ome
from bioimageflow_nb.sources.formats.tiff.writer import UNNAMED_AXES
from bioimageflow_nb.sources.metadata import ATTRIBUTE, ImageInfo


@dataclass(frozen=True)
class Description:
    """An image as it is presented. Axis `order[i]` of it is stored as axis `i`."""

    shape: Shape
    order: tuple[int, ...]
    info: ImageInfo


def describe(series: Any, level: Any, element: Element | None) -> Description:
    """Describe `level`, one resolution of `series`. `element` is its part of the OME-XML."""
    if series.kind == "ome" and element is not None:
        note, info = ome.note_of(element), ome.read_info(element)
    elif series.kind == "imagej":
        fields = series.parent.imagej_metadata
        note, info = fields.get(ATTRIBUTE), imagej.read_info(fields, series)
    else:
        note, info = None, instruments.read_info(series)
    if note and (description := _with_note(json.loads(unquote(note)), info, level)):
        return description
    if level is not series:
        sizes = dict(zip(level.axes, level.shape, strict=True))
        factors = [size / sizes.get(axis, 1) for axis, size in zip(series.axes, series.shape, strict=True)]
        info = replace(info, axes=series.axes).resampled(factors)
    # Without a channel axis, a name is that of the whole image, and not of a colour.
    info = replace(info, axes=level.axes.replace("S", "Q")).fitted(level.shape)
    return Description(level.shape, tuple(range(level.ndim)), replace(info, axes=_named_axes(level.axes)))


def _with_note(note: dict[str, Any], stated: ImageInfo, level: Any) -> Description | None:
    """Add what `write_tiff` was given and the format cannot hold, unless another program has rearranged the image.

    That is the order of the axes, those of size 1, the names of colours, and a size's last digits.
    """
    shape, order, noted = tuple(note["shape"]), tuple(note["order"]), ImageInfo.from_attribute(note)
    letters = noted.axes or UNNAMED_AXES[len(shape)]
    has_colours = "S" in level.axes
    written = [(letters[axis] if has_colours else letters[axis].replace("S", "C"), shape[axis]) for axis in order]
    found = zip(level.axes, level.shape, strict=True)
    if [pair for pair in written if pair[1] > 1] != [pair for pair in found if pair[1] > 1]:
        return None
    info = replace(stated, axes=noted.axes)
    # ImageJ has no way to say that only some axes are calibrated.
    if _agree(stated.pixel_size, noted.pixel_size, 1 if level.kind == "imagej" else math.nan):
        info = replace(info, pixel_size=noted.pixel_size)
    if _agree(stated.origin, noted.origin, 0):
        info = replace(info, origin=noted.origin)
    if has_colours and "C" not in letters:
        info = replace(info, channel_names=noted.channel_names, channel_colors=noted.channel_colors)
    elif not all(name and name.isprintable() for name in noted.channel_names or ()):
        info = replace(info, channel_names=noted.channel_names)
    return Description(shape, order, info)


def _agree(stated: dict[str, float] | None, noted: dict[str, float] | None, unset: float) -> bool:
    if not (stated and noted and set(noted) <= set(stated)):
        return False
    return all(math.isclose(value, noted.get(axis, unset), rel_tol=1e-6) for axis, value in stated.items())


def _named_axes(axes: str) -> str | None:
    axes = axes.replace("I", "Q")
    if "Q" in axes and set(axes) <= set("QYX"):
        return None
    # Giving no axes would hide the colours of a stack, so its planes count as slices, as they do in Fiji.
    return axes.replace("Q", "Z") if axes.count("Q") == 1 and "Z" not in axes else axes
