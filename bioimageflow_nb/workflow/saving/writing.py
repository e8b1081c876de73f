"""Write a workflow as records."""

import copy
import hashlib
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from bioimageflow_nb.core.model import MISSING, fields_of
from bioimageflow_nb.core.tool import BaseTool
from bioimageflow_nb.graph.interface import Port, WorkflowInput, WorkflowOutput
from bioimageflow_nb.graph.nesting import WorkflowNode, targets_of
from bioimageflow_nb.graph.node import ColumnRef, Node
from bioimageflow_nb.graph.parameters import converter, map_paths
from bioimageflow_nb.graph.schema import column_schema
from bioimageflow_nb.toolcode.identity.installed import LIBRARY
from bioimageflow_nb.toolcode.packages.loading import get_tool_package_info
from bioimageflow_nb.toolcode.transport.extraction import is_installed
from bioimageflow_nb.toolcode.transport.packing import Carried, pack, refuse_state
from bioimageflow_nb.toolcode.transport.sources import Source
from bioimageflow_nb.workflow.saving.constants import RelativePath, serialize_constant, serialize_for
from bioimageflow_nb.workflow.saving.grammar import VERSION, Record

if TYPE_CHECKING:
    from bioimageflow_nb.workflow.workflow import Workflow

BUILT_IN = f"{LIBRARY}.tools"
COMMON = "bioimageflow_common_tools"
_MERGES = ("Collect", "Concat", "CrossJoin", "InnerJoin", "JoinOnColumn")
_COMMON_MODULES = {"Files": "files", "Generate": "generate"} | dict.fromkeys(_MERGES, "merge")


def is_custom(tool: BaseTool) -> bool:
    """Whether a colleague gets this tool only if the workflow carries it."""
    package, _, module = get_tool_package_info(tool)
    return package is None and not is_installed(module)


class Writer:
    """With the `folder` of the file, the paths that were given as relative ones are saved from there."""

    def __init__(self, *, carries_tools: bool, folder: Path | None = None) -> None:
        self._carries_tools, self._folder = carries_tools, folder
        self._carried: dict[type, Carried | None] = {}
        self._sources: dict[str, Source] = {}

    def write(self, workflow: "Workflow") -> Record:
        graph = self._graph(workflow)
        sources = copy.deepcopy(list(self._sources.values()))
        return {"archive_version": VERSION, "workflow": graph, "custom_sources": sources} if sources else graph

    def _graph(self, workflow: "Workflow") -> Record:
        config: Record = {"storage_path": workflow._typed_path, "execution": workflow.execution}
        config |= {} if workflow.engine == "auto" else {"engine": workflow.engine}
        config |= {} if workflow.output_view.mode == "none" else {"output_view": workflow.output_view.to_dict()}
        return {
            "schema_version": VERSION,
            "name": workflow.name,
            "display_name": workflow.display_name,
            "interface": {
                "inputs": list(map(_input, workflow.inputs.values())),
                "outputs": list(map(_output, workflow.outputs.values())),
            },
            "nodes": list(map(self._node, workflow.nodes.values())),
            "edges": [edge for node in workflow.nodes.values() for edge in _edges(node)],
            "config": config,
        }

    def _node(self, node: Node) -> Record:
        constants = {_key(node, name): constant_of(node, name, self._folder) for name in node.constants}
        if isinstance(node, WorkflowNode):
            record = {"type": "workflow", "workflow": self._graph(cast("Workflow", node.workflow))}
            record["bindings"] = constants
        else:
            record = {"type": "tool", **self._tool(node.tool), "constants": constants}
            record |= {"output_templates": dict(node.output_templates)} if node.output_templates else {}
        return {"name": node.name, **record, **({} if node.enabled else {"enabled": False})}

    def _tool(self, tool: BaseTool) -> Record:
        refuse_state(tool)
        kind = type(tool)
        package, version, module = get_tool_package_info(tool)
        if getattr(sys.modules.get(BUILT_IN), kind.__name__, None) is kind:
            module = f"{COMMON}.{_COMMON_MODULES[kind.__name__]}" if kind.__name__ in _COMMON_MODULES else BUILT_IN
        if kind not in self._carried:
            self._carried[kind] = pack(tool) if self._carries_tools and is_custom(tool) else None
        record: Record = {"tool_module": module, "tool_class": kind.__name__}
        record |= {"tool_package": package, "tool_package_version": version}
        if carried := self._carried[kind]:
            record |= {"tool_module": carried.module, "source_module": self._source_id(carried.source)}
        return record

    def _source_id(self, source: Source) -> str:
        # Two files that were loaded may have used one id for different code.
        if self._sources.get(source["id"], source)["source_hash"] != source["source_hash"]:
            source = source | {"id": f"m_{source['source_hash'][:16]}"}
        return self._sources.setdefault(source["id"], source)["id"]


def constant_of(node: Node, name: str, folder: Path | None = None) -> Record:
    value, field = node.constants[name], fields_of(node.tool.Inputs).get(name)
    if folder:
        value = map_paths(value, lambda path: _from(folder, path) if str(path) in node._relative_paths else path)
    try:
        return serialize_for(value, converter(field)) if field else serialize_constant(value)
    except (TypeError, ValueError) as error:
        raise type(error)(f"Input '{name}' of node '{node.name}': {error}") from None


def _from(folder: Path, path: Any) -> Any:
    try:
        return RelativePath(os.path.relpath(path, folder).replace(os.sep, "/"))
    except ValueError:  # On Windows, they lie on different drives.
        return path


def _key(node: Node, port: Port) -> Any:
    given = node.workflow.inputs.get(str(port)) if isinstance(node, WorkflowNode) else None
    return given.id if given else port


def _column_key(column: ColumnRef) -> str:
    published = column.node.workflow.outputs.get(column.column) if isinstance(column.node, WorkflowNode) else None
    return published.id if published else column.column


def _input(given: WorkflowInput) -> Record:
    record: Record = {"id": given.id, "name": given.name, "kind": given.kind}
    record |= {"schema": copy.deepcopy(given.schema)} if given.schema else {}
    record |= {} if given.default is MISSING else {"default": serialize_constant(given.default)}
    return record | {"targets": [{"node": node.name, "port": _port(node, port)} for node, port in targets_of(given)]}


def _port(node: Node, port: Port) -> Record:
    if isinstance(node, WorkflowNode):
        return {"kind": "workflow", "id": _key(node, port)}
    return {"kind": "positional", "index": port} if isinstance(port, int) else {"kind": "field", "name": port}


def _output(published: WorkflowOutput) -> Record:
    column = published.source
    entry = (column.node.get_output_schema() or {}).get(column.column, column_schema())
    schema = published.schema or {"type": entry["type"], "image_spec": entry.get("image_spec")}
    source = {"node": column.node.name, "column": _column_key(column)}
    return {"id": published.id, "name": published.name, "schema": copy.deepcopy(schema), "source": source}


def _edges(node: Node) -> Iterator[Record]:
    positions = [number for number in range(len(node.tables) + len(node.ports)) if number not in node.ports]
    ports: Sequence[Port] = node._table_names or positions
    for port, table in zip(ports, node.tables, strict=False):
        end = {"target_position" if isinstance(port, int) else "target_input": _key(node, port)}
        yield _edge(node, port, {"type": "dataframe", "source_node": table.name, "target_node": node.name, **end})
    for name, column in node.bindings.items():
        start = {"type": "column", "source_node": column.node.name, "source_output": _column_key(column)}
        yield _edge(node, name, {**start, "target_node": node.name, "target_input": _key(node, name)})


def _edge(node: Node, port: Port, record: Record) -> Record:
    digest = hashlib.sha256(":".join(map(str, record.values())).encode()).hexdigest()
    return {"id": node._edge_ids.get(port, f"edge-{digest[:20]}"), **record}
