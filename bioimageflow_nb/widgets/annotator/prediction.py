"""The pixel classifier of a folder's scribbles, and what it says of the part in view."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np

from bioimageflow_nb.core.text.addresses import name_of
from bioimageflow_nb.engine.planning.reasons import counted
from bioimageflow_nb.tools.annotations.drawings import ScribbleImage
from bioimageflow_nb.tools.annotations.hand_work import HandWork, stem_of
from bioimageflow_nb.tools.classification.forest import need_scikit_learn
from bioimageflow_nb.tools.classification.pixels import PixelClassifier
from bioimageflow_nb.widgets.annotator.editor import Plane
from bioimageflow_nb.widgets.annotator.layers import prediction_png
from bioimageflow_nb.widgets.image.columns import ImageColumn

# The side of the largest part that is predicted. A plane of a volume also needs the planes around it.
_SIDE, _SIDE_IN_VOLUME, _BAND = 1024, 288, 256


@dataclass(frozen=True)
class Request:
    """An image, by its path and its work, with the plane and the start and stop along Y and X that are in view."""

    image: str
    work: HandWork
    plane: Plane
    region: Mapping[str, tuple[int, int]]


class Predictor:
    """Trains on every painted image of a column, just as `TrainPixelClassifier` does, whenever a stroke has changed."""

    def __init__(self, images: ImageColumn, folder: str, options: Mapping[str, Any]) -> None:
        self._images, self._folder, self._options = images, folder, options
        self._painted: dict[str, HandWork] = {}
        self._searched: set[str] = set()
        self._memory: dict[Any, Any] = {}
        self._trained: tuple[object, PixelClassifier | None] = (None, None)
        self._shown: tuple[object, dict[str, Any]] = (None, {})

    def predict(self, request: Request, is_wanted: Callable[[], bool]) -> dict[str, Any] | None:
        """A PNG with its `top` and `left`, and a `note`. None if it ceased to be wanted on the way."""
        works = list(self._works(request))
        strokes = [work.read("scribbles") for work in works]
        self._painted = {path: work for path, work in self._painted.items() if strokes[works.index(work)]}
        classes = {stroke["class"] for own in strokes for stroke in own} - {0}
        if classes:
            need_scikit_learn()  # It takes a while to load, which passes as the second class is painted.
        if len(classes) < 2:
            return {"note": "Paint two classes to see a prediction." if classes else ""}
        pairs = [(work, own) for work, own in zip(works, strokes, strict=True) if own]
        if self._trained[0] != (key := [(work.pixels, own) for work, own in pairs]):
            scribbles = [ScribbleImage.on(work.source, own) for work, own in pairs]
            self._trained = (
                key,
                PixelClassifier.train(
                    [work.source for work, _ in pairs], scribbles, memory=self._memory, **self._options
                ),
            )
        model, side = self._trained[1], _SIDE_IN_VOLUME if "Z" in request.plane else _SIDE
        assert model is not None
        rows, columns = (_middle(*request.region[axis], side) for axis in "YX")
        if self._shown[0] == (
            shown := (id(model), key, request.work.pixels, request.image, request.plane, rows, columns)
        ):
            return self._shown[1]
        source, bands = model.probabilities(request.work.source, request.plane.get("T", 0)), []
        depth = [request.plane["Z"]] if "Z" in request.plane else []
        for top in range(rows.start, rows.stop, _BAND):
            if not is_wanted():
                return None
            bands.append(source[:, *depth, top : min(top + _BAND, rows.stop), columns])
        note = f"Learnt from {counted(len(pairs), 'image')}."
        if any(stop - start > side for start, stop in request.region.values()):
            note += " Only the middle of the view is predicted."
        png = prediction_png(np.concatenate(bands, axis=1), model.forest.classes)
        self._shown = shown, {"png": png, "top": rows.start, "left": columns.start, "note": note}
        return self._shown[1]

    def _works(self, request: Request) -> Iterator[HandWork]:
        """In the column's order. An image is opened only if the folder has work under its name, or under no image's."""
        index = self._images.index
        self._painted[request.image] = request.work
        if index is None:
            yield request.work
            return
        values = enumerate(cast(Iterable[object], self._images.values))
        rows = {os.fspath(value): row for row, value in values if isinstance(value, str | os.PathLike)}
        stems = {each.name.rpartition("-")[0] for each in Path(self._folder).glob("*-*/")}
        any_renamed = stems - {stem_of(name_of(path)) for path in rows}
        for path, row in rows.items():
            if path not in self._painted and stem_of(name_of(path)) in stems:
                self._painted[path] = HandWork(self._images.at(index, row), self._folder)
            elif path not in self._painted and any_renamed and path not in self._searched:
                self._searched.add(path)
                with contextlib.suppress(OSError, ValueError):  # An image that cannot be read teaches nothing.
                    if (work := HandWork(self._images.at(index, row), self._folder)).read("scribbles"):
                        self._painted[path] = work
            if path in self._painted:
                yield self._painted[path]


def _middle(start: int, stop: int, most: int) -> slice:
    start += max(0, stop - start - most) // 2
    return slice(start, min(stop, start + most))
