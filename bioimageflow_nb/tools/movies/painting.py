"""Put what a table says of each object back into its pixels."""

from pathlib import Path
from typing import Annotated, Any

from bioimageflow_nb.authoring import AnyImage
from bioimageflow_nb.core import Arguments, Category, GUIMeta, IOModel, Template
from bioimageflow_nb.graph.node import ColumnRef, Node
from bioimageflow_nb.tools.fields import PIN, FileTool, LabelsFile
from bioimageflow_nb.tools.movies.objects import ListObjects, as_table, column_for, objects_for


class PaintLabels(FileTool):
    """Fill each object with its value in a column of a table of objects, as in `values=tracks["track"]`.

    Whole numbers from 0 up give labels, with 0 around the objects and for those without a value. Other numbers give
    float32, with NaN there.
    """

    category = Category.CONVERSION

    class Inputs(IOModel):
        labels: LabelsFile
        values: Annotated[dict[str, Any], GUIMeta("Values", "A column of ListObjects.", connectable=PIN)]

    class Outputs(IOModel):
        image: AnyImage = Template("{labels.base}_painted.tif")

    def __call__(self, /, *arguments: Any, **inputs: Any) -> Any:
        return super().__call__(*arguments, **column_for(inputs, "values", "track"))

    def process_row(self, arguments: Arguments) -> Outputs:
        from bioimageflow_nb.authoring import open_labels, save
        from bioimageflow_nb.tools.movies.painted import Painted, as_paint

        objects = as_table(arguments.values)
        paint = as_paint(objects[next(iter(arguments.values["kinds"]))])
        painted = Painted(open_labels(arguments.labels), objects["time"].to_numpy(), objects["label"].to_numpy(), paint)
        return self.Outputs(image=save(arguments.image, painted))


class ExportTracks(FileTool):
    """Store each movie's tracks in the layout of the Cell Tracking Challenge, which other trackers' tools read.

    That is a folder with a `mask000.tif` for each frame, and `res_track.txt`. The layout allows no gap in a track, so
    the part after one gets a new number, with the part before as its parent. Other tracks keep theirs.
    """

    category = Category.CONVERSION

    class Inputs(IOModel):
        labels: LabelsFile
        tracks: Annotated[dict[str, Any], GUIMeta("Tracks", "A column of ListObjects.", connectable=PIN)]

    class Outputs(IOModel):
        path: Path = Template("{labels.base}_RES")

    def __call__(self, /, *arguments: Any, **inputs: Any) -> Any:
        tracks = inputs.get("tracks")
        table = tracks.node if isinstance(tracks, ColumnRef) else tracks
        if isinstance(table, Node) and not isinstance(table.tool, ListObjects):
            inputs["tracks"] = objects_for(inputs.get("labels"), table, ["track", "parent_track"], inputs.get("name"))
        return super().__call__(*arguments, **inputs)

    def process_row(self, arguments: Arguments) -> Outputs:
        from bioimageflow_nb.authoring import open_labels
        from bioimageflow_nb.tools.movies.challenge import write_challenge

        write_challenge(arguments.path, open_labels(arguments.labels), as_table(arguments.tracks))
        return self.Outputs(path=arguments.path)
