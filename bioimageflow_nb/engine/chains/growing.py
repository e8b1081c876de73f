"""The job of a node whose input rows arrive a few at a time, while the nodes upstream are still at work."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from bioimageflow_nb.engine.nodes.recipes import Recipe
from bioimageflow_nb.engine.nodes.row_inputs import RowInputs
from bioimageflow_nb.engine.nodes.row_job import RowJob
from bioimageflow_nb.engine.nodes.urls import Downloads
from bioimageflow_nb.engine.run_state import RunState
from bioimageflow_nb.graph.node import ColumnRef


class Cells(NamedTuple):
    """What one node upstream has for some rows: the names of its columns, and a function that gives one of them."""

    names: Sequence[str]
    column: Any


class Arrival(RowInputs):
    """Rows that are lined up already. The inputs that are `pending` hold None, until a task knows better."""

    def __init__(
        self, job: "GrowingJob", labels: list[str], cells: Mapping[str, Cells], pending: Sequence[str] = ()
    ) -> None:
        self._labels, self._cells, self._seen = labels, cells, job.seen_keys
        super().__init__(job.recipe, job.scope)
        self._bindings = {name: column for name, column in self._bindings.items() if name not in pending}
        self._values = self._values | dict.fromkeys(pending)

    @property
    def has_urls_to_copy(self) -> bool:
        return bool(self._copied)

    def _aligned(self) -> tuple[list[str], dict[str, Sequence[int]]]:
        return self._labels, {}

    def _raw(self, column: ColumnRef) -> list[Any]:
        return self._cells[column.node.name].column(column.column)

    def _column_names(self, node: str) -> Sequence[str]:
        return self._cells[node].names

    def _numbered(self, keys: list[str], seen: Counter[str] | None = None) -> list[str]:
        return super()._numbered(keys, self._seen)


class GrowingRows:
    """Answers for each row as the `RowInputs` that it arrived with does."""

    def __init__(self) -> None:
        self.index: list[str] = []
        self.names: list[dict[str, str]] = []
        self.downloads = Downloads()
        self._origins: list[tuple[Arrival, int]] = []

    def extend(self, arrival: Arrival) -> None:
        self.names += arrival.names
        self._origins += [(arrival, row) for row in range(len(arrival.index))]
        self.index += arrival.index

    def arguments(self, row: int) -> dict[str, Any]:
        return RowInputs.arguments(*self._origins[row])

    def paths(self, row: int) -> list[str]:
        return RowInputs.paths(*self._origins[row])

    def texts(self, row: int) -> list[str]:
        return RowInputs.texts(*self._origins[row])

    def urls_to_copy(self, row: int) -> list[str]:
        return []


class GrowingJob(RowJob):
    """It has no key and makes no table. Its rows are in the order of their arrival.

    Attributes:
        places: Where each row, or the one that it was split from, stands among those that the chain began with.
    """

    def __init__(self, recipe: Recipe, scope: RunState, occasion: object, expected: int) -> None:
        super().__init__(recipe, scope)
        self.key, self.occasion = None, occasion
        self.rows: Any = GrowingRows()
        self.files = dict(self.constant_files)
        self.row_keys, self.done = [], []
        self.seen_keys: Counter[str] = Counter()
        self.places: list[int] = []
        self.expected = expected

    @property
    def total(self) -> int:
        return self.expected

    def place_of(self, row: int) -> int:
        return self.places[row]

    def add(self, arrival: Arrival, places: list[int], files: dict[str, str], keys: list[str] | None = None) -> range:
        """Rows that are only foreseen come with stand-ins for their `keys`, and are not looked up."""
        start, own_keys = len(self.done), keys or self.keys_of(arrival)
        done = [None] * len(own_keys) if keys else self.cached(own_keys, arrival)
        self.files.update(files)
        self.rows.extend(arrival)
        self.places += places
        self.row_keys += own_keys
        self.done += done
        return range(start, len(self.done))
