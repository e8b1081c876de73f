"""A CSV, TSV or xlsx file as lines of text cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from bioimageflow_nb.tools.sheets.formulas import unguarded
from bioimageflow_nb.tools.sheets.lines import Line, check_bytes, filled_lines
from bioimageflow_nb.tools.sheets.workbooks import workbook_lines

_SEPARATORS = "\t;,|"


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
        return Sheet(workbook_lines(path, sheet), None)
    if sheet is not None:
        raise ValueError(f"{path} is a text file, which has no sheets. Leave out sheet=.")
    check_bytes(path.stat().st_size, path)
    try:
        return _split(path.read_text(encoding=encoding), path)
    except UnicodeError:
        raise ValueError(
            f"{path} is not text in the encoding {encoding!r}. Save it as 'CSV UTF-8', or name its encoding, such as "
            "encoding='cp1252' for Excel's plain CSV or encoding='utf-16' for its 'Unicode text'."
        ) from None


def _split(text: str, path: Path) -> Sheet:
    # Excel's own hint, on a first line of its own.
    if hint := re.match(r'"?sep=([^" \n])"?\n', text):
        separator, text = hint[1], text[hint.end() - 1 :]
    else:
        separator = max(_SEPARATORS, key=lambda each: _regular_lines(text, each))
    return Sheet(filled_lines(_rows(text, separator, path), path), separator)


def _rows(text: str, separator: str, path: Path) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    start = 1
    try:
        for cells in reader:
            yield start, list(map(unguarded, cells))
            start = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"Line {start} of {path} cannot be read: {error}. Check its quotation marks.") from None


def _regular_lines(text: str, separator: str) -> float:
    """How many of the first lines this separator splits into as many cells as each other."""
    unquoted = re.sub(r'"[^"]*"', "x", text[:200_000])
    counts = Counter(line.count(separator) for line in unquoted.split("\n") if line.strip())
    unsplit = counts.pop(0, 0)
    # A stray mark in a single column is no separator, and a file with none at all is taken as CSV.
    if not counts or (unsplit > 3 * counts.total() and separator != ","):
        return 0.5 if separator == "," else 0
    return counts.total() + max(counts.values())
