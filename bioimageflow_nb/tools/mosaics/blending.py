"""A mosaic that is put together from its tiles as it is read."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import DTypeLike

from bioimageflow_nb.kernels.regions import Array, Roi, Shape, roi_shape
from bioimageflow_nb.sources import ImageInfo, Source, SourceSpec


class Mosaic(Source):
    """Where tiles overlap, each fades out towards its border. Elsewhere values are unchanged, and 0 without a tile.

    Args:
        images: The tiles. One is opened for each read, so thousands take neither memory nor file handles.
        corners: The Y and X of each tile's first pixel, in whole pixels from 0.
        tile_shape: The shape of each.
        dtype: The type of the mosaic.
        info: Its description.
    """

    def __init__(
        self, images: Sequence[Source], corners: Array, tile_shape: Shape, dtype: DTypeLike, info: ImageInfo
    ) -> None:
        self._images, self._corners, self._tile_shape = images, corners, tile_shape
        self._yx = [(info.axes or "").index(axis) for axis in "YX"]
        self._plane = np.take(tile_shape, self._yx)
        shape = np.array(tile_shape)
        shape[self._yx] += corners.max(axis=0)
        super().__init__(tuple(shape), dtype, metadata=info)

    def to_spec(self) -> SourceSpec:
        given = {"images": self._images, "corners": self._corners, "tile_shape": self._tile_shape}
        return SourceSpec(Mosaic, given | {"dtype": self.dtype, "info": self.info})

    def parts(self, rows: slice, columns: slice) -> Iterator[tuple[int, Roi, Roi]]:
        """Each tile in a rectangle, with their common part as the tile sees it and as the rectangle does."""
        start, stop = np.array([rows.start, columns.start]), np.array([rows.stop, columns.stop])
        lows, highs = np.maximum(self._corners, start), np.minimum(self._corners + self._plane, stop)
        for number in np.flatnonzero((lows < highs).all(axis=1)).tolist():
            own, shown = (
                tuple(map(slice, lows[number] - at, highs[number] - at)) for at in (self._corners[number], start)
            )
            yield number, own, shown

    def _getitem(self, roi: Roi) -> Array:
        parts = list(self.parts(*(roi[axis] for axis in self._yx)))
        blend = np.zeros(roi_shape(roi), np.result_type(self.dtype, np.float32))
        planes = np.moveaxis(blend, self._yx, (-2, -1))
        total = np.zeros(planes.shape[-2:], blend.dtype)
        for _, own, shown in parts:
            total[shown] += self._weights(own)
        for number, own, shown in parts:
            box = dict(enumerate(roi)) | dict(zip(self._yx, own, strict=True))
            values = np.moveaxis(self._images[number][tuple(box.values())], self._yx, (-2, -1))
            planes[..., shown[0], shown[1]] += values * (self._weights(own) / total[shown])
        return blend if self.dtype.kind == "f" else np.rint(blend, out=blend)

    def _weights(self, own: Roi) -> Array:
        ramps = [np.minimum(at + 1, size - at) for at, size in zip(np.ogrid[own], self._plane, strict=True)]
        return np.multiply(*(ramp.astype(np.float32) for ramp in ramps))


class Coverage(Source):
    """Where a mosaic has a tile. It has the mosaic's axes, without the channels."""

    def __init__(self, mosaic: Mosaic) -> None:
        self._mosaic = mosaic
        sizes = {axis: size for axis, size in zip(mosaic.axes or "", mosaic.shape, strict=True) if axis not in "CS"}
        super().__init__(tuple(sizes.values()), bool, metadata=replace(mosaic.info, axes="".join(sizes)))

    def to_spec(self) -> SourceSpec:
        return SourceSpec(Coverage, {"mosaic": self._mosaic.to_spec()})

    def _getitem(self, roi: Roi) -> Array:
        covered = np.zeros(roi_shape(roi), bool)
        for _, _, shown in self._mosaic.parts(*roi[-2:]):
            covered[..., shown[0], shown[1]] = True
        return covered
