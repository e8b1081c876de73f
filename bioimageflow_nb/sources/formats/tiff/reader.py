"""A TIFF file as a source."""

import copy
import functools
import os
from collections import Counter
from typing import Any

from bioimageflow_nb.kernels.regions import Array, Roi
from bioimageflow_nb.sources.base import Source
from bioimageflow_nb.sources.files import (
    RAW,
    FileSource,
    Location,
    Scene,
    UnreadableError,
    no_such_array,
    no_such_scene,
    reading,
)
from bioimageflow_nb.sources.formats.tiff import imagej
from bioimageflow_nb.sources.formats.tiff.description import Description, describe
from bioimageflow_nb.sources.formats.tiff.pixels import PagedPixels, RawPixels
from bioimageflow_nb.sources.formats.tiff.series import Image, images_in


def open_file(location: Location) -> Source:
    """Open the only image of a file, or the one whose `internal_path` is "series" or "series/level"."""
    is_raw = location.internal_path == RAW
    name, _, level = ("" if is_raw else location.internal_path or "").partition("/")
    with reading(location.path), images_in(location.path) as images:
        if not name and len(own := _own_images(images, location.path)) == 1:
            name = own[0]
        series = images[name].load() if name in images else None
        levels = [str(number) for number in range(len(series.levels))] if series is not None else []
        if series is not None and (level := level or "0") in levels:
            chosen = series.levels[int(level)]
            description = describe(series, chosen, images[name].element)
            coarser = [f"{name}/{number}" for number in levels[int(level) + 1 :]]
            return TiffSource(location, chosen, description, None if is_raw else _values(series, location), coarser)
    if levels:
        raise no_such_array(location, [f"{name}/{number}" for number in levels])
    raise no_such_scene(location, list(images))


def list_scenes(path: str) -> list[Scene]:
    with reading(path), images_in(path) as images:
        own = _own_images(images, path)
    uses = Counter(file for image in images.values() for file in image.files)
    scenes = []
    for name in own:
        files, where = images[name].files, path if len(own) == 1 else os.path.join(path, name)
        scenes.append(Scene(int(name), images[name].name, where, files, all(uses[file] == 1 for file in files)))
    return scenes


def _own_images(images: dict[str, Image], path: str) -> list[str]:
    """Those with pixels in this file, since each file of a set of positions describes them all."""
    if len(images) == 1:
        return list(images)
    real = os.path.realpath(path)
    return [name for name, image in images.items() if real in image.files] or list(images)


def _values(series: Any, location: Location) -> Array | None:
    try:
        is_imagej = series.kind == "imagej"
        return imagej.calibrated_values(series.parent.imagej_metadata, series.keyframe.dtype) if is_imagej else None
    except NotImplementedError as error:
        raise UnreadableError(
            f"Cannot read {location.path}: its values are given by {error}, which is not supported. Convert it to "
            f"32-bit in Fiji, or read the stored numbers with ReadImage()(image=..., dataset={RAW!r})."
        ) from None


class TiffSource(FileSource):
    """One resolution of one image in a TIFF. A read decodes only the strips or tiles that it touches."""

    def __init__(
        self, location: Location, series: Any, description: Description, values: Array | None, coarser: list[str]
    ) -> None:
        """`values` is what each stored number stands for, if not for itself."""
        self._order = description.order
        self._inverse = [self._order.index(axis) for axis in range(len(self._order))]
        self._values, self._coarser = values, coarser
        is_raw = not series.is_multifile and series.dataoffset is not None
        shape = tuple(description.shape[axis] for axis in self._order)
        self._pixels = pixels = RawPixels(series, shape) if is_raw else PagedPixels(series, shape)
        chunks = pixels.chunks and tuple(pixels.chunks[axis] for axis in self._inverse)
        dtype = series.keyframe.dtype if values is None else values.dtype
        super().__init__(location, description.shape, dtype, chunks=chunks, metadata=description.info)

    @functools.cached_property
    def levels(self) -> tuple[Source, ...]:
        return (self, *(open_file(Location(self._location.path, name)) for name in self._coarser))

    def cached(self, nbytes: int) -> Source:
        twin = copy.copy(self)
        twin._pixels = self._pixels.cached(nbytes)
        return twin

    def _getitem(self, roi: Roi) -> Array:
        with reading(self._location.path):
            stored = self._pixels.read(tuple(roi[axis] for axis in self._order)).transpose(self._inverse)
        return stored if self._values is None else self._values[stored]
