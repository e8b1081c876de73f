"""The two sides of a `Tuner`, and the part of an image on which a setting is tried."""

import math
from collections.abc import Mapping
from typing import Any

import ipywidgets
import pandas as pd

from bioimageflow_nb.graph.node import Node
from bioimageflow_nb.widgets.base.model_view import Panel
from bioimageflow_nb.widgets.image.columns import holds_labels, image_columns
from bioimageflow_nb.widgets.image.image_view import ImageView
from bioimageflow_nb.widgets.image.scene import Scene
from bioimageflow_nb.widgets.model.states import describe_error
from bioimageflow_nb.widgets.static.markup import Markup, join, tag
from bioimageflow_nb.widgets.static.value_text import brief
from bioimageflow_nb.widgets.table.table_view import cell_text
from bioimageflow_nb.workflow.trial import Outcome, Region, Trial

# A trial of this size takes about a second with the usual filters.
QUICK_VOXELS = 2**24
_LONGEST_EDGE = 4096


class Side(ipywidgets.VBox):
    """What one setting gives. It owns the files that it shows."""

    def __init__(self, title: str) -> None:
        self.viewer = ImageView(height=340)
        self._outcome: Outcome | None = None
        self._title = title
        self._caption = Panel()
        self._facts = ""
        super().__init__([self._caption, self.viewer], _dom_classes=["bifv-side"])

    @property
    def table(self) -> pd.DataFrame | None:
        return self._outcome.table if self._outcome else None

    def run(self, trial: Trial, node: Node, inputs: Mapping[str, Any]) -> None:
        try:
            outcome = trial.run(**inputs)
        except Exception as error:  # A tool may raise anything, and the next setting may suit it.
            return self.fail(error)
        self._replace(outcome, _facts(outcome.table))
        try:
            self.viewer._enter(*_scene(trial, node, outcome.table))
        except (OSError, ValueError) as error:
            self.viewer._enter(None, str(error))

    def fail(self, error: Exception) -> None:
        self._replace(None, "")
        self.viewer._enter(None, describe_error(error))

    def name(self, setting: Mapping[str, Any]) -> None:
        text = ", ".join(f"{name}={brief(value)}" for name, value in setting.items())
        lines = [tag("div", tag("b", self._title), " ", text), tag("div", self._facts or "\xa0", class_="flow-muted")]
        self._caption.html = join(lines)

    def still(self) -> Markup:
        return join([Markup(self._caption.html), self.viewer._still()])

    def close(self) -> None:
        self._replace(None, "")
        super().close()

    def _replace(self, outcome: Outcome | None, facts: str) -> None:
        if self._outcome:
            self._outcome.scratch.remove()
        self._outcome, self._facts = outcome, facts


def quick_region(scene: Scene, position: Mapping[str, int], plane: Region) -> dict[str, tuple[int, int]]:
    """A part of the plane, with as many planes and then time points around `position` as are quick to process."""
    region = {
        axis: _around((start + stop) // 2, min(stop - start, _LONGEST_EDGE), scene.sizes[axis])
        for axis, (start, stop) in plane.items()
    }
    voxels = math.prod(stop - start for start, stop in region.values()) * len(scene.channels())
    for axis in sorted(scene.sliders, key=lambda axis: axis != "Z"):
        count = min(max(1, QUICK_VOXELS // voxels), scene.sizes[axis])
        region[axis] = _around(position[axis], count, scene.sizes[axis])
        voxels *= count
    return region


def centre_of(scene: Scene) -> dict[str, tuple[int, int]]:
    edge = 512 if "Z" in scene.sliders else 2048
    plane = {axis: _around(scene.sizes[axis] // 2, edge, scene.sizes[axis]) for axis in "YX"}
    return quick_region(scene, scene.middle(), plane)


def _around(centre: int, count: int, size: int) -> tuple[int, int]:
    start = max(0, min(centre - count // 2, size - count))
    return start, min(size, start + count)


def _scene(trial: Trial, node: Node, table: pd.DataFrame) -> tuple[Scene | None, str]:
    """The node's image, and its labels. Labels alone go over the row's first image, if they fit it."""
    paths = {name: table[name].dropna().iloc[0] for name in image_columns(table)}
    labels = next((path for name, path in paths.items() if holds_labels(node, name)), None)
    image = next((path for name, path in paths.items() if not holds_labels(node, name)), trial.image)
    if image is None and labels is None:
        return None, "This step neither reads nor makes an image."
    try:
        return Scene(image, labels), ""
    except ValueError:
        return Scene(None, labels) if labels else Scene(image), ""


def _facts(table: pd.DataFrame) -> str:
    """The numbers of a single row, or the count and the means of several. A mean position says nothing."""
    numbers = table.select_dtypes("number").drop(columns="label", errors="ignore").dropna(axis=1, how="all")
    if len(table) == 1:
        return " · ".join(f"{name} {cell_text(column.iloc[0])}" for name, column in numbers.items())
    measures = (name for name in numbers if not str(name).startswith(("centroid_", "bbox_")) and name != "time")
    means = [f"mean {str(name).removeprefix('mean_')} {cell_text(numbers[name].mean())}" for name in measures]
    return " · ".join([f"{len(table):,} rows", *means[:2]])
