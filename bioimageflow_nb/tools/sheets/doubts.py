"""What is read as it stands, yet is probably a slip."""

import itertools
import re
import unicodedata
from collections.abc import Iterator

from bioimageflow_nb.tools.sheets.values import Cell, Columns, is_missing, is_number
from bioimageflow_nb.tools.table_base import listed

_MOST_TWINS = 5  # Warnings for one column.
_SUMMARY = re.compile(r"((grand )?totals?|sum|mean|average):?", re.IGNORECASE)
_DATE_NAME = re.compile(r"(?<![a-z])dat(e|um)s?(?![a-z])", re.IGNORECASE)
# A spreadsheet counts days from 1900. These are the years from 1982 to 2064.
_DAY_COUNT = re.compile(r"[345]\d{4}([.,]\d+)?")


def doubts(columns: Columns) -> Iterator[str]:
    """A last line of totals, stray text among numbers, dates that have lost their format, and near twins."""
    first = next(iter(columns.values()), [])
    if first and _SUMMARY.fullmatch(first[-1].text):
        yield f"Line {first[-1].line} starts with {first[-1].text!r}, and is read as a row like the others."
    for name, cells in columns.items():
        given = [cell for cell in cells if not is_missing(cell.text)]
        # Identifiers such as 001 are text on purpose.
        words = [cell for cell in given if not is_number(cell.text) and not re.fullmatch("[0-9eE]+", cell.text)]
        if words and 2 * len(words) < len(given):
            yield (
                f"Line {words[0].line} has {words[0].text!r} among the numbers of '{name}', so the whole column is "
                "text. Mend it, or name the column in text_columns=."
            )
        if _DATE_NAME.search(name) and (days := [cell for cell in given if _DAY_COUNT.fullmatch(cell.text)]):
            yield (
                f"Line {days[0].line} has {days[0].text} in '{name}', which looks like a spreadsheet's count of days "
                "and is not read as a date. Format the column as dates there, or name it in text_columns=."
            )
        yield from itertools.islice(_near_twins(name, given), _MOST_TWINS)


def _near_twins(name: str, cells: list[Cell]) -> Iterator[str]:
    """Values such as DMSO and dmso, which would be two conditions."""
    spellings: dict[str, list[Cell]] = {}
    firsts = {cell.text: cell for cell in reversed(cells)}
    for cell in sorted(firsts.values()):
        folded = " ".join(unicodedata.normalize("NFKC", cell.text).casefold().split()).rstrip(".")
        if folded not in ("true", "false"):
            spellings.setdefault(folded, []).append(cell)
    for twins in (each for each in spellings.values() if len(each) > 1):
        yield (
            f"Lines {listed(cell.line for cell in twins)} spell one value of '{name}' in different ways "
            f"({listed(cell.text for cell in twins)}), which count as different. Mend them, or name the column in "
            "text_columns=."
        )
