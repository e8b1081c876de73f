"""NumPy's own format, in which shared arrays are stored."""

import numpy as np

from bioimageflow_nb.sources.files import FileSource, Location, reading
from bioimageflow_nb.sources.indexing import Array, Roi


class NpySource(FileSource):
    def __init__(self, location: Location) -> None:
        with reading(location):
            self._array = np.load(location.path, mmap_mode="r")
        super().__init__(location, self._array.shape, self._array.dtype)

    def _getitem(self, roi: Roi) -> Array:
        return np.array(self._array[roi])


def open_file(location: Location) -> NpySource:
    return NpySource(location)
