"""`wf.show()` in a real JupyterLab."""

import re
import time

import pytest
from playwright.sync_api import expect

from bioimageflow_nb import Workflow
from bioimageflow_nb.tools import Generate

pytestmark = pytest.mark.front_ends

HOSTILE = "<img src=x onerror=window.pwned=1> $x$"
# Each row of `first` waits for a link, which the cache does not watch, so that a test decides how far a run gets.
WORKFLOW = """
import os, time
from bioimageflow_nb import Workflow, tool
from bioimageflow_nb.tools import Generate

@tool
def scale(x: int, factor: int = 2, gated: bool = False) -> int:
    while gated and not os.path.islink(f"go{x}"):
        time.sleep(0.02)
    return x * factor

with Workflow("results") as wf:
    numbers = Generate()(column_name="x", values=[0, 1, 2, 3], name="numbers")
    first = scale(x=numbers["x"], gated=True, name="first")
    second = scale(x=first["scale"], name="second")
wf.show()
"""
CY = "[...document.querySelectorAll('.custom-widget')].at(-1)?._cyreg?.cy"
# Jupyter's wait for a widget's model ends only once the view's scripts have run, as on a page that is kept busy.
LATE_LOOK_FOR_MODELS = """{
    const later = window.setTimeout.bind(window);
    const whenLoaded = (wake, tries) =>
        document.getElementById("bifv-page") || !tries ? later(wake, 2000) : later(whenLoaded, 100, wake, tries - 1);
    window.setTimeout = (wake, delay, ...rest) =>
        delay == 100 && Error().stack.includes("get_model") ? whenLoaded(wake, 100) : later(wake, delay, ...rest);
}"""


def wait_for_graph(page, *statuses):
    shown = f"{CY}?.nodes().sort((a, b) => a.position('x') - b.position('x')).map(node => node.data('status'))"
    page.wait_for_function(f"wanted => {shown}.join() == wanted", arg=",".join(statuses))


def colours(page):
    return page.evaluate(f"{CY}.nodes().map(node => node.style('background-color'))")


def click_node(page, name):
    canvas = page.locator(".custom-widget").last
    canvas.click(position=page.evaluate(f"{CY}.nodes('[name=\"{name}\"]').renderedPosition()"))


def wait_until_fitted(page):
    page.wait_for_function(f"""() => {{
        const cy = {CY}, box = cy.elements().renderedBoundingBox(), right = cy.container().clientWidth - box.x2;
        return box.x1 > 0 && Math.abs(box.x1 - right) < 2 && box.y1 > 0 && box.y2 < cy.container().clientHeight;
    }}""")


def test_run_cancel_edit_and_run_again(notebook, lab):
    page, view = notebook.page, notebook.run(WORKFLOW)
    wait_for_graph(page, "new", "waiting", "waiting")
    before = colours(page)
    expect(view.get_by_alt_text("numbers: new")).to_be_hidden()
    expect(view.get_by_alt_text("numbers: new")).to_be_attached()
    view = view.locator(".flow-workflow")

    (notebook.folder / "go0").symlink_to("set")
    view.get_by_role("button", name="Run").first.click()
    wait_for_graph(page, "cached", "running", "running")
    expect(view.get_by_text("1 / 4")).to_have_count(2)
    assert len({*before, *colours(page)}) == 4

    view.get_by_role("button", name="Cancel").click()
    expect(view.get_by_role("status")).to_contain_text("Stopping")
    (notebook.folder / "go1").symlink_to("set")
    expect(view.get_by_text("cancelled", exact=True)).to_have_count(2)
    assert notebook.value("wf.plan()['first'].rows_cached") == 2

    # A run that blocks another cell shows too.
    notebook.run("_ = wf.compute()", wait=False)
    expect(view.get_by_role("status")).to_contain_text("Running in a cell")
    wait_for_graph(page, "cached", "running", "running")
    for name in ("go2", "go3"):
        (notebook.folder / name).symlink_to("set")
    wait_for_graph(page, "cached", "cached", "cached")

    click_node(page, "first")
    view.locator(".flow-form input[type=text]").press("Control+a")
    page.keyboard.type("5")
    page.keyboard.press("Enter")
    wait_for_graph(page, "cached", "stale", "stale")
    expect(view.get_by_text("factor: 2 → 5")).to_be_visible()
    expect(view.get_by_text("first.update(gated=True, factor=5)")).to_be_visible()

    added = notebook.run("third = scale(x=second['scale'], factor=numbers['x'])")
    wait_for_graph(page, "cached", "stale", "stale", "waiting")
    page.wait_for_function(f"{CY}.edges().map(edge => edge.data('label')).sort().join() == 'scale,scale,x,x'")
    expect(view.get_by_role("button", name="third")).to_be_visible()
    width = page.evaluate(f"{CY}.width()")
    page.set_viewport_size({"width": 1000, "height": 900})
    page.wait_for_function(f"{CY}.width() < {width}")
    wait_until_fitted(page)
    assert added.inner_text() == ""

    notebook.run("""
with Workflow(name="inner") as inner:
    inner.output("y", scale(x=inner.input("x", int), name="step")["scale"])
with wf:
    inner(x=third["scale"], name="nested")
""")
    page.wait_for_function(f"{CY}.nodes().length == 5")
    for count in 5, 6:
        wait_until_fitted(page)
        click_node(page, "nested")
        page.wait_for_function(f"{CY}.nodes().length == {count} && {CY}.nodes('[?chosen]').data('name') == 'nested'")
    view.get_by_role("button", name="nested/step").click()
    expect(view.locator(".flow-title")).to_contain_text("step")

    home = lab.removeprefix("http://")
    assert [url for url in notebook.requests if not url.startswith(("data:", "blob:")) and home not in url] == []


def save_from(notebook, box, expected):
    deadline = time.monotonic() + 60
    while expected not in notebook.saved():
        assert time.monotonic() < deadline
        box.press("Control+s")
        notebook.page.wait_for_timeout(500)


@pytest.mark.front_ends(lean=True)
def test_a_view_outlives_a_slow_reload_and_leaves_its_last_state_when_the_kernel_goes(notebook):
    page, view = notebook.page, notebook.run(WORKFLOW.replace("return", "print('scaling', x); return"))
    box, no_kernel = view.locator(".flow-form input[type=text]"), view.get_by_text("This view has no kernel")
    for row in range(4):
        (notebook.folder / f"go{row}").symlink_to("set")
    view.get_by_role("button", name="first").click()
    view.get_by_role("button", name="Run to here").click()
    wait_for_graph(page, "cached", "cached", "new")
    expect(view.get_by_text("scaling 3")).to_be_visible()
    expect(no_kernel).to_be_hidden()
    save_from(notebook, box, "first: cached, second: new")

    # As on a busy machine, anywidget's patience ends before any script has loaded.
    page.add_init_script("AbortSignal.timeout = AbortSignal.timeout.bind(AbortSignal, 0)")
    page.add_init_script(LATE_LOOK_FOR_MODELS)
    notebook.reload()
    view.get_by_role("button", name="Run").first.click()
    expect(view.get_by_role("status")).to_have_text("3 cached")
    save_from(notebook, box, "first: cached, second: cached")

    page.evaluate("() => jupyterapp.shell.currentWidget.sessionContext.shutdown()")
    expect(no_kernel).to_be_visible()
    expect(view.get_by_role("status")).to_be_hidden()

    notebook.reload()
    expect(view.get_by_text(re.compile("model not found|Loading widget"))).to_be_attached()
    expect(view.get_by_alt_text("first: cached, second: cached")).to_be_visible()
    assert view.inner_text().split()[:5] == ["This", "view", "has", "no", "kernel,"]


def test_after_a_restart_nothing_says_that_it_is_running(notebook):
    page, view = notebook.page, notebook.run(WORKFLOW)
    boxed = notebook.run("import ipywidgets, bioimageflow_nb.widgets as w\nipywidgets.VBox([w.PlanTable(wf)])")
    (notebook.folder / "go0").symlink_to("set")
    view.get_by_role("button", name="Run").first.click()
    expect(view.get_by_alt_text("first: partial")).to_be_attached()
    expect(boxed.get_by_text("running").first).to_be_visible()

    page.evaluate("() => jupyterapp.shell.currentWidget.sessionContext.restartKernel()")

    expect(view.get_by_text("This view has no kernel")).to_be_visible()
    assert "running" not in view.inner_text() + boxed.inner_text()
    words = boxed.locator(".bifv-live").evaluate("view => getComputedStyle(view, '::before').content")
    assert "This view has no kernel" in words


def test_hostile_names_stay_text_and_running_a_cell_again_frees_its_view(notebook):
    page = notebook.page
    code = f"""
from typing import Annotated
import ipywidgets
from bioimageflow_nb import GUIMeta, Workflow, tool
from bioimageflow_nb.tools import Generate
name = {HOSTILE!r}

@tool
def refuse(text: str, note: Annotated[str, GUIMeta(name, name, group=name)] = name) -> int:
    raise ValueError(text)

with Workflow("results", name=name) as wf:
    texts = Generate()(column_name=name, values=[name], name="texts")
    refused = refuse(text=texts[name], name=name)
wf.show()
"""
    view = notebook.run(code).locator(".flow-workflow")
    view.get_by_role("button", name=HOSTILE).click()
    expect(view.locator(".flow-fields").get_by_text(HOSTILE)).to_have_count(4)
    view.get_by_role("button", name="Run to here").click()
    view.locator("summary", has_text=f"ValueError: {HOSTILE}").click()
    expect(view.get_by_text("Traceback")).to_be_visible()
    wait_for_graph(page, "cached", "failed")

    count = notebook.value("len(ipywidgets.widgets.widget._instances)")
    for _ in range(3):
        page.evaluate("async () => { await jupyterapp.commands.execute('notebook:run-cell') }")
    wait_for_graph(page, "cached", "new")
    assert notebook.value("len(ipywidgets.widgets.widget._instances)") <= count

    still = notebook.run("from IPython.display import Latex\ndisplay(wf, refused, refuse, wf.plan(), Latex('$y$'))")
    expect(page.locator(".jp-RenderedLatex mjx-container")).to_have_count(1)
    expect(still.get_by_text(f"{HOSTILE}: never finished")).to_have_count(1)
    expect(still.locator("b", has_text=HOSTILE)).to_have_count(3)
    assert page.locator("mjx-container").count() == 1
    assert page.locator("img[src=x]").count() == 0
    assert page.evaluate("window.pwned") is None


def test_a_block_wise_call_has_a_bar_while_it_runs(notebook):
    code = """
import os, time, numpy as np
from bioimageflow_nb.blocks import get_runner

def work(block, *_):
    time.sleep(0.4)
    while block.begin[0] == 4 and not os.path.exists("go"):
        time.sleep(0.02)

_ = get_runner("local").run(work, [np.zeros(5)], block_shape=(1,), num_workers=1, name="Count")
"""
    output = notebook.run(code, wait=False)
    expect(output.get_by_role("progressbar")).to_have_attribute("aria-valuenow", "80")
    expect(output).to_contain_text("Count4 / 5")
    (notebook.folder / "go").touch()
    assert notebook.value("1") == 1
    expect(output).to_have_text("")

    (notebook.folder / "go").unlink()
    code = """
from bioimageflow_nb import blocks

def work(block):
    while block[0] == 4 and not os.path.exists("go"):
        time.sleep(0.02)
    return block

source = blocks.copy(np.arange(5), "a.zarr", block_shape=(1,))
where = {"job_type": "subprocess", "num_workers": 1}
result = blocks.map_blocks(work, source, "b.zarr", dtype=int, block_shape=(1,), **where)
"""
    output = notebook.run(code, wait=False)
    expect(output).to_contain_text(re.compile("4 / 5.*0 pending, 1 running"))
    (notebook.folder / "go").touch()
    assert notebook.value("result[:].tolist()") == [0, 1, 2, 3, 4]


def test_the_picture_survives_in_an_untrusted_notebook(open_notebook, tree, servers, tmp_path):
    with Workflow(tmp_path, name=HOSTILE) as wf:
        Generate()(column_name="x", values=[1])
    view = wf.show()
    saved = {"output_type": "display_data", "data": view._repr_mimebundle_(), "metadata": {}}
    view.close()
    cell = {"cell_type": "code", "source": "wf.show()", "metadata": {}, "execution_count": 1, "outputs": [saved]}
    page = open_notebook(f"{tree}/saved", servers.home / "saved", [cell]).page
    page.wait_for_function("document.querySelector('.jp-OutputArea img')?.naturalWidth > 100")
    expect(page.locator(".jp-OutputArea")).to_contain_text(f"{HOSTILE} 1 new")
