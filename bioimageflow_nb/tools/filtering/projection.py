"""A projection that is computed as it is read."""

from functools import reduce
from typing import Any

import numpy as np

from bioimageflow_nb.kernels.regions import Array, Roi
from bioimageflow_nb.sources import RoiSource, Source, WrapperSource


class Projected(WrapperSource):
    """The "max", "min" or "mean" of `source` along the axis with this letter, read one layer of chunks at a time."""

    def __init__(self, source: Source, axis: str, method: str) -> None:
        super().__init__(
            RoiSource(source, tuple(0 if each == axis else slice(None) for each in source.axes or ""), True)
        )
        self.source, self._letter, self._method = source, axis, method
        self._axis = (source.axes or "").index(axis)
        self.layer = min(source.chunks[self._axis], source.shape[self._axis]) if source.chunks else 1
        if method == "mean":
            self.dtype = np.dtype(np.float32)

    def _parameters(self) -> dict[str, Any]:
        return {"axis": self._letter, "method": self._method}

    def _getitem(self, roi: Roi) -> Array:
        axis, depth = self._axis, self.source.shape[self._axis]
        starts = range(0, depth, self.layer)
        layers = (self.source[(*roi[:axis], slice(start, start + self.layer), *roi[axis:])] for start in starts)
        if self._method == "mean":
            return reduce(np.add, (layer.sum(axis, np.float64) for layer in layers)) / depth
        choose = np.maximum if self._method == "max" else np.minimum
        return reduce(choose, (choose.reduce(layer, axis) for layer in layers))
