"""Look at an image of any size."""

import contextlib
import functools
import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, cast

import anywidget
import numpy as np
import traitlets

from bioimageflow_nb.graph.node import ColumnRef, Node
from bioimageflow_nb.kernels.regions import Array
from bioimageflow_nb.sources import SourceLike
from bioimageflow_nb.widgets.base.scripts import script
from bioimageflow_nb.widgets.base.viewer import LastingViewer
from bioimageflow_nb.widgets.image.colours import contrast_limits, misfit
from bioimageflow_nb.widgets.image.columns import ImageColumn, Images, as_columns, place_of, shared_rows
from bioimageflow_nb.widgets.image.opening import first_place, own_labels
from bioimageflow_nb.widgets.image.scene import MAX_ZOOM, Camera, Channel, Effort, Scene
from bioimageflow_nb.widgets.image.tracks import Steps, Tracks, TrackTable
from bioimageflow_nb.widgets.model.watch import MADE_AGAIN, Watch
from bioimageflow_nb.widgets.static.markup import Markup, join, png_url, tag
from bioimageflow_nb.workflow.inspection import runs_of

type Shown = Images | Sequence[SourceLike]

_EFFORT = Effort(voxels=2**28, piece_bytes=2**30)
_HISTOGRAM_BINS = 48
_SETTINGS = ("position", "projected", "camera", "channels", "show_labels", "opacity", "show_tracks", "tail")


class ImageView(LastingViewer, anywidget.AnyWidget):
    """An image with sliders, contrast, labels, zoom and a scale bar. Only the pixels on the screen are read.

    Args:
        image: A path, an array or a source. Or a list or a column of them, `node["image"]` or `table["image"]`,
            which adds a slider for the row. A node's column is followed from run to run.
        labels: Drawn over the image, and given in the same ways. By default those that an OME-Zarr holds.
        tracks: The node or the table of `TrackObjects`. Each track is drawn as a line up to the frame that is shown.
        axes: One letter per axis, such as "CYX", for an image that does not name them.
        height: Of the picture, in pixels.

    Attributes:
        row: The position of the row that is shown.
        position: The plane, such as {"T": 0, "Z": 12}.
        projected: Whether the highest values along Z are shown in place of one plane.
        camera: The Y and X at the centre, and the screen's pixels per pixel of the image. None is the first view.
        channels: A dict for each channel, with `name`, `color`, `visible` and `limits`. Assign a new list.
        label_set: The name of the labels that are shown, where an OME-Zarr holds several.
        show_labels: Whether the labels are drawn.
        opacity: Of the inside of the objects, from 0 to 1.
        show_tracks: Whether the tracks are drawn.
        tail: How many frames back they reach.
        selected: The id of the object that is outlined in white.
    """

    _esm = script("base/viewer.js", "image/image_view.js")
    _css = script("base/viewer.css")

    row = traitlets.CInt(0).tag(sync=True)
    position = traitlets.Dict(traitlets.CInt()).tag(sync=True)
    projected = traitlets.Bool(False).tag(sync=True)
    camera: Any = traitlets.List(traitlets.CFloat(), None, minlen=3, maxlen=3, allow_none=True).tag(sync=True)
    channels = traitlets.List(traitlets.Dict()).tag(sync=True)
    label_set = traitlets.Unicode().tag(sync=True)
    show_labels = traitlets.Bool(True).tag(sync=True)
    opacity = traitlets.Float(0.25, min=0, max=1).tag(sync=True)
    show_tracks = traitlets.Bool(True).tag(sync=True)
    tail = traitlets.CInt(10, min=1).tag(sync=True)
    selected = traitlets.CInt(None, allow_none=True)

    height = traitlets.Int(440).tag(sync=True)
    screen = traitlets.List(traitlets.Int(min=1, max=8192), minlen=2, maxlen=2).tag(sync=True)
    cursor = traitlets.List(traitlets.Int(), None, allow_none=True).tag(sync=True)
    readout = traitlets.Unicode().tag(sync=True)
    about = traitlets.Dict().tag(sync=True)
    picture = traitlets.Dict().tag(sync=True)

    _watch: Watch | None = None
    _lock: contextlib.AbstractContextManager[object] = contextlib.nullcontext()  # A real one where there is a watch.

    def __init__(
        self,
        image: Shown = None,
        labels: Shown = None,
        *,
        tracks: Tracks = None,
        axes: str | None = None,
        height: int = 440,
    ):
        self._given, self._axes = (image, labels, tracks), axes
        self._columns = self._read_columns()
        self._index = shared_rows(*self._columns)
        self._tracks = None if tracks is None else TrackTable(tracks, self._index)
        self._outdated = ""  # Why what is shown is not the present result.
        self._steps: Steps | None = None
        self._scene: Scene | None = None
        self._last: Scene | None = None
        self._is_held = False
        self._place: dict[str, int] | None = None  # Where the first view is. None until that has been looked for.
        self._guessed: dict[int, Any] = {}  # The limits that were not set by hand, by channel.
        self._notes: dict[int, tuple[Any, str]] | None = None  # Why a channel has the limits that it has.
        self._label_sets: dict[str, str] = {}
        self._labels_note = ""
        # Opened before the widget exists, so that a wrong argument leaves none behind.
        is_single = self._index is None and (image is not None or labels is not None)
        single = Scene(image, labels, axes) if is_single else None  # type: ignore[arg-type]
        super().__init__(height=height, screen=[height, 720], camera=None, cursor=None)
        self.observe(self._draw, [*_SETTINGS, "screen", "selected"])
        self.observe(self._read_cursor, "cursor")
        self.observe(self._load_row, "row")
        if self._index is not None:
            self._load_row()
        else:
            self._open(single)
        self.observe(self._change_labels, "label_set")
        nodes = [each.node if isinstance(each, ColumnRef) else each for each in (labels, image, tracks)]
        if node := next((each for each in nodes if isinstance(each, Node)), None):
            self._lock = threading.RLock()
            self._watch = Watch(place_of(node)[0], self._catch_up)

    def show(self, image: SourceLike | None, labels: SourceLike | None = None) -> None:
        """Show another image. If it is like the last, the plane, the camera and the contrast stay."""
        self._stop_watching()
        self._label_sets, self._labels_note, self._outdated = {}, "", ""
        self._enter(Scene(image, labels, self._axes))

    def focus(self, box: Mapping[str, tuple[float, float]], label: int | None = None) -> None:
        """Zoom to a box, given as start and stop in pixels by axis, and outline the object with the id `label`."""
        if self._scene:
            with self._one_picture():
                self.position, camera = self._scene.around(box, self._screen, margin=1.25, context=100)
                self.camera, self.selected = list(camera), label

    @property
    def region(self) -> dict[str, tuple[int, int]]:
        """The start and stop of what is on the screen, along Y and X."""
        return self._scene.visible(self._camera, self._screen) if self._scene and "home" in self.about else {}

    def close(self) -> None:
        self._stop_watching()
        self._scene = self._last = self._tracks = self._steps = None
        super().close()

    def __repr__(self) -> str:
        return f"ImageView({self._scene.summary() if self._scene else 'nothing to show'})"

    def _still(self) -> Markup:
        if "png" not in self.picture:
            return tag("p", self.picture["problem"])
        position = self.position | ({"Z": "max"} if self.projected and "Z" in self.position else {})
        place = [self.about["row_label"], *(f"{axis} {at}" for axis, at in position.items())]
        caption = " · ".join(filter(None, [*place, *self.about["facts"].splitlines()]))
        picture = tag("img", src=png_url(self._still_png()), alt="Image")
        return join([picture, tag("div", tag("small", caption))])

    def _still_png(self) -> bytes:
        return cast(bytes, self.picture["png"])

    @property
    def _screen(self) -> tuple[int, int]:
        return self.screen[0], self.screen[1]

    @property
    def _camera(self) -> Camera:
        y, x, zoom = self.camera or self.about["home"]
        return Camera(y, x, float(np.clip(zoom, *self.about["zooms"])))

    @traitlets.validate("row")
    def _check_row(self, proposal: Any) -> int:
        count = 1 if self._index is None else len(self._index)
        if not 0 <= proposal.value < count:
            raise IndexError(f"row must be 0 to {count - 1}; got {proposal.value}.")
        return int(proposal.value)

    @contextlib.contextmanager
    def _one_picture(self) -> Iterator[None]:
        """Draw once, after several changes."""
        with self._lock, self.hold_sync():
            was_held, self._is_held = self._is_held, True
            try:
                yield
            finally:
                self._is_held = was_held
            self._draw()

    def _follow(self, other: "ImageView") -> None:
        """Look at the same place as another view, with the same contrast, while the two images are alike."""

        def copy(_change: object) -> None:
            ours, theirs = self._scene, other._scene
            if self._is_held or not (ours and theirs and ours.sizes == theirs.sizes and ours.has_channels_of(theirs)):
                return
            if names := [name for name in _SETTINGS if getattr(self, name) != getattr(other, name)]:
                with self._one_picture():
                    self._guessed = dict(other._guessed)
                    for name in names:
                        setattr(self, name, getattr(other, name))

        other.observe(copy, "picture")

    def _read_columns(self) -> list[ImageColumn]:
        columns = as_columns(*self._given[:2])
        return columns[::-1] if columns[0].is_labels and self._given[1] is None else columns

    def _stop_watching(self) -> None:
        with self._lock:
            if self._watch:
                self._watch.close()

    def _catch_up(self) -> None:
        """Show the nodes' present results, or else say that these are out of date."""
        with self._lock:
            if not ((watch := self._watch) and watch.has_news) or (runs_of(watch.workflow) and not watch.is_replaced):
                return
            watch.has_news, outdated = False, f"These images are {MADE_AGAIN}" if watch.is_replaced else ""
            try:
                if not outdated:
                    self._take(self._read_columns())
            except Exception as error:  # Whatever keeps the workflow from being planned.
                outdated = f"These images are out of date. {error}"
            if outdated != self._outdated:
                self._outdated = outdated
                self._draw()

    def _take(self, columns: list[ImageColumn]) -> None:
        """The view stays on its row, if that is still there."""
        tracks, index, row = self._given[2], shared_rows(*columns), 0
        if all(map(ImageColumn.equals, columns, self._columns)) and not isinstance(tracks, Node | ColumnRef):
            return
        if index is not None and self._index is not None:
            row = int(index.get_indexer_for(self._index[[self.row]])[0])
        if row < 0 and not all(each.is_complete for each in columns):
            raise ValueError("This row has yet to run.")
        self._tracks = None if tracks is None else TrackTable(tracks, index)
        with self._one_picture():
            self._columns, self._index, self._steps, row = columns, index, None, max(row, 0)
            if row != self.row:
                self.row = row
            elif index is not None:
                self._load_row()

    def _load_row(self, _change: object = None) -> None:
        assert self._index is not None
        with self._lock:
            try:
                image, labels = (column.at(self._index, self.row) for column in self._columns)
                self._open(Scene(image, labels, self._axes))
            except (OSError, ValueError, TypeError) as error:
                self._enter(None, self._outdated or str(error))

    def _open(self, scene: Scene | None) -> None:
        """Show a scene. If no labels were given, it gets those in the image's own file."""
        image = scene.image if scene and self._columns[1].values is None else None
        self._label_sets, self._labels_note = own_labels(image.source) if image else {}, ""
        if image and self._label_sets:
            try:
                scene = Scene(image.source, self._label_sets[self._label_name], self._axes)
            except (OSError, ValueError) as error:
                self._labels_note = f"\nIts labels {self._label_name!r} are not shown. {error}"
        self._enter(scene)

    @property
    def _label_name(self) -> str:
        return self.label_set if self.label_set in self._label_sets else next(iter(self._label_sets), "")

    def _change_labels(self, _change: object) -> None:
        if self._scene and self._scene.image and self._label_sets:
            self._open(Scene(self._scene.image.source, None, self._axes))

    def _enter(self, scene: Scene | None, problem: str = "") -> None:
        """Show a scene, or else say why there is none."""
        with self._one_picture():
            self._scene, self._steps, self.selected = scene, None, None
            if scene is None:
                self.picture = {"problem": problem}
                return
            last, self._last, self._notes = self._last, scene, None
            if last is None or last.sizes != scene.sizes:
                self.position, self.camera, self.projected, self._place = scene.middle(), None, False, None
            if last is None or not scene.has_channels_of(last):
                self.channels = cast(Any, scene.channels())
            if last is None and scene.image is None:
                self.opacity = 0.7

    def _draw(self, _change: object = None) -> None:
        with self._lock, self.hold_sync():
            if self._is_held or self.comm is None:
                return
            self._is_held = True
            try:
                self.about = self._describe_rows()
                if self._scene:
                    self._scene.is_projected = self.projected and "Z" in self._scene.sliders
                    self.about = self.about | self._describe(self._scene)
                    self.picture = self._take_picture(self._scene)
            except (OSError, ValueError) as error:
                self.picture = {"problem": str(error)}
            finally:
                self._is_held = False
            self._read_cursor()

    def _describe_rows(self) -> dict[str, Any]:
        rows, label = (1, "") if self._index is None else (len(self._index), str(self._index[self.row]))
        return {"rows": rows, "row_label": label, "sliders": {}, "facts": "", "has_labels": False}

    def _describe(self, scene: Scene) -> dict[str, Any]:
        whole, widest = scene.fit(self._screen), scene.widest(self._screen, _EFFORT)
        note = "" if whole == widest else "\nToo large to show whole without a pyramid"
        home = whole if whole == widest else whole._replace(zoom=1)
        if self._place is None:
            self._place = {}
            with contextlib.suppress(OSError):  # The picture reports it.
                self._place = self.position = first_place(scene, home, self._screen, _EFFORT)
        if whole != widest:
            home = home._replace(y=self._place.get("Y", home.y), x=self._place.get("X", home.x))
        return {
            "sizes": scene.sizes,
            "sliders": scene.sliders,
            "micrometres": scene.pixel_size.get("X"),
            "has_labels": scene.labels is not None,
            "has_tracks": self._tracks is not None,
            "label_sets": list(self._label_sets),
            "label_set": self._label_name,
            "home": list(home),
            "zooms": [widest.zoom, max(MAX_ZOOM, whole.zoom)],
            "facts": f"{self._outdated}\n{scene.summary()}{note}{self._labels_note}".lstrip(),
        }

    def _take_picture(self, scene: Scene) -> dict[str, Any]:
        self.position = {
            axis: int(np.clip(self.position.get(axis, at), 0, scene.sizes[axis] - 1))
            for axis, at in scene.middle().items()
        }
        where = (self.position, self._camera, self._screen)
        scene.check(self._camera, self._screen, _EFFORT)
        if self._notes is None:
            self._notes = self._review_contrast(scene)
        channels, histograms = [], []
        for number, channel in enumerate(self.channels):
            plane = scene.plane(scene.image, number, *where) if scene.image and channel["visible"] else np.empty(0)
            limits = channel["limits"] or contrast_limits(plane)
            channels.append(cast(Channel, channel | {"limits": limits and list(limits)}))
            if not channel["limits"]:
                self._guessed[number] = channels[-1]["limits"]
            noted, note = self._notes.get(number, (None, ""))
            histograms.append(_histogram(plane) | ({"note": note} if note and noted == channel["limits"] else {}))
        self.channels = cast(Any, channels)
        overlay = None
        if self._tracks and self.show_tracks:
            self._steps = self._steps or self._tracks.steps(self.about["row_label"], scene.pixel_size)
            overlay = functools.partial(self._steps.draw, self.position.get("T", 0), self.tail)
        picture = scene.picture(*where, channels, self.opacity if self.show_labels else None, self.selected, overlay)
        return picture._asdict() | {"histograms": histograms}

    def _review_contrast(self, scene: Scene) -> dict[int, tuple[Any, str]]:
        """Limits stay from image to image, for comparison. A guess that would leave nothing to see is made anew."""
        channels, notes = list(self.channels), {}
        # The part in view may be mere background, but to project more than that may take too long.
        home = self._camera if scene.is_projected else Camera(*self.about["home"])
        for number, channel in enumerate(channels):
            if not (scene.image and channel["visible"] and channel["limits"]):
                continue
            plane = scene.plane(scene.image, number, self.position, home, self._screen)
            if not (word := misfit(plane, *channel["limits"])):
                continue
            if channel["limits"] == self._guessed.get(number):
                self._guessed[number] = limits = list(contrast_limits(plane) or ())
                channels[number] = channel | {"limits": limits}
                notes[number] = limits, f"This image is much {word}, so the contrast was changed."
            elif number in self._guessed:
                notes[number] = channel["limits"], f"This image is much {word} than these limits. Press Auto."
        self.channels = channels
        return notes

    def _read_cursor(self, _change: object = None) -> None:
        scene, text = self._scene, ""
        if (
            scene
            and "png" in self.picture
            and self.cursor
            and all(0 <= at < scene.sizes[axis] for axis, at in zip("YX", self.cursor, strict=True))
        ):
            place = self.position | dict(zip("YX", self.cursor, strict=True))
            parts = ["y {Y}, x {X}".format(**place)]
            if scene.is_projected:
                self.readout = f"{parts[0]}  ·  highest values along Z"
                return
            with contextlib.suppress(OSError):  # The picture reports it.
                for number, channel in enumerate(self.channels):
                    if scene.image and channel["visible"]:
                        parts.append(f"{channel['name']} {scene.image.value(place, number)!s}")
                if scene.labels and (label := scene.labels.value(place, 0)):
                    parts.append(f"label {int(label) if label.dtype.kind == 'b' else label!s}")
            text = "  ·  ".join(parts)
        self.readout = text


def view(
    image: Shown = None, labels: Shown = None, *, tracks: Tracks = None, axes: str | None = None, height: int = 440
) -> ImageView:
    """Show an image, labels, or labels and tracks over an image. The arguments are those of `ImageView`."""
    return ImageView(image, labels, tracks=tracks, axes=axes, height=height)


def _histogram(plane: Array) -> dict[str, Any]:
    values = plane[np.isfinite(plane)][::5].astype(np.float64)
    if not values.size or values.min() == values.max():
        return {}
    low, high = float(values.min()), float(values.max())
    bins = ((values - low) / (high - low) * (_HISTOGRAM_BINS - 1)).round().astype(np.intp)
    return {"low": low, "high": high, "counts": np.bincount(bins).tolist()}
