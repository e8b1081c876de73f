"""Wrappers that make a source larger: by a margin, or by an axis."""

import operator
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from bioimageflow_nb.kernels.regions import Array, Roi, roi_shape
from bioimageflow_nb.sources import indexing
from bioimageflow_nb.sources.opening import SourceLike
from bioimageflow_nb.sources.wrappers.base import WrapperSource

_MODES = ("constant", "edge", "reflect", "symmetric", "wrap")


class PadSource(WrapperSource):
    """`source` with a margin.

    Args:
        source: The array.
        pad_width: For each axis, how much is added at its end, or a pair for its start and its end.
        mode: What the margin holds, as for `numpy.pad`. "constant" is 0.

    >>> PadSource(np.array([1, 2, 3]), [(1, 2)], "reflect")[:].tolist()
    [2, 1, 2, 3, 2, 1]
    """

    def __init__(
        self,
        source: SourceLike,
        pad_width: Sequence[int | tuple[int, int]],
        mode: Literal["constant", "edge", "reflect", "symmetric", "wrap"] = "constant",
    ) -> None:
        super().__init__(source)
        if mode not in _MODES:
            raise ValueError(f"mode must be one of {', '.join(_MODES)}; got {mode!r}.")
        given: Any = pad_width if np.iterable(pad_width) else ()
        widths = [tuple(map(operator.index, each if np.iterable(each) else (0, each))) for each in given]
        if len(widths) != self.ndim or any(len(pair) != 2 or min(pair) < 0 for pair in widths):
            raise ValueError(f"pad_width needs 0 or more, or a pair, for each of {self.ndim} axes; got {pad_width!r}.")
        self._widths, self._mode = widths, mode
        # For each axis, the position in `source` that each of its own shows, or -1.
        fill: Any = {"constant_values": -1} if mode == "constant" else {}
        self._places = [
            np.pad(np.arange(size), pair, mode, **fill) for size, pair in zip(self.shape, widths, strict=True)
        ]
        self.shape, self.shards = tuple(map(len, self._places)), None
        self.chunks = None if any(before for before, _ in widths) else self.chunks
        info = self.source.info
        self.info = replace(info, origin=info.cropped([range(-before, 0) for before, _ in widths]).origin)

    def _parameters(self) -> dict[str, Any]:
        return {"pad_width": self._widths, "mode": self._mode}

    def _getitem(self, roi: Roi) -> Array:
        wanted = [places[part] for places, part in zip(self._places, roi, strict=True)]
        needed = [np.unique(places[places >= 0]) for places in wanted]
        if not all(map(len, needed)):
            return np.zeros(roi_shape(roi), self.dtype)
        values = indexing.gather(self.source.__getitem__, needed)
        for axis, (places, read) in enumerate(zip(wanted, needed, strict=True)):
            if not np.array_equal(places, read):
                values = values.take(read.searchsorted(places), axis)
                np.moveaxis(values, axis, 0)[places < 0] = 0
        return values


class ExpandDimsSource(WrapperSource):
    """`source` with a new axis of size 1 at `axis`. It is writable if `source` is.

    Args:
        source: The array.
        axis: The position of the new axis.
        name: Its letter, such as "Z", if the other axes have names. The default is Q, an axis without a name.

    >>> ExpandDimsSource(np.eye(2), -1).shape
    (2, 2, 1)
    """

    def __init__(self, source: SourceLike, axis: int = 0, *, name: str | None = None) -> None:
        super().__init__(source)
        self._axis = at = np.lib.array_utils.normalize_axis_index(axis, self.ndim + 1)
        self._name = name
        self.shape = (*self.shape[:at], 1, *self.shape[at:])
        self.chunks = self.chunks and (*self.chunks[:at], 1, *self.chunks[at:])
        self.shards = self.shards and (*self.shards[:at], 1, *self.shards[at:])
        self.writable = self.source.writable
        if name is not None and not self.axes:
            raise ValueError(f"{self.source!r} does not name its axes, so the new one cannot be {name!r}.")
        axes = self.axes and self.axes[:at] + (name or "Q") + self.axes[at:]
        self.info = replace(self.source.info, axes=axes).checked(self.shape) if axes else self.source.info

    def _parameters(self) -> dict[str, Any]:
        return {"axis": self._axis, "name": self._name}

    def _getitem(self, roi: Roi) -> Array:
        return np.expand_dims(self.source[roi[: self._axis] + roi[self._axis + 1 :]], self._axis)

    def _setitem(self, roi: Roi, value: Array) -> None:
        self.source[roi[: self._axis] + roi[self._axis + 1 :]] = value.squeeze(self._axis)
