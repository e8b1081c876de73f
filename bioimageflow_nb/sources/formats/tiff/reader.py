"""A TIFF file as a source."""

import copy
import functools
import os
from typing import Any

from bioimageflow_nb.sources.base import Source
from bioimageflow_nb.sources.files import FileSource, Location, no_such_array, reading
from bioimageflow_nb.sources.formats.tiff.envelopes import Envelope, Recent
from bioimageflow_nb.sources.formats.tiff.pixels import PagedPixels, RawPixels
from bioimageflow_nb.sources.formats.tiff.series import Description, describe, files_of, find_images, open_tiff
from bioimageflow_nb.sources.indexing import Array, Roi

# The last plain image that was parsed, by its file's size and suffix.
_parsed = Recent[tuple[Envelope, RawPixels, Any, Description]]()


def open_file(location: Location) -> Source:
    """Open the only image of a file, or the one whose `internal_path` is "series" or "series/level"."""
    name, _, level = (location.internal_path or "").partition("/")
    with reading(location.path):
        kind = os.path.getsize(location.path), os.path.splitext(location.path)[1]
        if not name and (source := _open_like_earlier(location, kind)):
            return source
    with reading(location.path), open_tiff(location.path) as file:
        images = find_images(file)
        name = name or _own_image(images, location.path)
        levels = [str(number) for number in range(len(images[name].levels))] if name in images else []
        if (level := level or "0") in levels:
            series = images[name].levels[int(level)]
            description = describe(file, int(name), series)
            pixels, dtype = _pixels_of(series, description), series.keyframe.dtype
            # What an OME-TIFF holds may depend on the files beside it.
            stands_alone = len(images) == len(levels) == 1 and not file.is_ome
            if stands_alone and isinstance(pixels, RawPixels) and (envelope := pixels.envelope()):
                _parsed.put(kind, (envelope, pixels, dtype, description))
            coarser = [f"{name}/{number}" for number in levels[int(level) + 1 :]]
            return TiffSource(location, pixels, dtype, description, coarser)
    raise no_such_array(location, [f"{name}/{number}" for number in levels] or list(images))


def _own_image(images: dict[str, Any], path: str) -> str:
    """The only image, or the only one with pixels in this file: each file of a set of positions describes them all."""
    names = list(images)
    if len(names) > 1:
        names = [name for name in names if os.path.realpath(path) in files_of(images[name])]
    return names[0] if len(names) == 1 else ""


def _open_like_earlier(location: Location, kind: tuple[int, str]) -> Source | None:
    """A file that differs from one parsed earlier in nothing but its pixels needs no parsing."""
    if (earlier := _parsed.get(kind)) is None:
        return None
    envelope, pixels, dtype, description = earlier
    pixels = pixels.moved_to(location.path)
    return TiffSource(location, pixels, dtype, description, []) if pixels.envelope() == envelope else None


def _pixels_of(series: Any, description: Description) -> RawPixels | PagedPixels:
    is_raw = not series.is_multifile and series.dataoffset is not None
    return (RawPixels if is_raw else PagedPixels)(series, tuple(description.shape[axis] for axis in description.order))


class TiffSource(FileSource):
    """One resolution of one image in a TIFF. A read decodes only the strips or tiles that it touches."""

    def __init__(
        self,
        location: Location,
        pixels: RawPixels | PagedPixels,
        dtype: Any,
        description: Description,
        coarser: list[str],
    ) -> None:
        self._order = description.order
        self._inverse = [self._order.index(axis) for axis in range(len(self._order))]
        self._coarser = coarser
        self._pixels = pixels
        chunks = pixels.chunks and tuple(pixels.chunks[axis] for axis in self._inverse)
        super().__init__(location, description.shape, dtype, chunks=chunks, metadata=description.metadata)
        self.pixel_size = self.pixel_size and dict(self.pixel_size)  # Other files share the description.

    @functools.cached_property
    def levels(self) -> tuple[Source, ...]:
        return (self, *(open_file(Location(self._location.path, name)) for name in self._coarser))

    def cached(self, nbytes: int) -> Source:
        twin = copy.copy(self)
        twin._pixels = self._pixels.cached(nbytes)
        return twin

    def _getitem(self, roi: Roi) -> Array:
        with reading(self._location.path):
            return self._pixels.read(tuple(roi[axis] for axis in self._order)).transpose(self._inverse)
