"""The many spellings of a well or an accented letter, and the one that tables use."""

import re
import unicodedata
from collections.abc import Iterable
from string import ascii_uppercase
from typing import Any

# The rows of a 1,536-well plate.
ROWS = (*ascii_uppercase, *(f"A{letter}" for letter in "ABCDEF"))
_BY_LETTER = re.compile(r"([A-Z]{1,2})[\s_/:.-]*0*([1-9]\d?)")
_BY_NUMBER = re.compile(r"R0*([1-9]\d?)[\s_-]*C0*([1-9]\d?)")


def well_name(text: str) -> str | None:
    """The well as `A01`, or None if the text is no well.

    >>> [well_name(text) for text in ("A1", "a01", "r02c12", "B - 3", "DMSO")]
    ['A01', 'A01', 'B12', 'B03', None]
    """
    text = text.strip().upper()
    if (match := _BY_LETTER.fullmatch(text)) and match[1] in ROWS:
        return f"{match[1]}{match[2]:0>2}"
    if (match := _BY_NUMBER.fullmatch(text)) and int(match[1]) <= len(ROWS):
        return f"{ROWS[int(match[1]) - 1]}{match[2]:0>2}"
    return None


def comparable(column_name: str, values: Iterable[Any]) -> list[Any]:
    """The values with one spelling for each accented letter, and in a column named `well` for each well."""
    is_well = column_name.casefold() == "well"
    return [((is_well and well_name(each)) or composed(each)) if isinstance(each, str) else each for each in values]


def composed(text: str) -> str:
    """A Mac stores an accented letter of a file's name as two characters, and a keyboard types one."""
    return unicodedata.normalize("NFC", text)
