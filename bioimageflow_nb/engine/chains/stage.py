"""One node of a chain. Its rows belong to families: a row that the chain began with, and all that descend from it."""

import operator
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from bioimageflow_nb.core.arguments import INDEX_SEPARATOR
from bioimageflow_nb.core.model import fields_of
from bioimageflow_nb.core.tool import ProcessingTool
from bioimageflow_nb.engine.chains.growing import Arrival, Cells, GrowingJob
from bioimageflow_nb.engine.events import logger_of
from bioimageflow_nb.engine.nodes.objects import check_one_segmentation
from bioimageflow_nb.engine.nodes.row_inputs import SCALARS
from bioimageflow_nb.engine.nodes.row_job import RowJob
from bioimageflow_nb.engine.rows.runner import RowRunner
from bioimageflow_nb.graph.alignment import Lineage, align, common_lineage
from bioimageflow_nb.graph.groups import line_up

_CHAIN = "the chain/"  # No node has this name.


class Offspring(NamedTuple):
    """The rows of a node's table that one family has become, and the nodes that have split them on the way."""

    labels: list[str]
    values: list[list[Any]]
    splitters: tuple[str, ...]


def passes_rows_on(tool: ProcessingTool) -> bool:
    """The labels of a table of objects, and the columns of a table that is returned whole, depend on all its rows."""
    return not tool.open_output and "label" not in fields_of(tool.Outputs)


class Stage:
    """As it is, a node at the head of a chain, which has all its rows from the start.

    Attributes:
        rows: Those of each family that has arrived, by the family's number.
        unsettled: How many of each family's rows have yet to be tried.
    """

    runner: RowRunner
    upstream: Sequence["Stage"] = ()

    def __init__(self, job: RowJob) -> None:
        self.job, self.name = job, job.name
        self.rows: dict[int, range] = {}
        self.unsettled: dict[int, int] = {}
        self._splitters: dict[int, tuple[str, ...]] = {}

    def seed(self, families: Mapping[str, int]) -> None:
        """Take in all that is known before any row runs."""
        self.rows = dict.fromkeys(families.values(), range(0))
        self.rows |= {families[label]: range(row, row + 1) for row, label in enumerate(self.job.rows.index)}
        self.unsettled = {family: len(self.due(family)) for family in self.rows}

    def admit(self, families: Sequence[int]) -> None:
        """Take in the rows of those of these families that the stages upstream have settled."""

    def due(self, family: int) -> list[int]:
        return list(filter(self.runner.is_due, self.rows.get(family, ())))

    def is_whole(self, families: int) -> bool:
        return len(self.unsettled) == families and not any(self.unsettled.values()) and not self.runner.failures

    def offspring(self, family: int) -> Offspring:
        job = self.job
        labels: list[str] = []
        values: list[list[Any]] = []
        is_split = False
        for row in self.rows[family]:
            if result := job.done[row]:
                job.scope.add_assets(result.assets)
                if job.scope.temporary:
                    job.scope.temporary.note_made(job, row)
                label, count = job.rows.index[row], len(result.outputs)
                labels += [label] if count == 1 else [f"{label}{INDEX_SEPARATOR}{each}" for each in range(count)]
                values += result.outputs
                is_split |= count > 1
        return Offspring(labels, values, self._splitters.get(family, ()) + (self.name,) * is_split)

    def hand_over(self) -> None:
        """Leave word for the node's own turn, so that it repeats neither a row nor a failure."""
        self.job.ahead.failures |= self.runner.failed


class Follower(Stage):
    """A node that takes some of its columns from stages of the chain, and any others from finished tables."""

    job: GrowingJob

    def __init__(self, job: GrowingJob, upstream: list[Stage], lineage: Lineage, families: Mapping[str, int]) -> None:
        """
        Raises:
            IndexAlignmentError: If those tables do not line up with the rows of the chain, which have this `lineage`.
        """
        super().__init__(job)
        self.upstream = upstream
        self._is_open = True
        inside = {each.name for each in upstream}
        finished = {name: job.scope.results[name] for name in job.recipe.upstream if name not in inside}
        self._tables = {name: result.table for name, result in finished.items()}
        lineages = {_CHAIN: lineage} | {name: result.lineage for name, result in finished.items()}
        if common_lineage(job.name, lineages) is not lineage:
            raise ValueError("A finished table has finer rows than the chain.")
        check_one_segmentation(job.name, lineages.values(), job.scope.readable)
        indexes = {_CHAIN: list(families)} | {name: table.index for name, table in self._tables.items()}
        labels, self._positions, _ = line_up(job.name, lineages, indexes)
        self._lined_up = {families[label]: place for place, label in enumerate(labels) if label in families}

    def seed(self, families: Mapping[str, int]) -> None:
        self.admit(range(len(families)))

    def admit(self, families: Sequence[int]) -> None:
        ready = [f for f in families if f not in self.rows and all(up.unsettled.get(f) == 0 for up in self.upstream)]
        if not (ready and self._is_open):
            return
        try:
            self._take_in(ready)
        except Exception as error:
            # The node's own turn meets the same trouble, and then reports it or copes with it.
            logger_of(self.name).debug("%s waits for whole tables: %s", self.name, error)
            self._is_open = False

    def arrival(
        self, labels: list[str], places: list[int], values: Mapping[str, list[list[Any]]], pending: Sequence[str] = ()
    ) -> Arrival:
        """Rows of the families at `places`, with the `values` that each stage upstream has for them."""
        cells = {name: self._cells_of_table(name, places) for name in self._tables}
        cells |= {stage.name: _cells_of_stage(stage, values[stage.name]) for stage in self.upstream}
        arrival = Arrival(self.job, labels, cells, pending)
        if arrival.has_urls_to_copy:
            raise ValueError("Its downloads are shared between rows.")
        return arrival

    def files_to_add(self, paths: list[str]) -> dict[str, str]:
        """The fingerprints of those that come from outside the workflow."""
        files = self.job.scope.outside_files(paths)
        if files and self.job.refresh_memory(files) != self.runner.generation:
            raise ValueError("What its tool keeps in memory may be out of date.")
        return files

    def has_family(self, family: int) -> bool:
        return self._is_open and family in self._lined_up

    def hand_over(self) -> None:
        super().hand_over()
        job = self.job
        if job.change_since_start(files_only=True) is None:
            job.ahead.rows |= {key: result for key, result in zip(job.row_keys, job.done, strict=False) if result}

    def _take_in(self, families: list[int]) -> None:
        labels: list[str] = []
        places: list[int] = []
        values: dict[str, list[list[Any]]] = {stage.name: [] for stage in self.upstream}
        for family in filter(self.has_family, families):
            given = [stage.offspring(family) for stage in self.upstream]
            finest = self._splitters[family] = max((each.splitters for each in given), key=len)
            # Whether the pieces of two splits pair is told by the whole tables.
            if all(finest[: len(each.splitters)] == each.splitters for each in given):
                own, positions = align([each.labels for each in given])
                labels += own
                places += [family] * len(own)
                for stage, each, rows in zip(self.upstream, given, positions, strict=True):
                    values[stage.name] += [each.values[row] for row in rows]
        added = range(0)
        if labels:
            arrival = self.arrival(labels, places, values)
            added = self.job.add(arrival, places, self.files_to_add(arrival.all_paths()))
        self.rows |= dict.fromkeys(families, range(0))
        for family, row in zip(places, added, strict=True):
            self.rows[family] = range(self.rows[family].start if self.rows[family] else row, row + 1)
        self.unsettled |= {family: len(self.due(family)) for family in families}
        self.job.expected += len(added) - len(families)
        self.runner.count_cached(added)

    def _cells_of_table(self, node: str, families: list[int]) -> Cells:
        table, positions = self._tables[node], self._positions[node]

        def column(name: str) -> list[Any]:
            values = table.column(name)
            return [values[positions[self._lined_up[family]]] for family in families]

        return Cells(table.names, column)


def _cells_of_stage(stage: Stage, rows: list[list[Any]]) -> Cells:
    names, codec = list(fields_of(stage.job.tool.Outputs)), stage.job.scope.storage.codec

    def column(name: str) -> list[Any]:
        values = map(operator.itemgetter(names.index(name)), rows)
        # A value comes as it would out of the stored table, and not as an object that the tool upstream still holds.
        return [value if type(value) in SCALARS else codec.decode(codec.encode(value)) for value in values]

    return Cells(names, column)
