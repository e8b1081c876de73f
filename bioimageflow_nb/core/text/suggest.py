"""The second half of an error about an unknown name."""

from __future__ import annotations

from collections.abc import Iterable
from difflib import get_close_matches

_MOST_LISTED = 100


def suggest(name: object, known: Iterable[object], noun: str) -> str:
    """Offer the closest names, then the others.

    >>> suggest("sigam", ["sigma", "image"], "inputs")
    'Did you mean: sigma? Available inputs: sigma, image.'
    >>> suggest("x", range(5000), "nodes")[-22:]
    '98, 99 and 4,900 more.'
    """
    names = [str(each) for each in known]
    by_folded = {each.casefold(): each for each in names}
    close = [by_folded[each] for each in get_close_matches(str(name).casefold(), by_folded, n=3)]
    guess = f"Did you mean: {', '.join(close)}? " if close else ""
    more = f" and {len(names) - _MOST_LISTED:,} more" if len(names) > _MOST_LISTED else ""
    return f"{guess}Available {noun}: {', '.join(names[:_MOST_LISTED]) or 'none'}{more}."
