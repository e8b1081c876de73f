"""Take the drift out of a movie."""

from pathlib import Path
from typing import Annotated, Any, Literal

from bioimageflow_nb.core import Arguments, Category, GUIMeta, IOModel, Template
from bioimageflow_nb.tools.fields import FileTool, IntensityFile


class RegisterFrames(FileTool):
    """Shift each time point onto the first, to a fraction of a pixel, in 2D or 3D. All channels move together.

    The result is cut to what every frame shows. Without `crop` it keeps its size, as float32 with NaN for what was out
    of view. `shifts` is a CSV file with a row for each frame. A frame that matches no earlier one, such as a blank one,
    keeps the shift of the frame before it, and counts in `doubtful_frames`.

    Each frame is compared with one reference for as long as they match well, and then a recent frame takes over. A
    frame may lie up to half the field from its reference. In `shifts`, `confidence` runs from 0 to 1, and one under 0.2
    is `doubtful`. Values between pixels are interpolated, which smooths the noise a little.
    """

    category = Category.RESTORATION

    class Inputs(IOModel):
        image: IntensityFile
        channel: Annotated[
            int | str | None, GUIMeta("Channel", "The one that shows the drift. By default, the mean of all.")
        ] = None
        reference: Annotated[
            Literal["recent", "first"], GUIMeta("Reference", "With first, every frame is compared with the first.")
        ] = "recent"
        crop: Annotated[bool, GUIMeta("Crop", "Keep only what every frame shows.")] = True

    class Outputs(IOModel):
        image: IntensityFile = Template("{image.base}_steady.tif")
        shifts: Path = Template("{image.base}_shifts.csv")
        largest_shift: float
        doubtful_frames: int

    def process_row(self, arguments: Arguments, *, task: Any = None) -> Outputs:
        import numpy as np

        from bioimageflow_nb.authoring import open_image, save, warn
        from bioimageflow_nb.tools.movies.drift import measure_drift
        from bioimageflow_nb.tools.movies.shifted import Shifted

        table = measure_drift(open_image(arguments.image, arguments.channel), arguments.reference == "first", task)
        table.to_csv(arguments.shifts, index=False)
        if doubtful := table["time"][table["doubtful"]].tolist():
            warn(
                f"{len(doubtful)} of {len(table)} frames match no earlier one, first the one at time {doubtful[0]}, "
                "and keep the shift of the frame before. Unless they or their reference are blank, try another channel."
            )
        shifts = table.filter(like="shift_").to_numpy()
        return self.Outputs(
            image=save(arguments.image_output, Shifted(open_image(arguments.image), shifts.tolist(), arguments.crop)),
            shifts=arguments.shifts,
            largest_shift=np.linalg.norm(shifts, axis=1).max(),
            doubtful_frames=table["doubtful"].sum(),
        )
