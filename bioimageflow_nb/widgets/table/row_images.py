"""The image behind each row of a table, and the place of the row's object in it."""

import contextlib
import dataclasses
import functools
import os
import re
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from bioimageflow_nb.authoring import open_image
from bioimageflow_nb.core.text.suggest import suggest
from bioimageflow_nb.graph.node import ColumnRef, Node, in_order
from bioimageflow_nb.sources import SourceLike, as_source
from bioimageflow_nb.tools.converting.stacking import Stacked
from bioimageflow_nb.widgets.image.columns import (
    ImageColumn,
    Images,
    holds_labels,
    image_columns,
    image_outputs,
    place_of,
)
from bioimageflow_nb.widgets.image.scene import Scene
from bioimageflow_nb.widgets.image.thumbnails import object_png, thumbnail_png
from bioimageflow_nb.widgets.model.inputs import shown_inputs
from bioimageflow_nb.widgets.static.figures import figure_columns
from bioimageflow_nb.widgets.static.markup import png_url
from bioimageflow_nb.workflow.inspection import flattened

type Channels = Images | list[str | ColumnRef]
"""The image of each row, or a column of files for each of its channels."""

NO_IMAGES = (
    "No column of this table names an image. To see one for each row, show the node in place of its DataFrame, or "
    "pass image= and labels=."
)
_PLACE = re.compile(r"label|time|unit|(bbox_min|bbox_max|centroid)_[zyx]")
_THUMBNAIL_SIZE = 72  # Twice the size on the screen, for sharp displays.
_POINT_RADIUS = 10


class Subject(NamedTuple):
    """What a row is about. `box` is in pixels, and empty for a row that stands for a whole image."""

    image: SourceLike | None
    labels: SourceLike | None
    box: dict[str, tuple[float, float]]
    label: int | None


class RowImages:
    """
    Attributes:
        exist: Whether the rows have images.
        has_objects: Whether a row is an object, and not a whole image.
        places: The columns that say where a row's object is.
    """

    def __init__(self, table: pd.DataFrame, node: Node | None, image: Channels, labels: Images) -> None:
        self._table = table
        guessed: tuple[Images, Images] = (None, None)
        if image is None or labels is None:
            guessed = _from_node(node) if node and len(table) else _from_table(table)
        given: list[Images] = [*image] if isinstance(image, list) else [image]
        given = given or [None]
        self._names = [str(getattr(each, "column", each)) for each in given] if len(given) > 1 else []
        if len(set(self._names)) < len(self._names):
            self._names = [f"{name} {number}" for number, name in enumerate(self._names, 1)]
        self._channels = [self._column(each, guessed[0], node) for each in given]
        self._labels = self._column(labels, guessed[1], node)
        self.exist = self._channels[0].values is not None or self._labels.values is not None
        self.places = {str(name): column for name, column in table.items() if _PLACE.fullmatch(str(name))}
        self.has_objects = bool({"bbox_min_y", "centroid_y"} & self.places.keys())
        self.thumbnail = functools.lru_cache(256)(self._thumbnail)

    def _column(self, given: Images, guess: Images, node: Node | None) -> ImageColumn:
        column = ImageColumn.of(guess if given is None else _named(given, self._table))
        values = column.values
        if isinstance(values, pd.Series) and values.index.equals(self._table.index):
            values = values.set_axis(self._table.index)  # So that no row has to compare them again.
        return dataclasses.replace(column, values=values, node=column.node or node)

    def subject(self, row: int) -> Subject:
        *channels, labels = (column.at(self._table.index, row) for column in (*self._channels, self._labels))
        image = channels[0]
        if self._names:
            if not all(isinstance(each, str | Path) for each in channels):
                raise ValueError(f"The row '{self._table.index[row]}' needs a file in each of {self._names}.")
            image = Stacked([open_image(Path(str(each))) for each in channels], "C", self._names)
        if image is None and labels is None:
            raise ValueError(
                f"No image belongs to the row '{self._table.index[row]}'. A column of a node or of another table is "
                "matched by the index, so keep the one that compute() gave."
            )
        # Column by column, since a row taken whole would turn a 64-bit id into a float.
        cells = ((name, column.iloc[row]) for name, column in self.places.items())
        values = {name: value for name, value in cells if pd.api.types.is_scalar(value) and pd.notna(value)}
        box = _box(values, labels, image)
        label = int(values["label"]) if box and pd.api.types.is_number(values.get("label")) else None
        return Subject(image, labels, box, label)

    def _thumbnail(self, row: int) -> str | None:
        try:
            image, labels, box, label = self.subject(row)
            if box:
                return png_url(object_png(image, labels, box, label, _THUMBNAIL_SIZE))
            return png_url(thumbnail_png(image, labels, _THUMBNAIL_SIZE))
        except (OSError, ValueError, TypeError):
            return None  # A click on the row shows the error.


def _box(values: dict[Any, Any], *images: SourceLike | None) -> dict[str, tuple[float, float]]:
    box: dict[str, tuple[float, float]] = {}
    for axis, name in zip("ZYX", "zyx", strict=True):
        if f"bbox_min_{name}" in values and f"bbox_max_{name}" in values:
            box[axis] = (float(values[f"bbox_min_{name}"]), float(values[f"bbox_max_{name}"]))
        elif f"centroid_{name}" in values:
            scale = _pixel_size(axis, *images) if values.get("unit") == "µm" else 1
            centre = float(values[f"centroid_{name}"]) / scale + 0.5
            box[axis] = (centre - _POINT_RADIUS, centre + _POINT_RADIUS)
    if not {"Y", "X"} <= box.keys():
        return {}
    return box | ({"T": (values["time"], values["time"] + 1)} if pd.api.types.is_number(values.get("time")) else {})


def _pixel_size(axis: str, *images: SourceLike | None) -> float:
    for image in images:
        if image is not None and (size := (as_source(image).pixel_size or {}).get(axis)):
            return size
    raise ValueError("The centroid is in µm, and the image gives no pixel size. Keep the table's bbox columns.")


def _named(given: Images, table: pd.DataFrame) -> Images:
    """Text is the name of a column if there is one, and otherwise a path."""
    if isinstance(given, str) and given in table:
        return table[given]
    if isinstance(given, str) and given.isidentifier() and not os.path.exists(given):
        raise KeyError(f"The table has no column {given!r}. {suggest(given, table.columns, 'columns')}")
    return given


def _from_table(table: pd.DataFrame) -> tuple[Images, Images]:
    names = [name for name in image_columns(table) if not figure_columns([name])]
    labels = [name for name in names if any(word in str(name).lower() for word in ("label", "mask"))]
    images = [name for name in names if name not in labels]
    overlay = table[labels[-1]] if labels else None
    return _fitting([table[name] for name in images], overlay), overlay


def _from_node(node: Node) -> tuple[Images, Images]:
    """The node's own labels, or else the nearest; and its own image, one that it read, or the first that fits."""
    workflow, scoped = place_of(given := node)
    inputs = shown_inputs(workflow)
    traced, node = workflow.trace(scoped, inputs=inputs), flattened(workflow, inputs, [scoped]).node(scoped)
    steps = {
        f"{each.name}.{name}": (each, name) for each in in_order([node]) for name in each.get_output_schema() or {}
    }
    figures = {name for name, (each, column) in steps.items() if figure_columns([column], each)}
    names = [name for name in image_columns(traced) if name != "source" and name not in figures]
    labels = [name for name in names if name in steps and holds_labels(*steps[name])]
    images = [name for name in names if name not in labels]
    own = [name for name in names if name.startswith(f"{node.name}.")]
    read = [f"{column.node.name}.{column.column}" for column in node.bindings.values()]
    # A join has the files of all its tables. Those that its objects were measured in come first.
    bindings = measuring.bindings.values() if (measuring := _measuring(node)) else ()
    measured = [f"{column.node.name}.{column.column}" for column in bindings]
    overlay = next((traced[name] for name in (*measured, *own[::-1], *read, *labels[::-1]) if name in labels), None)
    candidates = [traced[name] for name in dict.fromkeys((*measured, *own, *read, *images)) if name in images]
    return _fitting(candidates, overlay, given), overlay


def _measuring(node: Node) -> Node | None:
    """The step behind a table tool's first table that was measured in labels."""
    for table in node.tables:
        reads_labels = any(holds_labels(column.node, column.column) for column in table.bindings.values())
        if reads_labels and not any(image_outputs(table)):
            return table
        if found := _measuring(table):
            return found
    return None


def _fitting(images: list["pd.Series[Any]"], labels: "pd.Series[Any] | None", node: Node | None = None) -> Images:
    """The first column that can be shown under the labels, as a file of several scenes, or one since cropped, cannot.

    If there is none it is the first, and a click on a row says what is wrong.
    """
    for column in images if len(images) > 1 else ():
        row = int(column.notna().argmax())
        with contextlib.suppress(OSError, ValueError, TypeError):
            image, overlay = (ImageColumn(each, node=node).at(column.index, row) for each in (column, labels))
            Scene(image, overlay)
            return column
    return images[0] if images else None
