"""Columns of a table that name images, and which of their values belongs to a row."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

import pandas as pd

from bioimageflow_nb.core.text.addresses import aliased, name_of
from bioimageflow_nb.graph.alignment import align, ancestors
from bioimageflow_nb.graph.nesting import scope_of
from bioimageflow_nb.graph.node import ColumnRef, Node, missing_column
from bioimageflow_nb.sources import SourceLike
from bioimageflow_nb.sources.opening import is_image_path
from bioimageflow_nb.store.assets import is_temporary
from bioimageflow_nb.widgets.model.inputs import shown_inputs
from bioimageflow_nb.widgets.model.states import NotStoredError, is_table_step
from bioimageflow_nb.workflow.inspection import make_again, stored_result

if TYPE_CHECKING:
    from bioimageflow_nb.workflow.workflow import Workflow

type Images = SourceLike | ColumnRef | pd.Series[Any] | None

# A folder's notes and licence may be listed before its images.
_VALUES_TRIED = 50


@dataclass(frozen=True)
class ImageColumn:
    """An image for each row of a table, or one for all rows. With its `node`, temporary ones are made again."""

    values: "pd.Series[Any] | SourceLike | None"
    is_labels: bool = False
    node: Node | None = None
    is_complete: bool = True

    @classmethod
    def of(cls, images: Images) -> "ImageColumn":
        if isinstance(images, Node):
            raise TypeError(f"Pick a column of the node, as in {images.name}[{next(image_outputs(images), 'path')!r}].")
        if isinstance(images, pd.DataFrame):
            raise TypeError(f"Pick a column of the table, as in table[{next(iter(image_columns(images)), 'path')!r}].")
        if not isinstance(images, ColumnRef):
            return cls(images)
        table, is_complete = stored_table(images.node)
        if images.column not in table:
            raise missing_column(images.node.name, images.column, table.columns)
        return cls(table[images.column], holds_labels(images.node, images.column), images.node, is_complete)

    @property
    def index(self) -> "pd.Index[Any] | None":
        return self.values.index if isinstance(self.values, pd.Series) else None

    def equals(self, other: "ImageColumn") -> bool:
        """For two readings of one argument, of which only a node's can differ."""
        return not self.node or cast("pd.Series[Any]", self.values).equals(cast("pd.Series[Any]", other.values))

    def at(self, index: "pd.Index[Any]", row: int) -> SourceLike | None:
        """The image for a row of a table: that of the same row here, or of the row that it was split from."""
        values = self.values
        if not isinstance(values, pd.Series):
            return values
        if values.index is index or values.index.equals(index):
            found = values.iloc[row]
        else:
            label = index[row]
            own = next((each for each in (label, *ancestors(str(label))) if each in values.index), None)
            found = None if own is None else values.loc[own]
            if isinstance(found, pd.Series):
                raise ValueError(f"The column {values.name!r} has several rows named {own!r}. Make its index unique.")
        if self.node and isinstance(found, str) and is_temporary(found):
            workflow, name = place_of(self.node)
            make_again(workflow, name, shown_inputs(workflow), [found])
        return None if pd.api.types.is_scalar(found) and pd.isna(found) else found


def as_columns(*given: Images | Sequence[SourceLike]) -> list[ImageColumn]:
    """Lists of images are paired by position, and their rows are named after the files of the first."""
    lists = [each for each in given if isinstance(each, list | tuple)]
    if len(counts := {len(each) for each in lists}) > 1:
        raise ValueError(f"There must be as many labels as images; got lists of {min(counts)} and {max(counts)}.")
    first = lists[0] if lists else ()
    names = [
        name_of(aliased(os.fspath(each))) if isinstance(each, str | os.PathLike) else str(at)
        for at, each in enumerate(first)
    ]
    return [
        ImageColumn(pd.Series(dict(enumerate(each)), dtype=object).set_axis(names))
        if isinstance(each, list | tuple)
        else ImageColumn.of(cast(Images, each))
        for each in given
    ]


def shared_rows(*columns: ImageColumn) -> "pd.Index[Any] | None":
    """The rows that all of the columns have, or None where each is a single image."""
    indexes = [column.index for column in columns if column.index is not None]
    if not indexes:
        return None
    rows = indexes[0]
    if not all(index.equals(rows) for index in indexes):
        is_text = all(index.inferred_type == "string" for index in indexes)
        rows = pd.Index(align([each.tolist() for each in indexes])[0]) if is_text else rows.intersection(indexes[-1])
    if rows.empty:
        raise ValueError("There is no row to show: a column is empty, or the image and the labels share no row.")
    return rows


def place_of(node: Node) -> tuple["Workflow", str]:
    """The outermost workflow around a node, and the node's scoped name."""
    from bioimageflow_nb.workflow.workflow import Workflow

    workflow, name = scope_of(node)
    if not isinstance(workflow, Workflow):
        raise ValueError(f"Node '{node.name}' is in no workflow. Use the table that its compute() returns.")
    return workflow, name


def stored_table(node: Node) -> tuple[pd.DataFrame, bool]:
    """The rows that are up to date, and whether those are all. Looking at a result never starts a run."""
    workflow, name = place_of(node)
    result = stored_result(workflow, name, shown_inputs(workflow))
    if result is None or not (result.is_complete or result.table.index):
        advice = f"call wf.compute({name!r})"
        if is_table_step(node):
            advice = f"show the table that wf.compute({name!r}, on_error='continue') returns"
        raise NotStoredError(f"Node '{name}' has no up-to-date rows stored. Press Run, or {advice}.")
    return result.table.to_frame(), result.is_complete


def image_outputs(node: Node) -> Iterator[str]:
    return (name for name, entry in (node.get_output_schema() or {}).items() if entry.get("image_spec"))


def holds_labels(node: Node, column: str) -> bool:
    """Whether a node declares that a column holds labels or masks."""
    spec = (node.get_output_schema() or {}).get(column, {}).get("image_spec") or {}
    return bool(spec.get("semantics")) and set(spec["semantics"]) <= {"label", "binary"}


def image_columns(table: pd.DataFrame) -> list[Any]:
    """The columns that have the path of an image among their first values."""
    texts = ((name, column) for name, column in table.items() if column.dtype.kind == "O")
    return [name for name, column in texts if any(map(_is_image, column.dropna().head(_VALUES_TRIED)))]


def _is_image(value: object) -> bool:
    """A field of a plate is a folder within a zarr. A temporary image need not be there."""
    if isinstance(value, str) and is_temporary(value) and value.lower().endswith((".tif", ".tiff", ".png", ".zarr")):
        return True
    return isinstance(value, str | os.PathLike) and is_image_path(value)
