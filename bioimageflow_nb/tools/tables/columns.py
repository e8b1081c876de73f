"""Derive columns from text, and keep some of the rows or columns."""

import datetime
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, Literal

from bioimageflow_nb.core import Arguments, GUIMeta, IOModel
from bioimageflow_nb.core.columns import values_of
from bioimageflow_nb.graph.schema import Passthrough, Schema, column_schema
from bioimageflow_nb.graph.table_tool import merged_schema
from bioimageflow_nb.tools.tables.base import Parameters, QuickTableTool, Schemas, column_of, listed, names_in
from bioimageflow_nb.tools.tables.wells import comparable, composed, search_whole_wells

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd


class ColumnRegex(QuickTableTool):
    """Add a column of text for each named group of a regular expression, such as `(?P<well>[A-P]\\d+)`.

    A group named `well` is written as a plate map's wells are: `A1`, `a01` and `r01c01` all become `A01`. No
    group takes a part of a well's name: `[A-P]\\d+` finds `AB01` of a 1,536-well plate whole, and not as `B01`.

    Where the whole name is in doubt, as in `DNAB01`, the pattern must spell out what stands next to the well. Rows that
    do not match are reported, and get empty values.
    """

    class Inputs(IOModel):
        column_name: Annotated[str, GUIMeta("Column", "The column to search, such as filename.")]
        regex: Annotated[str, GUIMeta("Regular expression")] = r"(?P<column1>\w+)_(?P<column2>\w+)"

    @classmethod
    def resolve_merge_schema(cls, upstream_schemas: Schemas, inputs: Parameters = None) -> Schema | None:
        merged = merged_schema(upstream_schemas)
        try:
            groups = re.compile((inputs or {}).get("regex", cls.Inputs.regex)).groupindex
        except (re.error, TypeError):
            return None
        return None if merged is None else merged | {name: column_schema("str") for name in groups}

    def transform(self, df: "pd.DataFrame", arguments: Arguments) -> "pd.DataFrame":
        import pandas as pd

        try:
            regex = re.compile(composed(arguments.regex))
        except re.error as error:
            raise ValueError(f"The regular expression {arguments.regex!r} cannot be read: {error}.") from None
        if not regex.groupindex:
            raise ValueError(f"{arguments.regex!r} names no column. Name a group, as in (?P<well>[A-P]\\d+).")
        texts = values_of(column_of(df, arguments.column_name))
        matches = [None if text is None else search_whole_wells(regex, composed(str(text))) for text in texts]
        if unmatched := [text for text, match in zip(texts, matches, strict=True) if match is None]:
            self.warn(f"{len(unmatched)} of {len(df)} rows do not match, and have empty values: {listed(unmatched)}.")
        result = df.copy()
        for name in regex.groupindex:
            result[name] = pd.array(comparable(name, [match and match[name] for match in matches]), "str")
        return result


class SelectColumns(QuickTableTool):
    """Keep the columns that are named, in that order, or all by default. `rename` maps old names to new ones."""

    class Inputs(IOModel):
        columns: Annotated[str | list[str] | None, GUIMeta("Columns")] = None
        rename: Annotated[dict[str, str] | None, GUIMeta("Rename", "From the old name to the new.")] = None

    @classmethod
    def resolve_merge_schema(cls, upstream_schemas: Schemas, inputs: Parameters = None) -> Schema | None:
        merged, given = merged_schema(upstream_schemas), inputs or {}
        if merged is None:
            return None
        kept = names_in(given.get("columns")) or merged
        return {(given.get("rename") or {}).get(name, name): merged.get(name, column_schema()) for name in kept}

    def transform(self, df: "pd.DataFrame", arguments: Arguments) -> "pd.DataFrame":
        kept, rename = names_in(arguments.columns) or list(df.columns), arguments.rename or {}
        for name in kept:
            column_of(df, name)
        for name in rename:
            column_of(df[kept], name, "The selection")
        return df[kept].rename(columns=rename)


class FilterRows(QuickTableTool):
    """Keep the rows whose value in one column meets every condition that is given. The limits are included.

    `polygon` keeps the rows that lie in it when `column_name` is plotted across and `y_column` upwards, as a gate does
    in cytometry. Its edges are straight on a plot whose axes in `log` are logarithmic. `ScatterView` writes one.
    """

    class Inputs(IOModel):
        column_name: Annotated[str, GUIMeta("Column")]
        min: float | None = None
        max: float | None = None
        numbers_to_remove: Annotated[str | None, GUIMeta(description="Separated by commas, such as 0, 255.")] = None
        values: Annotated[list[Any] | None, GUIMeta(description="Keep only the rows with one of these.")] = None
        exclude: Annotated[list[Any] | None, GUIMeta(description="Leave out the rows with one of these.")] = None
        y_column: Annotated[str | None, GUIMeta("Y column", "The second column of a polygon.")] = None
        polygon: Annotated[list[list[float]] | None, GUIMeta(description="Its corners, each as [x, y].")] = None
        log: Annotated[Literal["x", "y", "xy"] | None, GUIMeta(description="The polygon's logarithmic axes.")] = None

    class Outputs(Passthrough):
        pass

    def transform(self, df: "pd.DataFrame", arguments: Arguments) -> "pd.DataFrame":
        return df[self._keeps(df, arguments, self.warn)]

    def passing(self, df: "pd.DataFrame", **conditions: Any) -> "np.ndarray":
        """Whether the step would keep each row, given these inputs."""
        return self._keeps(df, Arguments(**vars(self.Inputs(**conditions))), lambda _: None)

    def _keeps(self, df: "pd.DataFrame", arguments: Arguments, report: Callable[[str], object]) -> "np.ndarray":
        import pandas as pd

        if None not in (arguments.min, arguments.max) and arguments.min > arguments.max:
            raise ValueError(f"min {arguments.min:g} is above max {arguments.max:g}, so no row could stay.")
        column = column_of(df, arguments.column_name).reset_index(drop=True)
        keep = pd.Series(True, column.index)
        if arguments.values is not None:
            keep &= has_one_of(column, arguments.values, "values", report)
        if arguments.exclude is not None:
            keep &= ~has_one_of(column, arguments.exclude, "exclude", report)
        if arguments.min is not None:
            keep &= as_numbers(column) >= arguments.min
        if arguments.max is not None:
            keep &= as_numbers(column) <= arguments.max
        if arguments.numbers_to_remove:
            removed = pd.Series(arguments.numbers_to_remove.replace(",", " ").split(), name="numbers_to_remove")
            keep &= ~as_numbers(column).isin(as_numbers(removed))
        if (arguments.polygon, arguments.y_column, arguments.log) != (None, None, None):
            keep &= _in_gate(df, arguments)
        return keep.to_numpy()


def _in_gate(df: "pd.DataFrame", arguments: Arguments) -> "np.ndarray":
    import numpy as np

    from bioimageflow_nb.kernels.polygons import in_polygon

    polygon, log = arguments.polygon or [], arguments.log or ""
    if arguments.y_column is None or len(polygon) < 3 or {len(corner) for corner in polygon} != {2}:
        raise ValueError(
            "A polygon takes a second column and three corners or more, as in y_column='mean_intensity', "
            "polygon=[[0, 0], [90, 0], [0, 500]]."
        )
    x, y = (
        on_scale(as_numbers(column_of(df, name)).to_numpy(), axis in log)
        for axis, name in zip("xy", (arguments.column_name, arguments.y_column), strict=True)
    )
    corners = np.transpose(
        [on_scale(each, axis in log) for axis, each in zip("xy", np.transpose(polygon), strict=True)]
    )
    if not np.isfinite(corners).all():
        raise ValueError(f"The corners must be finite, and above 0 on a logarithmic axis; got {listed(polygon)}.")
    return in_polygon(x, y, corners)


def on_scale(values: "np.ndarray", is_log: bool) -> "np.ndarray":
    """Where values lie along an axis. One that has no place on it is not finite."""
    import numpy as np

    with np.errstate(divide="ignore", invalid="ignore"):
        return np.log10(values) if is_log else values


def has_one_of(
    column: "pd.Series[Any]", values: list[Any], parameter: str, report: Callable[[str], object]
) -> "pd.Series[bool]":
    """Which rows hold one of the values, in any spelling. Values that no row has are reported."""
    import pandas as pd

    name = str(column.name)
    # Each of the few wells of a million cells is looked at once. Only objects may be lists, which have no hash.
    codes, distinct = (slice(None), column) if column.dtype == object else column.factorize(use_na_sentinel=False)
    held = pd.Series(comparable(name, values_of(pd.Series(distinct))), dtype=object)
    kind = pd.api.types.infer_dtype(held)
    if column.dtype.kind == "M" or kind in ("date", "datetime"):
        values = [_as_time(each, name, kind) if isinstance(each, str) else each for each in values]
    wanted = pd.Series(comparable(name, values), dtype=object)
    if len(held) and (absent := wanted[~wanted.isin(held)].tolist()):
        if twins := set(map(str, absent)) & set(map(str, held.dropna())):
            raise TypeError(
                f"'{name}' holds {listed(held)}, and the text {min(twins)!r} never equals the "
                f"number {min(twins)}. Write {parameter}= as the column holds them."
            )
        report(f"No row has {listed(absent)} in '{name}', which holds {listed(held)}.")
    return pd.Series(held.isin(wanted).to_numpy()[codes], column.index)


def _as_time(text: str, column_name: str, kind: str) -> datetime.date:
    import pandas as pd

    try:
        return datetime.date.fromisoformat(text) if kind == "date" else pd.to_datetime(text, format="ISO8601")
    except ValueError:
        raise ValueError(f"'{column_name}' holds dates. Write {text!r} with the year first, as 2024-03-01.") from None


def as_numbers(column: "pd.Series[Any]") -> "pd.Series[float]":
    """Numbers that were cut out of a file name are text."""
    import pandas as pd

    numbers = pd.to_numeric(column, errors="coerce").astype(float)
    if (is_text := numbers.isna() & column.notna()).any():
        raise ValueError(f"'{column.name}' must hold numbers; got {listed(column[is_text])}.")
    return numbers
