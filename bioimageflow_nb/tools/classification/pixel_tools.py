"""Teach a classifier with a few strokes of the brush, and apply it to every pixel."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from bioimageflow_nb.authoring import Channel, ImageSource, Output
from bioimageflow_nb.core import Arguments, Category, GUIMeta, IOModel, Range, Template
from bioimageflow_nb.tools.fields import PIN, FileTool, ImageFile, built_in


class _Cancelled(Exception):
    pass


@dataclass(frozen=True)
class _OpenedOnUse(Sequence[Any]):
    """Many images take the memory and the file handles of one."""

    open: Callable[[Path], Any]
    paths: Sequence[Path | None]

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: Any) -> Any:
        return (path := self.paths[index]) and self.open(path)


class TrainPixelClassifier(FileTool):
    """Learn to tell classes of pixels apart, with a random forest, from images on which a few of each are painted.

    `images` and `scribbles` are columns of `GroupRows`. Scribbles have the shape of their image, without channels.
    They hold 0 where nothing is painted, and elsewhere the number of a class. With `normalize`, each channel of each
    image and time point is first brought to one brightness. Turn that off if the classes differ only in how bright
    whole images are. The `model` is a file that runs no code when it is opened.
    """

    category = Category.SEGMENTATION

    class Inputs(IOModel):
        images: Annotated[list[ImageFile], GUIMeta("Images", "A column of GroupRows.", connectable=PIN)]
        scribbles: Annotated[list[Path | None], GUIMeta("Scribbles", "A column of GroupRows.", connectable=PIN)]
        class_names: Annotated[list[str] | None, GUIMeta("Class names", "For the classes 1, 2 and so on.")] = None
        channel: Channel = None
        scales: Annotated[
            tuple[float, ...] | None, GUIMeta("Scales", "In pixels. By default 0.7 to 12, or to 6 in a stack.")
        ] = None
        normalize: Annotated[bool, GUIMeta("Normalize", "Bring each image to one brightness.")] = True
        seed: Annotated[int, Range(0, 2**32 - 1), GUIMeta("Seed", "Another one gives a slightly different model.")] = 0

    class Outputs(IOModel):
        model: Path = Template("pixel_classifier.npz")

    def process_row(self, arguments: Arguments, *, task: Any = None) -> Outputs | None:
        from bioimageflow_nb.authoring import open_mask, open_stated
        from bioimageflow_nb.tools.classification.pixels import PixelClassifier

        def report(title: str, done: int, total: int) -> None:
            if task is not None:
                task.update(title, current=done, maximum=total)
                if task.cancel_requested:
                    raise _Cancelled

        try:
            model = PixelClassifier.train(
                _OpenedOnUse(open_stated, arguments.images),
                _OpenedOnUse(open_mask, arguments.scribbles),
                class_names=arguments.class_names,
                channel=arguments.channel,
                scales=arguments.scales,
                normalize=arguments.normalize,
                seed=arguments.seed,
                report=report,
            )
        except _Cancelled:
            return None
        model.save(arguments.model)
        return self.Outputs(model=arguments.model)


@built_in(Category.SEGMENTATION, per="frame")
def ClassifyPixels(
    image: ImageSource,
    model: Annotated[Path, GUIMeta("Model", "From TrainPixelClassifier.", connectable=PIN)],
    output: Output,
    channel: Channel = None,
) -> Annotated[ImageSource, Template("{image.base}_probabilities.tif")]:
    """How likely each pixel is to belong to each class, from 0 to 1, with a channel for each painted class in order.

    It looks at the channel that the model was trained on, unless `channel` says where that is in these images. Pixels
    may be up to twice as large or as small as those it was trained on. For a mask, follow it with
    `Threshold()(image=..., channel="nucleus", value=0.5)`.
    """
    from bioimageflow_nb.authoring import fill
    from bioimageflow_nb.tools.classification.pixels import PixelClassifier

    found = PixelClassifier.load(model).probabilities(image, channel=channel)
    return fill(output("float32", found), found, voxels_read_for_each=1)
