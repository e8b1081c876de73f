"""Derive columns from text, and keep some of the rows."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

from bioimageflow_nb.core import Arguments, GUIMeta, IOModel
from bioimageflow_nb.graph.schema import Passthrough, Schema, column_schema
from bioimageflow_nb.graph.table_tool import merged_schema
from bioimageflow_nb.tools.table_base import QuickTableTool, column_of, listed

if TYPE_CHECKING:
    import pandas as pd


class ColumnRegex(QuickTableTool):
    """Add a column of text for each named group of a regular expression, such as `(?P<well>[A-P]\\d+)`."""

    class Inputs(IOModel):
        column_name: Annotated[str, GUIMeta("Column", "The column to search, such as filename.")]
        regex: Annotated[str, GUIMeta("Regular expression")] = r"(?P<column1>\w+)_(?P<column2>\w+)"

    @classmethod
    def resolve_merge_schema(
        cls, upstream_schemas: Sequence[Schema | None], inputs: dict[str, Any] | None = None
    ) -> Schema | None:
        merged = merged_schema(upstream_schemas)
        try:
            groups = re.compile((inputs or {}).get("regex", cls.Inputs.regex)).groupindex
        except (re.error, TypeError):
            return None
        return None if merged is None else merged | {name: column_schema("str") for name in groups}

    def transform(self, df: "pd.DataFrame", arguments: Arguments) -> "pd.DataFrame":
        import pandas as pd

        try:
            regex = re.compile(arguments.regex)
        except re.error as error:
            raise ValueError(f"The regular expression {arguments.regex!r} cannot be read: {error}.") from None
        if not regex.groupindex:
            raise ValueError(f"{arguments.regex!r} names no column. Name a group, as in (?P<well>[A-P]\\d+).")
        column = column_of(df, arguments.column_name)
        matches = [
            None if is_missing else regex.search(str(text))
            for text, is_missing in zip(column, column.isna(), strict=True)
        ]
        if unmatched := [text for text, match in zip(column, matches, strict=True) if match is None]:
            self.warn(f"{len(unmatched)} of {len(df)} rows do not match, and have empty values: {listed(unmatched)}.")
        groups = {name: pd.array([match and match[name] for match in matches], "str") for name in regex.groupindex}
        return df.assign(**groups)


class FilterRows(QuickTableTool):
    """Keep the rows whose value in one column meets every condition that is given. The limits are included."""

    class Inputs(IOModel):
        column_name: Annotated[str, GUIMeta("Column")]
        min: float | None = None
        max: float | None = None
        numbers_to_remove: Annotated[str | None, GUIMeta(description="Separated by commas, such as 0, 255.")] = None
        values: Annotated[list[Any] | None, GUIMeta(description="Keep only the rows with one of these.")] = None

    class Outputs(Passthrough):
        pass

    def transform(self, df: "pd.DataFrame", arguments: Arguments) -> "pd.DataFrame":
        import pandas as pd

        column = column_of(df, arguments.column_name)
        keep = pd.Series(True, df.index)
        if arguments.values is not None:
            keep &= column.isin(arguments.values)
            if absent := [value for value in arguments.values if not column.isin([value]).any()]:
                self.warn(f"No row has {listed(absent)} in '{arguments.column_name}', which holds {listed(column)}.")
        if arguments.min is not None:
            keep &= _numbers(column) >= arguments.min
        if arguments.max is not None:
            keep &= _numbers(column) <= arguments.max
        if arguments.numbers_to_remove:
            removed = pd.Series(arguments.numbers_to_remove.replace(",", " ").split(), name="numbers_to_remove")
            keep &= ~_numbers(column).isin(_numbers(removed))
        return df[keep]


def _numbers(column: "pd.Series[Any]") -> "pd.Series[float]":
    """Numbers that were cut out of a file name are text."""
    import pandas as pd

    numbers = pd.to_numeric(column, errors="coerce").astype(float)
    if (is_text := numbers.isna() & column.notna()).any():
        raise ValueError(f"'{column.name}' must hold numbers to be compared; got {listed(column[is_text])}.")
    return numbers
