"""What can be wrong with a graph, as exceptions and as records for an editor to show."""

from dataclasses import dataclass
from enum import StrEnum


class ValidationErrorKind(StrEnum):
    CYCLE = "cycle"
    TYPE_MISMATCH = "type_mismatch"
    MISSING_INPUT = "missing_input"
    UNKNOWN_INPUT = "unknown_input"
    COLUMN_NOT_FOUND = "column_not_found"
    PARAMETER_INVALID = "parameter_invalid"
    UNKNOWN_TOOL = "unknown_tool"
    DUPLICATE_NAME = "duplicate_name"
    CONSTRUCTION_FAILED = "construction_failed"
    SOURCE_TOOL_UPSTREAM = "source_tool_upstream"


@dataclass(frozen=True)
class ValidationError:
    """One fault of a graph, from `validate` or `capture_errors`. It is a record, and is never raised.

    Attributes:
        edge: The upstream node, the node and the input of a faulty connection.
    """

    kind: ValidationErrorKind
    message: str
    node: str | None = None
    field: str | None = None
    edge: tuple[str, str, str] | None = None
    edge_id: str | None = None
    path: tuple[str, ...] = ()


class GraphError(ValueError):
    """A fault that can be raised, or collected as a `ValidationError`."""

    kind = ValidationErrorKind.CONSTRUCTION_FAILED

    def __init__(
        self,
        message: str,
        *,
        kind: ValidationErrorKind | None = None,
        field: str | None = None,
        upstream: str | None = None,
    ) -> None:
        super().__init__(message)
        self.kind = kind or self.kind
        self.field = field
        self.upstream = upstream

    def to_validation_error(
        self, node: str | None, field: str | None = None, kind: ValidationErrorKind | str | None = None
    ) -> ValidationError:
        field = field or self.field
        edge = (self.upstream, node, field) if self.upstream and node and field else None
        return ValidationError(ValidationErrorKind(kind or self.kind), str(self), node, field, edge)


class BindingError(GraphError):
    """An input is missing, unknown, or given something that it cannot take."""

    kind = ValidationErrorKind.MISSING_INPUT


class ColumnNotFoundError(GraphError):
    """A node has no column of that name."""

    kind = ValidationErrorKind.COLUMN_NOT_FOUND


class SourceToolUpstreamError(GraphError):
    """A tool that starts a workflow was given a table."""

    kind = ValidationErrorKind.SOURCE_TOOL_UPSTREAM


class IndexAlignmentError(GraphError):
    """Nothing says which row of one table belongs with which row of another."""


class TemplateError(GraphError):
    """An output's file name template cannot be filled in."""


class OutdatedCellError(GraphError):
    """A node is not what Restart and Run All would make of it. The message names the cell to run."""


class CycleInWorkflowError(GraphError):
    """Nodes depend on each other in a circle."""

    kind = ValidationErrorKind.CYCLE

    def __init__(self, nodes: list[str]) -> None:
        super().__init__(f"These nodes depend on each other in a circle: {' → '.join(nodes)}. Remove one connection.")
        self.nodes = nodes


class SchemaSerializationError(ValueError):
    """A tool's `Inputs` or `Outputs` cannot be described as JSON."""
