"""Edit a saved workflow step by step, as an editor does."""

import copy
from collections.abc import Mapping
from typing import Any, Self

from bioimageflow_nb.core.text.suggest import suggest
from bioimageflow_nb.engine.planning.plan import Plan
from bioimageflow_nb.graph.errors import ValidationError
from bioimageflow_nb.graph.graph import errors_of
from bioimageflow_nb.graph.nesting import WorkflowNode
from bioimageflow_nb.workflow.saving.constants import serialize_constant
from bioimageflow_nb.workflow.saving.grammar import Record, checked
from bioimageflow_nb.workflow.saving.writing import constant_of
from bioimageflow_nb.workflow.workflow import Workflow


class WorkflowSession:
    """Holds what `Workflow.to_dict` gave, which may have faults between edits, and builds a `Workflow` on demand.

    Attributes:
        errors: What the last `validate` found.
    """

    def __init__(self, data: Mapping[str, Any] | None = None) -> None:
        self._data = Workflow().to_dict() if data is None else copy.deepcopy(dict(data))
        self._graph: Record = checked(self._data)[0]
        self._workflow: Workflow | None = None
        self._faults: dict[str, list[ValidationError]] = {}
        self.errors: list[ValidationError] = []

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        return cls(data)

    @property
    def nodes(self) -> dict[str, Record]:
        """A copy of each node's record, by name."""
        return {record["name"]: record for record in copy.deepcopy(self._graph["nodes"])}

    @property
    def edges(self) -> list[Record]:
        return copy.deepcopy(self._graph["edges"])

    @property
    def failed_nodes(self) -> dict[str, ValidationError]:
        """The nodes that could not be built."""
        return self.to_workflow().failed_nodes

    @property
    def is_partial(self) -> bool:
        return self.to_workflow().is_partial

    def add_node(self, node: Mapping[str, Any]) -> None:
        self._restructure(nodes=[*self._graph["nodes"], copy.deepcopy(dict(node))])

    def remove_node(self, name: str) -> None:
        """Remove a node with its edges, and the outputs that it published."""
        removed, interface = self._find("nodes", "name", name), self._graph["interface"]
        inputs = [
            each | {"targets": [target for target in each["targets"] if target["node"] != name]}
            for each in interface["inputs"]
        ]
        outputs = [each for each in interface["outputs"] if each["source"]["node"] != name]
        self._restructure(
            nodes=[record for record in self._graph["nodes"] if record is not removed],
            edges=[edge for edge in self._graph["edges"] if name not in (edge["source_node"], edge["target_node"])],
            interface={"inputs": inputs, "outputs": outputs},
        )

    def add_edge(self, edge: Mapping[str, Any]) -> None:
        self._restructure(edges=[*self._graph["edges"], copy.deepcopy(dict(edge))])

    def remove_edge(self, edge_id: str) -> None:
        removed = self._find("edges", "id", edge_id)
        self._restructure(edges=[edge for edge in self._graph["edges"] if edge is not removed])

    def set_constant(self, node_name: str, field: str, value: Any) -> None:
        """Set an input; that of a nested workflow by its id. A faulty value is kept, for `validate` to report."""
        record = self._find("nodes", "name", node_name)
        constants = record["constants" if record["type"] == "tool" else "bindings"]
        constants[field] = serialize_constant(value)
        node = self._workflow.nodes.get(node_name) if self._workflow else None
        if node is None or isinstance(node, WorkflowNode) or field in node.bindings or field in node.ports:
            self._workflow = None
            return
        columns = node.get_output_schema()
        with node.workflow.capture_errors():
            node.update(**{field: value})
        constants[field] = constant_of(node, field)
        self._faults.pop(node_name, None)
        if node.get_output_schema() != columns:
            self._faults = {}

    def set_enabled(self, node_name: str, enabled: bool) -> None:
        record = self._find("nodes", "name", node_name)
        record.pop("enabled", None)
        record |= {} if enabled else {"enabled": False}
        if self._workflow and node_name in self._workflow.nodes:
            self._workflow.nodes[node_name].enabled = enabled

    def to_dict(self) -> dict[str, Any]:
        return copy.deepcopy(self._data)

    def to_workflow(self) -> Workflow:
        """The same object until a node or an edge is added or removed. Nodes that cannot be built are left out."""
        if self._workflow is None:
            self._workflow = Workflow.from_dict(self._data, validate_only=True, partial=True, auto_install=False)[0]
            self._faults = {}
        return self._workflow

    def validate(self) -> list[ValidationError]:
        """Every fault. Only the nodes that an edit may have reached are checked again."""
        workflow = self.to_workflow()
        self._faults |= {name: errors_of(node) for name, node in workflow.nodes.items() if name not in self._faults}
        self.errors = [*workflow._left_out, *(error for name in workflow.nodes for error in self._faults[name])]
        return list(self.errors)

    def plan(self, dev_mode: bool = False) -> Plan:
        """As `Workflow.plan`, which looks at the store anew each time."""
        return self.to_workflow().plan(dev_mode)

    def _find(self, part: str, key: str, wanted: str) -> Record:
        records = {record[key]: record for record in self._graph[part]}
        if wanted not in records:
            raise KeyError(f"There is no {part[:-1]} '{wanted}'. {suggest(wanted, records, part)}")
        return records[wanted]

    def _restructure(self, **parts: Any) -> None:
        checked(self._graph | parts)
        self._graph.update(parts)
        self._workflow = None
