"""Follow objects from frame to frame, and through their divisions."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np

from bioimageflow_nb.authoring import Length
from bioimageflow_nb.core import Arguments, Category, GUIMeta, IdsOf, IOModel, Range
from bioimageflow_nb.tools.fields import FileTool, LabelsFile, PixelSize, in_pixels

if TYPE_CHECKING:
    import pandas as pd

    from bioimageflow_nb.kernels.regions import Array
    from bioimageflow_nb.sources import Source
    from bioimageflow_nb.tools.movies.frames import Found
    from bioimageflow_nb.tools.movies.linking import Linker


class TrackObjects(FileTool):
    """One row for each object of a movie, with the `track` that it is on. The rows pair with those of MeasureObjects.

    Objects are linked by their centroids, so that the squared steps add up to the least. A track ends where its cell
    divides, and each daughter starts one with that as its `parent_track`, which is otherwise 0. `lineage` is the
    first track of the family. Tracks count from 1 in each movie. An object that is seen only once is no daughter,
    unless the movie ends there.

    Objects never merge, and an empty frame is a gap for all. In a single frame each object is a track. A long movie is
    read a frame at a time, and an interrupt loses at most 32 frames. Links are chosen among some 40 frames and 1,500
    neighbours at a time, with a margin, so the cost of a frame does not grow with the movie.
    """

    category = Category.MEASUREMENT
    optional_outputs = ("time_s", "centroid_z")

    class Inputs(IOModel):
        labels: LabelsFile
        max_distance: Annotated[
            Length, Range(0.001), GUIMeta("Longest step", "From frame to frame, in pixels or as 10 µm.", max=200)
        ]
        max_gap: Annotated[
            int, Range(0, 100), GUIMeta("Longest gap", "For how many frames an object may go missing.", max=10)
        ] = 1
        divisions: Annotated[bool, GUIMeta("Divisions", "Whether an object may become two.")] = True
        pixel_size: PixelSize = None

    class Outputs(IOModel):
        time: int | None = None
        time_s: float | None = None
        label: Annotated[int, IdsOf("labels")]
        track: int
        parent_track: int
        lineage: int
        centroid_z: float | None = None
        centroid_y: float
        centroid_x: float
        unit: str

    def unit_of(self, row: dict[str, Any]) -> str:
        """The engine refuses a table in which it differs from movie to movie."""
        return row["unit"]

    def process_row(self, arguments: Arguments, *, task: Any = None) -> "pd.DataFrame":
        import pandas as pd

        from bioimageflow_nb.authoring import calibration, open_labels
        from bioimageflow_nb.blocks.morphology import space
        from bioimageflow_nb.tools.movies.linking import Linker, number_tracks

        labels = open_labels(arguments.labels)
        grid = space.Space(labels)
        pixel_size = calibration(labels) if arguments.pixel_size is None else arguments.pixel_size
        spacing = np.array(grid.lengths(1 if pixel_size is None else pixel_size, "pixel_size"))
        if pixel_size is not None:
            labels.pixel_size = dict(zip(grid.names, spacing.tolist(), strict=True))
        distance = in_pixels(arguments.max_distance, None if pixel_size is None else spacing[-1], "max_distance")
        if distance <= 0:
            raise ValueError(f"max_distance must be above 0; got {arguments.max_distance!r}.")
        linker = Linker(distance, arguments.max_gap, arguments.divisions)
        times, ids, centroids, sources = _follow(labels, spacing, linker, task)
        columns = {"label": ids, **number_tracks(times, sources)}
        columns |= {f"centroid_{axis.lower()}": each for axis, each in zip(grid.names, centroids.T, strict=True)}
        if "T" in (labels.axes or ""):  # A still has no time in any table.
            columns |= {"time": times} | ({"time_s": times * labels.time_step} if labels.time_step else {})
        return pd.DataFrame({**columns, "unit": "px" if pixel_size is None else "µm"}, copy=False)


def _follow(labels: "Source", spacing: "Array", linker: "Linker", task: Any) -> tuple["Array", ...]:
    """The time, id and centroid of each object, and the position of the one that it comes from."""
    from bioimageflow_nb.authoring import spread_options
    from bioimageflow_nb.blocks.morphology import measurements
    from bioimageflow_nb.tools.movies.frames import frame_count, in_stretches

    count, stretches = frame_count(labels), list["Found"]()

    def follow(frames: Iterator["Source"]) -> "Found":
        """The links lag behind the frames, so that each is chosen with its later rivals in sight."""
        start = int(stretches[-1]["stop"]) if stretches else 0
        ids, centroids = [], []
        for frame in frames:
            columns = measurements.measure_columns(frame, None, spacing.tolist(), None, spread_options())
            ids.append(columns["label"])
            centroids.append(np.column_stack([each for name, each in columns.items() if name.startswith("centroid")]))
        stop = start + len(ids)
        times = np.repeat(np.arange(start, stop), list(map(len, ids)))
        own = {
            "time": times,
            "label": np.concatenate(ids),
            "centroid": np.concatenate(centroids),
            "stop": np.array(stop),
        }
        earliest = start - 2 * linker.reach - 1
        recent = [each for each in (*stretches, own) if each["stop"] > earliest]
        times, points = (np.concatenate([each[name] for each in recent]) for name in ("time", "centroid"))
        skipped = np.searchsorted(times, earliest)
        first = sum(len(each["time"]) for each in (*stretches, own)) - len(times) + skipped
        times, sources = times[skipped:], linker.link(times[skipped:], points[skipped:] / spacing[-1])
        is_due = (times >= start - linker.reach) & ((times < stop - linker.reach) | (stop == count))
        return own | {"source": np.where(sources < 0, -1, sources + first)[is_due]}

    for stretch in in_stretches(labels, follow, task):
        stretches.append(stretch)  # One at a time, since `follow` looks back.
    times, ids, centroids, sources = (
        np.concatenate([each[name] for each in stretches]) for name in ("time", "label", "centroid", "source")
    )
    return times, ids, centroids, linker.settle(times, centroids, sources)
