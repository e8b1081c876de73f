"""Decide, for one run, when the files of its temporary nodes must be there and when they can go."""

import contextlib
import os
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from bioimageflow_nb.core.tool import ProcessingTool
from bioimageflow_nb.engine.nodes.row_job import RowJob
from bioimageflow_nb.engine.temporary.remaking import Remaker
from bioimageflow_nb.graph.alignment import ancestors
from bioimageflow_nb.graph.parameters import texts_in
from bioimageflow_nb.store.assets import is_temporary
from bioimageflow_nb.store.temporary import can_be_compared, is_used_elsewhere, remove

if TYPE_CHECKING:
    from bioimageflow_nb.engine.run import Run

_NUMBERS = ("int", "float", "bool")


class TemporaryFiles:
    """A file that goes too early costs only time: whatever reads one asks for it first, with `at_hand`."""

    def __init__(self, run: "Run") -> None:
        self._run, self._scope = run, run.scope
        self._makers: dict[str, tuple[RowJob, int]] = {}
        self._listed: set[str] = set()
        self._remakers: dict[RowJob, Remaker] = {}
        self._named: dict[str, list[str]] = {}
        self._in_use: Counter[str] = Counter()
        self._swept: set[str] = set()
        self._lock = threading.RLock()
        self._executors = contextlib.ExitStack()

    def close(self) -> None:
        self._executors.close()

    @contextlib.contextmanager
    def at_hand(self, paths: Iterable[str]) -> Iterator[None]:
        """Those of the paths that are temporary files are there throughout the block."""
        wanted = [path for path in dict.fromkeys(paths) if is_temporary(path) and path in self._scope.assets]
        with self._lock:
            self._in_use.update(wanted)
        try:
            self.provide(wanted)
            yield
        finally:
            with self._lock:
                self._in_use.subtract(wanted)

    def provide(self, paths: Iterable[str], *, only_from_tasks: bool = False) -> None:
        rows: defaultdict[RowJob, dict[int, None]] = defaultdict(dict)
        for path in (path for path in paths if is_temporary(path) and not os.path.lexists(path)):
            if maker := self._maker_of(path):
                rows[maker[0]][maker[1]] = None
        for job, own in rows.items():
            remaker = self._remaker_of(job)
            if not (only_from_tasks and remaker.is_local):
                self._run.notes.refuse_if_unwritable(job.name)
                self._swept.clear()
                remaker.make(list(own))
                self._drop((path for row in own for path in job.rows.paths(row)), self._scope.results.__contains__)

    def named_by(self, name: str) -> list[str]:
        """The temporary files in the table of a node that is done."""
        if name not in self._named:
            result, node = self._scope.results[name], self._run.recipes[name].node
            paths = [asset.path for asset in result.assets]
            if node.tables and any(self.named_by(each.name) for each in node.tables):
                schema = node.get_output_schema() or {}
                columns = (each for each in result.table.names if schema.get(each, {}).get("type") not in _NUMBERS)
                paths += [text for column in columns for text in texts_in(result.table.column(column))]
            self._named[name] = list(filter(is_temporary, dict.fromkeys(paths)))
        return self._named[name]

    def note_made(self, job: RowJob, row: int) -> None:
        result = job.done[row]
        for asset in result.assets if result and job.is_temporary else ():
            if is_temporary(asset.path) and asset.path not in job.rows.paths(row):
                self._makers.setdefault(asset.path, (job, row))

    def node_is_done(self, name: str) -> None:
        if name in self._run.returned:
            with self._lock:
                self._in_use.update(self.named_by(name))
            self.provide(self.named_by(name))
        done = self._scope.results
        for each, readers in self._readers.items():
            if each in done and each not in self._swept and all(reader in done for reader in readers):
                self._swept.add(each)
                self._remove(each, self.named_by(each))

    def family_is_done(self, label: str, paths: Iterable[str], is_done: Callable[[str], bool]) -> None:
        """Of the files that a chain's family has used, those go that no other family has a share in."""
        rows = ((path, maker[0].rows.index[maker[1]]) for path in paths if (maker := self._maker_of(path)))
        self._drop((path for path, row in rows if label == row or label in ancestors(row)), is_done)

    @cached_property
    def _readers(self) -> dict[str, set[str]]:
        """For each temporary node, those that may open its files. A table tool may pass their paths on."""
        readers = {name: set[str]() for name, recipe in self._run.recipes.items() if recipe.node._is_temporary}
        for name, own in readers.items():
            carriers = {name}
            for reader, recipe in self._run.recipes.items():
                if not carriers.isdisjoint(recipe.upstream):
                    own.add(reader)
                    carriers.update([] if isinstance(recipe.node.tool, ProcessingTool) else [reader])
        return readers

    def _maker_of(self, path: str) -> tuple[RowJob, int] | None:
        if not is_temporary(path):
            return None
        with self._lock:
            for name in self._readers:
                if path not in self._makers and name in self._scope.results and name not in self._listed:
                    job = RowJob(self._run.recipes[name], self._scope)
                    for row in range(len(job.done)):
                        self.note_made(job, row)
                    self._listed.add(name)
            return self._makers.get(path)

    def _remaker_of(self, job: RowJob) -> Remaker:
        with self._lock:
            if job not in self._remakers:
                self._remakers[job] = Remaker(self._run, job, self._executors)
            return self._remakers[job]

    def _drop(self, paths: Iterable[str], is_done: Callable[[str], bool]) -> None:
        for path in paths:
            if (maker := self._maker_of(path)) and (name := maker[0].name) not in self._run.returned:
                self._remove(name, [path] if all(map(is_done, self._readers[name])) else [])

    def _remove(self, node: str, paths: list[str]) -> None:
        recipe, storage = self._run.recipes[node], self._scope.storage
        for path in filter(os.path.lexists, paths):
            if is_used_elsewhere(storage, recipe.id, self._scope.lease):
                return  # The last of the runs removes it.
            with self._lock:
                asset = self._scope.assets.get(path)
                if asset and not self._in_use[path] and (recipe.node.tool.repeatable or can_be_compared(asset)):
                    remove(path, storage)
