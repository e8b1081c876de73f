"""A CSV, TSV or xlsx file as lines of text cells."""

import csv
import datetime
import io
import re
import warnings
import zipfile
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

from bioimageflow_nb.core.suggest import suggest

# What a spreadsheet program would run on opening a CSV file. An apostrophe before it keeps it text.
FORMULA = re.compile(r"'*(=|[-+@].*[(|!])", re.DOTALL)
_SEPARATORS = "\t;,|"


class Line(NamedTuple):
    """`number` counts from 1, as an editor does. `cells` has no empty ones at its end."""

    number: int
    cells: list[str]

    def cell(self, position: int) -> str:
        return self.cells[position] if position < len(self.cells) else ""


class Sheet(NamedTuple):
    """The lines that are not empty, and for a text file its separator."""

    lines: list[Line]
    separator: str | None


def read_sheet(path: Path, sheet: str | None, encoding: str) -> Sheet:
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path}. Check the path; the working folder is {Path.cwd()}.")
    suffix = path.suffix.lower()
    if suffix in (".xls", ".ods", ".numbers", ".parquet"):
        raise ValueError(f"{path} cannot be read as a table here. Save it as .xlsx or .csv.")
    if suffix in (".xlsx", ".xlsm"):
        return Sheet(_workbook_lines(path, sheet), None)
    if sheet is not None:
        raise ValueError(f"{path} is a text file, which has no sheets. Leave out sheet=.")
    try:
        return _split(path.read_text(encoding=encoding), path)
    except UnicodeError:
        raise ValueError(
            f"{path} is not text in the encoding {encoding!r}. Save it as 'CSV UTF-8', or name its encoding, such as "
            "encoding='cp1252' for Excel's plain CSV or encoding='utf-16' for its 'Unicode text'."
        ) from None


def _line(number: int, cells: list[str]) -> Line:
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return Line(number, cells)


def _split(text: str, path: Path) -> Sheet:
    # Excel's own hint, on a first line of its own.
    if hint := re.match(r'"?sep=(.)"?\n', text):
        separator, text = hint[1], text[hint.end() - 1 :]
    else:
        separator = max(_SEPARATORS, key=lambda each: _regular_lines(text, each))
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    lines, start = [], 1
    try:
        for cells in reader:
            lines.append(
                _line(start, [cell[1:] if cell[:1] == "'" and FORMULA.match(cell) else cell for cell in cells])
            )
            start = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"Line {start} of {path} cannot be read: {error}. Check its quotation marks.") from None
    return Sheet([line for line in lines if line.cells], separator)


def _regular_lines(text: str, separator: str) -> float:
    """How many of the first lines this separator splits into as many cells as each other."""
    unquoted = re.sub(r'"[^"]*"', "x", text[:200_000])
    counts = Counter(line.count(separator) for line in unquoted.split("\n") if line.strip())
    unsplit = counts.pop(0, 0)
    # A stray mark in a single column is no separator, and a file with none at all is taken as CSV.
    if not counts or (unsplit > 3 * counts.total() and separator != ","):
        return 0.5 if separator == "," else 0
    return counts.total() + max(counts.values())


def _workbook_lines(path: Path, name: str | None) -> list[Line]:
    values, formulas = (_workbook(path, data_only) for data_only in (True, False))
    sheet = values[_sheet_name(formulas, name, path)]
    rows = [[_text(cell.value, cell.number_format) for cell in row] for row in sheet.iter_rows()]
    for cell in (cell for row in formulas[sheet.title].iter_rows() for cell in row if cell.data_type == "f"):
        result = sheet[cell.coordinate]
        if result.value is None and result.data_type == "n":
            raise ValueError(
                f"Cell {cell.coordinate} of {path} is a formula with no stored result. Open the file in a spreadsheet "
                "program and save it."
            )
    for merged in sheet.merged_cells.ranges:
        for row, column in merged.cells:
            rows[row - 1][column - 1] = rows[merged.min_row - 1][merged.min_col - 1]
    return [line for number, cells in enumerate(rows, 1) if (line := _line(number, cells)).cells]


def _workbook(path: Path, data_only: bool) -> Any:
    import openpyxl

    try:
        # It warns of styles and drop-down lists that it would not write back.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            return openpyxl.load_workbook(path, data_only=data_only)
    except (zipfile.BadZipFile, KeyError, SyntaxError) as error:
        raise ValueError(
            f"{path} is damaged, locked by a password, or no xlsx file ({error}). Save it again."
        ) from None


def _sheet_name(book: Any, name: str | None, path: Path) -> str:
    if name is not None:
        if name not in book.sheetnames:
            raise ValueError(f"{path} has no sheet {name!r}. {suggest(name, book.sheetnames, 'sheets')}")
        return name
    shown = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    widths = {
        sheet.title: max((sum(value is not None for value in row) for row in sheet.values), default=0)
        for sheet in shown
    }
    # A sheet of notes has one column.
    filled = [title for title in widths if widths[title] > 1] or [title for title in widths if widths[title]]
    if len(filled) > 1:
        raise ValueError(
            f"{path} has the sheets {', '.join(map(repr, filled))}. Choose one, as in sheet={filled[0]!r}."
        )
    return filled[0] if filled else book.sheetnames[0]


def _text(value: Any, number_format: str) -> str:
    """
    >>> _text(7, "000"), _text(2.0, "General"), _text(datetime.datetime(2024, 2, 1), "dd/mm/yy")
    ('007', '2', '2024-02-01')
    """
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        value = int(value)
    if type(value) is int and re.fullmatch("0+", number_format):
        return str(value).zfill(len(number_format))
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return "" if value is None else str(value)
