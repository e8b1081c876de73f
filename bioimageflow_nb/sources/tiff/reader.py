"""A TIFF file as a source."""

import copy
import functools
from typing import Any

from bioimageflow_nb.sources.base import Source
from bioimageflow_nb.sources.files import FileSource, Location, no_such_array, reading
from bioimageflow_nb.sources.indexing import Array, Roi
from bioimageflow_nb.sources.tiff.pixels import PagedPixels, RawPixels
from bioimageflow_nb.sources.tiff.series import Description, describe, find_images, open_tiff


def open_file(location: Location) -> Source:
    """Open the only image of a file, or the one whose `internal_path` is "series" or "series/level"."""
    name, _, level = (location.internal_path or "").partition("/")
    with reading(location.path), open_tiff(location.path) as file:
        images = find_images(file)
        name = name or (next(iter(images)) if len(images) == 1 else "")
        levels = [str(number) for number in range(len(images[name].levels))] if name in images else []
        if (level := level or "0") in levels:
            series = images[name].levels[int(level)]
            coarser = [f"{name}/{number}" for number in levels[int(level) + 1 :]]
            return TiffSource(location, series, describe(file, int(name), series), coarser)
    raise no_such_array(location, [f"{name}/{number}" for number in levels] or list(images))


class TiffSource(FileSource):
    """One resolution of one image in a TIFF. A read decodes only the strips or tiles that it touches."""

    def __init__(self, location: Location, series: Any, description: Description, coarser: list[str]) -> None:
        self._order = description.order
        self._inverse = [self._order.index(axis) for axis in range(len(self._order))]
        self._coarser = coarser
        stored_shape = tuple(description.shape[axis] for axis in self._order)
        is_raw = not series.is_multifile and series.dataoffset is not None
        self._pixels: RawPixels | PagedPixels = (RawPixels if is_raw else PagedPixels)(series, stored_shape)
        chunks = self._pixels.chunks and tuple(self._pixels.chunks[axis] for axis in self._inverse)
        super().__init__(
            location, description.shape, series.keyframe.dtype, chunks=chunks, metadata=description.metadata
        )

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
