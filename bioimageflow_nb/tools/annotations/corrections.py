"""Replay corrections on a segmentation.

An edit is what the hand did: an action, and lines on planes. It holds no ids, which any new run may deal out anew, but
a digest of the outlines of the objects that it met. Where those have changed, the edit is outdated and does nothing.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import xxhash
from scipy import ndimage

from bioimageflow_nb.kernels.regions import Array, Roi, relative, roi_shape, widen
from bioimageflow_nb.sources import Source, WrapperSource
from bioimageflow_nb.tools.annotations.hand_work import Record
from bioimageflow_nb.tools.annotations.shapes import brushed

ACTIONS = ("add", "erase", "delete", "merge", "split")
_LARGEST_BOX = 2**25
_KNIFE = 1.5  # The width of a line that pixels cannot cross, even at their corners.


class Piece(NamedTuple):
    """Some voxels. `label` is the object that they make up, and `is_whole` false if it is too large to follow."""

    box: Roi
    mask: Array
    label: int = 0
    is_whole: bool = True


@dataclass
class _Patch:
    piece: Piece
    label: int


class NoEffectError(ValueError):
    """An edit finds nothing to change."""


class Corrected(WrapperSource):
    """Labels with edits applied, as they are read. New objects get ids from `first_new` on.

    Attributes:
        edits: All that were replayed.
        outdated: Those among them that did nothing.
        reach: By an edit's id, the boxes of what it has changed.
    """

    def __init__(self, source: Source, first_new: int, edits: Iterable[Record] = ()) -> None:
        super().__init__(source, np.uint32 if first_new < 2**31 else np.uint64)
        self.edits: list[Record] = []
        self.outdated: list[Record] = []
        self.reach: dict[str, list[Roi]] = {}
        self._first_new = self._next = first_new
        # However many edits there are, a read renames the ids of a frame once, and then lays patches over it.
        self._renamed: dict[int, dict[int, int]] = {}
        self._patches: dict[int, list[_Patch]] = {}
        for edit in edits:
            self.replay(edit)

    def replay(self, edit: Record) -> None:
        self.edits.append(edit)
        try:
            strokes, objects = self._met(edit)
            if _digest(objects) != edit["met"]:
                raise NoEffectError
            renamed, patches = self._effect(edit["action"], strokes, objects)
        except NoEffectError:
            self.outdated.append(edit)
            return
        time = edit["lines"][0]["plane"].get("T", 0)
        earlier = self._renamed.get(time, {})
        self._renamed[time] = renamed | {old: renamed.get(new, new) for old, new in earlier.items()}
        for patch in self._patches.setdefault(time, []):
            patch.label = renamed.get(patch.label, patch.label)
        self._patches[time] += patches
        self._next = max([self._next, *(patch.label + 1 for patch in patches)])
        self.reach[edit["id"]] = [each.box for each in (strokes if edit["action"] in ("add", "erase") else objects)]

    def edit(self, action: str, lines: list[Record]) -> Record:
        """The edit that these lines make now, without its id. It is not applied.

        Raises:
            NoEffectError: With advice, if it would change nothing.
        """
        edit = {"action": action, "lines": lines}
        strokes, objects = self._met(edit)
        self._effect(action, strokes, objects)
        return edit | {"met": _digest(objects)}

    def applied(self, values: Array, indices: Sequence[Array]) -> Array:
        """Correct the labels that were read at the ascending `indices` of each axis."""
        values = values.astype(self.dtype)
        is_movie = "T" in (self.axes or "")
        for number, time in enumerate(indices[0].tolist() if is_movie else [0]):
            frame = values[number : number + 1] if is_movie else values
            along = [indices[0][number : number + 1], *indices[1:]] if is_movie else indices
            if renamed := self._renamed.get(time):
                old, new = np.array(sorted(renamed.items()), self.dtype).T
                hit = np.isin(frame, old)
                frame[hit] = new[np.searchsorted(old, frame[hit])]
            for patch in self._patches.get(time, ()):
                box, mask = patch.piece[:2]
                window = tuple(
                    slice(*at.searchsorted([part.start, part.stop])) for at, part in zip(along, box, strict=True)
                )
                if frame[window].size:
                    inside = (at[near] - part.start for at, near, part in zip(along, window, box, strict=True))
                    frame[window][mask[np.ix_(*inside)]] = patch.label
        return values

    def _getitem(self, roi: Roi) -> Array:
        return self.applied(self.source[roi], [np.arange(part.start, part.stop) for part in roi])

    def _parameters(self) -> dict[str, Any]:
        return {"first_new": self._first_new, "edits": self.edits}

    def _met(self, edit: Record) -> tuple[list[Piece], list[Piece]]:
        """What each line covers, and the objects there, in an order that does not depend on their ids."""
        strokes = [self._stroke(line, edit["action"]) for line in edit["lines"]]
        objects: dict[int, Piece] = {}
        for box, mask, *_ in strokes:
            ids, firsts = np.unique(np.where(mask, self[box], 0), return_index=True)
            for first, label in sorted(zip(firsts.tolist(), ids.tolist(), strict=True)):
                if label and label not in objects:
                    seed = np.add(np.unravel_index(first, mask.shape), [part.start for part in box])
                    objects[label] = self._object(label, tuple(slice(at, at + 1) for at in seed.tolist()))
        return strokes, list(objects.values())

    def _stroke(self, line: Record, action: str) -> Piece:
        """Its `label` is that of the object on which it begins."""
        radius = (line["size"] if action in ("add", "erase") else _KNIFE if action == "split" else 1) / 2
        points, lead = np.array(line["points"]), [line["plane"][axis] for axis in (self.axes or "")[:-2]]
        box = tuple(map(slice, [*lead, *points.min(0).tolist()], [at + 1 for at in (*lead, *points.max(0).tolist())]))
        box = widen(box, [*[0] * len(lead), int(radius), int(radius)], self.shape)
        if min(shape := roi_shape(box)) < 1:
            raise NoEffectError("That lies outside the image.")
        if math.prod(shape) > _LARGEST_BOX:
            raise NoEffectError("That stroke spans too many pixels. Zoom in, and draw shorter ones.")
        window, covered = brushed(line["points"], radius, *(np.arange(part.start, part.stop) for part in box[-2:]))
        mask = np.zeros(shape[-2:], bool)
        mask[window] = ndimage.binary_fill_holes(covered) if action == "add" else covered
        start = (*lead, *np.clip(points[0], 0, np.subtract(self.shape[-2:], 1)).tolist())
        return Piece(box, mask.reshape(shape), int(self[start]))

    def _object(self, label: int, box: Roi) -> Piece:
        """Follow an object from one of its voxels, in a box that grows until the object no longer touches its sides."""
        piece, step = Piece(box, np.ones(roi_shape(box), bool), label), 24
        while True:
            wider = widen(piece.box, [0 if axis == "T" else step for axis in self.axes or ""], self.shape)
            if math.prod(roi_shape(wider)) > _LARGEST_BOX:
                return piece._replace(is_whole=False)
            mask = self[wider] == label
            [tight] = ndimage.find_objects(mask.view(np.uint8))
            box = tuple(
                slice(base.start + part.start, base.start + part.stop) for base, part in zip(wider, tight, strict=True)
            )
            piece, step = Piece(box, mask[tight], label), step * 2
            sides = zip(self.axes or "", widen(box, [1] * self.ndim, self.shape), wider, strict=True)
            if all(axis == "T" or outer.start <= rim.start < rim.stop <= outer.stop for axis, rim, outer in sides):
                return piece

    def _effect(self, action: str, strokes: list[Piece], objects: list[Piece]) -> tuple[dict[int, int], list[_Patch]]:
        """The ids that change, and the voxels that do."""
        ids, stroke = [each.label for each in objects], strokes[0]
        if action == "add":
            if not (free := stroke.mask & (self[stroke.box] == 0)).any():
                raise NoEffectError("Add paints only where there is no object. Erase or merge first.")
            return {}, [_Patch(Piece(stroke.box, free), stroke.label or self._next)]
        if not objects:
            raise NoEffectError("There is no object there.")
        if action == "erase":
            return {}, [_Patch(stroke, 0)]
        if action == "delete":
            return dict.fromkeys(ids, 0), []
        if action == "merge":
            if len(ids) < 2:
                raise NoEffectError("Merging takes two objects. Drag from one to the other, or click both.")
            return dict.fromkeys(ids, min(ids)), []
        if not (parts := [part for each in objects for part in _cut_off(each, stroke)]):
            raise NoEffectError("That line cuts no object in two. Draw it from outside, right across.")
        return {}, [_Patch(part, label) for label, part in enumerate(parts, self._next)]


def _cut_off(whole: Piece, knife: Piece) -> list[Piece]:
    """The parts into which a line cuts an object, but for the largest. The cut goes straight through all planes."""
    if not whole.is_whole:
        raise NoEffectError("That object is too large to split.")
    shared = tuple(slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(whole.box, knife.box, strict=True))
    within, around = relative(shared, whole.box), np.ones((3, 3), bool)
    section = whole.mask[within[:-2]].reshape(whole.mask.shape[-2:])
    line = np.zeros_like(section)
    line[within[-2:]] = knife.mask[relative(shared, knife.box)].reshape(roi_shape(shared)[-2:])
    parts, count = ndimage.label(section & ~line, around)
    if count <= ndimage.label(section, around)[1]:
        return []
    beside = np.setdiff1d(parts[ndimage.binary_dilation(line, around)], [0])
    nearest = parts[
        tuple(ndimage.distance_transform_edt(~np.isin(parts, beside), return_distances=False, return_indices=True))
    ]
    masks = sorted((whole.mask & (nearest == part) for part in beside), key=np.count_nonzero)
    return [Piece(whole.box, mask) for mask in masks[:-1]]


def _digest(objects: list[Piece]) -> str:
    digest = xxhash.xxh3_64()
    for box, mask, *_ in objects:
        digest.update(
            np.array([(part.start, part.stop) for part in box], "<i8").tobytes() + np.packbits(mask).tobytes()
        )
    return digest.hexdigest()


def describe(edit: Record) -> str:
    """
    >>> describe({"action": "merge", "lines": [{"plane": {"Z": 4}, "points": [[10, 20]]}]})
    'merge at z 4, y 10, x 20'
    """
    line = edit["lines"][0]
    place = line["plane"] | dict(zip("YX", line["points"][0], strict=True))
    return f"{edit['action']} at {', '.join(f'{axis.lower()} {at}' for axis, at in place.items())}"
