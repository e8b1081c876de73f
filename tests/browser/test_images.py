"""The views of images, in a real JupyterLab."""

from playwright.sync_api import expect

HOSTILE = "<img src=x onerror=alert(1)> $x$"
STUDY = """
from bioimageflow_nb import Workflow, samples
from bioimageflow_nb.tools import Files, GaussianSmooth, LabelObjects, MeasureObjects, Threshold
from bioimageflow_nb.widgets import TableView, Tuner

with Workflow("results") as wf:
    raw = Files()(path=samples.write_nuclei("data", 2))
    smooth = GaussianSmooth()(image=raw["path"], sigma=2.0)
    mask = Threshold()(image=smooth["image"])
    nuclei = LabelObjects()(mask=mask["mask"])
    cells = MeasureObjects()(labels=nuclei["labels"], image=raw["path"])
table = wf.compute(cells)
"""


def wait_for_centre(canvas, condition):
    """Wait until a condition on `red`, at the centre of a canvas, holds."""
    canvas.page.wait_for_function(
        f"""canvas => {{
            const centre = canvas.getContext("2d").getImageData(canvas.width / 2, canvas.height / 2, 1, 1);
            const [red, , , alpha] = centre.data;
            return alpha && ({condition});
        }}""",
        arg=canvas.element_handle(),
    )


def test_an_image_can_be_sliced_zoomed_and_read(notebook):
    shown = notebook.run(f"""
import numpy as np, pandas as pd
from bioimageflow_nb import view
from bioimageflow_nb.widgets import TableView

volume = np.broadcast_to(np.arange(0, 250, 50, "uint8")[:, None, None], (5, 110, 110)).copy()
volume[:, 0, :55], volume[:, 0, 55:] = 0, 255
labels = np.zeros((110, 110), "uint64")
labels[10:30, 10:30] = 2**63 - 1
viewer = view(pd.Series({{{HOSTILE!r}: volume, "other": volume}}), labels)
viewer
""")
    canvas, readout = shown.locator("canvas"), shown.locator(".bifv-readout")
    wait_for_centre(canvas, "red == 100")
    expect(shown.locator(".bifv-place").first).to_have_text(HOSTILE)
    expect(shown.locator(".bifv-still")).to_be_hidden()

    shown.locator(".bifv-max input").check()
    wait_for_centre(canvas, "red == 200")
    for key, red in [("ArrowLeft", 50), ("ArrowUp", 100), ("ArrowRight", 150), ("End", 200)]:
        shown.get_by_role("slider", name="Z").press(key)
        wait_for_centre(canvas, f"red == {red}")

    shown.get_by_label("Highest value").fill("400")
    shown.get_by_label("Highest value").press("Enter")
    wait_for_centre(canvas, "red == 128")

    middle = canvas.bounding_box()["width"] / 2  # The image is 440 pixels high, so each of its own takes 4.
    canvas.hover(position={"x": middle - 138, "y": 82})
    expect(readout).to_have_text("y 20, x 20 · value 200 · label 9223372036854775807")
    expect(shown.locator(".bifv-scale")).to_have_text("20 px")

    shown.get_by_label("Zoom in").click()
    expect(shown.locator(".bifv-scale")).to_have_text("10 px")
    canvas.drag_to(canvas, source_position={"x": middle, "y": 220}, target_position={"x": middle + 80, "y": 260})
    canvas.hover(position={"x": middle + 4, "y": 224})
    expect(readout).to_have_text("y 50, x 45 · value 200")

    canvas.click()
    notebook.page.mouse.wheel(0, -120)
    notebook.page.mouse.wheel(0, -120)
    expect(shown.locator(".bifv-scale")).to_have_text("5 px")

    listed = notebook.run(f"TableView(pd.DataFrame({{{HOSTILE!r}: [{HOSTILE!r}]}}))")
    expect(listed.get_by_text(HOSTILE)).to_have_count(4)  # A heading and a cell, live and still.
    assert not [url for url in notebook.requests if url.endswith("/x")]
    assert not [url for url in notebook.requests if "//127.0.0.1:" not in url and not url.startswith("data:")]

    count = "len(__import__('ipywidgets').widgets.widget._instances)"
    notebook.run("view(volume)")
    before = notebook.value(count)
    for _ in range(3):
        notebook.page.evaluate("() => jupyterapp.commands.execute('notebook:run-cell')")
    assert notebook.value(count) == before

    notebook.page.evaluate("() => jupyterapp.commands.execute('docmanager:save')")
    notebook.close()
    notebook.page.goto(notebook.page.url)
    expect(shown).to_contain_text("model not found")
    expect(shown.get_by_alt_text("Image")).to_be_visible()
    expect(shown.locator(".bifv-still")).to_contain_text(HOSTILE)


def test_objects_can_be_browsed_and_a_step_tuned(notebook):
    notebook.run(STUDY)
    shown = notebook.run("TableView(cells)")
    largest = notebook.value("table.filter(like='nuclei_2', axis=0).nlargest(1, 'area').label.to_dict()")
    ((row, label),) = largest.items()

    shown.get_by_label("Filter row").fill("nuclei_2")
    expect(shown.locator(".bifv-count")).to_contain_text("filtered from")
    shown.get_by_role("button", name="area").click()
    shown.get_by_role("button", name="area").click()
    expect(shown.locator("tbody td").nth(1)).to_have_text(row)
    shown.locator("tbody tr").first.click()
    wait_for_centre(shown.locator("canvas"), "red > 100")
    shown.locator("canvas").hover()
    expect(shown.locator(".bifv-readout")).to_contain_text(f"label {label}")

    tuner = notebook.run("Tuner(smooth)")
    expect(tuner.locator("canvas:visible")).to_have_count(2)
    tuner.locator(".flow-form .noUi-base").click()  # The middle of 0 to 20.
    expect(tuner.get_by_text("Workflow sigma=2.0").first).to_be_visible()
    notebook.page.wait_for_function(
        """tuner => {
            const [before, after] = [...tuner.querySelectorAll("canvas")].slice(0, 2).map((canvas) => {
                const pixels = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data;
                return pixels.filter((value, at) => at % 4 == 0 && value > 200).length;
            });
            return before > 1000 && after == 0;
        }""",
        arg=tuner.element_handle(),
    )
    assert notebook.value("smooth.constants['sigma']") == 2

    tuner.get_by_role("button", name="Apply").click()
    expect(tuner.get_by_role("button", name="Apply")).to_be_disabled()
    assert 9 < notebook.value("smooth.constants['sigma']") < 11

    tuner = notebook.run("tuner = Tuner(mask)\ntuner").locator(".bifv-tuner")
    expect(tuner.locator(".bifv-scale:visible")).to_have_count(2)
    tuner.locator(".bifv-bar select").select_option("nuclei_2.tif")
    automatic = notebook.value("float(wf.compute(mask)['threshold'].iloc[1])")
    expect(tuner.get_by_text(f"threshold {automatic:.6g}")).to_have_count(2)
    assert notebook.value("tuner.changes") == {}  # No slider has moved by itself.
    tuner.locator(".bifv-bar .noUi-base").click()  # The middle of the input's values.
    expect(tuner.get_by_role("button", name="Apply")).to_be_enabled()
    low, high = notebook.value("tuner._level._extremes[1]")
    assert abs(notebook.value("tuner.after['threshold'].item()") - (low + high) / 2) < (high - low) / 20
