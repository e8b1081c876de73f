"""Sources that the image tools compute as they are read."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from bioimageflow_nb.blocks.copying import store
from bioimageflow_nb.blocks.grid import BLOCK_VOXELS
from bioimageflow_nb.blocks.operation import spread_options
from bioimageflow_nb.sources import RoiSource, Source, WrapperSource
from bioimageflow_nb.sources.arrays import ArraySource
from bioimageflow_nb.sources.base import Storage
from bioimageflow_nb.sources.indexing import Array, Roi, roi_shape


class Arranged(WrapperSource):
    """`source` with its axes in the order `axes`. A letter that it lacks becomes an axis of size 1.

    Args:
        source: The image.
        axes: The new order.
        own_axes: What the axes of `source` are called, if not by their own names.
    """

    def __init__(self, source: Source, axes: str, own_axes: str | None = None) -> None:
        super().__init__(source)
        self._own_axes = own = own_axes or source.axes or ""
        self._places = [axes.index(axis) for axis in own]

        def arrange(sizes: tuple[int, ...]) -> tuple[int, ...]:
            return tuple(sizes[own.index(axis)] if axis in own else 1 for axis in axes)

        self.axes, self.shape, self.writable = axes, arrange(source.shape), source.writable
        self.chunks = source.chunks and arrange(source.chunks)
        self.shards = source.shards and arrange(source.shards)

    def _parameters(self) -> dict[str, Any]:
        return {"axes": self.axes, "own_axes": self._own_axes}

    def _getitem(self, roi: Roi) -> Array:
        values = self.source[tuple(roi[place] for place in self._places)]
        return values.transpose(sorted(range(values.ndim), key=self._places.__getitem__)).reshape(roi_shape(roi))

    def _setitem(self, roi: Roi, value: Array) -> None:
        box = tuple(roi[place] for place in self._places)
        added = [place for place in range(self.ndim) if place not in self._places]
        self.source[box] = value.transpose(self._places + added).reshape(roi_shape(box))


class Combined(WrapperSource):
    """`function` of the same region of each source, which must work voxel by voxel."""

    def __init__(self, function: Callable[..., Array], source: Source, *others: Source, dtype: DTypeLike) -> None:
        super().__init__(source, dtype)
        self._function, self._others = function, others

    @property
    def storage(self) -> Storage:
        return tuple(place for source in (self.source, *self._others) for place in source.storage)

    def to_spec(self) -> Any:
        return Source.to_spec(self)

    def _getitem(self, roi: Roi) -> Array:
        return self._function(*(source[roi] for source in (self.source, *self._others)))


class WholeNumbers(WrapperSource):
    """Floats that stand for a mask or labels, as Fiji's 32-bit ones do. Any other value is an error."""

    def __init__(self, source: Source, name: str) -> None:
        super().__init__(source)
        self._name = name

    def _parameters(self) -> dict[str, Any]:
        return {"name": self._name}

    def _getitem(self, roi: Roi) -> Array:
        values = self.source[roi]
        if (is_odd := (values != np.floor(values)) | np.isinf(values)).any():
            raise ValueError(
                f"{self._name} holds {values[is_odd][0]:g}, but a mask or labels must be whole numbers. "
                "To find the objects in an image, use Threshold and then LabelObjects."
            )
        return values


class Projected(WrapperSource):
    """The "max", "min" or "mean" of `source` along the axis with this letter, read one layer of chunks at a time."""

    def __init__(self, source: Source, axis: str, method: str) -> None:
        super().__init__(
            RoiSource(source, tuple(0 if each == axis else slice(None) for each in source.axes or ""), True)
        )
        self.source, self._letter, self._method = source, axis, method
        self._axis = (source.axes or "").index(axis)
        self._layer = min(source.chunks[self._axis], source.shape[self._axis]) if source.chunks else 1
        if method == "mean":
            self.dtype = np.dtype(np.float32)

    def copy_to(self, target: Source) -> None:
        """Like `copy`, in blocks so small that a whole layer of each is no more than the usual block."""
        options: Any = {} if isinstance(target, ArraySource) else spread_options()
        store(self, target, options, name="Project", voxels=max(1, BLOCK_VOXELS // self._layer))

    def _parameters(self) -> dict[str, Any]:
        return {"axis": self._letter, "method": self._method}

    def _getitem(self, roi: Roi) -> Array:
        axis, depth = self._axis, self.source.shape[self._axis]
        starts = range(0, depth, self._layer)
        layers = (self.source[(*roi[:axis], slice(start, start + self._layer), *roi[axis:])] for start in starts)
        if self._method == "mean":
            return reduce(np.add, (layer.sum(axis, np.float64) for layer in layers)) / depth
        choose = np.maximum if self._method == "max" else np.minimum
        return reduce(choose, (choose.reduce(layer, axis) for layer in layers))
