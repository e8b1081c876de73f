"""Wrappers that change each value by itself."""

import itertools
import math
import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from bioimageflow_nb.kernels.regions import Array, Roi
from bioimageflow_nb.sources.base import Source, Storage
from bioimageflow_nb.sources.opening import SourceLike
from bioimageflow_nb.sources.wrappers.base import WrapperSource

_SCAN_VOXELS = 2**22


class ThresholdSource(WrapperSource):
    """The mask `operator(source, threshold)`, by default `source > threshold`.

    >>> ThresholdSource(np.array([1, 5, 9]), 5)[:].tolist()
    [False, False, True]
    """

    def __init__(
        self, source: SourceLike, threshold: float, operator: Callable[[Array, float], Array] = np.greater
    ) -> None:
        super().__init__(source, bool)
        if math.isnan(threshold):
            raise ValueError("threshold is NaN, which would give an empty mask. Give a number.")
        self._threshold, self._operator = threshold, operator

    def _parameters(self) -> dict[str, Any]:
        return {"threshold": self._threshold, "operator": self._operator}

    def _getitem(self, roi: Roi) -> Array:
        return self._operator(self.source[roi], self._threshold)


class CastSource(WrapperSource):
    """`source` as another dtype. Fractions are cut off as in NumPy, but a value that does not fit is an error.

    >>> CastSource(np.array([1.9, 200.0]), "uint8")[:].tolist()
    [1, 200]
    """

    def __init__(self, source: SourceLike, dtype: DTypeLike) -> None:
        super().__init__(source, np.dtype(dtype))

    def _parameters(self) -> dict[str, Any]:
        return {"dtype": self.dtype.name}

    def _getitem(self, roi: Roi) -> Array:
        values = self.source[roi]
        if self.dtype.kind in "iu" and not np.can_cast(values.dtype, self.dtype):
            limits = np.iinfo(self.dtype)
            for extreme in (values.min().item(), values.max().item()):
                if not limits.min - 1 < extreme < limits.max + 1:
                    raise ValueError(
                        f"{self.source!r} holds {extreme}, which does not fit {self.dtype}. "
                        "Cast to a wider type, or use RescaleSource."
                    )
        return values.astype(self.dtype, copy=False)


class RescaleSource(WrapperSource):
    """`source` with `in_range` mapped linearly onto `out_range`. Values beyond it are clipped.

    Args:
        source: The image.
        in_range: By default the least and greatest finite values of all of `source`, found at the first read.
        out_range: By default (0, 1) for floats, and from 0 to the greatest value for integers.
        dtype: The type of the result. Integers are rounded, and NaN becomes the start of `out_range` in them.

    >>> RescaleSource(np.array([10, 20, 50]))[:2].tolist()
    [0.0, 0.25]
    """

    def __init__(
        self,
        source: SourceLike,
        in_range: tuple[float, float] | None = None,
        out_range: tuple[float, float] | None = None,
        dtype: DTypeLike = "float32",
    ) -> None:
        super().__init__(source, dtype)
        if self.dtype.kind != "f" and (self.dtype.kind not in "iu" or self.dtype.itemsize > 4):
            raise ValueError(f"dtype must be a float or an integer of up to 32 bits; got {self.dtype}.")
        if in_range is not None and not -math.inf < in_range[0] <= in_range[1] < math.inf:
            raise ValueError(f"in_range must be finite and (low, high); got {in_range}.")
        limits: Any = np.finfo(self.dtype) if self.dtype.kind == "f" else np.iinfo(self.dtype)
        self._out_range = (0, 1 if self.dtype.kind == "f" else limits.max) if out_range is None else out_range
        if not all(float(limits.min) <= end <= float(limits.max) for end in self._out_range):
            raise ValueError(f"out_range {out_range} does not fit {self.dtype}.")
        self._in_range = in_range
        self._lock = threading.Lock()

    def _limits(self) -> tuple[float, float]:
        with self._lock:
            if self._in_range is None:
                self._in_range = _finite_range(self.source)
            return float(self._in_range[0]), float(self._in_range[1])

    def _parameters(self) -> dict[str, Any]:
        return {"in_range": self._limits(), "out_range": self._out_range, "dtype": self.dtype.name}

    def __reduce__(self) -> tuple[Any, ...]:
        """Copies take the limits along, so the source is scanned once however many workers read it."""
        return type(self), (self.source, self._limits(), self._out_range, self.dtype)

    def _getitem(self, roi: Roi) -> Array:
        (low, high), (start, end) = self._limits(), map(float, self._out_range)
        values = self.source[roi].astype(np.result_type(self.source.dtype, self.dtype, np.float32))
        np.clip(values, low, high, out=values)
        values -= low
        values /= (high - low) or 1
        values *= end - start
        values += start
        return values if self.dtype.kind == "f" else np.rint(np.nan_to_num(values, copy=False, nan=start))


def _finite_range(source: Source) -> tuple[float, float]:
    low, high = math.inf, -math.inf
    for roi in _pieces(source):
        values = source[roi]
        if source.dtype.kind == "f":
            values = values[np.isfinite(values)]
        if values.size:
            low, high = min(low, values.min().item()), max(high, values.max().item())
    return (low, high) if low <= high else (0, 0)


def _pieces(source: Source) -> Iterator[Roi]:
    """Boxes of whole chunks that cover `source`, each of bounded size."""
    steps = list(source.chunks or (1,) * source.ndim)
    for axis in reversed(range(source.ndim)):
        steps[axis] *= max(1, min(_SCAN_VOXELS // math.prod(steps), -(-source.shape[axis] // steps[axis])))
    return itertools.product(
        *(
            [slice(start, start + step) for start in range(0, size, step)]
            for size, step in zip(source.shape, steps, strict=True)
        )
    )


class CombinedSource(WrapperSource):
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
