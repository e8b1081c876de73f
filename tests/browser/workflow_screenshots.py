"""Makes the manual's pictures of a workflow. It runs only when named: pytest tests/browser/workflow_screenshots.py"""

import io
from pathlib import Path

import pytest
from PIL import Image
from playwright.sync_api import expect

IMAGES = Path(__file__).parents[2] / "docs" / "images"
WORKFLOW = """
from bioimageflow_nb import Workflow, samples
from bioimageflow_nb.tools import Files, GaussianSmooth, LabelObjects, MeasureObjects, Threshold

with Workflow("results", name="Nuclei") as wf:
    raw = Files()(path=samples.write_nuclei(".", 384), pattern="*.tif")
    smooth = GaussianSmooth()(image=raw["path"], sigma=2.0)
    mask = Threshold()(image=smooth["image"], method="otsu")
    nuclei = LabelObjects()(mask=mask["mask"])
    cells = MeasureObjects()(labels=nuclei["labels"], image=raw["path"])
wf.show()
"""


@pytest.fixture(scope="module")
def context(browser):
    with browser.new_context(viewport={"width": 1280, "height": 900}, device_scale_factor=2) as context:
        context.set_default_timeout(120_000)
        yield context


def save(view, name):
    view.page.mouse.move(0, 0)
    picture = Image.open(io.BytesIO(view.screenshot(caret="hide"))).convert("RGB")
    picture.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=3).save(IMAGES / name, optimize=True)


def test_take_the_screenshots(notebook):
    page = notebook.page
    # The font that a Mac or a PC would come nearest to.
    page.add_style_tag(content="body { --jp-ui-font-family: Helvetica, Arial, sans-serif }")
    view = notebook.run(WORKFLOW).locator(".flow-workflow")
    view.get_by_role("button", name="smooth").click()
    view.get_by_role("button", name="Run").first.click()
    page.wait_for_function(
        "+document.querySelector('[data-node=LabelObjects_1] [role=progressbar]')?.getAttribute('aria-valuenow') > 20"
    )
    save(view, "workflow-light.png")

    expect(view.get_by_role("status")).to_have_text("5 cached")
    notebook.set_theme("Dark")
    view.get_by_role("button", name="nuclei").click()
    view.locator(".flow-form input[type=text]").last.fill("30")
    page.keyboard.press("Enter")
    expect(view.get_by_role("status")).to_have_text("3 cached · 2 stale")
    page.evaluate("document.activeElement.blur()")
    page.wait_for_timeout(500)
    save(view, "workflow-dark.png")
