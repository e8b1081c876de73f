"""Lay each channel of an intensity image over a label image."""

from collections.abc import Mapping
from typing import Any

from bioimageflow_nb.kernels.regions import Array, Roi, Shape
from bioimageflow_nb.sources import Source, SourceLike, WrapperSource, as_source, metadata

type Intensity = SourceLike | Mapping[str, SourceLike]

_SHARED_CHUNK_BYTES = 2**27


def split_channels(intensity: Intensity | None, shape: Shape, channel_axis: int | None) -> dict[str, Source]:
    """Each channel as a source of `shape`, under the suffix of its columns."""
    if intensity is None:
        return {}
    if not isinstance(intensity, Mapping):
        return _split(as_source(intensity), shape, channel_axis)
    return {
        f"_{name}{suffix}": channel
        for name, image in intensity.items()
        for suffix, channel in _split(as_source(image), shape, channel_axis).items()
    }


def _split(image: Source, shape: Shape, channel_axis: int | None) -> dict[str, Source]:
    axis = _find_channel_axis(image, shape, channel_axis)
    if not _fits(image.shape, axis, shape):
        channels = "" if axis is None else f" with channels along axis {axis}"
        raise ValueError(
            f"The intensity image has shape {image.shape}{channels}, which does not fit labels of shape {shape}. "
            "It needs their shape, and may have one more axis for channels."
        )
    if axis is None or image.shape[axis] == 1:
        return {"": image if image.shape == shape else _Channel(image, None, 0, shape)}
    count, names = image.shape[axis], image.channel_names or ()
    suffixes = names if len(set(names)) == count else range(count)
    shared = image.cached(_SHARED_CHUNK_BYTES) if image.chunks and image.chunks[axis] > 1 else image
    return {f"_{suffix}": _Channel(shared, axis, index, shape) for index, suffix in enumerate(suffixes)}


def _find_channel_axis(image: Source, shape: Shape, given: int | None) -> int | None:
    if given is not None:
        if not -image.ndim <= given < image.ndim:
            raise ValueError(f"channel_axis={given} is not an axis of an intensity image of shape {image.shape}.")
        return given % image.ndim
    if image.axes is not None:
        return metadata.channel_axis(image.axes)
    if _fits(image.shape, None, shape):
        return None
    candidates = [axis for axis in (0, image.ndim - 1) if _fits(image.shape, axis, shape)]
    if len(candidates) > 1:
        raise ValueError(
            f"The channels of an intensity image of shape {image.shape} could be its first or its last axis. "
            "Pass channel_axis=0 or channel_axis=-1."
        )
    return candidates[0] if candidates else None


def _long_axes(shape: Shape, without: int | None = None) -> list[int]:
    return [axis for axis, size in enumerate(shape) if size != 1 and axis != without]


def _fits(image_shape: Shape, channel_axis: int | None, shape: Shape) -> bool:
    sizes = [image_shape[axis] for axis in _long_axes(image_shape, channel_axis)]
    return sizes == [shape[axis] for axis in _long_axes(shape)]


class _Channel(WrapperSource):
    """One channel of `source`, with axes of size 1 added or removed to give `shape`."""

    def __init__(self, source: SourceLike, axis: int | None, index: int, shape: Shape) -> None:
        super().__init__(source)
        self._axis, self._index, self.shape = axis, index, shape
        self.chunks = self.shards = self.axes = self.channel_names = None

    def _parameters(self) -> dict[str, Any]:
        return {"axis": self._axis, "index": self._index, "shape": self.shape}

    def _getitem(self, roi: Roi) -> Array:
        index: list[int | slice] = [self._index if axis == self._axis else 0 for axis in range(self.source.ndim)]
        for theirs, mine in zip(_long_axes(self.source.shape, self._axis), _long_axes(self.shape), strict=True):
            index[theirs] = roi[mine]
        return self.source[tuple(index)].reshape([part.stop - part.start for part in roi])
