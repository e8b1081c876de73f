"""Tools that turn an image into an image."""

from typing import Annotated, Literal

from bioimageflow_nb.core import Arguments, Category, GUIMeta, IOModel, ProcessingTool, Template
from bioimageflow_nb.tools.fields import AnyImageFile, Channel, ImageFile, IntensityFile, Sigma, check_at_least


class GaussianSmooth(ProcessingTool):
    """Blur an image, as float32. Channels and time points are blurred apart."""

    category = Category.IMAGE_PROCESSING

    class Inputs(IOModel):
        image: ImageFile
        sigma: Sigma
        channel: Channel = None

    class Outputs(IOModel):
        image: IntensityFile = Template("{image.base}_smooth.tif")

    thread_safe = repeatable = blockwise = needs_library = True

    def process_row(self, arguments: Arguments) -> Outputs:
        from bioimageflow_nb.tools.images import fill, open_image
        from bioimageflow_nb.tools.operations import smooth

        image = open_image(arguments.image, arguments.channel)
        path = fill(arguments.image_output, image, "float32", lambda out: smooth(image, arguments.sigma, out))
        return self.Outputs(image=path)


class SubtractBackground(ProcessingTool):
    """Even out the background of each plane, as float32. What a disc of `radius` fits into is taken for background.

    This is the white top-hat. It is for bright objects on a dark background. NaN stays NaN, and does not spread.
    """

    category = Category.IMAGE_PROCESSING

    class Inputs(IOModel):
        image: ImageFile
        radius: Annotated[
            float, GUIMeta("Radius", "In pixels, above that of the largest object.", min=1, max=200, step=1)
        ] = 25.0
        channel: Channel = None

    class Outputs(IOModel):
        image: IntensityFile = Template("{image.base}_flat.tif")

    thread_safe = repeatable = blockwise = needs_library = True

    def process_row(self, arguments: Arguments) -> Outputs:
        from bioimageflow_nb.tools.images import fill, open_image
        from bioimageflow_nb.tools.operations import subtract_background

        check_at_least(1, radius=arguments.radius)
        image = open_image(arguments.image, arguments.channel)
        path = fill(
            arguments.image_output, image, "float32", lambda out: subtract_background(image, arguments.radius, out)
        )
        return self.Outputs(image=path)


class Project(ProcessingTool):
    """Flatten a stack along Z, or a series along time. The mean is float32, and the others keep the image's type."""

    category = Category.IMAGE_PROCESSING

    class Inputs(IOModel):
        image: ImageFile
        method: Annotated[Literal["max", "mean", "min"], GUIMeta("Method")] = "max"
        axis: Annotated[Literal["Z", "T"], GUIMeta("Axis")] = "Z"
        channel: Channel = None

    class Outputs(IOModel):
        image: AnyImageFile = Template("{image.base}_{method}.tif")

    thread_safe = repeatable = blockwise = needs_library = True

    def process_row(self, arguments: Arguments) -> Outputs:
        from bioimageflow_nb.tools.images import fill, open_image
        from bioimageflow_nb.tools.lazy import Arranged, Projected

        image, axis = open_image(arguments.image, arguments.channel), arguments.axis
        if axis not in (axes := image.axes or ""):
            if other := set(axes) & set("TZ"):
                raise ValueError(f"{arguments.image} has the axes {axes}, and no {axis}. Pass axis={other.pop()!r}.")
            image = Arranged(image, axis + axes)  # A stack of one plane.
        flat = Projected(image, axis, arguments.method)
        return self.Outputs(image=fill(arguments.image_output, flat, flat.dtype, flat.copy_to, may_shard=False))
