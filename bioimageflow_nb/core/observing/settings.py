"""The settings of a process that a tool's result may depend on: its variables, and the style of its figures."""

from __future__ import annotations

import importlib.util
import os
import sys
from typing import Any

# The variables that tools have set, each as it was before.
_before_tools: dict[str, str | None] = {}
_style: dict[str, Any] = {}


def given_variable(name: str) -> str | None:
    """As the user has it, whatever a tool has put in its place."""
    return _before_tools[name] if name in _before_tools else os.environ.get(name)


def given_variables() -> dict[str, str]:
    return {name: value for name, value in {**os.environ, **_before_tools}.items() if value is not None}


def before_assignment(name: str, *, by_a_tool: bool) -> None:
    name = name.upper() if os.name == "nt" else name
    if by_a_tool:
        _before_tools.setdefault(name, os.environ.get(name))
    else:
        _before_tools.pop(name, None)


def undo_tools_assignments() -> None:
    set_variables(dict(_before_tools))


def set_variables(values: dict[str, str | None]) -> None:
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def figure_style() -> dict[str, Any]:
    """The `rcParams` that differ from matplotlib's own files, as plain values."""
    if (matplotlib := sys.modules.get("matplotlib")) is None:
        return {}
    now, original = dict.items(matplotlib.rcParams), dict(dict.items(matplotlib.rcParamsOrig))
    changed = {name: value for name, value in now if repr(value) != repr(original.get(name))}
    return {name: _plain(value) for name, value in changed.items() if not name.startswith(("backend", "interactive"))}


def adopt_figure_style(style: dict[str, Any]) -> None:
    """In a process that works for a kernel. Its matplotlib may be older than the kernel's."""
    global _style
    if style != _style and importlib.util.find_spec("matplotlib"):
        import matplotlib

        settings: Any = matplotlib.rcParams
        original = dict(dict.items(matplotlib.rcParamsOrig))
        settings.update({name: original[name] for name in _style if name in settings})
        settings.update({name: value for name, value in style.items() if name in settings})
        _style = style


def _plain(value: Any) -> Any:
    if type(value).__name__ == "Cycler":
        return repr(value)
    return getattr(value, "value" if isinstance(value, str) else "name", value)  # An enum, or a colour map.
