"""Try other values for a node's inputs on one row, in a temporary folder. The workflow's store is only read."""

import copy
import dataclasses
import functools
import os
import tempfile
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bioimageflow_nb.core.text.addresses import Url
from bioimageflow_nb.core.text.urls import is_url
from bioimageflow_nb.core.tool import ProcessingTool, is_batch_tool
from bioimageflow_nb.engine.nodes.gathering import lined_up
from bioimageflow_nb.engine.planning.planner import Planner
from bioimageflow_nb.engine.results import Result
from bioimageflow_nb.engine.run import Run
from bioimageflow_nb.graph.alignment import ancestors, group_of, routes_of
from bioimageflow_nb.graph.nesting import scope_of
from bioimageflow_nb.graph.node import Node, in_order
from bioimageflow_nb.graph.parameters import checked_constant, texts_in
from bioimageflow_nb.sources import RoiSource, Source, open_source, write_tiff
from bioimageflow_nb.sources.axes import guess_axes
from bioimageflow_nb.sources.opening import is_image_path
from bioimageflow_nb.store import OutputView, Storage, Table
from bioimageflow_nb.store.parts.parquet import Column
from bioimageflow_nb.workflow.inspection import make_again
from bioimageflow_nb.workflow.workflow import Inputs, Workflow

if TYPE_CHECKING:
    import pandas as pd

type Region = Mapping[str, tuple[int, int]]
"""The start and the stop along some axes, by their letters."""

MAX_REGION_VOXELS = 2**27


class Scratch:
    """A temporary folder, removed by `remove` or once nothing refers to it."""

    def __init__(self) -> None:
        folder = tempfile.TemporaryDirectory(prefix="bioimageflow-trial-")
        self.path = Path(folder.name)
        self.remove = weakref.finalize(self, folder.cleanup)


@dataclasses.dataclass(frozen=True)
class Outcome:
    """The table that a trial gave, and the folder that holds its files."""

    table: "pd.DataFrame"
    scratch: Scratch


class Rows:
    """The rows on which a node can be tried, as the workflow and its store are now.

    Attributes:
        labels: Those of the node's input rows. Where these have yet to be made, those of the rows that they come from.
    """

    def __init__(self, node: Node, inputs: Inputs = None) -> None:
        if not _works_by_row(node):
            raise ValueError(f"Node '{node.name}' works on a whole table at once, so it cannot be tried on one row.")
        workflow, name = scope_of(node)
        if not isinstance(workflow, Workflow):
            raise ValueError(f"Node '{node.name}' is in no workflow. Make it inside `with Workflow(...):`.")
        self.node = node = workflow._flat(inputs, [name]).node(name)
        self.settings = workflow._settings()
        self._make_again = functools.partial(make_again, workflow, name, inputs)
        Run([node], self.settings, dev_mode=False, on_error="raise").refuse_if_skipped([node.name])
        planner = Planner(node.upstream, self.settings, dev_mode=False)
        planner.plan()
        planner.raise_damage()
        self._results = planner.scope.results
        while unfinished := [each for each in self._own_rows(node) if not self._is_complete(each)]:
            node = _runnable(unfinished[0])
        tables = {each.name: self._results[each.name] for each in self._own_rows(node)}
        self._root = next((each.lineage.root for each in tables.values()), "")
        self.labels = lined_up(node.name, tables).labels if tables else ["0"]
        if not self.labels:
            raise ValueError(f"Node '{self.node.name}' has no rows to try.")

    def stored(self, node: Node, label: str) -> dict[str, dict[str, Any]] | None:
        """The values, by row and column, that belong to one row in a node's stored table. None if it has yet to run."""
        if node.name not in self._results:
            return None
        label = group_of(label, self._results[node.name].lineage.route_from(self._root) or ()) or label
        table, own = self._results[node.name].table, {label, *ancestors(label)}
        if not self._is_complete(node) and own.isdisjoint(table.index):
            return None
        rows = {
            each: {name: table.column(name)[row] for name in table.names}
            for row, each in enumerate(table.index)
            if each in own or (each.startswith(label) and label in ancestors(each))
        }
        self._make_again(texts_in([list(values.values()) for values in rows.values()]))
        return rows

    def result(self, node: Node, rows: dict[str, dict[str, Any]]) -> Result:
        """A node's result, with these rows in place of its own."""
        whole = self._results[node.name]
        columns = {name: Column(None, True, [row[name] for row in rows.values()]) for name in whole.table.names}
        table = Table.from_columns(list(rows), columns, self.settings.storage.codec)
        return dataclasses.replace(whole, table=table, assets=[], key=None, record_id=None, is_complete=True)

    def image(self, label: str) -> Source | None:
        """The first image that the steps up to the node read for a row."""
        for node in in_order([self.node]):
            values = []
            for column in node.bindings.values():
                if column.node.name in self._results and self._results[column.node.name].lineage.root == self._root:
                    values += [row[column.column] for row in (self.stored(column.node, label) or {}).values()]
            values += node.constants.values() if _works_by_row(node) else ()
            values = [value[0] if isinstance(value, list) and value else value for value in values]
            if image := next(filter(None, map(as_image, values)), None):
                return image
        return None

    def holds_groups(self, node: Node) -> bool:
        """Whether a node's rows are groups of these rows."""
        return node.name in self._results and bool(self._results[node.name].lineage.route_from(self._root))

    def _own_rows(self, node: Node) -> list[Node]:
        """The nodes upstream, without those that hold groups of the others' rows."""
        if any(each.name not in self._results for each in node.upstream):
            return list(node.upstream)
        groups = routes_of(node.name, {each.name: self._results[each.name].lineage for each in node.upstream})
        return [each for each in node.upstream if each.name not in groups]

    def _is_complete(self, node: Node) -> bool:
        return node.name in self._results and self._results[node.name].is_complete


class Trial:
    """One row, made ready for a node: the steps upstream that are not stored for it run once, when this is made.

    Attributes:
        image: The first image that the row's steps read, cut to the region.
        is_cut: Whether the region applies. It does not to images of another size than that one.
    """

    def __init__(self, rows: Rows, label: str, region: Region | None = None) -> None:
        self._rows = rows
        self._region = region
        self._scratch = Scratch()
        self._whole = rows.image(label)
        part, self.is_cut = self._whole and self._cut(self._whole), False
        self._results: dict[str, Result] = {}
        stored: dict[str, dict[str, dict[str, Any]]] = {}

        def is_stored(node: Node) -> bool:
            if (found := rows.stored(node, label)) is not None:
                stored[node.name] = found
            return found is not None

        *missing, self._node = [*map(_runnable, in_order(rows.node.upstream, skip=is_stored)), rows.node]
        # What is made of a group, such as a model, is made of its whole images, whichever region is tried.
        for node in filter(rows.holds_groups, missing):
            self._results |= {each.name: rows.result(each, stored[each.name]) for each in node.upstream}
            table = self._execute(node, self._scratch).table
            stored[node.name] = {
                each: {name: table.column(name)[row] for name in table.names} for row, each in enumerate(table.index)
            }
        missing = [node for node in missing if not rows.holds_groups(node)]
        columns = {column for node in (*missing, self._node) for column in node.bindings.values()}
        for column in columns:
            for row in stored.get(column.node.name, {}).values():
                row[column.column] = self._cropped(row[column.column])
        for node in {column.node for column in columns if column.node.name in stored}:
            self._results[node.name] = rows.result(node, stored[node.name])
        for node in missing:
            self._results[node.name] = self._execute(self._with_cropped_constants(node), self._scratch)
        self._node = self._with_cropped_constants(self._node)
        self.image = part if self.is_cut else self._whole

    def run(self, **inputs: Any) -> Outcome:
        """Run the node on the row, with some of its constants replaced."""
        node, scratch = copy.copy(self._node), Scratch()
        checked = {name: checked_constant(type(node.tool), name, value, node.name) for name, value in inputs.items()}
        node.constants = node.constants | {name: self._cropped(value) for name, value in checked.items()}
        node.bindings = {name: column for name, column in node.bindings.items() if name not in inputs}
        try:
            return Outcome(self._execute(node, scratch).table.to_frame(), scratch)
        except BaseException:
            scratch.remove()
            raise

    def close(self) -> None:
        self._scratch.remove()

    def _execute(self, node: Node, scratch: Scratch) -> Result:
        storage = Storage(scratch.path / "store")
        settings = dataclasses.replace(self._rows.settings, storage=storage, listeners=tuple, by_content=False)
        settings = dataclasses.replace(settings, output_view=OutputView())
        run = Run([node], settings, dev_mode=False, on_error="raise")
        run.scope.results.update(self._results)
        with run.open():
            if job := run.prepare(node.name):
                run.execute(job)
        return run.scope.results[node.name]

    def _with_cropped_constants(self, node: Node) -> Node:
        node = copy.copy(node)
        node.constants = {name: self._cropped(value) for name, value in node.constants.items()}
        return node

    def _cropped(self, value: Any) -> Any:
        """In place of the path of an image that lines up with the row's first, that of a copy of its region."""
        if isinstance(value, list):
            return list(map(self._cropped, value))
        image = as_image(value) if self._region else None
        if image is None or self._whole is None or _plane(image) != _plane(self._whole):
            return value
        part, self.is_cut = self._cut(image), True
        path = Path(tempfile.mkdtemp(dir=self._scratch.path), Path(value).name.partition(".")[0] + ".tif")
        write_tiff(path, part[...], info=part.info)
        return path if isinstance(value, Path | Url) else str(path)

    def _cut(self, image: Source) -> Source:
        if not self._region:
            return image
        axes = guess_axes(image)
        spans = [self._region.get(axis) if size > 1 else None for axis, size in zip(axes, image.shape, strict=True)]
        part = RoiSource(image, tuple(slice(*span or [None]) for span in spans))
        if not 0 < part.size <= MAX_REGION_VOXELS or not set(self._region) <= set(axes) | set("TZ"):
            raise ValueError(
                f"The region {dict(self._region)} must hold 1 to {MAX_REGION_VOXELS:,} voxels of the image, "
                f"whose shape is {image.shape} ({axes})."
            )
        return part


def as_image(value: Any) -> Source | None:
    """The image that a value of a table names, if it names one."""
    if not isinstance(value, str | Path) or not (os.path.isabs(value) or (is_url(value) and is_image_path(value))):
        return None
    try:
        image = open_source(value)
        guess_axes(image)
    except (OSError, ValueError):
        return None
    return image


def _plane(image: Source) -> list[int]:
    return [image.shape[guess_axes(image).index(axis)] for axis in "YX"]


def _works_by_row(node: Node) -> bool:
    tool = node.tool
    return isinstance(tool, ProcessingTool) and (tool.independent_rows or not is_batch_tool(type(tool)))


def _runnable(node: Node) -> Node:
    if not _works_by_row(node):
        raise ValueError(
            f"Node '{node.name}' needs all of its rows, so it cannot run for just one. "
            f"Call wf.compute({node.name!r}) first."
        )
    return node
