"""Tell numbers from text, a whole column at a time. What could be an identifier, such as 001 or 1E5, is text."""

import re
from collections.abc import Container
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from bioimageflow_nb.tools.tables.sheets.lines import StoredFraction

if TYPE_CHECKING:
    import pandas as pd


class Cell(NamedTuple):
    line: int
    text: str


type Columns = dict[str, list[Cell]]
type Marks = dict[str, list[str]]

_NO_NUMBER = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none", "#div/0!"}
_TRUTHS = {"true": True, "false": False}
_GROUPING = {".": ",", ",": "."}
_IDENTIFIER = re.compile(
    r"((?<![a-z])(plate|barcode|id|name|batch|sample|slide|experiment|version)[\W_]*(id|name|no|nr|number)?\W*)$", re.I
)
_NUMBERING = re.compile(r"[1-9]\d*[.,][1-9]\d*")
_SPACES = " '’\u00a0\u202f"


def _number_pattern(mark: str) -> re.Pattern[str]:
    # Longer runs of digits are barcodes, which a float would round.
    whole = rf"(0|[1-9]\d{{0,14}}|[1-9]\d{{0,2}}([{_GROUPING[mark]}{_SPACES}]\d{{3}}){{1,4}})"
    return re.compile(rf"[-+−]?({whole}(e[-+]\d+)?|{whole}?[{mark}]\d+(e[-+]?\d+)?|inf)", re.IGNORECASE | re.ASCII)


_NUMBER = {mark: _number_pattern(mark) for mark in _GROUPING}


def is_missing(text: str) -> bool:
    """Whether this stands for no value, where the rest of its column is numbers."""
    return text.lower() in _NO_NUMBER


def is_number(text: str) -> bool:
    return any(pattern.fullmatch(text) for pattern in _NUMBER.values())


def is_named_identifier(name: str) -> bool:
    return _IDENTIFIER.search(name) is not None


def numbering_in(name: str, cells: list[Cell]) -> Cell | None:
    """A cell such as `1.10` whose last zero counts: the column is named as identifiers, or it holds `1.1` too."""
    ending = [cell for cell in cells if cell.text.endswith("0") and _NUMBERING.fullmatch(cell.text)]
    if not ending or is_named_identifier(name):
        return next(iter(ending), None)
    texts = {cell.text for cell in cells if not is_missing(cell.text)}
    twins = (cell for cell in ending if cell.text.rstrip("0") in texts)
    return next(twins, None) if all(map(_NUMBERING.fullmatch, texts)) else None


def decimal_marks(columns: Columns, decimal: str | None, separator: str | None) -> Marks:
    """The marks that each column of numbers may have. `decimal` is the one that the user named, if any."""
    columns = {name: cells for name, cells in columns.items() if not numbering_in(name, cells)}
    # A workbook's own numbers come with a point in every language, and so say nothing about those typed as text.
    stored = {
        name: ["."]
        for name, cells in columns.items()
        if separator is None and not any(map(_has_typed_mark, cells)) and marks_that_fit(cells, ".")
    }
    typed = {name: marks_that_fit(cells, decimal) for name, cells in columns.items() if name not in stored}
    # A column that only one mark fits settles the columns that both do.
    settled = {fitting[0] for fitting in typed.values() if len(fitting) == 1}
    # But between commas, a quoted "1,2" is as likely a list.
    is_settled = len(settled) == 1 and settled != {separator}
    return stored | {name: list(settled) if is_settled else fitting for name, fitting in typed.items() if fitting}


def _has_typed_mark(cell: Cell) -> bool:
    return ("." in cell.text or "," in cell.text) and not isinstance(cell.text, StoredFraction)


def typed_table(
    columns: Columns, as_text: Container[str], marks: Marks, separator: str | None, path: Path
) -> "pd.DataFrame":
    import pandas as pd

    table, may_group = {}, separator == ";" or (separator == "," and [","] in marks.values())
    for name, cells in columns.items():
        texts = [cell.text for cell in cells]
        if name in marks:
            mark = marks[name][0] if len(marks[name]) == 1 else _usual_mark(name, cells, path, may_group=may_group)
            if separator is None and mark == ",":
                _check_no_stored_fraction(name, cells, path)
            table[name] = _numbers(texts, mark)
        elif name not in as_text and any(texts) and all(text.lower() in _TRUTHS for text in texts if text):
            table[name] = pd.Series(
                [_TRUTHS.get(text.lower()) for text in texts], dtype=bool if all(texts) else "boolean"
            )
        else:
            table[name] = pd.Series([str(text) or None for text in texts], dtype="str")
    return pd.DataFrame(table)


def marks_that_fit(cells: list[Cell], decimal: str | None) -> list[str]:
    """The decimal marks with which every cell is a number or missing. With none, the column is not numbers."""
    texts = {cell.text for cell in cells if not is_missing(cell.text)}
    return [mark for mark in decimal or _NUMBER if texts and all(map(_NUMBER[mark].fullmatch, texts))]


def _usual_mark(name: str, cells: list[Cell], path: Path, *, may_group: bool) -> str:
    """A point is a decimal point, except where the file suggests that it `may_group` thousands."""
    for line, text in cells:
        if "," in text or ("." in text and may_group):
            raise ValueError(
                f"Line {line} of {path} has {text!r} in '{name}', which may be {_number(text, '.'):g} or "
                f"{_number(text, ','):g}. Name the decimal mark with decimal='.' or decimal=','."
            )
    return "."


def _check_no_stored_fraction(name: str, cells: list[Cell], path: Path) -> None:
    """Beside a 12,5 that was typed as text, a workbook's own 3.125 would be read as thousands."""
    for line, text in cells:
        if isinstance(text, StoredFraction):
            raise ValueError(
                f"Line {line} of {path} has {text} in '{name}', beside numbers with a decimal comma, which the sheet "
                "holds as text. Type those again as numbers, or name the column in text_columns=."
            )


def _number(text: str, mark: str) -> float:
    return float(re.sub(f"[{_GROUPING[mark]}{_SPACES}]", "", text).replace(mark, ".").replace("−", "-"))


def _numbers(texts: list[str], mark: str) -> "pd.Series[Any]":
    import pandas as pd

    given = {text: _number(text, mark) for text in set(texts) if not is_missing(text)}
    numbers = pd.Series([given.get(text) for text in texts], dtype=float)
    if any(re.search(f"[{mark}eEfF]", text) for text in given):
        return numbers
    return numbers.astype("Int64") if numbers.hasnans else numbers.astype("int64")
