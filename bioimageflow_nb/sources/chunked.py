"""One zarr or N5 array, through tensorstore where that can decode it and through zarr otherwise."""

import functools
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorstore as ts

from bioimageflow_nb.kernels.regions import Array, Roi
from bioimageflow_nb.sources.base import Source, SourceSpec
from bioimageflow_nb.sources.files import FileSource, Location, announce, reading
from bioimageflow_nb.sources.metadata import ImageInfo


def open_store(driver: str, path: str, *, cache_bytes: int = 0, **spec: Any) -> Any:
    """Open a local array with tensorstore, in NumPy's axis order."""
    # Chunks are still replaced atomically without an fsync, which would cost more than encoding them. But on a
    # cluster, a journal that says a block is done outlives the node that holds its chunks in memory.
    is_synced = "SLURM_JOB_ID" in os.environ
    context = ts.Context({"file_io_sync": is_synced, "cache_pool": {"total_bytes_limit": cache_bytes}})
    store = ts.open({"driver": driver, "kvstore": {"driver": "file", "path": path}, **spec}, context=context).result()
    return store.T if driver == "n5" else store


class ChunkedSource(FileSource):
    """An array in a folder of chunks, which may be a level of a pyramid."""

    coarser_levels: Sequence[Location] = ()

    @functools.cached_property
    def levels(self) -> tuple[Source, ...]:
        from bioimageflow_nb.sources.formats.folders import open_folder

        return (self, *map(open_folder, self.coarser_levels))


class TensorStoreSource(ChunkedSource):
    """A local zarr or N5 array."""

    def __init__(self, location: Location, driver: str, metadata: ImageInfo, cache_bytes: int = 0) -> None:
        if not location.writable:
            announce(location.path)
        self._store = store = open_store(driver, location.path, cache_bytes=cache_bytes)
        self._driver = driver
        chunks, shards = store.chunk_layout.read_chunk.shape, store.chunk_layout.write_chunk.shape
        shards = None if shards == chunks else shards
        super().__init__(
            location, store.shape, store.dtype.numpy_dtype, chunks=chunks, shards=shards, metadata=metadata
        )

    def cached(self, nbytes: int) -> Source:
        return TensorStoreSource(self._location, self._driver, self.info, nbytes)

    def _getitem(self, roi: Roi) -> Array:
        with reading(self._location):
            return self._store[roi].read().result()

    def _setitem(self, roi: Roi, value: Array) -> None:
        # Safe without a copy, since the write is over before the caller gets `value` back.
        self._store[roi].write(value, can_reference_source_data_indefinitely=True).result()


class ZarrSource(ChunkedSource):
    """A zarr array in any store, with any codec."""

    def __init__(self, location: Location, array: Any, metadata: ImageInfo) -> None:
        super().__init__(
            location, array.shape, array.dtype, chunks=array.chunks, shards=array.shards, metadata=metadata
        )
        self._array = array

    def _getitem(self, roi: Roi) -> Array:
        with reading(self._location):
            return np.asarray(self._array[roi])

    def _setitem(self, roi: Roi, value: Array) -> None:
        self._array[roi] = value


class OpenZarrSource(ZarrSource):
    """A zarr array in a store that the caller has set up: in memory, in a zip file, or remote with its own options."""

    def __init__(self, array: Any) -> None:
        store = array.store
        is_remote = hasattr(store, "fs")
        root = store.fs.unstrip_protocol(store.path).removeprefix("file://") if is_remote else str(store)
        location = Location(root.rstrip("/"), array.path or None, "r" if array.read_only else "r+")
        names = getattr(array.metadata, "dimension_names", None)
        super().__init__(location, array, ImageInfo.of_array(array.attrs, names))

    def to_spec(self) -> SourceSpec:
        if self._location.path.startswith("memory://"):
            return Source.to_spec(self)
        return SourceSpec(OpenZarrSource, {"array": self._array})

    def __reduce__(self) -> tuple[Any, ...]:
        return OpenZarrSource, (self._array,)
