"""Find the names of the columns, beneath any title, and the cells under each."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from bioimageflow_nb.tools.sheets.lines import Line
from bioimageflow_nb.tools.sheets.values import Cell, Columns, is_number


def columns_under_header(lines: list[Line], header_row: int | None, path: Path) -> Columns:
    if not lines:
        raise ValueError(f"{path} is empty.")
    if header_row is None:
        header = _find_header(lines)
        # Beneath other lines, one number is enough to doubt that those are only a title.
        if (all if header is lines[0] else any)(is_number(cell) for cell in header.cells if cell):
            raise ValueError(
                f"Line {header.number} of {path} holds numbers where the names of the columns should be. Add a header, "
                "or say which line it is with header_row=."
            )
    elif not (header := next((line for line in lines if line.number == header_row), Line(0, []))).cells:
        raise ValueError(f"Line {header_row} of {path} is empty, so it cannot be the header. Lines count from 1.")
    # Files that were pasted together repeat their header.
    body = [line for line in lines if line.number > header.number and line.cells != header.cells]
    names = {
        position: " ".join(name.split()) or f"column_{position + 1}"
        for position, name in enumerate(header.cells)
        if name or any(line.cell(position) for line in body)
    }
    _check_shape(header, names.values(), body, path)
    return {name: [Cell(line.number, line.cell(position)) for line in body] for position, name in names.items()}


def _find_header(lines: list[Line]) -> Line:
    """The first line with two names, unless it belongs to narrow notes that an empty line parts from the table."""
    # A title that is merged across the table repeats one text.
    wide = [line for line in lines if len(set(line.cells) - {""}) > 1 and not line.cells[0].startswith("# ")]
    if not wide:
        return lines[0]
    width = Counter(len(line.cells) for line in reversed(wide)).most_common(1)[0][0]
    first = next(line for line in wide if len(line.cells) >= width)
    is_set_apart = all(line.number != first.number - 1 for line in lines)
    # pandas and R give the column of row labels no name, which leaves just one above a single column of values.
    has_row_labels = width == len(lines[0].cells) == 2 and not lines[0].cells[0] and not is_set_apart
    if has_row_labels and first is lines[1]:
        return lines[0]
    return first if is_set_apart and not any(map(is_number, first.cells)) else wide[0]


def _check_shape(header: Line, names: Iterable[str], body: list[Line], path: Path) -> None:
    advice = f"If line {header.number} is not the header, say which is with header_row=."
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"Line {header.number} of {path} names the column {repeated[0]!r} twice. Rename one. {advice}")
    for line in body:
        if len(line.cells) > len(header.cells):
            raise ValueError(
                f"Line {line.number} of {path} has {len(line.cells)} cells, but its header names {len(header.cells)}. "
                f"Name the column of {line.cells[-1]!r}, or put a value that holds the separator in quotes. {advice}"
            )
