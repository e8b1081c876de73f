"""The files that nodes write outside the store. A tool names those of its inputs in `_destinations`."""

import os
from collections.abc import Iterator
from pathlib import PurePath

from bioimageflow_nb.core.text.addresses import Url
from bioimageflow_nb.core.text.names import folded
from bioimageflow_nb.graph.errors import BindingError, ValidationErrorKind
from bioimageflow_nb.graph.node import Node, in_order
from bioimageflow_nb.graph.parameters import map_paths


class DestinationError(BindingError):
    """A node would replace a file that it is made from, or that another node writes."""

    kind = ValidationErrorKind.PARAMETER_INVALID


def destination_faults(node: Node) -> Iterator[DestinationError]:
    # While a node is being built, the one that it will replace is still there.
    if not node.enabled or node._owner.nodes.get(node.name) is not node:
        return
    for name, path in _written_by(node).items():
        for other in node._owner.nodes.values():
            if other is not node and other.enabled and _place(path) in map(_place, _written_by(other).values()):
                message = f"The nodes '{node.name}' and '{other.name}' both write {path}. Give each a file of its own."
                yield DestinationError(message, field=name)
        for other in in_order(node.upstream):
            read: list[PurePath | Url] = []
            map_paths([value for key, value in other.constants.items() if key not in _written_by(other)], read.append)
            if _place(path) in map(_place, read):
                yield DestinationError(
                    f"Node '{node.name}' would replace {path}, which '{other.name}' reads for it. Choose another name.",
                    field=name,
                )


def _written_by(node: Node) -> dict[str, PurePath | Url]:
    values = {name: node.constants.get(name) for name in getattr(node.tool, "_destinations", ())}
    return {name: value for name, value in values.items() if isinstance(value, PurePath | Url)}


def _place(path: PurePath | Url) -> str:
    return path if isinstance(path, Url) else folded(os.path.realpath(path))
