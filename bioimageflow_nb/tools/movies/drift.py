"""How far each frame of a movie has moved from the first."""

import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import ndimage

from bioimageflow_nb import blocks
from bioimageflow_nb.authoring import space_axes
from bioimageflow_nb.kernels.regions import Array, Roi
from bioimageflow_nb.kernels.shifts import Shift, find_shift
from bioimageflow_nb.sources import RoiSource, Source
from bioimageflow_nb.tools.movies.frames import Found, in_stretches

VOXELS_COMPARED = 2**21
# Errors add up from one reference to the next, so a reference serves for as long as frames match it this well.
_GOOD_MATCH = 0.6
_LEAST_MATCH = 0.2
_DOUBTFUL_TRIED = 3


def measure_drift(movie: Source, to_first: bool, task: Any) -> pd.DataFrame:
    """A row for each frame: `time`, `shift_y` and so on in pixels, `reference`, `confidence` and `doubtful`."""
    axes, rows = space_axes(movie), list[dict[str, Any]]()

    @functools.lru_cache(4)
    def frame(time: int) -> _Frame:
        return _Frame(RoiSource(movie, tuple(time if axis == "T" else slice(None) for axis in movie.axes or ""), True))

    def place(time: int, earlier: list[dict[str, Any]]) -> dict[str, Any]:
        if not time:
            return {"shift": np.zeros(len(axes)), "reference": 0, "confidence": 1.0, "doubtful": False}
        matched = next(each for each in reversed(range(time)) if not earlier[each]["doubtful"])
        # A doubtful frame may be a good one that had only blank ones to be compared with.
        unmatched = range(time - 1, matched, -1)[:_DOUBTFUL_TRIED]
        references = [0] if to_first else [int(earlier[matched]["reference"]), matched, *unmatched]
        for reference in dict.fromkeys(references):
            found = frame(time).shift_onto(frame(reference))
            if found.confidence >= (_GOOD_MATCH if reference < matched else _LEAST_MATCH):
                break
        is_doubtful = found.confidence < _LEAST_MATCH
        shift = earlier[-1]["shift"] if is_doubtful else earlier[reference]["shift"] + found.offset
        return {"shift": shift, "reference": reference, "confidence": found.confidence, "doubtful": is_doubtful}

    def place_all(frames: Iterator[Source]) -> Found:
        known = list(rows)
        for _ in frames:
            known.append(place(len(known), known))
        return {name: np.array([row[name] for row in known[len(rows) :]]) for name in known[0]}

    for found in in_stretches(movie, place_all, task):
        rows += [dict(zip(found, values, strict=True)) for values in zip(*found.values(), strict=True)]
    table = pd.DataFrame(rows)
    shifts = pd.DataFrame(np.stack(list(table.pop("shift"))), columns=[f"shift_{axis.lower()}" for axis in axes])
    # Finer than this a shift is noise, and one of whole pixels then leaves the values as they are.
    return (shifts.round(2) + 0.0).join(table.round(3)).reset_index(names="time")


class _Frame:
    """One time point in grey. A large one is compared shrunk, and then in full where it has the most detail."""

    def __init__(self, source: Source) -> None:
        self._source, self._axes = source, source.axes or ""
        self._shape = np.array([size for axis, size in zip(self._axes, source.shape, strict=True) if axis in "ZYX"])
        self._factors = np.ones_like(self._shape)
        while math.prod(small := -(-self._shape // self._factors)) > VOXELS_COMPARED:
            self._factors[small.argmax()] *= 2
        self._is_shrunk = self._factors.max() > 1
        shrunk = blocks.downsample(source, self._factors.tolist(), anti_aliasing=True) if self._is_shrunk else source
        self._small = self._grey(shrunk[...])

    def shift_onto(self, reference: "_Frame") -> Shift:
        rough = find_shift(reference._small, self._small)
        if not self._is_shrunk or rough.confidence < _LEAST_MATCH:
            return rough
        whole = np.round(rough.offset * self._factors).astype(int)
        start, size = self._window(whole)
        fine = find_shift(reference._read(start + whole, size), self._read(start, size), list(2 * self._factors))
        if fine.confidence < _LEAST_MATCH:  # Single pixels are too noisy, and their means are not.
            return Shift(tuple(rough.offset * self._factors), rough.confidence)
        return Shift(tuple(whole + fine.offset), rough.confidence)

    def _window(self, offset: Array) -> tuple[Array, Array]:
        """The start and size of the box with the most detail, of those that the reference shows too."""
        low, high = np.maximum(0, -offset), np.minimum(self._shape, self._shape - offset)
        size = high - low
        while math.prod(size.tolist()) > VOXELS_COMPARED:
            size[size.argmax()] //= 2
        detail = np.abs(ndimage.laplace(np.nan_to_num(self._small, posinf=0, neginf=0)))
        around = ndimage.uniform_filter(detail, (size // self._factors).clip(1), mode="constant")
        centre = np.array(np.unravel_index(around.argmax(), around.shape)) * self._factors
        return (centre - size // 2).clip(low, high - size), size

    def _read(self, start: Array, size: Array) -> Array:
        parts = map(slice, start.tolist(), (start + size).tolist())
        roi: Roi = tuple(next(parts) if axis in "ZYX" else slice(None) for axis in self._axes)
        return self._grey(self._source[roi])

    def _grey(self, pixels: Array) -> Array:
        return pixels.mean(tuple(at for at, axis in enumerate(self._axes) if axis in "CS"), np.float32)
