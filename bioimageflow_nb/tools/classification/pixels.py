"""Learn the classes of pixels from scribbles, and work out their probabilities wherever an image is read."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np

from bioimageflow_nb.authoring import (
    calibration,
    channel_axis,
    check_same_grid,
    in_ome_order,
    names_of_channels,
    space_axes,
)
from bioimageflow_nb.kernels.regions import Array, Roi, relative, roi_shape
from bioimageflow_nb.sources import ArrangedSource, ChannelSource, RoiSource, Source, WrapperSource, as_source
from bioimageflow_nb.tools.annotations.drawings import ScribbleImage
from bioimageflow_nb.tools.classification.features import Features, brightness, tile_side
from bioimageflow_nb.tools.classification.forest import Forest, need_scikit_learn
from bioimageflow_nb.tools.classification.scribbles import PaintedFrame, Report, choose_examples

# In a stack, the largest would double the memory that a block needs.
SCALES = {"YX": (0.7, 1.5, 3.0, 6.0, 12.0), "ZYX": (0.7, 1.5, 3.0, 6.0)}
LARGEST_SCALE = 64
_TREES = 40
_MOST_EXAMPLES = 10_000  # Of each class.
_EXAMPLES_FOR_A_TREE = 3000
_MOST_ZOOM = 2.01


@dataclass(frozen=True)
class Training:
    """What a model was trained on, and how it looked at that.

    Attributes:
        axes: "YX" or "ZYX".
        channel: The one that was picked, if any.
        channels: The name of each channel that it saw, which is empty where unknown.
        pixel_size: In µm along each of `axes`, if known.
        scales: In pixels along X of that size.
        normalize: Whether each frame is brought to one brightness.
    """

    axes: str
    channel: int | str | None
    channels: Sequence[str]
    pixel_size: Sequence[float] | None
    scales: Sequence[float]
    normalize: bool

    def features_for(self, frame: Source, name: str, other: str) -> Features:
        """Refuse a C(Z)YX frame of another kind. `name` and `other` are for it and for what it is compared with."""
        if (axes := space_axes(frame)) != self.axes:
            raise ValueError(
                f"{name} has the axes {axes} in space, and {other} {self.axes}. Train one model for planes and "
                "another for stacks, or flatten the stacks with Project."
            )
        channels = _channels(frame)
        pairs = zip(channels, self.channels, strict=False)
        if len(channels) != len(self.channels) or any(own and known and own != known for own, known in pairs):
            raise ValueError(
                f"{name} has {_in_words(channels)}, and {other} {_in_words(self.channels)}. Pick the same one in both "
                "with channel=, or train a model for each kind of image."
            )
        if not self.pixel_size:
            return Features(self.scales, [1.0] * len(axes))
        sizes = _pixel_size(frame) or self.pixel_size
        if any(max(a / b, b / a) > _MOST_ZOOM for a, b in zip(sizes, self.pixel_size, strict=True)):
            raise ValueError(
                f"{name} has pixels of {tuple(sizes)} µm, and {other} pixels of {tuple(self.pixel_size)} µm. Train a "
                "model for each magnification, or state the right size with ReadImage()(image=..., pixel_size=...)."
            )
        return Features(self.scales, [size / self.pixel_size[-1] for size in sizes])

    def levels_of(self, frame: Source) -> Array:
        return brightness(frame) if self.normalize else np.tile([0.0, 1.0], (frame.shape[0], 1))


@dataclass(frozen=True)
class PixelClassifier:
    """A trained model. Its images are 2D arrays, or sources with named axes.

    Attributes:
        forest: Its `classes` are the values that were painted.
        names: One for each of those classes.
        training: What it was trained on.
    """

    forest: Forest
    names: Sequence[str]
    training: Training

    @classmethod
    def train(
        cls,
        images: Sequence[Any],
        scribbles: Sequence[Any],
        *,
        class_names: Sequence[str] | None = None,
        channel: int | str | None = None,
        scales: Sequence[float] | None = None,
        normalize: bool = True,
        seed: int = 0,
        memory: dict[Any, Any] | None = None,
        report: Report = lambda title, done, total: None,
    ) -> Self:
        """See `TrainPixelClassifier`. Of a large image it reads what lies near scribbles, and a few patches.

        Calls that share a `memory`, and give the same sources and settings, describe no pixel twice.
        """
        need_scikit_learn()
        if len(images) != len(scribbles):
            raise ValueError(f"Each image needs its scribbles; got {len(images)} images and {len(scribbles)} of those.")
        if scales is not None and not (len(scales) and all(0 < scale <= LARGEST_SCALE for scale in scales)):
            raise ValueError(f"scales must be one or more sizes above 0 and up to {LARGEST_SCALE}; got {scales}.")
        examples = choose_examples(_painted_frames(images, scribbles), _MOST_EXAMPLES, seed, report)
        names = _names(np.unique(examples["class"]).tolist(), class_names)
        places = np.unique(examples[["image", "time"]]).tolist()

        def frames() -> Iterator[Source]:
            return (_arranged(_frame(images[number], time), channel) for number, time in places)

        training = _training_on(frames(), channel, scales, normalize)
        rows, earlier, kept = [], memory or {}, {}
        for (number, time), frame in zip(places, frames(), strict=True):
            features = training.features_for(frame, f"Image {number + 1}", "an earlier one has")
            positions = examples["position"][(examples["image"] == number) & (examples["time"] == time)]
            key = (images[number], time, tuple(features.steps)) if memory is not None else None
            described = earlier.get(key) or _Described(training.levels_of(frame))
            rows.append(described.rows_at(positions, frame, features, report))
            kept[key] = described
        if memory is not None:
            memory.clear()
            memory.update(kept)
        # With all examples in each tree, the wait for a prediction would grow with every stroke.
        most = min(len(examples), _EXAMPLES_FOR_A_TREE)
        forest = Forest.grow(np.concatenate(rows), examples["class"], trees=_TREES, seed=seed, max_samples=most)
        return cls(forest, names, training)

    def probabilities(self, image: Any, time: int = 0, channel: int | str | None = None) -> Source:
        """Those of one time point, as float32 with the axes C(Z)YX. They are computed where they are read."""
        frame = _arranged(_frame(image, time), self.training.channel if channel is None else channel)
        features = self.training.features_for(frame, "The image", "the model was trained on")
        return _Probabilities(frame, self, features, self.training.levels_of(frame))

    def save(self, path: str | os.PathLike[str]) -> None:
        self.forest.save(path, "pixels", {"names": self.names, "training": asdict(self.training)})

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        forest, about = Forest.load(path, "pixels")
        return cls(forest, tuple(about["names"]), Training(**about["training"]))


class _Described:
    """The features of some pixels of one frame."""

    def __init__(self, levels: Array) -> None:
        self._levels, self._positions, self._rows = levels, np.empty(0, np.int64), list[Array]()

    def rows_at(self, positions: Array, frame: Source, features: Features, report: Report) -> Array:
        if len(new := np.setdiff1d(positions, self._positions)):
            self._rows = [np.concatenate([*self._rows, _describe(frame, new, features, self._levels, report)])]
            self._positions = np.concatenate([self._positions, new])
        order = np.argsort(self._positions)
        return self._rows[0][order[np.searchsorted(self._positions, positions, sorter=order)]]


class _Probabilities(WrapperSource):
    def __init__(self, source: Source, model: PixelClassifier, features: Features, levels: Array) -> None:
        super().__init__(source, "float32")
        self._model, self._features, self._levels = model, features, levels
        self.shape, self.shards = (len(model.names), *source.shape[1:]), None
        # All classes are worked out at once, so a block should hold them all.
        self.chunks = (len(model.names), *((64, 64, 64) if source.ndim == 4 else (256, 256)))
        self.info = replace(source.info, channel_names=tuple(model.names), channel_colors=None)

    def _parameters(self) -> dict[str, Any]:
        return {"model": self._model, "features": self._features, "levels": self._levels}

    def _getitem(self, roi: Roi) -> Array:
        result = np.empty(roi_shape(roi), self.dtype)
        for tile, rows in self._features.of(self.source, self._levels, roi[1:]):
            found = self._model.forest.probabilities(rows)[:, roi[0]]
            found[np.isnan(rows[:, 0])] = np.nan
            del rows  # Or two tiles' features would be held at once.
            result[:, *relative(tile, roi[1:])] = found.T.reshape(-1, *roi_shape(tile))
        return result


def _named(image: Any) -> Source:
    source = as_source(image)
    if not source.axes and source.ndim != 2:
        raise ValueError(f"An image of the shape {source.shape} must name its axes. Open it with open_image.")
    return source if source.axes else ArrangedSource(source, "YX", "YX")


def _frame(image: Any, time: int) -> Source:
    source = _named(image)
    roi = tuple(time if axis == "T" else slice(None) for axis in source.axes or "")
    return RoiSource(source, roi, squeeze=True) if "T" in (source.axes or "") else source


def _arranged(frame: Source, channel: int | str | None) -> Source:
    """The frame with the axes C(Z)YX, and without the transparency of a colour image."""
    if channel is not None and channel_axis(frame.axes) is not None:
        frame = ChannelSource(frame, channel)
    arranged = ArrangedSource(in_ome_order(frame), "C" + space_axes(frame))
    has_alpha = "S" in (frame.axes or "") and names_of_channels(frame)[3:] == ("alpha",)
    return RoiSource(arranged, (slice(0, 3),)) if has_alpha else arranged


def _channels(frame: Source) -> tuple[str, ...]:
    return frame.channel_names or ("",) * frame.shape[0]


def _in_words(channels: Sequence[str]) -> str:
    return f"{len(channels)} channel{'s' * (len(channels) > 1)}" + f" ({', '.join(channels)})" * any(channels)


def _pixel_size(frame: Source) -> tuple[float, ...] | None:
    return tuple(sizes[axis] for axis in space_axes(frame)) if (sizes := calibration(frame)) else None


def _painted_frames(images: Sequence[Any], scribbles: Sequence[Any]) -> Iterator[PaintedFrame]:
    for number, (image, given) in enumerate(zip(images, scribbles, strict=True)):
        if given is None:
            continue
        image, painted = _named(image), as_source(given)
        axes = "".join(axis for axis in image.axes or "" if axis not in "CS")
        if not painted.axes and painted.ndim == len(axes):
            painted = ArrangedSource(painted, axes, axes)
        check_same_grid({f"image {number + 1}": image, "the file of its scribbles": _named(painted)})
        if painted.dtype.kind not in "biu" or painted.axes != axes:
            raise ValueError(f"The scribbles of image {number + 1} must be one channel of whole numbers.")
        for time in range(painted.shape[axes.index("T")] if "T" in axes else 1):
            boxes = given.boxes(time) if isinstance(given, ScribbleImage) else None
            yield PaintedFrame(number, time, _frame(painted, time), boxes)


def _names(classes: list[int], given: Sequence[str] | None) -> tuple[str, ...]:
    if len(classes) < 2:
        raise ValueError(
            f"The scribbles hold {f'only class {classes[0]}' if classes else 'nothing'}. Paint at least two classes, "
            "such as the objects and the background. 0 stands for what is not painted."
        )
    if given is None:
        return tuple(f"class {each}" for each in classes)
    if isinstance(given, str) or len(given) < classes[-1] or len(set(given)) < len(given):
        raise ValueError(f"class_names needs a different name for each class from 1 to {classes[-1]}; got {given!r}.")
    return tuple(given[each - 1] for each in classes)


def _training_on(
    frames: Iterator[Source], channel: int | str | None, scales: Sequence[float] | None, normalize: bool
) -> Training:
    """Like the first frame, with the channels' names and the pixel size of the first that knows them."""
    first = next(frames)
    channels, pixel_size = _channels(first), _pixel_size(first)
    for frame in frames:
        if frame.axes == first.axes and frame.shape[0] == first.shape[0]:
            channels, pixel_size = channels if any(channels) else _channels(frame), pixel_size or _pixel_size(frame)
    axes = space_axes(first)
    scales = SCALES[axes] if scales is None else tuple(map(float, scales))
    return Training(axes, channel, channels, pixel_size, scales, normalize)


def _describe(frame: Source, positions: Array, features: Features, levels: Array, report: Report) -> Array:
    """The features of the pixels at these flat positions, from the box around those of each tile."""
    points = np.stack(np.unravel_index(positions, frame.shape[1:]), axis=1)
    _, tile_of = np.unique(points // tile_side(tuple(np.ptp(points, axis=0) + 1)), axis=0, return_inverse=True)
    order, rows = np.argsort(tile_of, kind="stable"), list[Array]()
    for own in np.split(points[order], np.cumsum(np.bincount(tile_of))[:-1]):
        report("Describing scribbles", len(rows), int(tile_of.max()) + 1)
        start, stop = own.min(axis=0), own.max(axis=0) + 1
        [(box, found)] = features.of(frame, levels, tuple(map(slice, start.tolist(), stop.tolist())))
        rows.append(found[np.ravel_multi_index((own - start).T, roi_shape(box))])
    return np.concatenate(rows)[np.argsort(order)]
