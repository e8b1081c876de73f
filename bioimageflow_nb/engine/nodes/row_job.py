"""A node that runs a `ProcessingTool`: its table is put together from cached rows and fresh ones."""

import inspect
import itertools
import os
from collections import Counter
from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any, cast

from bioimageflow_nb.core.columns import values_in
from bioimageflow_nb.core.model import fields_of
from bioimageflow_nb.core.text.addresses import is_known
from bioimageflow_nb.core.text.names import folded
from bioimageflow_nb.core.tool import ProcessingTool, is_batch_tool
from bioimageflow_nb.engine.nodes import row_table
from bioimageflow_nb.engine.nodes.dependencies import notices_in
from bioimageflow_nb.engine.nodes.job import NodeJob
from bioimageflow_nb.engine.nodes.places import Places
from bioimageflow_nb.engine.nodes.row_inputs import RowInputs, names_files
from bioimageflow_nb.engine.nodes.urls import aliases_in, with_aliases
from bioimageflow_nb.engine.results import Result
from bioimageflow_nb.engine.run_state import Ahead, paths_in
from bioimageflow_nb.graph.alignment import Lineage
from bioimageflow_nb.graph.groups import some_of
from bioimageflow_nb.store import Asset, RowCache, RowResult, Table, digest_of
from bioimageflow_nb.store.assets import TEMPORARY, is_temporary, stored_name
from bioimageflow_nb.store.running.checkpoints import Checkpoint
from bioimageflow_nb.store.stamps import last_change

_NOTICES = 5  # Each of a plate's images may have one of its own.


class RowJob(NodeJob):
    @property
    def tool(self) -> ProcessingTool:
        return cast(ProcessingTool, self.recipe.node.tool)

    @cached_property
    def is_batch(self) -> bool:
        return is_batch_tool(type(self.tool))

    @property
    def mixes_rows(self) -> bool:
        return self.is_batch and not self.tool.independent_rows

    @property
    def is_temporary(self) -> bool:
        return self.recipe.node._is_temporary

    @cached_property
    def method_parameters(self) -> frozenset[str]:
        method = self.tool.process_batch if self.is_batch else self.tool.process_row
        return _parameters_of(getattr(method, "__func__", method))

    @cached_property
    def rows(self) -> RowInputs:
        row_table.input_lineage(self, self.upstream)  # Raises before unrelated rows are paired.
        return RowInputs(self.recipe, self.scope)

    @cached_property
    def text_outputs(self) -> list[int]:
        return [number for number, field in enumerate(fields_of(self.tool.Outputs).values()) if str in field.types]

    @cached_property
    def constant_paths(self) -> list[str]:
        """Without the folder that the tool writes to."""
        destinations = getattr(self.tool, "_destinations", ())
        return paths_in({name: value for name, value in self.recipe.values.items() if name not in destinations})

    @cached_property
    def constant_files(self) -> dict[str, str]:
        return self.scope.outside_files(self.constant_paths)

    @cached_property
    def files(self) -> dict[str, str]:
        fields = fields_of(self.tool.Inputs)
        # With no file to look at, a cached node need not even decode the tables upstream.
        if not any(names_files(fields[name], column) for name, column in self.recipe.node.bindings.items()):
            return self.constant_files
        return self.constant_files | self.scope.outside_files(self.rows.all_paths())

    @cached_property
    def row_keys(self) -> list[str]:
        return self.keys_of(self.rows)

    def keys_of(self, rows: RowInputs) -> list[str]:
        sees_index = "context" in self.method_parameters and not self.is_batch
        shared = [*map(self.scope.token, self.constant_paths), *[TEMPORARY] * self.is_temporary]
        keys = rows.keys(shared, with_index=sees_index)
        if not self.mixes_rows:
            return keys
        whole = digest_of(keys)
        return [digest_of((whole, key)) for key in keys]

    @cached_property
    def where(self) -> Places:
        return Places(self)

    @property
    def work(self) -> object:
        """What tasks have been told to do. A project that has moved, or a copy, does not take them over."""
        return self.name, self.recipe.digest, self.row_keys, list(self.files), os.path.realpath(self.scope.storage.root)

    @cached_property
    def row_cache(self) -> RowCache:
        return self.scope.row_cache(self.recipe.id)

    @cached_property
    def done(self) -> list[RowResult | None]:
        """What each row has given so far."""
        return self.cached(self.row_keys, self.rows)

    @cached_property
    def ahead(self) -> Ahead:
        return self.scope.ahead[self.name]

    @property
    def total(self) -> int:
        return len(self.done)

    def identity_of(self, row: int) -> tuple[str, str]:
        """Equal files in two folders may swap keys in a chain, and one of them may fail for its folder alone."""
        return self.row_keys[row], self.rows.index[row]

    def place_of(self, row: int) -> int:
        """The position by which events name a row."""
        return row

    def cached(self, keys: list[str], rows: RowInputs) -> list[RowResult | None]:
        flowed, checks = self.ahead.rows, (self.where.holds(rows, row) for row in range(len(keys)))
        cached = [
            row if (row := flowed.get(key)) and all(map(holds, row.reads)) else self.row_cache.get(key, holds)
            for key, holds in zip(keys, checks, strict=True)
        ]
        self._keep_names_apart(cached, keys, rows)
        if not self.is_temporary:
            cached = [
                None if row and row.assets and _names_lost_file(row, rows, at) else row for at, row in enumerate(cached)
            ]
        if self.text_outputs:
            cached = [row if row and all(map(is_known, self._aliases(row))) else None for row in cached]
        return [None] * len(cached) if self.mixes_rows and None in cached else cached

    def _keep_names_apart(self, cached: list[RowResult | None], keys: list[str], rows: RowInputs) -> None:
        """Rows that ran at different times may have got one file name. The later row then needs another result."""
        wanted = Counter(folded(name) for names in rows.names for name in names.values())
        contested, taken = {name for name, count in wanted.items() if count > 1}, set[str]()

        def names_of(result: RowResult, row: int) -> set[str]:
            own = (each.path for each in result.assets if each.digest and each.path not in rows.paths(row))
            offered = {folded(name) for name in rows.names[row].values()}
            return {folded(stored_name(path)) for path in own} & offered & contested

        for row, result in enumerate(cached) if contested and not self.mixes_rows else ():
            if result and names_of(result, row) & taken:
                others = self.row_cache.results(keys[row], self.where.holds(rows, row))
                result = cached[row] = next((each for each in others if not names_of(each, row) & taken), None)
            taken |= names_of(result, row) if result else set()

    def _aliases(self, row: RowResult) -> list[str]:
        return aliases_in(value for values in values_in(row.outputs) for value in values if type(value) is str)

    def key_material(self) -> list[object]:
        return super().key_material() + [TEMPORARY] * self.is_temporary

    def new_attempt(self) -> str:
        staging = super().new_attempt()
        return os.path.join(os.path.dirname(staging), TEMPORARY) if self.is_temporary else staging

    def files_of(self, rows: list[int]) -> list[str]:
        """The files from outside the workflow that a call for these rows reads."""
        return [*self.constant_files, *(path for row in rows for path in self.rows.paths(row) if path in self.files)]

    def known_paths(self, rows: list[int]) -> list[str]:
        """Those that a call's observer may leave out, since the rows' keys stand for them."""
        return [*self._known_to_all, *(path for row in rows for path in self.rows.paths(row))]

    @cached_property
    def _known_to_all(self) -> list[str]:
        return [self.scope.storage.cache, *self.constant_paths]

    def checkpoint_key(self, rows: list[int]) -> str:
        """Unfinished work is of no use once an input was written to, since some of it may have read another content."""
        key = digest_of([*(self.row_keys[row] for row in rows), [(f, last_change(f)) for f in self.files_of(rows)]])
        # No later run may find work that was begun with other code than the node's key says.
        return digest_of([key, self.scope.lease]) if self.change_since_start(files_only=True) else key

    def checkpoint(self, rows: list[int]) -> Checkpoint:
        return self.scope.storage.checkpoint(self.recipe.id, self.checkpoint_key(rows))

    def missing(self) -> list[int]:
        return [row for row, result in enumerate(self.done) if result is None]

    def preview(self) -> Result:
        """The table of the rows that are done."""
        return self.unstored(*self._assembled(), is_complete=None not in self.done)

    def finish(self) -> Result:
        if None in self.done:
            return self.preview()
        table, assets, facts = self._assembled()
        if self.text_outputs:
            facts = with_aliases(facts, table)
        reads = ((row, each) for row, result in enumerate(self.done) if result for each in result.reads)
        return self.store(table, assets, facts, (self.where.absolute(self.rows, *each) for each in reads))

    def _assembled(self) -> tuple[Table, list[Asset], dict[str, Any]]:
        table, assets, facts = row_table.assemble(self)
        rows_of: dict[str, list[str]] = {}
        for label, result in zip(self.rows.index, self.done, strict=True):
            for each in result.reads if result else ():
                for text in notices_in(each):
                    rows_of.setdefault(text, []).append(label)
        notices = [f"{text} (At {some_of(rows)}.)" for text, rows in itertools.islice(rows_of.items(), _NOTICES)]
        if len(rows_of) > _NOTICES:
            notices.append(f"{len(rows_of) - _NOTICES:,} more warnings are left out.")
        return table, assets, facts | {"notices": facts.get("notices", []) + notices} if notices else facts

    def provenance(self) -> dict[str, Any]:
        silent = {
            self.scope.storage.codec.shorten(asset.path): label
            for label, result in zip(self.rows.index, self.done, strict=True)
            for asset in (result.assets if result and not result.outputs else ())
        }
        rows = {"row_keys": " ".join(self.row_keys), "mixes_rows": self.mixes_rows, "files_without_row": silent}
        if failed := self.done.count(None):
            rows["rows_failed"] = failed
        return super().provenance() | rows | ({TEMPORARY: True} if self.is_temporary else {})

    def lineage(self, table: Table, facts: dict[str, Any]) -> Lineage:
        return row_table.lineage_of(self, table, facts)


def _names_lost_file(result: RowResult, rows: RowInputs, row: int) -> bool:
    """Whether it passes on a temporary file that the node upstream has since replaced, and will not make again."""
    return any(is_temporary(asset.path) and asset.path not in rows.paths(row) for asset in result.assets)


@lru_cache(maxsize=256)
def _parameters_of(function: Callable[..., Any]) -> frozenset[str]:
    return frozenset(inspect.signature(function).parameters)
