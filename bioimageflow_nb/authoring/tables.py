"""`@tool` for a function of whole tables."""

import functools
import inspect
import typing
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar

from bioimageflow_nb.authoring.figures import FIGURE, as_file, is_figure, save_figure
from bioimageflow_nb.authoring.image_fields import kind_of, make_model
from bioimageflow_nb.authoring.signatures import input_field, is_table, members_from
from bioimageflow_nb.core import Arguments, Template
from bioimageflow_nb.core.model import Field
from bioimageflow_nb.graph.alignment import ALL_ROWS
from bioimageflow_nb.graph.interface import WorkflowInput
from bioimageflow_nb.graph.node import ColumnRef, Node
from bioimageflow_nb.graph.table_tool import DataFrameTool

if TYPE_CHECKING:
    import pandas as pd


class TableFunction(DataFrameTool):
    """What `@tool` makes of a function of tables. Called on nodes it makes a node, and on DataFrames it just runs."""

    function: Callable[..., Any]
    _parameters: ClassVar[tuple[str, ...]]
    _tables: ClassVar[tuple[str, ...]]

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        if not any(isinstance(each, Node | ColumnRef | WorkflowInput) for each in (*arguments, *keywords.values())):
            return self.function(*arguments, **keywords)
        name = type(self).__name__
        if len(arguments) > len(self._parameters) or keywords.keys() & set(self._parameters[: len(arguments)]):
            raise TypeError(f"{name} takes one value for each of: {', '.join(self._parameters)}.")
        given = dict(zip(self._parameters, arguments, strict=False)) | keywords
        for table in self._tables:
            if not isinstance(given.get(table), Node | WorkflowInput):
                raise TypeError(f"Input '{table}' of {name} takes a whole table. Pass its node, as in {table}=cells.")
        return super().__call__(*[given.pop(table) for table in self._tables], **given)

    def merge_dataframes(self, dfs: list["pd.DataFrame"], arguments: Arguments) -> "pd.DataFrame":
        import pandas as pd

        name = type(self).__name__
        if len(dfs) != len(self._tables):
            raise TypeError(f"{name} takes a table for each of: {', '.join(self._tables)}; got {len(dfs)}.")
        values = vars(arguments) | dict(zip(self._tables, dfs, strict=True))
        returned = self.function(**{each: values[each] for each in self._parameters})
        if self.Outputs is None:
            return returned
        path = save_figure(returned, arguments.figure, name)
        # An index with a name is not taken for the labels of an input.
        return pd.DataFrame({FIGURE: [str(path)]}, pd.Index([ALL_ROWS], name=FIGURE))


def takes_tables(function: Callable[..., Any], local_names: dict[str, Any]) -> bool:
    return inspect.isroutine(function) and bool(_tables_of(_hints(function, local_names)))


def table_function(
    function: Callable[..., Any], local_names: dict[str, Any], settings: dict[str, Any], *, has_row_options: bool
) -> TableFunction:
    name, hints = function.__name__, _hints(function, local_names)
    if has_row_options:
        raise TypeError(
            f"{name} takes whole tables, in the kernel, so of the options of @tool it takes thread_safe only, "
            "beside methods_text and citations."
        )
    parameters, tables = inspect.signature(function).parameters, _tables_of(hints)
    inputs = [input_field(each, hints, name) for each in parameters.values() if each.name not in tables]
    if images := [field.name for field in inputs if kind_of(field)]:
        raise TypeError(
            f"{name} takes a whole table, so it cannot take the image '{images[0]}' of one row. To get a group's "
            "values beside an image, gather them with GroupRows, and annotate them as in `areas: list[float]`."
        )
    members = {
        **members_from(function),
        **settings,
        "Inputs": make_model("Inputs", function, inputs),
        "Outputs": _outputs(function, Field(FIGURE, hints.get("return", type(None)))),
        "_parameters": tuple(parameters),
        "_tables": tuple(each for each in parameters if each in tables),
    }
    return functools.update_wrapper(type(name, (TableFunction,), members)(), function, updated=())  # type: ignore[return-value]


def _outputs(function: Callable[..., Any], returned: Field) -> Any:
    """None for a table, whose columns are known only once it is there."""
    name = function.__name__
    if is_table(returned):
        return None
    if not is_figure(returned) or returned.nullable:
        raise TypeError(f"{name} takes a whole table, so it must declare `-> pd.DataFrame` or `-> Figure`.")
    if FIGURE in inspect.signature(function).parameters:
        raise TypeError(f"{name} cannot have an input called '{FIGURE}', which names its result. Rename it.")
    return make_model("Outputs", function, [Field(FIGURE, as_file(returned).annotation, Template("{node_name}.png"))])


def _hints(function: Callable[..., Any], local_names: dict[str, Any]) -> dict[str, Any]:
    return typing.get_type_hints(function, localns=local_names, include_extras=True)


def _tables_of(hints: dict[str, Any]) -> set[str]:
    return {name for name, hint in hints.items() if name != "return" and is_table(Field(name, hint))}
