"""The files of the Cell Tracking Challenge."""

from pathlib import Path

import numpy as np
import pandas as pd

from bioimageflow_nb.authoring import timed_frames
from bioimageflow_nb.sources import Source, write_tiff
from bioimageflow_nb.tools.movies.frames import frame_count
from bioimageflow_nb.tools.movies.painted import Painted, as_paint


def write_challenge(folder: Path, labels: Source, objects: pd.DataFrame) -> None:
    """`objects` has `time`, `label`, `track` and `parent_track`. A frame is held in memory, as its TIFF needs."""
    objects = objects.dropna(subset="track").sort_values(["track", "time"], ignore_index=True)
    objects = objects.fillna({"parent_track": 0}).astype({"track": int, "parent_track": int})
    numbers, lines = _without_gaps(objects)
    painted = Painted(labels, objects["time"].to_numpy(), objects["label"].to_numpy(), as_paint(numbers))
    digits = max(3, len(str(frame_count(labels) - 1)))
    folder.mkdir(exist_ok=True)
    for time, (frame,) in timed_frames(painted):
        write_tiff(folder / f"mask{time or 0:0{digits}}.tif", frame[...], info=frame.info, compress=True)
    lines.to_csv(folder / "res_track.txt", sep=" ", header=False, lineterminator="\n")


def _without_gaps(objects: pd.DataFrame) -> tuple["pd.Series[int]", pd.DataFrame]:
    """The number of each object's unbroken part of a track, and each part's first frame, last frame and parent."""
    track = objects["track"]
    is_first = track != track.shift()
    resumes = ~is_first & (objects["time"].diff() > 1)
    fresh = np.max(track.to_numpy(), initial=0) + resumes.cumsum()
    numbers = track.where(is_first, fresh.where(resumes)).ffill().astype(int)
    # A parent that a filter has removed is none.
    mothers = objects["parent_track"].map(numbers.groupby(track).last()).fillna(0)
    parts = objects.assign(parent=numbers.shift().where(resumes, mothers).astype(int)).groupby(numbers)
    return numbers, parts.agg(start=("time", "min"), end=("time", "max"), parent=("parent", "first"))
