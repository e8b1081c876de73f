"""Check what a TIFF says about its own extent, before tifffile acts on it."""

import contextlib
import logging
import math
import struct
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any
from xml.etree import ElementTree

from bioimageflow_nb.sources.limits import MAX_PLANES, check_planes

_SMALLEST_PAGE_BYTES = 6
_log = logging.getLogger("tifffile")
_held: ContextVar[list[logging.LogRecord] | None] = ContextVar("held", default=None)


def _hold(record: logging.LogRecord) -> bool:
    if (records := _held.get()) is not None:
        records.append(record)
    return records is None


_log.addFilter(_hold)


@contextlib.contextmanager
def logging_on_success() -> Iterator[None]:
    """Let tifffile log its doubts only about a file that is read after all. For any other, the error says enough."""
    records: list[logging.LogRecord] = []
    token = _held.set(records)
    try:
        yield
    finally:
        _held.reset(token)
    for record in records:
        _log.handle(record)


def check_page_chain(file: Any) -> None:
    """tifffile follows a long loop of pages for ever, and stops quietly at a page that is cut off."""
    most = min(file.filehandle.size // _SMALLEST_PAGE_BYTES, MAX_PLANES)
    with contextlib.suppress(IndexError):
        file.pages[most]
        raise ValueError(f"its pages form a loop, or number more than the limit of {MAX_PLANES:,}")
    if not (count := len(file.pages)):
        raise ValueError("it has no page")
    if file.pages.first.is_scanimage or file.is_ndpi:  # Their chains are irregular by design.
        return
    file.filehandle.seek(file.pages.next_page_offset)
    link = file.filehandle.read(file.tiff.offsetsize)
    if len(link) < file.tiff.offsetsize or struct.unpack(file.tiff.offsetformat, link)[0]:
        raise ValueError(f"it is cut off after page {count}")


def check_announced_planes(file: Any) -> None:
    """tifffile makes a place for each plane that a description announces, whether or not it is there."""
    if file.is_imagej:
        fields = file.imagej_metadata
        count = math.prod(int(fields.get(axis, 1)) for axis in ("frames", "slices", "channels"))
        check_planes(file.filehandle.path, count)
    if file.is_ome:
        check_planes(file.filehandle.path, _ome_planes(file))


def _ome_planes(file: Any) -> int:
    try:
        root = ElementTree.fromstring(file.ome_metadata)
    except ElementTree.ParseError:  # tifffile then reads the bare pages, and says so.
        return 0
    images = root.findall("{*}Image/{*}Pixels")
    voxels = sum(abs(math.prod(int(image.get(f"Size{axis}", 1)) for axis in "XYZCT")) for image in images)
    listed = sum(abs(int(data.get("PlaneCount", data.get("NumPlanes", 0)))) for data in root.iterfind(".//{*}TiffData"))
    plane = file.pages.first.size
    if voxels > MAX_PLANES * plane:  # The first page may be a thumbnail.
        plane = max(page.size for page in file.pages)
    return max(listed, voxels // max(plane, 1))
