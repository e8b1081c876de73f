"""The base of tools that work on whole tables."""

from collections.abc import Callable, Container, Sequence
from functools import cached_property
from itertools import count
from typing import TYPE_CHECKING, Any, ClassVar

from bioimageflow_nb.core.arguments import Arguments
from bioimageflow_nb.core.observing.notices import warn
from bioimageflow_nb.core.tool import BaseTool
from bioimageflow_nb.graph.labels import aligned, as_index, as_labels
from bioimageflow_nb.graph.schema import PASSTHROUGH, Schema, declared_columns, is_passthrough, serialize_output_schema

if TYPE_CHECKING:
    import pandas as pd

    from bioimageflow_nb.graph.interface import WorkflowInput
    from bioimageflow_nb.graph.node import Node


class LazyTable:
    """An upstream table whose columns are read when they are asked for."""

    def __init__(
        self, read: Callable[[Sequence[str] | None], "pd.DataFrame"], dtypes: Callable[[], dict[str, Any]]
    ) -> None:
        self._read, self._dtypes = read, dtypes

    @classmethod
    def of(cls, df: "pd.DataFrame") -> "LazyTable":
        """A table that is in memory already."""
        return cls(lambda columns: df if columns is None else df[list(columns)], lambda: dict(df.dtypes))

    @cached_property
    def dtypes(self) -> dict[str, Any]:
        """The type of each column, by its name."""
        return self._dtypes()

    def to_frame(self, columns: Sequence[str] | None = None) -> "pd.DataFrame":
        """All the rows, with these columns or with all."""
        return self._read(columns)


class DataFrameTool(BaseTool):
    """A step that works on whole tables, in the kernel. Write `transform`, `merge_dataframes`, or both.

    A table that keeps its index stays aligned with the nodes upstream of it.

    Attributes:
        accepts_upstream: False for a tool that starts a workflow.
        run_in_plan: Declares that the tool is quick and changes nothing, so that `plan()` may run it to look ahead.
        volatile: Run every time, since the result depends on more than the inputs, as a folder's listing does.
            Nodes downstream stay cached while the table is the same.
    """

    accepts_upstream: ClassVar[bool] = True
    run_in_plan: ClassVar[bool] = False
    volatile: ClassVar[bool] = False
    # For a tool whose own merge sums the first table's rows up under those of the others, which are its ancestors.
    _groups_rows: ClassVar[bool] = False

    def __call__(
        self, /, *upstream_nodes: "Node | WorkflowInput", name: str | None = None, **parameters: Any
    ) -> "Node":
        """Add this step to the workflow; nothing runs yet. Tables go by position, and constants by keyword."""
        from bioimageflow_nb.graph.building import add_node

        return add_node(self, upstream_nodes, parameters, name)

    def merge_dataframes(self, dfs: list["pd.DataFrame"], arguments: Arguments) -> "pd.DataFrame":
        """Make one table of the upstream ones. By default: the rows that all have, with the columns of each."""
        import pandas as pd

        dfs = self._narrowed(dfs, arguments)
        if len(dfs) <= 1:
            return dfs[0] if dfs else pd.DataFrame()
        labels, positions = aligned([as_labels(df.index) for df in dfs])
        index, merged = as_index(labels), []
        first: dict[str, pd.DataFrame] = {}  # The first table to have each name.
        for df, rows, names in zip(dfs, positions, merged_names([list(df.columns) for df in dfs]), strict=True):
            own = (df if isinstance(rows, range) else df.reset_index(drop=True).take(rows)).set_axis(index)
            repeated = [name for name in names if name in first and _agree(first[name][name], own[name])]
            for name in repeated:
                del own[name]  # Unlike `drop`, this copies no other column.
            merged.append(own.rename(columns=names))
            first = dict.fromkeys(own.columns, own) | first
        return pd.concat(merged, axis="columns")

    def merge_tables(self, tables: list[LazyTable], arguments: Arguments) -> "pd.DataFrame":
        """Write this in place of `merge_dataframes` to read only some columns, or a few at a time, of a large table."""
        return self.merge_dataframes([table.to_frame() for table in tables], arguments)

    def transform(self, df: "pd.DataFrame", arguments: Arguments) -> "pd.DataFrame":
        """Turn the merged table into the result. By default: unchanged."""
        return df

    def warn(self, message: str) -> None:
        """Tell the user something about this result, now and whenever it is served from the cache."""
        warn(message)

    def _narrowed(self, dfs: list["pd.DataFrame"], arguments: Arguments) -> list["pd.DataFrame"]:
        """The columns that the default merge takes of each table."""
        return dfs

    @classmethod
    def _origin_of(cls, label: str) -> tuple[int, str] | None:
        """For a tool that gives its rows new labels: the input, and the row in it, that a label came from."""
        return None

    @classmethod
    def resolve_outputs(cls, inputs: dict[str, Any] | None = None) -> Schema | None:
        """The columns for these parameters, or None if they are known only after a run."""
        return None if cls.Outputs is None else serialize_output_schema(cls)

    @classmethod
    def resolve_merge_schema(
        cls, upstream_schemas: Sequence[Schema | None], inputs: dict[str, Any] | None = None
    ) -> Schema | None:
        """The columns for these upstream columns and parameters, or None if they are known only after a run."""
        own = cls.resolve_outputs(inputs)
        if own is None or PASSTHROUGH not in own:
            return own
        merged = merged_schema(upstream_schemas)
        added = {name: entry for name, entry in own.items() if name != PASSTHROUGH}
        return None if merged is None else {**merged, **(declared_columns(cls) if is_passthrough(cls) else {}), **added}


class GroupingTool(DataFrameTool):
    """A step that gathers rows into groups, each of which lines up with its members downstream."""

    def group_columns(self, arguments: Arguments) -> list[str]:
        """The columns whose values tell a row's group. With none, there is one group, which goes with any table."""
        raise NotImplementedError

    def members(self, df: "pd.DataFrame", arguments: Arguments) -> dict[str, list[str]]:
        """The labels of the rows in each group, by the label that `transform` gives that group."""
        raise NotImplementedError


def overrides(tool_class: type[BaseTool], *methods: str) -> bool:
    methods += ("merge_tables",) if "merge_dataframes" in methods else ()  # Either makes a merge the tool's own.
    owners = tool_class.__mro__[: tool_class.__mro__.index(DataFrameTool)]
    return any(method in vars(owner) for owner in owners for method in methods)


def merged_schema(schemas: Sequence[Schema | None]) -> Schema | None:
    known = [schema for schema in schemas if schema is not None]
    if len(known) < len(schemas):
        return None
    renamed = merged_names([list(schema) for schema in known])
    return {names[name]: entry for schema, names in zip(known, renamed, strict=True) for name, entry in schema.items()}


def merged_names(tables: Sequence[Sequence[str]]) -> list[dict[str, str]]:
    """The name of each table's columns after a merge. It never depends on the values, so bindings keep their meaning.

    >>> merged_names([["image"], ["image", "count"]])
    [{'image': 'image'}, {'image': 'image_1', 'count': 'count'}]
    """
    taken = {name for names in tables for name in names}
    met: set[str] = set()
    renamed = []
    for names in tables:
        renamed.append({name: free_name(name, taken) if name in met else name for name in names})
        taken.update(renamed[-1].values())
        met.update(names)
    return renamed


def free_name(name: str, taken: Container[str]) -> str:
    return next(candidate for number in count(1) if (candidate := f"{name}_{number}") not in taken)


def _agree(one: "pd.Series[Any]", other: "pd.Series[Any]") -> bool:
    """Whole numbers are the same in any of their types, such as one that allows gaps."""
    are_whole = one.dtype.kind in "iu" and other.dtype.kind in "iu"
    return one.equals(other) or (are_whole and one.astype(object).equals(other.astype(object)))
