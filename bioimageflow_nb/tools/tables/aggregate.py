"""Summarise objects by image, well or condition."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

from bioimageflow_nb.core import Arguments, GUIMeta, IOModel
from bioimageflow_nb.core.arguments import INDEX_SEPARATOR
from bioimageflow_nb.graph.alignment import position_of
from bioimageflow_nb.graph.table_tool import free_name
from bioimageflow_nb.tools.tables.base import (
    QuickTableTool,
    as_label,
    column_of,
    listed,
    names_in,
    unit_columns,
    values_of,
)
from bioimageflow_nb.tools.tables.wells import comparable

if TYPE_CHECKING:
    import pandas as pd

Statistic = Literal["mean", "median", "std", "sem", "min", "max", "sum"]
# These name or place an object, so their mean says nothing.
_PLACES = r"(label|time|time_s|centroid_[zyx]|bbox_m(in|ax)_[zyx])(_\d+|_left|_right)?"


class Aggregate(QuickTableTool):
    """Count and summarise rows, as `count` and columns such as `area_mean`: for each image, or for each value of `by`.

    Pass the objects and then, optionally, the images that they came from. With the images, one that has no object is
    kept with a count of 0, and `by` may name their columns, such as a well or a treatment. Rows per image keep the
    image's label and columns. Rows per group add `image_count`. Rows whose `unit` differs are an error.
    """

    _groups_rows = True

    class Inputs(IOModel):
        by: Annotated[str | list[str] | None, GUIMeta("Group by", "Columns such as well. By default, the image.")] = (
            None
        )
        columns: Annotated[str | list[str] | None, GUIMeta("Columns", "By default, every measurement.")] = None
        statistics: Annotated[Statistic | list[Statistic], GUIMeta("Statistics")] = "mean"

    def merge_dataframes(self, dfs: list["pd.DataFrame"], arguments: Arguments) -> "pd.DataFrame":
        if len(dfs) not in (1, 2):
            raise ValueError(f"Aggregate takes a table of objects, and optionally one of their images; got {len(dfs)}.")
        objects, by = dfs[0], names_in(arguments.by)
        if len(dfs) == 1 and by:
            groups, numbers = _groups(objects, by)
            return _summarised(groups, objects, numbers, arguments)
        images = dfs[1] if len(dfs) == 2 else _images_of(objects)
        objects, parents = _with_parents(objects, images)
        if by:
            return _summarised(*_groups_across(objects, images, parents, by), arguments)
        return _summarised(images, objects, parents, arguments)


def _images_of(objects: "pd.DataFrame") -> "pd.DataFrame":
    import pandas as pd

    if deep := next((label for label in objects.index if label.count(INDEX_SEPARATOR) > 1), None):
        raise ValueError(
            f"Rows such as {deep!r} were split more than once, as in a sweep, so their grouping is not clear. "
            "Pass the table to count for as well, as in Aggregate()(objects, images)."
        )
    return pd.DataFrame(index=list(dict.fromkeys(label.partition(INDEX_SEPARATOR)[0] for label in objects.index)))


def _with_parents(objects: "pd.DataFrame", images: "pd.DataFrame") -> tuple["pd.DataFrame", list[int]]:
    """The objects whose image is in the table, and that image's position."""
    if len(images) and _is_finer(images, objects):
        raise ValueError("Aggregate takes the objects first and their images second. Swap the two tables.")
    positions = {label: position for position, label in enumerate(images.index)}
    parents = [position_of(label, positions) for label in objects.index]
    return objects.loc[[each is not None for each in parents]], [each for each in parents if each is not None]


def _is_finer(table: "pd.DataFrame", other: "pd.DataFrame") -> bool:
    positions = dict.fromkeys(other.index, 0)
    return any(label not in positions and position_of(label, positions) is not None for label in table.index)


def _groups(table: "pd.DataFrame", by: list[str]) -> tuple["pd.DataFrame", list[int]]:
    """One row for each distinct key, in the order of their first rows, and the group of each row of the table."""
    import pandas as pd

    keys = list(zip(*(comparable(name, values_of(column_of(table, name))) for name in by), strict=True))
    numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
    members = [numbers[key] for key in keys]
    labels = [as_label("/".join("(empty)" if value is None else str(value) for value in key)) for key in numbers]
    # An index with a name is not taken for the labels of an input.
    index = pd.Index(labels, dtype="str", name=by[0])
    return table[by].loc[~pd.Index(members).duplicated()].set_axis(index), members


def _groups_across(
    objects: "pd.DataFrame", images: "pd.DataFrame", parents: list[int], by: list[str]
) -> tuple["pd.DataFrame", "pd.DataFrame", list[int]]:
    """Group by columns of either table. Where all are the images', a group with no object is kept."""
    import pandas as pd

    for name in (name for name in by if name in images.columns and name in objects.columns):
        if values_of(objects[name]) != values_of(images[name].iloc[parents]):
            raise ValueError(
                f"The objects and their images both have a column '{name}', with different values. Say which to group "
                f"by, by renaming one with SelectColumns()(table, rename={{{name!r}: ...}})."
            )
    if all(name in images.columns for name in by):
        groups, of_image = _groups(images, by)
        return groups.assign(image_count=_sizes(of_image, groups)), objects, [of_image[parent] for parent in parents]
    own = objects.drop(columns=images.columns, errors="ignore")
    groups, members = _groups(pd.concat([images.iloc[parents].set_axis(own.index), own], axis="columns"), by)
    of_image = [group for group, _ in set(zip(members, parents, strict=True))]
    return groups.assign(image_count=_sizes(of_image, groups)), objects, members


def _sizes(members: list[int], groups: "pd.DataFrame") -> Any:
    import numpy as np

    return np.bincount(np.array(members, int), minlength=len(groups))


def _summarised(
    groups: "pd.DataFrame", objects: "pd.DataFrame", members: list[int], arguments: Arguments
) -> "pd.DataFrame":
    """Add to each row of `groups` the summary of the objects whose entry in `members` is its position."""
    import pandas as pd

    numbers, every = pd.Index(members, dtype=int), pd.RangeIndex(len(groups))
    summary = {"count": pd.Series(_sizes(members, groups))}
    for name in _measurements(objects, arguments):
        grouped = objects[name].astype(float).groupby(numbers)
        for statistic in names_in(arguments.statistics):
            # No object sums to 0, but objects whose values are all missing have no sum.
            summary[f"{name}_{statistic}"] = (
                grouped.sum(min_count=1).reindex(every, fill_value=0)
                if statistic == "sum"
                else grouped.agg(statistic).reindex(every)
            )
    units = unit_columns(objects) or [name for name in ["unit"] if name in objects.columns]
    for name in (name for name in units if name not in names_in(arguments.by)):
        _check_one_unit(objects[name])
        summary[name] = objects[name].groupby(numbers).first().reindex(every)
    # The images may have a count or a unit of their own, such as that of a dose.
    clashes = {name: free_name(name, {*groups.columns, *summary}) for name in summary if name in groups.columns}
    return pd.concat([groups.rename(columns=clashes), pd.DataFrame(summary).set_axis(groups.index)], axis="columns")


def _measurements(objects: "pd.DataFrame", arguments: Arguments) -> list[str]:
    numeric = objects.columns[[dtype.kind in "iufb" for dtype in objects.dtypes]]
    if arguments.columns is None:
        return [name for name in numeric[~numeric.str.fullmatch(_PLACES)] if name not in names_in(arguments.by)]
    for name in names_in(arguments.columns):
        held = column_of(objects, name, "The table of objects").dropna()
        if name not in numeric and len(held):
            raise ValueError(f"'{name}' must hold numbers to be summarised; got {listed(held)}.")
    return names_in(arguments.columns)


def _check_one_unit(units: "pd.Series[Any]") -> None:
    if len(firsts := units.dropna().drop_duplicates()) > 1:
        raise ValueError(
            f"The rows {listed(firsts.index)} have different units ({listed(firsts)}), and one column cannot hold "
            f"both. Give MeasureObjects a pixel_size, or add {units.name!r} to by= to summarise each by itself."
        )
