"""What a tool is handed when it runs."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from bioimageflow_nb.core.text.secrets import concealed
from bioimageflow_nb.core.text.suggest import suggest

INDEX_SEPARATOR = "::"
GATHERED = "gathered rows"  # No input can have this name.


class Arguments:
    """The inputs of one row and the paths to write its outputs to, as attributes."""

    def __init__(self, /, **values: Any) -> None:
        self.__dict__.update(values)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"Arguments has no field '{name}'. {suggest(name, sorted(self.__dict__), 'fields')}")

    def __repr__(self) -> str:
        return concealed(f"Arguments({', '.join(f'{name}={value!r}' for name, value in self.__dict__.items())})")


@dataclass(frozen=True)
class ReferenceRow:
    """A row of the table that a collective tool's `collective_reference_inputs` come from.

    Attributes:
        arguments: Those inputs, the constants, and the output paths.
    """

    position: int
    row_index: str
    arguments: dict[str, Any]


class Gathered(NamedTuple):
    """How the rows of a collective tool lie in one `Arguments`, where each column is a list: rows, then references.

    Attributes:
        defaults: Of the inputs that take columns.
        references: The index of each.
        outputs: For each row and reference, the arguments that hold its own output paths, by field.
    """

    constants: list[str]
    defaults: dict[str, Any]
    rows: int
    columns: list[str]
    reference_columns: list[str]
    references: list[str]
    outputs: list[dict[str, str]]

    def unpack(self, packed: Arguments, paths: list[str]) -> tuple[list[Arguments], Arguments, list[ReferenceRow]]:
        """The rows, what holds for all of them, and the references. `paths` are the fields of the output files."""
        values, inputs = vars(packed), {*self.constants, *self.columns}
        named = {field: f"{field}_output" if field in inputs else field for field in paths}
        common = {name: values[name] for name in (*self.constants, *named.values())}

        def row(number: int, columns: list[str]) -> dict[str, Any]:
            own = {named[field]: values[key] for field, key in self.outputs[number].items()}
            return {**common, **own, **{name: values[name][number] for name in columns}}

        references = [
            ReferenceRow(position, index, row(self.rows + position, self.reference_columns))
            for position, index in enumerate(self.references)
        ]
        rows = [Arguments(**row(number, self.columns)) for number in range(self.rows)]
        return rows, Arguments(**self.defaults, **common), references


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
        batch_arguments: In `process_batch`, the inputs that are no columns. A collective tool, which may get no rows
            at all, finds its output paths there too.
        reference_rows: For a collective tool, every row of its `collective_reference_inputs`.
    """

    run_dir: Path
    assets_dir: Path
    work_dir: Path
    rows_dir: Path
    row_dir: Path | None = None
    batch_dir: Path | None = None
    row_index: str | None = None
    batch_arguments: Arguments | None = None
    reference_rows: tuple[ReferenceRow, ...] = ()

    def to_dict(self) -> dict[str, str | None]:
        """The folders and the row's index."""
        names = (name for name in vars(self) if name.endswith(("_dir", "_index")))
        return {name: None if getattr(self, name) is None else str(getattr(self, name)) for name in names}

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
