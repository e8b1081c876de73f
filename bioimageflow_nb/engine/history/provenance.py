"""Say what made a file, from the store alone."""

import dataclasses
import graphlib
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from bioimageflow_nb.core.observing.reads import ABSENT, FILE, MENTION, MODULE
from bioimageflow_nb.core.text.secrets import without_secrets
from bioimageflow_nb.core.text.urls import is_url
from bioimageflow_nb.engine.planning.reasons import counted
from bioimageflow_nb.graph.alignment import Grouping, Lineage, constant_grouping, position_of
from bioimageflow_nb.graph.groups import line_up_by
from bioimageflow_nb.graph.parameters import texts_in
from bioimageflow_nb.store import Record, Storage
from bioimageflow_nb.store.outputs.locating import locate

_NAMED_FILES = 5
# The rows of a table that matter, by column. None stands for the whole table.
type _Cells = set[tuple[str, int]] | None


@dataclass(frozen=True)
class ProvenanceStep:
    """One node on the way to a file.

    Attributes:
        parameters: Every input that is no column, defaults included.
        inputs: The node, and the column, that each other input came from.
        files: The fingerprint of each file from outside the workflow that this step read for it. One that has
            moved is named where the node last found it.
        code: A digest of the tool's code.
        source: The text of the functions from cells and loose files that the tool uses, by name.
        versions: Of Python and the packages, or the dependencies of the tool's own environment.
    """

    node: str
    tool: str
    module: str
    parameters: dict[str, Any]
    inputs: dict[str, list[str]]
    files: dict[str, str]
    code: str
    source: dict[str, str] = field(repr=False)
    versions: dict[str, Any]
    created: str
    result_key: str
    record_id: str


@dataclass(frozen=True)
class Provenance:
    """What made a file. `steps` has each node by name, inputs first, and ends with the node whose output it is."""

    path: str
    steps: dict[str, ProvenanceStep]

    @property
    def files(self) -> dict[str, str]:
        """The fingerprint of each input file that it may depend on."""
        return {path: fingerprint for step in self.steps.values() for path, fingerprint in step.files.items()}

    def to_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    def __repr__(self) -> str:
        lines = [f"{self.path} was made by:"]
        for step in self.steps.values():
            given = [
                f"{name}={node}" + "".join(f"[{each!r}]" for each in rest)
                for name, (node, *rest) in step.inputs.items()
            ]
            given += [f"{name}={value!r:.80}" for name, value in step.parameters.items()]
            lines.append(
                f"  {step.node} = {step.tool}({', '.join(given)})  # code {step.code[:8]}, {step.created[:16]}"
            )
            named = step.files if len(step.files) <= _NAMED_FILES else [counted(len(step.files), "file")]
            lines += [f"    read {each}" for each in named]
        versions = (f"{name} {each}" for step in self.steps.values() for name, each in step.versions.items() if each)
        return "\n".join([*lines, f"with {', '.join(dict.fromkeys(versions))}"])


def provenance(path: str | os.PathLike[str], storage_path: str | os.PathLike[str] | None = None) -> Provenance:
    """The input files, parameters, code and versions that made a file, all the way upstream. No workflow is needed.

    Args:
        path: A stored output or a file within one; a link, pointer or copy of it; or a table from `SaveTable`.
        storage_path: The store, for a file that neither lies in it nor leads into it.

    Raises:
        ValueError: If no finished result has this file as it is now.
    """
    storage, selection, asset = locate(path, storage_path)
    records = _with_inputs(storage, selection.node, selection.key, selection.record_id)
    wanted: dict[str, _Cells] = {selection.node: _cells_naming(records[selection.node], asset)}
    steps: list[ProvenanceStep] = []
    for name, record in reversed(records.items()):
        read: dict[str, _Cells] = _read_by(
            record, wanted.get(name, set()), records, asset if not steps else None, storage
        )
        for upstream, cells in read.items():
            known = wanted.setdefault(upstream, set())
            wanted[upstream] = None if cells is None or known is None else known | cells
        files = _as_last_seen(_files_of(record, read, records) | _observed(record.provenance), name, storage)
        steps.append(_step(name, record, files, storage))
    return Provenance(os.fspath(path), {step.node: step for step in reversed(steps)})


def _with_inputs(storage: Storage, node: str, key: str, record_id: str) -> dict[str, Record]:
    """The records, inputs first. Their files may be gone by now, and are not checked."""
    records: dict[str, Record] = {}
    pending = [(node, key, record_id)]
    while pending:
        if (each := pending.pop())[0] not in records:
            if not os.path.isdir(storage.records.record_folder(*each[1:])):
                raise ValueError(f"The result of node '{each[0]}' that '{node}' was made from has been cleaned away.")
            record = records[each[0]] = storage.records.load(*each, check_files=False)
            pending += [(name, *stored) for name, stored in record.provenance["upstream"].items()]
    order = graphlib.TopologicalSorter({name: list(each.provenance["upstream"]) for name, each in records.items()})
    return {name: records[name] for name in order.static_order()}


def _read_by(
    record: Record, cells: _Cells, records: Mapping[str, Record], asset: str | None, storage: Storage
) -> dict[str, _Cells]:
    """The cells upstream on which some cells of a record may depend. In doubt, all of them."""
    made_from = record.provenance
    upstream = {name: records[name] for name in made_from["upstream"]}
    if "mixes_rows" not in made_from:
        return _passed_on(record, cells, upstream)
    descends_from = record.facts["descends_from"]
    if not descends_from:
        return dict.fromkeys(upstream)
    routes = {
        name: [_grouping_of(each, records[each]) for each in route]
        for name, route in record.facts.get("looked_up", {}).items()
    }
    index, aligned, _ = line_up_by("", routes, {name: upstream[name].table.index for name in descends_from})
    rows: set[int | None] = {None}
    if cells is not None and not made_from["mixes_rows"]:
        labels = {record.table.index[row] for _, row in cells}
        silent = made_from["files_without_row"].get(asset and storage.codec.shorten(asset))
        positions = {label: position for position, label in enumerate(index)}
        rows = {position_of(label, positions) for label in (labels if silent is None else [silent])}
    chosen = range(len(index)) if None in rows else [row for row in rows if row is not None]
    read: dict[str, set[tuple[str, int]]] = {name: set() for name in upstream}
    for name, column in made_from["inputs"].values():
        if name in descends_from:
            read[name].update((column, aligned[name][row]) for row in chosen)
    return dict(read)


def _grouping_of(node: str, record: Record) -> Grouping:
    if "members" not in record.facts:
        return constant_grouping(node)
    return Grouping(node, Lineage(node), record.facts["members"], is_whole=False)


def _passed_on(record: Record, cells: _Cells, upstream: Mapping[str, Record]) -> dict[str, _Cells]:
    """A table tool may mix its rows as it likes. Only a path that it hands on can be followed to one row."""
    if cells is None:
        return dict.fromkeys(upstream)
    values = [item for column, row in cells for item in _items(record.table.column(column)[row])]
    paths = {value for value in values if isinstance(value, str) and (os.path.isabs(value) or is_url(value))}
    found = {name: {cell for cell, text in _texts(each) if text in paths} for name, each in upstream.items()}
    cells_found = (upstream[name].table.column(column)[row] for name, each in found.items() for column, row in each)
    handed_on = {text for value in cells_found for text in texts_in(value)}
    return (
        dict(found)
        if all(isinstance(value, str) and value in handed_on for value in values)
        else dict.fromkeys(upstream)
    )


def _items(value: Any) -> list[Any]:
    """The members' values, in a cell of a group."""
    return [item for each in value for item in _items(each)] if isinstance(value, list) else [value]


def _cells_naming(record: Record, asset: str | None) -> _Cells:
    if asset is None:
        return None
    endings = tuple(name.partition(":")[2] for name in record.provenance.get("files_without_row", ()))
    is_silent = asset.replace(os.sep, "/").endswith(endings)
    return {cell for cell, text in _texts(record) if text == asset} or (set() if is_silent else None)


def _files_of(record: Record, read: Mapping[str, _Cells], records: Mapping[str, Record]) -> dict[str, str]:
    files = record.provenance["files"]
    if "mixes_rows" not in record.provenance or None in read.values():
        return files
    values = [records[name].table.column(column)[row] for name, cells in read.items() for column, row in cells or ()]
    named = set(texts_in([values, record.provenance["parameters"]]))
    return {path: fingerprint for path, fingerprint in files.items() if path in named}


def _observed(made_from: dict[str, Any]) -> dict[str, str]:
    """The files that the tool opened by itself, for any of its rows."""
    reads = ((*dependency.split(" ", 1), state) for dependency, state in made_from.get("reads", {}).items())
    return {name: state for kind, name, state in reads if kind in (FILE, MENTION) and state != ABSENT}


def packages_of(made_from: Mapping[str, Any]) -> dict[str, str]:
    """The version of each package that a tool's code names, or that it imported as it ran, by module name."""
    reads = ((*dependency.split(" ", 1), state) for dependency, state in made_from.get("reads", {}).items())
    imported = {name: state.partition(" ")[0] for kind, name, state in reads if kind == MODULE and state != ABSENT}
    return {**made_from["versions"], **imported}


def _as_last_seen(files: dict[str, str], node: str, storage: Storage) -> dict[str, str]:
    """A file that has moved since is named where the node's latest run found it, with the same name and content."""
    latest = storage.views.latest(node) if files else None
    if not (made_from := latest and storage.records.provenance(*latest)):
        return files
    now = made_from["files"] | _observed(made_from)
    places: dict[tuple[str, str], list[str]] = {}
    for path, fingerprint in now.items():
        places.setdefault((os.path.basename(path), fingerprint), []).append(path)

    def place_of(path: str) -> str:
        alike = places.get((os.path.basename(path), files[path]), [])
        return alike[0] if len(alike) == 1 else path

    return {place_of(path): fingerprint for path, fingerprint in files.items()}


def _texts(record: Record) -> Iterator[tuple[tuple[str, int], str]]:
    for column in record.table.names:
        for row, value in enumerate(record.table.column(column)):
            yield from (((column, row), text) for text in texts_in(value))


def _step(name: str, record: Record, files: dict[str, str], storage: Storage) -> ProvenanceStep:
    made_from = without_secrets(record.provenance)  # An older store may hold some.
    return ProvenanceStep(
        node=name,
        parameters={key: storage.codec.decode(value) for key, value in made_from["parameters"].items()},
        files=files,
        versions={**packages_of(made_from), **made_from["environment"]},
        result_key=record.key,
        record_id=record.id,
        **{key: made_from[key] for key in ("tool", "module", "inputs", "code", "source", "created")},
    )
