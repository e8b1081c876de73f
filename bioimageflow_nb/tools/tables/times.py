"""Tell Aggregate which time points a movie has, since one without objects leaves no row."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

from bioimageflow_nb.core import Arguments, Category, GUIMeta, IOModel
from bioimageflow_nb.core.model import fields_of
from bioimageflow_nb.graph.node import Node
from bioimageflow_nb.graph.table_tool import DataFrameTool
from bioimageflow_nb.tools.fields import FileTool, ImageFile
from bioimageflow_nb.tools.tables.base import names_in
from bioimageflow_nb.tools.tables.columns import ColumnRegex, FilterRows, SelectColumns
from bioimageflow_nb.tools.tables.compartments import JoinCompartments
from bioimageflow_nb.tools.tables.merge import InnerJoin, JoinOnColumn

if TYPE_CHECKING:
    import pandas as pd

TIMES = ("time", "time_s")
_KEEP_ROWS = (ColumnRegex, FilterRows, InnerJoin, JoinCompartments, JoinOnColumn, SelectColumns)


class ListTimes(FileTool):
    """The time points of each movie, as lists of frames and of seconds. Aggregate adds this step by itself."""

    category = Category.UTILITIES

    class Inputs(IOModel):
        image: ImageFile
        other: Annotated[ImageFile | None, GUIMeta("Other image", "One on it, which may know the time step.")] = None

    class Outputs(IOModel):
        time_points: dict[str, Any]

    def process_row(self, arguments: Arguments) -> Outputs:
        from bioimageflow_nb.authoring import open_image, times_of

        sources = [open_image(path) for path in (arguments.image, arguments.other) if path is not None]
        count = dict(zip(sources[0].axes or "", sources[0].shape, strict=True)).get("T")
        points = list(map(times_of(*sources), [None] if count is None else range(count)))
        return self.Outputs(time_points={name: [point[name] for point in points] for name in TIMES})


def lists_times(table: Any) -> bool:
    return isinstance(table, Node) and isinstance(table.tool, ListTimes)


def times_for(objects: Any, name: str | None) -> list[Node]:
    """Add the step that lists the times at which these objects were looked for, if the graph tells them."""
    found = list(_measurers(objects)) if isinstance(objects, Node) else []
    node = found[0] if found and all(found) else None
    if node is None:
        return []
    fields = fields_of(node.tool.Inputs)
    images = [key for key, field in fields.items() if field.is_path and field.image_spec and key in node.bindings]
    if not images:
        return []
    given = {ours: node.bindings[theirs] for ours, theirs in zip(("image", "other"), images, strict=False)}
    return [ListTimes()(**given, name=name and f"{name}_times")]


def _measurers(table: Node) -> Iterator[Node | None]:
    """The steps that have gone through the frames, with None for one after which time points may have been dropped."""
    if not isinstance(table.tool, DataFrameTool):
        outputs = getattr(table.tool, "Outputs", None)
        if outputs and set(TIMES) <= set(fields_of(outputs)):
            yield table
        return
    given, renamed = table.constants, table.constants.get("rename") or {}
    named = {given.get("column_name"), *names_in(given.get("join_column")), *renamed, *renamed.values()}
    keeps_times = isinstance(table.tool, _KEEP_ROWS) and named.isdisjoint(TIMES)
    for each in table.tables:
        yield from (node if keeps_times else None for node in _measurers(each))


def at_all_times(seeds: "pd.DataFrame", time_points: "pd.Series[Any]", names: list[str]) -> "pd.DataFrame":
    """Each row once for each time point of its movie, whose position in `time_points` is its index."""
    import pandas as pd

    points = time_points.iloc[seeds.index].tolist()
    repeated = seeds.iloc[pd.RangeIndex(len(seeds)).repeat([len(each["time"]) for each in points])]
    types: dict[str, Any] = {"time": "Int64", "time_s": "float64"}
    columns = {name: pd.array([value for each in points for value in each[name]], types[name]) for name in names}
    return repeated.assign(**columns)
