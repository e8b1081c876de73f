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
_IN_TEXT = re.compile(r"(A?[A-Z]|a?[a-z])(\d+)")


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


def search_whole_wells(regex: re.Pattern[str], text: str) -> dict[str, str | None] | None:
    """The named groups of a match, none of which is a part of a well's name.

    >>> [search_whole_wells(re.compile(r"(?P<well>[A-P]\\d+)"), name)["well"] for name in ("AB01_w1", "EXP2_C03")]
    ['AB01', 'C03']

    Raises:
        ValueError: If a group may have taken a part of one, and the whole is in doubt.
    """
    if not (match := regex.search(text)):
        return None
    if match.groupdict().get("well") and _is_within_word(match):
        match = next((each for each in regex.finditer(text) if each["well"] and not _is_within_word(each)), match)
    groups = match.groupdict()
    for well in _IN_TEXT.finditer(text):
        for name, value in match.groupdict().items():
            start, end = match.span(name)
            if not value or not (well_name(value) or name.casefold() == "row"):
                continue
            is_headless = start == well.start() + 1 == well.end(1) - 1 and not _claims(match, well.start())
            is_cut = well.start() <= start < well.start(2) < end < well.end() and not _claims(match, end)
            in_word = text[: well.start()][-1:].isalpha()
            if (is_cut or (is_headless and in_word)) and well_name(well[0]):
                raise ValueError(
                    f"In {text!r}, the group '{name}' takes {value!r}, which may be a part of the well {well[0]!r}. "
                    "Have the regular expression match all of the well, and spell out what stands next to it, as in "
                    "plate_(?P<well>[A-Z]{1,2}\\d+)_."
                )
            if is_headless and not in_word:
                groups[name] = text[well.start() : end]
    return groups


def _is_within_word(match: re.Match[str]) -> bool:
    """Such as the P2 of EXP2. The B01 of AB01 is not."""
    before = match.string[: match.start("well")]
    return match["well"][0].isalpha() and re.search(r"[^\W\d_]$", re.sub("(?i)a$", "", before)) is not None


def _claims(match: re.Match[str], position: int) -> bool:
    """Whether the pattern asks for such a character there, and does not just pass over it as `.*` would."""
    other = match.re.search(f"{match.string[:position]}_{match.string[position + 1 :]}", match.start())
    return other is None or other.regs != match.regs


def comparable(column_name: str, values: Iterable[Any]) -> list[Any]:
    """The values with one spelling for each accented letter, and in a column named `well` for each well."""
    is_well = column_name.casefold() == "well"
    return [((is_well and well_name(each)) or composed(each)) if isinstance(each, str) else each for each in values]


def composed(text: str) -> str:
    """A Mac stores an accented letter of a file's name as two characters, and a keyboard types one."""
    return unicodedata.normalize("NFC", text)
