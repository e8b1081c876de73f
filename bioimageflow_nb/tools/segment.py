"""Tools that find objects."""

from typing import TYPE_CHECKING, Annotated, Literal

from bioimageflow_nb.core import Arguments, Category, GUIMeta, IOModel, ProcessingTool, Template
from bioimageflow_nb.tools.fields import Channel, ForegroundFile, ImageFile, LabelsFile, MaskFile

if TYPE_CHECKING:
    from bioimageflow_nb.sources import Source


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

    class Outputs(IOModel):
        mask: MaskFile = Template("{image.stem}_mask.tif")
        threshold: float

    def process_row(self, arguments: Arguments) -> Outputs:
        from bioimageflow_nb.blocks import stats
        from bioimageflow_nb.sources import ThresholdSource
        from bioimageflow_nb.tools.images import open_one_channel, save

        if arguments.method == "manual" and arguments.value is None:
            raise ValueError("method='manual' needs the threshold itself. Pass value=...")
        image = open_one_channel(arguments.image, arguments.channel)
        threshold = stats.threshold(image, arguments.method) if arguments.value is None else arguments.value
        return self.Outputs(mask=save(arguments.mask, ThresholdSource(image, threshold)), threshold=threshold)


class LabelObjects(ProcessingTool):
    """Number the connected objects of a mask from 1. Each time point is labelled by itself, and `count` is the sum."""

    category = Category.SEGMENTATION

    class Inputs(IOModel):
        mask: ForegroundFile
        connectivity: Annotated[
            int | None, GUIMeta("Connectivity", "1 joins by faces only. By default corners join too.", min=1, max=3)
        ] = None
        min_size: Annotated[int, GUIMeta("Smallest size", "Objects with fewer pixels are removed.", min=0)] = 0

    class Outputs(IOModel):
        labels: LabelsFile = Template("{mask.stem}_labels.tif")
        count: int

    def process_row(self, arguments: Arguments) -> Outputs:
        from bioimageflow_nb.tools.images import fill, frames, open_one_channel

        mask, counts = open_one_channel(arguments.mask), []

        def write(labels: "Source") -> None:
            for frame, target in zip(frames(mask), frames(labels), strict=True):
                counts.append(_label(frame, target, arguments.connectivity, arguments.min_size))

        return self.Outputs(labels=fill(arguments.labels, mask, "uint32", write), count=sum(counts))


def _label(mask: "Source", target: "Source", connectivity: int | None, min_size: int) -> int:
    from bioimageflow_nb.blocks import segmentation, stats
    from bioimageflow_nb.blocks.common import temporary_array

    if min_size <= 1:
        segmentation.label(mask, target, connectivity=connectivity)
    else:
        with temporary_array(mask.shape, "uint32", target.chunks or mask.shape, {}) as unfiltered:
            segmentation.label(mask, unfiltered, connectivity=connectivity)
            segmentation.size_filter(unfiltered, target, min_size=min_size)
    return int(stats.max(target))
