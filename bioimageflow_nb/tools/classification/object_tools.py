"""Teach a classifier with a few sorted cells, and give every cell a class."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from bioimageflow_nb.core import Arguments, Category, Connectable, GUIMeta, IOModel, Range, Template
from bioimageflow_nb.graph.table_tool import DataFrameTool
from bioimageflow_nb.tools.tables.base import Parameters, listed

if TYPE_CHECKING:
    import pandas as pd


class TrainObjectClassifier(DataFrameTool):
    """Learn classes, with a random forest, from the objects of a table that were sorted in an `ObjectClassifier`.

    It gives the confusion matrix: a row for each `class`, with its number of `examples`, how many were taken for each
    class (`as_<class>`), and the share that was right (`recall`). Each example is judged by a forest that saw nothing
    of its well, or without wells of its image. `model` is the forest of all examples, for `ClassifyObjects`.

    By default it learns from the measurements alone: never from ids, positions, or what is the same for a whole image.
    An example counts only while its image has an object with the very same bounding box. Others are left out, with a
    warning. If most have changed, or all of one class, that is an error.
    """

    category = Category.MEASUREMENT

    class Inputs(IOModel):
        examples: Annotated[Path, GUIMeta("Examples", "The file that ObjectClassifier writes.", Connectable.NEVER)]
        features: Annotated[str | list[str] | None, GUIMeta("Features", "By default, every measurement.")] = None
        group_by: Annotated[
            str | list[str] | None, GUIMeta("Score by", "What is held out together. By default a well, or an image.")
        ] = None
        seed: Annotated[int, Range(0, 2**32 - 1), GUIMeta("Seed", "Another one gives a slightly different model.")] = 0

    class Outputs(IOModel):
        model: Path = Template("object_classifier.npz")

    @classmethod
    def resolve_outputs(cls, inputs: Parameters = None) -> None:
        """The columns are named after the classes in the file."""

    def transform(self, df: "pd.DataFrame", arguments: Arguments) -> "pd.DataFrame":
        from bioimageflow_nb.tools.classification.examples import Objects, Sorting
        from bioimageflow_nb.tools.classification.objects import Lesson, units_of

        sorting = Sorting.read(arguments.examples)
        lesson = Lesson(Objects(df), sorting, arguments.features, arguments.group_by, arguments.seed)
        if lesson.left_out:
            self.warn(f"{lesson.left_out} They are left out. Review them in ObjectClassifier.")
        if lesson.caveat:
            self.warn(lesson.caveat)
        about = {"features": lesson.features, "classes": lesson.names, "units": units_of(df)}
        lesson.forest.save(arguments.model, "objects", about)
        return lesson.confusion.assign(model=str(arguments.model))


class ClassifyObjects(DataFrameTool):
    """Add a class to each row of a table of objects, as in `ClassifyObjects()(cells, trained)`.

    `trained` is a `TrainObjectClassifier`, or else `model` names a copy of its file. The new columns are `class`,
    `class_probability`, and for each class `is_<class>`, which is 0 or 1, so that its mean in a well is a share.
    With `column_name="phase"`, they are `phase`, `phase_probability` and `phase_is_<class>`.
    """

    category = Category.MEASUREMENT

    class Inputs(IOModel):
        model: Annotated[Path | None, GUIMeta("Model", "In place of a second table.", Connectable.NEVER)] = None
        column_name: Annotated[str, GUIMeta("Column", "What the column of classes is called.")] = "class"

    def merge_dataframes(self, dfs: list["pd.DataFrame"], arguments: Arguments) -> "pd.DataFrame":
        import numpy as np
        import pandas as pd

        from bioimageflow_nb.tools.classification.forest import Forest
        from bioimageflow_nb.tools.classification.objects import probabilities_of, units_of

        models = {path for df in dfs[1:] for path in df.get("model", [None])} | ({arguments.model} - {None})
        if not dfs or len(models) != 1 or None in models:
            raise ValueError(
                "Pass the objects and one classifier, as in ClassifyObjects()(cells, TrainObjectClassifier()(cells, "
                "examples=...))."
            )
        table, name, (forest, about) = dfs[0], arguments.column_name, Forest.load(str(models.pop()), "objects")
        if lacking := [each for each in about["features"] if each not in table]:
            raise ValueError(f"The classifier needs the columns {listed(lacking)}. Measure as for its training.")
        if (units := units_of(table)) and about["units"] and units != about["units"]:
            raise ValueError(
                f"The classifier learned from lengths in {listed(about['units'])}, and these are in {listed(units)}. "
                "Give MeasureObjects a pixel_size."
            )
        probabilities = probabilities_of(table, forest, about["features"])
        best = probabilities.argmax(axis=1)
        added = {name: pd.array(forest.classes, "str").take(best), f"{name}_probability": probabilities.max(axis=1)}
        start = "is" if name == "class" else f"{name}_is"  # Two classifiers may each have a class "other".
        added |= {f"{start}_{each}": (best == forest.classes.index(each)).astype(np.int64) for each in about["classes"]}
        if taken := [each for each in added if each in table]:
            raise ValueError(
                f"The table has the columns {listed(taken)} already. Choose another column_name, or rename them with "
                "SelectColumns."
            )
        return pd.concat([table, pd.DataFrame(added, table.index)], axis="columns")
