"""One node, with its inputs at hand: what its result is stored under, and how it gets there."""

import dataclasses
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from bioimageflow_nb.core.observing import Reads
from bioimageflow_nb.core.text.secrets import without_secrets
from bioimageflow_nb.engine.nodes.dependencies import Dependencies, is_stable, shown
from bioimageflow_nb.engine.nodes.generations import MEMORY
from bioimageflow_nb.engine.nodes.recipes import Recipe
from bioimageflow_nb.engine.nodes.urls import usable
from bioimageflow_nb.engine.results import Result
from bioimageflow_nb.engine.run_state import RunState, paths_in
from bioimageflow_nb.graph.alignment import Lineage
from bioimageflow_nb.store import Asset, ReadSet, Record, Table
from bioimageflow_nb.toolcode.identity.builds import distribution_version


class NodeJob(ABC):
    occasion: object = "unstored"  # Keeps apart the attempts of jobs that have no key.

    def __init__(self, recipe: Recipe, scope: RunState) -> None:
        self.recipe = recipe
        self.scope = scope
        self.name = recipe.name
        self.dependencies = Dependencies(recipe, scope)
        self._lock = threading.Lock()
        self._change: str | None = None

    @cached_property
    def upstream(self) -> dict[str, Result]:
        return {name: self.scope.results[name] for name in self.recipe.upstream}

    @property
    def has_all_rows(self) -> bool:
        return all(result.is_complete for result in self.upstream.values())

    @cached_property
    def constant_files(self) -> dict[str, str]:
        return self.scope.outside_files(paths_in(self.recipe.values))

    @property
    def shared_files(self) -> dict[str, str]:
        """The files on which every row of the result may depend."""
        return self.constant_files

    @property
    @abstractmethod
    def files(self) -> dict[str, str]:
        """The fingerprint of each file from outside the workflow that the node reads."""

    @abstractmethod
    def lineage(self, table: Table, facts: dict[str, Any]) -> Lineage:
        """The lineage of the node's table."""

    @cached_property
    def key(self) -> str | None:
        """None until every input has a record."""
        records = {name: result.record_id for name, result in sorted(self.upstream.items())}
        if None in records.values():
            return None
        return self.scope.storage.records.key_for(self.name, [*self.key_material(), records])

    def key_material(self) -> list[object]:
        files = [(self.scope.storage.codec.shorten(path), fingerprint) for path, fingerprint in self.files.items()]
        return [self.recipe.digest, self.recipe.inputs, files, *sorted(self.recipe.node.output_templates.items())]

    def lookup(self) -> Result | None:
        record = self.scope.storage.records.selected(self.name, self.key, self.dependencies.hold) if self.key else None
        return usable(self._result_of(record)) if record else None

    def new_attempt(self) -> str:
        """The folder for the files that this run makes for the node."""
        storage = self.scope.storage
        return storage.new_attempt(self.key or storage.records.key_for(self.name, self.occasion), self.scope.lease)

    def refresh_memory(self, files: dict[str, str] | None = None) -> str:
        """Before the tool runs, drop what was kept of anything that has changed since. Returns the generation."""
        given = (files or self.files) | self.dependencies.mentions
        return MEMORY.refresh(self.recipe.identity, given, paths_in(self.recipe.values), self.dependencies.state)

    def note_reads(self, reads: Reads) -> tuple[ReadSet, ...]:
        with self._lock:
            sets = self.dependencies.of_call(reads)
        if reads.kept:
            MEMORY.note({each: self.dependencies.state(each) for each in map(" ".join, reads.kept)})
        if not is_stable(sets):
            MEMORY.distrust()
        return sets

    def unstored(self, table: Table, assets: list[Asset], facts: dict[str, Any], *, is_complete: bool = True) -> Result:
        return Result(
            table, self.lineage(table, facts), assets, facts, self.key, None, is_complete and self.has_all_rows
        )

    def store(self, table: Table, assets: list[Asset], facts: dict[str, Any], sets: Iterable[ReadSet]) -> Result:
        """Publish a whole result. What comes back is the selected record, which another process may have written."""
        reads, moved = self.dependencies.of_result(sets)
        if changed := self.change_since_start() or (moved and shown(moved, in_full=True)):
            hint = " If the tool itself writes there, make that an output." if os.path.isabs(changed) else ""
            notice = f"This result is not stored, since {changed} changed while it ran. Run it again.{hint}"
            return self.unstored(table, assets, {**facts, "notices": [*facts.get("notices", []), notice]})
        if self.key is None:
            return self.unstored(table, assets, facts)
        records = self.scope.storage.records
        record = records.write(self.name, self.key, table, assets, facts, self.provenance() | {"reads": reads})
        return self._result_of(records.select(self.name, record, reads, self.dependencies.hold))

    def store_partial(self, result: Result) -> Result:
        """Keep a record of a table with rows missing, so that its files can be exported and traced."""
        places = {name: each.place for name, each in sorted(self.upstream.items())}
        if None in places.values() or self.change_since_start():
            return result
        records = self.scope.storage.records
        key = records.key_for(self.name, ["partial", *self.key_material(), places])
        record = records.write(self.name, key, result.table, result.assets, result.facts, self.provenance())
        return dataclasses.replace(result, partial=(key, record.id))

    def change_since_start(self, *, files_only: bool = False) -> str | None:
        """What no longer fits the node's key. `files_only` leaves out folders, which are slow to list."""
        if self._change is None and not self.recipe.identity.is_current():
            self.note_change("its code")
        paths = (path for path in self.shared_files if not (files_only and os.path.isdir(path)))
        # A change that is undone has still reached the rows that ran meanwhile.
        if self._change is None and (path := next(filter(self.scope.fingerprints.has_changed, paths), None)):
            self.note_change(path)
        return self._change

    def note_change(self, what: str) -> None:
        self._change = self._change or what
        MEMORY.distrust()

    def provenance(self) -> dict[str, Any]:
        return {
            **self.recipe.description,
            "recipe": self.recipe.id,
            "inputs": self.recipe.inputs,
            "upstream": {name: list(result.place or ()) for name, result in self.upstream.items()},
            "files": self.files,
            "module": type(self.recipe.node.tool).__module__,
            "versions": {"bioimageflow-nb": distribution_version("bioimageflow_nb"), **self.recipe.identity.versions},
            "source": without_secrets(self.recipe.identity.source),
            "created": datetime.now(UTC).isoformat(),
        }

    def _result_of(self, record: Record) -> Result:
        lineage = self.lineage(record.table, record.facts)
        return Result(record.table, lineage, record.assets, record.facts, record.key, record.id, is_complete=True)
