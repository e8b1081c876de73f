"""Check what a processing method returned against the tool's `Outputs`, and reduce it to plain values."""

from __future__ import annotations

import dataclasses
import numbers
import os
import sys
from collections.abc import Callable, Sequence
from enum import Enum
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from bioimageflow_nb.core.arguments import GATHERED, Arguments
from bioimageflow_nb.core.columns import (
    MANY_VALUES,
    Coded,
    Columns,
    column_of,
    columns_of,
    constant,
    examples_of,
    listed,
    plain,
    taken,
)
from bioimageflow_nb.core.model import Field, IOModel, Template, fields_of
from bioimageflow_nb.core.text.suggest import suggest
from bioimageflow_nb.core.tool import ProcessingTool, RowConsumption, is_batch_tool


class OutputChecker:
    """Turns one row's return value into lists of values, in the order of the `Outputs` fields, or into `Columns`."""

    def __init__(self, tool_class: type[ProcessingTool]) -> None:
        self._tool_name = tool_class.__name__
        self._model = tool_class.Outputs
        self._fields = [(field, _converter(field)) for field in fields_of(self._model).values()]
        self._is_open = tool_class.open_output is not None
        # Each file is taken charge of by itself.
        self._has_files = any(field.holds_paths or field.is_shared for field, _ in self._fields)

    def __call__(self, returned: Any, paths: dict[str, Path]) -> Sequence[list[Any]]:
        """`paths` are the row's resolved templates, which stand in for a path output that was left at its default."""
        if _is_frame(returned):
            returned = self._of_frame(returned, paths) if len(returned) else self._without_rows(returned)
        if type(returned) is Columns:
            are_many = self._are_many(len(returned), len(returned.layout.names))
            return returned if are_many or not returned else list(returned)
        outputs = returned if isinstance(returned, (list, tuple)) else [returned]
        rows = [self._values(output, paths) for output in outputs]
        if self._are_many(len(rows), len(self._fields)):
            return Columns.of_rows(rows, list(self._model._names), is_open=self._is_open)
        return rows

    def _are_many(self, rows: int, columns: int) -> bool:
        return rows > 1 and rows * columns >= MANY_VALUES and not self._has_files

    def _values(self, output: Any, paths: dict[str, Path]) -> list[Any]:
        if not isinstance(output, IOModel) or output._names.keys() != self._model._names.keys():
            raise TypeError(
                f"{self._tool_name} must return self.Outputs(...) or a list of them; got {type(output).__name__}. "
                "A DataFrame with their fields as its columns will do too."
            )
        return [self._value(field, convert, getattr(output, field.name), paths) for field, convert in self._fields]

    def _value(self, field: Field, convert: Callable[[Any], Any], value: Any, paths: dict[str, Path]) -> Any:
        if isinstance(value, Template):
            value = paths[field.name]
        try:
            return None if value is None and field.nullable else convert(value)
        except (TypeError, ValueError):
            expected = " or ".join(each.__name__ if isinstance(each, type) else str(each) for each in field.types)
            raise TypeError(
                f"Output '{field.name}' of {self._tool_name} must be {expected}; "
                f"got {type(value).__name__} ({value!r:.80}). Convert the value, or change the annotation."
            ) from None

    def _of_frame(self, frame: Any, paths: dict[str, Path]) -> Columns:
        given, declared = columns_of(checked_frame(frame, self._tool_name)), {}
        for field, convert in self._fields[:-1] if self._is_open else self._fields:
            if field.name not in given and field.required:
                raise TypeError(f"The table that {self._tool_name} returned has no column '{field.name}'.")
            column = given.pop(field.name) if field.name in given else constant(field.default, len(frame))
            declared[field.name] = self._column(field, convert, column, paths)
        if given and not self._is_open:
            name = next(iter(given))
            raise TypeError(
                f"{self._tool_name} returned the column '{name}', which is not among its Outputs. "
                f"{suggest(name, self._model._names, 'fields')}"
            )
        return Columns.of(len(frame), declared, given if self._is_open else None)

    def _without_rows(self, frame: Any) -> Sequence[list[Any]]:
        if self._has_files:
            return []
        given = examples_of(checked_frame(frame, self._tool_name))
        names = list(self._model._names)[: -1 if self._is_open else None]
        declared = {name: given.pop(name, None) for name in names}
        return Columns.without_rows(declared, given if self._is_open else None)

    def _column(self, field: Field, convert: Callable[[Any], Any], column: Any, paths: dict[str, Path]) -> Any:
        if not isinstance(column, Coded):
            if convert is _SCALARS[float]:
                return column.astype("float64", copy=False)
            if convert is _SCALARS[int] and column.dtype.kind == "i":
                return column
            return column_of([self._value(field, convert, value, paths) for value in listed(column)])
        values = column_of([self._value(field, convert, value, paths) for value in column.values])
        return taken(values, column.codes)


def checked_frame(frame: Any, tool_name: str) -> Any:
    """A DataFrame with sound names for its columns. An index counts as a column if it has a name."""
    if moved := [level for level in frame.index.names if level and level not in frame.columns]:
        frame = frame.reset_index(moved)
    names = frame.columns.tolist()
    if len(set(names)) < len(names) or not all(isinstance(name, str) for name in names):
        raise ValueError(f"Each column that {tool_name} returns needs a text of its own as its name; got {names}.")
    return frame


def _is_frame(value: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, getattr(pandas, "DataFrame", ()))


def call_tool(tool: ProcessingTool, rows: list[Arguments], extras: dict[str, Any]) -> Any:
    """Call the tool's processing method. Only a batch tool takes more than one row."""
    if tool.row_consumption is RowConsumption.COLLECTIVE:
        return [_call_collective(tool, rows[0], extras)]
    return tool.process_batch(rows, **extras) if is_batch_tool(type(tool)) else [tool.process_row(rows[0], **extras)]


def _call_collective(tool: ProcessingTool, packed: Arguments, extras: dict[str, Any]) -> Any:
    paths = [name for name, field in fields_of(tool.Outputs).items() if field.is_path]
    rows, common, references = getattr(packed, GATHERED).unpack(packed, paths)
    if "context" in extras:
        context = dataclasses.replace(extras["context"], batch_arguments=common, reference_rows=tuple(references))
        extras = {**extras, "context": context}
    return tool.process_batch(rows, **extras)


def per_row(tool: ProcessingTool, returned: Any, rows: int) -> list[Any]:
    """What `call_tool` returned, checked to have an entry for each row."""
    if isinstance(returned, (list, tuple)) and len(returned) == rows:
        return list(returned)
    got = f"{len(returned)}" if isinstance(returned, (list, tuple)) else f"a {type(returned).__name__}"
    raise TypeError(
        f"{type(tool).__name__}.process_batch must return a list with one entry for each of its {rows} rows; "
        f"got {got}. Give [] for a row with no output."
    )


def _converter(field: Field) -> Callable[[Any], Any]:
    if field.is_path:
        return os.path.abspath
    kinds = [_plain_type(each) for each in field.types]
    if len(kinds) == 1 and kinds[0] in _SCALARS:
        return _SCALARS[kinds[0]]

    def convert(value: Any) -> Any:
        value = plain(value)
        if not any(_accepts(each, value) for each in kinds):
            raise TypeError
        return value.value if isinstance(value, Enum) else value

    return convert


def _accepts(annotation: Any, value: Any) -> bool:
    if annotation is Any:
        return True
    if get_origin(annotation) is Literal:
        return value in get_args(annotation)
    kind = get_origin(annotation) or annotation
    if isinstance(kind, type) and issubclass(kind, Enum):
        return any(value in (member, member.value) for member in kind)
    return not isinstance(kind, type) or isinstance(value, (int, float) if kind is float else kind)


def _plain_type(annotation: Any) -> Any:
    """`float` for `np.float32`, and so on, since NumPy's scalars are stored as Python's."""
    if isinstance(annotation, type) and annotation.__module__ == "numpy":
        for abstract, own in ((numbers.Integral, int), (numbers.Real, float)):
            if issubclass(annotation, abstract):
                return own
        if annotation.__name__ in ("bool", "bool_"):
            return bool
    return annotation


def _scalar(kind: type, accepted: type) -> Callable[[Any], Any]:
    def convert(value: Any) -> Any:
        if type(value) is kind:
            return value
        value = value.value if isinstance(value, Enum) else plain(value)
        if not isinstance(value, accepted):
            raise TypeError
        return kind(value)

    return convert


_SCALARS: dict[type, Callable[[Any], Any]] = {
    int: _scalar(int, numbers.Integral),
    float: _scalar(float, numbers.Real),
    bool: _scalar(bool, bool),
    str: _scalar(str, str),
}
