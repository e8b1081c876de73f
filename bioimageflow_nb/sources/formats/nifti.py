"""NIfTI files from medical imaging, through nibabel."""

from typing import Any

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from bioimageflow_nb.kernels.regions import Array, Roi, roi_shape
from bioimageflow_nb.sources.files import FileSource, Location, check_whole, import_reader, reading
from bioimageflow_nb.sources.metadata import ImageInfo
from bioimageflow_nb.sources.units import to_pixel_size, to_positions, to_seconds, to_time_step


def open_file(location: Location) -> "NiftiSource":
    check_whole(location)
    return NiftiSource(location)


class NiftiSource(FileSource):
    """The voxels as they are stored, with the file's first axis last, as X. They are not turned to face any way."""

    def __init__(self, location: Location) -> None:
        nibabel = import_reader("nibabel", location.path)
        with reading(location):
            image = nibabel.load(location.path, mmap=False)
            self._voxels = voxels = image.dataobj
            is_scaled = (voxels.slope, voxels.inter) != (1, 0)
            dtype = np.result_type(voxels.dtype, np.float32) if is_scaled else voxels.dtype
            shape, info = voxels.shape[::-1], _read_info(image)
            if dtype.names:  # Red, green and blue.
                shape, dtype, info = (*shape, len(dtype.names)), dtype[0], info.updated(axes=f"{info.axes}S")
            super().__init__(location, shape, dtype, metadata=info)

    def _getitem(self, roi: Roi) -> Array:
        with reading(self._location):
            values = self._voxels[roi[: self._voxels.ndim][::-1]].T
        if values.dtype.names:
            values = structured_to_unstructured(values)[..., roi[-1]]
        return np.array(values, self.dtype).reshape(roi_shape(roi))


def _read_info(image: Any) -> ImageInfo:
    header = image.header
    length, time = header.get_xyzt_units()
    # The fourth axis may hold frequencies. The header's floats have 7 digits.
    letters = ("XYZTCQQ" if time == "unknown" or to_seconds(1, time) else "XYZFCQQ")[: len(image.shape)]
    steps = {axis: float(f"{step:.7g}") for axis, step in zip(letters, header.get_zooms(), strict=True)}
    # Positions along the array's axes are those in the scanner only if the two point the same ways.
    turn = image.affine[:3, :3]
    is_placed = (header["sform_code"] or header["qform_code"]) and np.array_equal(np.sign(turn), np.eye(3))
    return ImageInfo(
        letters[::-1],
        to_pixel_size((axis, steps.get(axis), length) for axis in "ZYX"),
        time_step=to_time_step(to_seconds(steps.get("T"), time)),
        origin=to_positions(zip("XYZ", image.affine[:3, 3], [length] * 3, strict=True)) if is_placed else None,
    )
