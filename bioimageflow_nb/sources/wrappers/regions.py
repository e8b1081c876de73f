"""Wrappers that pick a part of a source, or put it on another grid."""

import operator
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bioimageflow_nb.kernels.regions import Array, Roi, roi_shape
from bioimageflow_nb.sources import indexing
from bioimageflow_nb.sources.base import Source
from bioimageflow_nb.sources.indexing import Index
from bioimageflow_nb.sources.metadata import channel_axis
from bioimageflow_nb.sources.opening import SourceLike, as_source
from bioimageflow_nb.sources.wrappers.base import WrapperSource


class RoiSource(WrapperSource):
    """A box within `source`. It is writable if `source` is and the box starts on the border of a chunk (or shard).

    Args:
        source: The whole array.
        roi: Integers and slices, as in `np.s_[3, 100:200]`.
        squeeze: Whether to drop the axes that are given an integer.

    >>> RoiSource(np.arange(12).reshape(3, 4), np.s_[1, 2:], squeeze=True)[:].tolist()
    [6, 7]
    """

    def __init__(self, source: SourceLike, roi: Index | list[int | slice], squeeze: bool = False) -> None:
        super().__init__(source)
        selection = indexing.normalize_index(tuple(roi) if isinstance(roi, list) else roi, self.shape)
        self._ranges = ranges = indexing.as_ranges(selection)
        if not indexing.is_box(ranges):
            raise ValueError(f"roi cannot have a step; got {roi!r}. To sample more coarsely, use ResizedSource.")
        self._kept = [axis for axis, item in enumerate(selection) if isinstance(item, range) or not squeeze]
        self._roi = tuple(slice(item.start, item.stop) if isinstance(item, range) else item for item in selection)
        self._squeeze = squeeze
        # Off the grid, blocks that seem to own their chunks would share them with their neighbours.
        unit = self.shards or self.chunks or (1,) * self.ndim
        self.writable = self.source.writable and all(ranges[axis].start % unit[axis] == 0 for axis in self._kept)
        self._narrow_description()

    def _narrow_description(self) -> None:
        info = self.info.cropped(self._ranges)
        if channel_axis(self.axes) not in self._kept:
            info = replace(info, channel_names=None, channel_colors=None)
        self.shape = tuple(len(self._ranges[axis]) for axis in self._kept)
        self.chunks = self.chunks and tuple(self.chunks[axis] for axis in self._kept)
        self.shards = self.shards and tuple(self.shards[axis] for axis in self._kept)
        self.info = replace(info, axes=self.axes and "".join(self.axes[axis] for axis in self._kept))

    def _parameters(self) -> dict[str, Any]:
        return {"roi": self._roi, "squeeze": self._squeeze}

    def _in_source(self, roi: Roi) -> Roi:
        ranges = list(self._ranges)
        for axis, part in zip(self._kept, roi, strict=True):
            ranges[axis] = ranges[axis][part]
        return indexing.to_box(ranges)

    def _getitem(self, roi: Roi) -> Array:
        return self.source[self._in_source(roi)].reshape(roi_shape(roi))

    def _setitem(self, roi: Roi, value: Array) -> None:
        box = self._in_source(roi)
        self.source[box] = value.reshape(roi_shape(box))


class ChannelSource(RoiSource):
    """One channel of `source`, without the channel axis.

    Args:
        source: An image with a C axis, or else with colour samples (S).
        channel: An index, or one of the source's `channel_names`. RGB(A) samples are also "red", "green" and so on.
        axis: The position of the channel axis, for a source that does not name its axes.

    >>> ChannelSource(np.arange(6).reshape(2, 3), 1, axis=0)[:].tolist()
    [3, 4, 5]
    """

    def __init__(self, source: SourceLike, channel: int | str, axis: int | None = None) -> None:
        image = as_source(source)
        named_axis = channel_axis(image.axes)
        axis = named_axis if axis is None else np.lib.array_utils.normalize_axis_index(axis, image.ndim)
        if axis is None:
            raise ValueError(f"{image!r} names no channel axis. If it has one, give its position with axis=.")
        count = image.shape[axis]
        names = names_of_channels(image, axis)
        if isinstance(channel, str) and names.count(channel) == 1:
            channel = names.index(channel)
        if isinstance(channel, str) or not -count <= channel < count:
            by_name = f", or a name that occurs once in {names}" if names else ""
            raise ValueError(f"Cannot pick channel {channel!r} of {image!r}. Give 0 to {count - 1}{by_name}.")
        self._channel, self._axis = operator.index(channel), axis
        super().__init__(image, (*[slice(None)] * axis, self._channel), squeeze=True)

    @property
    def levels(self) -> tuple["ChannelSource", ...]:
        return (self, *(ChannelSource(level, self._channel, self._axis) for level in self.source.levels[1:]))

    def _parameters(self) -> dict[str, Any]:
        return {"channel": self._channel, "axis": self._axis}


def names_of_channels(image: Source, axis: int | None = None) -> tuple[str, ...]:
    """The names along `axis`, by default the channel axis: the file's own, or those of the colours, or none."""
    named_axis = channel_axis(image.axes)
    axis = named_axis if axis is None else axis
    if axis == named_axis and image.channel_names:
        return image.channel_names
    is_colour = axis is not None and image.axes and image.axes[axis] == "S" and image.shape[axis] in (3, 4)
    return ("red", "green", "blue", "alpha")[: image.shape[axis or 0]] if is_colour else ()


class ResizedSource(WrapperSource):
    """`source` on a finer or coarser grid that covers the same field, with the same dtype.

    Args:
        source: The array, such as a mask that was drawn at a lower resolution.
        shape: The new shape.
        order: 0 takes the pixel under each new pixel's centre, and so suits labels and masks. 1 interpolates linearly.

    >>> ResizedSource(np.array([3, 1000]), (5,))[:].tolist()
    [3, 3, 1000, 1000, 1000]
    """

    def __init__(self, source: SourceLike, shape: Sequence[int], *, order: int = 0) -> None:
        super().__init__(source)
        old, new = self.shape, tuple(map(operator.index, shape))
        if len(new) != len(old) or min((*old, *new), default=1) < 1:
            raise ValueError(f"Cannot resize {old} to {new}: both need the same number of axes, none empty.")
        check_order(order, self.dtype)
        self._order = order
        self.shape, self.chunks, self.shards = new, None, None
        self.info = self.source.info.resampled([before / after for before, after in zip(old, new, strict=True)])

    def _parameters(self) -> dict[str, Any]:
        return {"shape": self.shape, "order": self._order}

    def _getitem(self, roi: Roi) -> Array:
        # Centres are the integer numerators of (2i + 1) · old / (2 · new), so no rounding depends on the region.
        sizes = list(zip(self.source.shape, self.shape, strict=True))
        centres = [(2 * np.arange(part.start, part.stop) + 1) * old for part, (old, _) in zip(roi, sizes, strict=True)]
        if self._order == 0:
            nearest = [along // (2 * new) for along, new in zip(centres, self.shape, strict=True)]
            return indexing.gather(self.source.__getitem__, nearest)
        return self._interpolate(
            [np.clip((along - new) / (2 * new), 0, old - 1) for along, (old, new) in zip(centres, sizes, strict=True)]
        )

    def _interpolate(self, coordinates: list[Array]) -> Array:
        needed = [np.union1d(np.floor(along), np.ceil(along)).astype(np.intp) for along in coordinates]
        values = indexing.gather(self.source.__getitem__, needed).astype(np.result_type(self.dtype, np.float32))
        for axis, (along, positions) in enumerate(zip(coordinates, needed, strict=True)):
            below = values.take(positions.searchsorted(np.floor(along)), axis)
            above = values.take(positions.searchsorted(np.ceil(along)), axis)
            weight = (along % 1).astype(values.dtype).reshape(-1, *[1] * (self.ndim - axis - 1))
            values = below + weight * (above - below)
        return values if self.dtype.kind == "f" else np.rint(values)


def check_order(order: int, dtype: np.dtype[Any]) -> None:
    if order not in (0, 1):
        raise ValueError(f"order must be 0 (nearest) or 1 (linear); got {order!r}.")
    if order and dtype.kind != "f" and (dtype.kind == "b" or dtype.itemsize > 2):
        raise ValueError(
            f"{dtype} is a type of masks and labels, which interpolation would mix. "
            "Use order=0, or CastSource(source, 'float32') if these are intensities."
        )
