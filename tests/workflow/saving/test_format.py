import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bioimageflow_nb import Workflow, WorkflowSession, deserialize_constant, serialize_constant
from bioimageflow_nb.toolcode.transport.sources import bundle_source, module_source
from bioimageflow_nb.tools import Collect, Generate
from tests.abilities import WINDOWS
from tests.toys import Pair, Scale, Split, generated, listed

ROOT = Path(__file__).parents[3]
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-9, 9) | st.floats(allow_nan=False) | st.text("aé") | st.dates(),
    lambda inner: st.lists(inner, max_size=2) | st.tuples(inner) | st.dictionaries(st.integers(0, 2), inner),
    max_leaves=4,
)


def through_json(data):
    return json.loads(json.dumps(data))


@given(VALUES)
def test_a_constant_keeps_its_types(value):
    assert repr(deserialize_constant(through_json(serialize_constant(value)))) == repr(value)


def grow(draw, wf, number, depth):
    columns = [number]
    for kind in draw(st.lists(st.sampled_from(["split", "pair", "nested"][: 2 + bool(depth)]), max_size=3)):
        column = draw(st.sampled_from(columns))
        if kind == "pair":
            Pair()(left=column, right=draw(st.integers(0, 3))).enabled = draw(st.booleans())
        elif kind == "split":
            columns.append(Collect()(Split()(number=column, extra=draw(st.integers(0, 1))))["piece"])
        else:
            with Workflow(name="inner") as inner:
                start = Split()(number=inner.input("number", int), extra=inner.input("extra", default=1))
                grow(draw, inner, start["piece"], depth - 1)
            columns.append(inner(number=column, **draw(st.sampled_from([{}, {"extra": 0}])))["last"])
    wf.output("last", columns[-1])


@settings(max_examples=30)
@given(st.data())
def test_any_graph_survives_json_with_the_same_result_keys(data):
    with tempfile.TemporaryDirectory() as folder:
        wf, value = generated(Path(folder), [1, 2])
        with wf:
            Generate()(column_name="any", values=[Path("/a"), data.draw(VALUES)])
            grow(data.draw, wf, value, depth=2)
        wf.compute()
        loaded = Workflow.from_dict(through_json(wf.to_dict()))

        assert loaded.to_dict() == wf.to_dict()
        assert loaded.plan() == wf.plan()
        assert all(entry.cached or entry.skipped for entry in loaded.plan().values())


@pytest.fixture
def saved(tmp_path):
    wf, value = generated(tmp_path, [1])
    Pair()(left=Split()(number=value, name="split")["piece"], right=1, name="pair")
    return wf.to_dict()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data.update(schema_version=2), "schema_version 2.*Update"),
        (lambda data: data.update(name="a\0"), "workflow.name: String should match"),
        (lambda data: data.pop("schema_version"), "schema_version: This key is missing"),
        (lambda data: data["nodes"][1].update(colour="red"), r"nodes\['split'\].colour: This key is unknown"),
        (lambda data: data["nodes"][2]["constants"]["right"].update(__type__="new"), r"\['pair'\].constants.right"),
        (lambda data: data["nodes"][1].update(tool_class="Gone"), "Node 'split' needs the tool tests.toys.Gone"),
        (lambda data: data["nodes"].append(data["nodes"][0]), "the name 'values' 2 times"),
        (lambda data: data["edges"][0].update(source_node="gone"), "reads the node 'gone'"),
        (lambda data: data["edges"][0].update(source_node="pair"), "in a circle"),
        (lambda data: data["edges"][1].update(target_input="right"), "both a constant and an edge"),
        (
            lambda data: data["nodes"][2]["constants"].update(right={"__type__": "float", "value": 10**400}),
            "no constant",
        ),
        (lambda data: data["edges"].pop(), "lacks the required input 'left'"),
    ],
)
def test_a_fault_is_refused_with_its_place(saved, damage, message):
    damage(saved)
    with pytest.raises(ValueError, match=message):
        Workflow.from_dict(saved)
    assert len(Workflow.from_dict(saved, validate_only=True)[1]) == 1


def test_a_partial_workflow_keeps_what_is_sound(saved):
    saved["nodes"][1]["tool_class"] = "Gone"
    wf, errors = Workflow.from_dict(saved, validate_only=True, partial=True)

    assert (list(wf.nodes), list(wf.failed_nodes), wf.is_partial) == (["values"], ["split", "pair"], True)
    assert [(each.kind, each.edge_id) for each in errors] == [
        ("unknown_tool", None),
        ("missing_input", saved["edges"][1]["id"]),
    ]


@pytest.mark.parametrize("name", ["flow.json", "flow.zip"])
def test_a_file_that_was_cut_short_is_named(saved, tmp_path, name):
    Workflow.from_dict(saved).export(file := tmp_path / name)
    assert list(Workflow.load(file).nodes) == ["values", "split", "pair"]
    file.write_bytes(file.read_bytes()[:-30])
    with pytest.raises(ValueError, match=f"{name} cannot be read"):
        Workflow.load(file)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"content": "eA=="}, "hash of the file tools/__init__.py"), ({"path": "tools/../x.py"}, "leaves the folder")],
)
def test_a_damaged_bundle_is_refused(saved, tmp_path, change, message):
    source = bundle_source("tools.mine", tmp_path / "tools")
    source["files"][0] |= change
    with pytest.raises(ValueError, match=message):
        Workflow.from_dict({"archive_version": 1, "workflow": saved, "custom_sources": [source]})


def test_inspect_runs_nothing(saved, tmp_path):
    source = module_source("mine", code := f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    saved["nodes"][1]["source_module"] = source["id"]
    saved["nodes"][2] |= {"tool_package": "my_tools", "tool_package_version": "1.0"}
    file = tmp_path / "flow.json"
    file.write_text(json.dumps({"archive_version": 1, "workflow": saved, "custom_sources": [source]}))
    contents = Workflow.inspect(file)

    assert (list(contents.code.values()), contents.packages) == ([code], ("my_tools==1.0",))
    assert not (tmp_path / "ran").exists()


def test_nesting_has_a_limit():
    wf = Workflow()
    for _ in range(31):
        inner, wf = wf, Workflow()
        with wf:
            inner(name="in")
    with Workflow(), pytest.raises(ValueError, match="at most 32 deep"):
        wf()
    data = Workflow.from_dict(wf.to_dict()).to_dict()
    deeper = data | {"nodes": [{"name": "in", "type": "workflow", "workflow": data, "bindings": {}}]}
    with pytest.raises(ValueError, match="at most 32 deep, and workflow/in/in"):
        Workflow.from_dict(deeper)


def test_the_settings_are_saved_as_typed():
    config = {"storage_path": "here", "execution": "sequential", "output_view": {"mode": "copy", "scope": "latest"}}
    assert Workflow.from_dict(Workflow(**config).to_dict()).to_dict()["config"] == config


def test_a_saved_template_names_the_files(tmp_path):
    wf, files = listed(tmp_path, a=1)
    Scale()(path=files["path"], name="scale").compute()
    data = wf.to_dict()
    data["nodes"][1]["output_templates"] = {"scaled": "{path.stem}_twice.txt"}

    assert Workflow.from_dict(data).compute("scale")["scaled"].item().endswith("a_twice.txt")


def test_a_session_edits_constants_in_place(saved):
    session = WorkflowSession(saved)
    wf = session.to_workflow()
    session.set_constant("pair", "right", "many")
    assert [(each.kind, each.node) for each in session.validate()] == [("parameter_invalid", "pair")]
    session.set_constant("pair", "right", 7)
    assert (session.validate(), wf.compute("pair")["pair"].tolist()) == ([], ["0-7"])
    session.set_constant("values", "column_name", "other")
    assert [(each.kind, each.edge_id) for each in session.validate()] == [("column_not_found", saved["edges"][0]["id"])]
    assert (session.to_workflow(), session.to_dict()) == (wf, wf.to_dict())


def test_a_session_rebuilds_after_a_change_of_structure(saved):
    session, edge = WorkflowSession(saved), saved["edges"][1]
    session.set_enabled("pair", False)
    assert session.plan()["pair"].skipped
    session.set_enabled("pair", True)
    session.remove_node("pair")
    session.add_node(saved["nodes"][2])
    assert [each.field for each in session.validate()] == ["left"]
    session.add_edge(edge)
    assert (session.validate(), session.to_dict()) == ([], saved)


def test_a_chain_longer_than_the_recursion_limit_is_saved_nested_planned_and_run(tmp_path, request):
    request.addfinalizer(partial(sys.setrecursionlimit, sys.getrecursionlimit()))
    sys.setrecursionlimit(400)
    chain, column = generated(tmp_path, [0])
    for _ in range(449):
        column = Split()(number=column, extra=1)["piece"]
    chain.output("end", column)
    with Workflow(tmp_path) as wf:
        wf.output("end", Workflow.from_dict(chain.to_dict())(name="chain")["end"])

    assert len(wf.plan()) == 451
    assert wf.compute()["end"].tolist() == [0]


def test_a_saved_tool_may_import_the_names_of_bioimageflow(saved, tmp_path):
    (tmp_path / "older.py").write_text("import bioimageflow_core\nfrom tests.toys import Split")
    saved["nodes"][1]["tool_module"] = "older"
    (tmp_path / "flow.json").write_text(json.dumps(saved))
    code = f"import sys, bioimageflow_nb as bif; sys.path += [{str(ROOT)!r}]; print(bif.Workflow.load('flow.json'))"

    assert "split" in subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)


@pytest.mark.parametrize("name", ["cells.csv", "pipeline.py", "analysis.ipynb"])
def test_other_work_is_not_replaced_by_an_export_or_a_report(tmp_path, name):
    (file := tmp_path / name).write_text("mine")

    with pytest.raises(ValueError, match=r"ends in \.json or \.zip"):
        Workflow().export(file)
    with pytest.raises(ValueError, match=r"must end in \.html"):
        Workflow().report(file)
    assert file.read_text() == "mine"


@pytest.mark.parametrize("name", ["images.zip", "settings.json", "well.tif"])
def test_an_export_replaces_only_a_workflow(tmp_path, name):
    (file := tmp_path / name).write_text('{"sigma": 2}')

    with pytest.raises(FileExistsError, match="something other than a saved workflow"):
        Workflow().export(file)
    assert file.read_text() == '{"sigma": 2}'

    file.unlink()
    Workflow(name="first").export(file)
    Workflow(name="second").export(file)
    assert Workflow.load(file).name == "second"


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("USERPROFILE" if WINDOWS else "HOME", str(tmp_path))

    Workflow(name="mine").export("~/flow.json")

    assert Workflow.load(tmp_path / "flow.json").name == Workflow.load("~/flow.json").name == "mine"
    with pytest.raises(ValueError, match=r"with Workflow\.load"):
        Workflow.from_python("~/flow.json")
