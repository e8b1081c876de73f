"""Find the names of the columns, beneath any title, and the cells under each."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from pathlib import Path

from bioimageflow_nb.tools.tables.base import listed
from bioimageflow_nb.tools.tables.sheets.column_types import Cell, Columns, is_missing, is_number
from bioimageflow_nb.tools.tables.sheets.lines import Line, Sheet
from bioimageflow_nb.tools.tables.wells import ROWS, well_name

_LINES_LOOKED_AT = 200


def columns_under_header(sheet: Sheet, header_row: int | None, path: Path, warn: Callable[[str], None]) -> Columns:
    if not (lines := sheet.lines):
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
    # Files that were pasted together repeat their header. In a single column, that is as likely a value.
    may_repeat = len(header.cells) > 1 or _heads_columns(header, lines)
    body = [line for line in lines if line.number > header.number and not (may_repeat and line.cells == header.cells)]
    for message in _left_out(sheet, header, is_named=header_row is not None):
        warn(message)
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
    wide = [line for line in lines if len(set(line.cells) - {""}) > 1]
    wide = wide[_comments_among(wide) :]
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


def _comments_among(lines: list[Line]) -> int:
    """How many of the first lines are comments. The last to start with `# ` may be the header, as in `# cells,area`."""
    count = next((place for place, line in enumerate(lines) if not line.cells[0].startswith("# ")), len(lines))
    if not 0 < count < len(lines):
        return count
    last, following = lines[count - 1 : count + 1]
    is_header = len(last.cells) >= len(following.cells) and not _heads_columns(following, lines)
    return count - is_header


def _heads_columns(header: Line, lines: list[Line]) -> bool:
    """Whether a line is plainly a header: one of its words stands above a column of numbers or wells."""
    below = [line for line in lines[:_LINES_LOOKED_AT] if line.number > header.number and line.cells != header.cells]
    for position, name in enumerate(header.cells):
        given = [text for line in below if not is_missing(text := line.cell(position))]
        if not (is_missing(name) or _is_value(name)) and 2 * sum(map(_is_value, given)) > len(given):
            return True
    return False


def _is_value(text: str) -> bool:
    return is_number(text) or text.isdigit() or well_name(text) is not None


def starts_with_title(sheet: Sheet, path: Path) -> bool:
    """Whether a first line that lacks the separator is a title. If not, it heads one column whose values hold it."""
    first, *others = lines = sheet.lines[:_LINES_LOOKED_AT] or [Line(0, [])]
    if len(first.cells) > 1 or _heads_columns(header := _find_header(lines), lines):
        return len(first.cells) > 1 or header is not first
    if any(sum(map(is_number, top.cells)) > 1 and set(ROWS) & set(row.cells) for top, row in pairwise(others)):
        return True  # A plate's grid.
    wide = next((line for line in others if len(line.cells) > 1), None)
    uncut = (str(sheet.separator).join(line.cells) for line in others)
    if wide is None or all(is_number(text) or is_missing(text) for text in uncut):
        return False
    if sheet.separator == "\t" or first.cells[0].startswith("# "):  # Nobody types a tab into a cell.
        return True
    is_set_apart = all(line.number != wide.number - 1 for line in lines)
    signs_of_a_title = sum([is_set_apart, " " in first.cells[0], sheet.separator == ","])
    if signs_of_a_title == 1:
        raise ValueError(
            f"Line {first.number} of {path} may be a title, or the header of one column whose values hold "
            f"{sheet.separator!r}. Say which line is the header: header_row={wide.number} or header_row={first.number}."
        )
    return signs_of_a_title > 1


def _left_out(sheet: Sheet, header: Line, *, is_named: bool) -> Iterator[str]:
    """The lines that do not become rows, unless they are plainly a title, a rule or the header once more."""
    is_plain = _heads_columns(header, sheet.lines)
    above = [] if is_named else [line for line in sheet.lines if line.number < header.number]
    is_adjacent = any(line.number == header.number - 1 for line in above)
    has_values = any(_is_value(cell) for line in above[1:] for cell in line.cells)
    if (is_adjacent and not is_plain) or has_values or sum(len(line.cells) > 1 for line in above) > 2:
        yield (
            f"Line {header.number} is taken as the header, and what lies above it is left out, from "
            f"{above[0].cells[0]!r:.60} on. Say which line is the header with header_row=."
        )
    repeats = [line.number for line in sheet.lines if line.number > header.number and line.cells == header.cells]
    if repeats and len(header.cells) > 1 and not is_plain:
        yield f"The header is repeated, and left out, on line {listed(repeats)}."
    full = [rule.number for rule in sheet.rules if len(rule.cells) == len(header.cells) and all(rule.cells)]
    if among_rows := [number for number in full if number > header.number + 1]:
        yield f"Dashes are taken as a rule, and left out, on line {listed(among_rows)}. Write a missing value as NA."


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
