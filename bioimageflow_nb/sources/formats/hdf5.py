"""Datasets in HDF5 files."""

import json
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import h5py

from bioimageflow_nb.sources.base import Source, SourceSpec
from bioimageflow_nb.sources.files import FileSource, Location, choose_array, reading
from bioimageflow_nb.sources.indexing import Array, Roi
from bioimageflow_nb.sources.metadata import ATTRIBUTE, Metadata, to_pixel_size

# HDF5 refuses to open for writing a file that another thread has open for reading. h5py runs one call at a time anyway.
_one_at_a_time = threading.RLock()


@contextmanager
def _open(path: str, mode: str = "r") -> Iterator[Any]:
    with _one_at_a_time, h5py.File(path, mode) as file:
        yield file


def open_file(location: Location) -> Source:
    with reading(location.path), _open(location.path) as file:
        named = file.get(location.internal_path) if location.internal_path else None
        if isinstance(named, h5py.Dataset):
            return Hdf5Source(location, named)
        names: list[str] = []
        file.visititems(lambda name, item: names.append(name) if isinstance(item, h5py.Dataset) and item.ndim else None)
    return open_file(replace(location, internal_path=choose_array(location, names)))


def _read_metadata(dataset: Any) -> Metadata:
    if ATTRIBUTE in dataset.attrs:
        return Metadata.from_attribute(json.loads(dataset.attrs[ATTRIBUTE]))
    named = Metadata.of_array({}, [dimension.label for dimension in dataset.dims])
    sizes = dataset.attrs.get("element_size_um", ())  # The convention of Fiji's HDF5 plugin and of PlantSeg.
    spatial = "ZYX"[-min(len(sizes), dataset.ndim) :] if len(sizes) else ""
    axes = named.axes or (spatial if len(spatial) == dataset.ndim else None)
    return Metadata(axes, to_pixel_size((axis, sizes[i - len(spatial)], "µm") for i, axis in enumerate(spatial)))


class Hdf5Source(FileSource):
    """A dataset whose file is open only during a read or write, so that it stays free for other programs."""

    def __init__(self, location: Location, dataset: Any) -> None:
        metadata = _read_metadata(dataset)
        super().__init__(location, dataset.shape, dataset.dtype, chunks=dataset.chunks, metadata=metadata)

    @contextmanager
    def _dataset(self, mode: str) -> Iterator[Any]:
        with _open(self._location.path, mode) as file:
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
