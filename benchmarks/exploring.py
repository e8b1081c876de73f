"""Time a lasso and a click on a well among a million cells, in JupyterLab and chromium. Exits with 1 on a miss.

    python benchmarks/exploring.py [--rows 1000000]

A time runs from the release of the mouse until the page has the new plot and count, or also the gallery, whose 18
cells come from as many files. The baseline is scikit-image's test of the same points against the same polygon.
"""

import argparse
import math
import statistics

from widgets import report

SETUP = """
import time
import numpy as np, pandas as pd
from skimage.measure import points_in_poly, regionprops_table
from bioimageflow_nb import samples
from bioimageflow_nb.sources import write_tiff
from bioimageflow_nb.widgets import Explorer

image, truth = samples.nuclei((1024, 1024), 500)
write_tiff("labels.tif", truth, axes="YX")
for number in range(96):
    write_tiff(f"{number}.tif", image, axes="YX")
boxes = pd.DataFrame(regionprops_table(truth, properties=["label", "bbox"]))
boxes.columns = ["label", "bbox_min_y", "bbox_min_x", "bbox_max_y", "bbox_max_x"]
rng, site = np.random.default_rng(0), pd.Series(np.arange(ROWS) // 500)
table = boxes.iloc[np.arange(ROWS) % 500].reset_index(drop=True).assign(
    well=np.array([f"{row}{column:02}" for row in "ABCDEFGHIJKLMNOP" for column in range(1, 25)])[site % 384],
    image=(site % 96).astype("str") + ".tif",
    area=rng.normal(300, 40, ROWS),
    brightness=rng.normal(900, 100, ROWS),
)
table.index = site.astype("str") + "::" + (table["label"] - 1).astype("str")
start = time.process_time()
view = Explorer(table, x="area", y="brightness", image="image", labels="labels.tif")
opening = time.process_time() - start
view
"""
# The clock is in the page, so that the time which Playwright takes to ask is left out.
STOPWATCH = """(view, event) => {
    const changed = (part) => new Promise((resolve) => {
        const observer = new MutationObserver(() => (observer.disconnect(), resolve(performance.now())));
        observer.observe(view.querySelector(part), { childList: true });
    });
    const start = new Promise((resolve) => view.addEventListener(event, (e) => resolve(e.timeStamp), { once: true }));
    const parts = [".bifv-plot + .bifv-plot .bifv-drawing", ".bifv-total", ".bifv-rows .bifv-tiles"].map(changed);
    window.timing = Promise.all([start, ...parts]).then(([start, plot, count, gallery]) =>
        [Math.max(plot, count), gallery].map((end) => (end - start) / 1000));
}"""


def timed(notebook, view, event, act):
    """Seconds to the plots and to the gallery, and the kernel's CPU seconds."""
    view.evaluate(STOPWATCH, event)
    start = notebook.value("time.process_time()")
    act()
    return *notebook.page.evaluate("timing"), notebook.value("time.process_time()") - start


def lasso(notebook, view, size):
    """A wavy loop around the middle of the cloud."""
    box, mouse = view.locator(".bifv-field").bounding_box(), notebook.page.mouse
    for step in range(60):
        turn = 2 * math.pi * step / 60
        radius = size * (1 + 0.2 * math.sin(7 * turn))
        x, y = 0.5 + radius * math.cos(turn), 0.5 + radius * math.sin(turn)
        mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"])
        if not step:
            mouse.down()
    return timed(notebook, view, "pointerup", mouse.up)


def measure(notebook, rows):
    view = notebook.run(SETUP.replace("ROWS", str(rows))).locator(".bifv-explorer")
    view.locator(".bifv-field").scroll_into_view_if_needed()
    yield "Opening, CPU s", notebook.value("opening"), None
    plots, gallery, cpu = zip(*(lasso(notebook, view, size) for size in (0.1, 0.15, 0.2, 0.25, 0.3)), strict=True)
    yield "Lasso to the plots and the count, slowest of 5, s", max(plots), 0.5
    yield "Lasso to the gallery, median s", statistics.median(gallery), None
    yield "Lasso with its gallery, median CPU s", statistics.median(cpu), None
    notebook.run(
        "start = time.process_time()\n"
        "inside = points_in_poly(table[['area', 'brightness']], view.selection.gates[0]['polygon'])\n"
        "baseline = time.process_time() - start"
    )
    yield "scikit-image's test alone, CPU s", notebook.value("baseline"), None
    yield "Rows on which the two differ", notebook.value("int((inside != view.selection.chosen).sum())"), 0
    plots, gallery, _ = timed(notebook, view, "pointerdown", view.locator("[data-well=A02]").click)
    yield "Well to the plots and the count, s", plots, 0.5
    yield "Well to its sites and cells, s", gallery, None


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=1_000_000, help="1,000 or more")
    report(measure, parser.parse_args().rows)


if __name__ == "__main__":
    main()
