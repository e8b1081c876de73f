"""Labels whose ids are replaced as they are read, by other values in each frame."""

from typing import Any

import numpy as np
import pandas as pd

from bioimageflow_nb.kernels.regions import Array, Roi
from bioimageflow_nb.sources import Source, WrapperSource


def as_paint(column: "pd.Series[Any]") -> Array:
    """Labels of whole numbers from 0 up, and otherwise floats."""
    known = column.dropna()
    if column.dtype.kind not in "biuf" and len(known):
        raise ValueError(f"Only numbers can be painted, and '{column.name}' holds {known.iloc[0]!r:.40}.")
    if column.dtype.kind in "biu" and not (known < 0).any():
        whole = column.to_numpy(np.uint64, na_value=0)
        return whole.astype(np.promote_types(np.min_scalar_type(whole.max(initial=0)), np.uint16))
    return column.to_numpy(np.float32, na_value=np.nan)


class Painted(WrapperSource):
    """Object `ids[i]` of frame `times[i]` has the value `paint[i]`. All else is 0, or NaN among floats."""

    def __init__(self, source: Source, times: Array, ids: Array, paint: Array) -> None:
        super().__init__(source, paint.dtype)
        ids = np.asarray(ids, np.uint64)
        order = np.lexsort((ids, times))
        self._times, self._ids, self._paint = times[order], ids[order], paint[order]
        if len(twice := np.flatnonzero((np.diff(self._times) == 0) & (np.diff(self._ids) == 0))):
            raise ValueError(
                f"The table has several rows for object {self._ids[twice[0]]} at time {self._times[twice[0]]}. Keep "
                "one for each object, with FilterRows."
            )

    def _parameters(self) -> dict[str, Any]:
        return {"times": self._times, "ids": self._ids, "paint": self._paint}

    def _getitem(self, roi: Roi) -> Array:
        labels = self.source[roi]
        painted = np.full(labels.shape, np.nan if self.dtype.kind == "f" else 0, self.dtype)
        is_movie = "T" in (self.axes or "")
        frames = zip(labels, painted, strict=True) if is_movie else [(labels, painted)]
        for time, (frame, target) in enumerate(frames, roi[0].start if is_movie else 0):
            rows = slice(*np.searchsorted(self._times, [time, time + 1]))
            if len(ids := self._ids[rows]):
                wanted = frame[inside := frame != 0].astype(np.uint64)
                found = np.searchsorted(ids, wanted).clip(max=len(ids) - 1)
                is_listed, paint, blank = ids[found] == wanted, self._paint[rows][found], target[inside]
                target[inside] = np.where(is_listed, paint, blank)
        return painted
