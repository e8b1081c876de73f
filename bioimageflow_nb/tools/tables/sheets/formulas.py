"""Keep text in a CSV file from being run by a spreadsheet program, with an apostrophe before it."""

import re
from typing import Any

# Text that starts with an apostrophe gets one more, so that taking one off is always right.
# A lone number or sign, as in `-5` and `+/-`, is harmless.
_FORMULA = re.compile(r"'*(?![-+](\d+\.?\d*|[-+/]*)\Z)(\s*[-+=@－＋＝＠]|[\t\r])")


def guarded(value: Any) -> Any:
    """
    >>> [guarded(each) for each in ("=1+1", "-2+3", "+/-", -2)]
    ["'=1+1", "'-2+3", '+/-', -2]
    """
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def unguarded(text: str) -> str:
    return text[1:] if text[:1] == "'" and _FORMULA.match(text) else text
