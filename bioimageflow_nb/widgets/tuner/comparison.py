"""The two sides of a `Tuner`, and the part of an image on which a setting is tried."""

import contextlib
import math
from collections.abc import Mapping
from typing import Any

import ipywidgets
import pandas as pd

from bioimageflow_nb.authoring.image_fields import image_kinds
from bioimageflow_nb.graph.node import Node
from bioimageflow_nb.sources import ChannelSource, Source, SourceLike
from bioimageflow_nb.sources.axes import guess_axes
from bioimageflow_nb.widgets.base.model_view import Panel
from bioimageflow_nb.widgets.image.columns import holds_labels, image_columns
from bioimageflow_nb.widgets.image.image_view import ImageView
from bioimageflow_nb.widgets.image.scene import Scene
from bioimageflow_nb.widgets.model.states import describe_error
from bioimageflow_nb.widgets.static.markup import Markup, join, tag
from bioimageflow_nb.widgets.static.value_text import brief
from bioimageflow_nb.widgets.table.query import cell_text
from bioimageflow_nb.workflow.regions import Region, cut
from bioimageflow_nb.workflow.trial import NeedsWholeImageError, Outcome, Trial, images_in

# A trial of this size takes about a second with the usual filters.
QUICK_VOXELS = 2**24
_LONGEST_EDGE = 4096


class Side(ipywidgets.VBox):
    """What one setting gives. It owns the files that it shows.

    Attributes:
        outcome: That of the last trial, or None if it failed.
        error: Why it did.
    """

    def __init__(self, title: str) -> None:
        self.viewer = ImageView(height=340)
        self.outcome: Outcome | None = None
        self.error: Exception | None = None
        self._title = title
        self._caption = Panel()
        self._facts = ""
        super().__init__([self._caption, self.viewer], _dom_classes=["bifv-side"])

    @property
    def table(self) -> pd.DataFrame | None:
        return self.outcome.table if self.outcome else None

    def run(self, trial: Trial, node: Node, inputs: Mapping[str, Any], original: Source | None) -> None:
        try:
            outcome = trial.run(**inputs)
        except Exception as error:  # A tool may raise anything, and the next setting may suit it.
            self.fail(error)
        else:
            self._replace(outcome, _facts(outcome.table))
            self.draw(node, original)

    def draw(self, node: Node, original: Source | None) -> None:
        """With an `original`, labels are drawn over that in place of the step's input."""
        if self.outcome:
            try:
                self.viewer._enter(*_scene(self.outcome, node, original))
            except (OSError, ValueError) as error:
                self.viewer._enter(None, str(error))

    def fail(self, error: Exception) -> None:
        self._replace(None, "")
        self.error = error.with_traceback(None)
        self.viewer._enter(None, str(error) if isinstance(error, NeedsWholeImageError) else describe_error(error))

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
        if self.outcome:
            self.outcome.scratch.remove()
        self.outcome, self.error, self._facts = outcome, None, facts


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


def input_images(node: Node, outcome: Outcome) -> dict[str, Source]:
    """The images that the step was given, by input, each with only the channel that it was told to take."""
    images, kinds, channel = {}, image_kinds(node.tool.Inputs), outcome.inputs.get("channel")
    for name, value in outcome.inputs.items():
        for image in images_in([value]):
            picked = channel.get(name) if isinstance(channel, dict) else channel
            if isinstance(picked, int | str) and kinds.get(name) == "image" and set("CS") & set(guess_axes(image)):
                image.axes = guess_axes(image)
                images[name] = cut(ChannelSource(image, picked), outcome.window)
            else:
                images[name] = cut(image, outcome.window)
    return images


def _scene(outcome: Outcome, node: Node, original: Source | None) -> tuple[Scene | None, str]:
    """The step's image and its labels. For those that it does not make, its inputs stand in, if they fit."""
    table, kinds, given = outcome.table, image_kinds(node.tool.Inputs), input_images(node, outcome)
    paths = {name: table[name].dropna().iloc[0] for name in image_columns(table)}
    labels = next((path for name, path in paths.items() if holds_labels(node, name)), None)
    images: list[SourceLike] = [path for name, path in paths.items() if not holds_labels(node, name)]
    objects = [image for name, image in given.items() if kinds.get(name) in ("mask", "labels")]
    if not paths and objects:
        labels = objects.pop(0)
    if original and not images:
        images.append(cut(original, outcome.region))
    images += [*(image for name, image in given.items() if kinds.get(name, "image") == "image"), *objects]
    for image in images:
        with contextlib.suppress(ValueError):
            return Scene(image, labels), ""
    if labels is None and not images:
        return None, "This step neither reads nor makes an image."
    return Scene(None, labels) if labels else Scene(images[0]), ""


def _facts(table: pd.DataFrame) -> str:
    """The numbers of a single row, or the count and the means of several. A mean position says nothing."""
    numbers = table.select_dtypes("number").drop(columns="label", errors="ignore").dropna(axis=1, how="all")
    if len(table) == 1:
        return " · ".join(f"{name} {cell_text(column.iloc[0])}" for name, column in numbers.items())
    measures = (name for name in numbers if not str(name).startswith(("centroid_", "bbox_")) and name != "time")
    means = [f"mean {str(name).removeprefix('mean_')} {cell_text(numbers[name].mean())}" for name in measures]
    return " · ".join([f"{len(table):,} rows", *means[:2]])
