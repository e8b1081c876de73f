"""Tools that store an image, or a part of it, in another form."""

from pathlib import Path
from typing import Annotated

from bioimageflow_nb.core import (
    Arguments,
    Category,
    Connectable,
    GUIMeta,
    IOModel,
    PathPicker,
    ProcessingTool,
    Template,
)
from bioimageflow_nb.core.names import safe_file_name
from bioimageflow_nb.tools.fields import AnyImageFile, ImageFile, IntensityFile, LabelsFile, PixelSize, check_at_least


class ReadImage(ProcessingTool):
    """Copy one dataset out of a file that holds several, or state what a file does not say about its image.

    What is stated replaces what the file says, and holds for every step downstream.
    """

    category = Category.CONVERSION

    class Inputs(IOModel):
        image: ImageFile
        dataset: Annotated[
            str | int | None, GUIMeta("Dataset", "Its name in an HDF5 file or zarr group. In other files, its number.")
        ] = None
        axes: Annotated[str | None, GUIMeta("Axes", "One of TCZYXS for each axis of the file, such as CZYX.")] = None
        pixel_size: PixelSize = None
        channel_names: Annotated[list[str] | None, GUIMeta("Channel names")] = None
        time_step: Annotated[float | None, GUIMeta("Time step", "Seconds from one frame to the next.")] = None

    class Outputs(IOModel):
        image: AnyImageFile = Template("{image.base}.tif")

    thread_safe = repeatable = blockwise = needs_library = True

    def process_row(self, arguments: Arguments) -> Outputs:
        from bioimageflow_nb.blocks.morphology import space
        from bioimageflow_nb.sources.metadata import ImageInfo, channel_axis
        from bioimageflow_nb.tools.images import named_axes, open_array, save, tidy

        source = open_array(arguments.image, None if arguments.dataset is None else str(arguments.dataset))
        if arguments.axes is not None:
            if not set("YX") <= set(arguments.axes) <= set("TCZYXS"):
                raise ValueError(f"axes must have Y and X, and may add T, C, Z and S; got {arguments.axes!r}.")
            if channel_axis(source.axes) != channel_axis(arguments.axes):
                source.channel_names = source.channel_colors = None
            source.axes = ImageInfo(arguments.axes).checked(source.shape).axes
        if arguments.channel_names is not None:
            axes = named_axes(source, arguments.image)
            stated = ImageInfo(axes, channel_names=tuple(arguments.channel_names))
            source.channel_names = stated.checked(source.shape).channel_names
        image = tidy(source, arguments.image)
        if arguments.pixel_size is not None:
            grid = space.Space(image)
            image.pixel_size = dict(zip(grid.names, grid.lengths(arguments.pixel_size, "pixel_size"), strict=True))
        if arguments.time_step is not None:
            stated = ImageInfo(source.axes, time_step=arguments.time_step)
            image.time_step = stated.checked(source.shape).time_step
        return self.Outputs(image=save(arguments.image_output, image))


class ExtractChannel(ProcessingTool):
    """Store one channel as an image of its own, with its values unchanged."""

    category = Category.CONVERSION

    class Inputs(IOModel):
        image: ImageFile
        channel: Annotated[int | str, GUIMeta("Channel", "Its number from 0, or its name.")]

    class Outputs(IOModel):
        image: AnyImageFile = Template("{image.base}_{channel}.tif")

    thread_safe = repeatable = blockwise = needs_library = True

    def process_row(self, arguments: Arguments) -> Outputs:
        from bioimageflow_nb.tools.images import open_image, save

        return self.Outputs(image=save(arguments.image_output, open_image(arguments.image, arguments.channel)))


class SaveOmeZarr(ProcessingTool):
    """Store an image, and its labels if they are given, as one OME-Zarr 0.5 with a pyramid for viewers.

    Coarser levels of the image are means. Those of the labels are samples, so they hold no id that is not an object's.
    With `path`, each is also copied to that folder or bucket, where it replaces only a copy that this tool made.
    """

    category = Category.CONVERSION
    _destinations = ("path",)

    class Inputs(IOModel):
        image: IntensityFile
        labels: LabelsFile | None = None
        labels_name: Annotated[str, GUIMeta("Name of the labels", "What a viewer calls them.")] = "objects"
        levels: Annotated[
            int | None, GUIMeta("Levels", "By default, enough for the last to fit in 256 pixels.", min=1, max=12)
        ] = None
        path: Annotated[
            Path | None,
            GUIMeta("Copy to", "A folder, or an s3:// URL.", Connectable.NEVER, path_picker=PathPicker.FOLDER),
        ] = None

    class Outputs(IOModel):
        path: Path = Template("{image.base}.zarr")

    thread_safe = repeatable = blockwise = needs_library = True

    def process_row(self, arguments: Arguments) -> Outputs:
        from bioimageflow_nb.tools.delivery import ZarrDelivery
        from bioimageflow_nb.tools.images import calibration, check_same_grid, open_image, open_labels
        from bioimageflow_nb.tools.pyramids import write_ome_zarr

        name = arguments.labels_name
        if name != safe_file_name(name) or name == "zarr.json" or name.startswith((".", "__")):
            raise ValueError(f"labels_name becomes the name of a folder, which {name!r} cannot be. Use a plain word.")
        if arguments.levels is not None:
            check_at_least(1, levels=arguments.levels)
        stored, folder = arguments.path_output, arguments.path
        inputs = [str(each) for each in (arguments.image, arguments.labels) if each is not None]
        delivery = None if folder is None else ZarrDelivery(folder, stored.name, inputs)
        image, labels = open_image(arguments.image), {}
        if arguments.labels is not None:
            labels[name] = open_labels(arguments.labels)
            check_same_grid({arguments.image: image, arguments.labels: labels[name]})
        image.pixel_size = calibration(image, *labels.values()) or image.pixel_size
        write_ome_zarr(stored, image, labels, arguments.levels)
        if delivery:
            delivery.copy(stored)
        return self.Outputs(path=stored)
