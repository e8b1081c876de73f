"""An image with its labels, and the picture that a camera takes of them."""

import itertools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypedDict

import numpy as np

from bioimageflow_nb.kernels.regions import Array
from bioimageflow_nb.sources import SourceLike, as_source
from bioimageflow_nb.widgets.image import colours
from bioimageflow_nb.widgets.image.pyramid import Grid, Position, Pyramid

type Screen = tuple[int, int]
"""A height and a width."""

MAX_ZOOM = 64
_COLOURS = ("#00c8ff", "#ff3cd2", "#ffdc00", "#3cff5a", "#ff7828", "#8c78ff")
_RGB = {"red": "#ff0000", "green": "#00ff00", "blue": "#0000ff", "alpha": "#ffffff"}
_CHANNELS_SHOWN = 4
# By how much a picture at full resolution, which no zoom can make cheaper, may exceed its effort.
_OVERRUN = 8


class Effort(NamedTuple):
    """What one picture may cost.

    Attributes:
        voxels: How many it decodes. This sets how far out an image with no pyramid can be zoomed.
        piece_bytes: The largest chunk that it decodes. An image with larger ones is refused.
    """

    voxels: int
    piece_bytes: int


class Camera(NamedTuple):
    """The point of the image at the centre of the screen, and the screen's pixels per pixel of the image."""

    y: float
    x: float
    zoom: float


class Channel(TypedDict):
    """How one channel is shown. `limits` are the values of black and of the full colour, and None asks for a guess."""

    name: str
    color: str
    visible: bool
    limits: Sequence[float] | None


class Picture(NamedTuple):
    """A PNG, the point of the image at its top left corner, and its pixels per pixel of the image."""

    png: bytes
    top: float
    left: float
    zoom: float


class Scene:
    """
    Attributes:
        sizes: Of Y, of X, and of each axis in `sliders`.
        sliders: The size of each axis along which one plane is chosen.
        is_projected: Whether a plane stands for the highest values along Z.
    """

    def __init__(self, image: SourceLike | None, labels: SourceLike | None = None, axes: str | None = None) -> None:
        self.image = None if image is None else Pyramid(image, axes)
        self.labels = None if labels is None else self._fitted(labels, axes)
        self._pyramids = [pyramid for pyramid in (self.labels, self.image) if pyramid]
        if not self._pyramids:
            raise ValueError("There is nothing to show. Give an image, labels, or both.")
        self.sliders = {axis: size for pyramid in self._pyramids for axis, size in pyramid.sliders.items()}
        self.sizes = {axis: self._pyramids[0].sizes[axis] for axis in "YX"} | self.sliders
        self.pixel_size = next((each.source.pixel_size for each in self._pyramids[::-1] if each.source.pixel_size), {})
        self.is_projected = False
        self._planes: tuple[object, dict[tuple[Pyramid, int], Array]] = (None, {})

    def summary(self) -> str:
        pyramid, size = self._pyramids[-1], self.pixel_size.get("X")
        shape = " × ".join(f"{each:,}" for each in pyramid.source.shape)
        return f"{shape} ({pyramid.axes}), {pyramid.source.dtype}" + (f", {size:.3g}\xa0µm/px" if size else "")

    def has_channels_of(self, other: "Scene") -> bool:
        """Whether the other's colours and contrast are likely to suit this one."""
        types = [each.image and each.image.source.dtype.name for each in (self, other)]
        return types[0] == types[1] and self.channels() == other.channels()

    def middle(self) -> dict[str, int]:
        """The middle plane of the first time point."""
        return {axis: size // 2 if axis == "Z" else 0 for axis, size in self.sliders.items()}

    def channels(self) -> list[Channel]:
        """The file's own colours, where they tell the channels apart. Otherwise grey for one, and ours for several."""
        if self.image is None:
            return []
        count, source = self.image.channel_count, self.image.source
        if self.image.channel == "S" and count in (3, 4):
            limits = [0, 255] if source.dtype == np.uint8 else None
            colours = list(_RGB.items())[:count]
            return [Channel(name=name, color=rgb, visible=name != "alpha", limits=limits) for name, rgb in colours]
        names = list(source.channel_names or ())
        if len(names) != count:
            names = [f"channel {number}" for number in range(count)] if count > 1 else ["value"]
        own = [f"#{colour.lower()}" for colour in source.info.channel_colors or ()]
        unused = [each for each in _COLOURS if each not in own] or _COLOURS
        spare = itertools.cycle(unused if count > 1 else ["#ffffff"])
        usable = {number: each for number, each in enumerate(own) if own.count(each) == 1 and each != "#000000"}
        return [
            Channel(name=name, color=usable.get(number) or next(spare), visible=number < _CHANNELS_SHOWN, limits=None)
            for number, name in enumerate(names)
        ]

    def fit(self, screen: Screen) -> Camera:
        """The camera that has the whole plane on the screen."""
        height, width = self.sizes["Y"], self.sizes["X"]
        return Camera(height / 2, width / 2, min(screen[0] / height, screen[1] / width))

    def around(
        self, box: Mapping[str, tuple[float, float]], screen: Screen, margin: float, context: float = 0
    ) -> tuple[dict[str, int], Camera]:
        """The plane through the middle of a box, and a camera that sees `margin` times its size.

        A small box also gets up to `context` pixels of its surroundings, but stays a fifth of the screen wide.
        """
        centre = {axis: (start + stop) / 2 for axis, (start, stop) in box.items()}
        position = {axis: int(centre.get(axis, at)) for axis, at in self.middle().items()}
        sizes = (max(8, box[axis][1] - box[axis][0]) for axis in "YX")
        seen = (max(margin * size, min(5 * size, size + context)) for size in sizes)
        return position, Camera(centre["Y"], centre["X"], min(map(operator.truediv, screen, seen)))

    def grid(self, camera: Camera, screen: Screen) -> Grid:
        return self._grid(camera, screen)[0]

    def visible(self, camera: Camera, screen: Screen) -> dict[str, tuple[int, int]]:
        """The start and stop, along Y and X, of what is on the screen."""
        rows, columns, _ = self.grid(camera, screen)
        return {"Y": (int(rows[0]), int(rows[-1]) + 1), "X": (int(columns[0]), int(columns[-1]) + 1)}

    def widest(self, screen: Screen, effort: Effort) -> Camera:
        """Like `fit`, or as near to it as the effort allows."""
        camera = self.fit(screen)
        budget = min(max(effort.voxels, 2 * self._work(camera._replace(zoom=1), screen)), _OVERRUN * effort.voxels)
        while camera.zoom < 1 and self._work(camera, screen) > budget:
            camera = camera._replace(zoom=min(1, camera.zoom * 1.25))
        self.check(camera, screen, effort)
        return camera

    def check(self, camera: Camera, screen: Screen, effort: Effort) -> None:
        """Refuse a picture that takes too much, before anything is read."""
        grid = self.grid(camera, screen)
        for pyramid in self._pyramids:
            piece = pyramid.piece(grid)
            is_too_large = math.prod(piece) * pyramid.source.dtype.itemsize > effort.piece_bytes
            if is_too_large or _work_of(pyramid, grid) > _OVERRUN * effort.voxels:
                raise ValueError(
                    f"{pyramid.source!r} is stored in pieces of {piece}, too much to decode for one picture. "
                    "Show a copy that has small chunks and a pyramid, such as SaveOmeZarr writes."
                )
            if self.is_projected and _work_of(pyramid, grid, projected=True) > _OVERRUN * effort.voxels:
                raise ValueError("There is too much in view to project along Z. Untick Max, zoom in, and try again.")

    def plane(self, pyramid: Pyramid, channel: int, position: Position, camera: Camera, screen: Screen) -> Array:
        """What is on the screen of one channel. It is kept, so a change of contrast reads nothing."""
        key = (dict(position), camera, screen, self.is_projected)
        if self._planes[0] != key:
            self._planes = (key, {})
        planes = self._planes[1]
        if (pyramid, channel) not in planes:
            where = position, channel, self.grid(camera, screen)
            is_projected = self.is_projected and "Z" in pyramid.sliders
            planes[pyramid, channel] = pyramid.project(*where)[0] if is_projected else pyramid.read(*where)
        return planes[pyramid, channel]

    def picture(
        self,
        position: Position,
        camera: Camera,
        screen: Screen,
        channels: Sequence[Channel],
        opacity: float | None = 0.25,
        selected: int | None = None,
        overlay: Callable[[Array, float, float, float], None] | None = None,
    ) -> Picture:
        """The part of the image that is on the screen. With no `opacity`, the labels are left out.

        `overlay` draws on it last, and gets the canvas with the picture's `top`, `left` and `zoom`.
        """
        grid, top, left = self._grid(camera, screen)
        canvas = np.zeros((len(grid.rows), len(grid.columns), 3), np.float32)
        for number, channel in enumerate(channels):
            if self.image and channel["visible"]:
                plane = self.plane(self.image, number, position, camera, screen)
                limits = channel["limits"] or colours.contrast_limits(plane) or (0, 1)
                colours.add_channel(canvas, plane, channel["color"], *limits)
        if self.labels and opacity is not None:
            labels = self.plane(self.labels, 0, position, camera, screen)
            colours.add_labels(canvas, labels, opacity, selected)
        if overlay:
            overlay(canvas, top, left, camera.zoom)
        return Picture(colours.to_png(canvas), top, left, camera.zoom)

    def _grid(self, camera: Camera, screen: Screen) -> tuple[Grid, float, float]:
        rows, top = _under_screen(camera.y, camera.zoom, screen[0], self.sizes["Y"])
        columns, left = _under_screen(camera.x, camera.zoom, screen[1], self.sizes["X"])
        return Grid(rows, columns, camera.zoom), top, left

    def _work(self, camera: Camera, screen: Screen) -> int:
        grid = self.grid(camera, screen)
        return max(_work_of(pyramid, grid) for pyramid in self._pyramids)

    def _fitted(self, labels: SourceLike, axes: str | None) -> Pyramid:
        source, image = as_source(labels), self.image
        if image is not None:
            # Labels that do not name their axes have the image's, without its channels.
            alike = (image.axes.replace(image.channel, ""), image.axes)
            axes = None if source.axes else next((each for each in alike if len(each) == source.ndim), None)
        pyramid = Pyramid(source, axes)
        if pyramid.channel_count > 1:
            raise ValueError(f"Labels must have one channel; got {source!r}. Pick it with ChannelSource.")
        shared = {"Y", "X", *(pyramid.sliders.keys() & image.sizes.keys())} if image else set()
        if image and any(pyramid.sizes[axis] != image.sizes[axis] for axis in shared):
            raise ValueError(
                f"The labels have the shape {source.shape} ({pyramid.axes}) and the image {image.source.shape} "
                f"({image.axes}). Check that they belong together, or stretch the labels with ResizedSource."
            )
        return pyramid


def _work_of(pyramid: Pyramid, grid: Grid, *, projected: bool = False) -> int:
    return pyramid.work(grid, projected=projected) * min(pyramid.channel_count, _CHANNELS_SHOWN)


def _under_screen(centre: float, zoom: float, pixels: int, size: int) -> tuple[Array, float]:
    """Along one axis: the image's pixel under each of the screen's that it covers, and where the first one starts."""
    start = max(0.0, min(max(centre, 0), size) - pixels / 2 / zoom)
    stop = min(size, min(max(centre, 0), size) + pixels / 2 / zoom)
    count = max(1, math.floor((stop - start) * zoom + 0.5))
    return (start + (np.arange(count) + 0.5) / zoom).astype(np.int64).clip(max=size - 1), start
