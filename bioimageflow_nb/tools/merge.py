"""Make one table of several."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal

from bioimageflow_nb.core import Arguments, GUIMeta, IOModel
from bioimageflow_nb.graph.alignment import exploded
from bioimageflow_nb.graph.schema import Passthrough, Schema, column_schema
from bioimageflow_nb.graph.table_tool import free_name
from bioimageflow_nb.tools.table_base import QuickTableTool, column_of, listed

if TYPE_CHECKING:
    import pandas as pd

type Schemas = Sequence[Schema | None]
type Parameters = dict[str, Any] | None
_SUFFIXES = ("_left", "_right")


class InnerJoin(QuickTableTool):
    """Put side by side the rows that descend from the same row. An image's columns repeat for each of its objects.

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
        return _joined_schema(upstream_schemas, (inputs or {}).get("suffixes", _SUFFIXES), None)

    def merge_dataframes(self, dfs: list["pd.DataFrame"], arguments: Arguments) -> "pd.DataFrame":
        result = _first(dfs, self)
        for number, right in enumerate(dfs[1:], 2):
            rows = [(left_row, right_row) for left_row in range(len(result)) for right_row in range(len(right))]
            result = _paired(result, right, rows, _suffixes_of(number, arguments.suffixes, None), None)
        return result.set_axis(exploded(list(map(str, result.index))))


class JoinOnColumn(QuickTableTool):
    """Pair the rows that have the same value in one column, and warn of values that find no partner.

    A left row with one partner keeps its label, and one with several is split. An empty value matches nothing.
    """

    class Inputs(IOModel):
        join_column: Annotated[str, GUIMeta("Column")]
        how: Annotated[
            Literal["inner", "left", "right", "outer"], GUIMeta(description="Whose rows to keep without a partner.")
        ] = "inner"
        suffixes: Annotated[tuple[str, str], GUIMeta(description="For other names that two tables share.")] = _SUFFIXES

    @classmethod
    def resolve_merge_schema(cls, upstream_schemas: Schemas, inputs: Parameters = None) -> Schema | None:
        key = (inputs or {}).get("join_column")
        return key and _joined_schema(upstream_schemas, (inputs or {}).get("suffixes", _SUFFIXES), key)

    def merge_dataframes(self, dfs: list["pd.DataFrame"], arguments: Arguments) -> "pd.DataFrame":
        result, key = _first(dfs, self), arguments.join_column
        for number, right in enumerate(dfs[1:], 2):
            keys = _keys(column_of(result, key, "The left table")), _keys(column_of(right, key, f"Table {number}"))
            _check_key_types(key, *keys)
            result = _paired(result, right, self._pairs(*keys, arguments), arguments.suffixes, key)
        return result.set_axis(exploded(list(map(str, result.index))))

    def _pairs(self, left: list[Any], right: list[Any], arguments: Arguments) -> list[tuple[int, int]]:
        """The positions of each pair, with -1 for a missing partner."""
        partners: dict[Any, list[int]] = {}
        for position, value in enumerate(right):
            if value is not None:
                partners.setdefault(value, []).append(position)
        left_keys = set(left) - {None}
        lone_left = [value for value in left if value not in partners]
        lone_right = [position for position, value in enumerate(right) if value not in left_keys]
        keeps_left, keeps_right = arguments.how in ("left", "outer"), arguments.how in ("right", "outer")
        self._report(lone_left, "left", keeps_left, arguments.join_column)
        # In a left join the right table is a lookup, whose unused rows are no news.
        if arguments.how != "left":
            self._report([right[position] for position in lone_right], "right", keeps_right, arguments.join_column)
        pairs = [(row, other) for row, value in enumerate(left) for other in partners.get(value, [-1] * keeps_left)]
        return pairs + [(-1, position) for position in lone_right if keeps_right]

    def _report(self, values: list[Any], side: str, are_kept: bool, key: str) -> None:
        if values:
            fate = "kept with empty values" if are_kept else "left out"
            self.warn(
                f"Rows of the {side} table with no partner in '{key}' are {fate} ({len(values)}): {listed(values)}."
            )


class Concat(QuickTableTool):
    """Stack tables. Each row's label is prefixed with its table's position, as in `1/a.png`."""

    @classmethod
    def resolve_merge_schema(cls, upstream_schemas: Schemas, inputs: Parameters = None) -> Schema | None:
        columns: Schema = {}
        for schema in upstream_schemas:
            if schema is None:
                return None
            for name, entry in schema.items():
                first = columns.setdefault(name, entry)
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
        return pd.concat([df.set_axis([f"{number}/{label}" for label in df.index]) for number, df in enumerate(dfs)])


def _first(dfs: list["pd.DataFrame"], tool: QuickTableTool) -> "pd.DataFrame":
    if not dfs:
        raise ValueError(f"{type(tool).__name__} needs tables to join. Pass their nodes by position.")
    return dfs[0]


def _suffixes_of(number: int, suffixes: Sequence[str], key: str | None) -> Sequence[str]:
    return suffixes if number == 2 or key else ("", f"_{number}")


def _renamed(
    left: Sequence[str], right: Sequence[str], suffixes: Sequence[str], key: str | None
) -> list[dict[str, str]]:
    shared = (set(left) & set(right)) - {key}
    taken = {*left, *right} - shared
    sides = []
    for names, suffix in zip((left, [name for name in right if name != key]), suffixes, strict=True):
        sides.append({name: name for name in names})
        for name in (name for name in names if name in shared):
            sides[-1][name] = free_name(name + suffix, taken) if name + suffix in taken else name + suffix
            taken.add(sides[-1][name])
    return sides


def _joined_schema(schemas: Schemas, suffixes: Sequence[str], key: str | None) -> Schema | None:
    result = schemas[0] if schemas else None
    for number, right in enumerate(schemas[1:], 2):
        if result is None or right is None:
            return None
        sides = _renamed(list(result), list(right), _suffixes_of(number, suffixes, key), key)
        result = {
            new: side[old] for side, names in zip((result, right), sides, strict=True) for old, new in names.items()
        }
    return result


def _paired(
    left: "pd.DataFrame", right: "pd.DataFrame", rows: list[tuple[int, int]], suffixes: Sequence[str], key: str | None
) -> "pd.DataFrame":
    import pandas as pd

    left_rows, right_rows = (
        side.reset_index(drop=True).reindex([pair[n] for pair in rows]).reset_index(drop=True)
        for n, side in enumerate((left, right))
    )
    if key is not None and any(row < 0 for row, _ in rows):
        left_rows[key] = pd.concat([left[key], right[key]]).array[
            [row if row >= 0 else len(left) + other for row, other in rows]
        ]
    sides = _renamed(list(left.columns), list(right.columns), suffixes, key)
    columns = {
        new: side[old] for side, names in zip((left_rows, right_rows), sides, strict=True) for old, new in names.items()
    }
    left_labels, right_labels = left.index.tolist(), right.index.tolist()
    labels = [left_labels[row] if row >= 0 else f"right/{right_labels[other]}" for row, other in rows]
    return pd.DataFrame(columns, index=range(len(rows))).set_axis(pd.Index(labels, dtype=object))


def _keys(column: "pd.Series[Any]") -> list[Any]:
    return column.astype(object).where(column.notna(), None).tolist()


def _check_key_types(key: str, left: list[Any], right: list[Any]) -> None:
    def examples(values: list[Any]) -> dict[str, Any]:
        return {
            "numbers" if type(each) in (int, float) else type(each).__name__: each
            for each in values
            if each is not None
        }

    ours, theirs = examples(left), examples(right)
    if ours and theirs and ours.keys() != theirs.keys():
        raise TypeError(
            f"'{key}' holds values of different types in the two tables, such as {listed(ours.values())} and "
            f"{listed(theirs.values())}, which never match. Convert one of the columns first."
        )
