"""The size, place, shape and intensity of each object."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

from bioimageflow_nb.authoring import Channel, Length
from bioimageflow_nb.core import Arguments, Category, GUIMeta, IdsOf, IOModel, Range
from bioimageflow_nb.tools.fields import FileTool, ImageFile, LabelsFile, PixelSize, in_pixels

if TYPE_CHECKING:
    import pandas as pd

    from bioimageflow_nb.sources import Source
    from bioimageflow_nb.tools.measuring.features.objects import Columns

Family = Literal["shape", "intensity", "texture", "radial", "colocalisation", "neighbours"]
_CHANNELS_NEEDED = {"shape": 0, "intensity": 1, "texture": 1, "radial": 1, "colocalisation": 2, "neighbours": 0}


class MeasureObjects(FileTool):
    """One row for each object, with its size, place and shape, and its intensity in `image` if that is given.

    `unit` says whether lengths, and so `area` (the volume in 3D), are in "µm" or in "px". They are in µm where the
    pixel size is known, and images that differ in that are an error. Bounding boxes are always in pixels, their ends
    excluded. A time series adds `time`, and `time_s` where its time step is known.

    `features` adds the columns of some families, or with "all" of each that the image allows. It measures every
    channel unless `channel` picks one, and with several, each column ends in its channel's name.
    """

    category = Category.MEASUREMENT
    zero_row_scalar_outputs = {"count": 0}  # noqa: RUF012
    optional_outputs = ("time", "time_s", "centroid_z", "bbox_min_z", "bbox_max_z")
    open_output, opened_by = "other_columns", "features"

    class Inputs(IOModel):
        labels: LabelsFile
        image: ImageFile | None = None
        channel: Channel = None
        pixel_size: PixelSize = None
        features: Annotated[
            Literal["all"] | Family | list[Family] | None, GUIMeta("Features", "all, a family, or a list of families.")
        ] = None
        texture_distance: Annotated[
            Length, Range(1), GUIMeta("Texture distance", "How far apart compared pixels lie: in pixels or as 2 µm.")
        ] = 3
        texture_range: Annotated[
            tuple[float, float] | None, GUIMeta("Texture range", "The values of the lowest and the highest grey level.")
        ] = None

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
        other_columns: dict[str, Any] | None = None

    def unit_of(self, row: dict[str, Any]) -> str:
        """That of `area`. The engine refuses a table in which it differs from image to image."""
        return f"{row['unit']}{'²' if row['centroid_z'] is None else '³'}"

    def process_row(self, arguments: Arguments) -> "pd.DataFrame":
        import numpy as np
        import pandas as pd

        from bioimageflow_nb.authoring import calibration, timed_frames, times_of

        sources = _open(arguments)
        pixel_size = calibration(*sources) if arguments.pixel_size is None else arguments.pixel_size
        frames, times = [], times_of(*sources)
        for time, frame in timed_frames(*sources):
            columns = _measure(arguments, pixel_size, *frame)
            when = {name: value for name, value in times(time).items() if value is not None}
            frames.append(columns | {name: np.full(len(columns["label"]), value) for name, value in when.items()})
        columns = {name: np.concatenate([each[name] for each in frames]) for name in frames[0]}
        return pd.DataFrame({**columns, "unit": "px" if pixel_size is None else "µm"})


def _open(arguments: Arguments) -> list["Source"]:
    """The labels, and the image if there is one."""
    from bioimageflow_nb.authoring import check_same_grid, open_image, open_labels

    sources = [open_labels(arguments.labels)]
    if arguments.image is not None:
        sources.append(open_image(arguments.image, arguments.channel, grey=not arguments.features))
        check_same_grid(dict(zip((arguments.labels, arguments.image), sources, strict=True)))
    elif arguments.channel is not None:
        raise ValueError("channel picks a channel of image, and there is no image. Pass image=... too.")
    return sources


def _measure(arguments: Arguments, pixel_size: Any, labels: "Source", image: "Source | None" = None) -> "Columns":
    from bioimageflow_nb.authoring import spread_options
    from bioimageflow_nb.blocks.morphology import channels, measurements, space

    if not arguments.features:
        return measurements.measure_columns(labels, image, pixel_size, None, spread_options())
    from bioimageflow_nb.tools.measuring.features.table import Request, measure_features

    by_suffix = channels.split_channels(image, labels.shape, None)
    families = _families(arguments.features, len(by_suffix))
    spacing = space.Space(labels).lengths(1 if pixel_size is None else pixel_size, "pixel_size")
    distance = in_pixels(arguments.texture_distance, None if pixel_size is None else spacing[-1], "texture_distance")
    request = Request(families, spacing, distance, arguments.texture_range)
    return measure_features(labels, by_suffix, request, spread_options())


def _families(features: str | list[str], channels: int) -> list[str]:
    if features == "all":
        return [family for family, needed in _CHANNELS_NEEDED.items() if needed <= channels]
    families = [features] if isinstance(features, str) else features
    for family in (family for family in families if _CHANNELS_NEEDED[family] > channels):
        if not channels:
            raise ValueError(f"The features '{family}' are those of an image, and there is none. Pass image=... too.")
        raise ValueError(
            f"The features '{family}' compare channels, and the image has one. Leave channel= out, or, where each "
            "channel is a file, join them with StackImages."
        )
    return families
