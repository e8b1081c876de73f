import numpy as np
import pandas as pd
import pytest

from bioimageflow_nb import BindingError, ColumnNotFoundError, IndexAlignmentError, Workflow
from bioimageflow_nb import tools as t
from bioimageflow_nb.sources import write_tiff

LABELS = np.zeros((20, 30), "uint8")
LABELS[2:12, 2:12], LABELS[4:18, 12:20], LABELS[15:19, 24:29] = 2, 3, 7
IMAGE = np.random.default_rng(0).integers(0, 256, (2, 20, 30), "uint8")


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_tiff("labels.tif", LABELS, axes="YX")
    write_tiff("image.tif", IMAGE, axes="CYX", channel_names=("DNA", "ER"), pixel_size={"Y": 0.5, "X": 0.5})


def measured(**inputs):
    with Workflow("results"):
        return t.MeasureObjects()(**{"labels": "labels.tif"} | inputs).compute()


def test_all_features_of_all_channels_in_micrometres(features):
    families = "shape intensity texture radial colocalisation neighbours"
    expected = features(families, LABELS, {"DNA": IMAGE[0], "ER": IMAGE[1]}, (0.5, 0.5), texture_distance=2)

    for _ in ("fresh", "cached"):
        table = measured(image="image.tif", features="all", texture_distance="1 µm")
        pd.testing.assert_frame_equal(table[expected.columns].reset_index(drop=True), expected)
    assert set(table.columns) == {*expected.columns, "unit"}
    assert (table["perimeter"].iloc[0], table["unit"].iloc[0]) == (18, "µm")


def test_features_add_to_the_default_columns():
    default = measured(image="image.tif", channel="ER")
    table = measured(image="image.tif", channel="ER", features=["intensity", "neighbours"])

    pd.testing.assert_frame_equal(table[default.columns], default)
    assert table["neighbour_count"].tolist() == [1, 1, 0]
    assert "median_intensity" in table
    assert "perimeter" not in table


def test_all_means_the_families_that_the_image_allows():
    assert measured(features="all").equals(measured(features=["shape", "neighbours"]))
    assert measured(image="image.tif", channel=0, features="all").filter(like="pearson").shape == (3, 0)


def test_a_series_of_volumes_with_an_empty_frame():
    volume = np.stack([LABELS] * 3)
    write_tiff("series.tif", np.stack([volume, 0 * volume, volume * (volume == 7)]), axes="TZYX", time_step=5)

    table = measured(labels="series.tif", image="series.tif", features="all", pixel_size=(2, 1, 1))

    assert table[["time_s", "label", "convex_area"]].to_numpy().tolist() == [
        [0, 2, 600],
        [0, 3, 672],
        [0, 7, 120],
        [10, 7, 120],
    ]
    assert table["euler_number"].dtype == "int64"


@pytest.mark.parametrize(
    ("inputs", "error", "message"),
    [
        ({"features": ["shpe"]}, BindingError, "shape"),
        ({"features": "texture"}, ValueError, "Pass image="),
        ({"features": "colocalisation", "image": "image.tif", "channel": 0}, ValueError, "StackImages"),
        ({"features": "all", "image": "labels.tif", "texture_distance": "2 µm"}, ValueError, "Pass pixel_size="),
        ({"features": "all", "image": "image.tif", "texture_range": (9, 9)}, ValueError, "a low and a higher"),
    ],
)
def test_what_cannot_be_measured_is_refused(inputs, error, message):
    with pytest.raises(error, match=message):
        measured(**inputs)


def test_the_default_columns_are_known_before_a_run():
    with Workflow("results"):
        with pytest.raises(ColumnNotFoundError, match="solidity"):
            t.MeasureObjects()(labels="labels.tif")["solidity"]
        assert t.MeasureObjects()(labels="labels.tif", features="shape")["solidity"]


def test_compartments_are_joined_into_one_row_for_each_cell():
    with Workflow("results"):
        found = t.Files()(path="labels.tif")
        cells = t.MeasureObjects()(labels=t.ExpandLabels()(labels=found["path"], distance=1)["labels"])
        large = t.FilterObjects()(labels=found["path"], min_size=50)
        nuclei = t.MeasureObjects()(labels=large["labels"], features="shape")
        joined = t.JoinCompartments()(cells, nuclei, prefixes=["cell", "nucleus"])
        table, profile = joined.compute(), t.Aggregate()(joined).compute()

    assert table[["label", "cell_area"]].to_numpy().tolist() == [[2, 132], [3, 146], [7, 38]]
    np.testing.assert_equal(table["nucleus_perimeter"].to_numpy(), [36, 40, np.nan])
    assert table.filter(regex="label|unit|centroid_x").columns.tolist() == ["label", "centroid_x", "unit"]
    assert profile["nucleus_area_mean"].item() == 106


def test_tables_that_are_no_compartments_of_one_cell_are_refused():
    with Workflow("results"):
        found = t.Files()(path="labels.tif")
        cells, in_micrometres = (t.MeasureObjects()(labels=found["path"], pixel_size=size) for size in (None, 2))
        others = t.MeasureObjects()(
            labels=t.LabelObjects()(mask=t.Threshold()(image=found["path"], value=2)["mask"])["labels"]
        )
        for second, prefixes, error, message in [
            (others, "ab", IndexAlignmentError, "cannot pair"),
            (in_micrometres, "ab", ValueError, "'px', 'µm'"),
            (found, "ab", ColumnNotFoundError, "a row for each object"),
            (cells, "aa", ValueError, "a prefix of its own"),
        ]:
            with pytest.raises(error, match=message):
                t.JoinCompartments()(cells, second, prefixes=list(prefixes)).compute()


@pytest.mark.parametrize("features", [None, "all"])
@pytest.mark.parametrize("axes", ["YX", "TZYX"])
def test_a_plate_with_no_objects_has_the_columns_and_types_of_one_with_some(features, axes):
    labels = LABELS if axes == "YX" else np.stack([[LABELS] * 3] * 2)
    for name, each in {"some": labels, "none": 0 * labels}.items():
        write_tiff(f"{name}.tif", each, axes=axes)
    expected = measured(labels="some.tif", image="some.tif", features=features).dtypes

    for _ in ("fresh", "cached"):
        table = measured(labels="none.tif", image="some.tif", features=features)
        assert table.empty
        pd.testing.assert_series_equal(table.dtypes, expected)
