import base64
import re
import xml.etree.ElementTree as ET

import numpy as np
import pandas as pd
import pytest
from skimage.measure import points_in_poly

from bioimageflow_nb import Workflow, samples
from bioimageflow_nb.sources import write_tiff
from bioimageflow_nb.tools import Collect, ColumnRegex, Files, FilterRows, LabelObjects, MeasureObjects, Threshold
from bioimageflow_nb.widgets import Explorer, PlateView, ScatterView, TableView
from bioimageflow_nb.widgets.explore.scatter import HEIGHT, LEFT, TOP, WIDTH

HOSTILE = "<img src=x onerror=alert(1)>"


@pytest.fixture
def table():
    return pd.DataFrame(
        {
            "plate": ["p1"] * 5 + ["p2"],
            "well": ["A1", "a01", "A01", "B03", None, "A01"],
            "area": [1.0, 2.0, 9.0, 20.0, 5.0, 50.0],
            "mean": [10.0, 20.0, np.nan, 0.0, 5.0, 30.0],
        },
        index=list("abcdef"),
    )


@pytest.fixture
def screen(tmp_path):
    """Two sites in each of two wells. The images of B02 are twice as bright."""
    for seed, site in enumerate(["A01_s1", "A01_s2", "B02_s1", "B02_s2"]):
        image = samples.nuclei((96, 96), 3 + seed, seed=seed, radius=8).image
        write_tiff(tmp_path / f"{site}.tif", image * (1 + seed // 2), axes="YX")
    with Workflow(tmp_path / "results") as wf:
        sites = ColumnRegex()(Files()(path=tmp_path, pattern="*.tif"), column_name="stem", regex=r"(?P<well>[A-H]\d+)")
        nuclei = LabelObjects()(mask=Threshold()(image=sites["path"])["mask"], min_size=20, name="nuclei")
        Collect()(sites, MeasureObjects()(labels=nuclei["labels"], image=sites["path"]), name="cells")
    wf.compute()
    return wf


def tips(view):
    return [each.text for each in ET.fromstring(view._plots[0].svg).iterfind(".//{*}title")]


def click(widget, **message):
    widget._handle_custom_msg({"shift": False} | message, [])


def picture(decode, url):
    return decode(base64.b64decode(url.partition(",")[2]))


@pytest.mark.parametrize(("statistic", "values"), [("mean", (4, 20)), ("median", (2, 20)), ("count", (3, 1))])
def test_a_well_sums_up_its_rows_in_any_spelling(showing, table, statistic, values):
    view = showing(PlateView(table, "area", statistic=statistic))

    assert tips(view) == ["A01: {}, from 3 rows".format(*values), "B03: {1}, from 1 row".format(*values)]


def test_plates_share_a_scale_and_a_click_keeps_to_its_own(showing, table):
    view = showing(PlateView(table, "area"))
    assert ">50</text>" in view._plots[0].svg
    assert view.selection.rows.empty

    click(view._plots[0], well="A01")
    assert "".join(view.selection.rows.index) == "abc"
    click(view._plots[0], well="B03", shift=True)
    assert "".join(view.selection.rows.index) == "abcd"

    view.set(plate="p2")
    view.choose("a1")
    assert "".join(view.selection.rows.index) == "f"
    click(view._plots[0], well="A01")
    assert view.selection.line == ""


@pytest.mark.parametrize("log", [False, True])
def test_a_stroke_takes_the_points_that_it_surrounds_on_the_screen(showing, decode, log):
    rng = np.random.default_rng(0)
    view = showing(ScatterView(pd.DataFrame(rng.lognormal(size=(3000, 2)), columns=["a", "b"]), log_x=log, log_y=log))
    stroke = [[LEFT + x * WIDTH, TOP + y * HEIGHT] for x, y in [(0.05, 0.99), (0.6, 0.95), (0.45, 0.6), (0.6, 0.1)]]

    click(view._plots[0], stroke=stroke)

    values = np.log(view.selection.table) if log else view.selection.table
    shares = ((values - values.min()) / (values.max() - values.min()) + 0.04) / 1.08
    expected = points_in_poly(np.transpose([LEFT + shares.a * WIDTH, TOP + (1 - shares.b) * HEIGHT]), stroke)
    assert expected.sum() > 200
    assert (view.selection.chosen != expected).sum() < 0.02 * expected.sum()  # The corners are rounded.
    drawn = picture(decode, re.findall('href="(.*?)"', view._plots[0].svg)[1]).any(axis=2)
    assert drawn[((1 - shares.b) * 2 * HEIGHT).astype(int), (shares.a * 2 * WIDTH).astype(int)][expected].mean() > 0.99
    assert not drawn[:, int(1.3 * WIDTH) :].any()


def test_linked_views_share_what_is_chosen_and_looked_at(showing, table):
    plate = showing(PlateView(table))
    scatter, listed = showing(ScatterView(plate, "area", "mean")), showing(TableView(plate))
    assert "1 that have no place" in scatter._plots[0].caption

    scatter.lasso([(0, 7), (60, 7), (60, 40), (0, 40)])
    assert "".join(listed.rows.index) == "abf"
    assert tips(plate)[0].endswith("of which 2 chosen")

    plate.choose("A01")
    scatter.lasso([(0, 7), (60, 7), (60, 40), (0, 40)], within=True)
    assert "".join(listed.rows.index) == "ab"

    listed.select(1)
    assert scatter._gallery.current == 1
    click(scatter._plots[0], stroke=[[LEFT + WIDTH * 1.04 / 1.08, TOP + HEIGHT * 0.04 / 1.08]])
    assert plate.selection.current == 5
    click(listed._pages)
    assert len(listed.rows) == 6


def test_a_well_leads_to_its_sites_and_on_to_a_cell(showing, screen, decode):
    view = showing(PlateView(screen.nodes["cells"], "mean_intensity"))
    brightness = {}
    for well in ("A01", "B02"):
        click(view._plots[0], well=well)
        brightness[well] = np.mean(
            [np.median(picture(decode, each["picture"])[46:66, 46:66]) for each in view._gallery.rows["tiles"]]
        )
    assert brightness["B02"] > 1.7 * brightness["A01"]
    sites = view._gallery.sites["tiles"]
    assert [each["tip"] for each in sites] == ["B02_s1.tif", "B02_s2.tif"]

    click(view._gallery, part="sites", row=sites[1]["row"])
    cells = view._gallery.rows["tiles"]
    assert [each["tip"] for each in cells] == [f"B02_s2.tif::{number}" for number in range(6)]

    click(view._gallery, part="rows", row=cells[4]["row"])
    view.viewer.cursor = [int(each) for each in view.viewer.camera[:2]]
    assert view.viewer.readout.endswith("label 5")


def test_the_line_keeps_exactly_the_chosen_rows_and_both_follow_a_run(showing, screen):
    view = showing(Explorer(screen.nodes["cells"], x="area", y="mean_intensity", log_x=True))
    view.choose("B02")
    view.lasso([(1, 0), (215, 0), (215, 9000), (1, 9000)], within=True)
    before = view.selection.rows

    kept = eval(view.selection.line, {"FilterRows": FilterRows, "wf": screen})

    assert 0 < len(before) < 11
    pd.testing.assert_frame_equal(screen.compute(kept), before)
    screen.nodes["nuclei"].update(min_size=int(before["area"].min()) + 1)
    for holder in (view.selection, showing(TableView(view))):
        with pytest.raises(ValueError, match="out of date"):
            _ = holder.rows
    after = screen.compute(kept)
    assert len(after) < len(before)
    pd.testing.assert_frame_equal(view.selection.rows, after)
    assert view._gallery.head["count"].startswith(f"{len(after)} of")


DAYS = pd.to_datetime(["2024-03-01", "2024-03-02"])


@pytest.mark.parametrize("plates", [["P1", "P2"], [1, 2], [1.0, 2.0], DAYS, DAYS.date])
def test_a_plate_is_named_by_its_value_and_its_line_needs_no_import(showing, plates):
    table = pd.DataFrame({"plate": plates, "well": "A01", "area": [5.0, 7.0]}, ["a", "b"])
    view = showing(PlateView(table, "area", plate=plates[1]))
    view.choose("A01")

    def filter_rows():
        return lambda rows, **gate: rows[FilterRows().passing(rows, **gate)]

    assert eval(view.selection.line, {"FilterRows": filter_rows, "node": table})["area"].tolist() == [7]
    view.set(plate=plates[0])
    assert tips(view) == ["A01: 5, from 1 row"]
    for ask in (lambda: view.set(plate="p2"), lambda: Explorer(table, plate="p2")):
        with pytest.raises(ValueError, match="no plate 'p2'"):
            ask()


def test_text_stays_text(showing):
    table = pd.DataFrame({HOSTILE: [1, 2], "plate": HOSTILE, "well": "A01", "drug": HOSTILE}, [HOSTILE, "b"])
    view = showing(Explorer(table, color="drug"))
    view.choose("A01")

    assert not [plot for plot in view._plots if "<img" in plot.svg]
    assert "<img src=x" not in view._still()


@pytest.mark.parametrize("values", [[], [np.nan], [3.0], [0, 0], [np.inf, 1], [1e-30, 1e30]])
@pytest.mark.parametrize("log", [False, True])
def test_odd_columns_are_drawn(showing, values, log):
    view = showing(ScatterView(pd.DataFrame({"a": np.array(values, float)}), color="a", log_x=log))

    assert "nan" not in re.sub('href=".*?"|>nan<', "", view._plots[0].svg)


def test_mistakes_are_explained(showing, table):
    with pytest.raises(ValueError, match=r"Collect\(\)\(sites, cells\)"):
        PlateView(table.drop(columns="well"))
    with pytest.raises(ValueError, match="Did you mean: area"):
        ScatterView(table, "aera")
    view = showing(PlateView(table))
    with pytest.raises(ValueError, match="no rows in 'H12'"):
        view.choose("H12")
    with pytest.raises(TypeError, match="Did you mean: column"):
        view.set(colum="area")
    with pytest.raises(TypeError, match="same images"):
        TableView(view, image="path")
