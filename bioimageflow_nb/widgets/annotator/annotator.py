"""The viewer, with tools that paint, draw and correct."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn, cast

import numpy as np
import traitlets

from bioimageflow_nb.core.text.suggest import suggest
from bioimageflow_nb.engine.planning.reasons import counted
from bioimageflow_nb.graph.node import ColumnRef
from bioimageflow_nb.store.files import digest_of
from bioimageflow_nb.tools.annotations import files
from bioimageflow_nb.tools.annotations.corrections import ACTIONS, NoEffectError
from bioimageflow_nb.tools.annotations.drawings import class_of
from bioimageflow_nb.tools.annotations.hand_work import Record, ReplacedImageError, rename_class
from bioimageflow_nb.tools.annotations.steps import CorrectLabels
from bioimageflow_nb.tools.outlines.files import write_outlines
from bioimageflow_nb.tools.outlines.geometry import plane_of
from bioimageflow_nb.widgets.annotator.editor import Editor, History, Plane
from bioimageflow_nb.widgets.annotator.importing import regions_in
from bioimageflow_nb.widgets.annotator.layers import EditedScene, colour_of, flattened, marks_png, rgb_of
from bioimageflow_nb.widgets.annotator.prediction import Predictor, Request
from bioimageflow_nb.widgets.base.scripts import script
from bioimageflow_nb.widgets.image.columns import ImageColumn, as_columns
from bioimageflow_nb.widgets.image.image_view import ImageView, Shown
from bioimageflow_nb.widgets.image.scene import Scene
from bioimageflow_nb.widgets.model.debouncer import Debouncer

_CORRECTING = (*ACTIONS, "revert")
TOOLS = ("move", "brush", "eraser", "region", "remove", *_CORRECTING)
_LARGEST_BRUSH = 500


class Annotator(ImageView):
    """Paint scribbles, draw regions and correct labels. Each stroke is saved in `folder` at once.

    The steps `Scribbles`, `Regions` and `CorrectLabels` bring the work into a workflow.

    Args:
        image: The path of an image, or a list or a column of them.
        labels: The segmentation to correct, given in the same way.
        folder: Where the work is kept, outside the store. It is made if need be.
        classes: The names of what is painted and drawn. The folder remembers them, and more may follow later.
        classifier: The `channel`, `scales`, `normalize` or `seed` of the live prediction, as `TrainPixelClassifier`
            takes them.
        height: Of the picture, in pixels.

    Attributes:
        tool: "move", "brush", "eraser", "region", "remove", "add", "erase", "delete", "merge", "split" or "revert".
        current_class: The name of the class that is painted.
        brush_size: The width of a stroke, in pixels of the image.
        show_marks: Whether scribbles and regions are drawn.
        show_prediction: Whether the pixel classifier is trained on the scribbles, and shown for the part in view.
            It starts off where there are labels to correct.
    """

    _esm = script("base/viewer.js", "image/image_view.js", "annotator/pen.js", "annotator/annotator.js")
    _css = script("base/viewer.css", "annotator/annotator.css")

    tool = traitlets.Enum(TOOLS, "brush").tag(sync=True)
    current_class = traitlets.Unicode().tag(sync=True)
    brush_size = traitlets.CInt(3, min=1, max=_LARGEST_BRUSH).tag(sync=True)
    show_marks = traitlets.Bool(True).tag(sync=True)
    show_prediction = traitlets.Bool().tag(sync=True)
    prediction_opacity = traitlets.Float(0.4, min=0, max=1).tag(sync=True)

    palette = traitlets.List(traitlets.Dict()).tag(sync=True)
    status = traitlets.Dict().tag(sync=True)
    prediction = traitlets.Dict().tag(sync=True)
    is_predicting = traitlets.Bool(False).tag(sync=True)

    def __init__(
        self,
        image: Shown,
        labels: Shown = None,
        *,
        folder: str | os.PathLike[str],
        classes: Sequence[str] | None = None,
        classifier: Mapping[str, Any] | None = None,
        height: int = 440,
    ):
        if isinstance(labels, ColumnRef) and isinstance(labels.node.tool, CorrectLabels):
            labels = labels.node.bindings.get("labels") or labels.node.constants["labels"]  # Or they would apply twice.
        columns = as_columns(image, labels)
        if image is None or columns[0].is_labels:
            raise TypeError("Hand work belongs to an image. Give that first: Annotator(image, labels, folder=...).")
        if isinstance(classes, str):
            raise TypeError(f"classes must be a list of names, as in ['background', {classes!r}].")
        if unknown := set(classifier or ()) - {"channel", "scales", "normalize", "seed"}:
            raise TypeError(f"classifier takes channel, scales, normalize and seed; got {min(unknown)!r}.")
        for column in columns:
            _check_file(column.values if column.index is None else column.at(column.index, 0))
        self.folder = files.make_folder(folder)
        names = list(classes or files.classes_in(self.folder) or ["background", "object"])
        self._classes = files.declare_classes(self.folder, names)
        self._histories: dict[str, History] = defaultdict(History)
        self._options = classifier or {}
        self._predictor = Predictor(columns[0], self.folder, self._options)
        self._request: tuple[object, Request] | None = None
        self._predictions = Debouncer(self._predict, 0.02)
        if all(column.index is None for column in columns):  # So that a wrong file leaves no widget behind.
            Editor(image, labels, self.folder, History())
        self._has_labels = labels is not None
        super().__init__(image, labels, height=height)
        self.current_class, self.tool = self._classes[0], "move" if self._has_labels else "brush"
        self.observe(self._draw, "show_prediction")
        self.on_msg(self._on_message)

    def draw(self, tool: str, points: Sequence[Sequence[float]], class_name: str | None = None) -> None:
        """Do what a drag through these points (y, x) does with a tool, on the image and the plane that are shown."""
        with self._lock:
            self._catch_up()
            line = {"plane": self._plane, "size": self.brush_size, "points": points}
            self._use(self._editor, tool, [line], class_name or self.current_class)
            self._draw()

    def undo(self) -> None:
        """Take back this view's last change to the image that is shown."""
        self._show_plane(self._editor.undo())

    def redo(self) -> None:
        self._show_plane(self._editor.redo())

    def set_aside(self) -> None:
        """Give up the corrections of this image whose objects have changed. They are kept in a file of their own."""
        with self._lock:
            self._catch_up()
            self._refuse_outdated_labels()
            self._editor.set_aside(self._plane)
            self._draw()

    def resolve(self, *, keep: bool) -> None:
        """For an image that may not be the one on which its work was done: keep that work, or start afresh."""
        self._editor.work.resolve(keep=keep)
        self._draw()

    def rename_class(self, old: str, new: str) -> None:
        """Give a class another name, in the strokes and regions of all images. Undo then starts afresh."""
        rename_class(self.folder, old, new)
        for history in self._histories.values():
            history.done.clear()
            history.undone.clear()
        self._draw()

    def import_regions(self, path: str | os.PathLike[str], *, all_planes: bool = False) -> None:
        """Add the regions of QuPath's .geojson, or of Fiji's .zip or .roi, to the image that is shown.

        Their classes join the folder's. With `all_planes`, each is repeated on every plane and at every time point.
        """
        regions = regions_in(path, self._editor.work, all_planes=all_planes)
        names = [*files.classes_in(self.folder), *filter(None, map(class_of, regions))]
        files.declare_classes(self.folder, list(dict.fromkeys(names)))
        self._editor.add("regions", self._plane, regions)
        self._draw()

    def export_regions(self, path: str | os.PathLike[str]) -> None:
        """Write the regions of the image that is shown, for QuPath (.geojson) or for Fiji's ROI Manager (.zip)."""
        regions, sizes = self._editor.work.read("regions"), self._editor.work.sizes
        for region in regions:  # Given a Z, Fiji would not heed the time point of a flat movie.
            plane = {axis: at for axis, at in plane_of(region).items() if axis.upper() in sizes}
            region["geometry"]["plane"] = {"c": -1} | plane
        write_outlines(path, regions)

    def show(self, *_: Any, **__: Any) -> NoReturn:
        """Refused, since the work would go to the wrong image."""
        raise TypeError("An Annotator keeps to its images. Set its `row`, or make another.")

    def close(self) -> None:
        self._request = None
        super().close()

    def __repr__(self) -> str:
        return f"Annotator({self.status.get('summary', 'nothing to show')})"

    @property
    def _editor(self) -> Editor:
        if not isinstance(self._scene, EditedScene):
            raise ValueError(self.picture.get("problem", "This Annotator has been closed."))
        return self._scene.editor

    @property
    def _plane(self) -> Plane:
        return {axis: self.position[axis] for axis in self._editor.work.sizes if axis in "TZ"}

    @traitlets.default("show_prediction")
    def _predicts_at_first(self) -> bool:
        return not self._has_labels

    @traitlets.validate("current_class")
    def _check_class(self, proposal: Any) -> str:
        return self._classes[self._number_of(proposal.value) - 1]

    @traitlets.validate("projected")
    def _check_projected(self, proposal: Any) -> bool:
        if proposal.value:
            raise ValueError("A stroke lies on one plane, so an Annotator shows no projection.")
        return False

    def _read_classes(self) -> None:
        """Another view may have added or renamed one."""
        number = self._classes.index(self.current_class) if self.current_class else 0
        self._classes = files.classes_in(self.folder) or self._classes
        self.current_class = self._classes[min(number, len(self._classes) - 1)]

    def _number_of(self, name: str) -> int:
        if name not in self._classes:
            raise ValueError(f"There is no class {name!r}. {suggest(name, self._classes, 'classes')}")
        return self._classes.index(name) + 1

    def _files(self, row: int) -> tuple[Any, Any]:
        image, labels = (each.values if self._index is None else each.at(self._index, row) for each in self._columns)
        return _check_file(image), _check_file(labels)

    def _editor_of(self, row: int) -> Editor:
        image, labels = self._files(row)
        return Editor(image, labels, self.folder, self._histories[str(image)])

    def _stamps(self, row: int) -> list[str]:
        """Of the image and of the labels. A result that is computed anew has another path."""
        return [digest_of(str(each))[:12] for each in self._files(row)]

    def _take(self, columns: list[ImageColumn]) -> None:
        if not columns[0].equals(self._columns[0]):
            self._predictor = Predictor(columns[0], self.folder, self._options)
        super()._take(columns)

    def _refuse_outdated_labels(self) -> None:
        if self._outdated:
            raise ValueError(f"A correction would be work in vain. {self._outdated}")

    def _open(self, scene: Scene | None) -> None:
        self._image = self._files(self.row)[0]
        if self._image is None:
            raise ValueError("This row has no image.")
        self._enter(EditedScene(self._image, self._editor_of(self.row)))

    def _show_plane(self, plane: Plane) -> None:
        with self._one_picture():
            self.position = self.position | plane

    def _on_message(self, _widget: object, message: dict[str, Any], _buffers: object) -> None:
        """The page shows a stroke as unsaved until it gets this answer. A stroke names its own image and plane."""
        answer: dict[str, str] = {}
        try:
            commands = {"undo": self.undo, "redo": self.redo, "set_aside": self.set_aside}
            if (do := message["do"]) in commands:
                commands[do]()
            elif do in ("keep", "afresh"):
                self.resolve(keep=do == "keep")
            else:
                self._take_stroke(message)
        except NoEffectError as advice:
            answer = {"advice": str(advice)}
        except Exception as error:  # Jupyter would put it in a log that nobody reads.
            answer = {"problem": f"That was not saved. {error}"}
        self.send({"answers": message["id"], **answer})

    def _take_stroke(self, stroke: dict[str, Any]) -> None:
        """It may have waited for a run, which has replaced what it was drawn on."""
        with self._lock:
            self._catch_up()
            row, seen = stroke["row"], 2 if stroke["do"] in _CORRECTING else 1
            if stroke["stamps"][:seen] != self._stamps(row)[:seen]:
                raise ValueError("It was drawn on a result that has since been computed anew. Look at the new one.")
            editor = self._editor if row == self.row else self._editor_of(row)
            self._use(editor, stroke["do"], stroke["lines"], stroke["class"])
            self._draw()

    def _use(self, editor: Editor, tool: str, lines: list[Record], class_name: str) -> None:
        if tool not in TOOLS[1:]:
            raise ValueError(f"There is no tool {tool!r} that draws. {suggest(tool, TOOLS[1:], 'tools')}")
        if tool in _CORRECTING:
            self._refuse_outdated_labels()
        lines, number = [_checked(line, editor.work.sizes) for line in lines], self._number_of(class_name)
        self._read_classes()
        editor.refresh()
        if tool in ("brush", "eraser"):
            editor.paint(lines[0], number if tool == "brush" else 0)
        elif tool == "region":
            editor.outline(lines[0], self._classes[number - 1], rgb_of(number))
        elif tool == "remove":
            editor.remove_region(lines[0])
        elif tool == "revert":
            editor.revert(lines[0])
        else:
            editor.correct(tool, lines)

    def _enter(self, scene: Scene | None, problem: str = "") -> None:
        self._request, self.status = None, {}
        super()._enter(scene, problem)

    def _take_picture(self, scene: Scene) -> dict[str, Any]:
        editor, question = self._editor, ""
        try:
            editor.refresh()
        except ReplacedImageError:
            question = (
                f"{editor.work.name} has other pixels now than when work was done on it."
                if editor.work.is_recognisable
                else f"{editor.work.name} is too empty to tell whether the work that was found is its own."
            )
        self._read_classes()
        self.palette = [{"name": name, "color": colour_of(number)} for number, name in enumerate(self._classes, 1)]
        picture, plane = super()._take_picture(scene), self._plane
        self.status = _status(editor, plane) | {"question": question}
        place = {"row": self.row, "plane": plane, "stamps": self._stamps(self.row)}
        is_wanted = self.show_prediction and not question
        self._request = (place, Request(os.fspath(self._image), editor.work, plane, self.region)) if is_wanted else None
        self._predictions.request()
        marks = marks_png(cast(EditedScene, scene), self._classes, plane, scene.grid(self._camera, self._screen))
        return picture | {"marks": marks, "place": place}

    def _predict(self) -> None:
        """On a thread of its own, so that painting goes on."""
        if (asked := self._request) is None:
            self.prediction, self.is_predicting = {}, False
            return
        self.is_predicting = True
        try:
            found = self._predictor.predict(asked[1], lambda: self._request is not None and self._request == asked)
        except Exception as error:  # Or the page would wait for ever.
            found = {"note": f"There is no prediction. {error}"}
        if found is not None and self.comm is not None:
            self.prediction, self.is_predicting = found | {"place": asked[0]}, self._predictions.is_wanted

    def _still_png(self) -> bytes:
        return flattened(self.picture, self.prediction, self.prediction_opacity)


def _check_file(image: Any) -> Any:
    if not isinstance(image, str | os.PathLike | None):
        raise TypeError(
            f"Hand work belongs to a file, and this is a {type(image).__name__}. Save it with write_tiff, and give its "
            "path."
        )
    return image


def _checked(line: Record, sizes: Mapping[str, int]) -> Record:
    points = np.array(line["points"], float)
    if points.ndim != 2 or points.shape[1] != 2 or not (abs(points) < 2**40).all():
        raise ValueError(f"points must be pairs of y and x, as in [(10, 20), (10, 30)]; got {line['points']!r:.80}.")
    plane = {axis: int(line["plane"][axis]) for axis in sizes if axis in "TZ"}
    reach = line["size"] / 2
    if (points.max(0) < -reach).any() or (points.min(0) >= np.add([sizes["Y"], sizes["X"]], reach)).any():
        raise NoEffectError("That lies outside the image.")
    return {"plane": plane, "size": int(line["size"]), "points": points}


def _status(editor: Editor, plane: Plane) -> dict[str, Any]:
    counts = {"stroke": len(editor.scribbles.records), "region": len(editor.regions.records)}
    outdated = editor.corrected.outdated if editor.corrected else []
    if editor.corrected:
        counts["correction"] = len(editor.corrected.edits)
    words = [counted(count, noun) for noun, count in counts.items() if count]
    if (objects := editor.count(plane.get("T", 0))) is not None:
        words.insert(0, counted(objects, "object"))
    edited = [edit["lines"][0]["plane"] for edit in (editor.corrected.edits if editor.corrected else ())]
    planes = {
        tuple(each.values()): each for each in (*editor.scribbles.planes, *editor.regions.planes, *edited) if each
    }
    return {
        "summary": " · ".join(words) or "nothing drawn",
        "outdated": [edit["lines"][0] for edit in outdated],
        "planes": [planes[key] for key in sorted(planes)],
        "can_undo": bool(editor.history.done),
        "can_redo": bool(editor.history.undone),
    }
