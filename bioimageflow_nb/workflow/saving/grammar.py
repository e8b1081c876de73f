"""What a saved workflow may hold. Checking it runs none of its code."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Annotated, Any, Literal, NotRequired, TypedDict, TypeVar

import pydantic
from pydantic import AfterValidator, Field

from bioimageflow_nb.core.types import ImageSpec
from bioimageflow_nb.graph.errors import GraphError, ValidationErrorKind
from bioimageflow_nb.graph.nesting import MAX_DEPTH
from bioimageflow_nb.graph.schema import serialize_image_spec
from bioimageflow_nb.toolcode.transport.sources import Source, files_of
from bioimageflow_nb.workflow.saving.constants import deserialize_constant

type Record = dict[str, Any]
VERSION = 1
Text = Annotated[str, Field(min_length=1)]
Name = Annotated[str, Field(pattern=r"^[^/\x00]+$")]
Position = Annotated[int, Field(ge=0)]
Item = TypeVar("Item")
Many = Annotated[list[Item], Field(fail_fast=True)]  # A report of millions of faults would not fit in memory.
Constant = Annotated[dict[str, Any], AfterValidator(deserialize_constant)]


def _check_schema(schema: Record) -> Record:
    """Other keys are kept as they come."""
    try:
        serialize_image_spec(ImageSpec(**schema.get("image_spec") or {}))
    except TypeError:
        raise ValueError("Its image_spec must hold lists of semantics, layouts, dtypes and formats") from None
    return schema


class _FieldPort(TypedDict):
    kind: Literal["field"]
    name: Text


class _PositionalPort(TypedDict):
    kind: Literal["positional"]
    index: Position


class _WorkflowPort(TypedDict):
    kind: Literal["workflow"]
    id: Text


class _Target(TypedDict):
    node: Name
    port: Annotated[_FieldPort | _PositionalPort | _WorkflowPort, Field(discriminator="kind")]


class _Declared(TypedDict):
    id: Text
    name: Text
    schema: NotRequired[Annotated[dict[str, Any], AfterValidator(_check_schema)] | None]


class _Input(_Declared):
    kind: Literal["field", "dataframe"]
    default: NotRequired[Constant]
    targets: Many[_Target]


class _Column(TypedDict):
    node: Name
    column: Text


class _Output(_Declared):
    source: _Column


class _Interface(TypedDict):
    inputs: Many[_Input]
    outputs: Many[_Output]


class _Node(TypedDict):
    name: Name
    enabled: NotRequired[bool]


class _ToolNode(_Node):
    type: Literal["tool"]
    tool_module: Text
    tool_class: Text
    tool_package: Text | None
    tool_package_version: Text | None
    constants: dict[str, Constant]
    source_module: NotRequired[Text]
    output_templates: NotRequired[dict[str, str]]


class _WorkflowNode(_Node):
    type: Literal["workflow"]
    workflow: dict[str, Any]
    bindings: dict[str, Constant]


class _Edge(TypedDict):
    id: Text
    source_node: Name
    target_node: Name


class _ColumnEdge(_Edge):
    type: Literal["column"]
    source_output: Text
    target_input: Text


class _TableEdge(_Edge):
    type: Literal["dataframe"]
    target_position: NotRequired[Position]
    target_input: NotRequired[Text]


class _Config(TypedDict, total=False):
    storage_path: str
    engine: Literal["wetlands", "direct"]
    execution: Literal["parallel", "sequential"]
    output_view: dict[str, Any] | None


class _Graph(TypedDict):
    schema_version: Literal[1]
    name: Name
    display_name: str
    interface: _Interface
    nodes: Many[Annotated[_ToolNode | _WorkflowNode, Field(discriminator="type")]]
    edges: Many[Annotated[_ColumnEdge | _TableEdge, Field(discriminator="type")]]
    config: _Config


class _Source(TypedDict):
    id: Text
    module: str
    filename: str
    source_hash: str


class _Module(_Source):
    source: str


class _File(TypedDict):
    path: str
    encoding: Literal["base64"]
    content: str
    source_hash: str


class _Bundle(_Source):
    root_package: Literal["tools"]
    files: Many[_File]


class _Archive(TypedDict):
    archive_version: Literal[1]
    workflow: dict[str, Any]
    custom_sources: Many[dict[str, Any]]


_ADAPTERS: dict[type, pydantic.TypeAdapter[Any]] = {}
_REASONS = {"extra_forbidden": "This key is unknown", "missing": "This key is missing"}


def checked(data: Any) -> tuple[Record, dict[str, Source]]:
    """The graph of a saved workflow, and the sources that it carries by their ids.

    Raises:
        ValueError: With the place of the first fault.
    """
    sources: list[Source] = []
    if isinstance(data, dict) and "archive_version" in data:
        _check(_Archive, data, "archive")
        data, sources = data["workflow"], data["custom_sources"]
    for number, source in enumerate(sources):
        _check(_Bundle if "files" in source else _Module, source, f"custom_sources[{number}]")
        files_of(source)
    _refuse_repeats((source["id"] for source in sources), "custom_sources", "id")
    _check_graph(data, "workflow", 1)
    return data, {source["id"]: source for source in sources}


def node_records(graph: Record, prefix: str = "") -> Iterator[tuple[str, Record]]:
    """Each node at every level, with its scoped name."""
    for node in graph["nodes"]:
        yield prefix + node["name"], node
        if node["type"] == "workflow":
            yield from node_records(node["workflow"], f"{prefix}{node['name']}/")


def _check_graph(graph: Any, where: str, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise GraphError(f"Workflows nest at most {MAX_DEPTH} deep, and {where} lies deeper.")
    _check(_Graph, graph, where)
    declared = [*graph["interface"]["inputs"], *graph["interface"]["outputs"]]
    for key in ("id", "name"):
        _refuse_repeats((each[key] for each in declared), f"{where}.interface", key)
    _refuse_repeats((edge["id"] for edge in graph["edges"]), f"{where}.edges", "id")
    _refuse_repeats((node["name"] for node in graph["nodes"]), f"{where}.nodes", "name")
    if any(each["name"] == "name" for each in graph["interface"]["inputs"]):
        raise GraphError(f"{where} has an input called 'name', which names the node. Rename it.")
    for edge in graph["edges"]:
        if ("target_position" in edge) == ("target_input" in edge):
            raise GraphError(f"In {where}, edge '{edge['id']}' must have one of target_position and target_input.")
    for node in graph["nodes"]:
        if node["type"] == "workflow":
            _check_graph(node["workflow"], f"{where}/{node['name']}", depth + 1)


def _check(kind: type, record: Any, where: str) -> None:
    for key in ("archive_version", "schema_version") if isinstance(record, dict) else ():
        if type(version := record.get(key)) is int and version > VERSION:
            raise GraphError(
                f"{where} has {key} {version}, newer than the {VERSION} known here. Update bioimageflow-nb."
            )
    if kind not in _ADAPTERS:
        # Wrapped in a list, since pydantic takes no configuration for a bare TypedDict.
        _ADAPTERS[kind] = pydantic.TypeAdapter(list[kind], config={"extra": "forbid", "strict": True})  # type: ignore[valid-type]
    try:
        _ADAPTERS[kind].validate_python([record])
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        reason = _REASONS.get(first["type"], first["msg"].removeprefix("Value error, ").rstrip("."))
        raise GraphError(f"{where}{_place(record, first['loc'][1:])}: {reason}.") from None


def _place(record: Any, steps: tuple[Any, ...]) -> str:
    place = ""
    for step in steps:
        if isinstance(step, int):
            record = record[step]
            label = record.get("name", record.get("id", step)) if isinstance(record, dict) else step
            place += f"[{label!r}]"
        elif isinstance(record, dict) and step not in (record.get("type"), record.get("kind")):
            place, record = f"{place}.{step}", record.get(step)
    return place


def _refuse_repeats(values: Iterable[str], where: str, key: str) -> None:
    for value, count in Counter(values).items():
        if count > 1:
            kind = ValidationErrorKind.DUPLICATE_NAME if key == "name" else None
            raise GraphError(f"{where} has the {key} '{value}' {count} times. Each must be unique.", kind=kind)
