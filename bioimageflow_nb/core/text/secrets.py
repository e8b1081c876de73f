"""Keep passwords and tokens out of what is written or shown.

A secret is known by where it stands: in a URL, or under a name such as `password` or `API_KEY`.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import re
from typing import Any

from bioimageflow_nb.core.text.addresses import WEB, aliased
from bioimageflow_nb.core.text.urls import HIDDEN, redacted

# Shorter text would be found in ordinary words. A `token` may also be a piece of a file's name.
_SHORTEST, _SHORTEST_TOKEN = 6, 12
_NAME = r"(?:pass(?:word|wd|phrase)|secret|token|credentials?|authorization|(?:api|access|secret|licen[cs]e)[_-]?key)"
_INPUT = re.compile(rf"{_NAME}$", re.IGNORECASE)
_VARIABLE = re.compile(rf"(?:{_NAME}|(?:^|_)(?:key|pass|pw)|_pwd)$", re.IGNORECASE)
_ASSIGNMENT = re.compile(rf"""({_NAME})['"]?\]?(?:: str)? ?[:=] ?['"]((?:\w+ )?[^\s'"{{]+)['"]""", re.IGNORECASE)
# A link to a paper has a query too. One that grants access says so, or holds a long code.
_CODE = r"(?=[\w%+=-]*\d)[\w%+=-]{16}"
_GRANT = re.compile(
    rf":[/\\]+(?:[^/:]*:.*|{_CODE}[^/]*)@|[?&#][\w-]*(?:token|sig|key|auth|pass|pwd|secret|code)[\w-]*=|[?=]{_CODE}",
    re.IGNORECASE,
)
_given: set[str] = set()


def note_input(name: str, value: object) -> None:
    """From now on, hide the value of an input such as `password` wherever it turns up."""
    if isinstance(value, str) and _INPUT.search(name) and _may_be_secret(name, value):
        _given.add(value)


def concealed(text: str) -> str:
    """Text for a message, a log or a view. Call it before the text is cut short.

    >>> concealed("connect('https://ada:pw@host', password='open-sesame')")
    "connect('https://***@host', password='***')"
    """
    return _concealed(text, _known())


def first_secret(text: str) -> str | None:
    """The first line that holds a secret, concealed. This is for text that must be written whole or not at all."""
    known = _known()
    for line in text.splitlines():
        urls = (word for word in line.split() if redacted(word) != word)
        if _masked(line, known) != line or any(map(_GRANT.search, urls)):
            return _concealed(line, known).strip()
    return None


def without_grant(text: str) -> str:
    """For a cell of a table. A URL with a login, a token or a signature gets an alias in their place."""
    return aliased(text) if text.startswith(WEB) and _GRANT.search(text) else text


def without_secrets(data: Any) -> Any:
    """JSON data to store. Text that held a secret ends in a digest, so that a key still changes with the secret.

    >>> without_secrets({"urls": ["https://host/a.tif?token=abc"], "sigma": 2})["sigma"]
    2
    """
    known = functools.cache(_known)

    def stored(value: Any) -> Any:
        if isinstance(value, dict):
            return {stored(key): stored(item) for key, item in value.items()}
        if isinstance(value, (list, tuple)):
            return type(value)(map(stored, value))
        if isinstance(value, str) and (shown := _concealed(value, known())) != value:
            return f"{shown} #{hashlib.sha256(ascii(value).encode()).hexdigest()[:16]}"
        return value

    return stored(data)


def conceal_error(error: BaseException) -> None:
    """Take the secrets out of an exception and its causes, in place, so that it keeps its type and its traceback."""
    pending, seen = [error], set()
    while pending:
        each = pending.pop()
        if id(each) not in seen:
            seen.add(id(each))
            pending += filter(None, [each.__cause__, each.__context__])
            for name in ("args", "__notes__", "filename", "filename2", "strerror", "url", "msg"):
                with contextlib.suppress(AttributeError):
                    held = getattr(each, name)
                    is_many = type(held) in (list, tuple)
                    if concealed(str(held)) != str(held):
                        setattr(each, name, type(held)(map(_shown, held)) if is_many else _shown(held))


def _shown(value: object) -> object:
    text = concealed(str(value))
    return value if text == str(value) else text


def _known() -> list[str]:
    """The longest first, since one may hold another."""
    variables = [(name, os.environ.get(name, "")) for name in list(os.environ) if _VARIABLE.search(name)]
    return sorted(_given | {value for name, value in variables if _may_be_secret(name, value)}, key=len, reverse=True)


def _may_be_secret(name: str, value: str) -> bool:
    """The path of a file that holds a key is no secret."""
    return len(value) >= (_SHORTEST_TOKEN if name.lower() == "token" else _SHORTEST) and not os.path.exists(value)


def _concealed(text: str, known: list[str]) -> str:
    return _masked(redacted(text), known)


def _masked(text: str, known: list[str]) -> str:
    for secret in known:
        text = text.replace(secret, HIDDEN).replace(repr(secret)[1:-1], HIDDEN)
    return _ASSIGNMENT.sub(_masked_assignment, text) if "'" in text or '"' in text else text


def _masked_assignment(found: re.Match[str]) -> str:
    name, value = found.groups()
    return found[0][: -len(value) - 1] + HIDDEN + found[0][-1] if _may_be_secret(name, value) else found[0]
