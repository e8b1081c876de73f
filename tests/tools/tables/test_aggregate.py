import numpy as np
import pandas as pd
import pytest
import tifffile

from bioimageflow_nb import IndexAlignmentError
from bioimageflow_nb.tools import (
    Aggregate,
    ColumnRegex,
    CrossJoin,
    Files,
    FilterRows,
    Generate,
    InnerJoin,
    LabelObjects,
    MeasureObjects,
)
from tests.toys import table_tool


@pytest.fixture
def images(wf, tmp_path):
    """Label images with objects of 2 and 4 pixels, with none, and with one of 6."""
    (tmp_path / "labels").mkdir()
    for name, areas in {"A1_1": (2, 4), "A2_1": (), "A1_2": (6,)}.items():
        labels = np.zeros((8, 8), "uint16")
        for label, area in enumerate(areas, 1):
            labels[2 * label, :area] = label
        tifffile.imwrite(tmp_path / "labels" / f"{name}.tif", labels)
    return ColumnRegex()(Files()(path=tmp_path / "labels"), column_name="stem", regex=r"(?P<well>A\d)")


@pytest.fixture
def cells(images):
    return MeasureObjects()(labels=images["path"])


def test_an_image_without_objects_counts_zero(images, cells):
    counts = Aggregate()(cells, images, columns="area", statistics=["mean", "sum"])

    table = InnerJoin()(counts, LabelObjects()(mask=images["path"])).compute()

    assert table["stem"].tolist() == ["A1_1", "A1_2", "A2_1"]
    assert table["count"].tolist() == [2, 1, 0]
    assert table["area_sum"].tolist() == [6, 6, 0]
    np.testing.assert_array_equal(table["area_mean"], [3, 6, np.nan])


def test_the_empty_image_alone(images):
    empty = FilterRows()(images, column_name="well", values=["A2"])
    cells = MeasureObjects()(labels=empty["path"])

    assert Aggregate()(cells, empty).compute()["count"].tolist() == [0]
    for by in (None, "label"):
        assert Aggregate()(cells, by=by).compute()["area_mean"].empty


def test_per_image_straight_on_the_objects(wf, images, cells):
    counts = Aggregate()(cells)

    table = InnerJoin()(cells, counts, images).compute()

    assert table["count"].tolist() == [2, 2, 1]
    assert table["area_mean"].tolist() == [3, 3, 6]
    assert not {"label_mean", "centroid_x_mean", "bbox_min_x_mean"} & set(table)
    assert wf.trace(counts)["source"].tolist() == images.compute()["path"].tolist()[:2]


def test_groups_come_from_either_table(images, cells):
    by_well = Aggregate()(cells, images, by="well", columns="area").compute().fillna({"area_mean": -1, "unit": ""})
    by_both = Aggregate()(cells, images, by=["well", "label"], columns=[]).compute()

    assert by_well.to_numpy().tolist() == [["A01", 2, 3, 4.0, "px"], ["A02", 1, 0, -1, ""]]
    assert by_both.to_numpy().tolist() == [["A01", 1, 2, 2, "px"], ["A01", 2, 1, 1, "px"]]


def test_a_sweep_is_counted_for_each_setting(images):
    sweep = CrossJoin()(images, Generate()(column_name="smallest", values=[0, 3]))
    cells = MeasureObjects()(labels=LabelObjects()(mask=sweep["path"], min_size=sweep["smallest"])["labels"])

    assert Aggregate()(cells, sweep).compute()["count"].tolist() == [2, 1, 1, 1, 0, 0]
    with pytest.raises(ValueError, match="split more than once"):
        Aggregate()(cells).compute()


def test_a_failed_image_is_not_counted_as_empty(wf, tmp_path, images, cells):
    (tmp_path / "labels/A1_2.tif").write_bytes(b"II*\0")

    with pytest.warns(UserWarning, match="1 row failed"):
        counts = wf.compute(Aggregate()(cells, images), on_error="continue")

    assert "A1_2.tif" not in counts.index
    assert counts.loc["A1_1.tif", "count"] == 2


def test_the_wrong_images_are_refused(tmp_path, images, cells):
    with pytest.raises(ValueError, match="Swap the two tables"):
        Aggregate()(images, cells).compute()
    with pytest.raises(IndexAlignmentError, match="unrelated"):
        Aggregate()(cells, Files()(path=tmp_path / "labels")).compute()


def test_statistics_equal_pandas_and_an_empty_key_is_a_group(wf, table):
    random = np.random.default_rng(0)
    columns = {"drug": random.choice(["a", "a::b", None], 40).tolist(), "v": [None, *random.normal(size=39).tolist()]}
    statistics = ["mean", "median", "std", "sem", "min", "max", "sum"]

    summary = Aggregate()(table(**columns), by="drug", statistics=statistics).compute()

    grouped = pd.DataFrame(columns).groupby("drug", sort=False, dropna=False)["v"]
    np.testing.assert_allclose(summary.iloc[:, 1:], grouped.agg(["size", *statistics]))
    assert summary.columns.tolist() == ["drug", "count", *(f"v_{name}" for name in statistics)]
    assert sorted(summary.index) == ["(empty)", "a", "a%3A%3Ab"]


def test_units_are_never_mixed(wf, table):
    rows = table(well=["A01", "B01"], area=[100, 4], unit=["px", "µm"])

    with pytest.raises(ValueError, match=r"have different units \('px', 'µm'\)"):
        Aggregate()(rows, by="well").compute()
    assert Aggregate()(rows, by=["well", "unit"]).compute()["area_mean"].tolist() == [100, 4]
    with pytest.raises(ValueError, match="'unit' must hold numbers"):
        Aggregate()(rows, by="well", columns="unit").compute()


def test_the_unit_of_a_dose_is_not_taken_for_that_of_an_area(images, cells):
    dosed = CrossJoin()(images, Generate()(column_name="unit", values=["µM"]))

    first = Aggregate()(cells, dosed).compute().iloc[0]

    assert (first["unit"], first["unit_1"]) == ("px", "µM")


def test_spellings_of_one_well_or_accent_are_one_group(wf, table):
    rows = table(well=["A1", "a01", "A2"], drug=["caf\u00e9", "cafe\u0301", "caf\u00e9"])

    assert Aggregate()(rows, by=["well", "drug"]).compute()["count"].tolist() == [2, 1]


def test_the_unit_of_the_areas_is_found_behind_those_of_the_doses(wf, table):
    rows = table(well=["A01", "B01"], unit=["nM", "µM"], area=[100, 4], unit_1=["px", "px"])

    summary = Aggregate()(rows, by="well").compute()

    assert summary.to_dict("list") == {
        "well": ["A01", "B01"],
        "count": [1, 1],
        "area_mean": [100, 4],
        "unit_1": ["px"] * 2,
    }


def test_a_column_that_objects_and_images_disagree_on_is_not_picked_for_the_user(images, cells):
    tagged = table_tool(lambda df: df.assign(label=7))(images)

    with pytest.raises(ValueError, match="both have a column 'label', with different values"):
        Aggregate()(cells, tagged, by="label").compute()
