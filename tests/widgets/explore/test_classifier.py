import json
from types import SimpleNamespace

import pandas as pd
import pytest

from bioimageflow_nb.tools import ClassifyObjects, Collect, TrainObjectClassifier
from bioimageflow_nb.widgets import ObjectClassifier, ScatterView, TableView


@pytest.fixture
def sorting(study, showing):
    """The five largest and the five smallest nuclei of each image are sorted."""
    table, path = study.wf.compute(study.cells), study.folder / "annotations" / "sizes.json"
    view = showing(ObjectClassifier(study.cells, path, ["large", "small"]))
    by_image = table.sort_values("area").groupby(lambda row: row.partition("::")[0])
    view.sort(by_image.tail(5).index, "large")
    view.sort(by_image.head(5).index, "small")
    yield SimpleNamespace(view=view, table=table, path=path, saved=lambda: json.loads(path.read_bytes())["examples"])
    assert view._learner.idle.wait(100)


def press(view, action, **message):
    view._bins._handle_custom_msg({"do": action, "table": view._bins.offer["table"]} | message, [])


def test_what_is_sorted_is_learned_alike_by_the_view_and_the_workflow(study, sorting, showing):
    trained = TrainObjectClassifier()(study.cells, examples=sorting.path, name="trained")
    classified = ClassifyObjects()(study.cells, trained)

    result = study.wf.compute(Collect()(study.raw, classified))

    assert result.index.equals(sorting.table.index)
    assert result.query("is_large == 1")["area"].min() > result.query("`class` == 'small'")["area"].median()
    confusion = sorting.view.confusion
    assert confusion["examples"].tolist() == [15, 15]
    assert confusion["recall"].min() > 0.8
    pd.testing.assert_frame_equal(study.wf.compute(trained).set_index("class").drop(columns="model"), confusion)
    assert all(row["thumbnail"] for row in showing(TableView(classified))._pages.shown["rows"])

    assert sorting.view._learner.idle.wait(100)
    press(sorting.view, "fetch", mode="likely: large")
    offered = [tile["row"] for tile in sorting.view._bins.offer["tiles"]]
    assert set(result["class"].iloc[offered]) == {"large"}
    press(sorting.view, "sort", rows=offered[:1], into="small")
    assert study.wf.compute(trained)["examples"].tolist() == [15, 16]


def test_each_change_is_saved_at_once_and_two_views_lose_none(study, sorting, showing):
    scatter = showing(ScatterView(study.cells, "area", "label"))
    other = showing(ObjectClassifier(scatter, sorting.path))
    scatter.lasso([(0, 0), (999, 0), (999, 6.5), (0, 6.5)])
    first, second, *_ = rows = [tile["row"] for tile in other._bins.offer["tiles"]]
    assert sorting.table["label"].iloc[rows].max() <= 6

    press(other, "sort", rows=[first], into="large")
    press(sorting.view, "sort", rows=[second], into="small")
    assert len(sorting.saved()) == 32
    press(sorting.view, "sort", rows=[first], into="small")
    assert [each["class"] for each in sorting.saved()[30:]] == ["small", "small"]
    press(sorting.view, "undo")
    press(sorting.view, "undo")
    assert [each["class"] for each in sorting.saved()[30:]] == ["large"]
    press(sorting.view, "sort", rows=[second], into="small", table=-1)
    assert len(sorting.saved()) == 31
    assert other._learner.idle.wait(100)


def test_after_a_new_segmentation_changed_cells_count_only_once_they_are_reviewed(study, sorting):
    view, before = sorting.view, sorting.saved()
    study.mask.update(value=400)
    study.wf.compute(study.cells)

    with pytest.raises(ValueError, match="of the 30 sorted objects have changed or gone"):
        _ = view.confusion
    assert sorting.saved() == before

    press(view, "fetch", mode="changed cells")
    assert all(tile["caption"].startswith("was ") for tile in view._bins.offer["tiles"])
    for _ in range(2):
        press(view, "keep", rows=[tile["row"] for tile in view._bins.offer["tiles"]])
    assert view._bins.offer["changed"] == 0
    assert view.confusion["examples"].tolist() == [15, 15]
    assert view.confusion["recall"].min() > 0.7


def test_hand_work_is_kept_out_of_the_store_and_off_other_files(study):
    study.wf.compute(study.cells)
    with pytest.raises(ValueError, match="lies in the store"):
        ObjectClassifier(study.cells, study.folder / "results" / "a.json", ["a", "b"])
    (other := study.folder / "notes.json").write_text("{}")
    with pytest.raises(ValueError, match="left as it is"):
        ObjectClassifier(study.cells, other, ["a", "b"])
    assert other.read_text() == "{}"
    with pytest.raises(ValueError, match="Annotator keeps its own classes"):
        ObjectClassifier(study.cells, study.folder / "Classes.json", ["a", "b"])
    with pytest.raises(ValueError, match="no objects to sort"):
        ObjectClassifier(study.wf.compute(study.cells)[:0], study.folder / "a.json", ["a", "b"])


def test_the_score_of_rows_that_are_out_of_date_is_refused(study, sorting):
    study.mask.update(value=400)

    with pytest.raises(ValueError, match="out of date"):
        _ = sorting.view.confusion


def test_two_classifiers_may_share_the_name_of_a_class(study, sorting):
    trained = TrainObjectClassifier()(study.cells, examples=sorting.path)

    table = ClassifyObjects()(ClassifyObjects()(study.cells, trained), trained, column_name="size").compute()

    assert table["size_is_large"].tolist() == table["is_large"].tolist() == (table["size"] == "large").tolist()
