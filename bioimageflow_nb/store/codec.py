"""Python values as JSON and back, in a form that lets the store be moved and holds no URL's credentials."""

import datetime
import decimal
import enum
import os
from collections.abc import Callable
from pathlib import PurePath
from typing import Any

from bioimageflow_nb.core.text.secrets import without_grant

_INSIDE_STORE = "bioimageflow-store:"
_AS_THEY_ARE = {bool, int, float, type(None)}
# A datetime is a date too, so it comes first.
_AS_TEXT: dict[str, tuple[type, Callable[[Any], str], Callable[[str], Any]]] = {
    "datetime": (datetime.datetime, lambda value: value.isoformat(), datetime.datetime.fromisoformat),
    "date": (datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
    "time": (datetime.time, datetime.time.isoformat, datetime.time.fromisoformat),
    "decimal": (decimal.Decimal, str, decimal.Decimal),
    "complex": (complex, repr, complex),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
}
_COLLECTIONS: dict[str, type] = {"tuple": tuple, "set": set, "frozenset": frozenset}


class Codec:
    """Converts values for the store at `root`. Paths and enums come back as their plain text or value."""

    def __init__(self, root: str) -> None:
        self._prefix = os.path.join(root, "")
        self._results = os.path.join(root, "cache", "")

    def shorten(self, text: str) -> str:
        if text.startswith(self._results):
            return _INSIDE_STORE + text[len(self._prefix) :].replace(os.sep, "/")
        return without_grant(text)

    def expand(self, text: str) -> str:
        if text.startswith(_INSIDE_STORE):
            return self._prefix + text[len(_INSIDE_STORE) :].replace("/", os.sep)
        return text

    def encode(self, value: Any) -> Any:
        """
        Raises:
            TypeError: If the value is of a type that would not come back equal.
        """
        if type(value) in _AS_THEY_ARE:
            return value
        if isinstance(value, enum.Enum):
            return self.encode(value.value)
        if isinstance(value, str | PurePath):
            return self.shorten(str(value))
        if isinstance(value, list):
            return [item if type(item) in _AS_THEY_ARE else self.encode(item) for item in value]
        if isinstance(value, dict):
            return {"dict": [self.encode(list(pair)) for pair in value.items()]}
        for tag, kind in _COLLECTIONS.items():
            if isinstance(value, kind):
                items = [self.encode(item) for item in value]  # type: ignore[attr-defined]
                return {tag: items if kind is tuple else sorted(items, key=repr)}
        return self._encode_special(value)

    def _encode_special(self, value: Any) -> Any:
        if type(value).__name__ in ("NAType", "NaTType"):
            return None
        if type(value).__module__ == "numpy" and hasattr(value, "tolist"):
            items = self.encode(value.tolist())
            return {"array": [items, value.dtype.str, list(value.shape)]} if value.ndim else items
        if isinstance(value, datetime.timedelta):
            return {"timedelta": [value.days, value.seconds, value.microseconds]}
        for tag, (kind, to_text, _) in _AS_TEXT.items():
            if isinstance(value, kind):
                return {tag: to_text(value)}
        raise TypeError(
            f"A {type(value).__name__} cannot be stored. Use numbers, text, paths, dates, or lists and dicts of them."
        )

    def decode(self, stored: Any) -> Any:
        if type(stored) is list:
            return [item if type(item) in _AS_THEY_ARE else self.decode(item) for item in stored]
        if type(stored) is str:
            return self.expand(stored)
        if type(stored) is not dict:
            return stored
        ((tag, content),) = stored.items()
        if tag in _AS_TEXT:
            return _AS_TEXT[tag][2](content)
        items = self.decode(content)
        if tag == "array":
            import numpy as np

            return np.array(items[0], items[1]).reshape(items[2])
        if tag == "timedelta":
            return datetime.timedelta(*items)
        return _COLLECTIONS.get(tag, dict)(items)
