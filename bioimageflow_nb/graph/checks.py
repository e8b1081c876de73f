"""The faults of one node, found while it is built and again when its workflow is validated."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, get_origin

from bioimageflow_nb.core.model import MISSING, Field, fields_of
from bioimageflow_nb.core.tool import ProcessingTool
from bioimageflow_nb.core.types import ImageSpec, compare_specs
from bioimageflow_nb.graph.destinations import destination_faults
from bioimageflow_nb.graph.errors import (
    BindingError,
    GraphError,
    SourceToolUpstreamError,
    ValidationError,
    ValidationErrorKind,
)
from bioimageflow_nb.graph.interface import Port
from bioimageflow_nb.graph.node import ColumnRef, Node
from bioimageflow_nb.graph.parameters import checked_constant, input_field
from bioimageflow_nb.graph.schema import PATH_TYPES, Schema, serialize_image_spec
from bioimageflow_nb.graph.table_tool import DataFrameTool
from bioimageflow_nb.graph.templates import templates_of
from bioimageflow_nb.toolcode.identity.installed import LIBRARY

_NUMBERS = (int, float, bool)
_IN_WORDS = {"binary": "a mask", "label": "labels", "intensity": "an intensity image"}


def faults_of(node: Node) -> Iterator[GraphError]:
    tool_class = type(node.tool)
    where = f"node '{node.name}'"
    given = {*node.constants, *node.bindings, *node.ports, *node._table_names}
    for name in node._table_inputs:
        if name not in node._table_names and name not in node.ports:
            kind = ValidationErrorKind.TYPE_MISMATCH if name in given else None
            yield BindingError(f"Input '{name}' of {where} takes a whole table: {name}=node.", kind=kind, field=name)
    for check, inputs in ((_constant_fault, node.constants), (_binding_fault, node.bindings)):
        for name, value in inputs.items():
            if name not in node._table_inputs and (fault := _first_fault(check, node, name, value)):
                yield fault
    for port, name in node.ports.items():
        if fault := _port_fault(node, port, name):
            yield fault
    for field in fields_of(tool_class.Inputs).values():
        if field.required and field.name not in given:
            yield _missing_input(node, field)
    if (node.tables or 0 in node.ports) and not getattr(node.tool, "accepts_upstream", True):
        yield SourceToolUpstreamError(f"{tool_class.__name__} starts a workflow, so {where} takes no upstream table.")
    yield from destination_faults(node)
    if issubclass(tool_class, ProcessingTool):
        try:
            templates_of(tool_class, node.output_templates)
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
        if not (field and field.image_spec and produced):
            continue
        is_built_in = (type(getattr(column.node, "tool", None)).__module__ or "").partition(".")[0] == LIBRARY
        for constraint in compare_specs(ImageSpec(**produced), field.image_spec)[1]:
            if not (is_built_in and constraint == "layouts"):  # That follows its input, so nobody could declare it.
                warnings.warn(
                    f"Input '{name}' of node '{node.name}' takes only some {constraint}, and '{column.node.name}' does "
                    f"not declare '{constraint}', so that cannot be checked before the run.",
                    stacklevel=2,
                )


def _entry(column: ColumnRef) -> Schema:
    return (column.node.get_output_schema() or {}).get(column.column, {})


def _first_fault(check: Callable[..., GraphError | None], node: Node, name: str, value: Any) -> GraphError | None:
    """A value must suit the input, and in a nested workflow each input that this one feeds."""
    for target, port in dict.fromkeys([(node, name), *node._reached_by(name)]):
        if fault := check(target, port, value):
            fault.field = name
            return fault
    return None


def _constant_fault(node: Node, name: str, value: Any) -> GraphError | None:
    try:
        checked_constant(type(node.tool), name, value, f"node '{node.name}'")
    except BindingError as error:
        return error
    return None


def _port_fault(node: Node, port: Port, name: str) -> GraphError | None:
    given, takes_table = node._owner.inputs[name], isinstance(port, int) or port in node._table_inputs
    if takes_table != (given.kind == "dataframe"):
        mismatch: str | None = f"declare it with kind={'dataframe' if takes_table else 'field'!r}"
    elif takes_table:
        return None
    else:
        try:
            field = input_field(type(node.tool), str(port), f"node '{node.name}'")
        except BindingError as error:
            return error
        mismatch = _mismatch(field, given.schema or {})
        if not mismatch and given.default is not MISSING:
            return _first_fault(_constant_fault, node, field.name, given.default)
    message = f"Input {port!r} of node '{node.name}' cannot take the workflow's input '{name}': {mismatch}."
    return BindingError(message, kind=ValidationErrorKind.TYPE_MISMATCH, field=str(port)) if mismatch else None


def _binding_fault(node: Node, name: str, column: ColumnRef) -> GraphError | None:
    try:
        field = input_field(type(node.tool), name, f"node '{node.name}'")
    except BindingError as error:
        return error
    if isinstance(node.tool, DataFrameTool):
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
    takes_list = any((get_origin(each) or each) in (list, Sequence) for each in field.types)
    if "items" in entry and len(field.types) == 1 and (field.is_path or field.types[0] in (*_NUMBERS, str)):
        return "it needs one value, and the column holds a list for each group. Annotate it as a list, as list[Image]"
    if takes_list and len(field.types) == 1 and kind in PATH_TYPES:
        return "it needs a list, and the column holds one file in each row. Gather the rows with GroupRows first"
    if kind in PATH_TYPES and all(each in _NUMBERS for each in field.types):
        return "it needs a number, and the column holds paths"
    if field.image_spec and entry.get("image_spec"):
        accepted, made = serialize_image_spec(field.image_spec) or {}, entry["image_spec"]
        for name in compare_specs(ImageSpec(**made), field.image_spec)[0]:
            wanted, held = (" or ".join(_IN_WORDS.get(each, each) for each in spec[name]) for spec in (accepted, made))
            return f"it needs {wanted}, and the column holds {held}"
    return None


def _missing_input(node: Node, field: Field) -> BindingError:
    offered = [f"{each.name}[{column!r}]" for each in node.upstream for column in each.get_output_schema() or ()]
    sources = f" Columns at hand: {', '.join(offered)}." if offered else ""
    ways = "a value" if isinstance(node.tool, DataFrameTool) else "a value or a column"
    message = f"Node '{node.name}' lacks the required input '{field.name}'. Give it {ways}: {field.name}=...{sources}"
    return BindingError(message, field=field.name)
