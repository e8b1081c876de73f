"""Tell a URL from a path, and show it without its password or its token."""

from __future__ import annotations

import os
import re

HIDDEN = "***"
ALIAS = r"hidden-[0-9a-f]{16}"  # Stands for a login and a query, and is no secret.
# A scheme of one letter is a Windows drive. `Path` leaves one slash of the two, so the usual schemes count with one.
_SCHEME = r"(?:[a-z][a-z0-9+.-]{1,30}://|(?:https?|s?ftp|s3|gc?s|az|abfss?):[/\\])"
_START = re.compile(rf"(?:\w+::)*{_SCHEME}", re.IGNORECASE)
# In a message, a URL ends at a space or a quotation mark, less the punctuation of the sentence.
_IN_TEXT = re.compile(rf"""(?<![a-z0-9])({_SCHEME})([^\s"<>]*[^\s"<>'.,;:)\]}}])""", re.IGNORECASE)
# People paste keys with a slash in them, which only the digits of a port tell from a path.
LOGIN = re.compile(r"[^/\\?#]*@|[^/\\?#:\[]*:(?!:|\d*[/\\?#])[^@]*@")


def is_url(text: str | os.PathLike[str]) -> bool:
    """
    >>> [is_url(each) for each in ("s3://bucket/a.zarr", "https:/host/a.tif", "C://data", "plate/a.tif")]
    [True, True, False, False]
    """
    return _START.match(os.fspath(text)) is not None


def redacted(text: str) -> str:
    """A URL, or any text with URLs in it, with the login and the query of each left out.

    >>> redacted("Cannot read 'https://ada:secret@host/a.tif?token=abc'.")
    "Cannot read 'https://***@host/a.tif?***'."
    """
    return _IN_TEXT.sub(_redacted_url, text) if ":/" in text or ":\\" in text else text


def _redacted_url(url: re.Match[str]) -> str:
    scheme, rest = url.groups()
    if (login := LOGIN.match(rest)) and not re.fullmatch(f"{ALIAS}@", login[0]):
        scheme, rest = f"{scheme}{HIDDEN}@", rest[login.end() :]
    place, *tail = re.split("([?#])", rest, maxsplit=1)
    # Away from the web, a question mark with no `name=value` after it is a wildcard.
    if tail and ("=" in tail[1] or (tail[0] == "?" and tail[1] and scheme.lower().startswith("http"))):
        return f"{scheme}{place}{tail[0]}{HIDDEN}"
    # One URL may hold another, as in `zip://a.tif::https://host/b.zip`.
    first, mark, others = rest.partition("::")
    return scheme + first + mark + redacted(others)
