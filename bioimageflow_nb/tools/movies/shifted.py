"""A movie whose frames are shifted as they are read."""

import math
from typing import Any

import numpy as np

from bioimageflow_nb.kernels.regions import Array, Roi, roi_shape
from bioimageflow_nb.kernels.shifts import cubic_weights
from bioimageflow_nb.sources import RoiSource, Source, WrapperSource


class Shifted(WrapperSource):
    """Each frame of `source` moved by its row of `shifts`, in pixels along the axes in space, by cubic interpolation.

    With `crop` it is the part that every frame shows, in the type of `source`. Without, the rest is NaN.
    """

    def __init__(self, source: Source, shifts: list[list[float]], crop: bool) -> None:
        axes = source.axes or ""
        self._shifts, self._crop = shifts, crop
        self._steps = np.zeros((len(shifts), source.ndim))
        self._steps[:, [axis in "ZYX" for axis in axes]] = shifts
        # A pixel is in view while its centre comes from within a pixel of the source.
        self._lows = np.ceil(self._steps - 0.5).astype(int)
        self._highs = self._lows + source.shape
        low, high = (self._lows.max(axis=0), self._highs.min(axis=0)) if crop else (self._lows[0] * 0, source.shape)
        if (low >= high).any():
            raise ValueError(
                f"The frames drift by up to {np.abs(self._steps).max():.0f} pixels, so no part of the sample is in all "
                "of them. Pass crop=False to keep the first frame's field of view."
            )
        box = RoiSource(source, tuple(slice(int(start), int(stop)) for start, stop in zip(low, high, strict=True)))
        super().__init__(box, None if crop else np.result_type(source.dtype, np.float32))
        self.source, self._corner = source, low

    def _parameters(self) -> dict[str, Any]:
        return {"shifts": self._shifts, "crop": self._crop}

    def _getitem(self, roi: Roi) -> Array:
        if "T" not in (axes := self.axes or ""):
            return self._frame(0, roi)
        at = axes.index("T")
        times = range(roi[at].start, roi[at].stop)
        return np.concatenate([self._frame(t, (*roi[:at], slice(t, t + 1), *roi[at + 1 :])) for t in times], at)

    def _frame(self, time: int, roi: Roi) -> Array:
        places = [np.arange(part.start, part.stop) + start for part, start in zip(roi, self._corner, strict=True)]
        taps = [_taps(step) for step in self._steps[time]]
        wanted = [
            np.arange(along[0] + offsets[0], along[-1] + offsets[-1] + 1).clip(0, size - 1)
            for along, (offsets, _), size in zip(places, taps, self.source.shape, strict=True)
        ]
        pixels = self.source[tuple(slice(int(each[0]), int(each[-1]) + 1) for each in wanted)]
        for axis, (each, (_, weights), size) in enumerate(zip(wanted, taps, roi_shape(roi), strict=True)):
            parts = (pixels.take(each[tap : tap + size] - each[0], axis) for tap in range(len(weights)))
            pixels = next(parts) if len(weights) == 1 else sum(map(np.multiply, weights, parts))
        if self.dtype.kind != "f" and pixels.dtype.kind == "f":
            limits = (0, 1) if self.dtype == bool else (np.iinfo(self.dtype).min, np.iinfo(self.dtype).max)
            pixels = pixels.round().clip(*limits)
        pixels = pixels.astype(self.dtype)
        for axis, along in enumerate(() if self._crop else places):
            pixels[(slice(None),) * axis + ((along < self._lows[time, axis]) | (along >= self._highs[time, axis]),)] = (
                np.nan
            )
        return pixels


def _taps(step: float) -> tuple[Array, Array]:
    """Where the samples of a pixel that has moved by `step` lie from it, and their weights."""
    offsets = math.floor(-step) + (np.arange(-1, 3) if step % 1 else np.arange(1))
    return offsets, cubic_weights(offsets + step).astype(np.float32)
