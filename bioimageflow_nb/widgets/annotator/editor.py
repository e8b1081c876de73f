"""What each tool does to the hand work of one image, and how that is undone."""

import uuid
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from skimage.measure import approximate_polygon

from bioimageflow_nb.authoring import check_same_grid, open_labels, open_mask
from bioimageflow_nb.engine.history.provenance import provenance
from bioimageflow_nb.tools.annotations.corrections import Corrected, NoEffectError
from bioimageflow_nb.tools.annotations.drawings import RegionImage, ScribbleImage
from bioimageflow_nb.tools.annotations.hand_work import HandWork, Kind, Record

type Plane = dict[str, int]

_SCANNED_VOXELS = 2**24  # Larger labels are not read whole, so they are not counted.
_UNSCANNED_IDS = 2**62  # A new object there is shown with an id from here on, until the workflow gives it its own.


class Step(NamedTuple):
    """Records that were added, and others that were removed from their positions."""

    kind: Kind
    plane: Plane
    added: list[tuple[int, Record]]
    removed: list[tuple[int, Record]]

    def reversed(self) -> "Step":
        return self._replace(added=self.removed, removed=self.added)


@dataclass
class History:
    done: list[Step] = field(default_factory=list)
    undone: list[Step] = field(default_factory=list)


def _files_behind(result: Any) -> list[str]:
    try:
        return list(provenance(result).files)
    except ValueError:  # Its run has not finished, or an earlier step was cleaned away.
        return []


class Editor:
    """Each change is on the disk when its method returns. It touches its own records alone, and so no other view's."""

    def __init__(self, image: Any, labels: Any, folder: str, history: History) -> None:
        self.work, self.history = HandWork(image, folder, lambda: _files_behind(image)), history
        self.corrected: Corrected | None = None
        self._counted: dict[int, int] = {}
        if labels is not None:
            source, self._first_new = open_mask(labels), _UNSCANNED_IDS
            check_same_grid({labels: source, image: self.work.source})
            if source.size <= _SCANNED_VOXELS:
                self._first_new = int(open_labels(labels)[...].max()) + 1
            self.corrected = Corrected(source, self._first_new)
        self.scribbles, self.regions = ScribbleImage.on(self.work.source, []), RegionImage.on(self.work.source, [])

    def refresh(self) -> None:
        """Catch up with the files, which another view may have changed."""
        self.scribbles = ScribbleImage.on(self.work.source, self.work.read("scribbles"))
        self.regions = RegionImage.on(self.work.source, self.work.read("regions"))
        if self.corrected and (edits := self.work.read("corrections")) != self.corrected.edits:
            self._counted = {}
            if edits[: len(self.corrected.edits)] != self.corrected.edits:
                self.corrected = Corrected(self.corrected.source, self._first_new)
            for edit in edits[len(self.corrected.edits) :]:
                self.corrected.replay(edit)

    def count(self, time: int) -> int | None:
        """The objects of one time point."""
        if not self.corrected or self.corrected.size > _SCANNED_VOXELS:
            return None
        if time not in self._counted:
            frame = self.corrected[time if "T" in self.work.sizes else ...]
            self._counted[time] = int(np.count_nonzero(pd.unique(frame.ravel())))
        return self._counted[time]

    def paint(self, line: Record, number: int) -> None:
        self.add("scribbles", line["plane"], [{"class": number, **_in_pixels(line)}])

    def outline(self, line: Record, name: str, colour: list[int]) -> None:
        ring = line["points"][:, ::-1].round(2)  # A corner outside the image stays there, or its edges would swing.
        ring = approximate_polygon(np.concatenate([ring, ring[:1]]), 0.1)
        if len(ring) < 4 or np.ptp(ring.clip(0, [self.work.sizes[axis] for axis in "XY"]), axis=0).min() < 1:
            raise NoEffectError("That encloses nothing. Drag around the region, or click its corners.")
        plane = {"c": -1, "z": line["plane"].get("Z", 0), "t": line["plane"].get("T", 0)}
        geometry = {"type": "Polygon", "coordinates": [ring.tolist()], "plane": plane}
        properties = {"objectType": "annotation", "classification": {"name": name, "color": colour}}
        self.add("regions", line["plane"], [{"type": "Feature", "geometry": geometry, "properties": properties}])

    def remove_region(self, line: Record) -> None:
        y, x = _in_pixels(line)["points"][0]
        if not (number := self.regions.draw(line["plane"], np.array([y]), np.array([x])).item()):
            raise NoEffectError("There is no region there.")
        self._do(Step("regions", line["plane"], [], [(number - 1, self.regions.records[number - 1])]))

    def correct(self, action: str, lines: list[Record]) -> None:
        if len({line["plane"].get("T") for line in lines}) > 1:
            raise NoEffectError("Only objects of one time point can be merged.")
        self.add("corrections", lines[0]["plane"], [self._labels.edit(action, list(map(_in_pixels, lines)))])

    def revert(self, line: Record) -> None:
        """Take back the latest correction around a point, however long ago it was made."""
        point = [*line["plane"].values(), *_in_pixels(line)["points"][0]]
        for number, edit in reversed(list(enumerate(self._labels.edits))):
            for box in self._labels.reach.get(edit["id"], ()):
                if all(part.start <= at < part.stop for at, part in zip(point, box, strict=True)):
                    return self._do(Step("corrections", line["plane"], [], [(number, edit)]))
        raise NoEffectError("Nothing was corrected there.")

    def set_aside(self, plane: Plane) -> None:
        """Move the outdated corrections to a file of their own."""
        if outdated := self._labels.outdated:
            self.work.change("set_aside", lambda aside: [*aside, *(each for each in outdated if each not in aside)])
            removed = [(number, edit) for number, edit in enumerate(self._labels.edits) if edit in outdated]
            self._do(Step("corrections", plane, [], removed))

    def add(self, kind: Kind, plane: Plane, records: list[Record]) -> None:
        end = len(self.work.read(kind))
        self._do(Step(kind, plane, list(enumerate(({**each, "id": str(uuid.uuid4())} for each in records), end)), []))

    def undo(self) -> Plane:
        """Returns the plane of what was undone."""
        return self._travel(self.history.done, self.history.undone, "undo")

    def redo(self) -> Plane:
        return self._travel(self.history.undone, self.history.done, "redo")

    @property
    def _labels(self) -> Corrected:
        if self.corrected is None:
            raise ValueError("There are no labels to correct. Give them, as in Annotator(image, labels, folder=...).")
        return self.corrected

    def _travel(self, source: list[Step], target: list[Step], word: str) -> Plane:
        if not source:
            raise NoEffectError(f"There is nothing to {word} on this image.")
        self._save(source[-1].reversed())
        target.append(source.pop().reversed())
        return target[-1].plane

    def _do(self, step: Step) -> None:
        self._save(step)
        self.history.done.append(step)
        self.history.undone.clear()

    def _save(self, step: Step) -> None:
        def change(records: list[Record]) -> list[Record]:
            for _, record in step.removed:
                if record in records:
                    records.remove(record)
            for position, record in step.added:
                records.insert(position, record)
            return records

        self.work.change(step.kind, change)


def _in_pixels(line: Record) -> Record:
    """The pixels through which a line goes, without those that do not bend it."""
    points = np.floor(line["points"]).astype(int)
    points = points[np.diff(points, axis=0, prepend=points[:1] - 1).any(axis=1)]
    before, after = np.diff(points[:-1], axis=0), np.diff(points[1:], axis=0)
    is_straight = (before[:, 0] * after[:, 1] == before[:, 1] * after[:, 0]) & ((before * after).sum(axis=1) > 0)
    return line | {"points": np.delete(points, np.flatnonzero(is_straight) + 1, axis=0).tolist()}
