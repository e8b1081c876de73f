"""A source with its axes in another order."""

from typing import Any

from bioimageflow_nb.kernels.regions import Array, Roi, roi_shape
from bioimageflow_nb.sources.base import Source
from bioimageflow_nb.sources.wrappers.base import WrapperSource


class ArrangedSource(WrapperSource):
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
