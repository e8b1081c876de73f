"""Write the values of inputs as a user would type them, and read them back."""

import ast
import contextlib
import enum
import os
import re
from pathlib import Path, PurePath
from typing import Any

from bioimageflow_nb.core.model import Field
from bioimageflow_nb.core.text.secrets import concealed, first_secret
from bioimageflow_nb.graph.nesting import scope_of
from bioimageflow_nb.graph.node import Node
from bioimageflow_nb.widgets.static.markup import shorten
from bioimageflow_nb.widgets.static.titles import user_variables

_ITEMS_WRITTEN, _LETTERS_SHOWN = 100, 200


def short_path(path: str | PurePath) -> str:
    """Relative, if it lies in the working folder. A saved notebook then reads the same on any machine."""
    return str(Path(path).relative_to(os.getcwd())) if Path(path).is_relative_to(os.getcwd()) else str(path)


def number_text(value: float) -> str:
    """Six digits, or all of a whole part: an id is a float in a column that has gaps.

    >>> [number_text(each) for each in (1234.56789, 9883933.0, 1e20, float("nan"))]
    ['1234.57', '9883933', '1e+20', 'nan']
    """
    return f"{value:.0f}" if 1e5 <= abs(value) < 1e15 else f"{value:.6g}"


def plain(value: Any) -> Any:
    """With paths and members of enumerations as the literals that an input takes for them."""
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, PurePath):
        return short_path(value)
    if isinstance(value, dict):
        return {plain(key): plain(item) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(map(plain, value), key=repr)
    return type(value)(map(plain, value)) if type(value) in (list, tuple) else value


def as_literal(value: Any) -> str:
    """
    >>> as_literal([Path("a.tif"), 2.0])
    "['a.tif', 2.0]"
    """
    return repr(plain(value))


def to_text(field: Field, value: Any) -> str:
    """What a text box shows, such that `from_text` gives the value back. Quotes appear only where they must."""
    if value is None:
        return ""
    value = plain(value)
    with contextlib.suppress(ValueError):
        if isinstance(value, str) and from_text(field, value) == value:
            return value
    return repr(value)


def from_text(field: Field, text: str) -> Any:
    """
    >>> [from_text(Field("channel", int | str | None), text) for text in ("1", "DAPI", "'1'", "")]
    [1, 'DAPI', '1', None]
    """
    if not text.strip() and field.nullable:
        return None
    if field.is_path and (quoted := re.fullmatch(r'\s*"(.+)"\s*', text)):
        return quoted[1]  # As Windows copies a path.
    if field.types == (str,) or (field.is_path and len(field.types) == 1):
        return text
    if float in field.types and (parts := re.fullmatch(r"\s*(-?\d+),(\d+)\s*", text)):
        raise ValueError("Type {0}.{1} for one number, or {0}, {1} with a space for two.".format(*parts.groups()))
    try:
        return ast.literal_eval(text.strip())
    except (ValueError, SyntaxError, TypeError):
        return text


def is_literal(value: Any) -> bool:
    """Whether a form may write the value out. A saved notebook keeps what its forms hold."""
    return _is_short_literal(value) and not first_secret(as_literal(value))


def _is_short_literal(value: Any) -> bool:
    """Whether `as_literal` gives Python for the value, and little enough of it to edit."""
    if isinstance(value, list | tuple | set | dict) and len(value) > _ITEMS_WRITTEN:
        return False
    try:
        ast.literal_eval(as_literal(value))
    except (ValueError, SyntaxError):
        return False
    return True


def brief(value: Any) -> str:
    """A value for display: short, and free of secrets and memory addresses.

    >>> brief([0] * 5000), brief(object()), brief(float("inf"))
    ('5,000 items', '<object>', 'inf')
    """
    if isinstance(value, float) or _is_short_literal(value):
        return shorten(concealed(as_literal(value)), _LETTERS_SHOWN)
    return f"{len(value):,} items" if isinstance(value, list | tuple | set | dict) else f"<{type(value).__name__}>"


def node_expression(node: Node) -> str:
    """What gives the node in the notebook: its variable, or else a lookup in its workflow."""
    workflow, scoped = scope_of(node)
    lookup = ".workflow".join(f".nodes[{name!r}]" for name in scoped.split("/"))
    return _variable_for(node) or (_variable_for(workflow) or "wf") + lookup


def python_line(node: Node, *, was_disabled: bool = False) -> str:
    """The statement that gives a node the constants that it has now, with the notebook's own variable names."""
    inputs = [f"{name}={text}" for name, value in node.constants.items() if (text := _expression(value))]
    switch = ".disable()" if not node.enabled else ".enable()" if was_disabled else ""
    calls = (f".update({', '.join(inputs)})" if inputs else "") + switch
    return node_expression(node) + calls if calls else ""


def _expression(value: Any) -> str | None:
    if is_literal(value):
        return as_literal(value)
    return f"float('{value}')" if isinstance(value, float) else None


def _variable_for(value: object) -> str | None:
    return next((name for name, each in user_variables() if each is value), None)
