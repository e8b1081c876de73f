"""Put the table of a `ProcessingTool`'s node together from its rows, and say how it descends from its inputs."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from bioimageflow_nb.core.arguments import INDEX_SEPARATOR
from bioimageflow_nb.core.model import Field, fields_of
from bioimageflow_nb.graph.alignment import Lineage, Split, common_lineage
from bioimageflow_nb.store import Asset, Table
from bioimageflow_nb.store.table import Column

if TYPE_CHECKING:
    from bioimageflow_nb.engine.row_job import RowJob


def lineage_of(job: "RowJob", table: Table, facts: dict[str, Any]) -> Lineage:
    lineage = input_lineage(job, facts["descends_from"])
    return lineage.then(Split(job.name, facts["splits"], lambda: table.index)) if facts["splits"] else lineage


def input_lineage(job: "RowJob", upstream: Iterable[str]) -> Lineage:
    lineages = {name: job.upstream[name].lineage for name in upstream}
    return common_lineage(job.name, lineages) if lineages else Lineage(job.name)


def assemble(job: "RowJob") -> tuple[Table, list[Asset], dict[str, Any]]:
    index: list[str] = []
    values: list[list[Any]] = []
    assets: dict[str, Asset] = {}
    splits: dict[str, int] = {}
    scalars = {}
    for label, result in zip(job.rows.index, job.done, strict=True):
        if result is None:
            continue
        values += result.outputs
        for asset in result.assets:
            assets[asset.path] = asset
        if len(result.outputs) == 1:
            index.append(label)
        elif result.outputs:
            splits[label] = len(result.outputs)
            index += [f"{label}{INDEX_SEPARATOR}{number}" for number in range(len(result.outputs))]
        elif job.tool.zero_row_scalar_outputs:
            scalars[label] = job.tool.zero_row_scalar_outputs
    columns = {}
    for number, field in enumerate(fields_of(job.tool.Outputs).values()):
        column = [row[number] for row in values]
        if field.name not in job.tool.optional_outputs or any(value is not None for value in column):
            columns[field.name] = Column(_kind(field), field.nullable, column)
    table = Table.from_columns(index, columns, job.scope.storage.codec)
    facts = {"rows": len(job.done), "descends_from": job.rows.upstream, "splits": splits}
    return table, list(assets.values()), {**facts, "scalar_outputs": scalars}


def _kind(field: Field) -> type | None:
    if field.is_path:
        return str
    return field.types[0] if field.types in ((int,), (float,), (bool,), (str,)) else None
