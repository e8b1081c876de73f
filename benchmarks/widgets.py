"""Time the widgets as a user meets them, in JupyterLab and chromium on loopback. Exits with 1 if a target is missed.

    python benchmarks/widgets.py [--quick]

Each time ends when the page shows the right pixels or nodes. Imports, and the loading of the page's widget scripts,
come before. The cost to a run is the median of runs with and without a live view, in turns.
"""

import argparse
import contextlib
import runpy
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

HARNESS = runpy.run_path(str(Path(__file__).parents[1] / "tests" / "browser" / "conftest.py"))

SETUP = """
import json, time
from pathlib import Path
import numpy as np
from ipywidgets.widgets.widget import _instances
from bioimageflow_nb import IOModel, ProcessingTool, Workflow, create_source, view
from bioimageflow_nb.tools import Generate

def sparse(path, scale):
    "Written only at the centre: noise, around a square whose value tells the plane."
    size, reach = 100_000 // scale, 768 // min(scale, 8)
    level = create_source(path, (100, size, size), "uint8", axes="ZYX")
    block = np.random.default_rng(0).integers(0, 256, (100, 2 * reach, 2 * reach), "uint8")
    block[:, ::8, ::8] = 255  # Enough white to pin the automatic contrast.
    block[:, reach - 16 : reach + 16, reach - 16 : reach + 16] = 2 * np.arange(100)[:, None, None]
    around = slice(size // 2 - reach, size // 2 + reach)
    level[:, around, around] = block

sparse("plain.zarr", 1)
datasets = []
for number in range(9):
    sparse(f"pyramid.ome.zarr/{number}", 2**number)
    scale = {"type": "scale", "scale": [1, 2**number, 2**number]}
    datasets.append({"path": str(number), "coordinateTransformations": [scale]})
image = {"axes": [{"name": name, "type": "space"} for name in "zyx"], "datasets": datasets}
group = {"zarr_format": 3, "node_type": "group", "attributes": {"ome": {"version": "0.5", "multiscales": [image]}}}
Path("pyramid.ome.zarr/zarr.json").write_text(json.dumps(group))

class Step(ProcessingTool):
    class Inputs(IOModel):
        value: int
        seconds: float = 0

    class Outputs(IOModel):
        value: int

    def process_row(self, arguments) -> Outputs:
        end = time.thread_time() + arguments.seconds
        while time.thread_time() < end:
            pass
        return self.Outputs(value=arguments.value + 1)

def chain(nodes, rows, seconds=0):
    with Workflow(f"store-{time.time_ns()}") as wf:
        node = Generate()(column_name="value", values=list(range(rows)))
        for number in range(nodes - 1):
            node = Step()(value=node["value"], seconds=seconds, name=f"step {number}")
    return wf, node

display(view(np.eye(9)), chain(2, 1)[0].show())
"""
CENTRE_IS = """(cell, value) => {
    const canvas = cell.querySelector(".bifv-canvas");
    const centre = canvas?.width && canvas.getContext("2d").getImageData(canvas.width / 2, canvas.height / 2, 1, 1);
    return centre && centre.data[3] && centre.data[0] == value;
}"""
HAS_NODES = "(cell, count) => [...cell.querySelectorAll('div')].some((div) => div._cyreg?.cy.nodes().length == count)"
# The clock is in the page, so that the time which Playwright takes to ask is left out.
STOPWATCH = """([code, plane, value]) => new Promise((resolve, reject) => {
    const notebook = jupyterapp.shell.currentWidget.content, cells = notebook.model.sharedModel;
    if (code) notebook.activeCellIndex = cells.cells.indexOf(cells.addCell({cell_type: "code", source: code}));
    setTimeout(() => reject(Error("Nothing was shown.")), 120_000);
    notebook.activeCell.ready.then(() => setTimeout(() => {
        const cell = notebook.activeCell.node, slider = cell.querySelector("input[title=Z]"), start = performance.now();
        if (code) jupyterapp.commands.execute("notebook:run-cell");
        else Object.assign(slider, {value: plane}).dispatchEvent(new Event("input"));
        const stop = () => resolve((performance.now() - start) / 1000);
        const look = () => (CONDITION)(cell, value) ? stop() : setTimeout(look, 10);
        look();
    }, 500));
})"""


@contextlib.contextmanager
def open_notebook():
    with tempfile.TemporaryDirectory(prefix="benchmark-") as home, sync_playwright() as playwright:
        servers = HARNESS["Servers"](Path(home))
        servers.reset_settings()
        with servers.serving_lab() as (url, token):
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            page = browser.new_page(viewport={"width": 1280, "height": 900})
            page.set_default_timeout(120_000)
            page.request.get(f"{url}/lab?token={token}")
            notebook = HARNESS["Notebook"](page, Path(home, "work"))
            notebook.open(f"{url}/lab/tree/work")
            yield notebook
            notebook.close()


def seconds_until(notebook, condition, value, *, code=None, plane=None):
    """From running `code` in a new cell, or from moving the last cell's slider to `plane`."""
    return notebook.page.evaluate(STOPWATCH.replace("CONDITION", condition), [code, plane, value])


def time_image(notebook, path, planes):
    first = seconds_until(notebook, CENTRE_IS, 100, code=f"view({path!r})")
    changes = [seconds_until(notebook, CENTRE_IS, 2 * plane, plane=plane) for plane in planes]
    yield f"First picture of {path}, s", first, 1
    yield f"Slice change in {path}, median s", statistics.median(changes), 0.25
    yield f"Slice change in {path}, slowest s", max(changes), None


def time_graph(notebook):
    notebook.run("wf, _ = chain(100, 3)")
    yield "Graph of 100 nodes, s", seconds_until(notebook, HAS_NODES, 100, code="wf.show()"), 3


def time_run(notebook, rows, seconds, repeats, target):
    times = {False: [], True: []}
    for is_shown in [False, True] * repeats:
        notebook.run(f"wf, last = chain(2, {rows}, {seconds})\nshown = None")
        if is_shown:
            seconds_until(notebook, HAS_NODES, 2, code="(shown := wf.show())")
        notebook.run("start = time.perf_counter()\ntable = wf.compute(last)\ntook = time.perf_counter() - start")
        assert notebook.value("table['value'].tolist()") == list(range(1, rows + 1))
        times[is_shown].append(notebook.value("took"))
        notebook.run("shown and shown.close()")
    plain, shown = map(statistics.median, times.values())
    title = f"Added to a run of {rows:,} rows of {seconds * 1000:g} ms ({plain:.2f} s without a view), %"
    yield title, 100 * (shown / plain - 1), target


def count_widgets(notebook, times):
    notebook.run("from bioimageflow_nb.widgets import TableView, Tuner\nwf, last = chain(3, 3)\n_ = wf.compute()")
    for code in ("wf.show()", "view(np.eye(9))", "TableView(last)", "Tuner(last)"):
        notebook.run(code)
        before = notebook.value("len(_instances)")
        for _ in range(times - 1):
            notebook.page.evaluate("() => jupyterapp.commands.execute('notebook:run-cell')")
        yield f"Widgets added by showing {code} {times} times", notebook.value("len(_instances)") - before, 0


def measure(notebook, quick):
    notebook.run(SETUP).locator(".bifv-canvas").wait_for()
    # The jumps cross from one layer of chunks to the other.
    planes = [51, 80] if quick else [51, 52, 53, 80, 81, 82, 10, 11, 99, 0]
    for path in ("plain.zarr", "pyramid.ome.zarr"):
        yield from time_image(notebook, path, planes)
    yield from time_graph(notebook)
    rows, repeats = (1000, 1) if quick else (10_000, 5)
    yield from time_run(notebook, rows, 0.001, repeats, 5)
    yield from time_run(notebook, rows, 0, repeats, 5)
    yield from count_widgets(notebook, 3 if quick else 50)


def report(measure, size):
    """Print what `measure(notebook, size)` yields, and exit with 1 if a target is missed."""
    missed = False
    print("| Measure | Value | At most |\n" + "|---" * 3 + "|")
    with open_notebook() as notebook:
        for title, value, target in measure(notebook, size):
            is_over = target is not None and value > target
            missed |= is_over
            print(f"| {title} | {value:.3g}{' (missed)' * is_over} | {'' if target is None else target} |", flush=True)
    sys.exit(missed)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="fewer rows and repeats, to check that it runs")
    report(measure, parser.parse_args().quick)


if __name__ == "__main__":
    main()
