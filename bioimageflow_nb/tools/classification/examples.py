"""Objects that were sorted by hand: their file, and the rows of a table that they are.

An example names its image and its exact box there, and not its id, which means another object as soon as the
segmentation changes. So it goes to the same object or to none.
"""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bioimageflow_nb.core.arguments import INDEX_SEPARATOR
from bioimageflow_nb.core.columns import values_of
from bioimageflow_nb.graph.labels import as_labels, parents_of
from bioimageflow_nb.kernels.regions import Array
from bioimageflow_nb.tools.annotations import files

_LEAST_OVERLAP = 0.3


class Example(NamedTuple):
    """`place` has the object's value in each column that locates it. `label` only tells apart those in one place."""

    image: str
    place: tuple[tuple[str, float], ...]
    label: int | None
    of_class: str


@dataclass(frozen=True)
class Sorting:
    classes: tuple[str, ...]
    examples: tuple[Example, ...]

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> "Sorting":
        if (records := files.read(os.fspath(path), "examples")) is None:
            raise FileNotFoundError(
                f"There are no sorted objects at {path}. Check the name, or sort some with "
                "ObjectClassifier(cells, examples=..., classes=[...])."
            )
        try:
            examples = tuple(
                Example(each["image"], tuple(sorted(each["place"].items())), each["label"], each["class"])
                for each in records
            )
            classes = (*files.read(os.fspath(path), "classes"), *(each.of_class for each in examples))
            return cls(tuple(dict.fromkeys(classes)), tuple(dict.fromkeys(examples)))
        except (KeyError, TypeError, AttributeError) as error:
            raise ValueError(f"{path} is damaged ({error!r:.80}), and has been left as it is.") from error

    @classmethod
    def change(cls, path: str, edit: Callable[["Sorting"], "Sorting"]) -> "Sorting":
        """Edit what the file holds now, which another view may have added to. It is on the disk when this returns."""
        with files.locked(os.path.dirname(path)):
            before = cls.read(path) if os.path.exists(path) else cls((), ())
            if (after := edit(before)) != before:
                records = [
                    {"class": each.of_class, "image": each.image, "label": each.label, "place": dict(each.place)}
                    for each in after.examples
                ]
                files.write(path, {"classes": after.classes, "examples": records})
        return after


class Found(NamedTuple):
    """
    Attributes:
        rows: The example that each row is, by its position.
        changed: Those whose image is in the table, with no such object.
        absent: Those whose image is not.
    """

    rows: dict[int, Example]
    changed: list[Example]
    absent: list[Example]


class Objects:
    """The rows of a table as objects in images.

    Attributes:
        codes: For each row, the position of its image in `images`.
    """

    def __init__(self, table: pd.DataFrame) -> None:
        self.table = table
        self.codes, self.images = images_of(table.index)
        boxes, points = (
            sorted(name for name in map(str, table.columns) if re.fullmatch(pattern, name))
            for pattern in ("bbox_m(in|ax)_[zyx]", "centroid_[zyx]")
        )
        if not (boxes or points) or (len(table) and self.images.equals(table.index.astype("str"))):
            raise ValueError(
                "Sorted objects are known by their image and their place in it. Pass a table of objects, such as that "
                "of MeasureObjects, with its own index and its bbox or centroid columns."
            )
        self._place = [*(boxes or points), *["time"] * ("time" in table)]

    def examples(self, rows: Sequence[int] | Array, of_class: str = "") -> list[Example]:
        """What would be saved of these rows."""
        places = self.table[self._place].take(rows).to_numpy(float, na_value=np.nan).tolist()
        labels = values_of(self.table["label"].take(rows)) if "label" in self.table else [None] * len(rows)
        return [
            Example(image, _known(zip(self._place, place, strict=True)), label, of_class)
            for image, place, label in zip(self.images[self.codes[rows]], places, labels, strict=True)
        ]

    def rows_in(self, images: Iterable[str]) -> Array:
        return np.flatnonzero(self.images.isin(set(images))[self.codes])

    def find(self, examples: Sequence[Example]) -> Found:
        rows, first = self.rows_in(each.image for each in examples), self._place[-1 - ("time" in self.table)]
        rows = rows[self.table[first].take(rows).isin({dict(each.place).get(first) for each in examples})]
        at: dict[object, dict[int, int | None]] = {}
        for row, own in zip(rows.tolist(), self.examples(rows), strict=True):
            at.setdefault(own[:2], {})[row] = own.label
        found = Found({}, [], [])
        for example in examples:
            there = at.get(example[:2], {})
            fitting = [row for row, label in there.items() if len(there) == 1 or label == example.label]
            if len(fitting) == 1 and fitting[0] not in found.rows:
                found.rows[fitting[0]] = example
            else:
                (found.changed if example.image in self.images else found.absent).append(example)
        return found

    def successor(self, example: Example) -> int | None:
        """The row whose box now overlaps most with that of a changed example. Only a person can say if it is alike."""
        place, rows = dict(example.place), self.rows_in([example.image])
        axes = [axis for axis in "zyx" if f"bbox_min_{axis}" in place]
        if not axes or not place.keys() <= set(self._place):
            return None
        if "time" in place:
            rows = rows[self.table["time"].take(rows).to_numpy(float, na_value=np.nan) == place["time"]]
        ends = [[f"bbox_{end}_{axis}" for axis in axes] for end in ("min", "max")]
        low, high = (self.table[names].take(rows).to_numpy(float, na_value=np.nan) for names in ends)
        was_low, was_high = (np.array([place[name] for name in names]) for names in ends)
        shared = (np.minimum(high, was_high) - np.maximum(low, was_low)).clip(0).prod(axis=1)
        overlaps = np.nan_to_num(shared / ((high - low).prod(axis=1) + (was_high - was_low).prod() - shared))
        return int(rows[overlaps.argmax()]) if overlaps.max(initial=0) >= _LEAST_OVERLAP else None


def images_of(index: "pd.Index[Any]") -> tuple[Array, "pd.Index[str]"]:
    """A number for the image of each row, and the label of each of those. A row that was never split is its own.

    >>> codes, images = images_of(pd.Index(["a::0", "b", "a::1"]))
    >>> codes.tolist(), images.tolist()
    ([0, 1, 0], ['a', 'b'])
    """
    labels = as_labels(index)
    parents = parents_of(labels).cast(labels.type)
    codes, images = pd.Series(parents.fill_null(labels), dtype="str").factorize()
    return codes, pd.Index(images)


def file_of(image: str) -> str:
    """The row of the file that an image is a scene or a time point of."""
    return image.partition(INDEX_SEPARATOR)[0]


def _known(place: Iterable[tuple[str, float]]) -> tuple[tuple[str, float], ...]:
    """Whole numbers as such, and without what is missing, as Z is for a flat image among volumes."""
    return tuple(sorted((name, int(at) if at.is_integer() else at) for name, at in place if np.isfinite(at)))
