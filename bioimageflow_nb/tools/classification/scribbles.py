"""Find the painted pixels, and choose as many of them as a forest needs."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from bioimageflow_nb.kernels.regions import Array, Roi
from bioimageflow_nb.sources import Source
from bioimageflow_nb.tools.classification.features import tiles

type Report = Callable[[str, int, int], object]  # Hears what is being done, and how many of how many parts are.

MOST_CLASSES = 32
_BLOCK_SIDE = {2: 2048, 3: 128}
_EXAMPLE = np.dtype([("image", "i4"), ("time", "i4"), ("position", "i8"), ("class", "i8"), ("lot", "f8")])


class PaintedFrame(NamedTuple):
    """The scribbles of one time point. With `boxes`, nothing is painted outside those."""

    image: int
    time: int
    scribbles: Source
    boxes: list[Roi] | None = None


def choose_examples(frames: Iterable[PaintedFrame], most: int, seed: int, report: Report) -> Array:
    """Up to `most` pixels of each class, drawn evenly from the scribbles of each frame.

    The result has the fields `image`, `time`, `position` (a flat index) and `class`, and is sorted by them.
    """
    rng, kept = np.random.default_rng(seed), np.empty(0, _EXAMPLE)
    for image, time, frame, boxes in frames:
        blocks = _blocks([tuple(slice(0, size) for size in frame.shape)] if boxes is None else boxes, frame)
        for number, roi in enumerate(blocks):
            report("Finding scribbles", number, len(blocks))
            if not (block := frame[roi]).any():
                continue
            where = np.nonzero(block)
            found = np.empty(len(where[0]), _EXAMPLE)
            found["image"], found["time"], found["class"] = image, time, block[where]
            found["lot"] = rng.random(len(found))
            moved = [own + part.start for own, part in zip(where, roi, strict=True)]
            found["position"] = np.ravel_multi_index(moved, frame.shape)
            kept = _lowest_lots(np.concatenate([kept, found]), most, image)
    return np.sort(kept, order=["image", "time", "position"])


def _blocks(boxes: list[Roi], frame: Source) -> list[Roi]:
    """Of each block that the boxes meet, in order, the part that holds them."""
    side, parts = _BLOCK_SIDE[frame.ndim], dict[tuple[int, ...], Roi]()
    for box in boxes:
        for block in tiles(tuple(slice(each.start // side * side, each.stop) for each in box), side):
            part = tuple(slice(max(own.start, each.start), own.stop) for own, each in zip(block, box, strict=True))
            pairs = zip(part, parts.get(key := tuple(own.start for own in block), part), strict=True)
            parts[key] = tuple(slice(min(a.start, b.start), max(a.stop, b.stop)) for a, b in pairs)
    return [parts[key] for key in sorted(parts)]


def _lowest_lots(examples: Array, most: int, image: int) -> Array:
    classes = np.unique(examples["class"])
    if len(classes) > MOST_CLASSES or classes[0] < 0:
        raise ValueError(
            f"Up to image {image + 1}, the scribbles hold {len(classes)} values from {classes[0]} to {classes[-1]}. "
            f"They must hold 0 where nothing is painted, and elsewhere one of up to {MOST_CLASSES} positive numbers, "
            "which stands for a class and not for a single object."
        )
    groups = (examples[examples["class"] == each] for each in classes)
    return np.concatenate([own[np.argsort(own["lot"])[:most]] for own in groups])
