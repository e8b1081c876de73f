import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bioimageflow_nb import Image, Workflow, create_source, open_source, tool, view
from bioimageflow_nb.core.disk.busy_files import remove_file
from bioimageflow_nb.sources import write_tiff
from bioimageflow_nb.tools import GaussianSmooth, LabelObjects, Threshold
from bioimageflow_nb.widgets import TableView, WorkflowView

HOSTILE = "<img src=x onerror=alert(1)>"


@pytest.fixture
def table():
    return pd.DataFrame(
        {
            "name": ["img10", "Img2", None, "img1 (a+b)"],
            "area": [3.5, np.nan, 10.0, -1.0],
            "id": np.array([2**63 - 1, 2**63 - 2, 1, 2], "uint64"),
        },
        index=list("abcd"),
    )


def centre_label(viewer):
    viewer.cursor = [int(each) for each in viewer.camera[:2]]
    return int(viewer.readout.rpartition("label ")[2])


@pytest.mark.parametrize(
    ("filters", "rows"),
    [
        ({"area": ">3.5"}, "c"),
        ({"area": ">= 3.5"}, "ac"),
        ({"area": "!=10"}, "ad"),
        ({"area": 10}, "c"),
        ({"area": "-1..4"}, "ad"),
        ({"id": "9223372036854775806"}, "b"),
        ({"name": "IMG1"}, "ad"),
        ({"name": "(a+b"}, "d"),
        ({"name": "=img10"}, "a"),
        ({"name": "img", "area": "<0"}, "d"),
        ({"row": "c"}, "c"),
    ],
)
def test_filters(showing, table, filters, rows):
    shown = showing(TableView(table))

    shown.filter(filters)

    assert "".join(shown.rows.index) == rows


@pytest.mark.parametrize(
    ("column", "descending", "rows"),
    [("area", False, "dacb"), ("area", True, "cadb"), ("name", False, "dbac"), ("name", True, "abdc")],
)
def test_sorting_is_natural_with_missing_values_last(showing, table, column, descending, rows):
    shown = showing(TableView(table))

    shown.sort(column, descending)

    assert "".join(shown.rows.index) == rows


def test_a_faulty_filter_is_explained(showing, table):
    shown = showing(TableView(table))
    with pytest.raises(ValueError, match="Filter area with 5, >5"):
        shown.filter({"area": "large"})
    with pytest.raises(KeyError, match="area"):
        shown.sort("aera")

    shown._pages.filters = {"2": "large"}

    assert "got 'large'" in shown._pages.shown["problem"]


def test_only_one_page_of_a_million_rows_is_sent(showing):
    shown = showing(TableView(pd.DataFrame({"n": np.arange(1_000_000)}), page_size=3))
    shown.filter({"n": "<500000"})
    shown.sort("n", descending=True)

    shown._pages.page = 1

    assert [row["cells"][1] for row in shown._pages.shown["rows"]] == ["499996", "499995", "499994"]
    assert shown._pages.shown["summary"] == "4–6 of 500,000 rows (filtered from 1,000,000)"


def test_selecting_an_object_shows_it_in_its_own_image(showing, study):
    study.wf.compute(study.cells)
    shown = showing(TableView(study.cells))
    shown.filter({"row": "nuclei_2"})
    shown.sort("area")

    shown.select(3)

    assert centre_label(shown.viewer) == shown.viewer.selected == shown.rows["label"].iloc[3]
    raw = open_source(study.folder / "images" / "nuclei_2.tif")
    assert f"value {raw[tuple(shown.viewer.cursor)]} " in shown.viewer.readout
    assert len({row["thumbnail"] for row in shown._pages.shown["rows"]}) == 8


@pytest.mark.filterwarnings("ignore:.*failed")
@pytest.mark.parametrize("is_nested", [False, True])
def test_a_table_that_lacks_a_failed_row_says_so(showing, study, is_nested):
    node, damaged = study.smooth, study.folder / "images" / "nuclei_2.tif"
    if is_nested:
        with Workflow(name="inner") as inner:
            inner.output("image", GaussianSmooth()(image=inner.input("raw", Path), sigma=1)["image"])
        with study.wf:
            node = inner(raw=study.raw["path"])
    damaged.write_text("no image")
    study.wf.compute(node, on_error="continue")

    partial = showing(TableView(node))

    assert partial.rows.index.tolist() == ["nuclei_1.tif", "nuclei_3.tif"]
    assert "are missing" in partial._pages.shown["summary"]
    remove_file(damaged)
    study.wf.compute(node)
    assert showing(TableView(node))._pages.shown["summary"] == "1–2 of 2 rows"


def test_a_mistyped_column_is_not_taken_for_a_path(showing, study):
    files = study.wf.compute(study.raw)
    with pytest.raises(KeyError, match="Did you mean: path"):
        TableView(files, image="pth")
    with pytest.raises(TypeError, match=r"as in table\['path'\]"):
        view(files)


def test_a_centroid_in_micrometres_is_turned_into_pixels(showing, study):
    cells = study.wf.compute(study.cells)[["label", "centroid_y", "centroid_x", "unit"]]
    shown = showing(TableView(cells, labels=study.nuclei["labels"]))

    shown.select(-1)

    assert centre_label(shown.viewer) == cells["label"].iloc[-1]


def test_an_object_is_found_in_time_and_depth(showing):
    labels = np.zeros((3, 9, 40, 40), "uint64")
    labels[2, 6:9, 30:34, 4:8] = 2**63 - 1
    box = {"bbox_min_z": 6, "bbox_max_z": 9, "bbox_min_y": 30, "bbox_max_y": 34, "bbox_min_x": 4, "bbox_max_x": 8}
    shown = showing(TableView(pd.DataFrame([{"label": 2**63 - 1, "time": 2, "area": 1.5, **box}]), labels=labels))

    shown.select(0)

    assert shown.viewer.position == {"T": 2, "Z": 7}
    assert centre_label(shown.viewer) == shown.viewer.selected == 2**63 - 1


def test_a_frame_of_paths_gets_thumbnails_and_shows_no_machine_path(showing, study):
    shown = showing(TableView(study.wf.compute(study.raw)))

    html = shown._repr_mimebundle_()["text/html"]

    assert html.count("data:image/png") == 3
    assert str(study.folder) not in html


@pytest.mark.parametrize("frame", [pd.DataFrame(), pd.DataFrame({"a": []}), pd.DataFrame([[[1], {}]], columns=[0, 0])])
def test_odd_tables_show(showing, frame):
    assert len(showing(TableView(frame))._pages.shown["rows"]) == len(frame)


def test_text_stays_text_in_a_saved_notebook(showing):
    html = showing(TableView(pd.DataFrame({HOSTILE: [HOSTILE]}, index=[HOSTILE])))._repr_mimebundle_()["text/html"]

    assert html.count("&lt;img src=x") == 3
    assert "<img" not in html


@tool
def halve(image: Image) -> Image:
    return image[::2, ::2]


def test_labels_go_over_the_first_image_that_fits_them(showing, study):
    with study.wf:
        nuclei = LabelObjects()(mask=Threshold()(image=halve(study.raw["path"])["image"])["mask"])
    study.wf.compute(nuclei)

    (shown := showing(TableView(nuclei))).select(0)

    assert shown.viewer.about["facts"].startswith("128 × 128")


def test_images_are_found_after_other_files_and_within_a_plate(showing, tmp_path):
    create_source(field := tmp_path / "plate.zarr" / "A" / "0.ome.zarr", (8, 9), "uint8")
    paths = [str(tmp_path / "LICENSE.txt"), str(field.rename(field.with_name("0")))]

    (shown := showing(TableView(pd.DataFrame({"path": paths})))).select(1)

    assert shown.viewer.about["facts"].startswith("8 × 9")


def test_a_table_that_lost_its_index_says_why_it_has_no_images(showing, table):
    (shown := showing(TableView(table.reset_index(), image=pd.Series({"a": np.eye(9)})))).select(0)

    assert "matched by the index" in shown.viewer.picture["problem"]


@pytest.mark.parametrize(
    ("filters", "rows"),
    [
        ({"path": "=a_dim.tif"}, "a"),
        ({"path": "hidden"}, ""),
        ({"path": f"hidden{os.sep}b"}, "b"),
        ({"mean": "222.924"}, "a"),
        ({"mean": ">222.924"}, "b"),
        ({"mean": "<=222.924"}, "ac"),
        ({"mean": "!=222.924"}, "bc"),
        ({"mean": "0.3..222.924"}, "ac"),
        ({"mean": ">222.92431"}, "ab"),
        ({"small": "0.1"}, "a"),
        ({"day": "=2024-05-01 00:00:00"}, "a"),
        ({"mixed": "=0.333333"}, "a"),
    ],
)
def test_filters_compare_what_is_shown(showing, tmp_path, filters, rows):
    columns = {
        "path": [str(tmp_path / "hidden" / name) for name in ("a_dim.tif", "b.tif", "c.tif")],
        "mean": [222.924321, 222.9251, 0.7 - 0.4],
        "small": np.array([0.1, 0.2, np.nan], "float32"),
        "day": pd.to_datetime(["2024-05-01", "2024-05-02", None]),
        "mixed": [1 / 3, "text", None],
    }
    shown = showing(TableView(pd.DataFrame(columns, list("abc"))))

    shown.filter(filters)

    assert "".join(shown.rows.index) == rows


def test_any_number_is_found_as_it_is_shown(showing):
    rng = np.random.default_rng(0)
    shown = showing(
        TableView(pd.DataFrame({"x": rng.normal(size=40) * 10.0 ** rng.integers(-9, 18, 40)}), page_size=40)
    )

    for line in shown._pages.shown["rows"]:
        shown.filter({"x": line["cells"][1]})
        assert shown.rows.index.tolist() == [line["row"]]


def test_paths_sort_by_the_names_that_are_shown(showing, tmp_path):
    shown = showing(TableView(pd.DataFrame({"file": [str(tmp_path / "a" / "z.txt"), str(tmp_path / "b" / "y.txt")]})))

    shown.sort("file")

    assert shown.rows.index.tolist() == [1, 0]


def test_a_row_with_no_image_is_written_out_and_says_how_to_get_one(showing):
    (shown := showing(TableView(pd.DataFrame({"mean": [222.924321], HOSTILE: [HOSTILE]})))).select(0)

    assert "222.924321" in shown._details.html
    assert "pass image=" in shown._details.html
    assert "<img" not in shown._details.html


def test_the_table_of_a_node_follows_edits_and_runs(showing, study):
    before = study.wf.compute(study.cells)
    shown = showing(TableView(study.cells))
    shown.filter({"unit": "µm", "row": "nuclei_2"})
    shown.sort("major_axis_length")
    shown.select(0)

    study.cells.update(features="shape")
    study.nuclei.update(min_size=300)
    assert shown.selection._watch._reader.idle.wait(30)
    assert "These rows are out of date" in shown._pages.shown["summary"]

    after = study.wf.compute(study.cells)
    assert shown.selection._watch._reader.idle.wait(30)

    expected = after.filter(like="nuclei_2", axis=0).sort_values("major_axis_length")
    assert 0 < len(after) < len(before)
    assert shown._pages.shown["summary"].endswith(f"of {len(expected)} rows (filtered from {len(after)})")
    pd.testing.assert_frame_equal(shown.rows, expected)
    assert shown.viewer.layout.display == "none"


def test_a_run_that_changes_nothing_leaves_the_view_alone(showing, study):
    study.wf.compute(study.cells)
    (shown := showing(TableView(study.cells))).select(20)

    study.wf.compute(study.cells)
    shown.selection.catch_up()

    assert (shown._pages.page, shown._pages.selected) == (2, 20)
    shown.close()
    assert not study.wf._subscribers


def test_columns_of_files_are_shown_as_channels(showing, study):
    study.wf.compute(study.cells)

    (shown := showing(TableView(study.cells, image=[study.raw["path"], study.smooth["image"]]))).select(0)

    assert [channel["name"] for channel in shown.viewer.channels] == ["path", "image"]


def test_objects_with_files_of_their_own_keep_them(showing, study):
    @tool
    def halves(image: Image) -> list[Image]:
        return [image[:100], image[100:]]

    study.wf.compute(node := halves(study.raw["path"]))
    (shown := showing(TableView(node))).select(3)

    assert shown.viewer.about["facts"].startswith("156 × 256")


def test_texts_that_are_numbers_sort_and_compare_as_numbers(showing):
    doses = ["0.5", "10", "0.125", None, "2.5", "0.25"]
    shown = showing(TableView(pd.DataFrame({"dose": doses, "drug": list("abcdea")})))
    shown.sort("dose")

    shown.filter({"dose": ">0.2"})
    assert shown.rows["dose"].tolist() == ["0.25", "0.5", "2.5", "10"]
    shown.filter({"dose": "0.2..3", "drug": "!=a"})
    assert shown.rows["dose"].tolist() == ["2.5"]
    with pytest.raises(ValueError, match="drug holds no numbers"):
        shown.filter({"drug": ">2"})


def test_refresh_reaches_the_table_of_a_node(showing, study):
    study.wf.compute(study.nuclei)
    path = study.wf.compute(study.raw)["path"].iloc[0]
    shown, card = showing(TableView(study.nuclei)), showing(WorkflowView(study.wf))
    write_tiff(path, np.eye(9, dtype="uint8"))

    card._model.refresh()

    assert len(shown.rows) == 2
    assert "have yet to run" in shown.selection.notice
