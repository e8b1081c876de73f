"""Tools that store an image, a part of it or several of them, in another form."""

from pathlib import Path
from typing import Annotated, Literal

from bioimageflow_nb.authoring import AnyImage, ImageSource
from bioimageflow_nb.core import Arguments, Category, Connectable, GUIMeta, IOModel, PathPicker, Range, Template
from bioimageflow_nb.core.text.names import safe_file_name
from bioimageflow_nb.tools.fields import FileTool, ImageFile, IntensityFile, LabelsFile, PixelSize, built_in


class ReadImage(FileTool):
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
        image: AnyImage = Template("{image.base}.tif")

    def process_row(self, arguments: Arguments) -> Outputs:
        from bioimageflow_nb.authoring import open_stated, save

        dataset = None if arguments.dataset is None else str(arguments.dataset)
        image = open_stated(
            arguments.image, dataset, arguments.axes, arguments.pixel_size, arguments.channel_names, arguments.time_step
        )
        return self.Outputs(image=save(arguments.image_output, image))


class ExtractChannel(FileTool):
    """Store one channel as an image of its own, with its values unchanged."""

    category = Category.CONVERSION

    class Inputs(IOModel):
        image: ImageFile
        channel: Annotated[int | str, GUIMeta("Channel", "Its number from 0, or its name.")]

    class Outputs(IOModel):
        image: AnyImage = Template("{image.base}_{channel}.tif")

    def process_row(self, arguments: Arguments) -> Outputs:
        from bioimageflow_nb.authoring import open_image, save

        return self.Outputs(image=save(arguments.image_output, open_image(arguments.image, arguments.channel)))


@built_in(Category.CONVERSION, per="series")
def StackImages(
    images: Annotated[list[ImageSource], GUIMeta("Images", connectable=Connectable.BY_DEFAULT)],
    axis: Annotated[Literal["C", "Z", "T"], GUIMeta("Axis", "What the files are: channels, planes or time points.")],
    names: Annotated[list[str] | None, GUIMeta("Channel names")] = None,
) -> Annotated[AnyImage, Template("{row_index}_stack.tif")]:
    """Make one image of a file for each channel, plane or time point, in the order of the list."""
    from bioimageflow_nb.tools.converting.stacking import Stacked

    return Stacked(images, axis, names)


class SaveOmeZarr(FileTool):
    """Store an image, and its labels if they are given, as one OME-Zarr 0.5 with a pyramid for viewers.

    Coarser levels of the image are means. Those of the labels are samples, so they hold no id that is not an object's.
    With `path`, each is also copied to that folder or bucket, where it replaces only a copy that this tool made.

    Each level halves the one before. Z is halved only once its voxels are less than twice as long as the others.
    """

    category = Category.CONVERSION
    _destinations = ("path",)

    class Inputs(IOModel):
        image: IntensityFile
        labels: LabelsFile | None = None
        labels_name: Annotated[str, GUIMeta("Name of the labels", "What a viewer calls them.")] = "objects"
        levels: Annotated[
            int | None, Range(1), GUIMeta("Levels", "By default, enough for the last to fit in 256 pixels.", max=12)
        ] = None
        path: Annotated[
            Path | None,
            GUIMeta("Copy to", "A folder, or an s3:// URL.", Connectable.NEVER, path_picker=PathPicker.FOLDER),
        ] = None

    class Outputs(IOModel):
        path: Path = Template("{image.base}.zarr")

    def process_row(self, arguments: Arguments) -> Outputs:
        from bioimageflow_nb.authoring import calibration, check_same_grid, open_image, open_mask
        from bioimageflow_nb.tools.converting.pyramids import write_ome_zarr
        from bioimageflow_nb.tools.delivery import ZarrDelivery

        name = arguments.labels_name
        if name != safe_file_name(name) or name == "zarr.json" or name.startswith((".", "__")):
            raise ValueError(f"labels_name becomes the name of a folder, which {name!r} cannot be. Use a plain word.")
        stored, folder = arguments.path_output, arguments.path
        inputs = [str(each) for each in (arguments.image, arguments.labels) if each is not None]
        delivery = None if folder is None else ZarrDelivery(folder, stored.name, inputs)
        image, labels = open_image(arguments.image), {}
        if arguments.labels is not None:
            labels[name] = open_mask(arguments.labels)
            check_same_grid({arguments.image: image, arguments.labels: labels[name]})
        image.pixel_size = calibration(image, *labels.values()) or image.pixel_size
        write_ome_zarr(stored, image, labels, arguments.levels)
        if delivery:
            delivery.copy(stored)
        return self.Outputs(path=stored)
