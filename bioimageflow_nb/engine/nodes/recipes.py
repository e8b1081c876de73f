"""What a node computes, apart from the rows that it is given."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePath
from typing import Any

from bioimageflow_nb.core.model import fields_of
from bioimageflow_nb.core.text.secrets import without_secrets
from bioimageflow_nb.core.tool import ProcessingTool
from bioimageflow_nb.core.worker.wire import Shipment
from bioimageflow_nb.engine.errors import EnvironmentMismatchError
from bioimageflow_nb.engine.nodes.software import environment_identity, normalized_dependencies
from bioimageflow_nb.engine.placement import is_isolated
from bioimageflow_nb.graph.checks import faults_of
from bioimageflow_nb.graph.node import ColumnRef, Node, in_order
from bioimageflow_nb.graph.parameters import default_value, map_paths
from bioimageflow_nb.store import digest_of
from bioimageflow_nb.store.codec import Codec
from bioimageflow_nb.toolcode.identity.tools import ToolIdentity, identify

# The version of the cache keys. Raise it when results that were stored under the present ones may be wrong.
_KEYS = 2


@dataclass(frozen=True)
class Recipe:
    """
    Attributes:
        node: A snapshot, which later edits do not reach.
        values: Each input that is not a column, defaults included.
        description: The tool, its environment and the values as JSON. Plans compare it with the last run's.
        id: Names the row cache. Nodes share one if they differ only in their names, in their columns, or in the folders
            of the files that they are given.
        shipment: The tool as a worker gets it. None for one that runs in the kernel.
    """

    node: Node
    identity: ToolIdentity
    values: dict[str, Any]
    description: dict[str, Any]
    id: str
    shipment: Shipment | None

    @property
    def name(self) -> str:
        return self.node.name

    @cached_property
    def digest(self) -> str:
        """Of the whole description, folders included."""
        return digest_of(self.description)

    @property
    def upstream(self) -> tuple[str, ...]:
        return tuple(node.name for node in self.node.upstream)

    @property
    def inputs(self) -> dict[str, list[str]]:
        """The upstream node, and the column, of each input. Tables are named by their position."""
        tables = {f"table {number}": [table.name] for number, table in enumerate(self.node.tables, 1)}
        return tables | {name: [each.node.name, each.column] for name, each in sorted(self.node.bindings.items())}


def skipped_nodes(nodes: Iterable[Node]) -> dict[str, str]:
    """Each node that cannot run, with the disabled node that is the cause. The nodes come in order."""
    causes: dict[str, str] = {}
    for node in nodes:
        inherited = next((causes[each.name] for each in node.upstream if each.name in causes), None)
        if cause := inherited if node.enabled else node.name:
            causes[node.name] = cause
    return causes


def recipes_for(targets: Iterable[Node], codec: Codec, dev_mode: bool, use_wetlands: bool | None) -> dict[str, Recipe]:
    """The recipe of every node that the targets need, in order. Raises the first fault of any of them."""
    nodes = in_order(targets)
    _check_environments(nodes)
    known: dict[object, tuple[ToolIdentity, Shipment | None, dict[str, Any]]] = {}
    recipes = {}
    for node in nodes:
        for fault in faults_of(node):
            raise fault
        alike = id(node.tool) if vars(node.tool) else type(node.tool)
        if alike not in known:
            identity = identify(node.tool, dev_mode=dev_mode)
            shipment = _ship(node.tool, identity) if is_isolated(node.tool, use_wetlands) else None
            known[alike] = (
                identity,
                shipment,
                without_secrets(environment_identity(node.tool, is_isolated=bool(shipment))),
            )
        recipes[node.name] = _recipe(copy.copy(node), *known[alike], codec)
    return recipes


def _ship(tool: Any, identity: ToolIdentity) -> Shipment:
    from bioimageflow_nb.toolcode.transport.shipping import ship

    return ship(tool, identity)


def _recipe(
    node: Node, identity: ToolIdentity, shipment: Shipment | None, environment: dict[str, Any], codec: Codec
) -> Recipe:
    values = {
        name: node.constants[name] if name in node.constants else default_value(field)
        for name, field in fields_of(node.tool.Inputs).items()
        if name not in node.bindings
    }
    parameters = {}
    for name, value in values.items():
        try:
            parameters[name] = codec.encode(value)
        except TypeError as error:
            raise TypeError(f"Input '{name}' of node '{node.name}': {error}") from None
    description: dict[str, Any] = {
        "keys": _KEYS,
        "tool": type(node.tool).__name__,
        "code": (shipment or identity).digest,
        "environment": environment,
        "parameters": {name: without_secrets(value) for name, value in parameters.items()},
    }
    if layouts := {name: each for name, column in node.bindings.items() if (each := _unlike_volumes(column))}:
        description["layouts"] = layouts
    movable = values.keys() - getattr(node.tool, "_destinations", ()) if isinstance(node.tool, ProcessingTool) else ()
    names = {name: without_secrets(codec.encode(map_paths(values[name], _file_name))) for name in movable}
    anywhere = description | {"parameters": description["parameters"] | names}
    return Recipe(node, identity, values, description, digest_of(anywhere), shipment)


def _unlike_volumes(column: ColumnRef) -> list[str]:
    """The layouts that a column declares, if they rule out the volume that three unnamed axes are taken for."""
    entry = (column.node.get_output_schema() or {}).get(column.column, {})
    layouts = (entry.get("items", entry).get("image_spec") or {}).get("layouts", [])
    return layouts if "ZYX" not in layouts and {"TYX", "CYX"} & set(layouts) else []


def _file_name(path: PurePath | str) -> object:
    """Its content is in the key of each row. A URL stays whole."""
    return {"file": path.name} if isinstance(path, PurePath) else path


def _check_environments(nodes: list[Node]) -> None:
    first_with: dict[str, ProcessingTool] = {}
    for tool in (node.tool for node in nodes if isinstance(node.tool, ProcessingTool)):
        other = first_with.setdefault(tool.environment.name, tool)
        ours, theirs = tool.environment, other.environment
        if ours is not theirs and normalized_dependencies(ours) != normalized_dependencies(theirs):
            raise EnvironmentMismatchError(
                f"{type(other).__name__} and {type(tool).__name__} both name the environment '{ours.name}', with "
                f"{theirs.dependencies} and {ours.dependencies}. Share one EnvironmentSpec, or rename one."
            )
