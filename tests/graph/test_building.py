from pathlib import Path
from typing import Annotated

import numpy as np
import pytest

from bioimageflow_nb import (
    BindingError,
    ColumnNotFoundError,
    CycleInWorkflowError,
    ImageSpec,
    IOModel,
    ProcessingTool,
    SourceToolUpstreamError,
    ValidationErrorKind,
    Workflow,
    check_type_compat,
    validate_parameters,
)
from bioimageflow_nb.core import Layout
from bioimageflow_nb.tools import Collect, Files, GaussianSmooth, Generate, LabelObjects
from tests.toys import CALLS, Pair, Read, Scale, Split, calls_of, listed, table_tool


@pytest.fixture
def files(tmp_path):
    return listed(tmp_path, a=1)[1]


def test_building_runs_and_writes_nothing(tmp_path, files):
    assert calls_of(lambda: Read()(path=files["path"])) == CALLS == []
    assert not (tmp_path / "store").exists()


def test_automatic_names_count_per_workflow():
    for _ in range(2):
        with Workflow() as wf:
            Read()(path="a", name="Read_2")
            Read()(path="b")
            Read()(path="c")

        assert list(wf.nodes) == ["Read_2", "Read_1", "Read_3"]


def test_a_tool_called_on_a_column_later_joins_its_workflow(files):
    assert Read()(path=files["path"]).workflow is files.workflow


def test_nodes_made_outside_any_workflow_are_adopted(tmp_path):
    first, second = (Generate()(column_name="number", values=[value]) for value in (1, 2))

    with Workflow(tmp_path) as wf:
        pieces = [Split()(number=first), Split()(number=second)]

    assert list(wf.nodes) == ["Generate_1", "Split_1", "Generate_2", "Split_2"]
    assert [len(node.compute()) for node in pieces] == [1, 2]


def test_a_node_of_another_workflow_is_refused(files):
    with Workflow(), pytest.raises(ValueError, match="'files' belongs to another workflow"):
        Read()(path=files["path"])


def test_a_bare_node_stands_for_the_column_of_the_inputs_name(files):
    assert Read()(path=files).bindings == {"path": files["path"]}


def test_constants_are_brought_to_their_type(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    constants = Scale()(path="a.txt", factor=np.int64(3)).constants

    assert (constants, type(constants["factor"])) == ({"path": tmp_path / "a.txt", "factor": 3}, int)


def test_a_list_that_is_edited_after_the_call_does_not_change_the_node():
    values = [[1]]
    node = Generate()(column_name="x", values=values)
    values[0].append(2)

    assert node.constants["values"] == [[1]]


FAULTS = {
    "missing_input": (lambda files: Pair()(left=1), BindingError, "lacks the required input 'right'"),
    "unknown_input": (lambda files: Scale()(path=files, facter=2), BindingError, "no input 'facter'.*mean: factor"),
    "parameter_invalid": (lambda files: Scale()(path=files, factor=1.5), BindingError, "'factor'.*cannot be 1.5"),
    "column_not_found": (lambda files: Read()(path=files["pth"]), ColumnNotFoundError, "'pth'. Did you mean: path"),
    "type_mismatch": (lambda files: Split()(number=files["path"]), BindingError, "needs a number.*holds paths"),
    "source_tool_upstream": (lambda files: Files()(files, path="."), SourceToolUpstreamError, "takes no upstream"),
    "duplicate_name": (lambda files: Read()(path=files, name="files"), ValueError, "already has a node named 'files'"),
}


@pytest.mark.parametrize("kind", FAULTS)
def test_a_fault_is_raised_at_once_and_adds_no_node(files, kind):
    build, error, message = FAULTS[kind]

    with files.workflow, pytest.raises(error, match=message) as raised:
        build(files)

    assert raised.value.to_validation_error("node").kind == kind
    assert list(files.workflow.nodes) == ["files"]


@pytest.mark.parametrize("kind", FAULTS)
def test_a_captured_fault_is_listed_and_its_node_is_added(files, kind):
    with files.workflow.capture_errors() as errors:
        node = FAULTS[kind][0](files)

    assert [error.kind for error in errors] == [ValidationErrorKind(kind)]
    assert node.name in files.workflow.nodes
    assert files.workflow.validate() == ([] if kind == "duplicate_name" else errors)


def test_a_node_with_a_captured_fault_does_not_run(files):
    with files.workflow.capture_errors():
        node = Pair()(left=1)

    with pytest.raises(BindingError, match="lacks the required input 'right'"):
        node.compute()


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (lambda files: Split()(number=files), ColumnNotFoundError, "no column 'number'.*columns: path, filename"),
        (lambda files: Read()(files["path"]), TypeError, r'by keyword, as in path=node\["column"\]'),
        (lambda files: Collect()(files["path"]), BindingError, "takes whole nodes by position"),
        (lambda files: Generate()(column_name=files["stem"], values=[]), BindingError, "only constants by keyword"),
        (lambda files: Read()(path=files, name="a/b"), ValueError, "has no '/'"),
        (lambda files: files[0], TypeError, "picked by its name"),
    ],
)
def test_a_call_of_the_wrong_form_says_what_to_write(files, build, error, message):
    with pytest.raises(error, match=message):
        build(files)


def test_an_image_of_the_wrong_kind_is_a_mismatch_on_its_edge(files):
    smooth = GaussianSmooth()(image=files["path"], sigma=1)
    labels = LabelObjects()(mask=files["path"])

    error = check_type_compat(labels, "mask", smooth["image"])

    assert (error.kind, error.edge) == ("type_mismatch", (smooth.name, labels.name, "mask"))
    assert check_type_compat(labels, "mask", files["path"]) is None


def test_a_constraint_that_cannot_be_verified_warns(files):
    class Bytes(Read):
        class Inputs(IOModel):
            path: Annotated[Path, ImageSpec(formats={".raw"})]

    with pytest.warns(UserWarning, match="'path' of node 'Bytes_1' .* does not declare 'formats'"):
        Bytes()(path=GaussianSmooth()(image=files["path"], sigma=1)["image"])


def test_a_built_in_tool_is_not_asked_for_its_layout(files, recwarn):
    class Flat(Read):
        class Inputs(IOModel):
            path: Annotated[Path, ImageSpec(layouts={Layout.PLANAR})]

    Flat()(path=GaussianSmooth()(image=files["path"], sigma=1)["image"])

    assert not recwarn


def test_a_column_of_an_undeclared_table_is_checked_when_it_runs(files):
    node = Read()(path=table_tool(lambda df: df)(files)["pth"])

    with pytest.raises(ColumnNotFoundError, match=r"no column 'pth'. Did you mean: path"):
        node.compute()


def test_parameters_can_be_checked_without_a_node():
    errors = validate_parameters(Scale, {"factor": "two", "size": 1})

    assert [(error.kind, error.field) for error in errors] == [
        ("parameter_invalid", "factor"),
        ("unknown_input", "size"),
    ]


def test_an_update_swaps_constants_and_columns(files):
    number = Read()(path=files)["number"]

    pair = Pair()(left=1, right=number).update(left=number, right=7)

    assert pair.compute()["pair"].tolist() == ["1-7"]


def test_a_faulty_update_leaves_the_node_as_it_was(files):
    node = Scale()(path=files, factor=3)

    with pytest.raises(BindingError, match="cannot be 'x'"):
        node.update(path="other", factor="x")

    assert (node.constants, node.bindings) == ({"factor": 3}, {"path": files["path"]})


def test_a_cycle_is_refused_when_its_edge_is_made(files):
    first = Scale()(path=files)
    second = Scale()(path=first["scaled"])

    with pytest.raises(CycleInWorkflowError, match="in a circle") as raised:
        first.update(path=second["scaled"])

    assert sorted(raised.value.nodes) == ["Scale_1", "Scale_2"]


def test_a_chain_may_be_longer_than_the_stack(files):
    node = files
    for _ in range(1100):
        node = Collect()(node)

    assert list(node.get_output_schema()) == ["path", "filename", "stem"]
    assert files.workflow.validate() == []


def test_inputs_must_be_a_model():
    class Plain(ProcessingTool):
        class Inputs:
            size: int

        Outputs = Read.Outputs
        process_row = Read.process_row

    with pytest.raises(TypeError, match="Inputs must be a class that inherits from IOModel"):
        Plain()(size=1)
