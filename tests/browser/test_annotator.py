"""Hand work with a real mouse and real keys."""

import re

import psutil
import pytest
from playwright.sync_api import expect

# The image is 220 pixels high, so each of its pixels takes two of the screen's.
SCENE = """
from pathlib import Path
import numpy as np
from bioimageflow_nb import Workflow, open_source
from bioimageflow_nb.sources import write_tiff
from bioimageflow_nb.tools import CorrectLabels, Files, LabelObjects, Regions, Scribbles, Threshold
from bioimageflow_nb.widgets import Annotator

Path("images").mkdir(exist_ok=True)
for seed in range(2):
    image = np.random.default_rng(seed).integers(0, 40, (220, 220), "uint8")
    for y, x in [(40, 40), (40, 100), (140, 140)]:
        image[y : y + 40, x : x + 40] += 150
    write_tiff(f"images/{seed}.tif", image, axes="YX")
with Workflow("results") as wf:
    raw = Files()(path="images")
    scribbles = Scribbles()(image=raw["path"], folder="notes")
    regions = Regions()(image=raw["path"], folder="notes")
    cells = LabelObjects()(mask=Threshold()(image=raw["path"])["mask"])
    corrected = CorrectLabels()(labels=cells["labels"], image=raw["path"], folder="notes")
cells.compute()
"""
PAINT = "view = Annotator(raw['path'], folder='notes', classes=['background', '<b>cell</b>'])\nview"


class Hand:
    def __init__(self, output):
        self.view = output.locator(".bifa-annotator")
        self.page, self.status = output.page, self.view.locator(".bifa-saved")
        self.alert = self.view.locator(".bifa-alert")
        expect(self.status).to_contain_text("Saved")
        self.view.get_by_label("Move (V)").scroll_into_view_if_needed()

    def drag(self, *points):
        canvas = self.view.locator(".bifv-canvas")
        canvas.scroll_into_view_if_needed()
        box = canvas.bounding_box()
        for number, (y, x) in enumerate(points):
            self.page.mouse.move(box["x"] + box["width"] / 2 + 2 * (x - 109.5), box["y"] + 2 * y + 1, steps=3)
            if number == 0:
                self.page.mouse.down()
        self.page.mouse.up()

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def expect_saved(self, summary):
        expect(self.status).to_have_text(f"{summary} · Saved")

    def wait_for_colour(self, y, x, condition):
        self.page.wait_for_function(
            f"""sheet => {{
                const pixel = sheet.getContext("2d").getImageData(sheet.width / 2 + {2 * x - 219}, {2 * y + 1}, 1, 1);
                const [red, , blue, alpha] = pixel.data;
                return {condition};
            }}""",
            arg=self.view.locator(".bifa-sheet").element_handle(),
        )


@pytest.mark.front_ends
def test_paint_see_the_prediction_restart_and_find_every_stroke(notebook):
    notebook.run(SCENE)
    hand = Hand(notebook.run(PAINT))
    cell_count = notebook.page.locator(".jp-Cell").count()

    hand.drag((10, 10), (10, 200), (110, 200))
    hand.press("2", "]")
    hand.drag((50, 50), (70, 70))
    hand.expect_saved("2 strokes")
    hand.wait_for_colour(160, 160, "alpha && red > 200 && blue < 50")
    hand.wait_for_colour(190, 30, "alpha && red < 100 && blue > 200")
    expect(hand.view.get_by_label("<b>cell</b>")).to_have_attribute("aria-pressed", "true")

    hand.drag((60, 110))
    hand.expect_saved("3 strokes")
    hand.press("Control+z")
    hand.expect_saved("2 strokes")
    hand.press("Control+Shift+z", "r")
    for corner in [(120, 20), (120, 60), (150, 60), (150, 20)]:
        hand.drag(corner)
    hand.press("Enter")
    hand.expect_saved("3 strokes · 1 region")
    hand.press("p", "b", "ArrowRight")
    hand.expect_saved("nothing drawn")
    assert notebook.page.locator(".jp-Cell").count() == cell_count  # To the notebook, B means a new cell.

    notebook.page.evaluate("() => jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    notebook.run(SCENE)
    hand = Hand(notebook.run(PAINT))

    hand.expect_saved("3 strokes · 1 region")
    hand.wait_for_colour(60, 110, "alpha > 200 && red > 200")
    painted = "open_source(scribbles.compute()['scribbles'].iloc[0])[...]"
    assert notebook.value(f"{painted}[[10, 100, 60, 60, 30], [100, 200, 60, 110, 30]].tolist()") == [1, 1, 2, 2, 0]
    area = notebook.value("int(open_source(regions.compute()['labels'].iloc[0])[...].sum())")
    assert area == pytest.approx(30 * 40, abs=70)


def test_a_merge_lowers_the_count_by_one_and_runs_one_row(notebook):
    notebook.run(SCENE)
    hand = Hand(notebook.run("Annotator(raw['path'], cells['labels'], folder='notes')"))
    assert notebook.value("corrected.compute()['count'].tolist()") == [3, 3]

    hand.view.get_by_label("Merge (M)").click()
    hand.drag((60, 60))
    hand.drag((60, 120))

    hand.expect_saved("2 objects · 1 correction")
    assert notebook.value("wf.plan()[corrected.name].rows_cached") == 1
    assert notebook.value("corrected.compute()['count'].tolist()") == [2, 3]

    hand.press("s")
    hand.drag((130, 160), (160, 160))
    expect(hand.view.locator(".bifa-advice")).to_contain_text("right across")
    for key, points, count in [
        ("s", [(130, 160), (190, 160)], 3),
        ("a", [(180, 20), (180, 50), (200, 35), (180, 20)], 4),
        ("d", [(160, 170)], 3),
    ]:
        hand.press(key)
        hand.drag(*points)
        expect(hand.status).to_contain_text(f"{count} objects")


def test_corrections_wait_for_labels_that_are_up_to_date(notebook):
    notebook.run(SCENE)
    hand = Hand(notebook.run("Annotator(raw['path'], cells['labels'], folder='notes')"))
    facts = hand.view.locator(".bifv-facts")

    notebook.run("cells.update(min_size=2000)")
    expect(facts).to_contain_text("These images are out of date")
    hand.view.get_by_label("Delete (D)").click()
    hand.drag((60, 60))
    expect(hand.alert).to_contain_text("A correction would be work in vain")

    notebook.run("cells.compute();")
    expect(hand.status).to_contain_text("0 objects")
    expect(facts).not_to_contain_text("out of date")
    hand.view.get_by_label("Add (A)").click()
    hand.drag((180, 20), (180, 50), (200, 35), (180, 20))
    expect(hand.status).to_contain_text("1 object · 1 correction")
    assert notebook.value("corrected.compute()['count'].tolist()") == [1, 0]


def test_a_stroke_that_no_kernel_has_answered_never_looks_saved(notebook):
    notebook.run(SCENE)
    hand = Hand(notebook.run(PAINT))
    kernel = psutil.Process(notebook.value("__import__('os').getpid()"))

    kernel.suspend()
    try:
        hand.drag((10, 10), (10, 200))
        expect(hand.alert).to_contain_text("1 change is not saved")
        expect(hand.status).to_have_text("nothing drawn · Not saved")
    finally:
        kernel.resume()

    hand.expect_saved("1 stroke")
    expect(hand.alert).to_be_hidden()

    kernel.kill()
    hand.drag((30, 10), (30, 200))

    said = notebook.page.get_by_text(re.compile("1 change is not saved|This view has no kernel"))
    expect(said.filter(visible=True)).to_have_count(1)
    expect(hand.status.filter(has_text="· Saved", visible=True)).to_have_count(0)
