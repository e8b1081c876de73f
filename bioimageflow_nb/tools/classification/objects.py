"""Learn classes of objects from their measurements, and say honestly how well that went."""

import re
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bioimageflow_nb.kernels.regions import Array
from bioimageflow_nb.tools.classification.examples import Objects, Sorting, file_of
from bioimageflow_nb.tools.classification.forest import Forest
from bioimageflow_nb.tools.profiles.selection import features_of
from bioimageflow_nb.tools.tables.base import column_of, distinct_rows, listed, names_in, unit_columns
from bioimageflow_nb.tools.tables.columns import as_numbers
from bioimageflow_nb.tools.tables.wells import comparable

_FOLDS = 5
_BATCH = 2**15
# Ids and places under names that users' own tools give them, and the verdicts of an earlier classifier.
_NO_FEATURE = re.compile(
    r"(.*_)?(parent|index|frame|object_?number|probability|bbox.*|centroid.*|(center|centre|position|pos)_[zyx])"
    r"|[tzyx]|is_.*|location_.*",
    re.IGNORECASE,
)


class Lesson:
    """The sorted objects that a table has, and what a forest learns from them.

    Attributes:
        rows: Their positions in the table, in its order.
        classes: The class of each.
        names: The classes that have examples, in the order of the file.
        features: The columns that are learned from.

    Raises:
        ValueError: If so many examples no longer apply that the forest would not be the one that was taught.
    """

    def __init__(
        self,
        objects: Objects,
        sorting: Sorting,
        features: str | list[str] | None = None,
        group_by: str | list[str] | None = None,
        seed: int = 0,
    ) -> None:
        self._objects, self._seed = objects, seed
        self.found = found = objects.find(sorting.examples)
        self.rows = np.array(sorted(found.rows), np.intp)
        self.classes = np.array([found.rows[row].of_class for row in sorted(found.rows)], np.str_)
        self.names = [name for name in sorting.classes if name in self.classes]
        lost = {each.of_class for each in (*found.changed, *found.absent)} - set(self.names)
        if lost or len(found.changed) > len(found.rows):
            also = f"None is left of {listed(sorted(lost))}. " if lost else ""
            raise ValueError(f"{self.left_out} {also}Review them in ObjectClassifier, or sort more.")
        if len(self.names) < 2:
            raise ValueError("A classifier needs examples of two classes or more. Sort some into each.")
        self.features = names_in(features) or self._measurements()
        self._samples = samples_of(objects.table, self.features, self.rows)
        self._groups, self.group_name = self._grouping(group_by)

    @property
    def left_out(self) -> str:
        """What became of the examples that do not apply, if there are any."""
        rows, changed, absent = self.found
        total = len(rows) + len(changed) + len(absent)
        reasons = {"have changed or gone since they were sorted": changed, "are in images that the table lacks": absent}
        return " ".join(
            f"{len(examples)} of the {total} sorted objects {reason} ({listed(each.image for each in examples)})."
            for reason, examples in reasons.items()
            if examples
        )

    @cached_property
    def forest(self) -> Forest:
        return self._grow(np.ones(len(self.rows), bool))

    @cached_property
    def guesses(self) -> Array | None:
        """The class of each example according to a forest that saw none of its group. None with a single group."""
        groups = np.unique(self._groups)
        if len(groups) < 2:
            return None
        # Groups are dealt out in the order of their commonest class, so that each fold gets some of each class.
        commonest = [pd.Series(self.classes[self._groups == group]).mode()[0] for group in groups]
        folds = (np.argsort(np.argsort(commonest, kind="stable")) % _FOLDS)[np.searchsorted(groups, self._groups)]
        guesses = np.empty_like(self.classes)
        for fold in np.unique(folds):
            forest = self._grow(folds != fold)
            guesses[folds == fold] = np.take(
                forest.classes, forest.probabilities(self._samples[folds == fold]).argmax(1)
            )
        return guesses

    @cached_property
    def confusion(self) -> pd.DataFrame:
        """For each class, its `examples`, how many were taken for each class, and the share that was right."""
        table = pd.DataFrame(index=pd.Index(self.names, name="class"))
        table["examples"] = [np.count_nonzero(self.classes == name) for name in self.names]
        for guess in self.names:
            counts = (np.count_nonzero((self.classes == name) & (self.guesses == guess)) for name in self.names)
            table[f"as_{guess}"] = pd.array([None if self.guesses is None else each for each in counts], "Int64")
        right = np.diag(table.iloc[:, 1:].to_numpy(float, na_value=np.nan))
        return table.assign(recall=right / table["examples"])

    @property
    def caveat(self) -> str:
        """Why the confusion matrix is missing, or too harsh."""
        if self.guesses is None:
            return f"There is no score, since all examples are from one {self.group_name}. Sort some from another."
        if lonely := [name for name in self.names if len(set(self._groups[self.classes == name])) == 1]:
            return f"All examples of {listed(lonely)} are from one {self.group_name}, so none can be recognised."
        return ""

    def _grow(self, is_used: Array) -> Forest:
        return Forest.grow(self._samples[is_used], self.classes[is_used], seed=self._seed, class_weight="balanced")

    def _measurements(self) -> list[str]:
        """A dose or a focus is the same for all objects of an image. That gives it away, whatever it is called."""
        table, codes = self._objects.table, self._objects.codes
        names = [name for name in features_of(table, None, []) if not _NO_FEATURE.fullmatch(name)]
        rows = np.flatnonzero(np.isin(codes, codes[self.rows]))
        frames = [codes[rows], *([table["time"].take(rows).to_numpy()] if "time" in table else [])]
        images = table[names].take(rows).groupby(frames, dropna=False)
        if images.ngroups < len(rows):
            varies = (images.max() > images.min()).any()
            names = [name for name in names if varies[name]]
        if not names:
            raise ValueError("No measurement differs between the objects of an image. Name some with features=.")
        return names

    def _grouping(self, by: str | list[str] | None) -> tuple[Array, str]:
        """Cells of one well, or of one movie, resemble each other for reasons that have nothing to do with a class."""
        table = self._objects.table
        names = names_in(by) or [name for name in ("plate", "well") if name in table and "well" in table]
        if not names:
            images = self._objects.images[self._objects.codes[self.rows]]
            return pd.factorize(images.map(file_of))[0], "image"
        keys = {name: comparable(name, column_of(table, name).take(self.rows)) for name in names}
        return distinct_rows(pd.DataFrame(keys), names)[1], names[-1]


def samples_of(table: pd.DataFrame, features: list[str], rows: Any) -> Array:
    return np.column_stack([as_numbers(column_of(table, name).iloc[rows]) for name in features])


def probabilities_of(table: pd.DataFrame, forest: Forest, features: list[str]) -> Array:
    """A batch at a time, so that millions of rows are never copied whole."""
    batches = (slice(start, start + _BATCH) for start in range(0, len(table), _BATCH))
    parts = [forest.probabilities(samples_of(table, features, batch)) for batch in batches]
    return np.concatenate([np.empty((0, len(forest.classes)), np.float32), *parts])


def units_of(table: pd.DataFrame) -> list[str]:
    return sorted({unit for name in unit_columns(table) for unit in table[name].dropna().unique()})
