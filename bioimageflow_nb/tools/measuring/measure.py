"""The size, place, shape and intensity of each object."""

from typing import Annotated, Any

from bioimageflow_nb.authoring import Channel
from bioimageflow_nb.core import Arguments, Category, IdsOf, IOModel
from bioimageflow_nb.tools.fields import FileTool, ImageFile, LabelsFile, PixelSize


class MeasureObjects(FileTool):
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

    def unit_of(self, row: dict[str, Any]) -> str:
        """That of `area`. The engine refuses a table in which it differs from image to image."""
        return f"{row['unit']}{'²' if row['centroid_z'] is None else '³'}"

    def process_row(self, arguments: Arguments) -> list[Outputs]:
        from bioimageflow_nb.authoring import (
            calibration,
            check_same_grid,
            open_image,
            open_labels,
            spread_options,
            timed_frames,
            times_of,
        )
        from bioimageflow_nb.blocks.morphology import measurements

        sources = [open_labels(arguments.labels)]
        if arguments.image is not None:
            sources.append(open_image(arguments.image, arguments.channel, grey=True))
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
            shared = dict.fromkeys(self.Outputs.__annotations__.keys() - columns.keys()) | times(time) | {"unit": unit}
            rows += [
                self.Outputs(**dict(zip(columns, row, strict=True)), **shared)
                for row in zip(*(values.tolist() for values in columns.values()), strict=True)
            ]
        return rows
