"""Tools and nodes from notebook cells, under a front end that sends cell ids, one that does not, and plain exec."""

import sys

import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

SETUP = """
from bioimageflow_nb import IOModel, ProcessingTool, Workflow
from bioimageflow_nb.tools import Generate
from tests.toys import Pair, Split
calls = []
with Workflow("store") as wf:
    raw = Generate()(column_name="number", values=[3])
"""
HELPER = "def scale(number):\n    return number * 2"
TOOL = """
class Scaled(ProcessingTool):
    class Inputs(IOModel):
        number: int
    class Outputs(IOModel):
        result: int
    def process_row(self, arguments):
        calls.append(arguments.number)
        return self.Outputs(result=scale(arguments.number))
scaled = Scaled()(number=raw["number"])
"""


class Notebook:
    def __init__(self, front_end):
        self.names, self._shell, self._sends_ids = {}, None, front_end == "lab"
        if front_end != "exec":
            self._shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))
            self.names = self._shell.user_ns

    def run(self, cell_id, code):
        if self._shell:
            self._shell.run_cell(code, store_history=True, cell_id=cell_id if self._sends_ids else None).raise_error()
        else:
            exec(code, self.names)

    def value(self, expression):
        return eval(expression, self.names)


@pytest.fixture(params=["lab", "headless", "exec"])
def notebook(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    # A shell makes its own module `__main__`.
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    notebook = Notebook(request.param)
    notebook.run("setup", SETUP)
    yield notebook
    InteractiveShell.clear_instance()


@pytest.fixture
def with_tool(notebook):
    notebook.run("helper", HELPER)
    notebook.run("tool", TOOL)
    assert notebook.value("scaled.compute()['result'].tolist()") == [6]
    return notebook


def test_f6_redefining_only_a_helper_reruns_its_tool(with_tool):
    with_tool.run("helper", HELPER.replace("2", "3"))

    assert with_tool.value("wf.plan()['Scaled_1'].reason") == "code changed"
    assert with_tool.value("scaled.compute()['result'].tolist()") == [9]


def test_comments_blank_lines_and_cell_numbers_rerun_nothing(with_tool):
    with_tool.run("helper", f"# Doubles.\n\n{HELPER}  # Twice.")
    with_tool.run("tool", TOOL.replace("        calls", "        # Noted.\n\n        calls"))

    assert with_tool.value("wf.plan()['Scaled_1'].cached")
    assert with_tool.value("(len(scaled.compute()), calls)") == (1, [3])


def test_running_every_cell_again_builds_the_same_keys(with_tool):
    for cell in (("setup", SETUP), ("helper", HELPER), ("tool", TOOL)):
        with_tool.run(*cell)

    assert with_tool.value("(len(scaled.compute()), calls)") == (1, [])


@pytest.mark.parametrize("naming", ["", ", name='Split_1'"])
def test_an_edited_cell_replaces_its_node_and_those_downstream_follow(notebook, naming):
    notebook.run("split", f"pieces = Split()(number=raw, extra=0{naming})")
    notebook.run("pair", "pairs = Pair()(left=raw['number'], right=pieces['piece'])")

    notebook.run("split", f"pieces = Split()(number=raw, extra=2{naming})")

    assert notebook.value("list(wf.nodes), len(pairs.compute())") == (["Generate_1", "Split_1", "Pair_1"], 5)


def test_a_cell_with_a_loop_replaces_each_of_its_nodes(notebook):
    for _ in range(2):
        notebook.run("sweep", "sweep = [Split()(number=raw, extra=extra) for extra in (0, 1)]")

    assert notebook.value("len(wf.nodes), [len(node.compute()) for node in sweep]") == (3, [3, 4])


@pytest.mark.parametrize(
    "statement",
    [
        "made.append(Split()(number=raw, extra=EXTRA))",
        "extra = EXTRA\nmade.append(Split()(number=raw, extra=extra))",
        "for extra in [EXTRA]:\n    node = Split()(number=raw, extra=extra)\n    made.append(node)",
        "nodeEXTRA = Split()(number=raw, extra=EXTRA)\nmade.append(nodeEXTRA)",
    ],
)
def test_a_similar_cell_makes_a_node_of_its_own(notebook, statement):
    notebook.run("list", "made = []")
    for extra in "01":
        notebook.run(f"cell {extra}", statement.replace("EXTRA", extra))

    assert notebook.value("[len(node.compute()) for node in made]") == [3, 4]


def test_a_variable_that_feeds_its_own_statement_makes_a_chain(notebook):
    notebook.run("first", "step = Split()(number=raw)")
    for _ in range(2):
        notebook.run("next", "step = Split()(number=step['piece'], extra=1)")

    assert notebook.value("len(wf.nodes), wf.validate()") == (4, [])


def test_one_cell_cannot_use_a_name_twice(notebook):
    with pytest.raises(ValueError, match="already has a node named 'same'"):
        notebook.run("twins", "a = Split()(number=raw, name='same')\nb = Split()(number=raw, name='same')")


def test_a_faulty_edit_keeps_the_earlier_node(notebook):
    notebook.run("split", "pieces = Split()(number=raw, extra=1)")

    with pytest.raises(ValueError, match="cannot be 'many'"):
        notebook.run("split", "pieces = Split()(number=raw, extra='many')")

    assert notebook.value("len(wf.nodes), len(pieces.compute())") == (2, 4)


FUNCTION = "from bioimageflow_nb import tool\n@tool\ndef result(number: int) -> int:\n    return scale(number)"


@pytest.mark.parametrize(
    ("definition", "call"), [(TOOL.rpartition("scaled =")[0], "Scaled()"), (FUNCTION, "result")], ids=["class", "tool"]
)
def test_a_node_follows_its_tool_when_only_the_definition_is_run_again(notebook, definition, call):
    for cell in (("helper", HELPER), ("tool", definition), ("node", f"node = {call}(number=raw['number'])")):
        notebook.run(*cell)
    assert notebook.value("node.compute()['result'].tolist()") == [6]

    notebook.run("tool", definition.replace("scale(", "1 + scale("))

    assert notebook.value("wf.plan()[node.name].reason") == "code changed"
    assert notebook.value("node.compute()['result'].tolist()") == [7]


def test_a_workflows_input_still_reaches_a_node_that_follows_its_tool(notebook):
    definition = TOOL.rpartition("scaled =")[0]
    exposed = "wf.expose_input(Scaled()(number=1, name='node'), 'number', name='number')"
    for cell in (("helper", HELPER), ("tool", definition), ("node", exposed), ("tool", definition)):
        notebook.run(*cell)

    assert notebook.value("wf.compute('node', inputs={'number': 5})['result'].item()") == 10


@pytest.mark.parametrize("notebook", ["lab"], indirect=True)
def test_a_redefined_subclass_with_no_method_is_not_passed_over_in_silence(notebook):
    subclass = "class Wide(Split):\n    class Inputs(Split.Inputs):\n        extra: int = 1"
    notebook.run("tool", subclass)
    notebook.run("node", "wide = Wide()(number=raw)")
    notebook.run("tool", subclass.replace("1", "2"))

    with pytest.warns(UserWarning, match="'Wide_1' still has an earlier definition of Wide"):
        notebook.value("wide.compute()")


def test_a_workflow_that_uses_both_definitions_keeps_them_and_says_so(with_tool):
    with_tool.run("second", TOOL.replace("scale(", "1 + scale(").replace("scaled =", "other ="))

    with pytest.warns(UserWarning, match="'Scaled_1' still has an earlier definition of Scaled"):
        assert with_tool.value("[each.compute()['result'].item() for each in (scaled, other)]") == [6, 7]


def test_tools_that_a_loop_defines_do_not_replace_each_other(notebook):
    body = "    @tool\n    def times(number: int, by: int = factor) -> int:\n        return number * by\n"
    notebook.run(
        "loop", f"from bioimageflow_nb import tool\nkept = []\nfor factor in (2, 3):\n{body}    kept.append(times)"
    )

    assert notebook.value("kept[0](number=raw['number']).compute()['times'].item()") == 6
