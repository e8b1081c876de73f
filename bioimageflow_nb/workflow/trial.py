"""Try other values for a node's inputs on one row, in a temporary folder. The workflow's store is only read."""

import copy
import dataclasses
import functools
import os
import tempfile
import weakref
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bioimageflow_nb.core.model import fields_of
from bioimageflow_nb.core.text.urls import is_url
from bioimageflow_nb.core.tool import ProcessingTool, is_batch_tool
from bioimageflow_nb.engine.nodes.gathering import lined_up
from bioimageflow_nb.engine.planning.planner import Planner
from bioimageflow_nb.engine.results import Result
from bioimageflow_nb.engine.run import Run
from bioimageflow_nb.graph.alignment import ancestors, group_of, routes_of
from bioimageflow_nb.graph.nesting import scope_of
from bioimageflow_nb.graph.node import Node, in_order
from bioimageflow_nb.graph.parameters import checked_constant, default_value, texts_in
from bioimageflow_nb.sources import Source, open_source
from bioimageflow_nb.sources.axes import guess_axes
from bioimageflow_nb.sources.opening import is_image_path
from bioimageflow_nb.store import OutputView, Storage, Table
from bioimageflow_nb.store.parts.parquet import Column
from bioimageflow_nb.workflow.inspection import make_again
from bioimageflow_nb.workflow.regions import Margin, Region, clipped, copy_of, cut, sizes_of, widened
from bioimageflow_nb.workflow.workflow import Inputs, Workflow

if TYPE_CHECKING:
    import pandas as pd

type Reach = Callable[[Mapping[str, Any]], Margin | None]
"""For a tool's inputs, how far around itself a pixel of its result depends on. None stands for the whole image."""

MAX_VOXELS = 2**27
"""The most that a trial processes unasked."""


class NeedsWholeImageError(ValueError):
    """A step cannot be tried on a region, and the whole image would take long."""


class Scratch:
    """A temporary folder, removed by `remove` or once nothing refers to it."""

    def __init__(self, parent: Path | None = None) -> None:
        folder = tempfile.TemporaryDirectory(prefix="bioimageflow-trial-", dir=parent)
        self.path = Path(folder.name)
        self.remove = weakref.finalize(self, folder.cleanup)


@dataclasses.dataclass
class _Stage:
    """The results upstream for one box of the image. `reach` is how much of its rim they may have got wrong."""

    box: Region
    scratch: Scratch
    results: dict[str, Result] = dataclasses.field(default_factory=dict)
    reach: Margin | None = dataclasses.field(default_factory=dict)
    copies: dict[str, Any] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True)
class Outcome:
    """What a trial gave.

    Attributes:
        table: The node's rows.
        scratch: The folder that holds their files.
        inputs: What the node was given.
        region: The part of the image that the table is of. It is empty for the whole.
        window: Where that part lies in the images of `inputs`, which also hold its surroundings.
        is_exact: Whether a run gives the same there.
    """

    table: "pd.DataFrame"
    scratch: Scratch
    inputs: Mapping[str, Any]
    region: Region
    window: Region
    is_exact: bool
    _stage: _Stage  # Keeps the files of `inputs`.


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
            if images := images_in(values):
                return images[0]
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
    """One row, on which a node gives what it would give in a run. Steps upstream that are not stored for it run too.

    A region is cut out, with enough of its surroundings, only if all of these steps are known to stay near a pixel.
    Otherwise the whole image is processed.

    Args:
        rows: Those of the node.
        label: The one to try.
        region: The part of `image` that is of interest.
        reach_of: Says of a tool how far it reaches, or None if it may depend on the whole image.
        whole: True processes the whole image, however large. False lets a region stand in for it where the two may
            differ. With None, such a step raises `NeedsWholeImageError` on an image of more than `MAX_VOXELS`.

    Attributes:
        images: The stored images that those steps read.
        image: The first of them.
    """

    def __init__(
        self,
        rows: Rows,
        label: str,
        region: Region | None = None,
        *,
        reach_of: Callable[[Any], Reach | None] = lambda _: None,
        whole: bool | None = None,
    ) -> None:
        self.region = region
        self._rows, self._reach_of, self._whole = rows, reach_of, whole
        self._scratch = Scratch()
        self._stage: _Stage | None = None
        self._margin: Margin = dict.fromkeys("TZYX", 1)  # An axis that is cut to one pixel would be dropped.
        stored: dict[str, dict[str, dict[str, Any]]] = {}
        self._label, self._found = label, list[tuple[Node, object]]()

        def is_stored(node: Node) -> bool:
            if (found := rows.stored(node, label)) is not None:
                stored[node.name] = found
                self._found.append((node, found))
            return found is not None

        *missing, self._node = [*map(_runnable, in_order(rows.node.upstream, skip=is_stored)), rows.node]
        # What is made of a group, such as a model, is made of its whole images, whichever region is tried.
        for node in filter(rows.holds_groups, missing):
            given = {each.name: rows.result(each, stored[each.name]) for each in node.upstream}
            table = self._execute(node, given, self._scratch).table
            stored[node.name] = {
                each: {name: table.column(name)[row] for name in table.names} for row, each in enumerate(table.index)
            }
        self._stored, self._missing = stored, [node for node in missing if not rows.holds_groups(node)]
        steps = (*self._missing, self._node)
        columns = (column for node in steps for column in node.bindings.values() if column.node.name in stored)
        self._columns = list(dict.fromkeys(columns))
        read = [row[column.column] for column in self._columns for row in stored[column.node.name].values()]
        read += [value for node in steps for value in node.constants.values()]
        self.images = images_in(read)
        self.image = next(iter(self.images), None)
        self._sizes = {axis: size for image in self.images[::-1] for axis, size in sizes_of(image).items()}

    def fits(self, rows: Rows) -> bool:
        """Whether the stored results from which it began are still those of its row."""
        return all(repr(rows.stored(node, self._label)) == repr(found) for node, found in self._found)  # NaN too.

    def run(self, **inputs: Any) -> Outcome:
        """Run the node on the row, with some of its constants replaced."""
        node = copy.copy(self._node)
        checked = {name: checked_constant(type(node.tool), name, value, node.name) for name, value in inputs.items()}
        node.constants = node.constants | checked
        node.bindings = {name: column for name, column in node.bindings.items() if name not in inputs}
        region = clipped(self.region, self._sizes) if self.region and self.image else {}
        is_all = all(span == (0, self._sizes[axis]) for axis, span in region.items())
        # Once one setting has needed the whole image, all get it, so that they can be compared.
        if is_all or self._whole or (self._stage and not self._stage.box):
            return self._outcome(node, self._staged({}), {}, is_exact=True)
        if stage := self._around(node, region):
            return self._outcome(node, stage, region, is_exact=True)
        if self._whole is False:
            return self._outcome(node, self._staged(region), region, is_exact=False)
        if (size := max(image.size for image in self.images)) > MAX_VOXELS:
            raise NeedsWholeImageError(
                f"'{node.name}', or a step before it that has yet to run, may depend on the whole image, so a region "
                f"alone could mislead. The whole image has {size:,} voxels."
            )
        return self._outcome(node, self._staged({}), {}, is_exact=True)

    def close(self) -> None:
        self._scratch.remove()

    def _around(self, node: Node, region: Region) -> _Stage | None:
        """A stage that holds all that the region depends on, if that is known. Only a step's input tells its reach."""
        steps = (*self._missing, node)
        if not (all(self._reach_of(each.tool) for each in steps) and all(map(self._lines_up, self.images))):
            return None
        margin = self._margin
        while True:
            stage, self._margin = self._staged(widened(region, margin, self._sizes)), margin
            if (reach := self._reach_after(node, stage)) is None:
                return None
            if all(reach.get(axis, 0) <= pixels for axis, pixels in margin.items()):
                return stage
            # With some to spare, for the next setting of a slider.
            margin = {axis: max(pixels, 1.2 * reach.get(axis, 0)) for axis, pixels in margin.items()}

    def _reach_after(self, node: Node, stage: _Stage) -> Margin | None:
        """That of the steps so far, and of one more."""
        reach, rows = self._reach_of(node.tool), (len(stage.results[each.name].table.index) for each in node.upstream)
        if stage.reach is None or reach is None or any(count != 1 for count in rows):
            return None
        if (own := reach(_inputs(self._within(node, stage), stage))) is None:
            return None
        return {axis: stage.reach.get(axis, 0) + own.get(axis, 0) for axis in {*stage.reach, *own}}

    def _staged(self, box: Region) -> _Stage:
        if self._stage and self._stage.box == box:
            return self._stage
        if box and (size := max(cut(each, box).size for each in self.images if self._lines_up(each))) > MAX_VOXELS:
            raise ValueError(
                f"With the surroundings that it depends on, the region has {size:,} voxels, and a trial takes up to "
                f"{MAX_VOXELS:,}. Choose a smaller one."
            )
        stage = _Stage(box, Scratch(self._scratch.path))
        stored = {name: {label: dict(row) for label, row in rows.items()} for name, rows in self._stored.items()}
        for column in self._columns:
            for row in stored[column.node.name].values():
                row[column.column] = self._cropped(row[column.column], stage)
        stage.results = {each.node.name: self._rows.result(each.node, stored[each.node.name]) for each in self._columns}
        for node in self._missing:
            stage.reach = self._reach_after(node, stage) if box else None
            stage.results[node.name] = self._execute(self._within(node, stage), stage.results, stage.scratch)
        self._stage = stage
        return stage

    def _outcome(self, node: Node, stage: _Stage, region: Region, *, is_exact: bool) -> Outcome:
        node, scratch = self._within(node, stage), Scratch()
        window = {
            axis: (start - stage.box[axis][0], stop - stage.box[axis][0])
            for axis, (start, stop) in region.items()
            if (start, stop) != stage.box[axis]
        }

        def trimmed(value: Any) -> Any:
            image = as_image(value)
            return copy_of(cut(image, window), value, scratch.path) if image else value

        try:
            table = self._execute(node, stage.results, scratch).table.to_frame()
            table = table.map(trimmed) if window else table
        except BaseException:
            scratch.remove()
            raise
        return Outcome(table, scratch, _inputs(node, stage), region, window, is_exact, stage)

    def _execute(self, node: Node, upstream: Mapping[str, Result], scratch: Scratch) -> Result:
        storage = Storage(scratch.path / "store")
        settings = dataclasses.replace(self._rows.settings, storage=storage, listeners=tuple, by_content=False)
        settings = dataclasses.replace(settings, output_view=OutputView())
        run = Run([node], settings, dev_mode=False, on_error="raise")
        run.scope.results.update(upstream)
        with run.open():
            if job := run.prepare(node.name):
                run.execute(job)
        return run.scope.results[node.name]

    def _within(self, node: Node, stage: _Stage) -> Node:
        node = copy.copy(node)
        node.constants = {name: self._cropped(value, stage) for name, value in node.constants.items()}
        return node

    def _cropped(self, value: Any, stage: _Stage) -> Any:
        """In place of the path of an image that lines up with the first, that of a copy of the stage's box."""
        if isinstance(value, list):
            return [self._cropped(each, stage) for each in value]
        image = as_image(value) if stage.box else None
        if image is None or not self._lines_up(image):
            return value
        if (key := str(value)) not in stage.copies:
            stage.copies[key] = copy_of(cut(image, stage.box), value, stage.scratch.path)
        return stage.copies[key]

    def _lines_up(self, image: Source) -> bool:
        return sizes_of(image).items() <= self._sizes.items()


def _inputs(node: Node, stage: _Stage) -> dict[str, Any]:
    """What a node gets for its first row."""
    fields = fields_of(node.tool.Inputs).items()
    columns = {name: stage.results[each.node.name].table.column(each.column) for name, each in node.bindings.items()}
    defaults = {name: None if field.required else default_value(field) for name, field in fields}
    return defaults | node.constants | {name: next(iter(values), None) for name, values in columns.items()}


def images_in(values: list[Any]) -> list[Source]:
    """The images that some values of a table name. Of a list, such as a group's, only the first is opened."""
    firsts = (value[0] if isinstance(value, list) and value else value for value in values)
    return [image for value in firsts if (image := as_image(value))]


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
