"""An index of the tools in versioned packages, for menus and editors."""

import inspect
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from bioimageflow_nb.core.tool import BaseTool, ProcessingTool, is_batch_tool
from bioimageflow_nb.graph.graph import Graph
from bioimageflow_nb.graph.nesting import tool_nodes
from bioimageflow_nb.graph.schema import serialize_input_schema, serialize_output_schema
from bioimageflow_nb.graph.table_tool import DataFrameTool, overrides
from bioimageflow_nb.toolcode.packages.importing import modules_of, own_tool_classes
from bioimageflow_nb.toolcode.packages.loading import get_tool_package_info, load_versioned_package
from bioimageflow_nb.toolcode.packages.tool_store import StorePath, install_package
from bioimageflow_nb.toolcode.transport.packing import as_tool, unpack
from bioimageflow_nb.workflow.saving.grammar import checked, node_records
from bioimageflow_nb.workflow.saving.writing import is_custom


@dataclass(frozen=True)
class ToolMetadata:
    """What a menu shows of a tool, and what `resolve_tool_class` needs to find it."""

    package: str
    version: str
    module: str
    class_name: str
    inputs_schema: dict[str, Any]
    outputs_schema: dict[str, Any]
    display_name: str
    tags: tuple[str, ...]


class ToolRegistry:
    """The tools of the packages that have been registered. Only `install_package` uses the network.

    Where several packages or versions have a tool of one name, that name finds the one registered last.

    Args:
        store_path: The tool store, as for `load_versioned_package`.
    """

    def __init__(self, store_path: StorePath = None) -> None:
        self._store_path = store_path
        self._tools: dict[tuple[str, ...], tuple[ToolMetadata, type[BaseTool]]] = {}

    def install_package(self, package: str, version: str) -> None:
        """Put a package in the tool store, unless it is there. This does not register it.

        Raises:
            PackageInstallError: With the installer's reason.
        """
        install_package(package, version, self._store_path)

    def register_package(self, package: str, version: str) -> list[ToolMetadata]:
        """Load an installed package and index its tools, without its private classes and the bases of families.

        Raises:
            FileNotFoundError: If that version is not in the store.
        """
        scoped_name = load_versioned_package(package, version, self._store_path).__name__
        classes = [kind for name in sorted(modules_of(scoped_name)) for kind in own_tool_classes(sys.modules[name])]
        return self._register(list(filter(_is_usable, classes)))

    def register_workflow(self, workflow: Graph | Mapping[str, Any]) -> list[ToolMetadata]:
        """Index the tools that a workflow, or its export as a dict, carries. For an export, this runs their code."""
        if isinstance(workflow, Graph):
            return self._register([type(node.tool) for node in tool_nodes(workflow) if is_custom(node.tool)])
        graph, sources = checked(workflow)
        records = (record for _, record in node_records(graph) if record.get("source_module") in sources)
        found = (unpack(sources[each["source_module"]], each["tool_module"], each["tool_class"]) for each in records)
        return self._register([type(as_tool(each)) for each in found])

    def _register(self, classes: list[type[BaseTool]]) -> list[ToolMetadata]:
        found = [(_describe(kind), kind) for kind in dict.fromkeys(classes)]
        for metadata, kind in found:
            key = (metadata.version, metadata.module, metadata.class_name)
            self._tools.pop(key, None)
            self._tools[key] = metadata, kind
        return [metadata for metadata, _ in found]

    def get_class(self, class_name: str) -> type[BaseTool] | None:
        """The class of a registered tool, or None."""
        return self._latest(class_name)[1]

    def get_metadata(self, class_name: str) -> ToolMetadata | None:
        """The description of a registered tool, or None."""
        return self._latest(class_name)[0]

    def list_tools(self) -> list[ToolMetadata]:
        """Every version of every tool, in the order of registration."""
        return [metadata for metadata, _ in self._tools.values()]

    def forget(self, class_name: str) -> None:
        """Drop the tools of this name, if any, from the index. Their packages stay loaded."""
        self._tools = {key: entry for key, entry in self._tools.items() if entry[0].class_name != class_name}

    def _latest(self, class_name: str) -> tuple[ToolMetadata, type[BaseTool]] | tuple[None, None]:
        return next((each for each in reversed(self._tools.values()) if each[0].class_name == class_name), (None, None))


def _is_usable(kind: type[BaseTool]) -> bool:
    if kind.__name__.startswith("_") or inspect.isabstract(kind):
        return False
    if issubclass(kind, ProcessingTool):
        return kind.Outputs is not None and (kind.process_row is not ProcessingTool.process_row or is_batch_tool(kind))
    return issubclass(kind, DataFrameTool) and (
        kind.Outputs is not None or overrides(kind, "transform", "merge_dataframes")
    )


def _describe(kind: type[BaseTool]) -> ToolMetadata:
    package, version, module = get_tool_package_info(kind)
    return ToolMetadata(
        package=package or "",
        version=version or "",
        module=module,
        class_name=kind.__name__,
        inputs_schema=serialize_input_schema(kind),
        outputs_schema=serialize_output_schema(kind),
        display_name=kind.display_name or kind.__name__,
        tags=tuple(kind.tags),
    )
