"""A shared array is stored as a `.npy` file, and is in memory only while something can read it."""

import os
import weakref
from collections.abc import Callable
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from bioimageflow_nb.core import shm
from bioimageflow_nb.core.types import SharedArray

if TYPE_CHECKING:
    import pandas as pd

FOLDER = "shm"
_PLACE = os.sep + os.path.join("staging", "assets", FOLDER)


def save(array: SharedArray, path: str) -> None:
    import numpy as np

    os.makedirs(os.path.dirname(path), exist_ok=True)
    with shm.open_shared_array(array) as values:
        np.save(path, values)


def restored(value: Any, on_segment: Callable[[str], None]) -> Any:
    """A new segment for a value that names a stored shared array. Any other value as it is."""
    if type(value) is list:
        return [restored(each, on_segment) for each in value]
    if not (isinstance(value, str | PurePath) and str(value).rpartition(os.sep)[0].endswith(_PLACE)):
        return value
    import numpy as np

    with shm.watching_segments(on_segment), shm.create_shared_output(np.load(value, mmap_mode="r")) as array:
        return array


def unlink_all(names: list[str]) -> None:
    while names:
        shm.unlink_segment(names.pop())


class ReturnedArrays:
    """The segments in the tables that a workflow has returned. They last until it is closed or collected."""

    def __init__(self) -> None:
        self._names: list[str] = []
        weakref.finalize(self, unlink_all, self._names)

    def restore(self, frame: "pd.DataFrame") -> "pd.DataFrame":
        for name in frame.columns[frame.dtypes == "str"]:
            if frame[name].str.contains(_PLACE, regex=False).any():
                frame[name] = frame[name].astype(object).map(lambda value: restored(value, self._names.append))
        return frame

    def release(self) -> None:
        unlink_all(self._names)
