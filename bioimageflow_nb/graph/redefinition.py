"""A node follows its tool when the cell that defines the tool is run again, as it follows a helper function."""

import inspect
import sys
import types
import warnings
from collections.abc import Iterable
from typing import Any

from bioimageflow_nb.core.tool import BaseTool
from bioimageflow_nb.graph.node import Node


def follow_redefinitions(nodes: Iterable[Node]) -> None:
    """Give each node the tool that now bears its tool's name. Where that would be a guess, warn instead."""
    nodes = list(nodes)
    successors = {kind: _successor(kind) for kind in {type(node.tool) for node in nodes}}
    for node in nodes:
        successor = successors[type(node.tool)]
        if successor is None:
            continue
        is_function = isinstance(successor, BaseTool)
        kind = type(successor) if is_function else successor
        # Classes with no method look the same whether a loop made them or a cell was edited.
        may_be_sibling = _a_function_of(kind) is None or _a_function_of(type(node.tool)) is None
        if may_be_sibling and kind in successors:
            continue
        # A workflow that uses both definitions may be comparing them, and only its maker can rebuild an instance.
        if may_be_sibling or kind in successors or (vars(node.tool) and not is_function) or "__init__" in vars(kind):
            warnings.warn(
                f"Node '{node.name}' still has an earlier definition of {kind.__name__}. "
                f"For the new one, run the line that makes the node again.",
                stacklevel=1,
            )
        else:
            node.tool = successor if is_function else successor()
            ports = node.ports  # A constant may be only the fallback of a workflow's input.
            node._bind(node.constants)
            node.ports = ports
            node._owner._schema_epoch = object()


def _successor(kind: type[BaseTool]) -> Any:
    """The class, or the `@tool`, to which a later statement has given this class's name."""
    own = _a_function_of(kind)
    names = own.__globals__ if own else getattr(sys.modules.get(kind.__module__), "__dict__", {})
    successor = names.get(kind.__qualname__)
    newer = type(successor) if isinstance(successor, BaseTool) else successor
    if newer is kind or not (isinstance(newer, type) and issubclass(newer, BaseTool)):
        return None
    theirs = _a_function_of(newer)
    # One statement in a loop makes several classes from the same code, and none replaces another.
    if own and theirs:
        is_later = theirs.__globals__ is names and theirs.__code__ is not own.__code__
    else:
        is_later = newer.__module__ == kind.__module__
    return successor if is_later and newer.__qualname__ == kind.__qualname__ else None


def _a_function_of(kind: type) -> types.FunctionType | None:
    """One that was written for this class, and so knows the notebook or the module around it."""
    members = (getattr(member, "__func__", member) for member in vars(kind).values())
    functions = (inspect.unwrap(each) for each in members if inspect.isroutine(each))
    written = (each for each in functions if type(each) is types.FunctionType)
    return next((each for each in written if each.__qualname__.startswith(kind.__qualname__)), None)
