"""What `Node.compute` does, for a node in a workflow or outside of any."""

from typing import TYPE_CHECKING

from bioimageflow_nb.engine.engines import DefaultEngine
from bioimageflow_nb.engine.run import OnError
from bioimageflow_nb.graph.flattening import FlatGraph
from bioimageflow_nb.graph.nesting import scope_of
from bioimageflow_nb.graph.node import Node
from bioimageflow_nb.workflow.targets import Targets
from bioimageflow_nb.workflow.workflow import Inputs, Workflow

if TYPE_CHECKING:
    import pandas as pd


def compute_node(
    node: Node,
    *,
    inputs: Inputs = None,
    dev_mode: bool = False,
    on_error: OnError = "raise",
    engine: DefaultEngine | None = None,
) -> "pd.DataFrame":
    """A node made outside of any workflow runs with the default settings, and stays free to join one."""
    graph, name = scope_of(node._owner._node(node) if node._is_removed else node)
    workflow = graph if isinstance(graph, Workflow) else Workflow()
    return workflow._begin(Targets(FlatGraph(graph, inputs, [name]), [name]), dev_mode, on_error, engine)[1]()
