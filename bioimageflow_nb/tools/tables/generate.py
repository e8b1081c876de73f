"""Start a workflow from a list of values."""

from typing import TYPE_CHECKING, Any

from bioimageflow_nb.core import Arguments, IOModel
from bioimageflow_nb.graph.schema import Schema, column_schema
from bioimageflow_nb.tools.tables.base import QuickTableTool

if TYPE_CHECKING:
    import pandas as pd


class Generate(QuickTableTool):
    """One row for each value, such as the settings of a sweep. Pair them with images through `CrossJoin`."""

    accepts_upstream = False

    class Inputs(IOModel):
        column_name: str
        values: list[Any]

    @classmethod
    def resolve_outputs(cls, inputs: dict[str, Any] | None = None) -> Schema | None:
        name = (inputs or {}).get("column_name")
        return {name: column_schema()} if name else None

    def transform(self, df: "pd.DataFrame", arguments: Arguments) -> "pd.DataFrame":
        import pandas as pd

        # As objects, so that pandas does not turn None into NaN, nor the integers beside it into floats.
        are_numbers = {type(value) for value in arguments.values} == {int, float}
        return pd.DataFrame(
            {arguments.column_name: pd.Series(arguments.values, dtype=float if are_numbers else object)}
        )
