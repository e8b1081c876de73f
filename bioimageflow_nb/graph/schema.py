"""Describe a tool's inputs and outputs, for editors and for the checks between nodes."""

import dataclasses
import enum
import json
import math
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, Literal, get_args, get_origin

from bioimageflow_nb.core.gui import GUIMeta
from bioimageflow_nb.core.model import Field, IOModel, Template, fields_of
from bioimageflow_nb.core.tool import BaseTool, ProcessingTool
from bioimageflow_nb.core.types import ImageSpec
from bioimageflow_nb.graph.errors import SchemaSerializationError

if TYPE_CHECKING:
    from bioimageflow_nb.graph.node import Node

type Schema = dict[str, Any]
PASSTHROUGH = "_passthrough"
PATH_TYPES = ("Path", "ImageFile", "ImageShared")


class Passthrough(IOModel):
    """The base of a `DataFrameTool`'s `Outputs` that keeps every input column, and adds the fields it declares."""


def column_schema(type_name: str = "any") -> Schema:
    """The entry of a column that a tool names at run time."""
    return {"type": type_name, "default": None, "image_spec": None}


def annotation_schema(annotation: Any) -> Schema:
    field = Field("", annotation)
    return {"type": type_name(field), "image_spec": serialize_image_spec(field.image_spec)}


def serialize_image_spec(spec: ImageSpec | None) -> dict[str, list[str]] | None:
    """The constraints as sorted lists of strings."""
    return None if spec is None else {name: sorted(map(_plain, values)) for name, values in vars(spec).items()}


def serialize_input_schema(tool_class: type[BaseTool]) -> Schema:
    """Each input's type, default, range, choices and labels, as JSON."""
    return {
        field.name: {
            "type": type_name(field),
            "required": field.required,
            "nullable": field.nullable,
            "default": _default(field, tool_class),
            **_plain(dataclasses.asdict(field.gui or GUIMeta())),
            "choices": choices_of(field),
            "image_spec": serialize_image_spec(field.image_spec),
        }
        for field in _fields(tool_class, "Inputs").values()
    }


def serialize_output_schema(tool_class: type[BaseTool]) -> Schema:
    """Each output's type and template as JSON, or `{"_passthrough": True}` for a tool that keeps its input's."""
    return {PASSTHROUGH: True} if is_passthrough(tool_class) else declared_columns(tool_class)


def serialize_tool_metadata(tool_class: type[BaseTool]) -> Schema:
    """What kind of tool this is, and whether its columns depend on how it is called."""
    from bioimageflow_nb.graph.table_tool import overrides

    is_processing = issubclass(tool_class, ProcessingTool)
    return {
        "tool_type": "ProcessingTool" if is_processing else "DataFrameTool",
        "accepts_upstream": getattr(tool_class, "accepts_upstream", True),
        "dynamic_outputs": not is_processing and overrides(tool_class, "resolve_outputs", "resolve_merge_schema"),
        "dataframe_output": True,
    }


def serialize_resolved_outputs(node: "Node") -> Schema:
    """The columns of a node as it is configured, if they are known before it runs."""
    columns = node.get_output_schema()
    return {"resolved": columns is not None, "columns": columns or {}}


def get_inputs_schema(tool: BaseTool | type[BaseTool]) -> Schema:
    """Like `serialize_input_schema`, with Python objects for the type, the default, the hints and the image spec."""
    tool_class = tool if isinstance(tool, type) else type(tool)
    return {
        name: {
            **entry,
            **vars(field.gui or GUIMeta()),
            "type": field.types[0] if len(field.types) == 1 else field.annotation,
            "default": None if field.required else field.default,
            "image_spec": field.image_spec,
            "image_spec_serialized": entry["image_spec"],
        }
        for (name, entry), field in zip(
            serialize_input_schema(tool_class).items(), fields_of(tool_class.Inputs).values(), strict=True
        )
    }


def is_passthrough(tool_class: type[BaseTool]) -> bool:
    return isinstance(tool_class.Outputs, type) and issubclass(tool_class.Outputs, Passthrough)


def declared_columns(tool_class: type[BaseTool]) -> Schema:
    columns = {}
    for field in _fields(tool_class, "Outputs").values():
        if field.name == getattr(tool_class, "open_output", None):
            continue
        entry = columns[field.name] = {
            "type": type_name(field),
            "default": _default(field, tool_class),
            "image_spec": serialize_image_spec(field.image_spec),
        }
        if isinstance(field.default, Template):
            entry["template"] = field.default.pattern
        if field.gui:
            entry.update({key: _plain(value) for key, value in vars(field.gui).items() if key != "path_picker"})
    return columns


def type_name(field: Field) -> str:
    if field.is_shared:
        return "ImageShared"
    if field.is_path:
        return "ImageFile" if field.image_spec else "Path"
    first = field.types[0] if field.types else Any
    if get_origin(first) is Literal:
        first = type(get_args(first)[0])
    kind = get_origin(first) or first
    if kind is Any or not isinstance(kind, type):
        return "any"
    return "str" if issubclass(kind, enum.Enum) else kind.__name__


def choices_of(field: Field) -> list[Any] | None:
    choices: list[Any] = []
    for each in field.types:
        if get_origin(each) is Literal:
            choices += get_args(each)
        elif isinstance(each, enum.EnumType):
            choices += each
    return _plain(choices) or None


def _fields(tool_class: type[BaseTool], model: str) -> dict[str, Field]:
    try:
        return fields_of(getattr(tool_class, model, None))
    except (NameError, TypeError) as error:
        raise SchemaSerializationError(f"The {model} of {tool_class.__name__} cannot be read: {error}") from error


def _default(field: Field, tool_class: type[BaseTool]) -> Any:
    default = None if field.required else _plain(field.default)
    try:
        json.dumps(default)
    except TypeError as error:
        raise SchemaSerializationError(f"The default of '{field.name}' in {tool_class.__name__}: {error}") from None
    return default


def _plain(value: Any) -> Any:
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, PurePath | Template) or (isinstance(value, float) and not math.isfinite(value)):
        return str(value)
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(map(_plain, value), key=str)
    if hasattr(value, "isoformat"):
        return value.isoformat()
    return [_plain(item) for item in value] if isinstance(value, list | tuple) else value
