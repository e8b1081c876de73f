"""Hints on how to show a field. They never affect validation, execution or the cache."""

from __future__ import annotations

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
    """The label, help text, range and group of a field, as in `Annotated[float, GUIMeta(min=0)]`."""

    display_name: str | None = None
    description: str | None = None
    connectable: Connectable = Connectable.NOT_BY_DEFAULT
    min: float | None = None
    max: float | None = None
    step: float | None = None
    group: str | None = None
    path_picker: PathPicker | None = None
