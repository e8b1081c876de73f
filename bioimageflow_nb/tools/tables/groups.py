"""Gather many rows into one."""

from typing import TYPE_CHECKING, Annotated, Any

from bioimageflow_nb.core import Arguments, GUIMeta, IOModel
from bioimageflow_nb.core.columns import values_of
from bioimageflow_nb.graph.alignment import ALL_ROWS
from bioimageflow_nb.graph.schema import Schema, column_schema
from bioimageflow_nb.graph.table_tool import GroupingTool, merged_schema
from bioimageflow_nb.tools.tables.base import Parameters, QuickTableTool, Schemas, as_label, column_of, listed, names_in
from bioimageflow_nb.tools.tables.wells import comparable

if TYPE_CHECKING:
    import pandas as pd


class GroupRows(QuickTableTool, GroupingTool):
    """One row for each value of `by`, whose other columns become lists. Without `by`, one row for the whole table.

    What is computed from a group lines up with each of its rows downstream, as a plate's flat field does with its
    sites. What is computed from a whole table lines up with every row of any table.
    """

    class Inputs(IOModel):
        by: Annotated[str | list[str] | None, GUIMeta("Group by", "Columns such as plate.")] = None
        order: Annotated[
            str | list[str] | None, GUIMeta("Order by", "Columns that sort each list, with t2 before t10.")
        ] = None

    @classmethod
    def resolve_merge_schema(cls, upstream_schemas: Schemas, inputs: Parameters = None) -> Schema | None:
        merged, by = merged_schema(upstream_schemas), names_in((inputs or {}).get("by"))
        if merged is None:
            return None
        lists = {name: column_schema("list") | {"items": entry} for name, entry in merged.items() if name not in by}
        return {name: merged.get(name, column_schema()) for name in by} | lists

    def group_columns(self, arguments: Arguments) -> list[str]:
        return names_in(arguments.by)

    def members(self, df: "pd.DataFrame", arguments: Arguments) -> dict[str, list[str]]:
        labels = df.index.tolist()
        return {
            group: [labels[row] for row in rows] for group, rows in rows_by_group(df, names_in(arguments.by)).items()
        }

    def transform(self, df: "pd.DataFrame", arguments: Arguments) -> "pd.DataFrame":
        import pandas as pd
        from natsort import natsort_keygen, ns

        if df.columns.empty:
            raise ValueError("GroupRows needs a table with columns. Pass its node by position: GroupRows()(sites).")
        by = names_in(arguments.by)
        groups = rows_by_group(df, by)
        if order := names_in(arguments.order):
            ranks = list(map(natsort_keygen(alg=ns.IGNORECASE), _keys(df, order, "place in its list")))
            groups = {group: sorted(rows, key=ranks.__getitem__) for group, rows in groups.items()}
        result = keys_of(df, by, groups)
        lists = {}
        for name in df.columns.drop(by):
            values = _plain_values(df[name])
            lists[name] = pd.Series([[values[row] for row in rows] for rows in groups.values()], result.index, object)
        return pd.concat([result, pd.DataFrame(lists, result.index)], axis="columns")


def rows_by_group(df: "pd.DataFrame", by: list[str]) -> dict[str, list[int]]:
    """The positions of each group's rows, by its label, in the order of their first rows."""
    if not by:
        return {ALL_ROWS: list(range(len(df)))}
    rows: dict[tuple[Any, ...], list[int]] = {}
    for row, key in enumerate(_keys(df, by, "group")):
        rows.setdefault(key, []).append(row)
    groups: dict[str, list[int]] = {}
    for key, members in rows.items():
        if (label := as_label("/".join(map(str, key)))) in groups:
            raise ValueError(
                f"The rows {listed(df.index[[groups[label][0], members[0]]])} differ in {listed(by)}, yet both groups "
                f"would be called {label!r}. Give each column one type, and keep '/' out of its values."
            )
        groups[label] = members
    return groups


def keys_of(df: "pd.DataFrame", by: list[str], groups: dict[str, list[int]]) -> "pd.DataFrame":
    """A row for each group, with its values of `by`."""
    import pandas as pd

    keys = df[by].iloc[[rows[0] for rows in groups.values()]] if by else pd.DataFrame(index=[0])
    return keys.set_axis(pd.Index(list(groups), dtype="str"))


def _keys(df: "pd.DataFrame", names: list[str], purpose: str) -> list[tuple[Any, ...]]:
    columns = [comparable(name, values_of(column_of(df, name))) for name in names]
    for name, values in zip(names, columns, strict=True):
        if empty := [label for label, value in zip(df.index, values, strict=True) if value is None]:
            raise ValueError(
                f"A row with no value in '{name}' has no {purpose}: {listed(empty)}. Give these rows a value, or "
                "leave them out with FilterRows."
            )
        if any(isinstance(value, list) for value in values):
            raise ValueError(f"'{name}' holds lists. To group by it later, add it to by= in the first GroupRows.")
    return list(zip(*columns, strict=True))


def _plain_values(column: "pd.Series[Any]") -> list[Any]:
    """A number that is missing stays NaN, so that its list is still one of floats."""
    return column.tolist() if column.dtype == float else values_of(column)
