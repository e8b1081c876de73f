"""Tools that find objects."""

from functools import partial
from typing import Annotated, Literal

from bioimageflow_nb.core import Arguments, Category, GUIMeta, IOModel, ProcessingTool, Template
from bioimageflow_nb.tools.fields import (
    Channel,
    ForegroundFile,
    ImageFile,
    LabelsFile,
    MaskFile,
    MinSize,
    Sigma,
    check_at_least,
)


class Threshold(ProcessingTool):
    """Mark the pixels above a threshold: `value` if it is given, or else the one that `method` finds in each image."""

    category = Category.SEGMENTATION

    class Inputs(IOModel):
        image: ImageFile
        method: Annotated[Literal["otsu", "li", "yen", "triangle", "isodata", "mean", "manual"], GUIMeta("Method")] = (
            "otsu"
        )
        value: Annotated[float | None, GUIMeta("Value", "A fixed threshold, in place of the method's.")] = None
        channel: Channel = None
        dark_objects: Annotated[
            bool, GUIMeta("Dark objects", "Mark the pixels up to the threshold instead, as for brightfield.")
        ] = False

    class Outputs(IOModel):
        mask: MaskFile = Template("{image.base}_mask.tif")
        threshold: float

    thread_safe = repeatable = blockwise = needs_library = True

    def process_row(self, arguments: Arguments) -> Outputs:
        import numpy as np

        from bioimageflow_nb.blocks import stats
        from bioimageflow_nb.sources import ThresholdSource
        from bioimageflow_nb.tools.images import open_one_channel, save

        if arguments.method == "manual" and arguments.value is None:
            raise ValueError("method='manual' needs the threshold itself. Pass value=...")
        image = open_one_channel(arguments.image, arguments.channel)
        threshold = stats.threshold(image, arguments.method) if arguments.value is None else arguments.value
        compare: np.ufunc = np.greater
        if arguments.dark_objects:
            # A constant image is its own threshold, and has no objects.
            is_blank = arguments.value is None and stats.max(image, ignore_nan=True) <= threshold
            compare = np.less if is_blank else np.less_equal
        return self.Outputs(mask=save(arguments.mask, ThresholdSource(image, threshold, compare)), threshold=threshold)


class LabelObjects(ProcessingTool):
    """Number the connected objects of a mask from 1. Each time point is labelled by itself, and `count` is the sum."""

    category = Category.SEGMENTATION

    class Inputs(IOModel):
        mask: ForegroundFile
        connectivity: Annotated[
            int | None, GUIMeta("Connectivity", "1 joins by faces only. By default corners join too.", min=1, max=3)
        ] = None
        min_size: MinSize = 0

    class Outputs(IOModel):
        labels: LabelsFile = Template("{mask.base}_labels.tif")
        count: int

    thread_safe = repeatable = blockwise = needs_library = True

    def process_row(self, arguments: Arguments) -> Outputs:
        from bioimageflow_nb.tools.images import fill_labels, open_labels
        from bioimageflow_nb.tools.operations import label_objects

        label = partial(label_objects, connectivity=arguments.connectivity, min_size=arguments.min_size)
        path, count = fill_labels(arguments.labels, open_labels(arguments.mask), label)
        return self.Outputs(labels=path, count=count)


class SplitTouching(ProcessingTool):
    """Number the objects of a mask from 1, and cut those that touch apart at their waist.

    Every pixel of the mask keeps a label. Pixels are joined through their faces, not through their corners.
    """

    category = Category.SEGMENTATION

    class Inputs(IOModel):
        mask: ForegroundFile
        min_distance: Annotated[
            int, GUIMeta("Least distance", "Between two centres, in pixels: about an object's radius.", min=1, max=100)
        ] = 10

    class Outputs(IOModel):
        labels: LabelsFile = Template("{mask.base}_split.tif")
        count: int

    thread_safe = repeatable = blockwise = needs_library = True

    def process_row(self, arguments: Arguments) -> Outputs:
        from bioimageflow_nb.tools.images import fill_labels, open_labels
        from bioimageflow_nb.tools.operations import split_touching

        check_at_least(1, min_distance=arguments.min_distance)
        split = partial(split_touching, min_distance=arguments.min_distance)
        path, count = fill_labels(arguments.labels, open_labels(arguments.mask), split)
        return self.Outputs(labels=path, count=count)


class DetectSpots(ProcessingTool):
    """Find small bright spots, whatever the background beneath them. Each becomes an object of one pixel."""

    category = Category.SPOT_DETECTION

    class Inputs(IOModel):
        image: ImageFile
        threshold: Annotated[
            float, GUIMeta("Threshold", "How many grey values a spot must rise above its surroundings.", min=0)
        ]
        sigma: Sigma = 1.5
        min_distance: Annotated[int, GUIMeta("Least distance", "Between two spots, in pixels.", min=2, max=50)] = 2
        channel: Channel = None

    class Outputs(IOModel):
        labels: LabelsFile = Template("{image.base}_spots.tif")
        count: int

    thread_safe = repeatable = blockwise = needs_library = True

    def process_row(self, arguments: Arguments) -> Outputs:
        from bioimageflow_nb.tools.images import fill_labels, open_one_channel
        from bioimageflow_nb.tools.operations import detect_spots

        check_at_least(0, threshold=arguments.threshold)
        check_at_least(2, min_distance=arguments.min_distance)
        detect = partial(
            detect_spots, sigma=arguments.sigma, threshold=arguments.threshold, min_distance=arguments.min_distance
        )
        path, count = fill_labels(arguments.labels, open_one_channel(arguments.image, arguments.channel), detect)
        return self.Outputs(labels=path, count=count)
