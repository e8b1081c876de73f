"""Take objects to QuPath or Fiji, and bring back what was drawn there."""

from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from bioimageflow_nb.authoring import ImageSource, LabelsSource
from bioimageflow_nb.core import Arguments, Category, GUIMeta, IdsOf, IOModel, Template
from bioimageflow_nb.tools.fields import PIN, FileTool, LabelsFile, built_in
from bioimageflow_nb.tools.movies.objects import as_table, column_for

_Outlines = Annotated[
    Path, GUIMeta("Outlines", "A .geojson of QuPath's, or a .zip or .roi of Fiji's.", connectable=PIN)
]


class ExportOutlines(FileTool):
    """Store the outline of each object for QuPath (a .geojson file) or for Fiji's ROI Manager (a .zip file).

    An outline follows the edges of its pixels, with all holes and parts, and is named as in "label 7". An object of a
    stack has one on each plane. `classes` is a column of a table of these objects, as in `classes=cells["class"]`.
    """

    category = Category.CONVERSION

    class Inputs(IOModel):
        labels: LabelsFile
        program: Annotated[Literal["qupath", "fiji"], GUIMeta("Program")] = "qupath"
        classes: Annotated[dict[str, Any] | None, GUIMeta("Classes", "A column of ListObjects.", connectable=PIN)] = (
            None
        )
        object_type: Annotated[
            Literal["annotation", "detection"],
            GUIMeta("Object type", "QuPath can edit annotations, and copes with far more detections."),
        ] = "annotation"

    class Outputs(IOModel):
        path: Path = Template("{labels.base}_outlines.geojson")

    def __call__(self, /, *arguments: Any, **inputs: Any) -> Any:
        return super().__call__(*arguments, **column_for(inputs, "classes", "class"))

    def process_row(self, arguments: Arguments) -> Outputs:
        from bioimageflow_nb.authoring import open_labels
        from bioimageflow_nb.tools.outlines.files import write_outlines
        from bioimageflow_nb.tools.outlines.tracing import outlines_of

        classes = {}
        if arguments.classes:
            table = as_table(arguments.classes)[["time", "label", next(iter(arguments.classes["kinds"]))]].dropna()
            classes = {(time, label): str(value) for time, label, value in table.itertuples(index=False)}
        features = outlines_of(open_labels(arguments.labels), classes)
        for feature in features:
            feature["properties"]["objectType"] = arguments.object_type
        path = arguments.path.with_suffix(".zip" if arguments.program == "fiji" else ".geojson")
        write_outlines(path, features)
        return self.Outputs(path=path)


class Imported(NamedTuple):
    labels: Annotated[LabelsSource, Template("{image.base}_imported.tif")]
    count: int  # type: ignore[assignment]


@built_in(Category.CONVERSION, per="series")
def ImportOutlines(
    image: ImageSource,
    outlines: _Outlines,
    of_class: Annotated[str | None, GUIMeta("Class", "Only the outlines of this class.")] = None,
    all_planes: Annotated[bool, GUIMeta("All planes", "Repeat each on every plane and at every time point.")] = False,
    nuclei: Annotated[bool, GUIMeta("Nuclei", "Take the nuclei of QuPath's cells instead.")] = False,
) -> Imported:
    """Labels from outlines that were drawn on `image` in QuPath or in Fiji. Points and lines are left out.

    A pixel belongs to the outline that holds its centre, and to the smallest of several. An outline named "label 7"
    gets that id, and the others are numbered in the order of the file. `count` is the number of ids that show.
    """
    import numpy as np

    from bioimageflow_nb.authoring import warn
    from bioimageflow_nb.blocks import stats
    from bioimageflow_nb.tools.annotations.drawings import class_of
    from bioimageflow_nb.tools.outlines.files import read_outlines
    from bioimageflow_nb.tools.outlines.filling import labels_of, numbered

    every = numbered(features := read_outlines(outlines, image))
    if others := len(features) - len(every):
        warn(f"Points and lines enclose nothing, so {others} of the {len(features)} outlines were left out.")
    chosen = [(label, each) for label, each in every if of_class in (None, class_of(each))]
    if every and not chosen:
        known = sorted({name for _, each in every if (name := class_of(each))})
        warn(f"No outline has the class {of_class!r}. The classes in the file are: {', '.join(known) or 'none'}.")
    if nuclei:
        cells = [(label, each) for label, each in chosen if each.get("nucleusGeometry")]
        if chosen and not cells:
            warn("No outline is a cell of QuPath's with a nucleus.")
        chosen = [(label, each | {"geometry": each["geometry"] | each["nucleusGeometry"]}) for label, each in cells]
    labels = labels_of(chosen, image, all_planes=all_planes)
    count = int(np.count_nonzero(stats.unique(labels)))
    if lost := len({label for label, _ in chosen}) - count:
        warn(f"Others cover {lost} of the outlines, or they hold no pixel's centre. Import one class at a time.")
    return Imported(labels, count)


class Outline(NamedTuple):
    time: int | None
    label: Annotated[int, IdsOf("labels")]
    outline_name: str | None
    outline_class: str | None


@built_in(Category.MEASUREMENT, per="series")
def ListOutlines(labels: LabelsSource, outlines: _Outlines) -> list[Outline]:
    """The name and the class of each object of ImportOutlines. Pass its labels, and the file that they came from."""
    from bioimageflow_nb.authoring import timed_frames
    from bioimageflow_nb.blocks import stats
    from bioimageflow_nb.tools.annotations.drawings import class_of
    from bioimageflow_nb.tools.outlines.files import read_outlines
    from bioimageflow_nb.tools.outlines.filling import numbered
    from bioimageflow_nb.tools.outlines.geometry import name_of, plane_of

    every, rows = numbered(read_outlines(outlines, labels)), []
    at_any_time, at_its_time = dict(every), {(plane_of(each).get("t"), label): each for label, each in every}
    for time, [frame] in timed_frames(labels):
        for label in filter(None, stats.unique(frame).tolist()):
            if not (feature := at_its_time.get((time, label), at_any_time.get(label))):
                raise ValueError(f"{outlines} has no outline for the label {label}. Pass the labels of ImportOutlines.")
            rows.append(Outline(time, label, name_of(feature), class_of(feature)))
    return rows
