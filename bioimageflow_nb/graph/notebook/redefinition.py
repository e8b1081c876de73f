"""A node follows its tool when the cell that defines the tool is run again, as it follows a helper function."""

import inspect
import sys
from collections.abc import Container
from typing import Any

from bioimageflow_nb.core.tool import BaseTool
from bioimageflow_nb.graph.nesting import scope_of
from bioimageflow_nb.graph.node import Node
from bioimageflow_nb.graph.notebook.snapshots import tool_class_of
from bioimageflow_nb.graph.notebook.tracking import current_notebook


def follow_tool(node: Node, keep: Container[type]) -> bool:
    """Give a node the newest definition of its tool. False if that cannot be done, or would be one of `keep`."""
    new = _successor(type(node.tool))
    if (kind := tool_class_of(new)) is None:
        return True
    is_function = isinstance(new, BaseTool)
    # Only its maker can rebuild an instance.
    if kind in keep or (not is_function and (vars(node.tool) or kind.__init__ is not BaseTool.__init__)):
        return False
    node.tool = new if is_function else new()
    ports = node.ports  # A constant may be only the fallback of a workflow's input.
    node._bind(node.constants)
    node.ports = ports
    node._owner._schema_epoch = scope_of(node)[0]._schema_epoch = object()
    return True


def _successor(kind: type[BaseTool]) -> Any:
    """The class, or the `@tool`, that a tool's definition gave when its cell was run again or its module reloaded."""
    if (notebook := current_notebook()) is None:
        return None
    new = None
    while later := notebook.new_tools.get(tool_class_of(new) or kind):
        new = later
    if new is not None or kind.__module__ == "__main__":
        return new
    new = getattr(sys.modules.get(kind.__module__), kind.__qualname__, None)
    newer = tool_class_of(new)
    is_reloaded = newer and newer is not kind and newer.__module__ == kind.__module__
    return new if is_reloaded and not _are_siblings(kind, new) else None


def _are_siblings(kind: type, new: Any) -> bool:
    """A loop in a module makes several tools of one name too, from one piece of code."""
    members = (vars(each).values() for each in (kind, tool_class_of(new)))
    functions = ([getattr(member, "__func__", member) for member in each] for each in members)
    old, now = ({id(function.__code__) for function in each if inspect.isfunction(function)} for each in functions)
    return bool(old & now)
