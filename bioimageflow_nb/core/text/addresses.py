"""A URL as the value of a path input, in a form that can be written down and joined like a path.

Its login and its query stay in this process's memory, and an alias stands for both:
`https://ada:pw@host/a.tif?token=abc` becomes `https://hidden-<digest>@host/a.tif`.
"""

from __future__ import annotations

import hashlib
import os
import re
import threading
from typing import Any
from urllib.parse import quote, unquote

from bioimageflow_nb.core.text.urls import ALIAS, LOGIN, is_url, redacted

WEB = ("http://", "https://")
_START = re.compile(r"(https?|s3):[/\\]+", re.IGNORECASE)  # `Path` leaves one slash of the two.
_ALIASED = re.compile(rf"(https?://)({ALIAS})@(.*)", re.DOTALL)
_MOST_LENT = 200  # A process does not start if its variables are too large.
_hidden: dict[str, str] = {}  # The login, a space and the query of each alias.
_lent: dict[str, str] = {}
_lock = threading.Lock()


class Url(str):
    """
    >>> url = Url.of("https://ada:pw@host/my%20plate/?token=abc").joined("A 1.tif")
    >>> url, url.name  # doctest: +ELLIPSIS
    ('https://hidden-...@host/my%20plate/A%201.tif', 'A 1.tif')
    >>> revealed(url)
    'https://ada:pw@host/my%20plate/A%201.tif?token=abc'
    """

    __slots__ = ()

    @classmethod
    def of(cls, given: str | os.PathLike[str]) -> Url:
        text = os.fspath(given) if isinstance(given, str) else os.fspath(given).replace(os.sep, "/")
        if not (start := _START.match(text)):
            raise ValueError(f"{redacted(text)} is a URL of a kind that is not read. Use https://, http:// or s3://.")
        scheme, rest = start[1].lower(), text[start.end() :]
        if scheme == "s3" and LOGIN.match(rest):
            raise ValueError("That is a URL with keys in it. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY instead.")
        return cls(aliased(f"{scheme}://{rest}").rstrip("/"))

    @property
    def name(self) -> str:
        name = self.rpartition("/")[2]
        return unquote(name) if self.startswith(WEB) else name

    def joined(self, relative: str) -> Url:
        return Url(f"{self}/{quote(relative) if self.startswith(WEB) else relative}")

    def __reduce__(self) -> tuple[Any, ...]:
        """A task's pickle lies on disk, so the task inherits what the alias stands for as a variable."""
        if (alias := alias_in(self)) in _hidden:
            with _lock:
                _lent.pop(alias, None)
                os.environ[_variable(alias)] = _lent[alias] = _hidden[alias]
                if len(_lent) > _MOST_LENT:
                    oldest = next(iter(_lent))
                    del _lent[oldest]
                    os.environ.pop(_variable(oldest), None)
        return Url, (str(self),)

    def __deepcopy__(self, _: object) -> Url:
        return self


def inside(folder: str, relative: str) -> str:
    """A path or a URL, and a name beneath it whose parts are separated by slashes."""
    return str(Url(folder).joined(relative)) if is_url(folder) else os.path.join(folder, *relative.split("/"))


def name_of(path: str) -> str:
    return Url(path).name if is_url(path) else os.path.basename(path)


def aliased(url: str) -> str:
    """Any other text, and a URL with neither a login nor a query, stay as they are."""
    if not url.startswith(WEB) or alias_in(url):
        return url
    scheme, _, rest = url.partition("://")
    login = found[0] if (found := LOGIN.match(rest)) else ""
    place = re.split("[?#]", rest[len(login) :], maxsplit=1)[0]
    if place == rest:
        return url
    hidden = f"{login.replace(' ', '%20')} {rest[len(login) + len(place) :]}"
    alias = f"hidden-{hashlib.sha256(ascii(hidden).encode()).hexdigest()[:16]}"
    _hidden[alias] = hidden
    return f"{scheme}://{alias}@{place}"


def alias_in(text: str) -> str:
    return found[2] if (found := _ALIASED.match(text)) else ""


def any_alias() -> bool:
    return bool(_hidden)


def is_known(alias: str) -> bool:
    return alias in _hidden or _variable(alias) in os.environ


def revealed(text: str) -> str:
    """The URL as it was given. An alias of another session stays."""
    if not (found := _ALIASED.match(text)) or not is_known(found[2]):
        return str(text)
    scheme, alias, place = found.groups()
    login, _, query = (_hidden.get(alias) or os.environ[_variable(alias)]).partition(" ")
    return f"{scheme}{login}{place}{query}"


def _variable(alias: str) -> str:
    return f"BIOIMAGEFLOW_URL_{alias.partition('-')[2].upper()}_SECRET"
