import sys
from pathlib import Path

import matplotlib
import numpy as np
import PIL.Image
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

from bioimageflow_nb import tools as t

DOSES = [0.0, 0.1, 0.3, 1, 3, 10, 30, 100]


@pytest.fixture
def drawn(table, monkeypatch):
    """The figure that a tool has saved."""
    figures, save = [], Figure.savefig
    monkeypatch.setattr(
        Figure, "savefig", lambda self, *rest, **more: figures.append(self) or save(self, *rest, **more)
    )

    def draw(tool, columns, **settings):
        tool()(table(**columns), **settings).compute()
        return figures[-1]

    return draw


def texts(labels):
    return [label.get_text() for label in labels]


def test_each_well_has_the_colour_of_its_mean_on_one_scale(drawn):
    wells = {"plate": [1, 1, 1, 2], "well": ["A1", "r01c01", "c10", "B02"], "area": [0, 20, 50, 90]}

    first, second, bar = drawn(t.PlotPlate, wells, column="area").axes

    assert (first.get_title(), second.get_title(), bar.get_ylabel(), bar.get_ylim()) == ("1", "2", "area", (10, 90))
    assert texts(first.get_yticklabels()) == [*"ABCDEFGH"]
    for axes, wanted in (first, {(0, 0): 0.0, (9, 2): 0.5}), (second, {(1, 1): 1.0}):
        circles = zip(axes.collections[0].get_offsets().tolist(), axes.collections[0].get_facecolors(), strict=True)
        filled = {tuple(place): tuple(colour) for place, colour in circles if colour[3]}
        assert filled == {place: matplotlib.colormaps["viridis"](share) for place, share in wanted.items()}


def test_boxes_span_the_quartiles_of_all_rows_in_natural_order(drawn):
    cells = {"dose": [10] * 1001 + [2.5] * 3 + [3], "area": [*range(1001), 1, 2, 9, np.nan]}

    (axes,) = drawn(t.PlotDistributions, cells, column="area", by="dose").axes

    assert texts(axes.get_yticklabels()) == ["2.5", "3", "10"]
    assert texts(axes.child_axes[0].get_yticklabels()) == ["n = 3", "n = 0", "n = 1,001"]
    assert [tuple(box.get_bbox().intervalx) for box in axes.patches] == [(1.5, 5.5), (250, 750)]


def test_a_curve_is_drawn_where_there_is_one_and_names_stay_text(drawn):
    wells = {"drug": [r"$\oops$"] * 8 + ["_inert"] * 8, "dose": DOSES * 2}
    wells["y"] = [dose / (dose + 2) for dose in DOSES] + [0] * 8

    active, inert = drawn(t.PlotDoseResponse, wells, dose="dose", response="y", by="drug").axes

    assert (active.get_title(), texts(active.texts)) == (r"$\oops$", ["EC₅₀ 2 (2 to 2)"])
    assert (inert.get_title(), texts(inert.texts), list(inert.lines)) == ("_inert", ["No clear response"], [])
    logs, heights = active.lines[0].get_data()
    assert_allclose(heights, 10**logs / (10**logs + 2), atol=1e-5)
    assert sorted(texts(active.get_xticklabels())) == ["0", "0.1", "1", "10", "100"]


def test_a_figure_is_a_png_and_a_pdf_in_the_views_whatever_the_notebooks_style(wf, table, tmp_path):
    wells = table(well=["A01", "B02"], area=[1, 2])
    plain = t.PlotPlate()(wells, column="area", name="plain")
    files = plain.compute().iloc[0]
    with matplotlib.rc_context({"figure.facecolor": "red", "font.size": 30}):
        styled = t.PlotPlate()(wells, column="area", label="area").compute()["figure"].item()
        assert matplotlib.rcParams["font.size"] == 30

    assert Path(styled).read_bytes() == Path(files["figure"]).read_bytes()
    with PIL.Image.open(styled) as picture:
        assert picture.info["dpi"] == pytest.approx((300, 300), abs=0.1)
    assert Path(files["pdf"]).read_bytes().startswith(b"%PDF")
    assert 'alt="Figure"' in plain._repr_html_()
    assert wf.report(tmp_path / "report.html").read_text(encoding="utf-8").count('alt="Figure"') == 2


@pytest.mark.parametrize(
    ("tool", "columns", "settings", "message"),
    [
        (t.PlotPlate, {"well": ["A01", "blank"], "y": [1, 2]}, {}, "wells such as A01; got 'blank'"),
        (t.PlotPlate, {"well": ["A01"], "y": [np.nan]}, {}, "holds no numbers"),
        (t.PlotPlate, {"well": ["A01"], "y": [1]}, {"limits": (2, 1)}, "low end"),
        (t.PlotPlate, {"well": ["A01"] * 61, "plate": [*range(61)], "y": [1] * 61}, {}, "holds 60 panels"),
        (t.PlotDistributions, {"x": [*range(201)], "y": [1] * 201}, {"by": "x"}, "holds 200 conditions"),
        (t.PlotDistributions, {"x": [], "y": []}, {"by": "x"}, "nothing to draw"),
    ],
)
def test_what_cannot_be_drawn_is_refused(drawn, tool, columns, settings, message):
    with pytest.raises(ValueError, match=message):
        drawn(tool, columns, column="y", **settings)


def test_without_matplotlib_the_error_says_how_to_install_it(drawn, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)

    with pytest.raises(ImportError, match=r"pip install 'bioimageflow-nb\[figures\]'"):
        drawn(t.PlotPlate, {"well": ["A01"], "y": [1]}, column="y")


def test_controls_without_a_dose_are_a_condition_and_doses_go_by_amount(drawn):
    wells = {"drug": ["x", "x", "x", "DMSO", None], "dose": ["1 µM", "100 nM", "0,5 µM", None, None], "y": [1] * 5}

    (axes,) = drawn(t.PlotDistributions, wells, column="y", by=["drug", "dose"]).axes

    assert texts(axes.get_yticklabels()) == ["(empty)", "DMSO", "x, 100 nM", "x, 0,5 µM", "x, 1 µM"]


def test_the_axis_of_doses_has_their_unit(drawn):
    wells = {"dose": [f"{dose} nM" for dose in DOSES], "y": DOSES}

    assert drawn(t.PlotDoseResponse, wells, dose="dose", response="y").axes[0].get_xlabel() == "dose (nM)"
