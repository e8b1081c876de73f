"""NumPy's own format, in which shared arrays are stored."""

import numpy as np

from bioimageflow_nb.kernels.regions import Array, Roi
from bioimageflow_nb.sources.files import CHANGED, FileSource, Location, check_whole, reading


class NpySource(FileSource):
    """Mapped only during a read, since Windows can neither replace nor delete a file that is mapped."""

    def __init__(self, location: Location) -> None:
        with reading(location):
            array = np.load(location.path, mmap_mode="r")
            super().__init__(location, array.shape, array.dtype)

    def _getitem(self, roi: Roi) -> Array:
        with reading(self._location):
            array = np.load(self._location.path, mmap_mode="r")
            if (array.shape, array.dtype.name) != (self.shape, self.dtype.name):
                raise ValueError(CHANGED)
            return np.array(array[roi])


def open_file(location: Location) -> NpySource:
    check_whole(location)
    return NpySource(location)
