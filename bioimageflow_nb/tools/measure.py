"""Tools that turn labels into a table."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from bioimageflow_nb.core import Arguments, Category, Connectable, GUIMeta, IOModel, ProcessingTool
from bioimageflow_nb.core.ids import IdsOf
from bioimageflow_nb.core.model import fields_of
from bioimageflow_nb.tools.fields import Channel, ImageFile, LabelsFile, PixelSize

if TYPE_CHECKING:
    from bioimageflow_nb.blocks.evaluation import ContingencyTable


class MeasureObjects(ProcessingTool):
    """One row for each object, with its size, place and shape, and its intensity in `image` if that is given.

    `unit` says whether lengths, and so `area` (the volume in 3D), are in "µm" or in "px". They are in µm where the
    pixel size is known, and images that differ in that are an error. Bounding boxes are always in pixels, their ends
    excluded. A time series adds `time`, and `time_s` where its time step is known.
    """

    category = Category.MEASUREMENT
    zero_row_scalar_outputs = {"count": 0}  # noqa: RUF012
    optional_outputs = ("time", "time_s", "centroid_z", "bbox_min_z", "bbox_max_z")

    class Inputs(IOModel):
        labels: LabelsFile
        image: ImageFile | None = None
        channel: Channel = None
        pixel_size: PixelSize = None

    class Outputs(IOModel):
        time: int | None = None
        time_s: float | None = None
        label: Annotated[int, IdsOf("labels")]
        area: float
        centroid_z: float | None = None
        centroid_y: float
        centroid_x: float
        mean_intensity: float | None = None
        min_intensity: float | None = None
        max_intensity: float | None = None
        std_intensity: float | None = None
        sum_intensity: float | None = None
        major_axis_length: float
        minor_axis_length: float
        bbox_min_z: int | None = None
        bbox_min_y: int
        bbox_min_x: int
        bbox_max_z: int | None = None
        bbox_max_y: int
        bbox_max_x: int
        unit: str

    thread_safe = repeatable = blockwise = needs_library = True

    def unit_of(self, row: dict[str, Any]) -> str:
        """That of `area`. The engine refuses a table in which it differs from image to image."""
        return f"{row['unit']}{'²' if row['centroid_z'] is None else '³'}"

    def process_row(self, arguments: Arguments) -> list[Outputs]:
        from bioimageflow_nb.blocks.morphology import measurements
        from bioimageflow_nb.blocks.operation import spread_options
        from bioimageflow_nb.tools.images import (
            calibration,
            check_same_grid,
            open_objects,
            open_one_channel,
            timed_frames,
            times_of,
        )

        sources = [open_objects(arguments.labels)]
        if arguments.image is not None:
            sources.append(open_one_channel(arguments.image, arguments.channel))
            check_same_grid(dict(zip((arguments.labels, arguments.image), sources, strict=True)))
        elif arguments.channel is not None:
            raise ValueError("channel picks a channel of image, and there is no image. Pass image=... too.")
        pixel_size = calibration(*sources) if arguments.pixel_size is None else arguments.pixel_size
        unit = "px" if pixel_size is None else "µm"
        rows, times = [], times_of(*sources)
        for time, (labels, *image) in timed_frames(*sources):
            columns = measurements.measure_columns(
                labels, image[0] if image else None, pixel_size, None, spread_options()
            )
            # Naming every field spares each of very many objects the search for defaults.
            shared = dict.fromkeys(fields_of(self.Outputs).keys() - columns.keys()) | times(time) | {"unit": unit}
            rows += [
                self.Outputs(**dict(zip(columns, row, strict=True)), **shared)
                for row in zip(*(values.tolist() for values in columns.values()), strict=True)
            ]
        return rows


class AssignToParents(ProcessingTool):
    """Count the objects of `labels` in each object of `parents`, such as the spots in each nucleus.

    There is one row for each parent, also for one without children. A child belongs to the parent that holds most of
    its pixels, the lowest label winning a tie. One that overlaps none is not counted.
    """

    category = Category.MEASUREMENT
    optional_outputs = ("time", "time_s")

    class Inputs(IOModel):
        labels: Annotated[LabelsFile, GUIMeta("Children", connectable=Connectable.BY_DEFAULT)]
        parents: Annotated[LabelsFile, GUIMeta("Parents", connectable=Connectable.BY_DEFAULT)]

    class Outputs(IOModel):
        time: int | None = None
        time_s: float | None = None
        label: Annotated[int, IdsOf("parents")]
        child_count: int

    thread_safe = repeatable = blockwise = needs_library = True

    def process_row(self, arguments: Arguments) -> list[Outputs]:
        return [
            self.Outputs(**times, label=label, child_count=count)
            for times, table in _overlaps(arguments.labels, arguments.parents)
            for label, count in zip(table.labels_b.tolist(), _count_children(table), strict=True)
            if label
        ]


class CompareToTruth(ProcessingTool):
    """Score labels against the true ones. A time series gets one row for each time point.

    Objects match one to one where their intersection over union is at least `iou_threshold`.
    `mean_segmentation_accuracy` is the mean of `segmentation_accuracy` over the thresholds 0.5, 0.55, ..., 0.95.
    """

    category = Category.MEASUREMENT
    optional_outputs = ("time", "time_s")

    class Inputs(IOModel):
        labels: LabelsFile
        truth: Annotated[LabelsFile, GUIMeta("Truth", connectable=Connectable.BY_DEFAULT)]
        iou_threshold: Annotated[
            float, GUIMeta("Least overlap", "The intersection over union of a match.", min=0.05, max=1, step=0.05)
        ] = 0.5

    class Outputs(IOModel):
        time: int | None = None
        time_s: float | None = None
        precision: float
        recall: float
        f1: float
        segmentation_accuracy: float
        mean_segmentation_accuracy: float
        true_positives: int
        false_positives: int
        false_negatives: int
        dice: float
        vi_split: float
        vi_merge: float
        adapted_rand_error: float

    thread_safe = repeatable = blockwise = needs_library = True

    def process_row(self, arguments: Arguments) -> list[Outputs]:
        from bioimageflow_nb.blocks import evaluation

        return [
            self.Outputs(
                **times,
                **evaluation.matching_scores(table, threshold=arguments.iou_threshold),
                mean_segmentation_accuracy=evaluation.mean_segmentation_accuracy_scores(table),
                dice=evaluation.dice_scores(table),
                **dict(zip(("vi_split", "vi_merge"), evaluation.vi_scores(table), strict=True)),
                adapted_rand_error=evaluation.rand_scores(table)[0],
            )
            for times, table in _overlaps(arguments.labels, arguments.truth)
        ]


def _overlaps(first: Path, second: Path) -> Iterator[tuple[dict[str, Any], "ContingencyTable"]]:
    """For each time point, its columns, and how many pixels each label of one file shares with each of another."""
    from bioimageflow_nb.blocks.evaluation import contingency_table
    from bioimageflow_nb.tools.images import check_same_grid, open_objects, timed_frames, times_of

    sources = {path: open_objects(path) for path in (first, second)}
    check_same_grid(sources)
    both = sources[first], sources[second]
    times = times_of(*both)
    return ((times(time), contingency_table(*pair)) for time, pair in timed_frames(*both))


def _count_children(table: "ContingencyTable") -> list[int]:
    import numpy as np

    shared = (table.labels_a != 0)[table.rows] & (table.labels_b != 0)[table.columns]
    children, parents, sizes = table.rows[shared], table.columns[shared], table.counts[shared]
    order = np.lexsort((parents, -sizes, children))
    _, best = np.unique(children[order], return_index=True)
    return np.bincount(parents[order][best], minlength=len(table.labels_b)).tolist()
