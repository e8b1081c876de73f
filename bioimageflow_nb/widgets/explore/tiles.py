"""Pictures of rows that can be compared: all have one contrast, and all objects one magnification."""

import contextlib
import functools
import weakref
from typing import Any, ClassVar

import numpy as np

from bioimageflow_nb.kernels.regions import Array
from bioimageflow_nb.widgets.image.colours import contrast_limits
from bioimageflow_nb.widgets.image.scene import Camera, Channel, Scene
from bioimageflow_nb.widgets.image.thumbnails import THUMBNAIL_EFFORT
from bioimageflow_nb.widgets.static.markup import png_url
from bioimageflow_nb.widgets.table.row_images import RowImages
from bioimageflow_nb.widgets.table.selection import Selection

_SIZE = 112
_SCREEN = (_SIZE, _SIZE)
_MARGIN = 1.4
_IMAGES_SAMPLED = 8
_UNREADABLE = (OSError, ValueError, TypeError)


class Tiles:
    _shared: ClassVar[weakref.WeakKeyDictionary[Selection, "Tiles"]] = weakref.WeakKeyDictionary()

    def __init__(self, images: RowImages, labels: Any) -> None:
        self._images, self._labels = images, labels
        self._picture = functools.lru_cache(512)(self._draw)

    @classmethod
    def of(cls, selection: Selection) -> "Tiles":
        """Linked views draw each tile once."""
        if selection not in cls._shared or cls._shared[selection]._images is not selection.images:
            cls._shared[selection] = cls(selection.images, selection.table.index)
        return cls._shared[selection]

    def tile(self, row: int, *, whole: bool = False, **more: object) -> dict[str, Any]:
        """What the browser shows of a row's object, or of its whole image. The tip of a blank one says why."""
        tile = {"row": row, "tip": str(self._labels[row]), "picture": None, **more}
        try:
            return tile | {"picture": self._picture(row, whole)} if self._images.exist else tile
        except _UNREADABLE as error:
            return tile | {"tip": f"{tile['tip']}: {error}"}

    @functools.cached_property
    def _side(self) -> float:
        """Of the square that holds nearly any object, in pixels. The few larger ones are shown smaller."""
        places = self._images.places
        if not all(f"bbox_{end}_{axis}" in places for end in ("min", "max") for axis in "yx"):
            return 0
        sizes = ((places[f"bbox_max_{axis}"] - places[f"bbox_min_{axis}"]).quantile(0.95) for axis in "yx")
        return float(np.nan_to_num(max(sizes))) * _MARGIN

    @functools.cached_property
    def _limits(self) -> dict[tuple[str, str], list[float]]:
        """By a channel's name and type: the range of the objects in some images from all over the table."""
        limits: dict[tuple[str, str], list[float]] = {}
        for row in np.unique(np.linspace(0, len(self._labels) - 1, _IMAGES_SAMPLED).astype(int)).tolist():
            with contextlib.suppress(*_UNREADABLE):
                image, labels, box, _ = self._images.subject(row)
                scene = Scene(image, labels)
                position, camera = self._look(scene, box)
                least_zoom = scene.widest(_SCREEN, THUMBNAIL_EFFORT).zoom
                camera = camera._replace(zoom=max(min(camera.zoom, 1 / 4), least_zoom))
                for number, channel in enumerate(scene.channels()):
                    if scene.image and channel["visible"]:
                        own = contrast_limits(scene.plane(scene.image, number, position, camera, _SCREEN)) or ()
                        if ends := [*limits.get(_kind(scene, channel), ()), *own]:
                            limits[_kind(scene, channel)] = [min(ends), max(ends)]
        return limits

    def _look(self, scene: Scene, box: dict[str, tuple[float, float]]) -> tuple[dict[str, int], Camera]:
        widest = scene.widest(_SCREEN, THUMBNAIL_EFFORT)
        if not box:
            return scene.middle(), widest
        position, camera = scene.around(box, _SCREEN, 1.1 if self._side else _MARGIN)
        zoom = max(min(camera.zoom, _SIZE / max(self._side, 1)), widest.zoom)
        # Near the border the square moves inwards, since a part of one would be shown larger.
        reaches = ((min(_SIZE / zoom, scene.sizes[axis]) / 2, scene.sizes[axis]) for axis in "YX")
        y, x = (min(max(at, reach), size - reach) for at, (reach, size) in zip(camera[:2], reaches, strict=True))
        scene.check(camera := Camera(y, x, zoom), _SCREEN, THUMBNAIL_EFFORT)
        return position, camera

    def _draw(self, row: int, whole: bool) -> str:
        image, labels, box, label = self._images.subject(row)
        scene = Scene(image, labels)
        position, camera = self._look(scene, {} if whole else box)
        channels = scene.channels()
        for channel in channels:
            channel["limits"] = channel["limits"] or self._limits.get(_kind(scene, channel))

        def outline(canvas: Array, *_where: float) -> None:
            """Just outside the object, so that it hides none of it."""
            if scene.labels and label is not None and not whole:
                inside = np.pad(scene.plane(scene.labels, 0, position, camera, _SCREEN) == label, 1)
                beside = inside[:-2, 1:-1] | inside[2:, 1:-1] | inside[1:-1, :-2] | inside[1:-1, 2:]
                canvas[beside & ~inside[1:-1, 1:-1]] = (255, 214, 0)

        opacity = 0.8 if image is None else None
        return png_url(scene.picture(position, camera, _SCREEN, channels, opacity, None, outline).png)


def _kind(scene: Scene, channel: Channel) -> tuple[str, str]:
    return channel["name"], scene.image.source.dtype.name if scene.image else ""
