"""A tool's figure, and a mistake's traceback, in a real JupyterLab."""

from playwright.sync_api import expect

from tests.browser.test_cells import command
from tests.browser.test_workflow_view import click_node, wait_for_graph, wait_until_fitted

WORKFLOW = """
import numpy as np
from matplotlib.figure import Figure
from bioimageflow_nb import Workflow, tool
from bioimageflow_nb.tools import Generate

@tool
def histogram(area: int, column: str) -> Figure:
    figure = Figure((5, 3))
    axes = figure.subplots()
    axes.hist(np.random.default_rng(0).normal(area, size=200), color="orange")
    axes.set(xlabel=column, ylabel="objects")
    return figure

with Workflow("results") as wf:
    areas = Generate()(column_name="area", values=[10], name="areas")
    plot = histogram(area=areas["area"], column="area", name="plot")
wf.compute()
wf.show()
"""


def test_a_figure_shows_in_the_results_and_in_its_node(notebook):
    page, view = notebook.page, notebook.run(WORKFLOW)
    wait_for_graph(page, "cached", "cached")
    wait_until_fitted(page)

    click_node(page, "plot")
    view.get_by_role("tab", name="Results").click()

    for output in (view, notebook.run("plot")):
        expect(output.get_by_alt_text("Figure")).to_be_visible()
        assert 400 < output.get_by_alt_text("Figure").bounding_box()["width"] < 500


def test_an_outdated_cell_is_told_in_a_few_lines(notebook):
    notebook.run(WORKFLOW.replace("wf.show()", ""))
    notebook.run("column = 'area'")
    notebook.run("again = histogram(area=areas['area'], column=column)")
    command(notebook, 1, "run-cell", "column = 'volume'")

    output = notebook.run("again.compute()", wait=False)

    expect(output).to_contain_text("OutdatedCellError: ")
    expect(output).to_contain_text("----> 1 again.compute()")
    assert len(output.inner_text().splitlines()) < 12
