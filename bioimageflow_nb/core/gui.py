"""How to show a field, and the range of its values."""

from __future__ import annotations

import math
from dataclasses import dataclass
from enum import Enum


class Connectable(Enum):
    """Whether an editor offers to bind an input to a column."""

    NEVER = "never"
    NOT_BY_DEFAULT = "not_by_default"
    BY_DEFAULT = "by_default"


class PathPicker(Enum):
    """What the picker of a path input lets the user choose."""

    FILE = "file"
    FOLDER = "folder"
    BOTH = "both"


@dataclass(frozen=True)
class GUIMeta:
    """The label, help text, range and group of a field, as in `Annotated[float, GUIMeta(min=0)]`.

    It guides a form, and never affects validation, execution or the cache.
    """

    display_name: str | None = None
    description: str | None = None
    connectable: Connectable = Connectable.NOT_BY_DEFAULT
    min: float | None = None
    max: float | None = None
    step: float | None = None
    group: str | None = None
    path_picker: PathPicker | None = None


@dataclass(frozen=True)
class Range:
    """The values that a number may have, ends included, as in `Annotated[float, Range(0, 1)]`.

    It holds in code, and a form takes its slider's ends from it unless a `GUIMeta` gives others.
    """

    min: float | None = None
    max: float | None = None

    def check(self, name: str, value: object) -> None:
        """Of a tuple or a list, each number is checked."""
        low, high = -math.inf if self.min is None else self.min, math.inf if self.max is None else self.max
        for each in value if isinstance(value, (tuple, list)) else [value]:
            if isinstance(each, (int, float)) and not (low <= each <= high and math.isfinite(each)):
                ends = [
                    f"at {word} {end}" for word, end in (("least", self.min), ("most", self.max)) if end is not None
                ]
                raise ValueError(f"{name} must be a number of {' and '.join(ends) or 'finite size'}; got {each}.")
