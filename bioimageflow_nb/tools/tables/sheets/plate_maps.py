"""Find the wells of a plate map: in a long table, or in grids that are shaped like the plate."""

import re
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from bioimageflow_nb.core.text.suggest import suggest
from bioimageflow_nb.tools.tables.sheets.column_types import Cell, Columns
from bioimageflow_nb.tools.tables.sheets.lines import Line
from bioimageflow_nb.tools.tables.wells import ROWS, well_name

_WELL = re.compile(r"(metadata)?(wells?(position|name|id|location)?|position)")
_COLUMN = re.compile("[0-9]{1,2}")
_PLATE = re.compile(r"plate|barcode", re.IGNORECASE)
# What people write in the corner of a grid when it does not name the values.
_NO_NAME = re.compile(r"(rows?|wells?)?(col(umn)?s?)?|plate\d*")


class Grid(NamedTuple):
    corner: str
    title: str
    wells: dict[str, Cell]


def find_grids(lines: list[Line], path: Path) -> list[Grid]:
    """A grid is a run of column numbers, with row letters down its left side."""
    grids = []
    for row, line in enumerate(lines[:-1]):
        for corner, numbers in _runs_of_numbers(line):
            beneath = lines[row + 1 : row + len(ROWS) + 2]  # One more would repeat a letter.
            body = list(takewhile(lambda below: below.cell(corner).upper() in ROWS, beneath))  # noqa: B023
            if body:
                _check_no_columns_follow(line, body[0], corner, numbers, path)
                _check_no_rows_follow(beneath[len(body) :], body[-1], corner, path)
                title = lines[row - 1] if row else Line(0, [])
                is_title = title.cell(corner).upper() not in ROWS
                name = (title.cell(corner) or title.cell(corner + 1)) if is_title else ""
                grids.append(Grid(line.cell(corner), name, _grid_wells(body, corner, numbers, path)))
    return grids


def _runs_of_numbers(line: Line) -> Iterator[tuple[int, list[int]]]:
    numbers = [int(cell) if _COLUMN.fullmatch(cell) else 0 for cell in line.cells]
    # A line of a long table may hold rising numbers too, but beside its well.
    wells = {cell for cell in line.cells if well_name(cell) or cell.upper() in ROWS} if any(numbers) else set()
    for corner in range(len(numbers) - 2):
        if numbers[corner + 1] and not numbers[corner] and line.cells[corner].upper() not in ROWS:
            run = list(takewhile(bool, numbers[corner + 1 : corner + 101]))
            if len(run) > 1 and run == sorted(set(run)) and wells <= {line.cells[corner]}:
                yield corner, run


def _check_no_columns_follow(head: Line, first: Line, corner: int, numbers: list[int], path: Path) -> None:
    """Higher numbers after a gap, with no row letters of their own, are more of the same plate."""
    place = next((place for place in range(corner + len(numbers) + 1, len(head.cells)) if head.cells[place]), None)
    if place is None or first.cell(place - 1).upper() in ROWS:
        return
    if _COLUMN.fullmatch(number := head.cells[place]) and int(number) > numbers[-1]:
        raise ValueError(
            f"Line {head.number} of {path} has a gap between the grid's columns {numbers[-1]} and {number}. "
            "Delete the column that has no number."
        )


def _check_no_rows_follow(beneath: list[Line], last: Line, corner: int, path: Path) -> None:
    """A note or a mistyped letter would end the grid early, and its other wells would be lost."""
    # A letter further on more likely starts a key, as N for a negative control does.
    upcoming = ROWS[ROWS.index(last.cell(corner).upper()) + 1 :][:2]
    for line in takewhile(lambda line: corner not in dict(_runs_of_numbers(line)), beneath):
        letter = line.cell(corner).upper()
        is_mistyped = line is beneath[0] and line.number == last.number + 1 and re.fullmatch(r"\w\W?", letter)
        if any(line.cells[corner + 1 :]) and (letter in upcoming or is_mistyped):
            raise ValueError(
                f"Line {beneath[0].number} of {path} ends the grid, since {beneath[0].cell(corner)!r} is no row "
                f"letter, so the wells of line {line.number} would be lost. Mend the letter, or delete the line."
            )


def _grid_wells(body: list[Line], corner: int, numbers: list[int], path: Path) -> dict[str, Cell]:
    wells = {}
    for line in body:
        letter, beyond = line.cell(corner).upper(), line.cell(corner + len(numbers) + 1)
        if beyond and beyond.upper() != letter:
            raise ValueError(
                f"Line {line.number} of {path} has {beyond!r} beyond the grid's last column. Number its column, "
                "move it further away, or put a value that holds the separator in quotes."
            )
        if f"{letter}{numbers[0]:02}" in wells:
            raise ValueError(f"Line {line.number} of {path} repeats the row {letter}. Keep one of them.")
        for position, number in enumerate(numbers, corner + 1):
            wells[f"{letter}{number:02}"] = Cell(line.number, line.cell(position))
    return wells


def columns_of_grids(grids: list[Grid], path: Path) -> Columns:
    """One column for each grid, and one row for each well that any of them fills."""
    names = [
        grid.corner if not _NO_NAME.fullmatch(_folded(grid.corner)) else grid.title if grids[1:] else "condition"
        for grid in grids
    ]
    if not all(names) or len({"well", *names}) <= len(names) or (grids[1:] and any(map(_PLATE.match, names))):
        raise ValueError(
            f"{path} has {len(grids)} grids. Write in the top left corner of each what it holds, such as treatment or "
            "dose. For several plates, use a long table with the columns plate and well."
        )
    filled = {well: cell.line for grid in grids for well, cell in grid.wells.items() if cell.text}
    wells = sorted(filled, key=lambda well: (len(well), well))
    columns = {"well": [Cell(filled[well], well) for well in wells]}
    for name, grid in zip(names, grids, strict=True):
        columns[name] = [grid.wells.get(well, Cell(0, "")) for well in wells]
    return columns


def with_wells(columns: Columns, well_column: str | None, path: Path) -> Columns:
    """A long table with `well` first, in place of the column or columns that named it."""
    sources = _well_columns(columns, well_column, path)
    if well_column is None and well_name(sources[0]):
        raise ValueError(f"{path} starts with the well {sources[0]}. Add a line above it that names the columns.")
    wells = []
    for cells in zip(*(columns[name] for name in sources), strict=True):
        texts = [cell.text for cell in cells]
        text = f"r{texts[0]}c{texts[1]}" if texts[1:] and texts[0].isdigit() else "".join(texts)
        if (well := well_name(text)) is None:
            raise ValueError(
                f"Line {cells[0].line} of {path} has {text!r} in {' and '.join(map(repr, sources))}, which is no well. "
                "Write one well on each line, as in A01."
            )
        wells.append(Cell(cells[0].line, well))
    others = {name: cells for name, cells in columns.items() if name not in sources}
    if "well" in others:
        raise ValueError(f"{path} has a column 'well' as well as {sources[0]!r}. Rename it.")
    _check_each_well_once(wells, [cells for name, cells in others.items() if _PLATE.search(name)], path)
    return {"well": wells} | others


def _well_columns(columns: Columns, well_column: str | None, path: Path) -> list[str]:
    if well_column is not None:
        if well_column not in columns:
            raise ValueError(f"{path} has no column {well_column!r}. {suggest(well_column, columns, 'columns')}")
        return [well_column]
    by_folded = {_folded(name): name for name in columns}
    named = [by_folded["well"]] if "well" in by_folded else [name for name in columns if _WELL.fullmatch(_folded(name))]
    if len(named) == 1:
        return named
    if "row" in by_folded and (column := by_folded.get("column") or by_folded.get("col")):
        return [by_folded["row"], column]
    holding = [
        name for name in named or columns if columns[name] and all(well_name(cell.text) for cell in columns[name])
    ]
    if len(holding) == 1:
        return holding
    raise ValueError(
        f"It is not clear where the wells of {path} are. Name their column with well_column= (it has "
        f"{', '.join(map(repr, columns))}), or lay out a grid with 1, 2, 3... across and A, B, C... down."
    )


def _check_each_well_once(wells: list[Cell], plates: list[list[Cell]], path: Path) -> None:
    first_lines: dict[tuple[str, ...], int] = {}
    for well, *plate in zip(wells, *plates, strict=True):
        first = first_lines.setdefault((well.text, *(cell.text for cell in plate)), well.line)
        if first != well.line:
            raise ValueError(
                f"Lines {first} and {well.line} of {path} both describe the well {well.text}, so its images would "
                "count twice. Keep one line, or add a column 'plate' if they are on different plates."
            )


def _folded(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())
