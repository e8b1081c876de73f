"""Tools that turn labels into a table."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from bioimageflow_nb.core import Arguments, Category, GUIMeta, IOModel, ProcessingTool
from bioimageflow_nb.tools.fields import Channel, ImageFile, LabelsFile

if TYPE_CHECKING:
    from bioimageflow_nb.sources import Source


class MeasureObjects(ProcessingTool):
    """One row for each object, with its size, place and shape, and its intensity in `image` if that is given.

    `unit` says whether lengths, and so `area` (the volume in 3D), are in "µm" or in "px". They are in µm where the
    pixel size is known. Bounding boxes are always in pixels, their ends excluded. A time series adds `time`.
    """

    category = Category.MEASUREMENT
    zero_row_scalar_outputs = {"count": 0}  # noqa: RUF012
    optional_outputs = ("time", "centroid_z", "bbox_min_z", "bbox_max_z")

    class Inputs(IOModel):
        labels: LabelsFile
        image: ImageFile | None = None
        channel: Channel = None
        pixel_size: Annotated[
            float | tuple[float, ...] | None,
            GUIMeta("Pixel size", "In µm, in place of the file's: one number, or one for each of Z, Y and X."),
        ] = None

    class Outputs(IOModel):
        time: int | None = None
        label: int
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

    def process_row(self, arguments: Arguments) -> list[Outputs]:
        from bioimageflow_nb.blocks.morphology import measure
        from bioimageflow_nb.tools.images import frames, open_one_channel

        labels = open_one_channel(arguments.labels)
        image = None if arguments.image is None else open_one_channel(arguments.image, arguments.channel)
        if image is not None:
            check_same_shape({arguments.labels: labels, arguments.image: image})
        pixel_size = arguments.pixel_size or calibration(labels, image)
        unit = "px" if pixel_size is None else "µm"
        rows = []
        for time, frame in enumerate(frames(labels)):
            table = measure(frame, None if image is None else frames(image)[time], pixel_size)
            shared = {"unit": unit, "time": time if "T" in (labels.axes or "") else None}
            columns = {name: values.tolist() for name, values in table.items()}
            rows += [
                self.Outputs(**dict(zip(columns, row, strict=True)), **shared)
                for row in zip(*columns.values(), strict=True)
            ]
        return rows


def check_same_shape(images: dict[Path, "Source"]) -> None:
    if len({source.shape for source in images.values()}) > 1:
        shapes = " and ".join(f"{path} has {source.shape} ({source.axes})" for path, source in images.items())
        raise ValueError(f"These images must have one shape, but {shapes}. Check that the rows pair the right files.")


def calibration(*sources: "Source | None") -> dict[str, float] | None:
    """The first pixel size that is known along every axis in space."""
    for source in sources:
        if source is not None and source.pixel_size and set(source.axes or "") & set("ZYX") <= source.pixel_size.keys():
            return source.pixel_size
    return None
