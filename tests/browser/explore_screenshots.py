"""Makes the pictures of docs/exploring.md. It runs only when named: pytest tests/browser/explore_screenshots.py"""

import io
import math
from pathlib import Path

from PIL import Image
from playwright.sync_api import expect

from tests.browser.test_explore import draw

IMAGES = Path(__file__).parents[2] / "docs" / "images"
SCREEN = r"""
from bioimageflow_nb import Workflow, samples, tools as t
from bioimageflow_nb.widgets import Explorer, ObjectClassifier

with Workflow("results") as wf:
    files = t.Files()(path=samples.write_screen("screen"))
    named = t.ColumnRegex()(files, column_name="filename", regex=r"_(?P<well>[A-P]\d+)_(?P<channel>w\d)")
    paired = t.PairChannels()(named, channels={"dna": "w1", "reporter": "w2"})
    sites = t.JoinOnColumn()(paired, t.ReadPlateMap()(path="screen/plate_map.csv"), join_column="well")
    nuclei = t.LabelObjects()(mask=t.Threshold()(image=sites["dna"])["mask"], min_size=20)
    grown = t.GrowCells()(labels=nuclei["labels"], image=sites["reporter"], max_distance="10 µm")
    cells = t.Collect()(sites, t.MeasureObjects()(labels=grown["labels"], image=sites["reporter"]))
table = wf.compute(cells)
Explorer(cells, column="mean_intensity", x="area", y="mean_intensity", color="drug", image=["dna", "reporter"])
"""
CLUMPS = """
with Workflow("clumps") as wf:
    raw = t.Files()(path=samples.write_nuclei("data", 12, gap=-5))
    mask = t.Threshold()(image=t.GaussianSmooth()(image=raw["path"], sigma=2)["image"])
    labels = t.LabelObjects()(mask=mask["mask"])
    nuclei = t.MeasureObjects()(labels=labels["labels"], image=raw["path"], features="shape")
table = wf.compute(nuclei)
sorter = ObjectClassifier(nuclei, "annotations/clumps.json", ["single", "clump"])
sorter.sort(table.query("area < 170").sample(14, random_state=0).index, "single")
sorter.sort(table.query("area > 240").sample(10, random_state=0).index, "clump")
sorter
"""


def save(view, name):
    view.page.mouse.move(0, 0)
    view.page.wait_for_timeout(2000)
    Image.open(io.BytesIO(view.screenshot())).save(IMAGES / name, quality=78, method=6)


def test_take_the_screenshots(notebook):
    notebook.page.add_style_tag(content="body { --jp-ui-font-family: Helvetica, Arial, sans-serif }")
    notebook.page.set_viewport_size({"width": 1400, "height": 1500})
    view = notebook.run(SCREEN).locator(".bifv-explorer")
    loop = [
        (0.42 + 0.24 * math.cos(at / 4) + 0.03 * math.sin(at / 2), 0.2 + 0.17 * math.sin(at / 4)) for at in range(25)
    ]
    draw(view.locator(".bifv-field"), loop)
    expect(view.locator(".bifv-total")).to_contain_text("chosen")
    notebook.value("0")
    tiles = view.locator(".bifv-rows .bifv-tile")
    rows = tiles.evaluate_all("tiles => tiles.map(tile => tile.title)")
    places = notebook.value(f"table.loc[{rows}, ['bbox_min_y', 'bbox_min_x']].values.tolist()")
    tiles.nth(places.index(min(places, key=lambda place: math.dist(place, (83, 83))))).click()  # The most central.
    expect(view.locator(".bifv-scale")).to_be_visible()
    save(view, "explorer.webp")

    notebook.page.set_viewport_size({"width": 1200, "height": 1500})
    sorter = notebook.run(CLUMPS).locator(".bifv-sorter")
    expect(sorter.locator(".bifv-score")).to_contain_text("of 24 are recognised")
    save(sorter, "object-classifier.webp")
