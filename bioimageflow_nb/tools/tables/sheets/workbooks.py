"""One sheet of an xlsx file as lines of text cells.

Sheets are streamed. Loaded whole, one stray format in the last row or column would stand for billions of cells.
"""

import datetime
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from bioimageflow_nb.core.text.suggest import suggest
from bioimageflow_nb.tools.tables.sheets.lines import Sheet, StoredFraction, check_bytes, check_cells, sheet_of

_LAST_ROW = 2**20
# Real sheets shrink 5 to 50 times.
_MAX_RATIO, _HARMLESS_BYTES = 200, 2**23
_MERGED = re.compile(rb"""<(?:\w+:)?mergeCell\s+ref=["']([A-Z]+\d+:[A-Z]+\d+)""")
_FORMULA = re.compile(rb"<(?:\w+:)?f[\s/>]")


def read_workbook(path: Path, name: str | None) -> Sheet:
    _check_unpacked_size(path)
    # openpyxl warns of styles and drop-down lists that it would not write back.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        with _opened(path, results=False) as book:
            name = _sheet_name(book, name, path)
            xml = _sheet_xml(name, path)
            rows = _rows(book[name], path) if _FORMULA.search(xml) else ()
            formulas = {cell.coordinate for _, row in rows for cell in row if cell.data_type == "f"}
        with _opened(path, results=True) as book:
            texts = ((number, _texts(row, formulas, path)) for number, row in _rows(book[name], path))
            sheet = sheet_of(texts, None, path)
    return _with_merged_cells(sheet, _MERGED.findall(xml), path)


@contextmanager
def _parsing(path: Path) -> Iterator[None]:
    """openpyxl meets a damaged part with whichever exception comes first."""
    try:
        yield
    except (MemoryError, PermissionError):
        raise
    except Exception as error:
        raise ValueError(
            f"{path} is damaged, locked by a password, or no xlsx file ({error!s:.200}). Save it again."
        ) from None


def _check_unpacked_size(path: Path) -> None:
    with _parsing(path), zipfile.ZipFile(path) as archive:
        size = sum(part.file_size for part in archive.infolist())
    check_bytes(size, path)
    if size > max(_HARMLESS_BYTES, _MAX_RATIO * path.stat().st_size):
        raise ValueError(
            f"{path} unpacks to {size / 2**20:,.0f} MiB, more than the limit of {_MAX_RATIO} times its size. "
            "Save its table as .csv."
        )


@contextmanager
def _opened(path: Path, *, results: bool) -> Iterator[Any]:
    """A formula's cell holds either its stored result or the formula."""
    import openpyxl

    with path.open("rb") as stream:
        with _parsing(path):
            book = openpyxl.load_workbook(stream, read_only=True, data_only=results, keep_links=False)
        with closing(book):
            yield book


def _sheet_xml(name: str, path: Path) -> bytes:
    """A streamed sheet does not tell its merged cells."""
    from openpyxl.reader.excel import ExcelReader

    with path.open("rb") as stream, _parsing(path):
        reader = ExcelReader(stream, read_only=True, keep_links=False)
        reader.read_manifest()
        reader.read_workbook()
        return reader.archive.read(
            next(part.target for sheet, part in reader.parser.find_sheets() if sheet.name == name)
        )


def _rows(sheet: Any, path: Path) -> Iterator[tuple[int, tuple[Any, ...]]]:
    count = 0
    for number, row in _stored_rows(sheet, path):
        check_cells(count := count + len(row), path)
        yield number, row


def _stored_rows(sheet: Any, path: Path) -> Iterator[tuple[int, tuple[Any, ...]]]:
    sheet.reset_dimensions()  # Programs often state them wrongly.
    with _parsing(path), closing(sheet.iter_rows()) as rows:
        for number, row in enumerate(rows, 1):
            if number > _LAST_ROW:
                raise ValueError(f"it has rows beyond {_LAST_ROW:,}, where a sheet ends")
            if row:
                yield number, row


def _sheet_name(book: Any, name: str | None, path: Path) -> str:
    names = [sheet.title for sheet in book.worksheets]
    if name is not None:
        if name not in names:
            raise ValueError(f"{path} has no sheet {name!r}. {suggest(name, names, 'sheets')}")
        return name
    if not names:
        raise ValueError(f"{path} has no sheet of cells.")
    widths = {sheet.title: _width(sheet, path) for sheet in book.worksheets if sheet.sheet_state == "visible"}
    # A sheet of notes has one column.
    filled = [title for title in widths if widths[title] > 1] or [title for title in widths if widths[title]]
    if len(filled) > 1:
        raise ValueError(
            f"{path} has the sheets {', '.join(map(repr, filled))}. Choose one, as in sheet={filled[0]!r}."
        )
    return filled[0] if filled else names[0]


def _width(sheet: Any, path: Path) -> int:
    """The most values in one row, counted only until there are several."""
    width = 0
    for _, row in _rows(sheet, path):
        if (width := max(width, sum(cell.value is not None for cell in row))) > 1:
            break
    return width


def _texts(row: tuple[Any, ...], formulas: set[str], path: Path) -> list[str]:
    for cell in row if formulas else ():
        if cell.value is None and cell.data_type == "n" and getattr(cell, "coordinate", None) in formulas:
            raise ValueError(
                f"Cell {cell.coordinate} of {path} is a formula with no stored result. Open the file in a spreadsheet "
                "program and save it."
            )
    with _parsing(path):
        return ["" if cell.value is None else _text(cell.value, cell.number_format) for cell in row]


def _text(value: Any, number_format: str) -> str:
    """
    >>> _text(7, "000"), _text(2.0, "General"), _text(datetime.datetime(2024, 2, 1), "dd/mm/yy")
    ('007', '2', '2024-02-01')
    """
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        value = int(value)
    if isinstance(value, float):
        return StoredFraction(value)
    if type(value) is int and re.fullmatch("0{1,255}", number_format):
        return str(value).zfill(len(number_format))
    return str(value).removesuffix(" 00:00:00") if isinstance(value, datetime.datetime) else str(value)


def _with_merged_cells(sheet: Sheet, ranges: list[bytes], path: Path) -> Sheet:
    """Give each cell of a merged range the text of the first, as far as the table reaches."""
    from openpyxl.utils import range_boundaries

    if not (ranges and (lines := sheet.lines)):
        return sheet
    width = max(len(line.cells) for line in lines)
    rows, count = {line.number: line.cells + [""] * (width - len(line.cells)) for line in lines}, 0
    for reference in ranges:
        with _parsing(path):
            left, top, right, bottom = (int(end or 0) for end in range_boundaries(reference.decode()))
        right, bottom = min(right, width), min(bottom, lines[-1].number)
        if top in rows and left <= right:
            check_cells(count := count + (right + 1 - left) * max(0, bottom + 1 - top), path)
            check_cells(width * (bottom + 1 - top), path)
            for number in range(top, bottom + 1):
                rows.setdefault(number, [""] * width)[left - 1 : right] = [rows[top][left - 1]] * (right + 1 - left)
    return sheet_of(sorted(rows.items()), None, path)._replace(rules=sheet.rules)
