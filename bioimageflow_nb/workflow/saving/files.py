"""Read and write the file of a saved workflow, and say what it holds."""

import io
import json
import os
import zipfile
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bioimageflow_nb.store.files import unique_name
from bioimageflow_nb.toolcode.carrying.sources import files_of
from bioimageflow_nb.workflow.saving.grammar import Record, checked, node_records

MEMBER = "workflow.json"
MAX_BYTES = 256 * 2**20


@dataclass(frozen=True)
class WorkflowContents:
    """What loading a saved workflow would run and install.

    Attributes:
        nodes: The tool of each node, by the node's scoped name.
        packages: Those that loading installs, as `name==version`.
        code: The text of each file that it carries, by `<source id>/<path>`.
    """

    name: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    nodes: dict[str, str]
    packages: tuple[str, ...]
    code: dict[str, str] = field(repr=False)


def contents_of(data: Any) -> WorkflowContents:
    graph, sources = checked(data)
    tools = {name: record for name, record in node_records(graph) if record["type"] == "tool"}
    pins = {(record["tool_package"], record["tool_package_version"]) for record in tools.values()}
    return WorkflowContents(
        name=graph["name"],
        inputs=tuple(each["name"] for each in graph["interface"]["inputs"]),
        outputs=tuple(each["name"] for each in graph["interface"]["outputs"]),
        nodes={name: f"{record['tool_module']}.{record['tool_class']}" for name, record in tools.items()},
        packages=tuple(sorted("==".join(pin) for pin in pins if all(pin))),
        code={
            f"{key}/{path}": content.decode(errors="replace")
            for key, source in sources.items()
            for path, content in files_of(source).items()
        },
    )


def read(path: Path) -> Any:
    try:
        if path.suffix.lower() != ".zip":
            _refuse_size(path.stat().st_size)
            return json.loads(path.read_bytes())
        with zipfile.ZipFile(path) as archive:
            _refuse_size(archive.getinfo(MEMBER).file_size)
            return json.loads(archive.read(MEMBER))
    except (ValueError, KeyError, EOFError, RecursionError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(f"{path} cannot be read as a saved workflow: {error}.") from None


def write(path: Path, data: Record) -> None:
    content = json.dumps(data, indent=2).encode() + b"\n"
    _refuse_size(len(content))
    if path.suffix.lower() == ".zip":
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(MEMBER, content)
        content = packed.getvalue()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{unique_name()}")
    draft.write_bytes(content)
    os.replace(draft, path)


def _refuse_size(size: int) -> None:
    if size > MAX_BYTES:
        raise ValueError(f"a saved workflow holds at most {MAX_BYTES // 2**20} MiB, and this has {size:,} bytes")
