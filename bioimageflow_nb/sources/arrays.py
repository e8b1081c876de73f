"""Sources over array objects that the caller already holds."""

import contextlib
import os
from typing import Any

import numpy as np

from bioimageflow_nb.kernels.regions import Array, Roi
from bioimageflow_nb.sources.base import Source, SourceSpec, Storage


class ArraySource(Source):
    """A NumPy array. Reads are views of it, as they are in NumPy."""

    def __init__(self, array: Array) -> None:
        super().__init__(array.shape, array.dtype, writable=array.flags.writeable)
        self._array = array

    @property
    def storage(self) -> Storage:
        # Two maps of one file share pixels, though not addresses.
        file = getattr(self._array, "filename", None)
        return (self._array, os.path.realpath(file)) if file else (self._array,)

    def _getitem(self, roi: Roi) -> Array:
        return self._array[roi]

    def _setitem(self, roi: Roi, value: Array) -> None:
        self._array[roi] = value


class DaskSource(Source):
    """A dask array. A read computes the chunks that it touches."""

    def __init__(self, array: Any) -> None:
        if np.isnan(array.shape).any():
            raise ValueError("The dask array's shape is not known. Call its compute_chunk_sizes() first.")
        super().__init__(array.shape, array.dtype, chunks=tuple(max(size, 1) for size in array.chunksize))
        self._array = array

    @property
    def storage(self) -> Storage:
        from bioimageflow_nb.sources.opening import as_source

        # dask.array.from_array and from_zarr keep what they read in a layer of its own.
        layers = [layer for name, layer in self._array.dask.layers.items() if name.startswith("original-")]
        places = list(super().storage)
        for original in (value for layer in layers for value in layer.values()):
            with contextlib.suppress(TypeError):
                places += as_source(original).storage
        return tuple(places)

    def _getitem(self, roi: Roi) -> Array:
        return np.asarray(self._array[roi].compute())

    def to_spec(self) -> SourceSpec:
        return SourceSpec(DaskSource, {"array": self._array})

    def to_dask(self) -> Any:
        return self._array.astype(self.dtype)
