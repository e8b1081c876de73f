"""The faults of one node, found while it is built and again when its workflow is validated."""

from collections.abc import Iterator

from bioimageflow_nb.core.model import Field, fields_of
from bioimageflow_nb.core.tool import ProcessingTool
from bioimageflow_nb.core.types import ImageSpec, check_compatibility, compare_specs
from bioimageflow_nb.graph.errors import (
    BindingError,
    GraphError,
    SourceToolUpstreamError,
    ValidationError,
    ValidationErrorKind,
)
from bioimageflow_nb.graph.node import ColumnRef, Node
from bioimageflow_nb.graph.parameters import checked_constant, input_field
from bioimageflow_nb.graph.schema import PATH_TYPES, Schema, serialize_image_spec
from bioimageflow_nb.graph.templates import templates_of

_NUMBERS = (int, float, bool)


def faults_of(node: Node) -> Iterator[GraphError]:
    tool_class = type(node.tool)
    where = f"node '{node.name}'"
    for name, value in node.constants.items():
        try:
            checked_constant(tool_class, name, value, where)
        except BindingError as error:
            yield error
    for name, column in node.bindings.items():
        if fault := _binding_fault(node, name, column):
            yield fault
    for field in fields_of(tool_class.Inputs).values():
        if field.required and field.name not in node.constants and field.name not in node.bindings:
            yield _missing_input(node, field)
    if node.tables and not getattr(node.tool, "accepts_upstream", True):
        yield SourceToolUpstreamError(f"{tool_class.__name__} starts a workflow, so {where} takes no upstream table.")
    if issubclass(tool_class, ProcessingTool):
        try:
            templates_of(tool_class)
        except GraphError as error:
            yield error


def check_type_compat(node: Node, field: str, col_ref: ColumnRef) -> ValidationError | None:
    """What would be wrong with binding this column to this input, if anything."""
    fault = _binding_fault(node, field, col_ref)
    return fault.to_validation_error(node.name) if fault else None


def warn_of_unverified(node: Node) -> None:
    """Warn where an image input has a constraint about which the image column says nothing."""
    for name, column in node.bindings.items():
        field, produced = fields_of(node.tool.Inputs).get(name), _entry(column).get("image_spec")
        if field and field.image_spec and produced:
            check_compatibility(ImageSpec(**produced), field.image_spec)


def _entry(column: ColumnRef) -> Schema:
    return (column.node.get_output_schema() or {}).get(column.column, {})


def _binding_fault(node: Node, name: str, column: ColumnRef) -> GraphError | None:
    try:
        field = input_field(type(node.tool), name, f"node '{node.name}'")
    except BindingError as error:
        return error
    if not isinstance(node.tool, ProcessingTool):
        mismatch: str | None = "a table tool takes whole tables by position, and only constants by keyword"
    elif missing := column.node._missing_column(column.column, name):
        return missing
    else:
        mismatch = _mismatch(field, _entry(column))
    if mismatch is None:
        return None
    message = f"Input '{name}' of node '{node.name}' cannot take {column!r}: {mismatch}."
    return BindingError(message, kind=ValidationErrorKind.TYPE_MISMATCH, field=name, upstream=column.node.name)


def _mismatch(field: Field, entry: Schema) -> str | None:
    kind = entry.get("type")
    if field.is_path and len(field.types) == 1 and kind in [number.__name__ for number in _NUMBERS]:
        return f"it needs a path, and the column holds {kind} values"
    if kind in PATH_TYPES and all(each in _NUMBERS for each in field.types):
        return "it needs a number, and the column holds paths"
    if field.image_spec and entry.get("image_spec"):
        accepted = serialize_image_spec(field.image_spec) or {}
        for name in compare_specs(ImageSpec(**entry["image_spec"]), field.image_spec)[0]:
            return f"it accepts the {name} {accepted[name]}, and the column has {entry['image_spec'][name]}"
    return None


def _missing_input(node: Node, field: Field) -> BindingError:
    offered = [f"{each.name}[{column!r}]" for each in node.upstream for column in each.get_output_schema() or ()]
    sources = f" Columns at hand: {', '.join(offered)}." if offered else ""
    ways = "a value or a column" if isinstance(node.tool, ProcessingTool) else "a value"
    message = f"Node '{node.name}' lacks the required input '{field.name}'. Give it {ways}: {field.name}=...{sources}"
    return BindingError(message, field=field.name)
