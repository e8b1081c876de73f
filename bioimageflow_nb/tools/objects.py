"""Tools that turn labels into labels. Objects keep their ids, so that the tables of both pair by `label`."""

import math
from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal

from bioimageflow_nb.core import Arguments, Category, GUIMeta, IOModel, ProcessingTool, Template
from bioimageflow_nb.core.ids import IdsOf
from bioimageflow_nb.tools.fields import LabelsFile, MinSize, check_at_least

if TYPE_CHECKING:
    from bioimageflow_nb.sources import Source


class ExpandLabels(ProcessingTool):
    """Grow each object into the background, until it has gone `distance` or meets another."""

    category = Category.SEGMENTATION

    class Inputs(IOModel):
        labels: LabelsFile
        distance: Annotated[float, GUIMeta("Distance", "In pixels.", min=0, max=100, step=1)] = 5.0

    class Outputs(IOModel):
        labels: Annotated[LabelsFile, IdsOf("labels")] = Template("{labels.base}_expanded.tif")

    thread_safe = repeatable = blockwise = needs_library = True

    def process_row(self, arguments: Arguments) -> Outputs:
        from bioimageflow_nb.tools.images import fill, open_objects, timed_frames
        from bioimageflow_nb.tools.operations import expand_labels

        check_at_least(0, distance=arguments.distance)
        labels = open_objects(arguments.labels)

        def write(expanded: "Source") -> None:
            for _, (frame, target) in timed_frames(labels, expanded):
                expand_labels(frame, arguments.distance, target)

        return self.Outputs(labels=fill(arguments.labels_output, labels, labels.dtype, write))


class FilterObjects(ProcessingTool):
    """Remove the objects that are too small, too large, or cut off by the border. `count` is those that stay."""

    category = Category.SEGMENTATION

    class Inputs(IOModel):
        labels: LabelsFile
        min_size: MinSize = 0
        max_size: Annotated[int | None, GUIMeta("Largest size", "Objects with more pixels are removed.", min=1)] = None
        exclude_border: Annotated[bool, GUIMeta("Exclude border", "Remove the objects that touch it.")] = False
        border_axes: Annotated[
            Literal["ZYX", "YX"], GUIMeta("Border axes", "With YX, a stack's first and last planes are no border.")
        ] = "ZYX"

    class Outputs(IOModel):
        labels: Annotated[LabelsFile, IdsOf("labels")] = Template("{labels.base}_kept.tif")
        count: int

    thread_safe = repeatable = blockwise = needs_library = True

    def process_row(self, arguments: Arguments) -> Outputs:
        from bioimageflow_nb.tools.images import fill_labels, open_objects
        from bioimageflow_nb.tools.operations import filter_objects

        sizes = arguments.min_size, math.inf if arguments.max_size is None else arguments.max_size
        if sizes[0] > sizes[1]:
            raise ValueError(f"min_size {sizes[0]} is above max_size {sizes[1]}, so no object could stay.")
        labels = open_objects(arguments.labels)
        keep = partial(filter_objects, sizes=sizes, border_axes=arguments.border_axes * arguments.exclude_border)
        path, count = fill_labels(arguments.labels_output, labels, keep, labels.dtype)
        return self.Outputs(labels=path, count=count)
