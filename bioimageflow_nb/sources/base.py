"""`Source`: an array that is read and written one region at a time."""

import math
import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from bioimageflow_nb.core.text.names import folded
from bioimageflow_nb.core.views import html_of
from bioimageflow_nb.kernels.regions import Array, Roi, Shape
from bioimageflow_nb.sources import indexing
from bioimageflow_nb.sources.indexing import Index
from bioimageflow_nb.sources.metadata import ImageInfo

if TYPE_CHECKING:
    import dask.array

type Storage = tuple[str | Array, ...]


@dataclass(frozen=True)
class SourceSpec:
    """How to open a source again in another process: a call, whose arguments may be specs themselves."""

    opener: Callable[..., "Source"]
    arguments: dict[str, Any]


def from_spec(spec: SourceSpec) -> "Source":
    """Reopen the source that `Source.to_spec` described."""
    arguments = spec.arguments.items()
    return spec.opener(**{name: from_spec(item) if isinstance(item, SourceSpec) else item for name, item in arguments})


class Source(ABC):
    """An array that is read and written one region at a time, with NumPy's basic indexing.

    A subclass calls `__init__` and implements `_getitem`, which several threads may call at once. It adds `_setitem`
    and `storage` if it can be written, and `to_spec` if another process can reopen it.

    Attributes:
        shape: The size of each axis.
        dtype: The type of what is read, always in native byte order.
        chunks: The shape of the pieces that are decoded as one, or None.
        shards: The shape of the groups of chunks that share a file, or None.
        writable: Whether regions can be assigned.
        axes: One letter per axis, such as "CZYX" or "YXS" (colour samples), or None when the file does not say.
        pixel_size: Micrometres per pixel along the calibrated axes, such as {"Y": 0.5, "X": 0.5}, or None.
        channel_names: One name per channel, or None.
        time_step: Seconds from one frame to the next, or None.
        origin: Where the centre of the first pixel lies along the calibrated axes, in µm. None if unknown or at 0.
        channel_colors: The colour of each channel, such as "00FF00", or None.
    """

    axes: str | None = None
    pixel_size: dict[str, float] | None = None
    channel_names: tuple[str, ...] | None = None
    time_step: float | None = None
    origin: dict[str, float] | None = None
    channel_colors: tuple[str, ...] | None = None

    def __init__(
        self,
        shape: Shape,
        dtype: DTypeLike,
        *,
        chunks: Shape | None = None,
        shards: Shape | None = None,
        writable: bool = False,
        metadata: ImageInfo | None = None,
    ) -> None:
        self.shape: Shape = tuple(map(int, shape))
        self.dtype: np.dtype[Any] = np.dtype(dtype).newbyteorder("=")
        self.chunks = chunks
        self.shards = shards
        self.writable = writable
        self.info = metadata or ImageInfo()

    @abstractmethod
    def _getitem(self, roi: Roi) -> Array:
        """Read a box: one non-empty, in-bounds slice of step 1 for each axis."""

    def _setitem(self, roi: Roi, value: Array) -> None:
        """Write `value`, which has this source's dtype and the shape of `roi`."""
        raise NotImplementedError(f"{type(self).__name__} says that it is writable, but has no _setitem.")

    @property
    def info(self) -> ImageInfo:
        """The whole description as one value. Assigning one keeps what fits this source's shape."""
        fields = self.axes, self.pixel_size, self.channel_names, self.time_step, self.origin, self.channel_colors
        return ImageInfo(*fields).fitted(self.shape)

    @info.setter
    def info(self, info: ImageInfo) -> None:
        vars(self).update(vars(info.fitted(self.shape)))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def levels(self) -> tuple["Source", ...]:
        """This source and the coarser levels of its pyramid, finest first."""
        return (self,)

    @property
    def storage(self) -> Storage:
        """What holds the pixels, through any wrapper: absolute locations and NumPy arrays."""
        return (f"object:{id(self)}",)

    def shares_storage(self, other: "Source") -> bool:
        """Whether writing to one of the two sources could change what the other reads."""
        return any(_overlap(mine, theirs) for mine in self.storage for theirs in other.storage)

    def cached(self, nbytes: int) -> "Source":
        """The same pixels, for one pass of overlapping reads: keeps up to `nbytes` of decoded chunks where it helps."""
        return self

    def to_spec(self) -> SourceSpec:
        """Describe how another process can reopen this source with `from_spec`."""
        raise ValueError(
            f"{self!r} lives in this process only, so another cannot reopen it. "
            "Copy it to a file-backed source made with create_source('name.zarr', ...), or use job_type='local'."
        )

    def to_dask(self) -> "dask.array.Array":
        """A lazy dask array whose chunks are whole chunks of this source."""
        import dask.array

        chunks = dask.array.core.normalize_chunks("auto", self.shape, dtype=self.dtype, previous_chunks=self.chunks)
        meta = np.empty((0,) * self.ndim, self.dtype)
        return dask.array.from_array(self, chunks, name=False, fancy=False, meta=meta)

    def __getitem__(self, index: Index) -> Array:
        selection = indexing.normalize_index(index, self.shape)
        ranges = indexing.as_ranges(selection)
        shape = indexing.selected_shape(selection)
        if 0 in shape:
            return np.empty(shape, self.dtype)
        if indexing.is_box(ranges):
            values = self._getitem(indexing.to_box(ranges))
        else:
            values = indexing.gather(self._getitem, [np.arange(span.start, span.stop, span.step) for span in ranges])
        values = np.asarray(values, self.dtype).reshape(shape)
        return values if shape else values[()]

    def __setitem__(self, index: Index, value: ArrayLike) -> None:
        if not self.writable:
            raise ValueError(f"{self!r} is read-only. Write to a new create_source(...), or open with mode='r+'.")
        selection = indexing.normalize_index(index, self.shape)
        ranges = indexing.as_ranges(selection)
        if not indexing.is_box(ranges):
            raise IndexError(f"A source is written in whole boxes, so slices cannot have a step; got {index!r}.")
        values = np.broadcast_to(np.asarray(value, self.dtype), indexing.selected_shape(selection))
        if values.size:
            self._setitem(indexing.to_box(ranges), values.reshape([len(span) for span in ranges]))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self[...], dtype=dtype, copy=copy)

    def __repr__(self) -> str:
        where = [repr(place) for place in self.storage if isinstance(place, str) and not place.startswith("object:")]
        axes = [f"axes={self.axes!r}"] if self.axes else []
        return f"{type(self).__name__}({', '.join([*where, f'shape={self.shape}', f'dtype={self.dtype}', *axes])})"

    def _repr_html_(self) -> str:
        return html_of(self)


def _is_one_place(first: str, second: str) -> bool:
    """On a Mac, a file has a real path for each spelling of its name."""
    if first == second or folded(first) != folded(second):
        return first == second
    while not os.path.exists(first) and first != (folder := os.path.dirname(first)):  # It is an array inside a file.
        if os.path.basename(first) != os.path.basename(second):
            return False
        first, second = folder, os.path.dirname(second)
    return os.path.exists(second) and os.path.samefile(first, second)


def _overlap(first: str | Array, second: str | Array) -> bool:
    if isinstance(first, str) or isinstance(second, str):
        return isinstance(first, str) and isinstance(second, str) and _is_one_place(first, second)
    return np.shares_memory(first, second)
