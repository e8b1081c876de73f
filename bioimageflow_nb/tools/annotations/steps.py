"""The steps by which hand work enters a workflow. An edit runs its own image again, and no other."""

import os
from pathlib import Path
from typing import Annotated, Any

from bioimageflow_nb.core import Arguments, Category, GUIMeta, ImageSpec, IOModel, Semantic, Template
from bioimageflow_nb.tools.fields import FileTool, ImageFile, LabelsFile

# Text and no Path, since a folder that is an input counts with all that it holds, for every row.
_Folder = Annotated[str, GUIMeta("Folder", "The one that the Annotator was given.")]
_NewLabels = Annotated[Path, ImageSpec({Semantic.LABEL})]
_NAMED_EDITS = 3


class _HandWorkTool(FileTool):
    category = Category.SEGMENTATION

    def __call__(self, /, *arguments: Any, **inputs: Any) -> Any:
        if isinstance(inputs.get("folder"), os.PathLike):
            inputs["folder"] = os.fspath(inputs["folder"])
        return super().__call__(*arguments, **inputs)


class Scribbles(_HandWorkTool):
    """What was painted on each image in the `Annotator`: 1 for the first class, 2 for the next, and 0 elsewhere.

    `strokes` counts the strokes, and is 0 for an image that was not painted.
    """

    class Inputs(IOModel):
        image: ImageFile
        folder: _Folder

    class Outputs(IOModel):
        scribbles: _NewLabels = Template("{image.base}_scribbles.tif")
        strokes: int

    def process_row(self, arguments: Arguments) -> Outputs:
        from bioimageflow_nb.authoring import save
        from bioimageflow_nb.tools.annotations.drawings import ScribbleImage
        from bioimageflow_nb.tools.annotations.hand_work import HandWork

        work = HandWork(arguments.image, arguments.folder)
        strokes = work.read("scribbles")
        return self.Outputs(
            scribbles=save(arguments.scribbles, ScribbleImage.on(work.source, strokes)), strokes=len(strokes)
        )


class Regions(_HandWorkTool):
    """The regions that were drawn on each image in the `Annotator`, as labels in the order of their drawing.

    A region holds the pixels whose centres it encloses, unless a later one does. `count` is the number of regions.
    """

    class Inputs(IOModel):
        image: ImageFile
        folder: _Folder
        of_class: Annotated[str | None, GUIMeta("Class", "Only the regions of this class.")] = None
        all_planes: Annotated[
            bool, GUIMeta("All planes", "Repeat each region on every plane and at every time point.")
        ] = False

    class Outputs(IOModel):
        labels: _NewLabels = Template("{image.base}_regions.tif")
        count: int

    def process_row(self, arguments: Arguments) -> Outputs:
        from bioimageflow_nb.authoring import save
        from bioimageflow_nb.core.text.suggest import suggest
        from bioimageflow_nb.tools.annotations import drawings, files
        from bioimageflow_nb.tools.annotations.hand_work import HandWork

        work, name = HandWork(arguments.image, arguments.folder), arguments.of_class
        regions = [each for each in work.read("regions") if name in (None, drawings.class_of(each))]
        if name is not None and not regions and name not in (known := files.classes_in(work.folder)):
            raise ValueError(f"{work.folder} has no class {name!r}. {suggest(name, known, 'classes')}")
        drawing = (drawings.RegionColumns if arguments.all_planes else drawings.RegionImage).on(work.source, regions)
        return self.Outputs(labels=save(arguments.labels, drawing), count=len(regions))


class CorrectLabels(_HandWorkTool):
    """Apply the corrections that were made in the `Annotator` to the labels of `image`.

    A correction holds as long as the objects that it met keep their outlines, whatever their ids. Otherwise the row
    fails. Objects keep their ids, merged ones take the lowest, and new ones follow the highest. `count` is the number
    of objects, and `corrections` that of the edits.
    """

    class Inputs(IOModel):
        labels: LabelsFile
        image: ImageFile
        folder: _Folder

    class Outputs(IOModel):
        labels: _NewLabels = Template("{labels.base}_corrected.tif")
        count: int
        corrections: int

    def process_row(self, arguments: Arguments) -> Outputs:
        from bioimageflow_nb.authoring import check_same_grid, open_labels, save, timed_frames
        from bioimageflow_nb.blocks import stats
        from bioimageflow_nb.tools.annotations.corrections import Corrected, describe
        from bioimageflow_nb.tools.annotations.hand_work import HandWork

        work, labels = HandWork(arguments.image, arguments.folder), open_labels(arguments.labels)
        check_same_grid({arguments.labels: labels, arguments.image: work.source})
        lowest, highest = map(int, stats.min_and_max(labels))
        if lowest < 0:
            raise ValueError(
                f"{arguments.labels} holds the label {lowest}. Labels must be positive, with 0 around them."
            )
        corrected = Corrected(labels, highest + 1, edits := work.read("corrections"))
        if outdated := corrected.outdated:
            raise ValueError(
                f"The objects of {work.name} have changed under {len(outdated)} of its {len(edits)} corrections "
                f"({'; '.join(map(describe, outdated[:_NAMED_EDITS]))}). Go back to the settings with which they were "
                "made, or open these labels in the Annotator, which marks them, and set them aside. Each segmentation "
                "of an image needs a folder of its own."
            )
        path = save(arguments.labels_output, corrected)
        count = sum(int((stats.unique(frame) != 0).sum()) for _, [frame] in timed_frames(corrected))
        return self.Outputs(labels=path, count=count, corrections=len(edits))
