"""Put the table of a `ProcessingTool`'s node together from its rows, and say how it descends from its inputs."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from bioimageflow_nb.core.columns import Columns, listed
from bioimageflow_nb.core.model import fields_of
from bioimageflow_nb.engine.nodes import objects
from bioimageflow_nb.engine.nodes.gathering import group_facts
from bioimageflow_nb.engine.nodes.row_columns import columns_of
from bioimageflow_nb.graph.alignment import Lineage, Objects, Split, common_lineage, constant_grouping
from bioimageflow_nb.graph.groups import some_of
from bioimageflow_nb.graph.labels import Labels, split_labels
from bioimageflow_nb.store import Asset, Table

if TYPE_CHECKING:
    from bioimageflow_nb.engine.nodes.row_job import RowJob


def lineage_of(job: "RowJob", table: Table, facts: dict[str, Any]) -> Lineage:
    lineage = input_lineage(job, facts["descends_from"])
    if "objects" in facts:
        made_from = [each.facts["made_from"] for each in list(job.scope.results.values()) if "made_from" in each.facts]
        return lineage.then(Split(job.name, objects=Objects(facts["objects"], made_from)))
    if facts["splits"] is None:
        return lineage.then(Split(job.name))
    return lineage.then(Split(job.name, facts["splits"], lambda: table.index)) if facts["splits"] else lineage


def input_lineage(job: "RowJob", upstream: Iterable[str]) -> Lineage:
    lineages = {name: job.upstream[name].lineage for name in upstream}
    if lineages:
        return common_lineage(job.name, lineages)
    return Lineage(job.name, grouping=None if job.upstream else constant_grouping(job.name))


def assemble(job: "RowJob") -> tuple[Table, list[Asset], dict[str, Any]]:
    assets: dict[str, Asset] = {}
    scalars = {}
    for label, result in zip(job.rows.index, job.done, strict=True):
        if result is None:
            continue
        for asset in result.assets:
            assets[asset.path] = asset
        if not result.outputs and job.tool.zero_row_scalar_outputs:
            scalars[label] = job.tool.zero_row_scalar_outputs
    _check_one_unit(job)
    index, descent = _labelled(job)
    table = Table.from_columns(index, columns_of(job), job.scope.storage.codec)
    facts = {"rows": len(job.done), "descends_from": job.rows.upstream, **descent, "scalar_outputs": scalars}
    inputs = {name: job.upstream[name] for name in job.rows.upstream}
    facts |= group_facts(job.name, input_lineage(job, inputs), inputs)
    if made_from := objects.made_from(job):
        facts["made_from"] = made_from
    return table, list(assets.values()), facts


def _labelled(job: "RowJob") -> tuple["list[str] | Labels", dict[str, Any]]:
    """The label of each row of the table, and the facts from which `lineage_of` knows what the labels mean."""
    is_per_object = any(split.objects for split in input_lineage(job, job.rows.upstream).splits)
    if found := objects.object_rows(job, is_per_object):
        return found[0], {"objects": found[1]}
    counts = {label: len(each.outputs) for label, each in zip(job.rows.index, job.done, strict=True) if each}
    splits = {label: count for label, count in counts.items() if count > 1}
    index = split_labels(counts) if splits else [label for label, count in counts.items() if count]
    # What is listed of a label image is likely its objects, which must never pair by their order.
    has_no_order = objects.label_inputs(job) and objects.gives_lists(job, in_doubt=False)
    return index, {"splits": None if has_no_order else splits}


def _check_one_unit(job: "RowJob") -> None:
    """A tool whose unit depends on the image has a method `unit_of`, which tells it from a row's first output."""
    if (unit_of := getattr(job.tool, "unit_of", None)) is None:
        return
    positions = {name: at for at, name in enumerate(fields_of(job.tool.Outputs))}
    rows: dict[str, list[int]] = {}
    for row, result in enumerate(job.done):
        if result and result.outputs:
            rows.setdefault(unit_of(_FirstOutput(result.outputs, positions)), []).append(row)
    if len(rows) > 1:
        kinds = [f"{unit} for {some_of([job.rows.index[row] for row in some])}" for unit, some in rows.items()]
        raise ValueError(
            f"Node '{job.name}' would mix units in one column: {'; '.join(kinds)}. Give it a pixel_size, state the "
            "missing sizes with ReadImage, or measure each kind of image in a step of its own."
        )


class _FirstOutput(Mapping[str, Any]):
    """Reads stored numbers only if one of them is asked for."""

    def __init__(self, outputs: Sequence[list[Any]], positions: dict[str, int]) -> None:
        self._outputs, self._positions = outputs, positions

    def __getitem__(self, name: str) -> Any:
        outputs, at = self._outputs, self._positions[name]
        return listed(outputs.columns([at])[0], [0])[0] if type(outputs) is Columns else outputs[0][at]

    def __iter__(self) -> Iterator[str]:
        return iter(self._positions)

    def __len__(self) -> int:
        return len(self._positions)
