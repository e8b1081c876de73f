"""The lines of a table, and the most that one may hold."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

MAX_BYTES = 2**29
MAX_CELLS = 20_000_000
_RULE_MARKS = "-–—=_`"
_SHORTEST_RULE = 3  # One or two dashes stand for a missing value.


class StoredFraction(str):
    """A workbook's own number, whose point is a decimal point whatever the language."""


class Line(NamedTuple):
    """`number` counts from 1, as an editor does. `cells` has no empty ones at its end."""

    number: int
    cells: list[str]

    def cell(self, position: int) -> str:
        return self.cells[position] if position < len(self.cells) else ""


class Sheet(NamedTuple):
    """
    Attributes:
        lines: Those that hold something.
        rules: Those that only draw a rule, such as `-----`.
        separator: None for a workbook.
    """

    lines: list[Line]
    rules: list[Line]
    separator: str | None


def sheet_of(rows: Iterable[tuple[int, list[str]]], separator: str | None, path: Path) -> Sheet:
    """Against the limit, short lines count as wide as the widest, as they do in a table."""
    sheet, width = Sheet([], [], separator), 0
    for number, texts in rows:
        cells = [text if isinstance(text, StoredFraction) else text.strip() for text in texts]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            (sheet.rules if _is_rule(cells) else sheet.lines).append(Line(number, cells))
            width = max(width, len(cells))
            check_cells(width * (len(sheet.lines) + len(sheet.rules)), path)
    return sheet


def _is_rule(cells: list[str]) -> bool:
    return not any(cell.strip(_RULE_MARKS) for cell in cells) and max(map(len, cells)) >= _SHORTEST_RULE


def check_cells(count: int, path: Path) -> None:
    if count > MAX_CELLS:
        raise ValueError(
            f"{path} spans more than the limit of {MAX_CELLS:,} cells. Delete the rows and columns that are not "
            "needed, or read it with pandas in a DataFrameTool."
        )


def check_bytes(count: int, path: Path) -> None:
    if count > MAX_BYTES:
        raise ValueError(
            f"{path} holds {count / 2**20:,.0f} MiB of text, and the limit for a table is {MAX_BYTES // 2**20} MiB. "
            "Split it, or read it with pandas in a DataFrameTool."
        )
