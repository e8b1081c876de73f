"""Tools that turn an image into an image."""

from typing import Annotated

from bioimageflow_nb.core import Arguments, Category, GUIMeta, IOModel, ProcessingTool, Template
from bioimageflow_nb.tools.fields import Channel, ImageFile, IntensityFile


class GaussianSmooth(ProcessingTool):
    """Blur an image, as float32. Channels and time points are blurred apart."""

    category = Category.IMAGE_PROCESSING

    class Inputs(IOModel):
        image: ImageFile
        sigma: Annotated[
            float | tuple[float, ...],
            GUIMeta(
                "Sigma", "The width in pixels: one number, or one for each of Z, Y and X.", min=0, max=20, step=0.1
            ),
        ]
        channel: Channel = None

    class Outputs(IOModel):
        image: IntensityFile = Template("{image.stem}_smooth.tif")

    def process_row(self, arguments: Arguments) -> Outputs:
        from bioimageflow_nb.blocks.filters import gaussian_smoothing
        from bioimageflow_nb.tools.images import fill, open_image

        image = open_image(arguments.image, arguments.channel)
        path = fill(
            arguments.image_output, image, "float32", lambda out: gaussian_smoothing(image, arguments.sigma, out)
        )
        return self.Outputs(image=path)
