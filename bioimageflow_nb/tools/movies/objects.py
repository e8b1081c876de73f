"""Hand a step of each image the rows of that image's objects."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

from bioimageflow_nb.core import Arguments, GUIMeta, IdsOf, IOModel
from bioimageflow_nb.core.columns import values_of
from bioimageflow_nb.core.model import fields_of
from bioimageflow_nb.graph.errors import IndexAlignmentError
from bioimageflow_nb.graph.labels import as_index, as_labels, parents_of, positions_in
from bioimageflow_nb.graph.node import ColumnRef, Node
from bioimageflow_nb.graph.table_tool import DataFrameTool, LazyTable
from bioimageflow_nb.tools.tables.base import QuickTableTool, column_of, listed

if TYPE_CHECKING:
    import pandas as pd


class ListObjects(QuickTableTool):
    """For each image, its objects' `time`, `label` and `columns` as lists, in the column `objects`.

    Pass the objects and then, to keep the images that have none, the images. PaintLabels and ExportTracks add this
    step by themselves.
    """

    _groups_rows = True

    class Inputs(IOModel):
        columns: Annotated[list[str], GUIMeta("Columns", "Those to list, besides time and label.")]

    class Outputs(IOModel):
        objects: dict[str, Any]

    def merge_tables(self, tables: list[LazyTable], arguments: Arguments) -> "pd.DataFrame":
        import pandas as pd

        if len(tables) not in (1, 2):
            raise ValueError(f"ListObjects takes a table of objects, and optionally their images; got {len(tables)}.")
        known = pd.DataFrame(columns=list(tables[0].dtypes))
        if "track" in known and "label" not in known:
            raise ValueError(
                "The table has rows for tracks, and none for their objects. Give each object its track's columns "
                "first, as in JoinOnColumn()(tracks, summary, join_column='track')."
            )
        names = [*["time"] * ("time" in known), "label", *arguments.columns]
        objects = tables[0].to_frame([name for name in known.columns if name in names])
        images = tables[1].to_frame([]).index if len(tables) == 2 else pd.Index(movies_of(objects).categories)
        for name in names if len(objects) else ():
            column_of(known, name)
        owners = positions_in(as_labels(objects.index), as_labels(images))
        rows = pd.Series(owners).groupby(owners).indices
        # Lists without values do not tell their type.
        kinds = {name: objects[name].dtype.kind if name in objects else "i" for name in arguments.columns}
        lists = (
            {name: values_of(objects[name].iloc[rows[at]]) if at in rows else [] for name in names}
            for at in range(len(images))
        )
        return pd.DataFrame({"objects": [{"lists": each, "kinds": kinds} for each in lists]}, images)


def as_table(objects: dict[str, Any]) -> "pd.DataFrame":
    """One value of the column `objects` as a table again. The objects of a still are at the time 0."""
    import numpy as np
    import pandas as pd

    lists, types = objects["lists"], {"b": "boolean", "i": "Int64", "u": "UInt64", "f": "Float64"}
    times = [time or 0 for time in lists.get("time", [0] * len(lists["label"]))]
    columns = {name: pd.Series(lists[name], dtype=types.get(kind, object)) for name, kind in objects["kinds"].items()}
    return pd.DataFrame(columns | {"time": np.array(times, int), "label": np.array(lists["label"], np.uint64)})


def movies_of(objects: "pd.DataFrame") -> "pd.Categorical[Any]":
    """The row of the image that each object is from."""
    import pandas as pd

    parents = parents_of(as_labels(objects.index))
    if parents.null_count:
        raise ValueError(
            f"Rows such as {listed(objects.index[:2])} are no objects of an image. Pass the table of TrackObjects, or "
            "one that Collect or FilterRows has made of it."
        )
    return pd.Categorical.from_codes(parents.indices.to_numpy(), as_index(parents.dictionary))


def objects_for(labels: Any, table: Node, columns: list[str], name: str | None) -> ColumnRef:
    """Add the step that lists these columns for each row of `labels`."""
    for column in columns:
        table[column]  # Raises for one that it is known to lack.
    if isinstance(labels, ColumnRef):
        _check_ids(labels, table)
    images = [labels.node] if isinstance(labels, ColumnRef) else []
    return ListObjects()(table, *images, columns=columns, name=name and f"{name}_objects")["objects"]


def column_for(inputs: dict[str, Any], parameter: str, example: str) -> dict[str, Any]:
    """A tool's inputs, with a step that lists the column given as `parameter` for each row of their `labels`."""
    if isinstance(given := inputs.get(parameter), Node):
        raise TypeError(f"Pick the column, as in {parameter}={given.name}[{example!r}].")
    if not isinstance(given, ColumnRef) or isinstance(given.node.tool, ListObjects):
        return inputs
    return inputs | {parameter: objects_for(inputs.get("labels"), given.node, [given.column], inputs.get("name"))}


def _check_ids(labels: ColumnRef, table: Node) -> None:
    measured = [kin for column in _measured(table) for kin in _kin(column)]
    if measured and not any(kin in measured for kin in _kin(labels)):
        raise IndexAlignmentError(
            f"The objects of '{table.name}' are those of {measured[0]!r}, and equal ids in {labels!r} need not mean "
            f"the same objects. Pass labels={measured[0]!r}. If they do, pass a table that has measured them too, as "
            f"Collect()({table.name}, MeasureObjects()(labels={labels!r}))."
        )


def _measured(table: Node) -> Iterator[ColumnRef]:
    """The label images that the rows of a table are declared to be the objects of."""
    if isinstance(table.tool, DataFrameTool):
        for each in table.tables:
            yield from _measured(each)
    else:
        yield from _ids_of(ColumnRef(table, "label"))


def _kin(labels: ColumnRef) -> Iterator[ColumnRef]:
    """A column of label images, and all whose ids it has."""
    yield labels
    for before in _ids_of(labels):
        yield from _kin(before)


def _ids_of(column: ColumnRef) -> list[ColumnRef]:
    outputs = getattr(column.node.tool, "Outputs", None)
    field = fields_of(outputs).get(column.column) if outputs else None
    declared = field._metadata(IdsOf) if field else None
    return [column.node.bindings[declared.input]] if declared and declared.input in column.node.bindings else []
