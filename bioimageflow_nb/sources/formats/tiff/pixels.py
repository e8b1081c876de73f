"""Read boxes out of a TIFF's pages. The index is built once, so reads share no file handle and need no lock."""

import copy
import functools
import itertools
import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, BinaryIO, Self

import numpy as np

from bioimageflow_nb.kernels.regions import Array, Roi, Shape, roi_shape
from bioimageflow_nb.sources.files import CHANGED
from bioimageflow_nb.sources.limits import check_piece

_PAGE_AXES = 5  # tifffile's normal form of a page: separate samples, depth, height, width, interleaved samples.


@dataclass(frozen=True)
class _File:
    path: str
    size: int
    modified: int

    @classmethod
    def at(cls, path: str) -> Self:
        status = os.stat(path)
        return cls(path, status.st_size, status.st_mtime_ns)

    def require(self, end: int) -> None:
        if end > self.size:
            name = os.path.basename(self.path)
            raise ValueError(f"{name} is cut off: it has {self.size} bytes, and its pixels end at {end}")

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        if self.at(self.path) != self:
            raise ValueError(CHANGED)
        with open(self.path, "rb") as stream:
            yield stream

    def read_raw(self, offset: int, shape: Shape, dtype: np.dtype[Any], roi: Roi) -> Array:
        with self.open() as stream:
            if roi_shape(roi) == shape:
                return np.fromfile(stream, dtype, math.prod(shape), offset=offset).reshape(shape)
            return np.array(np.memmap(stream, dtype, "r", offset, shape)[roi], dtype.newbyteorder("="))


class RawPixels:
    """An image that lies in its file as it would in memory."""

    chunks = None

    def __init__(self, series: Any, shape: Shape) -> None:
        self._file = _File.at(series.keyframe.parent.filehandle.path)
        self._offset, self._shape = series.dataoffset, shape
        self._dtype = series.dtype.newbyteorder(series.keyframe.parent.byteorder)
        self._file.require(self._offset + series.nbytes)

    def cached(self, nbytes: int) -> Self:
        return self

    def read(self, roi: Roi) -> Array:
        return self._file.read_raw(self._offset, self._shape, self._dtype, roi)


@dataclass(frozen=True)
class _Page:
    file: _File
    offsets: Sequence[int]
    lengths: Sequence[int]
    decode: Any
    raw_dtype: np.dtype[Any] | None
    blank: Any

    @classmethod
    def of(cls, page: Any, file: _File) -> Self:
        key, offsets, lengths = page.keyframe, page.dataoffsets, page.databytecounts
        if min(len(offsets), len(lengths)) < math.prod(key.chunked):
            raise ValueError("a page lists too few strips or tiles")
        if not key.is_tiled and not all(lengths):  # Only tiles may be left out on purpose.
            raise ValueError("a page has strips that were never written")
        file.require(max(offset + length for offset, length in zip(offsets, lengths, strict=False)))
        is_raw = key.is_final and offsets[-1] + lengths[-1] - offsets[0] == sum(lengths) == key.nbytes
        decode = functools.partial(key.decode, jpegtables=page.jpegtables, jpegheader=key.jpegheader)
        raw_dtype = key.dtype.newbyteorder(key.parent.byteorder) if is_raw else None
        return cls(file, offsets, lengths, decode, raw_dtype, key.nodata)


class PagedPixels:
    """An image in pages of strips or tiles, perhaps compressed, perhaps in several files."""

    def __init__(self, series: Any, shape: Shape) -> None:
        key, pages = series.keyframe, list(series)
        if missing := sum(page is None for page in pages):
            raise ValueError(f"{missing} of its {len(pages)} planes are missing, or in files that are not beside it")
        file_at = functools.cache(_File.at)
        self._pages = [_Page.of(page, file_at(page.parent.filehandle.path)) for page in pages]
        self._dtype = key.dtype
        self._page_shape: Shape = key.shaped
        strip = (1, min(key.rowsperstrip, key.shaped[2]), key.shaped[3])
        extent = (key.tiledepth, key.tilelength, key.tilewidth) if key.is_tiled else strip
        self._segment_shape: Shape = (1, *extent, key.shaped[4])
        if any(page.raw_dtype is None for page in self._pages):
            check_piece(self._pages[0].file.path, self._segment_shape, self._dtype.itemsize)
        self._grid = [-(-size // step) for size, step in zip(self._page_shape, self._segment_shape, strict=True)]
        self._stack_shape, self._axes = _match_axes(shape, self._page_shape, len(pages))
        steps = (1,) * len(self._stack_shape) + self._segment_shape
        chunks = tuple(
            1 if axis is None else min(steps[axis], size) for axis, size in zip(self._axes, shape, strict=True)
        )
        self.chunks = chunks if self._pages[0].raw_dtype is None else None
        self._kept_segment: Any = None

    def cached(self, nbytes: int) -> Self:
        twin = copy.copy(self)
        count = nbytes // (math.prod(self._segment_shape) * self._dtype.itemsize)
        twin._kept_segment = functools.lru_cache(count)(self._load_segment)
        return twin

    def read(self, roi: Roi) -> Array:
        box = [slice(0, 1)] * (len(self._stack_shape) + _PAGE_AXES)
        for axis, part in zip(self._axes, roi, strict=True):
            if axis is not None:
                box[axis] = part
        stack, within = box[:-_PAGE_AXES], tuple(box[-_PAGE_AXES:])
        numbers = _numbers([range(part.start, part.stop) for part in stack], self._stack_shape)
        values = np.empty((len(numbers), *roi_shape(within)), self._dtype)
        for number, plane in zip(numbers, values, strict=True):
            self._read_page(number, within, plane)
        return values.reshape(roi_shape(roi))

    def _read_page(self, number: int, roi: Roi, out: Array) -> None:
        page = self._pages[number]
        if page.raw_dtype is not None:
            out[...] = page.file.read_raw(page.offsets[0], self._page_shape, page.raw_dtype, roi)
            return
        overlaps = [_overlaps(part, step) for part, step in zip(roi, self._segment_shape, strict=True)]
        indices = _numbers([list(along) for along in overlaps], self._grid)
        with page.file.open() as stream:
            for index, parts in zip(indices, itertools.product(*(along.values() for along in overlaps)), strict=True):
                segment = self._kept_segment(number, index) if self._kept_segment else _decode(stream, page, index)
                inside, target = zip(*parts, strict=True)
                out[target] = page.blank if segment is None else segment[None][inside]

    def _load_segment(self, number: int, index: int) -> Array | None:
        with self._pages[number].file.open() as stream:
            return _decode(stream, self._pages[number], index)


def _decode(stream: BinaryIO, page: _Page, index: int) -> Array | None:
    if not page.offsets[index] or not page.lengths[index]:
        return None
    stream.seek(page.offsets[index])
    return page.decode(stream.read(page.lengths[index]), index)[0]


def _overlaps(part: slice, step: int) -> dict[int, tuple[slice, slice]]:
    """For each segment that `part` touches along an axis: where they overlap, in the segment and in `part`."""
    overlaps = {}
    for origin in range(part.start - part.start % step, part.stop, step):
        start, stop = max(origin, part.start), min(origin + step, part.stop)
        overlaps[origin // step] = (slice(start - origin, stop - origin), slice(start - part.start, stop - part.start))
    return overlaps


def _numbers(positions: Sequence[Sequence[int]], shape: Sequence[int]) -> list[int]:
    """The flat indices of a grid of positions, in C order."""
    numbers = [0]
    for along, size in zip(positions, shape, strict=True):
        numbers = [number * size + position for number in numbers for position in along]
    return numbers


def _match_axes(shape: Shape, page_shape: Shape, page_count: int) -> tuple[Shape, list[int | None]]:
    """The shape of the stack of pages, and where each axis of `shape` is in (*stack, *page). None for size 1."""
    sizes = [size for size in shape if size > 1]
    page_axes = [axis for axis, size in enumerate(page_shape) if size > 1]
    depth = len(sizes) - len(page_axes)
    if sizes[depth:] != [page_shape[axis] for axis in page_axes] or math.prod(sizes[:depth]) != page_count:
        raise ValueError(f"{page_count} pages of shape {page_shape} do not make an image of shape {shape}")
    places = iter([*range(depth), *(depth + axis for axis in page_axes)])
    return tuple(sizes[:depth]), [next(places) if size > 1 else None for size in shape]
