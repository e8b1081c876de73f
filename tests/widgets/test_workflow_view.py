"""The live views of a workflow, without a browser."""

import base64
import contextlib
import gc
import html
import re
import sys
import threading
import time
import warnings
import weakref
from pathlib import Path

import ipywidgets
import pytest

from bioimageflow_nb import IOModel, ProcessingTool, ProgressEvent, Workflow, samples, tool, widgets
from bioimageflow_nb.graph.errors import BindingError
from bioimageflow_nb.tools import Files, GaussianSmooth, Generate, LabelObjects, MeasureObjects, SaveTable, Threshold
from bioimageflow_nb.widgets import GraphView, ParameterForm, PlanTable, ProgressView, WorkflowView, workflow_view
from bioimageflow_nb.widgets.base import model_view, viewer
from bioimageflow_nb.widgets.base.model_view import Panel
from bioimageflow_nb.widgets.model.transcript import LETTERS_KEPT, Transcript
from bioimageflow_nb.workflow.inspection import runs_of

GATE = "go"  # A row can be made to wait for this file.
HOSTILE = "<img src=x onerror=alert(1)>"


class Scale(ProcessingTool):
    class Inputs(IOModel):
        x: int
        factor: int = 2
        wait_at: int = -1
        fail_below: int = 0

    class Outputs(IOModel):
        y: int

    def process_row(self, arguments, task):
        if arguments.x == arguments.wait_at:
            task.update("halfway", current=1, maximum=2)
            until(Path(GATE).exists)
        if arguments.x < arguments.fail_below:
            raise ValueError(f"{HOSTILE} is no {arguments.x}")
        return self.Outputs(y=arguments.x * arguments.factor)


def chain(folder, rows=4):
    with Workflow(folder) as workflow:
        numbers = Generate()(column_name="x", values=list(range(rows)), name="numbers")
        first = Scale()(x=numbers["x"], name="first")
        Scale()(x=first["y"], name="second")
    return workflow


@pytest.fixture
def wf(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    workflow = chain("results")
    yield workflow
    workflow.cancel()
    Path(GATE).touch()
    until(lambda: not runs_of(workflow))


@pytest.fixture
def make():
    made = []
    yield lambda kind, *arguments: made.append(kind(*arguments)) or made[-1]
    for each in made:
        each.close()


def until(condition):
    deadline = time.monotonic() + 60
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return value


def parts(widget, kind):
    yield from [widget] if isinstance(widget, kind) else []
    for child in getattr(widget, "children", ()):
        yield from parts(child, kind)


def markup(widget):
    return " ".join(panel.html for panel in parts(widget, Panel))


def text(widget):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", markup(widget))).split())


def button(widget, label):
    return next(each for each in parts(widget, ipywidgets.Button) if each.description == label)


def cards(graph, key="status"):
    return {node.data["name"]: node.data[key] for node in graph.children[0].graph.nodes}


def shows(graph, *statuses):
    def is_drawn():
        with graph._model.lock:  # Or the other views might be in the middle of the same redrawing.
            return tuple(cards(graph).values()) == statuses

    with contextlib.suppress(AssertionError):
        return until(is_drawn)
    pytest.fail(f"The graph shows {cards(graph)}, not {statuses}. {graph._model.plan_error}")


def test_the_graph_follows_runs_and_edits_made_elsewhere(wf, make):
    graph = make(GraphView, wf)
    shows(graph, "new", "waiting", "waiting")
    wf.compute()
    shows(graph, "cached", "cached", "cached")
    wf.nodes["first"].update(factor=3)
    shows(graph, "cached", "stale", "stale")
    wf.disable("first")
    shows(graph, "cached", "skipped", "skipped")
    assert list(cards(graph, "dimmed").values()) == [False, True, True]


def test_a_new_node_joins_the_graph_with_its_column_on_the_edge(wf, make):
    graph = make(GraphView, wf)
    Scale()(x=wf.nodes["numbers"]["x"], factor=wf.nodes["second"]["y"], name="third")
    elements = graph.children[0].graph
    until(lambda: len(elements.edges) == 4)
    names = {node.data["id"]: node.data["name"] for node in elements.nodes}
    edges = {(names[edge.data["source"]], edge.data["label"], names[edge.data["target"]]) for edge in elements.edges}
    assert edges > {("numbers", "x", "third"), ("second", "y", "third")}


def test_the_plan_table_says_why_and_how_many(wf, make):
    wf.compute()
    table = make(PlanTable, wf)
    wf.nodes["first"].update(factor=3)
    until(lambda: "numbers ✓ cached 4 0 first ↻ stale 0 4 factor: 2 → 3" in text(table))


def test_separate_views_share_the_selection(wf, make):
    graph, table, form = (make(kind, wf) for kind in (GraphView, PlanTable, ParameterForm))
    table.children[0]._handle_custom_msg({"node": "second"}, [])
    assert graph.selected == "second"
    assert cards(graph, "chosen") == {"numbers": False, "first": False, "second": True}
    assert text(form).startswith("second Scale")
    graph.selected = wf.nodes["first"]
    assert 'data-node="first" class="flow-selected"' in markup(table)
    with pytest.raises(KeyError, match="no node 'frist'"):
        graph.selected = "frist"


def test_run_leaves_the_kernel_free_and_cancel_keeps_the_finished_rows(wf, make):
    wf.nodes["first"].update(wait_at=2)
    view = make(WorkflowView, wf)
    assert button(view, "Cancel").disabled
    button(view, "Run").click()
    until(lambda: "halfway 1 / 2 2 / 4" in text(view.progress))
    shows(view.graph, "cached", "running", "running")
    assert "width:62.5%" in markup(view.progress)
    assert button(view, "Run").disabled
    button(view, "Cancel").click()
    assert "Stopping" in text(view)
    Path(GATE).touch()
    until(lambda: re.search("cancelled second.* 2 / 4.* cancelled", text(view.progress)))
    assert wf.plan()["first"].rows_cached == 3
    shows(view.graph, "cached", "partial", "waiting")
    until(lambda: not button(view, "Run").disabled)


def test_the_tasks_of_a_cluster_are_counted_under_the_bar(wf, make):
    view = make(ProgressView, wf)
    message = "tasks: 3 pending (Priority), 2 running, 1 done, 0 failed"

    wf._publish(ProgressEvent(next(iter(wf.nodes)), "row_progress", total_rows=9, message=message))

    until(lambda: message in text(view))
    assert "None" not in text(view)


def test_run_to_here_stops_at_the_selected_node(wf, make):
    wf.nodes["second"].update(factor=3)  # Or it would find some of its rows among those of `first`.
    view = make(WorkflowView, wf)
    assert button(view, "Run to here").disabled
    view.selected = "first"
    button(view, "Run to here").click()
    shows(view.graph, "cached", "cached", "new")


def test_a_view_made_during_a_run_joins_it(wf, make):
    wf.nodes["first"].update(wait_at=0)
    handle = wf.start()
    view = make(ProgressView, wf)
    assert not button(view, "Cancel").disabled
    Path(GATE).touch()
    handle.result()
    until(lambda: re.search("second 4 / 4 done in", text(view)))


@pytest.mark.filterwarnings("ignore:.*rows failed")
def test_failed_rows_show_with_their_tracebacks_up_to_a_limit(tmp_path, make):
    wf = chain(tmp_path, rows=30)
    wf.nodes["first"].update(fail_below=25)
    view = make(WorkflowView, wf)
    button(view, "Run").click()
    shows(view.graph, "cached", "failed", "waiting")
    shown = text(view.progress)
    assert "5 / 30 25 failed" in shown
    assert f"ValueError: {HOSTILE} is no 19 Traceback" in shown
    assert "5 more rows of first failed" in shown
    assert HOSTILE not in markup(view)
    wf.nodes["first"].update(fail_below=0)
    until(lambda: cards(view.graph)["first"] != "failed")


@pytest.mark.filterwarnings("ignore:.*row failed")
def test_a_failure_outlasts_an_edit_that_does_not_reach_it(wf, make):
    wf.nodes["first"].update(fail_below=1)
    graph = make(GraphView, wf)
    wf.compute(on_error="continue")

    wf.nodes["second"].update(factor=3)

    until(lambda: not graph._model.is_planning)
    shows(graph, "cached", "failed", "waiting")


@pytest.mark.filterwarnings("ignore:.*row failed")
@pytest.mark.parametrize(("fail_below", "values"), [(0, [0, 2, 4, 6]), (1, [2, 4, 6])])
def test_a_table_that_is_not_stored_shows_as_of_the_last_run_until_an_edit(wf, make, fail_below, values):
    wf.nodes["first"].update(fail_below=fail_below)
    view = make(WorkflowView, wf)
    view.selected = SaveTable()(wf.nodes["first"], path="table.csv")
    view._tabs.selected_index = view._tabs.titles.index("Results")

    wf.compute(on_error="continue")

    until(lambda: [table.rows["y"].tolist() for table in parts(view, widgets.TableView)] == [values])
    until(lambda: ("As of the last run, without the rows that" if fail_below else "As of the last run.") in text(view))
    wf.nodes["first"].update(factor=3)
    until(lambda: "no up-to-date rows" in text(view))


def test_the_results_grow_during_a_run_unless_they_are_being_looked_through(wf, make, monkeypatch):
    def rows_shown():
        return [table.rows["y"].tolist() for table in parts(view, widgets.TableView)]

    def wait_for_the_view(event):
        if (event.node_name, event.status, event.row) == ("second", "row_complete", 0):
            until(lambda: rows_shown() == [[0]])
        if (event.node_name, event.status, event.row) == ("second", "row_complete", 1):
            until(lambda: rows_shown() == [[0, 6]])
            next(parts(view, widgets.TableView)).sort("y", descending=True)
        if (event.node_name, event.status, event.row) == ("second", "row_complete", 2):
            view._model.redraw()
            assert not view._needs_filling(view._tabs.selected_index)

    monkeypatch.setattr(workflow_view, "GROWTH_SECONDS", 0)
    monkeypatch.setattr(workflow_view, "_GROWTH_FACTOR", 0)
    wf.nodes["second"].update(factor=3)  # Or it may find some of its rows among those of "first", and not report them.
    view = make(WorkflowView, wf)
    view.selected = wf.nodes["second"]
    view._tabs.selected_index = view._tabs.titles.index("Results")
    wf.on_progress = wait_for_the_view

    wf.compute()

    until(lambda: rows_shown() == [[0, 6, 12, 18]])


def test_a_table_that_is_sorted_while_more_rows_are_fetched_stays(wf, make, monkeypatch):
    def tables():
        return list(parts(view, widgets.TableView))

    def sort_meanwhile(tab, name):
        for table in tables():
            table.sort("y", descending=True)
            sorted_tables.append(table)
        return WorkflowView._make(view, tab, name)

    def wait_for_the_view(event):
        if (event.node_name, event.status, event.row) == ("second", "row_complete", 0):
            until(lambda: tables() and view._filler.idle.is_set())
        if (event.node_name, event.status, event.row) == ("second", "row_complete", 1):
            until(lambda: sorted_tables and view._filler.idle.is_set())
            shown.extend(tables())

    monkeypatch.setattr(workflow_view, "GROWTH_SECONDS", 0)
    monkeypatch.setattr(workflow_view, "_GROWTH_FACTOR", 0)
    wf.nodes["second"].update(factor=3)
    view, sorted_tables, shown = make(WorkflowView, wf), [], []
    view._make, view.selected = sort_meanwhile, wf.nodes["second"]
    view._tabs.selected_index = view._tabs.titles.index("Results")
    wf.on_progress = wait_for_the_view

    wf.compute()

    assert shown == sorted_tables[:1]


def test_a_view_shows_the_failure_of_the_run_before_it(wf, make):
    wf.nodes["first"].update(fail_below=1)
    with pytest.raises(ValueError, match="is no 0"):
        wf.compute()
    assert "is no 0 Traceback" in text(make(ProgressView, wf))


def test_a_terminals_bar_starts_afresh_after_a_run_that_failed(wf, capsys):
    wf.subscribe(widgets.ProgressBars())
    wf.nodes["first"].update(fail_below=1)
    with pytest.raises(ValueError, match="is no 0"):
        wf.compute()

    wf.nodes["first"].update(fail_below=0).compute()

    assert re.findall(r"first .* (\d)/4 \S+, (\w+)", capsys.readouterr().err.replace("\r", "\n")) == [
        ("0", "failed"),
        ("4", "completed"),
    ]


def test_a_run_that_cannot_start_says_why(wf, make):
    wf.disable("numbers")
    view = make(ProgressView, wf)
    button(view, "Run").click()
    assert "Call wf.enable('numbers')" in text(view)


@pytest.mark.filterwarnings("ignore:.*No file")
def test_a_tools_warning_shows_and_refresh_finds_new_files(tmp_path, make):
    (tmp_path / "images").mkdir()
    with Workflow(tmp_path / "results") as wf:
        Files()(path=tmp_path / "images")
    view = make(WorkflowView, wf)
    until(lambda: "No file in" in text(view.plan))
    button(view, "Run").click()
    until(lambda: "No file in" in text(view.progress) and "1 cached" in text(view))
    (tmp_path / "images" / "a.tif").touch()
    button(view, "Refresh").click()
    shows(view.graph, "stale")


@pytest.mark.filterwarnings("ignore:.*row failed")
@pytest.mark.parametrize("is_mended", [True, False])
def test_refresh_drops_the_failure_of_a_file_that_was_mended_or_deleted(tmp_path, make, is_mended):
    folder = samples.write_nuclei(tmp_path, 1)
    (torn := folder / "torn.tif").write_bytes(b"torn")
    with Workflow(tmp_path / "results") as wf:
        GaussianSmooth()(image=Files()(path=folder)["path"], sigma=1)
    view = make(WorkflowView, wf)
    button(view, "Run").click()
    until(lambda: not (view._model.is_running or view._model.is_planning))
    shows(view.graph, "cached", "failed")

    torn.write_bytes((folder / "nuclei_1.tif").read_bytes()) if is_mended else torn.unlink()
    button(view, "Refresh").click()

    shows(view.graph, *(("cached", "partial") if is_mended else ("stale", "stale")))
    assert ("failed in the last run" in text(view.plan)) == is_mended
    torn.write_bytes(b"torn")
    button(view, "Run").click()
    shows(view.graph, "cached", "failed")


@pytest.mark.filterwarnings("always:.*is dim", "always:.*row failed")
@pytest.mark.parametrize("workers", [1, 2])
def test_what_a_tool_prints_and_warns_under_the_run_button_is_shown(tmp_path, make, workers):
    @tool
    def talk(x: int) -> int:
        print(f"<b>row {x}</b>")
        warnings.warn("The lamp is dim.", stacklevel=1)
        return 1 // x

    with Workflow(tmp_path, max_workers=workers) as wf:
        talk(x=Generate()(column_name="x", values=[0, 1])["x"])
    view = make(ProgressView, wf)

    button(view, "Run").click()
    print("from another cell")

    until(lambda: all(each in text(view) for each in ("<b>row 0</b>", "<b>row 1</b>", "is dim", "1 failed")))
    until(lambda: "see wf.failures" in str(view._model.transcript.warnings))
    view._model.redraw()
    assert "another cell" not in text(view)
    assert "see wf.failures" not in text(view)
    assert workers > 1 or text(view).count("is dim") == 1


def test_a_transcript_keeps_the_end_and_the_last_state_of_a_bar():
    transcript = Transcript(lambda: None)
    with transcript.listening():
        for number in range(LETTERS_KEPT):
            print(number)
        print("\r1%\r\x1b[32m100%\x1b[0m", file=sys.stderr)

    first, *numbers, bar = transcript.printed.split("\n")

    assert (first, bar) == ("…", "100%")
    assert numbers == [str(each) for each in range(LETTERS_KEPT - len(numbers), LETTERS_KEPT)]
    assert len(transcript.printed) <= LETTERS_KEPT


def test_nodes_are_called_by_their_variables_and_a_card_says_what_it_counts(tmp_path, make, monkeypatch):
    with Workflow(tmp_path / "results") as wf:
        raw = Files()(path=samples.write_nuclei(tmp_path, 2), name="images")
        mask = Threshold()(image=raw["path"])
        nuclei = LabelObjects()(mask=mask["mask"])
        cells = MeasureObjects()(labels=nuclei["labels"])
    for name, node in {"raw": raw, "_": mask, "mask": mask, "alias": mask, "images": nuclei, "cells": cells}.items():
        monkeypatch.setattr(sys.modules["__main__"], name, node, raising=False)
    assert len(wf.compute(cells)) > 2
    view = make(WorkflowView, wf)
    shows(view.graph, *["cached"] * 4)

    drawn = [base64.b64decode(url.partition(",")[2]).decode() for url in cards(view.graph, "text").values()]

    lines = [re.findall("<text.*?>(.*?)<", each) for each in drawn]
    assert [each[0] for each in lines] == ["images", "mask", "LabelObjects_1", "cells"]
    assert (lines[1][1:], lines[3][2]) == (["Threshold", "✓ cached · 2 rows"], "✓ cached · 2 inputs")
    view.selected = mask.update(method="li")
    until(lambda: "after mask" in text(view.plan))
    assert text(view.form).startswith("mask Threshold_1")
    assert "Threshold_1" not in wf._repr_html_() + nuclei._repr_html_()
    assert "Threshold_1" not in wf.report(tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(("kind", "last"), [(GraphView, "3 cached"), (PlanTable, "✓"), (ProgressView, "completed")])
def test_the_still_follows_a_run_and_never_says_that_it_is_running(wf, showing, monkeypatch, kind, last):
    monkeypatch.setattr(viewer, "is_asked_by_jupyterlab", lambda: True)
    wf.nodes["first"].update(wait_at=1)
    view = showing(kind(wf))
    view._ipython_display_()

    handle = wf.start()
    until(lambda: re.search("partial|unfinished", view._keeper.html))
    assert "running" not in view._keeper.html
    Path(GATE).touch()
    handle.result()

    until(lambda: last in view._keeper.html and not re.search("partial|unfinished", view._keeper.html))


def test_a_faulty_node_shows_as_text(wf, make):
    with wf.capture_errors():
        Scale()(name="faulty")
    view = make(WorkflowView, wf)
    until(lambda: "lacks the required input 'x'" in text(view.plan))
    assert "lacks the required input" in view._repr_mimebundle_()["text/html"]
    view.selected = "faulty"
    next(parts(view.form, ipywidgets.Text)).value = "7"
    shows(view.graph, "new", "waiting", "waiting", "new")


def test_damage_shows_as_text(wf, make):
    wf.compute()
    for path in wf.storage_path.rglob("*.parquet"):
        path.chmod(0o644)
        path.write_bytes(b"torn")
    table = make(PlanTable, wf)
    until(lambda: "wf.invalidate" in text(table))


def test_a_slow_plan_holds_up_nothing_and_edits_share_one_plan(wf, make, monkeypatch):
    plan, threads = wf.plan, []
    monkeypatch.setattr(model_view, "_PLAN_PATIENCE_SECONDS", 0)
    wf.plan = lambda inputs: (threads.append(threading.current_thread()), until(Path(GATE).exists), plan())[-1]
    view = make(Workflow.show, wf)
    until(lambda: threads)
    assert "first: unknown" in view._repr_mimebundle_()["text/html"]
    view.selected = "first"
    for factor in range(30):
        wf.nodes["first"].update(factor=factor)
    assert "Planning…" in text(view)
    Path(GATE).touch()
    until(lambda: "1 new · 2 waiting" in text(view))
    assert len(threads) == 2
    assert threading.current_thread() not in threads


def test_a_long_run_is_drawn_a_few_times_a_second_and_never_by_its_own_thread(tmp_path, make):
    wf = chain(tmp_path, rows=1000)
    view, threads = make(ProgressView, wf), []
    view._bars.observe(lambda _: threads.append(threading.current_thread()), "html")
    started = time.monotonic()
    wf.compute()
    until(lambda: text(view).count("1,000 / 1,000 done") == 3)
    assert len(threads) <= 3 + 5 * (time.monotonic() - started)
    assert threading.current_thread() not in threads


def test_showing_again_adds_no_widget_and_closing_frees_everything(tmp_path):
    before = set(ipywidgets.widgets.widget._instances)
    wf = chain(tmp_path)
    view = wf.show()
    view.selected = "first"
    count = len(ipywidgets.widgets.widget._instances)
    for _ in range(50):
        assert wf.show() is view
    view.selected = "second"
    view.selected = "first"
    assert len(ipywidgets.widgets.widget._instances) == count
    view.close()
    assert set(ipywidgets.widgets.widget._instances) <= before
    assert not wf._subscribers
    alive = weakref.ref(wf)
    del wf, view
    until(lambda: gc.collect() is not None and alive() is None)


def test_the_table_and_the_tuner_are_made_when_opened_and_follow_the_selection(tmp_path, make):
    with Workflow(tmp_path / "results") as wf:
        raw = Files()(path=samples.write_nuclei(tmp_path, 2))
        smooth = GaussianSmooth()(image=raw["path"], sigma=1)
    wf.compute()
    view = make(WorkflowView, wf)
    view.selected = raw
    tabs = next(parts(view, ipywidgets.Tab))
    assert not list(parts(view, widgets.TableView | widgets.Tuner))

    def tables():
        return [list(table.rows.columns) for table in parts(view, widgets.TableView)]

    tabs.selected_index = tabs.titles.index("Results")
    until(lambda: tables() == [["path", "filename", "stem"]])
    former = until(lambda: next(parts(view, widgets.TableView), None))
    view.selected = smooth
    until(lambda: tables() == [["image"]])
    assert former.comm is None

    tabs.selected_index = tabs.titles.index("Tune")
    until(lambda: list(parts(view, widgets.Tuner)))
    tuner = next(parts(view, widgets.Tuner))
    tuner.set(sigma=2)
    tuner.apply()
    shows(view.graph, "cached", "stale")
    assert list(parts(view, widgets.Tuner)) == [tuner]


def test_the_saved_form_of_the_live_view_is_the_static_picture(wf, make, monkeypatch):
    monkeypatch.setattr("bioimageflow_nb.widgets.base.model_view._PLAN_PATIENCE_SECONDS", 60)  # For a busy machine.

    assert wf._repr_html_() in make(WorkflowView, wf)._repr_mimebundle_()["text/html"]


@pytest.mark.parametrize("kind", [WorkflowView, GraphView, PlanTable, ProgressView, ParameterForm])
def test_each_view_shows_an_empty_workflow_and_refuses_anything_else(tmp_path, make, kind):
    assert make(kind, Workflow(tmp_path))._repr_mimebundle_()["text/plain"] == f"<{kind.__name__} of 'workflow'>"
    with pytest.raises(TypeError, match="shows a Workflow"):
        kind("results")


def nested(folder):
    """Two workflows side by side, of which the second holds a third."""
    with Workflow(name="twice") as twice:
        twice.output("y", Scale()(x=twice.input("x", int), name="scale")["y"])
    with Workflow(name="deep") as deep:
        deep.output("y", twice(x=deep.input("x", int), name="inner")["y"])
    with Workflow(folder) as workflow:
        numbers = Generate()(column_name="x", values=workflow.input("values", list), name="numbers")
        deep(x=twice(x=numbers["x"], name="a")["y"], name="b")
    return workflow


def test_each_nested_workflow_folds_by_itself(tmp_path, make):
    wf = nested(tmp_path)
    graph, table = make(GraphView, wf), make(PlanTable, wf)

    def links():
        return {(link.source, link.label, link.target) for link in graph._diagram.links}

    graph._on_tap("a")
    assert list(cards(graph)) == ["numbers", "a", "b"]
    graph._on_tap("a")
    assert links() == {("numbers", "x", "a/scale"), ("a/scale", "y", "a"), ("a", "y", "b")}
    graph._on_tap("a")
    graph.selected = "b/inner/scale"
    assert graph.unfolded == {"b", "b/inner"}
    assert links() > {("numbers", "x", "a"), ("a", "y", "b/inner/scale"), ("b/inner", "y", "b")}
    assert re.findall('data-node="(.*?)"', markup(table)) == ["numbers", "a", "b/inner/scale", "b/inner", "b"]


def test_a_workflow_with_inputs_runs_and_its_nested_nodes_are_edited_and_looked_at(tmp_path, make):
    wf = nested(tmp_path / "results")
    with pytest.raises(BindingError, match="no input 'value'"):
        wf.show(inputs={"value": [1]})
    view = make(lambda: wf.show(inputs={"values": [1, 2]}))
    view.selected = "a/scale"
    next(parts(view.form, ipywidgets.Text)).value = "5"
    assert "wf.nodes['a'].workflow.nodes['scale'].update(factor=5)" in text(view.form)

    button(view, "Run to here").click()
    shows(view.graph, "cached", "cached", "cached", "new")

    inner = wf.nodes["a"].workflow.nodes["scale"]
    assert make(widgets.TableView, inner).rows["y"].tolist() == [5, 10]
    tuner = make(widgets.Tuner, inner)
    tuner.set(factor=7)
    assert (tuner.before["y"].item(), tuner.after["y"].item()) == (5, 7)
    wf.show(inputs={"values": [1, 2, 3]})
    until(lambda: cards(view.graph)["numbers"] != "cached")
    assert "2 of 2 rows" in wf.report(tmp_path / "r.html", inputs={"values": [1, 2]}).read_text(encoding="utf-8")


def test_rows_are_counted_before_their_node_ends(wf, make):
    view = make(ProgressView, wf)

    @tool
    def slow(x: int) -> int:
        until(lambda: x < 3 or Path(GATE).exists())
        return x

    wf.start(slow(x=wf.nodes["numbers"]["x"], name="slow"))

    until(lambda: "slow 3 / 4" in text(view))


def test_the_manuals_examples_run(manual, tmp_path):
    names = manual("widgets").run()
    shows(names["graph"], "cached", "cached", "cached", "cached")
    assert names["wf"].show().selected == names["mask"].name
    assert "4 cached" in (tmp_path / "nuclei.html").read_text(encoding="utf-8")
    for draw in list(names["graph"]._model._views):
        draw.__self__.close()
