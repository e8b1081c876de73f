import base64
import subprocess
import sys
from html.parser import HTMLParser
from xml.etree import ElementTree

import imageio.v3 as iio
import pytest

from bioimageflow_nb import Workflow, create_source, open_source, samples
from bioimageflow_nb.tools import (
    Files,
    GaussianSmooth,
    Generate,
    LabelObjects,
    MeasureObjects,
    Montage,
    SaveTable,
    Threshold,
)
from tests.abilities import WINDOWS

HOSTILE = "<img src=x onerror=alert(1)>"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text = " ".join(f"{self.text} {data}".split())

    def images(self, kind):
        sources = [attributes["src"] for tag, attributes in self.elements if tag == "img"]
        assert all(source.startswith("data:") for source in sources)
        return [base64.b64decode(source.partition(",")[2]) for source in sources if source.startswith(f"data:{kind}")]

    def drawn_text(self):
        (svg,) = self.images("image/svg")
        return [element.text for element in ElementTree.fromstring(svg).findall(".//{*}text")]


def nuclei(name="smooth"):
    with Workflow("results") as wf:
        raw = Files()(path=samples.write_nuclei(".", 2))
        smooth = GaussianSmooth()(image=raw["path"], sigma=2, name=name)
        LabelObjects()(mask=Threshold()(image=smooth["image"])["mask"])
    return wf


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_picture_has_the_states_the_columns_and_the_reason():
    wf = nuclei()
    wf.compute()
    wf.nodes["smooth"].update(sigma=3)
    page = Page(wf._repr_html_())
    assert {"path", "image", "mask", "✓ cached · 2 rows", "↻ stale · 2 to run", "↻ stale"} < set(page.drawn_text())
    assert page.text == "workflow 1 cached · 3 stale smooth : sigma: 2.0 → 3.0"


def test_reprs_do_not_depend_on_the_folder(tmp_path, monkeypatch):
    reprs = []
    for folder in (tmp_path / "a", tmp_path / "b"):
        folder.mkdir()
        monkeypatch.chdir(folder)
        wf = nuclei()
        reprs.append([each._repr_html_() for each in (wf, wf.nodes["Files_1"], open_source("images/nuclei_1.tif"))])
    assert reprs[0] == reprs[1]


@pytest.mark.parametrize(
    ("name", "drawn", "written"), [("<img src=x onerror=a>",) * 3, ("a\x01&b", "a &b", "a\ufffd&b")]
)
def test_any_name_stays_text(name, drawn, written):
    wf = nuclei(name)
    assert drawn in Page(wf._repr_html_()).drawn_text()
    assert Page(wf.nodes[name]._repr_html_()).text.startswith(written)


def test_a_node_a_tool_and_a_source_say_what_they_are():
    wf = nuclei()
    assert Page(wf.nodes["smooth"]._repr_html_()).text == (
        "smooth GaussianSmooth image ← Files_1['path'] sigma 2.0 channel None (default) Columns: image"
    )
    tool = Page(Threshold()._repr_html_()).text
    assert "image ImageFile required method 'otsu' | 'li'" in tool
    assert tool.endswith("Outputs: mask (ImageFile), threshold (float)")
    source = create_source("big.zarr", (100, 100_000, 100_000), "uint16", chunks=(1, 512, 512))
    assert "uint16, 2 TB, writable location big.zarr shape 100 × 100,000 × 100,000" in Page(source._repr_html_()).text


def test_static_reprs_and_terminal_bars_load_no_widgets():
    code = "import sys, bioimageflow_nb.widgets.static.reprs; from bioimageflow_nb.widgets import ProgressBars"
    subprocess.run([sys.executable, "-c", f"{code}; assert 'ipywidgets' not in sys.modules"], check=True)


def test_the_report_is_whole_and_self_contained(tmp_path):
    wf = nuclei(HOSTILE)
    file = "&lt;b&gt;.tif" if WINDOWS else f"{HOSTILE}.tif"  # Windows allows no angle bracket in a name.
    (tmp_path / "images" / file).write_bytes(b"torn")
    with pytest.warns(UserWarning, match="1 row failed"):
        wf.compute(on_error="continue")
    page = Page(wf.report("out/report.html").read_text(encoding="utf-8"))
    assert "1 row failed in the last run" in page.text
    assert f"{HOSTILE} · {file}" in page.text
    assert "sigma 2.0" in page.text
    assert f"numpy {sys.modules['numpy'].__version__}" in page.text
    assert {"✕ failed · 1 to run", "… waiting · 2 done"} < set(page.drawn_text())
    assert [iio.imread(png).shape[:2] for png in page.images("image/png")] == [(144, 144)] * 6
    assert not [tag for tag, attributes in page.elements if tag in ("script", "link") or "onerror" in attributes]


def test_the_report_of_a_good_run_has_a_montage_and_all_of_a_short_table(tmp_path):
    wf = nuclei()
    labels = wf.nodes["LabelObjects_1"]["labels"]
    Montage()(image=wf.nodes["Files_1"]["path"], labels=labels, tile_size=200)
    cells = MeasureObjects()(labels=labels, image=wf.nodes["Files_1"]["path"])
    with wf:
        SaveTable()(Generate()(column_name="dose", values=list(range(700, 710))), path="doses.csv")
    wf.compute()

    page = Page(wf.report("report.html").read_text(encoding="utf-8"))

    assert "7 cached · 1 runs every time · written" in page.text
    assert "stale" not in page.text
    assert all(str(dose) in page.text.partition("dose 0")[2] for dose in range(700, 710))
    assert sum(iio.imread(png).shape[1] >= 400 for png in page.images("image/png")) == 1
    assert all(name in page.text for name in wf.compute(cells).columns)


def test_a_long_graph_wraps_and_has_each_card_once():
    wf = nuclei()
    node = wf.nodes["smooth"]
    for number in range(12):
        node = GaussianSmooth()(image=node["image"], sigma=1, name=f"step {number}")

    strips = [ElementTree.fromstring(each) for each in Page(wf._repr_html_()).images("image/svg")]

    assert len(strips) == 3
    assert all(float(each.get("width")) < 1120 for each in strips)
    titles = [text.text for each in strips for text in each.findall(".//{*}text[@font-weight='bold']")]
    assert sorted(titles) == sorted(wf.nodes)


def test_a_report_runs_nothing(tmp_path):
    assert "never run" in nuclei().report("report.html").read_text(encoding="utf-8")
    assert not (tmp_path / "results").exists()
    assert "No nodes" in Workflow().report("empty.html").read_text(encoding="utf-8")


def test_a_report_leaves_out_the_state_of_a_failed_node_that_is_gone(tmp_path):
    wf = nuclei()
    (tmp_path / "images" / "torn.tif").write_bytes(b"torn")
    with pytest.warns(UserWarning, match="1 row failed"):
        wf.compute(on_error="continue")
    wf._nodes = {"Files_1": wf.nodes["Files_1"]}
    assert "1 cached" in wf.report("report.html").read_text(encoding="utf-8")
