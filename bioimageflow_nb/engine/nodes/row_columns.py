"""The columns of a `ProcessingTool`'s table. The numbers of a large one stay in the parts of its rows."""

import zlib
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

from bioimageflow_nb.core.columns import FLOATS, NUMBERS, Coded, Columns, Layout, constant, stacked
from bioimageflow_nb.core.model import Field, fields_of
from bioimageflow_nb.store.parts.bands import NumberBand
from bioimageflow_nb.store.parts.parquet import Column
from bioimageflow_nb.store.table import is_large

if TYPE_CHECKING:
    from bioimageflow_nb.engine.nodes.row_job import RowJob

_VALUES_TOGETHER = 2**14  # Input rows with few outputs share a part of about this many values.

type _Place = int | str  # The position of a declared field, or the name of a column that none declares.


def columns_of(job: "RowJob") -> dict[str, Column | NumberBand]:
    given = {label: row.outputs for label, row in zip(job.rows.index, job.done, strict=True) if row and row.outputs}
    widths = [len(each.layout.names) for each in given.values() if type(each) is Columns]
    fields = list(fields_of(job.tool.Outputs).values())
    declared = fields[:-1] if job.tool.open_output else fields
    found: dict[_Place, Any]
    if not given and (empty := [row.outputs for row in job.done if row and type(row.outputs) is Columns]):
        found = _without_rows(empty, declared)
    elif widths and is_large(sum(map(len, given.values())), max(widths)):
        found = _of_pieces(job, _pieces(job, given), declared)
    else:
        rows = [row for outputs in given.values() for row in outputs]
        names = dict.fromkeys(name for row in rows for name in row[-1]) if job.tool.open_output else {}
        found = {at: ([row[at] for row in rows], None) for at in range(len(declared))}
        found |= {name: ([row[-1].get(name) for row in rows], None) for name in names}
    optional = set(job.tool.optional_outputs)
    if any(isinstance(place, str) for place in found):  # No schema has promised the fields of such a table.
        optional |= {field.name for field in declared if field.nullable}
    columns: dict[str, Column | NumberBand] = {}
    for place, column in found.items():
        name = place if isinstance(place, str) else declared[place].name
        if isinstance(column, NumberBand):
            columns[name] = column
        elif isinstance(place, str):
            columns[name] = _open_column(*column)
        elif name not in optional or any(value is not None for value in column[0]):
            columns[name] = Column(_kind(declared[place]), declared[place].nullable, *column)
    return columns


def _without_rows(pieces: list[Columns], declared: list[Field]) -> dict[_Place, Any]:
    """For each place a value that stands for its type, if one is known, and the codes of no rows."""
    import numpy as np

    examples: dict[_Place, list[Any]] = {at: [] for at in range(len(declared))}
    for piece in pieces:
        for place, at in _positions(piece.layout).items():
            kind = None if isinstance(place, str) else _kind(declared[place])
            known = [kind() if kind else each for each in piece.values[at] if each is not None]
            examples[place] = examples.get(place) or known
    return {place: (values, np.zeros(0, "int64")) for place, values in examples.items()}


def _pieces(job: "RowJob", given: dict[str, Sequence[list[Any]]]) -> list[Columns]:
    """Neighbours with few outputs become one piece. Their labels say where it ends, so a new row moves no other end."""
    pieces, rows = [], list[list[Any]]()

    def end_piece() -> None:
        if rows:
            pieces.append(Columns.of_rows(rows, list(job.tool.Outputs._names), is_open=bool(job.tool.open_output)))
            rows.clear()

    for label, outputs in given.items():
        if type(outputs) is Columns:
            end_piece()
            pieces.append(outputs)
        else:
            rows.extend(outputs)
            width = len(outputs[0]) + (len(outputs[0][-1]) if job.tool.open_output else 0)
            if zlib.crc32(label.encode()) % _VALUES_TOGETHER < len(outputs) * width:
                end_piece()
    end_piece()
    return pieces


def _of_pieces(job: "RowJob", pieces: list[Columns], declared: list[Field]) -> dict[_Place, Any]:
    """For each place the band that has its numbers, or else its values and their codes."""
    # Rows mostly share one layout object, which is quicker to tell by its identity than by its hundreds of names.
    layouts = {id(piece.layout): piece.layout for piece in pieces}
    positions = {key: _positions(layout) for key, layout in layouts.items()}
    places = list(dict.fromkeys(place for each in positions.values() for place in each))
    numeric: dict[_Place, str] = {}
    for place in places:
        kinds = {layouts[key].kinds[each[place]] if place in each else None for key, each in positions.items()}
        field = None if isinstance(place, str) else declared[place]
        if not (field and field.name in places) and (dtype := _dtype(kinds, field)):
            numeric[place] = dtype
    others: dict[_Place, list[Any]] = {place: [] for place in places if place not in numeric}
    for piece in pieces:
        own = positions[id(piece.layout)]
        present = [place for place in others if place in own]
        columns = dict(zip(present, piece.columns([own[place] for place in present]), strict=True))
        for place, parts in others.items():
            parts.append(columns[place] if place in own else constant(None, len(piece)))
    dtypes = {place if isinstance(place, str) else declared[place].name: dtype for place, dtype in numeric.items()}
    band = NumberBand.of_outputs(pieces, dtypes, job.scope.storage.codec, job.scope.storage.parts) if dtypes else None
    return {place: band if place in numeric else _values(stacked(others[place])) for place in places}


def _positions(layout: Layout) -> dict[_Place, int]:
    declared = len(layout.names) if layout.declared is None else layout.declared
    return {at if at < declared else name: at for at, name in enumerate(layout.names)}


def _dtype(kinds: Collection[str | None], field: Field | None) -> str | None:
    """That of a column of which these are the kinds in its rows, if it holds plain numbers throughout."""
    if not all(kind and kind in NUMBERS for kind in kinds):
        return None
    if FLOATS not in kinds:
        return "Int64" if field and _kind(field) is int and field.nullable else "int64"
    return "float64" if field is None or len(kinds) == 1 else None


def _values(column: Any) -> tuple[list[Any], Any]:
    return column if isinstance(column, Coded) else (column.tolist(), None)


def _open_column(values: list[Any], codes: Any) -> Column:
    """One that no annotation declares. A row whose table lacked it has None."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds == {int, float}:
        kinds, values = {float}, [None if value is None else float(value) for value in values]
    kind = kinds.pop() if kinds in ({int}, {float}, {bool}, {str}) else None
    return Column(kind, any(value is None for value in values), values, codes)


def _kind(field: Field) -> type | None:
    if field.is_path:
        return str
    return field.types[0] if field.types in ((int,), (float,), (bool,), (str,)) else None
