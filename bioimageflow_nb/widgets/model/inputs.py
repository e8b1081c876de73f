"""The values of a workflow's inputs that its views plan, run and look up results with."""

import weakref
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from bioimageflow_nb.workflow.inspection import flattened

if TYPE_CHECKING:
    from bioimageflow_nb.workflow.workflow import Inputs, Workflow

_given: weakref.WeakKeyDictionary["Workflow", Mapping[str, Any]] = weakref.WeakKeyDictionary()


def show_with(workflow: "Workflow", inputs: Mapping[str, Any]) -> None:
    flattened(workflow, inputs)  # Refuses a faulty one in the cell that gave it.
    _given[workflow] = dict(inputs)
    workflow._publish("edited")


def shown_inputs(workflow: "Workflow") -> "Inputs":
    """Those that it was last shown with."""
    return _given.get(workflow)
