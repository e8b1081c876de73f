"""The lines of a table, and the most that one may hold."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

MAX_BYTES = 2**29
MAX_CELLS = 20_000_000
_RULE = re.compile(r"[-–—=_`]*")


class StoredFraction(str):
    """A workbook's own number, whose point is a decimal point whatever the language."""


class Line(NamedTuple):
    """`number` counts from 1, as an editor does. `cells` has no empty ones at its end."""

    number: int
    cells: list[str]

    def cell(self, position: int) -> str:
        return self.cells[position] if position < len(self.cells) else ""


def filled_lines(rows: Iterable[tuple[int, list[str]]], path: Path) -> list[Line]:
    """Without the rows that are empty or only draw a rule. Short lines count as wide as the widest, as in a table."""
    lines, width = [], 0
    for number, texts in rows:
        cells = [text if isinstance(text, StoredFraction) else text.strip() for text in texts]
        while cells and not cells[-1]:
            cells.pop()
        # A lone dash is a missing value in a table of one column.
        if cells and (cells == ["-"] or not all(map(_RULE.fullmatch, cells))):
            lines.append(Line(number, cells))
            width = max(width, len(cells))
            check_cells(width * len(lines), path)
    return lines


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
