"""Go through a movie a stretch of frames at a time, and take it up where an earlier try has left it."""

import itertools
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from bioimageflow_nb.authoring import timed_frames
from bioimageflow_nb.kernels.regions import Array
from bioimageflow_nb.sources import Source

type Found = dict[str, Array]

STRETCH = 32


def frame_count(movie: Source) -> int:
    """1 for a still image."""
    axes = movie.axes or ""
    if "T" in axes:
        return movie.shape[axes.index("T")]
    if "Z" in axes and "Z" not in (movie.pixel_size or {}):
        raise ValueError(
            f"The image has the axes {axes}, with no time and no distance between its planes, so they may well be "
            f"time points. Start from ReadImage()(image=..., axes={axes.replace('Z', 'T')!r}). If it is one volume, "
            "state its pixel_size there."
        )
    return 1


def in_stretches(movie: Source, find: Callable[[Iterator[Source]], Found], task: Any) -> Iterator[Found]:
    """What `find` makes of each stretch of frames. Those that an earlier try has finished are not read again."""
    count, frames = frame_count(movie), (frame for _, (frame,) in timed_frames(movie))
    for start in range(0, count, STRETCH):
        stretch = itertools.islice(frames, STRETCH)
        if count <= STRETCH or task is None:
            yield find(stretch)
            continue
        if not (kept := task.checkpoint_dir / f"frames_{start}.npz").exists():
            np.savez(draft := kept.with_stem("draft"), **find(stretch))  # type: ignore[arg-type]
            draft.replace(kept)
        deque(stretch, maxlen=0)
        with np.load(kept) as stored:
            found = dict(stored)
        yield found
