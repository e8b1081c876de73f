"""Find the images that a TIFF holds or is a part of, and check that all of each is there."""

import math
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np
import tifffile

from bioimageflow_nb.sources.formats.tiff import ome
from bioimageflow_nb.sources.formats.tiff.integrity import check_announced_planes, check_page_chain, logging_on_success

_PREVIEWS = ("thumbnail", "label", "macro", "overview")

type _Opener = Callable[..., Any]


@dataclass(frozen=True)
class Image:
    """One image of a file or of a set of files.

    Attributes:
        name: What the file calls it, or "".
        files: The real paths of the files that hold its pixels.
        load: Gives tifffile's series, opening those files.
        element: Its part of the OME-XML, if there is any.
    """

    name: str
    files: frozenset[str]
    load: Callable[[], Any]
    element: Element | None = None


@contextmanager
def images_in(path: str) -> Iterator[dict[str, Image]]:
    """The images that a file describes by their number, without the previews that come with them."""
    with logging_on_success(), ExitStack() as stack:

        def open_tiff(path: str, **options: Any) -> Any:
            file = stack.enter_context(tifffile.TiffFile(path, **options))
            check_page_chain(file)
            check_announced_planes(file)
            return file

        file = open_tiff(path)
        yield (file.is_ome and _ome_images(file, path, open_tiff)) or _other_images(file, path, open_tiff)


def _ome_images(file: Any, path: str, open_tiff: _Opener) -> dict[str, Image]:
    try:
        root = ElementTree.fromstring(file.ome_metadata)
    except ElementTree.ParseError:  # tifffile then reads the bare pages, and says so.
        return {}
    is_in_companion = False
    if (link := root.find("{*}BinaryOnly")) is not None:
        name = link.attrib["MetadataFile"]
        master = os.path.join(os.path.dirname(path), name)
        try:
            if not (is_in_companion := name.endswith(".ome")):
                file, path = open_tiff(master), master
            root = ElementTree.fromstring(Path(master).read_bytes() if is_in_companion else file.ome_metadata)
        except FileNotFoundError:
            raise ValueError(f"it is one of a set of files, and {name}, which describes the set, is missing") from None
    is_alone = len(root.findall("{*}Image")) == 1

    def load(element: Element) -> Any:
        holder = file if is_alone and not is_in_companion else open_tiff(path, omexml=ome.xml_of(element, root))
        holder.is_mmstack = False  # As such, tifffile would make one image of all of Micro-Manager's positions.
        series = holder.series[0]
        if series.kind != "ome" and not is_alone:
            raise ValueError("the planes of this image are missing, or in files that are not beside it")
        return series

    images = {}
    for number, element in enumerate(ome.stored_images(root)):
        files = ome.files_of(element, root, path)
        if not (number and files == {os.path.realpath(path)} and _is_preview(file, ome.first_page(element))):
            images[str(number)] = Image(element.get("Name", ""), files, partial(load, element), element)
    return images


def _is_preview(file: Any, page: int) -> bool:
    return page < len(file.pages) and file.pages[page].keyframe.is_reduced


def _other_images(file: Any, path: str, open_tiff: _Opener) -> dict[str, Image]:
    if file.is_stk:  # MetaMorph keeps the description of the file that it opened, which no longer holds.
        file.is_imagej = file.is_shaped = False
    if options := _regrouping(file):
        file = open_tiff(path, **options)
    first, *others = file.series
    _check_complete(file, first)
    if first.kind in ("mmstack", "ndtiff") and "R" in first.axes:
        found = dict(enumerate(_positions(first)))
    else:
        found = {0: first}
        for number, series in enumerate(others, 1):
            if not series.keyframe.is_reduced and series.name.lower() not in _PREVIEWS:
                found[number] = series
    return {
        str(number): Image(series.name, _files_of(series), partial(found.get, number))
        for number, series in found.items()
    }


def _regrouping(file: Any) -> dict[str, Any]:
    """The arguments with which tifffile sees as one image what it would otherwise see in parts."""
    if file.is_scanimage and not file.is_bigtiff and file.filehandle.size < 2**31:
        # tifffile would reckon where the frames lie, as it must in a larger file, and miss the last one.
        return {"is_scanimage": False}
    if file.is_shaped and len(file.series) > 1:
        saved_plane_by_plane = all(series.shape == file.pages.first.shape for series in file.series)
        return {"is_shaped": False} if saved_plane_by_plane else {}
    return {}


def _check_complete(file: Any, first: Any) -> None:
    if file.is_imagej and not file.is_ome and not file.is_micromanager:
        planes, promised = first.size // math.prod(first.keyframe.shaped[2:4]), file.imagej_metadata.get("images", 1)
        if planes < promised or (first.kind != "imagej" and len(file.pages) < promised):
            raise ValueError(f"it holds fewer than the {promised} planes that it announces")
    if file.is_shaped and first.kind == "generic" and '"truncated": true' in file.pages.first.description:
        raise ValueError("it holds fewer planes than it announces")


def _positions(series: Any) -> Iterator[Any]:
    """Split a series of Micro-Manager's along R, its axis of stage positions."""
    axis = series.axes.index("R")
    shape, axes = series.shape[:axis] + series.shape[axis + 1 :], series.axes.replace("R", "")
    numbers = np.arange(len(series)).reshape(series.shape[: -series.keyframe.ndim])
    channels = {axis: values for axis, values in series.coords.items() if axis == "C"}
    for position in np.moveaxis(numbers, axis, 0):
        pages = [series[number] for number in position.ravel().tolist()]
        if any(page is not None for page in pages):
            yield tifffile.TiffPageSeries(
                pages,
                shape,
                series.dtype,
                axes,
                parent=series.parent,
                kind=series.kind,
                coords=channels,
                multifile=True,
            )


def _files_of(series: Any) -> frozenset[str]:
    pages = series if series.is_multifile else [series.keyframe]
    return frozenset(map(os.path.realpath, {page.parent.filehandle.path for page in pages if page is not None}))
