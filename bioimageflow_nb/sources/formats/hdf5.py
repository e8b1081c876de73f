"""Datasets in HDF5 files."""

import json
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import h5py
import numpy as np

from bioimageflow_nb.kernels.regions import Array, Roi
from bioimageflow_nb.sources.base import Source, SourceSpec
from bioimageflow_nb.sources.files import FileSource, Location, announce, choose_array, import_reader, reading
from bioimageflow_nb.sources.metadata import ATTRIBUTE, ImageInfo, to_axes
from bioimageflow_nb.sources.units import to_pixel_size, to_seconds, to_time_step

# HDF5 refuses to open for writing a file that another thread has open for reading. h5py runs one call at a time anyway.
_one_at_a_time = threading.RLock()


@contextmanager
def open_hdf5(path: str, mode: str = "r") -> Iterator[Any]:
    with _one_at_a_time, h5py.File(path, mode) as file:
        yield file


def open_file(location: Location) -> Source:
    if not location.writable:
        announce(location.path)
    with reading(location.path), open_hdf5(location.path) as file:
        named = file.get(location.internal_path) if location.internal_path else None
        if isinstance(named, h5py.Dataset):
            if not location.writable:
                _announce_linked_files(named)
            return Hdf5Source(location, named)
        names: list[str] = []
        file.visititems(lambda name, item: names.append(name) if isinstance(item, h5py.Dataset) and item.ndim else None)
    return open_file(replace(location, internal_path=choose_array(location, names)))


def _read_info(dataset: Any) -> ImageInfo:
    attributes = dataset.attrs
    info = ImageInfo.from_attribute(json.loads(attributes[ATTRIBUTE])) if ATTRIBUTE in attributes else ImageInfo()
    sizes = np.ravel(attributes.get("element_size_um", ()))[-3:]  # From Fiji's HDF5 plugin, or PlantSeg.
    spatial = "ZYX"[-min(len(sizes), dataset.ndim) :] if len(sizes) else ""
    info = info.updated(
        axes=to_axes(dimension.label for dimension in dataset.dims),
        pixel_size=to_pixel_size((axis, sizes[place - len(spatial)], "µm") for place, axis in enumerate(spatial)),
    )
    if "axistags" in attributes:
        info = info.updated(**vars(_ilastik_info(attributes, dataset.ndim)))
    return info.updated(axes=info.axes or (spatial if len(spatial) == dataset.ndim else None))


def _ilastik_info(attributes: Any, ndim: int) -> ImageInfo:
    tags = json.loads(attributes["axistags"])["axes"]
    if len(tags) != ndim:
        raise ValueError(f"it has {ndim} axes, but its axistags name {len(tags)}")
    units = json.loads(attributes.get("axis_units", "{}"))
    steps = [(tag["key"].upper(), tag.get("resolution"), units.get(tag["key"])) for tag in tags]
    return ImageInfo(
        to_axes(tag["key"] for tag in tags),
        to_pixel_size(steps),
        time_step=next((to_time_step(to_seconds(step, unit)) for axis, step, unit in steps if axis == "T"), None),
    )


def load_filters(dataset: Any) -> None:
    """Compressions that HDF5 itself lacks, such as Imaris' LZ4, come with a package that registers them."""
    filters = dataset.id.get_create_plist()
    if not all(h5py.h5z.filter_avail(filters.get_filter(number)[0]) for number in range(filters.get_nfilters())):
        import_reader("hdf5plugin", dataset.file.filename)


def _announce_linked_files(dataset: Any) -> None:
    path = dataset.file.filename  # Another file's, behind an external link.
    parts = [part.file_name for part in dataset.virtual_sources()] if dataset.is_virtual else []
    for name in {os.path.basename(path), *parts} - {"."}:
        if not os.path.exists(os.path.join(os.path.dirname(path), name)):  # HDF5 would read its part as zeros.
            raise ValueError(f"its pixels are in {name}, which is not beside it")
        announce(os.path.join(os.path.dirname(path), name))


class Hdf5Source(FileSource):
    """A dataset whose file is open only during a read or write, so that it stays free for other programs."""

    def __init__(self, location: Location, dataset: Any) -> None:
        load_filters(dataset)
        super().__init__(location, dataset.shape, dataset.dtype, chunks=dataset.chunks, metadata=_read_info(dataset))

    @contextmanager
    def _dataset(self, mode: str) -> Iterator[Any]:
        with open_hdf5(self._location.path, mode) as file:
            yield file[self._location.internal_path]

    def _getitem(self, roi: Roi) -> Array:
        with reading(self._location), self._dataset("r") as dataset:
            return dataset[roi]

    def _setitem(self, roi: Roi, value: Array) -> None:
        with self._dataset("r+") as dataset:
            dataset[roi] = value


class OpenHdf5Source(Hdf5Source):
    """A dataset in a file that the caller holds open."""

    def __init__(self, dataset: Any) -> None:
        file = dataset.file
        super().__init__(Location(os.path.realpath(file.filename), dataset.name.lstrip("/"), file.mode), dataset)
        self._held = dataset

    @contextmanager
    def _dataset(self, mode: str) -> Iterator[Any]:
        yield self._held

    def to_spec(self) -> SourceSpec:
        self._held.file.flush()
        return super().to_spec() if os.path.isfile(self._location.path) else Source.to_spec(self)
