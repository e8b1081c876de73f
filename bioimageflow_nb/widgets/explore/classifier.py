"""Sort a few cells into classes, and see what a classifier makes of that."""

import dataclasses
import os
from collections.abc import Iterable, Sequence
from typing import Any

import anywidget
import numpy as np
import pandas as pd
import traitlets

from bioimageflow_nb.core.text.suggest import suggest
from bioimageflow_nb.kernels.regions import Array
from bioimageflow_nb.store.outputs.user_files import local_path
from bioimageflow_nb.tools.annotations.files import CLASSES, check_classes, make_folder
from bioimageflow_nb.tools.classification.examples import Example, Objects, Sorting
from bioimageflow_nb.tools.classification.forest import need_scikit_learn
from bioimageflow_nb.tools.classification.objects import Lesson, samples_of
from bioimageflow_nb.widgets.base.scripts import script
from bioimageflow_nb.widgets.explore.colour_keys import group_colour
from bioimageflow_nb.widgets.explore.gallery import still_tiles
from bioimageflow_nb.widgets.explore.tiles import Tiles
from bioimageflow_nb.widgets.image.columns import Images
from bioimageflow_nb.widgets.model.debouncer import Debouncer
from bioimageflow_nb.widgets.static import markup
from bioimageflow_nb.widgets.static.markup import Markup, join, tag
from bioimageflow_nb.widgets.table.linked_view import LinkedView
from bioimageflow_nb.widgets.table.row_images import Channels
from bioimageflow_nb.widgets.table.selection import Change, Rows, Selection

_OFFERED, _IN_BIN = 24, 8
_CANDIDATES = 20_000  # Of a larger table, so many at random are searched for likely or uncertain cells.
_RANDOM, _UNCERTAIN, _CHANGED = "random cells", "uncertain cells", "changed cells"
_LIKELY, _SORTED = "likely: ", "sorted: "


class Bins(anywidget.AnyWidget):
    """The browser's side of an `ObjectClassifier`."""

    _esm = script("base/viewer.js", "explore/tiles.js", "explore/classifier.js")
    _css = script("base/viewer.css", "explore/explore.css")

    offer = traitlets.Dict().tag(sync=True)
    bins = traitlets.List(traitlets.Dict()).tag(sync=True)
    score = traitlets.Dict().tag(sync=True)
    problem = traitlets.Unicode().tag(sync=True)


class ObjectClassifier(LinkedView):
    """A gallery in which you sort cells into classes. After each change it learns, guesses, and shows its score.

    The sorting is saved at once. `TrainObjectClassifier` reads the same file and learns the same forest.

    Args:
        table: A node or a DataFrame with a row for each object. Or another view of one, such as a `ScatterView`, and
            then only the cells that are chosen there are offered.
        examples: The JSON file of the sorting, outside the store. It is made if need be.
        classes: Their names. Those that the file has already are kept.
        features: As for `TrainObjectClassifier`.
        group_by: As for `TrainObjectClassifier`.
        image: As for `TableView`.
        labels: As for `TableView`.
    """

    def __init__(
        self,
        table: Rows,
        examples: str | os.PathLike[str],
        classes: Sequence[str] = (),
        *,
        features: str | list[str] | None = None,
        group_by: str | list[str] | None = None,
        image: Channels = None,
        labels: Images = None,
    ) -> None:
        need_scikit_learn()
        check_classes(classes)
        self.selection = Selection.of(table, image, labels, self)
        self._objects: Objects | None = Objects(self.selection.table)
        if self.selection.table.empty:
            raise ValueError("The table has no objects to sort. Look at the segmentation and the filters before it.")
        if not self.selection.images.exist:
            raise ValueError("The table names no images. Pass the node in place of its DataFrame, or pass image=.")
        if (path := local_path(examples).resolve()).suffix != ".json":
            raise ValueError(f"examples must be a JSON file, such as 'annotations/phenotypes.json'; got {examples}.")
        if path.name.casefold() == CLASSES:
            raise ValueError(f"The Annotator keeps its own classes in {CLASSES}. Take a name such as phenotypes.json.")
        if len(classes) < 2 and not path.exists():
            raise ValueError("Name two classes or more, as in classes=['mitotic', 'other'].")
        self._path, self._options = os.path.join(make_folder(path.parent), path.name), (features, group_by)
        self._sorting = Sorting.change(
            self._path, lambda old: dataclasses.replace(old, classes=tuple(dict.fromkeys((*old.classes, *classes))))
        )
        self._undone_by: list[tuple[Sequence[Example], Sequence[Example]]] = []
        self._lesson: Lesson | None = None
        self._offered: list[int] = []
        self._mode, self._tables, self._rng = _RANDOM, 0, np.random.default_rng(len(self._sorting.examples))
        self._learner = Debouncer(self._learn, delay=0.3)
        self._bins = Bins()
        self._bins.on_msg(self._locked(self._respond))
        self._follow("bifv-stack", self._bins)

    @property
    def confusion(self) -> pd.DataFrame:
        """The cross-validated confusion matrix, as `TrainObjectClassifier` gives it."""
        self.selection._require_current()
        return Lesson(self._known_objects(), self._sorting, *self._options).confusion

    def sort(self, rows: Iterable[str], of_class: str | None) -> None:
        """Put the rows with these labels in a class, or with None take them out of theirs."""
        self.selection.catch_up()
        with self.selection.lock:
            labels, index = [rows] if isinstance(rows, str) else list(rows), self.selection.table.index
            self._sort(dict.fromkeys((int(index.get_loc(label)) for label in labels), of_class))  # type: ignore[arg-type]

    def undo(self) -> None:
        """Take back the last change that was made in this view."""
        with self.selection.lock:
            if self._undone_by:
                self._save(*self._undone_by[-1])
                del self._undone_by[-2:]
                self._update()

    def __repr__(self) -> str:
        return f"ObjectClassifier({len(self._found.rows):,} of {len(self.selection.table):,} rows sorted)"

    def _still(self) -> Markup:
        parts: list[object] = []
        for each in self._bins.bins:
            parts += [tag("div", tag("b", each["name"]), f" {each['count']:,}"), still_tiles(each["tiles"])]
        if matrix := (score := self._bins.score).get("matrix"):
            parts.append(markup.table(matrix[0], matrix[1:]))
        return join([*parts, tag("small", score.get("text", ""))])

    def _known_objects(self) -> Objects:
        return self._objects or Objects(self.selection.table)

    def _draw(self, change: Change) -> None:
        if change == "table":
            self._tables, self._lesson, self._offered = self._tables + 1, None, []
            self._objects = self._objects if self._tables == 1 else None
            try:
                self._objects = self._known_objects()
            except ValueError as error:
                self._bins.offer, self._bins.bins, self._bins.problem = {}, [], str(error)
                return
            self._update()
        if self._objects and change in ("table", "chosen"):
            self._fetch(self._mode)
        self._bins.problem = self.selection.notice

    def _respond(self, _widget: object, message: dict[str, Any], _buffers: object) -> None:
        if message["table"] != self._tables:
            self._bins.problem = "The table changed just then, so that was not applied. Mark the cells again."
            return
        self._bins.problem = self.selection.notice
        try:
            match message["do"]:
                case "look":
                    self.selection.look_at(message["row"])
                case "fetch":
                    self._fetch(message["mode"])
                case "sort":
                    self._sort(dict.fromkeys(message["rows"], message["into"]))
                case "keep":
                    self._sort({row: self._heirs[row][0].of_class for row in message["rows"] if row in self._heirs})
                case "forget":
                    self._save(self._found.changed, [])
                    self._update()
                case "undo":
                    self.undo()
        except (OSError, ValueError) as error:
            self._bins.problem = f"That was not saved. {error}"

    def _sort(self, classes: dict[int, str | None]) -> None:
        for name in set(classes.values()) - {None, *self._sorting.classes}:
            raise ValueError(f"There is no class {name!r}. {suggest(str(name), self._sorting.classes, 'classes')}")
        fresh = self._known_objects().examples(list(classes))
        added = [each._replace(of_class=name) for each, name in zip(fresh, classes.values(), strict=True) if name]
        found = self._known_objects().find(Sorting.read(self._path).examples).rows
        # A cell that is sorted anew takes the place of what it was before the segmentation changed.
        former = [each for row in classes for each in (found.get(row), *self._heirs.get(row, ())) if each]
        self._save(former, added)
        self._offered = [row for row in self._offered if row not in classes]
        self._update()
        if not self._offered:
            self._fetch(self._mode)

    def _save(self, removed: Sequence[Example], added: Sequence[Example]) -> None:
        gone = {each[:3] for each in (*removed, *added)}

        def edit(old: Sorting) -> Sorting:
            return dataclasses.replace(old, examples=(*(each for each in old.examples if each[:3] not in gone), *added))

        self._sorting = Sorting.change(self._path, edit)
        self._undone_by.append((added, removed))

    def _update(self) -> None:
        """Show the sorting as it now is, and have it learned."""
        objects = self._known_objects()
        self._found = objects.find(self._sorting.examples)
        self._heirs: dict[int, list[Example]] = {}
        for example in self._found.changed:
            if (row := objects.successor(example)) is not None and row not in self._found.rows:
                self._heirs.setdefault(row, []).append(example)
        self._bins.score = self._bins.score | {"is_outdated": True}
        self._show_tiles()
        self._learner.request()

    def _fetch(self, mode: str) -> None:
        """Offer other cells. Those of a list come page by page."""
        sorted_rows, chosen = self._found.rows, self.selection.chosen
        if mode == _CHANGED or mode.startswith(_SORTED):
            listed = [row for row, each in sorted_rows.items() if _SORTED + each.of_class == mode]
            listed = list(self._heirs) if mode == _CHANGED else listed
            is_next = mode == self._mode and self._offered and self._offered[-1] in listed[:-1]
            rows = np.array(listed[listed.index(self._offered[-1]) + 1 :] if is_next else listed, np.intp)
            if mode == _CHANGED and not listed:
                return self._fetch(_RANDOM)
        else:
            is_free = np.ones(len(self.selection.table), bool) if chosen is None else chosen.copy()
            is_free[list(sorted_rows)] = False
            rows = np.flatnonzero(is_free)
            rows = self._rng.choice(rows, min(len(rows), _CANDIDATES), replace=False)
            if mode != _RANDOM and self._lesson and len(rows):
                rows = self._best(rows, mode)
        self._mode, self._offered = mode, rows[:_OFFERED].tolist()
        return self._show_tiles()

    def _best(self, rows: Array, mode: str) -> Array:
        """The likely cells of a class are not the likeliest, which would teach nothing."""
        names, probabilities = self._guess(rows)
        if mode != _UNCERTAIN:
            return rows[names == mode.removeprefix(_LIKELY)]
        order = rows[np.argsort(probabilities, kind="stable")]
        return order[~np.isin(order, self._offered)] if mode == self._mode and len(rows) > _OFFERED else order

    def _guess(self, rows: Sequence[int] | Array) -> tuple[Array, Array]:
        assert self._lesson
        forest = self._lesson.forest
        probabilities = forest.probabilities(samples_of(self.selection.table, self._lesson.features, rows))
        return np.take(forest.classes, probabilities.argmax(axis=1)), probabilities.max(axis=1)

    def _learn(self) -> None:
        with self.selection.lock:
            objects, sorting = self._objects, self._sorting
        if objects is None or self.comm is None:
            return
        try:
            lesson = Lesson(objects, sorting, *self._options)
            score, _ = _score_of(lesson), lesson.forest
        except ValueError as error:
            lesson, score = None, {"text": str(error)}
        with self.selection.lock:
            if objects is self._objects and sorting is self._sorting and self.comm is not None:
                self._lesson, self._bins.score = lesson, score
                self._show_tiles()

    def _show_tiles(self) -> None:
        tiles, classes, lesson = Tiles.of(self.selection), self._sorting.classes, self._lesson
        remarks: dict[int, tuple[str, str]] = {}
        if lesson and self._offered:
            guesses = zip(self._offered, *self._guess(self._offered), strict=True)
            remarks = {
                row: (f"{share:.0%} {name}", name) for row, name, share in guesses if row not in self._found.rows
            }
        if lesson and lesson.guesses is not None:
            missed = ((row, name) for row, name in zip(lesson.rows.tolist(), lesson.guesses, strict=True))
            known = self._found.rows
            remarks |= {row: (f"{name}?", name) for row, name in missed if row in known and known[row].of_class != name}
        remarks |= {row: (f"was {was[0].of_class}", was[0].of_class) for row, was in self._heirs.items()}

        def tile(row: int) -> dict[str, Any]:
            caption, name = remarks.get(row, ("", classes[0]))
            return tiles.tile(row, caption=caption, colour=group_colour(classes.index(name)))

        modes = [_RANDOM, *([_UNCERTAIN, *(_LIKELY + name for name in lesson.names)] if lesson else [])]
        modes += [*(_SORTED + name for name in classes), *[_CHANGED] * bool(self._heirs), self._mode]
        members = [[row for row, each in self._found.rows.items() if each.of_class == name] for name in classes]
        with self._bins.hold_sync():
            self._bins.offer = {
                "table": self._tables,
                "tiles": list(map(tile, self._offered)),
                "modes": list(dict.fromkeys(modes)),
                "mode": self._mode,
                "changed": len(self._found.changed),
                "can_undo": bool(self._undone_by),
            }
            self._bins.bins = [
                {"name": name, "colour": group_colour(at), "count": len(rows), "tiles": [*map(tile, rows[-_IN_BIN:])]}
                for at, (name, rows) in enumerate(zip(classes, members, strict=True))
            ]


def _score_of(lesson: Lesson) -> dict[str, Any]:
    if lesson.guesses is None:
        return {"text": lesson.caveat}
    counts = lesson.confusion[[f"as_{name}" for name in lesson.names]].to_numpy(int).tolist()
    lines = zip(lesson.names, counts, lesson.confusion["recall"], strict=True)
    right = np.count_nonzero(lesson.guesses == lesson.classes)
    return {
        "matrix": [
            ["Sorted as", *(f"Taken for {name}" for name in lesson.names), "Right"],
            *([name, *own, f"{recall:.0%}"] for name, own, recall in lines),
        ],
        "text": f"{right} of {len(lesson.rows)} are recognised by a classifier that saw nothing of their "
        f"{lesson.group_name}. It learns from {len(lesson.features)} measurements. {lesson.caveat}",
        "features": lesson.features,
    }
