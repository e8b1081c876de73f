"""What the Annotator shows beyond the viewer: corrected labels, and translucent pictures of the marks."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from imagecodecs import png_encode
from PIL import Image, ImageColor
from scipy import ndimage

from bioimageflow_nb.kernels.regions import Array
from bioimageflow_nb.sources import SourceLike
from bioimageflow_nb.tools.annotations.drawings import Drawing, class_of
from bioimageflow_nb.widgets.annotator.editor import Editor, Plane
from bioimageflow_nb.widgets.image.pyramid import Grid, Position, Pyramid
from bioimageflow_nb.widgets.image.scene import Scene

_COLOURS = ("#2f8fff", "#ffc800", "#ff4fa3", "#22d67b", "#ff7a29", "#a880ff", "#19dbe6", "#c4e538", "#c98a5b")
_THINNEST = 1.5  # Pixels of the screen.


def colour_of(number: int) -> str:
    """That of the class with this number, from 1."""
    return _COLOURS[(number - 1) % len(_COLOURS)]


def rgb_of(number: int) -> list[int]:
    return list(ImageColor.getrgb(colour_of(number)))


class _CorrectedPyramid(Pyramid):
    """The corrections are laid over whatever level is read."""

    def __init__(self, editor: Editor) -> None:
        assert editor.corrected is not None
        super().__init__(editor.corrected.source)
        self._editor = editor

    def value(self, position: Position, channel: int) -> Any:
        assert self._editor.corrected is not None
        return self._editor.corrected[tuple(position[axis] for axis in self.axes)]

    def corrected(self, plane: Array, position: Position, grid: Grid) -> Array:
        assert self._editor.corrected is not None
        lead = [np.array([position[axis]]) for axis in self.axes[:-2]]
        values = self._editor.corrected.applied(plane[(None,) * len(lead)], [*lead, grid.rows, grid.columns])
        return values.reshape(plane.shape)


class EditedScene(Scene):
    def __init__(self, image: SourceLike, editor: Editor) -> None:
        self.editor = editor
        self._strokes: tuple[object, Drawing, Array] = (None, editor.scribbles, np.empty(0))
        super().__init__(image, editor.corrected)

    def strokes(self, plane: Plane, grid: Grid) -> Array:
        """The scribbles on the screen. While the camera rests, only new ones are drawn."""
        view = (plane, grid.rows.tobytes(), grid.columns.tobytes(), grid.zoom)
        where = (plane, grid.rows, grid.columns, _THINNEST / grid.zoom)
        now, (last_view, earlier, canvas) = self.editor.scribbles, self._strokes
        self._strokes = view, now, now.redraw(earlier, canvas, *where) if view == last_view else now.draw(*where)
        return self._strokes[2]

    def plane(self, pyramid: Pyramid, channel: int, position: Position, *view: Any) -> Array:
        plane = super().plane(pyramid, channel, position, *view)
        return pyramid.corrected(plane, position, self.grid(*view)) if isinstance(pyramid, _CorrectedPyramid) else plane

    def _fitted(self, labels: SourceLike, axes: str | None) -> Pyramid:
        return _CorrectedPyramid(self.editor)


def marks_png(scene: EditedScene, classes: Sequence[str], plane: Plane, grid: Grid) -> bytes | None:
    """Scribbles, over the regions with their outlines. A region of an unknown class is white."""
    editor = scene.editor
    if not (editor.scribbles.on_plane(plane) or editor.regions.on_plane(plane)):
        return None
    canvas = np.zeros((len(grid.rows), len(grid.columns), 4), np.uint8)
    if editor.regions.on_plane(plane):
        regions = editor.regions.draw(plane, grid.rows, grid.columns)
        known = {name: rgb_of(number) for number, name in enumerate(classes, 1)}
        colours = [known.get(class_of(each) or "", [255] * 3) for each in editor.regions.records]
        canvas[..., :3] = np.array([[0] * 3, *colours], np.uint8)[regions]
        is_rim = ndimage.minimum_filter(regions, 5) != regions
        canvas[..., 3] = np.where(is_rim, 255, 36 * (regions > 0))
    strokes = scene.strokes(plane, grid)
    painted = strokes > 0
    canvas[painted] = np.array([[*rgb_of(number), 235] for number in range(int(strokes.max()) + 1)])[strokes[painted]]
    return _png(canvas)


def prediction_png(probabilities: Array, numbers: Sequence[int]) -> bytes:
    """Each pixel in the colour of its likeliest class, and the fainter the closer the next one is."""
    canvas = np.empty((*probabilities.shape[1:], 4), np.uint8)
    canvas[..., :3] = np.array(list(map(rgb_of, numbers)), np.uint8)[probabilities.argmax(axis=0)]
    second, first = np.sort(probabilities, axis=0)[-2:]
    canvas[..., 3] = np.nan_to_num(50 + 205 * (first - second))  # A pixel without a value gets no tint.
    return _png(canvas)


def flattened(picture: dict[str, Any], prediction: dict[str, Any], opacity: float) -> bytes:
    """The layers as the page shows them, in one PNG."""
    whole = Image.open(io.BytesIO(picture["png"])).convert("RGBA")
    if prediction.get("png") and prediction["place"] == picture["place"]:
        step = 1 / picture["zoom"]
        matrix = (step, 0, picture["left"] - prediction["left"], 0, step, picture["top"] - prediction["top"])
        layer = Image.open(io.BytesIO(prediction["png"])).transform(whole.size, Image.Transform.AFFINE, matrix)
        layer.putalpha(layer.getchannel("A").point(lambda alpha: alpha * opacity))
        whole.alpha_composite(layer)
    if picture["marks"]:
        whole.alpha_composite(Image.open(io.BytesIO(picture["marks"])))
    return _png(np.array(whole.convert("RGB")))


def _png(pixels: Array) -> bytes:
    return bytes(png_encode(pixels, level=1, filter="up"))
