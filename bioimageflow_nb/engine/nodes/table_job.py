"""A node that runs a `DataFrameTool`."""

import copy
import dataclasses
import os
from collections.abc import Collection
from contextlib import nullcontext
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, cast

from bioimageflow_nb.core.arguments import Arguments
from bioimageflow_nb.core.model import fields_of
from bioimageflow_nb.core.observing import Reads, unobserved
from bioimageflow_nb.core.observing.notices import collecting_notices
from bioimageflow_nb.core.text.addresses import WEB
from bioimageflow_nb.engine.nodes.dependencies import shown
from bioimageflow_nb.engine.nodes.gathering import gathered, group_facts, lined_up
from bioimageflow_nb.engine.nodes.job import NodeJob
from bioimageflow_nb.engine.nodes.objects import check_one_segmentation
from bioimageflow_nb.engine.nodes.urls import Downloads, takes_urls, with_aliases
from bioimageflow_nb.engine.results import Result
from bioimageflow_nb.engine.run_state import paths_in
from bioimageflow_nb.engine.table_outputs import TableOutputs
from bioimageflow_nb.execution.turns import in_turn
from bioimageflow_nb.graph.alignment import (
    Grouping,
    Lineage,
    Split,
    common_lineage,
    exploded,
    routes_of,
)
from bioimageflow_nb.graph.errors import IndexAlignmentError
from bioimageflow_nb.graph.labels import (
    Labels,
    aligned,
    ancestors_of,
    are_distinct,
    as_labels,
    depths_of,
    find,
    positions_in,
)
from bioimageflow_nb.graph.parameters import map_paths
from bioimageflow_nb.graph.schema import PATH_TYPES, Schema
from bioimageflow_nb.graph.table_tool import DataFrameTool, GroupingTool, LazyTable, overrides
from bioimageflow_nb.store import ReadSet, Table
from bioimageflow_nb.store.parts.sharing import Lent
from bioimageflow_nb.store.stamps import stamps_of, written_since

if TYPE_CHECKING:
    import pandas as pd


class TableJob(NodeJob):
    _reads: tuple[ReadSet, ...] = ()

    @property
    def tool(self) -> DataFrameTool:
        return cast(DataFrameTool, self.recipe.node.tool)

    @cached_property
    def constant_files(self) -> dict[str, str]:
        return {} if self.tool.volatile else super().constant_files

    @cached_property
    def files(self) -> dict[str, str]:
        # A tool that is quick enough to run in a plan does not open the files that its table names.
        if self.tool.run_in_plan or self.tool.volatile:
            return self.constant_files
        named = (
            path
            for node in self.recipe.node.upstream
            for path in _files_named_in(self.upstream[node.name].table, node.get_output_schema() or {})
        )
        return self.constant_files | self.scope.outside_files(named)

    @property
    def shared_files(self) -> dict[str, str]:
        return self.files

    def key_material(self) -> list[object]:
        material = super().key_material()
        if self.tool.volatile:
            table, facts = self._outcome
            material.append((table.description, facts))
        return material

    def provenance(self) -> dict[str, Any]:
        # A plan compares the labels of the tools that it runs. Of the others, it only needs to be known that they run.
        labels = {"labels": self._outcome[0].index if self.tool.run_in_plan else []} if self.tool.volatile else {}
        return super().provenance() | labels

    def preview(self) -> Result:
        table, facts = self._outcome
        return self.unstored(table, [], facts)

    def execute(self) -> Result:
        stamps = stamps_of(self.files)
        try:
            table, facts = self._outcome
        finally:
            for path in written_since(stamps):
                self.note_change(path)
        if changed := self._reads and self.dependencies.changed_unseen():
            self.note_change(shown(changed, in_full=True))
        return self.store(table, self._files_written.sealed(table), facts, self._reads)

    @cached_property
    def _files_written(self) -> TableOutputs:
        return TableOutputs(self)

    def lineage(self, table: Table, facts: dict[str, Any]) -> Lineage:
        relation, position = facts["descent"]
        if "members" in facts:
            grouping = Grouping(self.name, self._merged_lineage, facts["members"], self.has_all_rows)
            return Lineage(self.name, grouping=grouping)
        if relation == "new":
            return Lineage(self.name)
        lineage = self._tables[position].lineage if self._merges_itself else self._merged_lineage
        if relation in ("root", "regrouped"):
            lineage = dataclasses.replace(lineage, splits=())
        elif relation == "coarser" and lineage.splits and lineage.splits[-1].objects:
            lineage = dataclasses.replace(lineage, splits=lineage.splits[:-1])
        return lineage.then(Split(self.name)) if relation in ("split", "regrouped") else lineage

    @property
    def _tables(self) -> list[Result]:
        return [self.upstream[node.name] for node in self.recipe.node.tables]

    @property
    def _merges_itself(self) -> bool:
        return overrides(type(self.tool), "merge_dataframes")

    @cached_property
    def _merged_lineage(self) -> Lineage:
        return common_lineage(self.name, {name: result.lineage for name, result in self.upstream.items()})

    @cached_property
    def _groups_among_inputs(self) -> Collection[str]:
        return routes_of(self.name, {name: result.lineage for name, result in self.upstream.items()})

    @cached_property
    def _outcome(self) -> tuple[Table, dict[str, Any]]:
        if self._tables and (self.tool._groups_rows or not self._merges_itself):
            _ = self._merged_lineage  # Raises before unrelated rows are joined.
            check_one_segmentation(self.name, [each.lineage for each in self._tables], self.scope.readable)
            if self._merges_itself and self._groups_among_inputs:
                raise IndexAlignmentError(
                    f"Node '{self.name}' cannot count rows by the groups of '{min(self._groups_among_inputs)}'. Pass "
                    "the table that was grouped, and name its columns in by=."
                )
        try:
            with collecting_notices() as notices:
                frame, facts = self._call_tool(lent := Lent())
            labels, are_inherited, frame = _take_index(frame)
            is_known = self._only_merges or any(labels.equals(each.table.labels) for each in self._tables)
            repeats = not (is_known or are_distinct(labels))
            table = Table.from_frame(self._checked(labels, repeats), frame, self.scope.storage.codec, lent)
        except Exception as error:
            error.add_note(f"In node '{self.name}'.")
            raise
        descent = ["same", 0]
        if not self._only_merges:
            descent = _descent(labels, repeats, self._parents() if are_inherited else [])
        facts = {"rows": len(labels), "descent": descent, "notices": notices} | facts
        of_groups = group_facts(self.name, self.lineage(table, facts), {} if self._merges_itself else self.upstream)
        notices += of_groups.pop("notices", [])
        return table, with_aliases(facts | of_groups, table)

    @property
    def _only_merges(self) -> bool:
        return bool(self._tables) and not overrides(type(self.tool), "merge_dataframes", "transform")

    def _parents(self) -> list[Labels]:
        """The labels of each table that the tool's own code is given."""
        labels = [result.table.labels for result in self._tables]
        if self._merges_itself or not labels:
            return labels
        if self._groups_among_inputs:
            return [as_labels(lined_up(self.name, self.upstream).labels)]
        return [aligned(labels)[0]]

    def _call_tool(self, lent: Lent) -> tuple["pd.DataFrame", dict[str, Any]]:
        """The table, and the facts of its groups if the tool makes some."""
        import pandas as pd

        self.refresh_memory()
        keeper, tables = self.recipe.identity.keeper, self._lazy_tables(lent)
        values, downloads = copy.deepcopy(self.recipe.values), Downloads()
        for name, field in fields_of(self.tool.Inputs).items():
            if name in values and not takes_urls(self.tool, field):
                values[name] = map_paths(values[name], downloads.path_of)
        tool, arguments = keeper.copy_of(self.tool), Arguments(**values | self._files_written.offer())
        known, reads = [self.scope.storage.cache, *self.files, *paths_in([self.recipe.values, values])], Reads()
        # One that runs every time, and keeps nothing, needs no watching. It may list folders of any size.
        is_observed = bool(not self.tool.volatile or self.recipe.identity.loaders or keeper.fixed)
        try:
            with (
                in_turn(unless=tool.thread_safe),
                keeper.calling(tool, known) if is_observed else nullcontext(reads) as reads,
            ):
                merged = tool.merge_tables(tables, arguments)
                frame = tool.transform(merged, arguments) if isinstance(merged, pd.DataFrame) else merged
                facts: dict[str, Any] = {}
                if isinstance(tool, GroupingTool):
                    frame, facts = gathered(self, frame, merged, arguments)
        finally:
            sets = self.note_reads(reads)
        downloads.check_unwritten(paths_in(self.recipe.values))
        self._reads = () if self.tool.volatile else sets
        if not isinstance(frame, pd.DataFrame):
            raise TypeError(f"{type(tool).__name__} must return a pandas DataFrame; got {type(frame).__name__}.")
        return frame, facts

    def _lazy_tables(self, lent: Lent) -> list[LazyTable]:
        tables = [result.table for result in self._tables]
        if not self._merges_itself and self._groups_among_inputs:
            index, positions, _ = lined_up(self.name, self.upstream)
            rows = (list(positions[node.name]) for node in self.recipe.node.tables)
            return [LazyTable.of(each.to_frame().iloc[next(rows)].set_axis(index)) for each in tables]
        unseen = unobserved()  # Decoding a table is no doing of the tool's.
        lazy = [LazyTable(unseen(partial(table.to_frame, lent=lent)), unseen(table.dtypes)) for table in tables]
        if self.tool._groups_rows and tables and not self._tables[0].is_complete:
            # A row that has failed must not be counted as a row with no objects.
            present = tables[0].labels, ancestors_of(tables[0].labels)
            for number, table in enumerate(tables[1:], 1):
                is_present = (find(table.labels, present[0]) >= 0) | (find(table.labels, present[1]) >= 0)
                lazy[number] = LazyTable.of(table.to_frame()[is_present])
        return lazy

    def _checked(self, labels: Labels, repeats: bool) -> Labels:
        """The labels, with numbers for those that repeat."""
        if not self._tables and (depths := depths_of(labels)).any():
            label = labels[int((depths > 0).argmax())].as_py()
            raise ValueError(
                f"The row label {label!r} holds '::', which is kept for split rows. Choose another index, or keep "
                "these labels as a column with reset_index()."
            )
        if repeats and not are_distinct(labels := as_labels(exploded(labels.to_pylist()))):
            raise ValueError("The table's row labels repeat. Return it with reset_index(drop=True).")
        return labels


def _take_index(frame: "pd.DataFrame") -> tuple[Labels, bool, "pd.DataFrame"]:
    """The labels as text, whether they may be an input's, and the table with any named index as columns."""
    index = frame.index
    named = [name for name in index.names if name is not None]
    if index.dtype == "str" and not index.hasnans:
        labels, are_text = as_labels(index), True
    else:
        values = index.tolist()
        labels, are_text = as_labels([_flat(each, "/") for each in values]), all(type(each) is str for each in values)
    if moved := [name for name in named if name not in frame.columns]:
        frame = frame.reset_index(moved)
    frame = frame.set_axis([_flat(name, "_") for name in frame.columns], axis="columns")
    if frame.columns.has_duplicates:
        raise ValueError(f"The table has two columns named '{frame.columns[frame.columns.duplicated()][0]}'.")
    return labels, are_text and not named, frame


def _flat(label: object, separator: str) -> str:
    return separator.join(str(part) for part in label if part != "") if isinstance(label, tuple) else str(label)


def _descent(labels: Labels, repeats: bool, parents: list[Labels]) -> list[Any]:
    """How a table's labels relate to those of the first input that they come from, and that input's position.

    Labels that repeat get numbers, which mean something else than the numbers that the input may have had.
    """
    for number, parent in enumerate(parents):
        if labels.equals(parent):
            return ["same", number]
        is_kept = find(labels, parent) >= 0
        if not repeats and is_kept.all():
            return ["same", number]
        if is_kept.all() or (depths_of(labels).any() and (positions_in(labels, parent) >= 0).all()):
            return ["split", number]
        if (is_kept | (find(labels, ancestors_of(parent)) >= 0)).all():
            if repeats:
                return ["regrouped", number]
            if not depths_of(labels).any():
                return ["root", number]
            return ["same" if is_kept.any() else "coarser", number]
    return ["new", 0]


def _files_named_in(table: Table, schema: Schema) -> list[str]:
    """In a column that is not declared to hold paths, a folder counts only if it is an image."""
    paths = []
    for name in table.names:
        is_declared = schema.get(name, {}).get("type") in PATH_TYPES
        texts = dict.fromkeys(value for value in table.texts(name) if isinstance(value, str))
        values = list(filter(os.path.isabs, texts))
        paths += [text for text in texts if is_declared and text.startswith((*WEB, "s3://"))]
        paths += [value for value in values if is_declared or value.endswith((".zarr", ".n5")) or os.path.isfile(value)]
    return paths
