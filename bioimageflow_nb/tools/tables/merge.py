"""Make one table of several."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Annotated, Any, Literal

from bioimageflow_nb.core import Arguments, GUIMeta, IOModel, parent_index
from bioimageflow_nb.core.columns import values_of
from bioimageflow_nb.graph.alignment import exploded, object_row
from bioimageflow_nb.graph.labels import are_distinct, as_labels, parents_of
from bioimageflow_nb.graph.schema import Passthrough, Schema, column_schema
from bioimageflow_nb.graph.table_tool import free_name
from bioimageflow_nb.tools.tables.base import (
    TRACK_IDS,
    Parameters,
    QuickTableTool,
    Schemas,
    column_of,
    distinct_rows,
    listed,
    names_in,
    unit_columns,
)
from bioimageflow_nb.tools.tables.wells import comparable

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

_SUFFIXES = ("_left", "_right")


class InnerJoin(QuickTableTool):
    """Put side by side the rows that descend from the same row. An image's columns repeat for each of its objects.

    Objects of one segmentation pair by image, time and label, and those of two are an error.
    A name that two tables share stays once if the values are equal. Otherwise the later one gets `_1`, `_2`...
    """

    class Outputs(Passthrough):
        pass


class Collect(InnerJoin):
    """Gather the columns of several nodes of one pipeline in one table, as `InnerJoin` does."""


class CrossJoin(QuickTableTool):
    """Pair every row of each table with every row of the next. The first table varies slowest, and keeps its labels."""

    class Inputs(IOModel):
        suffixes: Annotated[tuple[str, str], GUIMeta(description="For names that the first two share.")] = _SUFFIXES

    @classmethod
    def resolve_merge_schema(cls, upstream_schemas: Schemas, inputs: Parameters = None) -> Schema | None:
        return _joined_schema(upstream_schemas, (inputs or {}).get("suffixes", _SUFFIXES), [])

    def merge_dataframes(self, dfs: list["pd.DataFrame"], arguments: Arguments) -> "pd.DataFrame":
        import numpy as np

        result = _first(dfs, self)
        for number, right in enumerate(dfs[1:], 2):
            left_rows, right_rows = np.indices((len(result), len(right))).reshape(2, -1)
            suffixes = _suffixes_of(number, arguments.suffixes, [])
            result = _side_by_side(result.iloc[left_rows], right.iloc[right_rows], suffixes, [])
        return _with_distinct_labels(result)


class JoinOnColumn(QuickTableTool):
    """Pair the rows that have the same value in a column, or in several, and warn of values that find no partner.

    A left row with one partner keeps its label, and one with several is split. An empty value matches nothing. In a
    column named `well`, `A1` matches `A01`. Two tables of objects that are joined on `label` pair within each image
    and time point, and tables of tracks that are joined on `track` or `lineage` within each movie.

    A value that repeats in both tables, as a well does on several plates, is an error unless `all_pairs` is set. So is
    a join of `1` with `"1"`. An accented letter matches however it is encoded.
    """

    class Inputs(IOModel):
        join_column: Annotated[str | list[str], GUIMeta("Column")]
        how: Annotated[
            Literal["inner", "left", "right", "outer"], GUIMeta(description="Whose rows to keep without a partner.")
        ] = "inner"
        suffixes: Annotated[tuple[str, str], GUIMeta(description="For other names that two tables share.")] = _SUFFIXES
        all_pairs: Annotated[
            bool, GUIMeta("All pairs", "Where a value repeats in both tables, pair each of its rows with each.")
        ] = False

    @classmethod
    def resolve_merge_schema(cls, upstream_schemas: Schemas, inputs: Parameters = None) -> Schema | None:
        keys = names_in((inputs or {}).get("join_column"))
        return _joined_schema(upstream_schemas, (inputs or {}).get("suffixes", _SUFFIXES), keys) if keys else None

    @classmethod
    def _origin_of(cls, label: str) -> tuple[int, str]:
        lone = re.fullmatch(r"\(table (\d+)\)/(.*)", label)
        return (int(lone[1]) - 1, lone[2]) if lone else (0, label)

    def merge_dataframes(self, dfs: list["pd.DataFrame"], arguments: Arguments) -> "pd.DataFrame":
        import numpy as np
        import pandas as pd

        result, keys = _first(dfs, self), names_in(arguments.join_column)
        if not keys:
            raise ValueError("join_column names no column. To pair every row with every other, use CrossJoin.")
        for number, right in enumerate(dfs[1:], 2):
            left_rows, right_rows, lone = self._pairs(*_keys_of(result, right, keys, number), arguments)
            left = result.iloc[left_rows]
            if lone:
                added = right[keys].iloc[lone].rename(index=f"(table {number})/{{}}".format)
                left = pd.concat([_nullable(left, keys), added])
                right_rows = np.append(right_rows, lone)
            result = _side_by_side(left, _take(right, right_rows), arguments.suffixes, keys)
        return _with_distinct_labels(result)

    def _pairs(
        self, left: list[Any], codes: "np.ndarray", right: list[Any], arguments: Arguments
    ) -> tuple["np.ndarray", "np.ndarray", list[int]]:
        """The left and right position of each pair, -1 where there is no partner, and the lone right rows to keep.

        `right` has the key of each row. The left table may list millions of objects, whose keys are `left[codes]`.
        """
        import numpy as np

        partners: dict[Any, list[int]] = {}
        for position, key in enumerate(right):
            if _is_whole(key):
                partners.setdefault(key, []).append(position)
        matched = partners.keys() & set(left)
        lone_right = [position for position, key in enumerate(right) if key not in matched]
        keeps_left, keeps_right = arguments.how in ("left", "outer"), arguments.how in ("right", "outer")
        uses = Counter[Any]()
        for key, rows in zip(left, np.bincount(codes, minlength=len(left)).tolist(), strict=True):
            uses[key] += rows
        self._report({key: rows for key, rows in uses.items() if key not in matched}, "left", keeps_left, arguments)
        # In a left join the right table is a lookup, whose unused rows are no news.
        if arguments.how != "left":
            self._report(Counter(right[position] for position in lone_right), "right", keeps_right, arguments)
        if not arguments.all_pairs:
            _refuse_repeats(uses, partners, arguments.join_column)
        found = [partners.get(key, [-1] if keeps_left else []) for key in left]
        sizes = np.array(list(map(len, found)), int)
        left_rows = np.repeat(np.arange(len(codes)), sizes[codes])
        # From a pair's own position to that of its partner in `found`, laid end to end.
        shifts = (sizes.cumsum() - sizes)[codes] - (sizes[codes].cumsum() - sizes[codes])
        right_rows = np.array(list(chain(*found)), int)[np.arange(len(left_rows)) + shifts[left_rows]]
        return left_rows, right_rows, lone_right if keeps_right else []

    def _report(self, keys: dict[Any, int], side: str, are_kept: bool, arguments: Arguments) -> None:
        if keys:
            fate = "kept with empty values" if are_kept else "left out"
            self.warn(
                f"Rows of the {side} table with no partner in {arguments.join_column!r} are {fate} "
                f"({sum(keys.values())}): {_listed_keys(keys)}."
            )


class Concat(QuickTableTool):
    """Stack tables. Each row's label is prefixed with its table's position, as in `1/a.png`.

    Numbers beneath text, pixels beneath µm and areas beneath volumes are errors.
    """

    @classmethod
    def resolve_merge_schema(cls, upstream_schemas: Schemas, inputs: Parameters = None) -> Schema | None:
        columns: Schema = {}
        for schema in upstream_schemas:
            if schema is None:
                return None
            for name, entry in schema.items():
                columns.setdefault(name, entry)
                first = columns[name]
                if (first["type"], first["image_spec"]) != (entry["type"], entry["image_spec"]):
                    columns[name] = column_schema(entry["type"] if first["type"] == entry["type"] else "any")
        return columns

    @classmethod
    def _origin_of(cls, label: str) -> tuple[int, str]:
        position, _, original = label.partition("/")
        return int(position), original

    def merge_dataframes(self, dfs: list["pd.DataFrame"], arguments: Arguments) -> "pd.DataFrame":
        import pandas as pd

        _first(dfs, self)
        _check_one_unit(dfs)
        for name in _numbers_beside_text(dfs):
            raise TypeError(
                f"'{name}' holds numbers in one table and text in another, and 1 never equals '1'. Give both one type: "
                f"a table from a file is read as text with text_columns=[{name!r}]."
            )
        in_all = [name for name in dfs[0].columns if all(name in df.columns for df in dfs)]
        labels = [f"{number}/" + df.index.astype("str") for number, df in enumerate(dfs)]
        return pd.concat(_nullable(df, in_all).set_axis(own) for df, own in zip(dfs, labels, strict=True))


def _check_one_unit(dfs: list["pd.DataFrame"]) -> None:
    """Pixels never go beneath µm, nor areas beneath volumes."""
    found: dict[str, dict[str, int]] = {}
    for number, df in enumerate(dfs, 1):
        for name in unit_columns(df):
            found.setdefault(name, {}).update(dict.fromkeys(df[name].dropna().unique(), number))
        if len(df) and {"area", "centroid_y"} <= set(df.columns):
            found.setdefault("area", {})["3D" if "centroid_z" in df.columns else "2D"] = number
    for kinds in (kinds for kinds in found.values() if len(kinds) > 1):
        raise ValueError(
            f"One column has one unit, but {' and '.join(f'table {at} is in {kind}' for kind, at in kinds.items())}. "
            "Give each MeasureObjects a pixel_size, or keep the tables apart."
        )


def _numbers_beside_text(dfs: list["pd.DataFrame"]) -> list[str]:
    filled = [df.dropna(axis="columns", how="all") for df in dfs]
    texts = {name for df in filled for name in df if df[name].dtype == "str"}
    return sorted({str(name) for df in filled for name in df if name in texts and df[name].dtype.kind in "iuf"})


def _first(dfs: list["pd.DataFrame"], tool: QuickTableTool) -> "pd.DataFrame":
    if not dfs:
        raise ValueError(f"{type(tool).__name__} needs tables to join. Pass their nodes by position.")
    return dfs[0]


def _with_distinct_labels(df: "pd.DataFrame") -> "pd.DataFrame":
    labels = df.index.astype("str").rename(None)
    return df.set_axis(labels if are_distinct(as_labels(labels)) else exploded(labels.tolist()))


def _suffixes_of(number: int, suffixes: Sequence[str], keys: list[str]) -> Sequence[str]:
    return suffixes if number == 2 or keys else ("", f"_{number}")


def _renamed(left: list[str], right: list[str], suffixes: Sequence[str], keys: list[str]) -> list[dict[str, str]]:
    """The new name of each column of two tables. The keys are taken from the left one."""
    shared = (set(left) & set(right)) - set(keys)
    taken = {*left, *right} - shared
    sides = []
    for names, suffix in zip((left, [name for name in right if name not in keys]), suffixes, strict=True):
        sides.append({name: name for name in names})
        for name in (name for name in names if name in shared):
            sides[-1][name] = free_name(name + suffix, taken) if name + suffix in taken else name + suffix
            taken.add(sides[-1][name])
    return sides


def _joined_schema(schemas: Schemas, suffixes: Sequence[str], keys: list[str]) -> Schema | None:
    result = schemas[0] if schemas else None
    for number, right in enumerate(schemas[1:], 2):
        if result is None or right is None:
            return None
        ours, theirs = _renamed(list(result), list(right), _suffixes_of(number, suffixes, keys), keys)
        result = {new: result[old] for old, new in ours.items()} | {new: right[old] for old, new in theirs.items()}
    return result


def _side_by_side(
    left: "pd.DataFrame", right: "pd.DataFrame", suffixes: Sequence[str], keys: list[str]
) -> "pd.DataFrame":
    """The columns of two tables of one length, under the labels of the first."""
    import pandas as pd

    ours, theirs = _renamed(list(left.columns), list(right.columns), suffixes, keys)
    added = right[list(theirs)].rename(columns=theirs).set_axis(left.index)
    return pd.concat([left.rename(columns=ours), added], axis="columns")


def _take(df: "pd.DataFrame", rows: "np.ndarray") -> "pd.DataFrame":
    """The rows at these positions, with an empty row for -1."""
    return (_nullable(df, []) if -1 in rows else df).reset_index(drop=True).reindex(rows)


def _nullable(df: "pd.DataFrame", but: list[str]) -> "pd.DataFrame":
    """Make room for empty values, which would otherwise turn whole numbers into rounded floats."""
    kinds = {"i": "Int64", "u": "UInt64", "b": "boolean"}
    return df.astype(
        {name: kinds[df[name].dtype.kind] for name in df if df[name].dtype.kind in kinds and name not in but}
    )


def _keys_of(
    left: "pd.DataFrame", right: "pd.DataFrame", names: list[str], number: int
) -> tuple[list[Any], "np.ndarray", list[Any]]:
    """The left table's distinct tuples of values in the named columns, which each row has, and the right one's."""
    import numpy as np

    for name in names:
        column_of(left, name, "The left table")
    distinct, codes = distinct_rows(left, names)
    ours = [comparable(name, values_of(distinct[name])) for name in names]
    theirs = [comparable(name, values_of(column_of(right, name, f"Table {number}"))) for name in names]
    for both in zip(names, ours, theirs, strict=True):
        _check_key_types(*both)
    if "label" in names and set(names) <= {"label", "time"} and _lists_objects(left) and _lists_objects(right):
        # Ids start again in each image and time point. Two single images are meant to pair, whatever their names.
        first = parent_index(left.index[0]) if len(left) else ""
        is_single = all(df.index.map(parent_index).nunique() == 1 for df in (left, right))
        rows = [first + row.removeprefix(parent_index(row)) for row in right.index] if is_single else list(right.index)
        ours, codes, theirs = [list(left.index)], np.arange(len(left)), [rows]
    elif not set(names).isdisjoint(TRACK_IDS) and (movies := _shared_movies(left, right)):
        distinct, codes = distinct_rows(left[names].assign(**{"::": movies[0]}), [*names, "::"])
        ours = [*(comparable(name, values_of(distinct[name])) for name in names), distinct["::"].tolist()]
        theirs.append(movies[1])
    return list(zip(*ours, strict=True)), codes, list(zip(*theirs, strict=True))


def _shared_movies(left: "pd.DataFrame", right: "pd.DataFrame") -> list[list[str]]:
    """The movie of each row of both tables, if they are tracks of the same movies."""
    if "parent_track" not in {*left.columns, *right.columns}:
        return []
    parents = [parents_of(as_labels(df.index)).to_pylist() for df in (left, right)]
    split, movies = {*parents[0], *parents[1]}, []
    for df, own in zip((left, right), parents, strict=True):
        if not any(own) and not split.issuperset(df.index):
            return []
        # A movie's only track has the movie's own label.
        movies.append([row if row in split else parent or row for row, parent in zip(df.index, own, strict=True)])
    return [] if set(movies[0]).isdisjoint(movies[1]) else movies


def _lists_objects(df: "pd.DataFrame") -> bool:
    """Whether each row is named after its `label`."""
    times = values_of(df["time"]) if "time" in df.columns else [None] * len(df)
    return all(
        type(label) is int and row in (object_row(parent_index(row), label), object_row(parent_index(row), label, time))
        for row, label, time in zip(df.index, values_of(df["label"]), times, strict=True)
    )


def _refuse_repeats(left: dict[Any, int], partners: dict[Any, list[int]], join_column: object) -> None:
    if keys := [key for key, count in left.items() if count > 1 and len(partners.get(key, ())) > 1]:
        raise ValueError(
            f"Both tables have several rows with the same {join_column!r}: {_listed_keys(keys)}. If another column "
            "tells them apart, such as the plate, add it to join_column. To pair each with each, pass all_pairs=True."
        )


def _listed_keys(keys: Iterable[Any]) -> str:
    return listed(key if len(key) > 1 else key[0] for key in keys)


def _is_whole(key: tuple[Any, ...]) -> bool:
    return all(value is not None for value in key)


def _check_key_types(name: str, left: list[Any], right: list[Any]) -> None:
    ours, theirs = (
        {float if type(value) is int else type(value): value for value in side if value is not None}
        for side in (left, right)
    )
    if ours and theirs and ours.keys() != theirs.keys():
        raise TypeError(
            f"'{name}' holds values of different types in the two tables, such as {listed(ours.values())} and "
            f"{listed(theirs.values())}, which never match. Give both one type: a table from a file is read as text "
            f"with text_columns=[{name!r}]."
        )
