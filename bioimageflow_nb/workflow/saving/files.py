"""Read and write the file of a saved workflow, and say what it holds."""

import contextlib
import functools
import io
import json
import os
import zipfile
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from bioimageflow_nb.core.text.secrets import first_secret
from bioimageflow_nb.graph.parameters import texts_in
from bioimageflow_nb.store.outputs.user_files import replacing
from bioimageflow_nb.toolcode.transport.packing import ToolExportError
from bioimageflow_nb.toolcode.transport.sources import files_of
from bioimageflow_nb.workflow.saving.constants import RELATIVE_PATH
from bioimageflow_nb.workflow.saving.grammar import Record, checked, node_records

MEMBER = "workflow.json"
MAX_BYTES = 64 * 2**20
# Whoever names one of these expects something else, and may have a file of that name.
_OTHER_WORK = (".py", ".ipynb", ".csv", ".tsv", ".xlsx", ".parquet", ".html")
_UNREADABLE = (ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error)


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


def read(path: Path, folder: Path | None = None) -> Any:
    """With a `folder`, its relative paths start from there."""
    locate = functools.partial(_located, folder) if folder else None
    try:
        with path.open("rb") as file:
            content = _bounded(file)
        return json.loads(_unzipped(content) if path.suffix.lower() == ".zip" else content, object_hook=locate)
    except _UNREADABLE as error:
        raise ValueError(f"{path} cannot be read as a saved workflow: {str(error) or 'it ends early'}.") from None


def _located(folder: Path, record: Record) -> Record:
    if record.get("__type__") != RELATIVE_PATH or not isinstance(record.get("value"), str):
        return record
    path = os.path.join(folder, record["value"])
    with contextlib.suppress(ValueError):  # It stays relative where it can, for the next export.
        path = os.path.relpath(path)
    return record | {"value": path}


def _unzipped(content: bytes) -> bytes:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if MEMBER not in archive.namelist():
            raise ValueError(f"it has no {MEMBER} at its top level")
        # With the other methods, zipfile unpacks more than it is asked for.
        if archive.getinfo(MEMBER).compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError(f"its compression is not the usual one. Unpack it, and load its {MEMBER}")
        with archive.open(MEMBER) as member:
            return _bounded(member)


def _bounded(file: IO[bytes]) -> bytes:
    content = file.read(MAX_BYTES + 1)
    _refuse_size(len(content))
    return content


def write(path: Path, data: Record) -> None:
    if path.is_dir() or path.suffix.lower() in _OTHER_WORK:
        raise ValueError(
            f"A workflow is saved as JSON, which does not belong in {path}. Name a file that ends in .json or .zip. "
            "To save its results, use SaveTable or wf.export_outputs()."
        )
    content = json.dumps(data, indent=2).encode() + b"\n"
    _refuse_size(len(content))
    if path.suffix.lower() == ".zip":
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(MEMBER, content)
        content = packed.getvalue()
    with replacing(path, "a saved workflow", _is_workflow) as draft:
        draft.write_bytes(content)


def refuse_secrets(data: Record) -> None:
    """The file is made to be handed on, and a workflow with its secret left out would not be the same."""
    graph, sources = checked(data)
    parts = {f"Node '{name}'": record for name, record in node_records(graph)} | {"The workflow": graph}
    for where, part in parts.items():
        if line := first_secret("\n".join(texts_in(part))):
            raise ValueError(
                f"{where} holds a password or a token, which the file would give away: {line:.200}. Make it an input "
                "with no default, as in wf.input('url', str), and pass it in inputs=."
            )
    for source in sources.values():
        for path, content in files_of(source).items():
            if line := first_secret(content.decode(errors="replace")):
                raise ToolExportError(
                    f"The code in {path} holds a password or a token, which the file would give away: {line:.200}. "
                    "Read it from the environment instead, as in KEY = os.environ['LAB_KEY']."
                )


def _is_workflow(path: Path) -> bool:
    """Of any version, and whether or not it would load."""
    try:
        data = read(path)
    except ValueError:
        return False
    return isinstance(data, dict) and ({"schema_version", "nodes"} <= data.keys() or "archive_version" in data)


def _refuse_size(size: int) -> None:
    if size > MAX_BYTES:
        raise ValueError(
            f"A saved workflow holds at most {MAX_BYTES >> 20} MiB. Keep long lists and data in files of their own"
        )
