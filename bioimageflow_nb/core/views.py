"""How the lower layers reach their reprs, bars and live views, which `widgets/registration.py` supplies."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal, TypeVar

Role = Literal["html", "live view", "report", "block bar"]
_Function = TypeVar("_Function", bound=Callable[..., Any])
_registered: dict[Role, Callable[..., Any]] = {}


def register(role: Role) -> Callable[[_Function], _Function]:
    def decorate(function: _Function) -> _Function:
        _registered[role] = function
        return function

    return decorate


def view_for(role: Role) -> Callable[..., Any]:
    import bioimageflow_nb.widgets.registration  # noqa: F401

    return _registered[role]


def html_of(value: object) -> str:
    html: str = view_for("html")(value)
    return html
