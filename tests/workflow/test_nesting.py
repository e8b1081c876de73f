from pathlib import Path

import pandas as pd
import pytest

from bioimageflow_nb import BindingError, DisabledNodeError, NodePlanStatus, Workflow
from bioimageflow_nb.tools import Collect
from tests.toys import Pair, Read, Scale, Split, calls_of, generated, listed, write


def scaling():
    with Workflow(name="scaling") as wf:
        path = wf.input("path", Path)
        scaled = Scale()(path=path, factor=wf.input("factor", int, default=3), name="scale")
        wf.output("after", Read()(path=scaled["scaled"], name="read")["number"])
        wf.output("before", Read()(path=path, name="first")["number"])
    return wf


@pytest.fixture
def outer(tmp_path):
    wf, files = listed(tmp_path, a=1, b=2)
    with wf:
        inner = scaling()(path=files["path"], name="inner")
        Pair()(left=inner["after"], right=inner["after"], name="pair")
    return wf


def test_a_nested_workflow_gives_its_outputs_as_a_table_and_as_columns(outer):
    assert outer.compute("inner").to_dict("list") == {"after": [3, 6], "before": [1, 2]}
    assert outer.compute("pair")["pair"].tolist() == ["3-3", "6-6"]
    joined = Collect()(outer.nodes["inner"], outer.nodes["pair"])
    assert list(joined.compute().columns) == ["after", "before", "pair"]


def test_its_table_shows_the_rows_that_are_done_while_one_has_failed(outer, tmp_path):
    write(tmp_path, a="bad")
    with pytest.warns(UserWarning, match="rows failed"):
        outer.compute("inner", on_error="continue")

    assert outer.peek("inner").to_dict("index") == {"b.txt": {"after": 6, "before": 2}}
    assert not outer.plan()["inner"].cached


def test_it_runs_whole_but_only_what_is_read_keys_the_nodes_downstream(outer):
    outer.compute("pair")
    assert outer.plan()["inner/first"].cached

    outer.nodes["inner"].workflow.disable("first")
    assert outer.plan()["pair"].cached


def test_the_plan_has_an_entry_for_the_whole_and_the_steps_have_none(outer):
    assert outer.plan()["inner"].status is NodePlanStatus.PENDING_UPSTREAM
    steps = {step.node_name for step in outer.compute_steps()}
    assert steps == {"files", "inner/scale", "inner/read", "inner/first", "pair"}
    assert outer.plan()["inner"].cached

    outer.nodes["inner"].update(factor=4)
    assert (outer.plan()["inner"].status, outer.plan()["inner"].reason) == ("unexecuted", "inner/scale: factor: 3 → 4")


def test_a_disabled_workflow_is_skipped_with_all_downstream(outer):
    outer.disable("inner")

    assert [(step.node_name, step.skipped) for step in outer.compute_steps()] == [("files", False), ("pair", True)]
    assert outer.plan()["inner"].skipped
    with pytest.raises(DisabledNodeError, match="needs 'inner'"):
        outer.compute("pair")


def test_invalidating_it_reaches_all_that_it_holds(outer):
    outer.compute()
    removed = {each.node_name for each in outer.invalidate("inner", cascade=False)}
    assert removed == {"inner/scale", "inner/read", "inner/first"}


def test_each_call_takes_a_copy(tmp_path):
    wf, files = listed(tmp_path, a=1)
    source = scaling()
    one, two = source(path=files["path"]), source(path=files["path"])
    one.workflow.nodes["scale"].update(factor=10)
    source.nodes["scale"].update(factor=100)

    assert [table["after"].item() for table in wf.compute(one, two).values()] == [10, 3]
    assert one.workflow.nodes["read"].compute()["number"].item() == 10


def test_a_given_value_wins_over_the_default_the_constant_and_the_tool(tmp_path):
    wf, value = generated(tmp_path, [0])
    split = Split()(number=value, extra=2)
    wf.output("piece", split["piece"])
    wf.expose_input(split, "extra", name="extra")

    assert [len(wf.compute()), len(wf.compute(inputs={"extra": "4"}))] == [2, 4]
    wf.expose_input(split, "extra", name="other", default=3)
    assert len(wf.compute()) == 3


def test_a_table_passes_through_two_levels_and_is_cached_by_content(tmp_path):
    with Workflow(name="inner") as inner:
        rows = Collect()(inner.input("rows", kind="dataframe"))
        inner.output("pair", Pair()(left=rows["n"], right=0)["pair"])
    with Workflow(tmp_path) as wf:
        wf.output("result", inner(rows=wf.input("table", kind="dataframe"))["pair"])

    def run(*numbers):
        return wf.compute(inputs={"table": pd.DataFrame({"n": numbers})})

    assert run(1, 2)["result"].tolist() == ["1-0", "2-0"]
    assert calls_of(lambda: run(1, 5)) == ["Pair 5-0"]


def test_faults_are_refused_by_name(outer):
    with pytest.raises(BindingError, match="needs its input 'path'"):
        scaling().compute()
    with pytest.raises(BindingError, match=r"no input 'factr'.*factor"):
        scaling().compute(inputs={"factr": 1})
    with pytest.raises(ValueError, match="inside `with another_workflow"):
        scaling()(path="a")
    with outer:
        with pytest.raises(BindingError, match="lacks the required input 'path'"):
            scaling()()
        with pytest.raises(BindingError, match="belongs to the workflow 'scaling'"):
            Read()(path=scaling().inputs["path"])
        with pytest.raises(BindingError, match="kind='dataframe'"):
            Collect()(outer.input("number", int))
        with pytest.raises(ValueError, match="already has an input or output named 'number'"):
            outer.output("number", outer.nodes["pair"]["pair"])


def test_a_nested_workflow_is_drawn_as_one_card_and_reported_whole(outer, tmp_path):
    outer.compute()
    assert "3 cached" in outer._repr_html_()
    assert "inner/scale" in outer.report(tmp_path / "report.html").read_text(encoding="utf-8")


def test_the_outer_workflow_takes_an_inner_node_as_it_takes_its_name(outer):
    node = outer.nodes["inner"].workflow.nodes["read"]

    assert outer.compute(node).equals(outer.compute("inner/read"))
    outer.disable(node)
    assert outer.plan()["inner/read"].skipped
