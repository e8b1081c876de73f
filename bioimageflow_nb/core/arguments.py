"""What a tool is handed when it runs."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bioimageflow_nb.core.text.secrets import concealed
from bioimageflow_nb.core.text.suggest import suggest

INDEX_SEPARATOR = "::"


class Arguments:
    """The inputs of one row and the paths to write its outputs to, as attributes."""

    def __init__(self, /, **values: Any) -> None:
        self.__dict__.update(values)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"Arguments has no field '{name}'. {suggest(name, sorted(self.__dict__), 'fields')}")

    def __repr__(self) -> str:
        return concealed(f"Arguments({', '.join(f'{name}={value!r}' for name, value in self.__dict__.items())})")


@dataclass(frozen=True)
class ExecutionContext:
    """Scratch folders, given to a processing method that has a `context` parameter and removed on success.

    Attributes:
        run_dir: Holds `assets_dir` and `work_dir`.
        assets_dir: Where the declared outputs go.
        work_dir: Shared by every call of the node.
        rows_dir: Holds each `row_dir`.
        row_dir: Private to one call of `process_row`.
        batch_dir: Private to the call of `process_batch`.
        row_index: The index of the input row, in `process_row`.
    """

    run_dir: Path
    assets_dir: Path
    work_dir: Path
    rows_dir: Path
    row_dir: Path | None = None
    batch_dir: Path | None = None
    row_index: str | None = None

    def to_dict(self) -> dict[str, str | None]:
        return {name: None if value is None else str(value) for name, value in vars(self).items()}

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> ExecutionContext:
        folders = {name: Path(value) for name, value in data.items() if name.endswith("_dir") and value is not None}
        return cls(**{**data, **folders})


def parse_index_lineage(index: str) -> list[str]:
    """The parts of a row's index, from its source row to its last split.

    >>> parse_index_lineage("a.png::0::2")
    ['a.png', '0', '2']
    """
    return index.split(INDEX_SEPARATOR)


def parent_index(index: str) -> str:
    """The index of the row that this one was split from, or its own if it is a source row."""
    return index.rsplit(INDEX_SEPARATOR, 1)[0]
