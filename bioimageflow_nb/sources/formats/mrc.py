"""MRC files from electron microscopy, through mrcfile."""

from typing import Any

import numpy as np

from bioimageflow_nb.kernels.regions import Array, Roi
from bioimageflow_nb.sources.files import CHANGED, FileSource, Location, check_whole, import_reader, reading
from bioimageflow_nb.sources.metadata import ImageInfo
from bioimageflow_nb.sources.units import to_pixel_size, to_positions

_IMOD = 1146047817  # IMOD's stamp, which is followed by its flags.
_IMOD_OFFSET = 152


def open_file(location: Location) -> "MrcSource":
    check_whole(location)
    return MrcSource(location)


class MrcSource(FileSource):
    """Mapped only during a read, since Windows can neither replace nor delete a file that is mapped."""

    def __init__(self, location: Location) -> None:
        self._map = import_reader("mrcfile", location.path).mmap
        with reading(location), self._map(location.path) as file:
            self._stored = file.data.shape, file.data.dtype
            dtype = "uint8" if _has_unsigned_bytes(file.header) else file.data.dtype
            super().__init__(location, file.data.shape, dtype, metadata=_read_info(file.header, file.data.ndim))

    def _getitem(self, roi: Roi) -> Array:
        with reading(self._location), self._map(self._location.path) as file:
            if (file.data.shape, file.data.dtype) != self._stored:
                raise ValueError(CHANGED)
            return np.array(file.data[roi], self.dtype)


def _has_unsigned_bytes(header: Any) -> bool:
    """The standard's bytes are signed. IMOD's are so only if its first flag is set."""
    stamp, flags = np.frombuffer(header.tobytes(), header.dtype["mode"], 2, _IMOD_OFFSET)
    return bool(header.mode == 0 and stamp == _IMOD and not flags & 1)


def _read_info(header: Any, ndim: int) -> ImageInfo:
    order = [int(header.maps), int(header.mapr), int(header.mapc)]
    letters = "".join("XYZ"[number - 1] for number in order) if sorted(order) == [1, 2, 3] else "ZYX"
    starts = dict(zip(letters, (header.nzstart, header.nystart, header.nxstart), strict=True))
    counts = {"Z": header.mz, "Y": header.my, "X": header.mx}
    # The header's floats have 7 digits.
    sizes = {axis: float(f"{header.cella[axis.lower()] / count:.7g}") for axis, count in counts.items() if count}
    origin = {axis: header.origin[axis.lower()] for axis in sizes}
    if not any(origin.values()):
        origin = {axis: starts[axis] * size for axis, size in sizes.items()}
    axes: str | None = f"I{letters}"[-ndim:]
    if ndim == 3 and header.ispg == 0:  # A stack of images, such as tilts. Before 2014, volumes said so too.
        axes = f"I{letters[1:]}" if header.nversion else None
    return ImageInfo(
        axes,
        to_pixel_size((axis, size, "Å") for axis, size in sizes.items()),
        origin=to_positions((axis, place, "Å") for axis, place in origin.items()),
    )
