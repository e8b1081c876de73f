import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import confusion_matrix
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict

from bioimageflow_nb.core import Arguments
from bioimageflow_nb.tools import ClassifyObjects
from bioimageflow_nb.tools.classification.examples import Objects, Sorting
from bioimageflow_nb.tools.classification.objects import Lesson


def cells(images=4, count=10):
    rng, rows = np.random.default_rng(0), images * count
    label = np.tile(np.arange(1, count + 1), images)
    box = {"bbox_min_y": 0, "bbox_max_y": 9, "bbox_min_x": 10 * label, "bbox_max_x": 10 * label + 9}
    columns = {"label": label, "area": rng.normal(size=rows), "mean": rng.normal(size=rows), **box, "unit": "px"}
    return pd.DataFrame(columns, [f"{row // count}.tif::{row % count}" for row in range(rows)])


def sort(table, classes):
    examples = Objects(table).examples(np.arange(len(classes)))
    return Sorting(
        ("a", "b"), tuple(each._replace(of_class=name) for each, name in zip(examples, classes, strict=True))
    )


def test_the_confusion_matrix_is_scikit_learns_with_one_image_left_out():
    table = cells()
    classes = np.where(table["area"] + np.random.default_rng(1).normal(size=40) > 0, "a", "b")

    lesson = Lesson(Objects(table), sort(table, classes))

    forest = RandomForestClassifier(random_state=0, class_weight="balanced")
    guesses = cross_val_predict(
        forest, table[["area", "mean"]], classes, groups=np.arange(40) // 10, cv=LeaveOneGroupOut()
    )
    assert lesson.confusion[["as_a", "as_b"]].to_numpy().tolist() == confusion_matrix(classes, guesses).tolist()


def test_knowing_the_well_earns_no_score():
    """The classes are whole wells, each of a brightness of its own that says nothing of its class."""
    table, well = cells(images=8, count=5), np.arange(40) // 10
    table = table.assign(area=table["area"] / 20 + well, well=[f"A0{each + 1}" for each in well]).drop(columns="mean")
    sorting = sort(table, np.where(well % 2, "a", "b"))

    assert Lesson(Objects(table), sorting).confusion["recall"].max() == 0
    assert Lesson(Objects(table.drop(columns="well")), sorting).confusion["recall"].min() == 1


def test_ids_places_and_what_describes_an_image_are_no_features():
    table, image = cells(), np.arange(40) // 10
    giveaways = ["centroid_y", "parent", "nucleus_label", "track", "x", "is_a", "class_probability", "Metadata_n"]
    table = table.assign(
        **dict.fromkeys(giveaways, table["area"]), temperature=image * 1.5, focus=image / 9, empty=np.nan
    )

    assert Lesson(Objects(table), sort(table, ["a", "b"] * 20)).features == ["area", "mean"]


def test_one_image_gives_no_score():
    lesson = Lesson(Objects(table := cells()), sort(table, ["a", "b"] * 4))

    assert lesson.confusion["recall"].isna().all()
    assert "all examples are from one image" in lesson.caveat


def test_an_example_follows_its_object_and_never_its_id():
    sorting = sort(table := cells(), ["a", "b"] * 10)
    renumbered = table.iloc[1:].assign(label=table["label"].iloc[:-1].to_numpy()).drop(index="1.tif::0")
    renumbered = renumbered.rename(lambda row: f"{row[:5]}::{int(row[7:]) - 1}")
    renumbered.loc["0.tif::2", "bbox_max_x"] += 1

    lesson = Lesson(Objects(renumbered), sorting)

    assert "3 of the 20 sorted objects have changed or gone" in lesson.left_out
    assert (np.where(renumbered["bbox_min_x"].iloc[lesson.rows] % 20, "a", "b") == lesson.classes).all()
    assert [Objects(renumbered).successor(each) for each in lesson.found.changed] == [None, 2, None]


def test_losing_a_class_is_an_error():
    sorting = sort(table := cells(), ["a"] * 10 + ["b"] * 3)

    with pytest.raises(ValueError, match=r"images that the table lacks .* None is left of 'b'"):
        Lesson(Objects(table.iloc[:10]), sorting)


def test_a_table_that_has_lost_its_images_is_refused():
    with pytest.raises(ValueError, match="its own index"):
        Objects(cells().reset_index())


def test_a_model_refuses_other_columns_and_units(tmp_path):
    lesson = Lesson(Objects(table := cells()), sort(table, ["a", "b"] * 4))
    lesson.forest.save(
        model := tmp_path / "m.npz", "objects", {"features": lesson.features, "classes": ["a", "b"], "units": ["px"]}
    )

    def classify(table):
        return ClassifyObjects().merge_dataframes([table], Arguments(model=model, column_name="class"))

    assert classify(table)["class"].tolist()[:8] == ["a", "b"] * 4
    assert "is_a" in classify(table.iloc[:0])
    for faulty, message in (table.drop(columns="mean"), "needs the columns"), (table.assign(unit="µm"), "pixel_size"):
        with pytest.raises(ValueError, match=message):
            classify(faulty)
