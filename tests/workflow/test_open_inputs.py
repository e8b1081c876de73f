from pathlib import Path

import pytest

from bioimageflow_nb import BindingError, IOModel, ProcessingTool, Workflow
from bioimageflow_nb.tools import Collect, Files, Generate
from tests.toys import Read, Scale


class Add(ProcessingTool):
    class Inputs(IOModel):
        number: int
        offset: int

    class Outputs(IOModel):
        sum: int

    def process_row(self, arguments):
        return self.Outputs(sum=arguments.number + arguments.offset)


def reading(store):
    with Workflow(store, name="reading") as wf:
        first = Scale()(path=wf.input("file", Path), name="first")
        read = Read()(path=first["scaled"], name="read")
        wf.output("sum", Add()(number=read["number"], offset=wf.input("offset", int), name="add")["sum"])
    return wf


def summary(plan):
    return {name: (entry.status.value, entry.reason) for name, entry in plan.items()}


def test_a_plan_says_which_inputs_each_node_still_needs(tmp_path):
    with reading(tmp_path / "results") as wf:
        Generate()(column_name="n", values=[1], name="apart")
        Collect()(wf.input("table", kind="dataframe"), name="given")

    assert summary(wf.plan()) == {
        "first": ("unexecuted", "needs the input 'file'"),
        "read": ("pending_upstream", "needs the input 'file'"),
        "add": ("pending_upstream", "needs the inputs 'offset', 'file'"),
        "apart": ("unexecuted", "never run"),
        "given": ("unexecuted", "needs the input 'table'"),
    }
    (tmp_path / "a.txt").write_text("1")
    partial = wf.plan(inputs={"file": tmp_path / "a.txt"})
    assert (partial["first"].rows_total, partial["add"].reason) == (1, "needs the input 'offset'")
    with pytest.raises(BindingError, match="needs its input 'file'"):
        wf.compute()


def test_a_plan_names_the_folder_that_files_has_not_been_given(tmp_path):
    with Workflow(tmp_path / "results") as wf:
        Files()(path=wf.input("folder", Path), name="raw")

    assert wf.plan()["raw"].reason.startswith("needs the input 'folder'")
    assert wf.plan(inputs={"folder": tmp_path / "absent"})["raw"].reason.startswith("will fail: There is no folder")


def test_an_input_that_is_passed_on_to_a_nested_workflow_goes_by_its_outer_name(tmp_path):
    inner = reading(tmp_path / "results")
    with Workflow(tmp_path / "results") as wf:
        inner(file=wf.input("image", Path), offset=2, name="inner")

    plan = wf.plan()

    assert plan["inner/read"].reason == "needs the input 'image'"
    assert plan["inner"].reason == "inner/first: needs the input 'image'"


def test_a_node_computes_with_the_engine_that_it_is_given(tmp_path):
    with Workflow(tmp_path) as wf:
        node = Generate()(column_name="n", values=[1])

    with wf.create_engine("engine") as engine:
        assert node.compute(engine=engine)["n"].tolist() == [1]
    with pytest.raises(TypeError, match="create_engine"):
        node.compute(engine="direct")
