"""From a plate to a cell, and cells into classes, with a real mouse."""

import json
import math

from playwright.sync_api import expect

STUDY = """
from bioimageflow_nb import Workflow, samples
from bioimageflow_nb.sources import write_tiff
from bioimageflow_nb.tools import *
from bioimageflow_nb.widgets import Explorer, ObjectClassifier, TableView

for seed, site in enumerate(["A01_s1", "A01_s2", "B02_s1", "B02_s2"]):
    write_tiff(f"{site}.tif", samples.nuclei((128, 128), 6 + seed, seed=seed).image, axes="YX")
with Workflow("results") as wf:
    sites = ColumnRegex()(Files()(path=".", pattern="*.tif"), column_name="stem", regex="(?P<well>[AB]0.)")
    mask = Threshold()(image=sites["path"])
    nuclei = LabelObjects()(mask=mask["mask"], min_size=20)
    cells = Collect()(sites, MeasureObjects()(labels=nuclei["labels"], image=sites["path"]))
table = wf.compute(cells)
"""


def draw(field, points):
    """A stroke through points that are given as shares of the plot's width and height."""
    field.scroll_into_view_if_needed()
    box, mouse = field.bounding_box(), field.page.mouse
    for number, (x, y) in enumerate(points):
        mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"])
        if not number:
            mouse.down()
    mouse.up()


def test_a_heat_map_leads_to_a_cell_and_a_lasso_to_a_line(notebook):
    notebook.run(STUDY)
    shown = notebook.run("(view := Explorer(cells, x='area', y='mean_intensity'))").locator(".bifv-explorer")

    shown.locator("[data-well=B02]").click()
    shown.get_by_role("button", name="B02_s2.tif", exact=True).click()
    expect(shown.locator(".bifv-rows .bifv-count")).to_have_text("1–9 of 9 in this site")
    shown.get_by_role("button", name="B02_s2.tif::4").click()

    expect(shown.get_by_role("button", name="B02_s2.tif::4")).to_have_attribute("aria-pressed", "true")
    assert notebook.value("view.viewer.selected") == 5
    shown.locator(".bifv-canvas").hover()
    expect(shown.locator(".bifv-readout")).to_contain_text("label 5")

    listed = notebook.run("TableView(view)").locator(".bifv-table-view")
    expect(listed.locator(".bifv-count")).to_have_text("1–8 of 17 rows (chosen from 30)")
    turns = [2 * math.pi * step / 16 for step in range(16)]
    draw(shown.locator(".bifv-field"), [(0.6 + 0.38 * math.cos(turn), 0.5 + 0.45 * math.sin(turn)) for turn in turns])

    expect(shown.locator(".bifv-python code")).to_contain_text("FilterRows()(cells, column_name='area', y_column=")
    notebook.run(f"kept = wf.compute({shown.locator('.bifv-python code').inner_text()})")
    kept = notebook.value("kept.index.tolist()")
    assert kept == notebook.value("view.selection.rows.index.tolist()")
    for row, (x, y) in notebook.value(
        "table[['area', 'mean_intensity']].apply(lambda c: ((c - c.min()) / (c.max() - c.min()) + 0.04) / 1.08)"
        ".T.to_dict('list')"
    ).items():
        radius = math.hypot((x - 0.6) / 0.38, (y - 0.5) / 0.45)
        assert 0.95 < radius < 1.02 or (row in kept) == (radius < 1)
    assert 5 < len(kept) < 25
    expect(shown.locator(".bifv-total")).to_have_text(f"{len(kept)} of 30 rows chosen")
    expect(listed.locator(".bifv-count")).to_contain_text(f"of {len(kept)} rows")

    shown.get_by_label("statistic").select_option("count")
    expect(shown.locator("[data-well=A01] title")).to_contain_text("A01: 13, from 13 rows")
    shown.get_by_label("log_y").check()
    expect(shown.locator(".bifv-drawing polygon")).to_have_count(0)  # It was drawn on other axes.

    listed.get_by_role("button", name="Show all").click()
    notebook.run("nuclei.update(min_size=300)\nlarge = wf.compute(cells)")
    expect(listed.locator(".bifv-count")).to_contain_text(f"of {notebook.value('len(large)')} rows")

    notebook.page.evaluate(
        """() => {
            jupyterapp.shell.currentWidget.content.activeCellIndex = 0;
            return jupyterapp.commands.execute("notebook:run-cell").then(() => {});
        }"""
    )
    expect(listed.locator(".bifv-count")).to_contain_text("their workflow was made again")


def test_cells_are_sorted_with_keys_buttons_and_by_dragging(notebook):
    def saved():
        examples = json.loads((notebook.folder / "annotations" / "sizes.json").read_bytes())["examples"]
        return {f"{each['image']}::{each['label'] - 1}": each["class"] for each in examples}

    notebook.run(STUDY)
    code = "ObjectClassifier(cells, 'annotations/sizes.json', ['large', 'small'])"
    shown = notebook.run(code).locator(".bifv-sorter")
    offer, bins = shown.locator(".bifv-offer"), shown.locator(".bifv-bin")
    expect(offer.get_by_role("button")).to_have_count(24)
    areas = notebook.value("table['area'].to_dict()")
    rows = sorted(offer.get_by_role("button").evaluate_all("tiles => tiles.map(tile => tile.title)"), key=areas.get)
    tiles = {row: offer.get_by_role("button", name=row, exact=True) for row in rows}

    for row in rows[-5:]:
        tiles[row].click()
    notebook.page.keyboard.press("1")
    expect(bins.first).to_contain_text("5 sorted")
    for row in rows[:4]:
        tiles[row].click()
    shown.get_by_role("button", name="Sort as small").click()
    expect(bins.last).to_contain_text("4 sorted")
    tiles[rows[4]].drag_to(bins.last)
    expect(bins.last).to_contain_text("5 sorted")

    assert saved() == dict.fromkeys(rows[-5:], "large") | dict.fromkeys(rows[:5], "small")
    expect(shown.locator(".bifv-score")).to_contain_text("of 10 are recognised")
    expect(tiles[rows[5]]).to_contain_text("% small")
    shown.press("Control+z")
    expect(bins.last).to_contain_text("4 sorted")
    assert rows[4] not in saved()

    still = notebook.page.locator(".bifv-still")
    expect(still).to_contain_text("of 9 are recognised")
    notebook.close()
    expect(still.get_by_alt_text(rows[0], exact=True)).to_be_visible()
