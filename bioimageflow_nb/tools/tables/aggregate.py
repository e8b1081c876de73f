"""Summarise objects by image, well or condition."""

import re
from collections.abc import Iterable
from itertools import batched
from typing import TYPE_CHECKING, Annotated, Any, Literal

from bioimageflow_nb.core import Arguments, GUIMeta, IOModel
from bioimageflow_nb.core.arguments import INDEX_SEPARATOR
from bioimageflow_nb.core.columns import values_of
from bioimageflow_nb.core.observing.notices import warn
from bioimageflow_nb.graph.labels import as_index, as_labels, depths_of, find, parents_of, positions_in
from bioimageflow_nb.graph.table_tool import LazyTable, free_name
from bioimageflow_nb.tools.tables.base import (
    TRACK_IDS,
    QuickTableTool,
    as_label,
    column_of,
    distinct_rows,
    listed,
    names_in,
    unit_columns,
)
from bioimageflow_nb.tools.tables.times import TIMES, at_all_times, lists_times, times_for
from bioimageflow_nb.tools.tables.wells import comparable

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

type Positions = "np.ndarray"
Statistic = Literal["mean", "median", "std", "sem", "min", "max", "sum"]
# These name or place an object, so their mean says nothing.
_PLACES = r"(label|track|parent_track|lineage|time|time_s|centroid_[zyx]|bbox_m(in|ax)_[zyx])(_\d+|_left|_right)?"
# Half of a table's values are read at a time, but all of a small one's, and never more than 256 MB.
_FEW_VALUES, _MOST_AT_ONCE = 2**20, 2**25


class Aggregate(QuickTableTool):
    """Count and summarise rows, as `count` and columns such as `area_mean`: for each image, or for each value of `by`.

    Pass the objects and then, optionally, the images that they came from. With the images, one that has no object is
    kept with a count of 0, and `by` may name their columns, such as a well or a treatment. Rows per image keep the
    image's label and columns. Rows per group add `image_count`. Rows whose `unit` differs are an error.
    By `time`, a time point without objects has a count of 0 too.

    For that, `Aggregate` puts a step `ListTimes` before itself, and `image_count` says how many movies last that long.
    It cannot after a filter on time, a `Concat` or a table tool of your own, for a label file that is given by its
    path, or when `by` is changed later. It then warns, and you can pass `ListTimes()(image=nuclei["labels"])` as the
    last table.

    `std` is that of a sample. Where the images have a `count` or a `unit` of their own, it gets `_1`. In a sweep, pass
    the `CrossJoin` as the second table. While rows have failed, images without objects are left out. The tracks of
    several movies are never pooled.
    """

    _groups_rows = True

    class Inputs(IOModel):
        by: Annotated[str | list[str] | None, GUIMeta("Group by", "Columns such as well. By default, the image.")] = (
            None
        )
        columns: Annotated[str | list[str] | None, GUIMeta("Columns", "By default, every measurement.")] = None
        statistics: Annotated[Statistic | list[Statistic], GUIMeta("Statistics")] = "mean"

    def __call__(self, /, *tables: Any, name: str | None = None, **parameters: Any) -> Any:
        by = parameters.get("by")
        is_by_time = isinstance(by, str | list | tuple) and any(each in TIMES for each in names_in(by))
        if is_by_time and tables and not lists_times(tables[-1]):
            tables += tuple(times_for(tables[0], name))
        return super().__call__(*tables, name=name, **parameters)

    def merge_dataframes(self, dfs: list["pd.DataFrame"], arguments: Arguments) -> "pd.DataFrame":
        return _aggregated(list(map(LazyTable.of, dfs)), arguments)

    def merge_tables(self, tables: list[LazyTable], arguments: Arguments) -> "pd.DataFrame":
        if type(self).merge_dataframes is not Aggregate.merge_dataframes:
            return super().merge_tables(tables, arguments)
        return _aggregated(tables, arguments)


def _aggregated(tables: list[LazyTable], arguments: Arguments) -> "pd.DataFrame":
    time_points = None
    if len(tables) > 1 and list(tables[-1].dtypes) == ["time_points"]:
        tables, time_points = tables[:-1], tables[-1].to_frame()["time_points"]
    if len(tables) not in (1, 2):
        raise ValueError(f"Aggregate takes a table of objects, and optionally one of their images; got {len(tables)}.")
    table, by = tables[0], names_in(arguments.by)
    objects = table.to_frame([name for name in table.dtypes if name in by or str(name).startswith("unit")])
    images = tables[1].to_frame() if len(tables) == 2 else None if by else _images_of(objects)
    if images is not None:
        parents = _parents(objects, images)
        if not (is_kept := parents >= 0).all():
            objects, parents, whole = objects[is_kept], parents[is_kept], table
            table = LazyTable(lambda names: whole.to_frame(names)[is_kept], lambda: whole.dtypes)
        if not by:
            return _summarised(images, parents, objects, table, arguments)
    return _summarised(*_grouped(objects, table, images, time_points, by), objects, table, arguments)


def _grouped(
    objects: "pd.DataFrame",
    table: LazyTable,
    images: "pd.DataFrame | None",
    time_points: "pd.Series[Any] | None",
    by: list[str],
) -> tuple["pd.DataFrame", Positions]:
    """One row for each group, and the group of each object."""
    inherited = [] if images is None else list(images.columns)
    # A table in which no movie has an object has no times either.
    _check_columns([*inherited, *table.dtypes, *(TIMES if time_points is not None and not len(objects) else ())], by)
    keys, own = objects, [name for name in by if name not in inherited]
    ids = [name for name in own if name in TRACK_IDS and "parent_track" in table.dtypes]
    if not set(own).isdisjoint(TIMES) and not ids and "label" not in own:
        if time_points is not None:
            keys = _with_all_times(objects, images, time_points, by)
        elif "label" in table.dtypes and depths_of(as_labels(objects.index)).any():
            warn(
                "A time point without objects has no row here, since the lengths of the movies are not known. To count "
                "it as 0, pass ListTimes()(image=...) of their labels as the last table, and pick times afterwards."
            )
    if images is None:
        groups, members = _groups(keys, by)
    else:
        groups, members = _groups_across(keys, images, positions_in(as_labels(keys.index), as_labels(images.index)), by)
    members = members[len(keys) - len(objects) :]
    _check_one_movie(objects, members, ids)
    return groups, members


def _with_all_times(
    objects: "pd.DataFrame", images: "pd.DataFrame | None", time_points: "pd.Series[Any]", by: list[str]
) -> "pd.DataFrame":
    """The keys of every time point, for each movie and each kind of object in it, and then those of the objects."""
    import pandas as pd

    inherited = [] if images is None else list(images.columns)
    times = [name for name in by if name in TIMES and name not in inherited]
    kinds = [name for name in by if name in objects.columns and name not in times]
    movies = as_labels(time_points.index)
    if images is not None and set(kinds) <= set(inherited):
        owners = positions_in(movies, as_labels(images.index))
        wanted = (owners >= 0).nonzero()[0]
        seeds = images[kinds].iloc[owners[wanted]].set_axis(wanted)
    else:
        seeds = objects[kinds].set_axis(positions_in(as_labels(objects.index), movies))
        seeds = seeds[(seeds.index >= 0) & ~seeds.reset_index(names="::").duplicated().to_numpy()]
    added = at_all_times(seeds, time_points, times)
    added = added.set_axis(time_points.index[added.index])
    if not len(objects):
        return added
    own = objects[[*kinds, *times]]
    return pd.concat([added.astype({name: own[name].dtype for name in times if added[name].notna().all()}), own])


def _check_one_movie(objects: "pd.DataFrame", members: Positions, ids: list[str]) -> None:
    import pandas as pd

    if ids:
        movies = parents_of(as_labels(objects.index)).indices.fill_null(-1).to_numpy()
        pairs = pd.DataFrame({"group": members, "movie": movies}).drop_duplicates()
        if len(second := pairs.index[pairs["group"].duplicated()]):
            raise ValueError(
                f"'{ids[0]}' counts from 1 in each movie, so {objects.index[second[0]]!r} would be pooled with another "
                f"movie's cells. Pass the movies too, and add a column that tells them apart, as in "
                f"Aggregate()(tracks, movies, by=['filename', {ids[0]!r}])."
            )


def _check_columns(columns: Iterable[str], names: list[str], table: str = "The table") -> None:
    import pandas as pd

    empty = pd.DataFrame(columns=list(dict.fromkeys(columns)))
    for name in names:
        column_of(empty, name, table)


def _images_of(objects: "pd.DataFrame") -> "pd.DataFrame":
    import pandas as pd
    import pyarrow.compute as pc

    labels = as_labels(objects.index)
    if (is_deep := depths_of(labels) > 1).any():
        raise ValueError(
            f"Rows such as {objects.index[is_deep][0]!r} were split more than once, as in a sweep, so their "
            "grouping is not clear. Pass the table to count for as well, as in Aggregate()(objects, images)."
        )
    heads = pc.list_element(pc.split_pattern(labels, INDEX_SEPARATOR, max_splits=1), 0)
    return pd.DataFrame(index=as_index(heads.unique()))


def _parents(objects: "pd.DataFrame", images: "pd.DataFrame") -> Positions:
    """The position of each object's image, or -1."""
    ours, theirs = as_labels(objects.index), as_labels(images.index)
    if (
        len(split := theirs.filter(depths_of(theirs) > 0))
        and ((find(split, ours) < 0) & (positions_in(split, ours) >= 0)).any()
    ):
        raise ValueError("Aggregate takes the objects first and their images second. Swap the two tables.")
    return positions_in(ours, theirs)


def _groups(table: "pd.DataFrame", by: list[str]) -> tuple["pd.DataFrame", Positions]:
    """One row for each distinct key, in the order of their first rows, and the group of each row of the table."""
    import numpy as np
    import pandas as pd

    # Spellings are compared only among the keys that differ as they are written.
    distinct, written = distinct_rows(table, by)
    keys = list(zip(*(comparable(name, values_of(distinct[name])) for name in by), strict=True))
    numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
    members = np.array([numbers[key] for key in keys], int)
    labels = [as_label("/".join("(empty)" if value is None else str(value) for value in key)) for key in numbers]
    # An index with a name is not taken for the labels of an input.
    index = pd.Index(labels, dtype="str", name=by[0])
    return distinct.loc[~pd.Index(members).duplicated()].set_axis(index), members[written]


def _groups_across(
    objects: "pd.DataFrame", images: "pd.DataFrame", parents: Positions, by: list[str]
) -> tuple["pd.DataFrame", Positions]:
    """Group by columns of either table. Where all are the images', a group with no object is kept."""
    import pandas as pd

    for name in (name for name in by if name in images.columns and name in objects.columns):
        own, inherited = objects[name], images[name].iloc[parents]
        if not own.array.equals(inherited.array) and values_of(own) != values_of(inherited):
            raise ValueError(
                f"The objects and their images both have a column '{name}', with different values. Say which to group "
                f"by, by renaming one with SelectColumns()(table, rename={{{name!r}: ...}})."
            )
    if all(name in images.columns for name in by):
        groups, of_image = _groups(images, by)
        return groups.assign(image_count=_sizes(of_image, groups)), of_image[parents]
    keys = {name: images[name].array[parents] if name in images.columns else objects[name].array for name in by}
    groups, members = _groups(pd.DataFrame(keys), by)
    of_image = pd.unique(members * len(images) + parents) // max(len(images), 1)
    return groups.assign(image_count=_sizes(of_image, groups)), members


def _sizes(members: Positions, groups: "pd.DataFrame") -> Any:
    import numpy as np

    return np.bincount(members, minlength=len(groups))


def _summarised(
    groups: "pd.DataFrame", members: Positions, objects: "pd.DataFrame", table: LazyTable, arguments: Arguments
) -> "pd.DataFrame":
    """Add to each row of `groups` the summary of the rows of `table` whose entry in `members` is its position.

    `objects` has the columns of that table that may hold units.
    """
    import pandas as pd

    every, summary = pd.RangeIndex(len(groups)), {"count": pd.Series(_sizes(members, groups))}
    measurements, rows = _measurements(table, arguments), max(len(members), 1)
    at_once = min(_MOST_AT_ONCE, max(_FEW_VALUES, rows * len(measurements) // 2))
    for names in batched(measurements, max(1, at_once // rows)):
        summary |= _statistics(table.to_frame(names), members, every, names_in(arguments.statistics))
    units = unit_columns(objects) or [name for name in ["unit"] if name in objects.columns]
    for name in (name for name in units if name not in names_in(arguments.by)):
        _check_one_unit(objects[name])
        stated = objects[name].notna().to_numpy().nonzero()[0]
        firsts = stated[~pd.Index(members[stated]).duplicated()]
        summary[name] = pd.Series(objects[name].array[firsts], members[firsts]).reindex(every)
    # The images may have a count or a unit of their own, such as that of a dose.
    clashes = {name: free_name(name, {*groups.columns, *summary}) for name in summary if name in groups.columns}
    return pd.concat([groups.rename(columns=clashes), pd.DataFrame(summary).set_axis(groups.index)], axis="columns")


def _statistics(
    values: "pd.DataFrame", members: Positions, every: "pd.RangeIndex", statistics: list[str]
) -> dict[str, "pd.Series[float]"]:
    grouped = values.astype(float).groupby(members)
    # No object sums to 0, but objects whose values are all missing have no sum.
    return {
        f"{name}_{statistic}": grouped[name].sum(min_count=1).reindex(every, fill_value=0)
        if statistic == "sum"
        else grouped[name].agg(statistic).reindex(every)
        for name in values.columns
        for statistic in statistics
    }


def _measurements(objects: LazyTable, arguments: Arguments) -> list[str]:
    numeric = [name for name, dtype in objects.dtypes.items() if dtype.kind in "iufb"]
    if arguments.columns is None:
        return [name for name in numeric if not re.fullmatch(_PLACES, name) and name not in names_in(arguments.by)]
    _check_columns(objects.dtypes, names_in(arguments.columns), "The table of objects")
    for name in (name for name in names_in(arguments.columns) if name not in numeric):
        if len(held := objects.to_frame([name])[name].dropna()):
            raise ValueError(f"'{name}' must hold numbers to be summarised; got {listed(held)}.")
    return names_in(arguments.columns)


def _check_one_unit(units: "pd.Series[Any]") -> None:
    if len(firsts := units.dropna().drop_duplicates()) > 1:
        raise ValueError(
            f"The rows {listed(firsts.index)} have different units ({listed(firsts)}), and one column cannot hold "
            f"both. Give MeasureObjects a pixel_size, or add {units.name!r} to by= to summarise each by itself."
        )
