"""Tracks as lines over a movie."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw

from bioimageflow_nb.graph.alignment import ancestors
from bioimageflow_nb.graph.labels import as_labels, parents_of
from bioimageflow_nb.graph.node import ColumnRef, Node
from bioimageflow_nb.kernels.regions import Array
from bioimageflow_nb.widgets.image.colours import colours_of
from bioimageflow_nb.widgets.image.columns import stored_table

type Tracks = Node | ColumnRef | pd.DataFrame | None

_NEEDED = ("time", "track", "centroid_y", "centroid_x")
_MOST_LINES = 50_000  # Beyond this the tails are shortened, so that a picture stays quick.


@dataclass(frozen=True)
class Steps:
    """The line that leads to each object, in the order of time. `ends` has Y and X of its start and end, in pixels."""

    times: Array
    tracks: Array
    ends: Array

    def draw(self, time: int, tail: int, canvas: Array, top: float, left: float, zoom: float) -> None:
        """The steps of the `tail` frames up to `time`, which fade with age. A track has the colour of that label."""
        rows = np.arange(*np.searchsorted(self.times, [time - tail + 1, time + 1]))
        ends = (self.ends[rows] + 0.5 - (top, left)) * zoom
        is_seen = (ends.max(axis=1) >= 0).all(axis=1) & (ends.min(axis=1) <= canvas.shape[:2]).all(axis=1)
        rows, ends = rows[is_seen][-_MOST_LINES:], ends[is_seen][-_MOST_LINES:]
        opacities = 255 - 170 * (time - self.times[rows]) / tail
        inks = np.column_stack([colours_of(self.tracks[rows]), opacities]).astype(int)
        layer = Image.new("RGBA", canvas.shape[1::-1])
        pen, lines = ImageDraw.Draw(layer), ends[:, :, ::-1].reshape(-1, 4).round().astype(int).tolist()
        for line, ink in zip(lines, inks.tolist(), strict=True):  # A dark rim sets a line off from a bright cell.
            pen.line(line, (0, 0, 0, ink[3] // 2), width=4)
        for line, ink in zip(lines, inks.tolist(), strict=True):
            pen.line(line, tuple(ink), width=2)
        pixels = np.asarray(layer)
        drawn = pixels[..., 3] > 0
        weight = pixels[drawn][:, 3:] / np.float32(255)
        canvas[drawn] = canvas[drawn].clip(max=255) * (1 - weight) + pixels[drawn][:, :3] * weight


class TrackTable:
    """The tracks of the movies that a view has as its rows, or of its one movie."""

    def __init__(self, tracks: Tracks, movies: "pd.Index[Any] | None") -> None:
        tracks = tracks.node if isinstance(tracks, ColumnRef) else tracks
        table = stored_table(tracks)[0] if isinstance(tracks, Node) else tracks
        if not isinstance(table, pd.DataFrame):
            raise TypeError(f"tracks must be the node or the table of TrackObjects; got {table!r:.80}.")
        if missing := [name for name in _NEEDED if name not in table]:
            raise ValueError(f"tracks has no column '{missing[0]}'. Pass the node or the table of TrackObjects.")
        self._table = table[[name for name in (*_NEEDED, "parent_track", "unit") if name in table]].dropna(
            subset=_NEEDED
        )
        parents = parents_of(as_labels(self._table.index.astype(str)))
        self._movies = {name: code for code, name in enumerate(parents.dictionary.to_pylist())}
        self._codes = parents.indices.fill_null(-1).to_numpy()
        self._is_one = movies is None or (len(movies) == 1 and not self._movies)
        if movies is None and len(self._movies) > 1:
            raise ValueError(
                f"tracks holds {len(self._movies)} movies, and there is one image. Show their column of images, or "
                "keep the rows of one movie."
            )
        if (
            movies is not None
            and not self._is_one
            and len(self._table)
            and all(self._code(str(row)) is None for row in movies)
        ):
            raise ValueError("No track is of these rows. Show a column of the images or labels that were tracked.")

    def steps(self, movie: str, pixel_size: Mapping[str, float]) -> Steps:
        objects = self._table if self._is_one else self._table[self._codes == self._code(movie)]
        objects = objects.reset_index(drop=True).sort_values("time", kind="stable")
        places = objects[["centroid_y", "centroid_x"]].astype(float)
        if "unit" in objects and (objects["unit"] == "µm").any():
            if not {"Y", "X"} <= pixel_size.keys():
                raise ValueError("The tracks are in µm, and the image has no pixel size. State it with ReadImage.")
            places /= np.array([pixel_size["Y"], pixel_size["X"]])
        by_track = places.groupby(objects["track"])
        before = by_track.shift()
        if "parent_track" in objects:
            before = before.fillna(by_track.last().reindex(objects["parent_track"]).set_axis(places.index))
        ends = np.stack([before.fillna(places), places], axis=1)
        return Steps(objects["time"].to_numpy(int), objects["track"].to_numpy(int), ends)

    def _code(self, row: str) -> int | None:
        return next((self._movies[each] for each in (row, *ancestors(row)) if each in self._movies), None)
