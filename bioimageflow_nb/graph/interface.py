"""The inputs that a workflow takes and the columns that it publishes."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from bioimageflow_nb.core.model import MISSING
from bioimageflow_nb.graph.schema import Schema

if TYPE_CHECKING:
    from bioimageflow_nb.graph.graph import Graph
    from bioimageflow_nb.graph.node import ColumnRef

type InputKind = Literal["field", "dataframe"]
# Where an input arrives at a node: a field or an input of a nested workflow by its name, or a table by its position.
type Port = str | int


@dataclass(frozen=True, eq=False)
class WorkflowInput:
    """Stands for a value, a column or a table that is given when the workflow is run or nested.

    Attributes:
        annotation: None where the inputs that it feeds decide the type.
        schema: Its type as a saved workflow describes it.
    """

    id: str
    name: str
    kind: InputKind
    owner: "Graph" = field(repr=False)
    annotation: Any = None
    default: Any = MISSING
    schema: Schema | None = None

    def __repr__(self) -> str:
        return f"<input {self.name!r}>"


@dataclass(frozen=True)
class WorkflowOutput:
    """A column that a workflow publishes under a name of its own."""

    id: str
    name: str
    source: "ColumnRef"
    schema: Schema | None = None
