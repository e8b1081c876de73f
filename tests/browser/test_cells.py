"""Cells that are run again, moved, split and deleted in a real JupyterLab."""

from playwright.sync_api import expect

from tests.browser.test_workflow_view import WORKFLOW, wait_for_graph


def command(notebook, cell, name, source=None):
    notebook.page.evaluate(
        """async ([cell, name, source]) => {
            const notebook = jupyterapp.shell.currentWidget.content;
            notebook.deselectAll();
            notebook.activeCellIndex = cell;
            if (source) notebook.activeCell.model.sharedModel.source = source;
            await jupyterapp.commands.execute(`notebook:${name}`);
        }""",
        [cell, name, source],
    )


def test_n5_the_new_view_shows_the_earlier_run_and_cancels_it(notebook):
    page, view = notebook.page, notebook.run(WORKFLOW)
    wait_for_graph(page, "new", "waiting", "waiting")
    (notebook.folder / "go0").symlink_to("set")
    view.get_by_role("button", name="Run").first.click()
    expect(view.get_by_text("1 / 4")).to_have_count(2)

    command(notebook, 0, "run-cell")

    expect(view.get_by_role("status")).to_contain_text("A run from before")
    expect(view.get_by_text("1 / 4")).to_have_count(2)
    expect(view.get_by_role("button", name="Run").first).to_be_disabled()
    wait_for_graph(page, "cached", "running", "running")
    view.get_by_role("button", name="Cancel").click()
    expect(view.get_by_role("status")).to_contain_text("Stopping")
    (notebook.folder / "go1").symlink_to("set")
    expect(view.get_by_text("cancelled", exact=True)).to_have_count(2)
    assert notebook.value("wf.plan()['first'].rows_cached") == 2


def test_the_view_names_the_cell_to_run_and_follows_moves_splits_and_deletions(notebook):
    view = notebook.run(WORKFLOW)
    notebook.run("k = 2")
    notebook.run("third = scale(x=numbers['x'], factor=k)")
    notebook.run("fourth = scale(x=third['scale'])\nscale(x=numbers['x'], name='fifth')")

    command(notebook, 1, "run-cell", "k = 3")
    expect(view.get_by_text("Cell [5] has changed `k`. Run cell [3] (`third = scale(").first).to_be_visible()
    command(notebook, 2, "run-cell")
    expect(view.get_by_text("has changed")).to_have_count(0)

    command(notebook, 3, "move-cell-up")
    command(notebook, 2, "move-cell-down")
    notebook.run("pass")
    assert notebook.value("len(wf.nodes)") == 6

    editor = "jupyterapp.shell.currentWidget.content.widgets[3].editor"
    notebook.page.evaluate(f"() => {editor}.setCursorPosition({{line: 1, column: 0}})")
    command(notebook, 3, "split-cell-at-cursor")
    for cell in (3, 4):
        command(notebook, cell, "run-cell")
    command(notebook, 3, "merge-cell-below")
    command(notebook, 3, "run-cell")
    assert notebook.value("len(wf.plan())") == 6

    command(notebook, 2, "delete-cell")
    notebook.run("pass")
    expect(view.get_by_text("that cell has been deleted").first).to_be_visible()
    view.scroll_into_view_if_needed()
    assert notebook.value("len(wf.nodes)") == 5
