"""One row for each track, and the family trees that tracks form."""

from typing import TYPE_CHECKING, Annotated, Any

from bioimageflow_nb.core import Arguments, GUIMeta, IOModel, Range
from bioimageflow_nb.graph.alignment import ALL_ROWS
from bioimageflow_nb.tools.figures.base import GREY, FigureTool, Label, panels, titles
from bioimageflow_nb.tools.movies.objects import movies_of
from bioimageflow_nb.tools.profiles.selection import numbers_of
from bioimageflow_nb.tools.tables.base import QuickTableTool, column_of, names_in

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_BRANCHES = 2000


class SummarizeTracks(QuickTableTool):
    """One row for each track of each movie, with its duration, speed, displacement and divisions.

    Times are in frames, and in seconds too where the time step is known. Lengths are in `unit`. `divisions` counts
    those of the track and of all its descendants. Each of `columns` adds its mean along the track.
    """

    class Inputs(IOModel):
        columns: Annotated[str | list[str] | None, GUIMeta("Columns", "Measurements to average.")] = None

    def transform(self, df: "pd.DataFrame", arguments: Arguments) -> "pd.DataFrame":
        import numpy as np
        import pandas as pd

        objects = _in_order(df, {f"{name}_mean": name for name in names_in(arguments.columns)})
        by_track = objects.groupby(["movie", "track"], observed=True)
        places = [name for name in objects.columns if name.startswith("centroid_") and not name.endswith("_mean")]
        first, last = by_track.first(), by_track.last()
        steps = (by_track[places].diff() ** 2).sum(axis="columns") ** 0.5
        tracks = first[["parent_track", "lineage"]].join(_family(first["parent_track"]))
        tracks = tracks.assign(start=first["time"], end=last["time"], frames=by_track.size())
        tracks["duration"] = tracks["end"] - tracks["start"]
        tracks["path_length"] = steps.groupby([objects["movie"], objects["track"]], observed=True).sum()
        tracks["displacement"] = ((last[places] - first[places]) ** 2).sum(axis="columns") ** 0.5
        tracks["speed"] = tracks["path_length"] / tracks["duration"].replace(0, np.nan)
        if "time_s" in objects:
            tracks["duration_s"] = last["time_s"] - first["time_s"]
            tracks["speed_per_s"] = tracks["path_length"] / tracks["duration_s"].replace(0, np.nan)
        means = by_track[[name for name in objects.columns if name.endswith("_mean")]].mean()
        tracks = tracks.join(means).assign(unit=first["unit"]).reset_index()
        # The movie's label, which the engine numbers, so that its columns line up with each of its tracks.
        return tracks.set_axis(pd.Index(tracks.pop("movie").tolist(), dtype="str"))


class PlotLineages(FigureTool):
    """The largest family trees of each movie, with time running to the right. `column` colours each cell's line."""

    class Inputs(IOModel):
        column: Annotated[str | None, GUIMeta("Column", "The measurement that gives the colour.")] = None
        lineages: Annotated[int, Range(1, 200), GUIMeta("Lineages", "How many of each movie to draw.")] = 12
        label: Label = None

    def draw(self, figure: "Figure", df: "pd.DataFrame", arguments: Arguments) -> None:
        from matplotlib.cm import ScalarMappable
        from matplotlib.colors import Normalize

        objects = _in_order(df, {"value": arguments.column} if arguments.column else {})
        unit = "frame"
        if "time_s" in objects and objects["time_s"].notna().all():
            longest = objects["time_s"].max()
            unit, seconds = ("h", 3600) if longest > 10_800 else ("min", 60) if longest > 180 else ("s", 1)
            objects["time"] = objects["time_s"] / seconds
        movies = {name: (_largest(each, arguments.lineages), each) for name, each in objects.groupby("movie")}
        branches = max(shown["track"].nunique() for shown, _ in movies.values())
        if branches > _MOST_BRANCHES:
            raise ValueError(
                f"A panel holds {_MOST_BRANCHES:,} tracks, and these lineages have {branches:,}. Ask for fewer, or "
                "keep the first frames with FilterRows."
            )
        colours = None
        if arguments.column:
            values = objects["value"].dropna()
            colours = ScalarMappable(Normalize(*values.quantile([0.01, 0.99]) if len(values) else (0, 1)), "viridis")
        height = min(12, max(1.5, 0.6 + 0.045 * branches, 0.15 * min(arguments.lineages, objects["lineage"].nunique())))
        grid = panels(figure, len(movies), (4.2, height), 3)
        names = titles(objects[["movie"]].drop_duplicates().astype(str).replace(ALL_ROWS, ""), 50)
        for axes, name, (shown, every) in zip(grid, names, movies.values(), strict=True):
            _draw_trees(axes, shown, colours)
            drawn, total = shown["lineage"].nunique(), every["lineage"].nunique()
            axes.set(
                xlabel=f"Time ({unit})",
                ylabel="Lineage",
                title=name + f"\nthe {drawn} largest of {total:,}" * (drawn < total),
            )
        if colours:
            figure.colorbar(colours, ax=grid, label=arguments.label or arguments.column, shrink=0.6)


def _in_order(df: "pd.DataFrame", numbers: dict[str, str]) -> "pd.DataFrame":
    """What places each object, by movie, track and time. `numbers` adds columns, each under a new name."""
    names = ["track", "parent_track", "lineage", "unit", *(["time_s"] if "time_s" in df else [])]
    names += ["centroid_y", "centroid_x", *(["centroid_z"] if "centroid_z" in df else [])]
    objects = df[[]].assign(**{name: column_of(df, name) for name in names}, movie=movies_of(df))
    objects = objects.assign(**{new: numbers_of(df, name) for new, name in numbers.items()})
    objects["time"] = column_of(df, "time").fillna(0).astype(int)
    return objects.reset_index(drop=True).sort_values(["movie", "track", "time"])


def _family(parents: "pd.Series[int]") -> "pd.DataFrame":
    """`generation`, `divides` and `divisions` of tracks that are indexed by movie and track, mothers first."""
    import pandas as pd

    mothers = parents.index.get_indexer(
        pd.MultiIndex.from_arrays([parents.index.get_level_values(0), parents])
    ).tolist()
    generations, divides, divisions = [0] * len(mothers), [False] * len(mothers), [0] * len(mothers)
    for track, (mother, has_one) in enumerate(zip(mothers, parents > 0, strict=True)):
        generations[track] = generations[mother] + 1 if mother >= 0 else int(has_one)
        if mother >= 0:
            divides[mother], divisions[mother] = True, 1
    for track, mother in reversed(list(enumerate(mothers))):
        if mother >= 0:
            divisions[mother] += divisions[track]
    columns = {"generation": generations, "divides": divides, "divisions": divisions}
    return pd.DataFrame(columns, parents.index).astype({"generation": int, "divides": bool, "divisions": int})


def _largest(objects: "pd.DataFrame", count: int) -> "pd.DataFrame":
    return objects[objects["lineage"].isin(objects.groupby("lineage").size().nlargest(count).index)]


def _draw_trees(axes: "Axes", objects: "pd.DataFrame", colours: Any) -> None:
    import numpy as np
    from matplotlib.collections import LineCollection

    tracks = objects.groupby("track").agg(
        mother=("parent_track", "first"), lineage=("lineage", "first"), end=("time", "max")
    )
    heights = _heights(tracks)
    y = objects["track"].map(heights)
    # Each object is the line that leads to it, from its own track or from its mother's end.
    starts = objects.groupby("track")["time"].shift().fillna(objects["parent_track"].map(tracks["end"]))
    lines = np.column_stack([starts.fillna(objects["time"]), y, objects["time"], y]).astype(float).reshape(-1, 2, 2)
    daughters = tracks[tracks["mother"].isin(tracks.index)]
    forks = daughters["mother"].map(tracks["end"]), daughters["mother"].map(heights), daughters.index.map(heights)
    axes.vlines(*forks, GREY, linewidth=0.6)
    paint = colours.to_rgba(objects["value"].to_numpy()) if colours else GREY
    width = float(np.clip(400 / len(tracks), 0.3, 2.2))
    axes.add_collection(LineCollection(list(lines), colors=paint, linewidths=width, capstyle="round", zorder=3))
    roots = tracks[~tracks["mother"].isin(tracks.index)].drop_duplicates("lineage")
    axes.set_yticks(roots.index.map(heights), roots["lineage"].astype(str))
    axes.autoscale()
    axes.invert_yaxis()
    axes.spines["left"].set_visible(False)
    axes.tick_params(axis="y", length=0)


def _heights(tracks: "pd.DataFrame") -> dict[int, float]:
    """Tracks without daughters lie one apart, family by family, and a mother lies between her daughters."""
    daughters = {mother: list(each) for mother, each in tracks.groupby("mother").groups.items()}
    roots = tracks[~tracks["mother"].isin(tracks.index)].sort_values("lineage", kind="stable").index
    heights: dict[int, float] = {}
    row = 0.0
    for root in roots:
        pending, row = [root], row + 0.7
        while pending:
            if (track := pending.pop()) in daughters:
                pending += reversed(daughters[track])
            else:
                heights[track], row = row, row + 1
    for track in (track for track in tracks.index[::-1] if track in daughters):
        heights[track] = sum(heights[each] for each in daughters[track]) / len(daughters[track])
    return heights
