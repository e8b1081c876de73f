"""What is read as it stands, yet is probably a slip."""

import itertools
import re
import unicodedata
from collections.abc import Container, Iterator

from bioimageflow_nb.tools.tables.base import listed
from bioimageflow_nb.tools.tables.sheets.column_types import (
    Cell,
    Columns,
    is_missing,
    is_named_identifier,
    is_number,
    marks_that_fit,
    numbering_in,
)

_MOST_TWINS = 5  # Warnings for one column.
_SUMMARY = re.compile(r"((grand )?totals?|sum|mean|average):?", re.IGNORECASE)
_FIJI_SUMMARY = ["Mean", "SD", "Min", "Max"]
_DATE_NAME = re.compile(r"(?<![a-z])dat(e|um)s?(?![a-z])", re.IGNORECASE)
# A spreadsheet counts days from 1900. These are the years from 1982 to 2064.
_DAY_COUNT = re.compile(r"[345]\d{4}([.,]\d+)?")
# What Excel makes of the genes MARCH1, SEPT2, DEC1, OCT4 and their like: `1-Mar`, `Mar-01`, or a whole date.
_MONTH = r"(jan|feb|m(ar|är|rz)|apr|ma[iy]|jun|jul|aug|sep|o[ck]t|nov|de[cz])t?\.?"
_MADE_DATE = re.compile(
    rf"\d\d?(-|\. ?){_MONTH}|{_MONTH}-\d\d|20\d\d-\d\d-\d\d|\d\d?[./]\d\d?[./]20\d\d", re.IGNORECASE
)
_GENE_NAME = re.compile(r"(?<![a-z])(gen(e|es)?|symbol|target|protein)(?![a-z])", re.IGNORECASE)
# What pasted text brings along: other dashes than the keyboard's, and characters of no width.
_PASTED = str.maketrans("‐–—−", "----", "\u00ad\u200b\u2060\ufeff")
_IF_RIGHT = "If it is right, name the column in text_columns=."
_REMEDY = "Mend it, or name the column in text_columns=."


def likely_mistakes(columns: Columns, numeric: Container[str], decimal: str | None) -> Iterator[str]:
    """Last lines that are no data, dates that have lost their format, numbers that became text, and near twins."""
    yield from _footer(list(columns.values()))
    for name, cells in columns.items():
        if _DATE_NAME.search(name) and (days := [cell for cell in cells if _DAY_COUNT.fullmatch(cell.text)]):
            yield (
                f"Line {days[0].line} has {days[0].text} in '{name}', which looks like a spreadsheet's count of days "
                "and is not read as a date. Format the column as dates there, or name it in text_columns=."
            )
        if numbered := numbering_in(name, cells):
            if not is_named_identifier(name):
                yield (
                    f"Line {numbered.line} has {numbered.text} in '{name}', beside {numbered.text.rstrip('0')}, so the "
                    "column is text, which keeps them apart. If they are numbers, write them alike."
                )
        elif name not in numeric:
            yield from _genes_made_dates(name, [cell for cell in cells if not is_missing(cell.text)])
            yield from _spoilt_numbers(name, [cell for cell in cells if not is_missing(cell.text)], decimal)
            yield from itertools.islice(_near_twins(name, cells), _MOST_TWINS)


def _footer(columns: list[list[Cell]]) -> Iterator[str]:
    if not columns or not columns[0]:
        return
    first, *others = columns
    last, fate = first[-1], "read as a row like the others"
    is_set_apart = len(first) > 2 and last.line - first[-2].line > first[1].line - first[0].line > 0
    if _SUMMARY.fullmatch(last.text):
        yield f"Line {last.line} starts with {last.text!r}, and is {fate}."
    elif any([cell.text for cell in cells[-4:]] == _FIJI_SUMMARY for cells in columns[:2]):
        yield f"Lines {first[-4].line} to {last.line} look like Fiji's summary, and each is {fate}."
    elif is_set_apart and others and " " in last.text and not any(cells[-1].text for cells in others):
        yield f"Line {last.line} looks like a note ({last.text!r:.60}), and is {fate}."


def _genes_made_dates(name: str, given: list[Cell]) -> Iterator[str]:
    of_genes = _GENE_NAME.search(name)
    dates = [
        cell for cell in given if _MADE_DATE.fullmatch(cell.text) or (of_genes and _DAY_COUNT.fullmatch(cell.text))
    ]
    is_time = _DATE_NAME.search(name) or re.search("day|time", name, re.IGNORECASE)
    if dates and (of_genes or (len(dates) < len(given) and not is_time)):
        yield (
            f"Line {dates[0].line} has {dates[0].text!r} in '{name}', which looks like a name that a spreadsheet made "
            f"a date, as it does with the gene MARCH1. Format the column as text there, and type it again. {_IF_RIGHT}"
        )


def _spoilt_numbers(name: str, given: list[Cell], decimal: str | None) -> Iterator[str]:
    """Why a column that is mostly numbers is text."""
    # Identifiers such as 001 are text on purpose.
    words = [cell for cell in given if not is_number(cell.text) and not re.fullmatch("[0-9eE]+", cell.text)]
    if words and 2 * len(words) < len(given):
        yield (
            f"Line {words[0].line} has {words[0].text!r} among the numbers of '{name}', so the whole column is text. "
            + _REMEDY
        )
    elif given and all(is_number(cell.text) for cell in given):
        misfits = ([cell for cell in given if not marks_that_fit([cell], mark)] for mark in decimal or ".,")
        odd = min(misfits, key=len)[0]
        yield (
            f"Line {odd.line} has {odd.text!r} in '{name}', with another decimal mark, so the whole column is text. "
            + _REMEDY
        )


def _near_twins(name: str, cells: list[Cell]) -> Iterator[str]:
    """Values such as DMSO and dmso, which would be two conditions."""
    spellings: dict[str, list[Cell]] = {}
    firsts = {cell.text: cell for cell in reversed(cells)}
    for cell in sorted(firsts.values()):
        plain = unicodedata.normalize("NFKC", cell.text).translate(_PASTED)
        if (folded := " ".join(plain.casefold().split()).rstrip(".")) not in ("", "true", "false"):
            spellings.setdefault(folded, []).append(cell)
    for twins in (each for each in spellings.values() if len(each) > 1):
        yield (
            f"Lines {listed(cell.line for cell in twins)} spell one value of '{name}' in different ways "
            f"({listed(cell.text for cell in twins)}), which count as different. {_REMEDY}"
        )
