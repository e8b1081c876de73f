"""Check what a processing method returned against the tool's `Outputs`, and reduce it to plain values."""

from __future__ import annotations

import numbers
import os
from collections.abc import Callable
from enum import Enum
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from bioimageflow_nb.core.arguments import Arguments
from bioimageflow_nb.core.model import Field, IOModel, Template, fields_of
from bioimageflow_nb.core.tool import ProcessingTool, is_batch_tool


class OutputChecker:
    """Turns one row's return value into lists of values, in the order of the `Outputs` fields."""

    def __init__(self, tool_class: type[ProcessingTool]) -> None:
        self._tool_name = tool_class.__name__
        self._model = tool_class.Outputs
        self._fields = [(field, _converter(field)) for field in fields_of(self._model).values()]

    def __call__(self, returned: Any, paths: dict[str, Path]) -> list[list[Any]]:
        """`paths` are the row's resolved templates, which stand in for a path output that was left at its default."""
        outputs = returned if isinstance(returned, (list, tuple)) else [returned]
        return [self._values(output, paths) for output in outputs]

    def _values(self, output: Any, paths: dict[str, Path]) -> list[Any]:
        if not isinstance(output, IOModel) or output._names.keys() != self._model._names.keys():
            raise TypeError(
                f"{self._tool_name} must return self.Outputs(...) or a list of them; got {type(output).__name__}."
            )
        values = []
        for field, convert in self._fields:
            value = getattr(output, field.name)
            if isinstance(value, Template):
                value = paths[field.name]
            try:
                values.append(None if value is None and field.nullable else convert(value))
            except (TypeError, ValueError):
                expected = " or ".join(each.__name__ if isinstance(each, type) else str(each) for each in field.types)
                raise TypeError(
                    f"Output '{field.name}' of {self._tool_name} must be {expected}; "
                    f"got {type(value).__name__} ({value!r:.80}). Convert the value, or change the annotation."
                ) from None
        return values


def call_tool(tool: ProcessingTool, rows: list[Arguments], extras: dict[str, Any]) -> Any:
    """Call the tool's processing method. Only a batch tool takes more than one row."""
    return tool.process_batch(rows, **extras) if is_batch_tool(type(tool)) else [tool.process_row(rows[0], **extras)]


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
        value = _plain(value)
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
        for abstract, plain in ((numbers.Integral, int), (numbers.Real, float)):
            if issubclass(annotation, abstract):
                return plain
        if annotation.__name__ in ("bool", "bool_"):
            return bool
    return annotation


def _plain(value: Any) -> Any:
    is_numpy_scalar = type(value).__module__ == "numpy" and value.ndim == 0
    return value.item() if is_numpy_scalar else value


def _scalar(kind: type, accepted: type) -> Callable[[Any], Any]:
    def convert(value: Any) -> Any:
        if type(value) is kind:
            return value
        value = value.value if isinstance(value, Enum) else _plain(value)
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
