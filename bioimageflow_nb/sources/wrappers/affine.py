"""A source that is turned, scaled, sheared or moved."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bioimageflow_nb.kernels.regions import Array, Roi, halves, roi_shape
from bioimageflow_nb.sources.metadata import ImageInfo
from bioimageflow_nb.sources.opening import SourceLike
from bioimageflow_nb.sources.wrappers.base import WrapperSource
from bioimageflow_nb.sources.wrappers.filtered import FilterSource
from bioimageflow_nb.sources.wrappers.regions import check_order

_VOXELS_AT_ONCE = 2**20
_DECIMALS = 9  # Or a quarter turn would put the border a hair outside.


class AffineSource(WrapperSource):
    """`source` under an affine map, which leads from a position here to one in `source`, as in SciPy.

    Args:
        source: A 2D or 3D array.
        shape: The new shape. The default is that of `source`.
        affine_matrix: The map, with one more row and column than there are axes. Or give the next four, which are
            applied in the order scale, shear, rotation, translation.
        scale: A factor for each axis. Above 1, the image shrinks.
        rotation: Degrees about the first pixel: one angle in 2D, and in 3D one about each axis in turn.
        shear: One angle in degrees, in 2D.
        translation: Pixels along each axis.
        order: 0 takes the nearest pixel, and so suits labels and masks. 1 interpolates linearly.
        fill_value: What lies outside `source`.
        anti_aliasing: Whether to smooth intensities along the axes that shrink.

    >>> AffineSource(np.array([[1, 2, 3]]), translation=(0, 1))[:].tolist()
    [[2, 3, 0]]
    """

    def __init__(
        self,
        source: SourceLike,
        shape: Sequence[int] | None = None,
        *,
        affine_matrix: ArrayLike | None = None,
        scale: Sequence[float] | None = None,
        rotation: float | Sequence[float] | None = None,
        shear: float | Sequence[float] | None = None,
        translation: Sequence[float] | None = None,
        order: int = 0,
        fill_value: float = 0,
        anti_aliasing: bool = False,
    ) -> None:
        super().__init__(source)
        ndim, parts = self.ndim, (scale, rotation, shear, translation)
        if ndim not in (2, 3) or (shape is not None and len(shape) != ndim):
            raise ValueError(f"AffineSource maps 2 or 3 axes to as many; got {self.shape} and shape={shape}.")
        if (affine_matrix is None) == all(part is None for part in parts):
            raise ValueError("Give either affine_matrix, or some of scale, rotation, shear and translation.")
        matrix = _composed(ndim, *parts) if affine_matrix is None else np.array(affine_matrix, np.float64)
        if matrix.shape not in ((ndim, ndim + 1), (ndim + 1, ndim + 1)) or not np.isfinite(matrix).all():
            raise ValueError(f"affine_matrix must hold {ndim + 1} × {ndim + 1} finite numbers; got {matrix.tolist()}.")
        check_order(order, self.dtype)
        if anti_aliasing and not order:
            raise ValueError("anti_aliasing mixes values, which order=0 does not. Use order=1 for intensities.")
        self._matrix, self._order, self._anti_aliasing = matrix[:ndim], order, anti_aliasing
        self._fill = np.array(fill_value, self.dtype)
        self.shape, self.chunks, self.shards = tuple(map(int, self.shape if shape is None else shape)), None, None
        self.info = self._described(self.source.info)

    def _described(self, info: ImageInfo) -> ImageInfo:
        """The pixel size follows from the map. The place on the stage, and the channels, may no longer hold."""
        axes, sizes = info.axes or "ZYX"[-self.ndim :], info.pixel_size or {}
        steps = np.array([sizes.get(axis, np.nan) for axis in axes])
        columns = self._matrix[:, :-1].T
        lengths = {axis: math.hypot(*(column * steps)[column != 0]) for axis, column in zip(axes, columns, strict=True)}
        known = {axis: length for axis, length in lengths.items() if axis in sizes and length > 0}
        return ImageInfo(info.axes, known)

    def _parameters(self) -> dict[str, Any]:
        given = {"shape": self.shape, "affine_matrix": self._matrix.tolist(), "fill_value": self._fill.item()}
        return given | {"order": self._order, "anti_aliasing": self._anti_aliasing}

    def _getitem(self, roi: Roi) -> Array:
        shape = roi_shape(roi)
        reach = np.abs(self._matrix[:, :-1]) @ (np.array(shape) - 1) + 2
        if max(math.prod(shape), np.minimum(reach, self.source.shape).prod()) <= _VOXELS_AT_ONCE:
            return self._sample(roi)
        axis = int(np.argmax(shape))
        return np.concatenate([self._getitem(half) for half in halves(roi, axis)], axis)

    def _sample(self, roi: Roi) -> Array:
        from scipy import ndimage

        grid = np.ogrid[roi]
        places = np.array([sum(map(np.multiply, row, grid), row[-1]) for row in self._matrix]).round(_DECIMALS)
        inside = np.all([(at >= 0) & (at <= size - 1) for at, size in zip(places, self.source.shape, strict=True)], 0)
        values = np.full(inside.shape, self._fill)
        if not inside.any():
            return values
        places = places[:, inside] if self._order else np.floor(places[:, inside] + 0.5)
        low, high = np.floor(places.min(axis=1)).astype(int), np.ceil(places.max(axis=1)).astype(int)
        box, places = tuple(map(slice, low, high + 1)), places - low[:, np.newaxis]
        if not self._order:
            values[inside] = self.source[box][*places.astype(np.intp)]
            return values
        widths = np.maximum(np.linalg.norm(self._matrix[:, :-1], axis=1) - 1, 0) / 2 * self._anti_aliasing
        source = FilterSource(self.source, "gaussian_smoothing", tuple(widths)) if widths.any() else self.source
        mixed = ndimage.map_coordinates(source[box].astype(np.float64), places, order=1, mode="nearest")
        values[inside] = mixed if self.dtype.kind == "f" else np.rint(mixed)
        return values


def _composed(ndim: int, scale: Any, rotation: Any, shear: Any, translation: Any) -> Array:
    from scipy.spatial.transform import Rotation

    def numbers(name: str, given: Any, count: int, neutral: float = 0) -> Array:
        values = np.full(count, neutral) if given is None else np.atleast_1d(given)
        if values.shape != (count,):
            raise ValueError(f"In {ndim}D, {name} takes {count} numbers; got {given!r}. Or give an affine_matrix.")
        return values

    angles = numbers("rotation", rotation, 1 if ndim == 2 else 3)
    linear = Rotation.from_euler("xyz", np.pad(angles, (3 - len(angles), 0)), degrees=True).as_matrix()[:ndim, :ndim]
    for slant in np.radians(numbers("shear", shear, int(ndim == 2))):
        linear = linear @ [[1, -np.sin(slant)], [0, np.cos(slant)]]
    return np.column_stack([linear * numbers("scale", scale, ndim, 1), numbers("translation", translation, ndim)])
