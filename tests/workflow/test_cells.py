"""A cell owns its nodes: a result is that of Restart and Run All, or an error names the cell to run."""

import importlib
import sys
from pathlib import Path

import pytest

from bioimageflow_nb import OutdatedCellError, Workflow
from bioimageflow_nb.tools import Generate
from tests.workflow.notebooks import Add, opened

SETUP = """
import numpy as np
from bioimageflow_nb import IOModel, ProcessingTool, Workflow
from bioimageflow_nb.tools import Generate
from tests.toys import Pair, Split
from tests.workflow.notebooks import Add, Times
calls = []
with Workflow("store") as wf:
    raw = Generate()(column_name="number", values=[3])
    three = Generate()(column_name="value", values=[3], name="three")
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


interactive = pytest.mark.parametrize("notebook", ["lab", "terminal"], indirect=True)
everywhere = pytest.mark.parametrize("notebook", ["lab", "terminal", "nbconvert"], indirect=True)
terminal = pytest.mark.parametrize("notebook", ["terminal"], indirect=True)


@pytest.fixture
def notebook(request, tmp_path):
    with opened(getattr(request, "param", "lab"), tmp_path) as notebook:
        notebook.run("setup", SETUP)
        yield notebook


@pytest.fixture
def with_tool(notebook):
    notebook.run("helper", HELPER)
    notebook.run("tool", TOOL)
    assert notebook.value("scaled.compute()['result'].tolist()") == [6]
    return notebook


@everywhere
def test_f6_redefining_only_a_helper_reruns_its_tool(with_tool):
    with_tool.run("helper", HELPER.replace("2", "3"))

    assert with_tool.value("wf.plan()['Scaled_1'].reason") == "code changed"
    assert with_tool.value("scaled.compute()['result'].tolist()") == [9]


@everywhere
def test_running_every_cell_again_builds_the_same_keys(with_tool):
    for cell in (("setup", SETUP), ("helper", HELPER), ("tool", TOOL)):
        with_tool.run(*cell)

    assert with_tool.value("(len(scaled.compute()), calls)") == (1, [])


@interactive
def test_a_cell_with_a_loop_replaces_each_of_its_nodes(notebook):
    for _ in range(2):
        notebook.run("sweep", "sweep = [Split()(number=raw, extra=extra) for extra in (0, 1)]")

    assert notebook.value("len(wf.nodes), [len(node.compute()) for node in sweep]") == (4, [3, 4])


@pytest.mark.parametrize(
    "statement",
    [
        "made.append(Split()(number=raw, extra=EXTRA))",
        "extra = EXTRA\nmade.append(Split()(number=raw, extra=extra))",
        "for extra in [EXTRA]:\n    node = Split()(number=raw, extra=extra)\n    made.append(node)",
        "nodeEXTRA = Split()(number=raw, extra=EXTRA)\nmade.append(nodeEXTRA)",
    ],
)
@everywhere
def test_a_similar_cell_makes_a_node_of_its_own(notebook, statement):
    notebook.run("list", "made = []")
    for extra in "01":
        notebook.run(f"cell {extra}", statement.replace("EXTRA", extra))

    assert notebook.value("[len(node.compute()) for node in made]") == [3, 4]


def test_one_cell_cannot_use_a_name_twice(notebook):
    with pytest.raises(ValueError, match="already has a node named 'same'"):
        notebook.run("twins", "a = Split()(number=raw, name='same')\nb = Split()(number=raw, name='same')")


FUNCTION = "from bioimageflow_nb import tool\n@tool\ndef result(number: int) -> int:\n    return scale(number)"


@pytest.mark.parametrize(
    ("definition", "call"), [(TOOL.rpartition("scaled =")[0], "Scaled()"), (FUNCTION, "result")], ids=["class", "tool"]
)
@interactive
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


def test_tools_that_a_loop_defines_do_not_replace_each_other(notebook):
    body = "    @tool\n    def times(number: int, by: int = factor) -> int:\n        return number * by\n"
    notebook.run(
        "loop", f"from bioimageflow_nb import tool\nkept = []\nfor factor in (2, 3):\n{body}    kept.append(times)"
    )

    assert notebook.value("kept[0](number=raw['number']).compute()['times'].item()") == 6


def test_comments_blank_lines_and_cell_numbers_rerun_nothing(with_tool):
    with_tool.run("helper", f"# Doubles.\n\n{HELPER}  # Twice.")
    with_tool.run("tool", TOOL.replace("        calls", "        # Noted.\n\n        calls"))

    assert with_tool.value("wf.plan()['Scaled_1'].cached")
    assert with_tool.value("(len(scaled.compute()), calls)") == (1, [3])


@pytest.mark.parametrize(
    "line",
    [
        "a = {}",
        "with wf:\n    a = {}",
        "a, other = {}, 0",
        "def make():\n    return {}\na = make()",
        "%%capture\na = {}",
        "%time a = {}",
        "unused = 0; a = {}",
    ],
)
def test_those_downstream_follow_a_variable_to_another_tool(notebook, line):
    notebook.run_all(
        a=line.format("Add()(value=three)"), alias="same = a", b="b = Add()(value=same, by=100)\nb.compute()"
    )

    notebook.run("a", line.format("Times()(value=three, by=5)"))

    assert [notebook.number(each) for each in ("b", "same")] == [115, 15]
    assert notebook.value("list(wf.nodes)") == ["Generate_1", "three", "Times_1", "Add_2"]


@interactive
def test_those_downstream_follow_a_name(notebook):
    notebook.run_all(a="Add()(value=three, name='a')", b="b = Add()(value=wf.nodes['a'], by=100)")

    notebook.run("a", "Times()(value=three, by=5, name='a')")

    assert notebook.number("b") == 115


def test_the_edited_cell_itself_gets_the_new_result_of_a_later_one(notebook):
    notebook.run_all(a="a = Add()(value=three)", b="b = Add()(value=a, by=100)")

    notebook.run("a", "a = Times()(value=three, by=5)\ntable = b.compute()")

    assert notebook.value("table['value'].item()") == 115


SWEEP = "per = {{s: Times()(value=three, by=s) for s in {}}}"


def test_an_item_is_followed_by_its_key(notebook):
    notebook.run_all(per=SWEEP.format([1, 8]), b="b = Add()(value=per[8])")

    notebook.run("per", SWEEP.format([1, 4, 8]))
    assert notebook.number("b") == 25

    notebook.run("per", SWEEP.format([1, 4]))
    assert notebook.asks_for("b.compute()") == ["b"]


def test_a_cell_that_goes_through_a_changed_sweep_is_asked_for(notebook):
    notebook.run_all(per=SWEEP.format([1, 8]), b="more = [Add()(value=node) for node in per.values()]")

    notebook.run("per", SWEEP.format([1, 4, 8]))

    assert notebook.asks_for("more[1].compute()") == ["b"]
    notebook.run("b")
    assert notebook.number("more[1]") == 13


def test_the_error_gives_the_cells_count_and_line(notebook):
    notebook.run_all(k="k = 2", a="unrelated = 0\na = Add()(value=three, by=k)")
    notebook.run("k", "k = 5")

    with pytest.raises(OutdatedCellError) as caught:
        notebook.value("wf.plan()")

    assert str(caught.value) == (
        "Node 'Add_1' is out of date. Cell [4] has changed `k`. Run cell [3] (`a = Add()(value=three, by=k)`)."
    )
    assert [each.message for each in notebook.value("wf.validate()")] == [str(caught.value)]
    assert notebook.number("three") == 3


@pytest.mark.parametrize(
    ("before", "after", "use"),
    [
        ("k = 2", "k = 5", "Add()(value=three, by=k)"),
        ("p = {'by': 2}", "p = {'by': 5}", "Add()(value=three, **p)"),
        (
            "k = np.array([2])",
            "k = np.array([5])",
            "Add()(value=three, by=int(k[0]))",
        ),
        ("def f(n): return Add()(value=n, by=2)", "def f(n): return Add()(value=n, by=5)", "f(three)"),
        ("k = 2\ndef f(n): return Add()(value=n, by=k)", "k = 5\ndef f(n): return Add()(value=n, by=k)", "f(three)"),
        ("kind = Times", "kind = Add", "kind()(value=three, by=5)"),
        ("n = Add()(value=three)\nk = n.compute()['value'].item()", "k = 5", "Add()(value=three, by=k)"),
    ],
)
def test_whatever_else_a_line_has_used_cannot_change_unnoticed(notebook, before, after, use):
    notebook.run_all(first=before, a=f"a = {use}")

    notebook.run("first", after)

    assert notebook.asks_for("a.compute()") == ["a"]
    notebook.run("a")
    assert notebook.number("a") == 8


def test_a_value_that_is_set_again_to_the_same_or_is_not_used_outdates_nothing(notebook):
    cell = "p = {{'by': 2, 'other': {0}}}\ntitle = {0}\ndef f(n, by): return Add()(value=n, by=by)"
    notebook.run_all(p=cell.format(0), a="print(title)\na = f(three, p['by'])")

    notebook.run("p", cell.format(1))

    assert notebook.number("a") == 5


def test_a_cell_that_sets_variables_without_naming_them_may_be_run_again(notebook):
    Path("settings.py").write_text("k = 2")
    notebook.run_all(imports="from math import *\n%run settings.py", a="a = Add()(value=three, by=floor(pi) * k)")

    notebook.run("imports")
    assert notebook.number("a") == 9

    Path("settings.py").write_text("k = 3")
    notebook.run("imports")
    assert notebook.asks_for("a.compute()") == ["a"]


def test_a_number_taken_from_a_result_is_out_of_date_with_that_result(notebook):
    notebook.run_all(
        a="a = Add()(value=three)", m="m = a.compute()['value'].item()", b="b = Times()(value=three, by=m)"
    )

    notebook.run("a", "a = Add()(value=three, by=7)")

    for cell in "mb":
        assert notebook.asks_for("b.compute()") == [cell]
        notebook.run(cell)
    assert notebook.number("b") == 30


@pytest.mark.parametrize("notebook", ["lab", "nbconvert"], indirect=True)
def test_run_all_may_use_a_variable_for_one_thing_after_another(notebook):
    notebook.run_all(k="k = 2\nstep = Add()(value=three)", a="a = Add()(value=step, by=k)")
    notebook.run_all(j="k = 5\nstep = Times()(value=three, by=3)", b="b = Add()(value=step, by=k)")

    assert [notebook.number(each) for each in "ab"] == [6, 14]


def test_a_cell_that_now_gets_a_variable_from_another_cell_asks_which_is_meant(notebook):
    notebook.run_all(k="k = 2", a="a = Add()(value=three, by=k)", j="k = 5")

    notebook.run("a")
    assert notebook.asks_for("a.compute()") == ["k", "a"]

    for cell, number in (("j", 8), ("k", None), ("k", 5)):
        notebook.run(cell)
        notebook.run("a")
        assert notebook.number("a") == number if number else notebook.asks_for("a.compute()") == ["j", "a"]


def test_a_variable_that_feeds_its_own_line_is_not_fed_twice(notebook):
    notebook.run_all(first="step = Add()(value=three)", next="step = Times()(value=step, by=2)")

    with pytest.raises(OutdatedCellError) as caught:
        notebook.run("next")

    assert notebook.cells_named_by(caught.value) == ["first", "next"]
    notebook.run_all(first=None, next=None)
    assert (notebook.number("step"), notebook.value("len(wf.nodes)")) == (8, 4)


def test_a_list_that_a_cell_adds_to_twice_is_out_of_date(notebook):
    notebook.run_all(list="made = []", add="made.append(Add()(value=three))")

    notebook.run("add", "made.append(Add()(value=three, by=2))")

    assert notebook.asks_for("made[0].compute()") == ["list", "add"]


SAVE = "from bioimageflow_nb.tools import SaveTable\nSaveTable()(three, path='{}.csv')"


@pytest.mark.parametrize(("edit", "files"), [(SAVE.format("new"), ["new.csv"]), ("pass", []), ("", []), (None, [])])
def test_a_line_that_is_gone_writes_no_file(notebook, edit, files):
    notebook.run("save", SAVE.format("old"))

    notebook.delete("save") if edit is None else notebook.run("save", edit)
    notebook.value("wf.compute()")

    assert [path.name for path in Path().glob("*.csv")] == files


def test_a_variable_that_holds_a_removed_node_gives_no_result_and_no_input(notebook):
    notebook.run_all(a="a = Add()(value=three)", b="b = Add()(value=a)")

    notebook.delete("a")

    for use in ("a.compute()", "wf.compute(a)", "Add()(value=a['value'])", "a.update(by=2)", "b.compute()"):
        with pytest.raises(OutdatedCellError, match=r"came from cell \[2\] .* that cell has been deleted"):
            notebook.value(use)
    notebook.run("new", "a = Times()(value=three, by=2)")
    assert notebook.number("b") == 7


@pytest.mark.parametrize("order", [["new"], ["new", "old"], ["old", "new"]])
def test_a_named_line_moves_to_another_cell(notebook, order):
    line = "a = Add()(value=three, name='a')"
    notebook.run_all(old=line, b="b = Add()(value=a, by=100)")

    for cell in order:
        notebook.run(cell, line if cell == "new" else "pass")

    assert (notebook.number("b"), notebook.value("len(wf.nodes)")) == (104, 4)


def test_cells_that_are_merged_under_a_new_id_hand_their_nodes_on(notebook):
    notebook.run_all(a="a = Add()(value=three)", b="b = Add()(value=a)", c="c = Times()(value=b, by=2)")

    notebook.run("merged", "a = Add()(value=three)\n\nb = Add()(value=a)")
    notebook.run("merged", "a = Add()(value=three, by=6)\n\nb = Add()(value=a)")

    assert (notebook.number("c"), notebook.value("len(wf.nodes)")) == (20, 5)


def test_an_edit_of_the_upper_half_of_a_split_cell_asks_for_the_lower(notebook):
    notebook.run_all(lower="a = Add()(value=three)\nb = Add()(value=a)", c="c = Times()(value=a, by=2)")
    notebook.run("upper", "a = Add()(value=three)")
    assert notebook.number("c") == 8

    notebook.run("upper", "a = Add()(value=three, by=6)")

    assert notebook.asks_for("c.compute()") == ["lower"]
    notebook.run("lower", "b = Add()(value=a)")
    assert [notebook.number(each) for each in "bc"] == [10, 18]


def test_a_name_that_another_cell_uses_otherwise_is_refused(notebook):
    notebook.run("old", "a = Add()(value=three, name='a')")

    with pytest.raises(ValueError, match="already has a node named 'a'") as caught:
        notebook.run("new", "b = Add()(value=three, by=2, name='a')")

    assert (notebook.cells_named_by(caught.value), notebook.number("a")) == (["old"], 4)


def test_deleting_the_copy_of_a_named_line_does_not_lose_the_node(notebook):
    notebook.run_all(old="Add()(value=three, name='a')", copy="Add()(value=three, name='a')")

    notebook.delete("copy")

    assert notebook.asks_for("wf.compute()") == ["old"]


def test_a_cell_that_fails_half_way_keeps_what_it_made_and_is_followed_once_mended(notebook):
    cell = "a = Add()(value=three, by={})\nb = Add()(value=three, by={})"
    notebook.run_all(ab=cell.format(1, 1), c="c = Times()(value=a, by=2)\nd = Times()(value=b, by=2)")

    with pytest.raises(ValueError, match="cannot be 'many'"):
        notebook.run("ab", cell.format(2, "'many'"))

    assert (notebook.number("c"), notebook.asks_for("d.compute()")) == (10, ["ab"])
    notebook.run("ab", cell.format(2, 7))
    assert notebook.number("d") == 20


def test_a_cell_that_runs_the_whole_workflow_is_not_held_up_by_those_that_it_outdates(notebook):
    notebook.run_all(k="k = 2\nwf.compute()\nlast = Add()(value=three)", a="a = Add()(value=last, by=k)")

    notebook.run("k", "k = 5\nwf.compute()\nlast = Add()(value=three)")

    assert notebook.asks_for("wf.compute()") == ["a"]


def test_an_update_goes_with_its_cell_and_is_asked_for_when_its_node_is_made_again(notebook):
    notebook.run_all(a="a = Add()(value=three)", update="a.update(by=10)")
    notebook.run("update", "a.update(value=20)")
    assert notebook.number("a") == 21

    notebook.run("a", "a = Add()(value=three, by=2)\ntable = a.compute()")
    assert (notebook.value("table['value'].item()"), notebook.asks_for("a.compute()")) == (5, ["update"])

    notebook.delete("update")
    assert notebook.number("a") == 5


def test_run_all_settles_the_order_of_two_updates(notebook):
    notebook.run_all(a="a = Add()(value=three)", lower="a.update(by=10)", upper="a.update(by=20)")

    notebook.run_all(setup=None, a=None, upper=None, lower=None)
    assert notebook.number("a") == 13

    notebook.run("upper")
    assert notebook.asks_for("a.compute()") == ["lower"]


def test_an_update_is_asked_for_in_a_workflow_that_is_made_again(notebook):
    notebook.run_all(a="a = Add()(value=three)", look="a.compute()", update="a.update(by=10)")

    notebook.run_all(setup=None, a=None, look=None)

    assert notebook.asks_for("a.compute()") == ["update"]


def test_a_workflow_that_is_made_again_asks_for_the_cells_that_added_to_it(notebook):
    notebook.run_all(early="wf.compute()", a="a = Add()(value=three)", save=SAVE.format("table"))

    notebook.run_all(setup=None, early=None)

    assert notebook.asks_for("a.compute()") == notebook.asks_for("wf.compute(a)") == ["a"]
    for cell in ("a", "save"):
        assert notebook.asks_for("wf.compute()") == [cell]
        notebook.run(cell)
    assert notebook.value("wf.compute().empty")


@pytest.mark.parametrize("edit", ["wf.disable(a)", "wf.remove(a)"])
def test_deleting_the_cell_that_disables_or_removes_a_node_brings_it_back(notebook, edit):
    notebook.run_all(a="a = Add()(value=three)", edit=edit)
    notebook.run("edit")
    assert notebook.value("[name for name, each in wf.plan().items() if not each.skipped]") == ["Generate_1", "three"]

    notebook.delete("edit")

    assert notebook.number("a") == 4


def test_inputs_and_outputs_go_with_their_cells_and_keep_their_order(notebook):
    notebook.run_all(n="n = wf.input('n', int, default=1)", a="a = Add()(value=three, by=n)")
    notebook.run_all(x="wf.output('x', a['value'])", y="wf.output('y', three['value'])")

    notebook.run_all(n="n = wf.input('n', int, default=7)", x="wf.output('z', a['value'])")
    assert list(notebook.value("wf.compute().iloc[0].items()")) == [("z", 10), ("y", 3)]

    notebook.run("n", "n = 2")
    assert notebook.asks_for("wf.compute()") == ["a"]


def test_a_nested_workflow_is_out_of_date_when_a_cell_that_built_it_runs_again(notebook):
    step = "inner.output('value', Add()(value=inner.input('x', int), by={})['value'])"
    notebook.run_all(inner="inner = Workflow(name='inner')", step=step.format(1), a="a = inner(x=three['value'])")

    notebook.run("step", step.format(5))

    assert notebook.asks_for("a.compute()") == ["a"]
    notebook.run("a")
    assert notebook.number("a") == 8


def test_a_node_outside_of_any_workflow_is_followed_too(notebook):
    source = "loose = Generate()(column_name='value', values=[{}])"
    notebook.run_all(source=source.format(1), a="a = Add()(value=loose)")

    notebook.run("source", source.format(5))

    assert notebook.number("a") == 6


def test_what_is_out_of_date_is_not_saved(notebook):
    notebook.run_all(k="k = 2", a="a = Add()(value=three, by=k)")
    notebook.run("k", "k = 5")

    assert notebook.asks_for("wf.to_dict()") == ["a"]


def test_the_views_say_which_cell_to_run_and_outlive_a_node(notebook, caplog):
    notebook.run_all(a="a = Add()(value=three)", b="b = Add()(value=a)\nb.compute()")
    notebook.run("views", "from bioimageflow_nb import widgets\nview, form = wf.show(), widgets.ParameterForm(a)")
    notebook.run("select", "view.selected = a")
    view, form = notebook.names["view"], notebook.names["form"]

    notebook.run("a", "pass")
    view._model.wait_for_plan(60)
    view._model.run()

    advice = "Run cell [3] (`b = Add()(value=a)`) without it"
    assert advice in view.plan._panel.html
    assert advice in view._controls._error.html
    assert advice in notebook.value("wf._repr_html_()")
    assert view._model.shown() == ["Generate_1", "three", "Add_2"]

    notebook.run("a", "a = Times()(value=three)")
    view._model.wait_for_plan(60)
    assert view._model.states()["Times_1"].status == "new"
    assert not [record for record in caplog.records if record.levelname == "ERROR"]
    assert "Times_1" in form._heading.html
    view.close()
    form.close()


def test_an_array_that_a_cell_deletes_is_freed_at_once(notebook):
    notebook.run("image", "import weakref\nimage = np.zeros(9)\nwatch = weakref.ref(image)")

    notebook.run("free", "del image\nassert watch() is None")


WIDE = "class Wide(Add):\n    class Inputs(Add.Inputs):\n        by: int = {}"


def test_a_subclass_with_no_method_is_followed(notebook):
    notebook.run_all(tool=WIDE.format(1), a="a = Wide()(value=three)")

    notebook.run("tool", WIDE.format(2))

    assert notebook.number("a") == 5


@pytest.mark.parametrize(
    ("between", "call"),
    [
        ("class Wider(Wide): pass", "Wider()"),
        ("instance = Wide()", "instance"),
        ("pass", "(lambda tool: vars(tool).update(note=1) or tool)(Wide())"),
    ],
    ids=["subclass", "instance", "state"],
)
def test_a_tool_that_cannot_be_rebuilt_is_an_error(notebook, between, call):
    notebook.run_all(tool=WIDE.format(1), between=between, a=f"a = {call}(value=three)")

    notebook.run("tool", WIDE.format(2))

    for cell in ["a"] if between == "pass" else ["between", "a"][: 1 + (call == "instance")]:
        assert notebook.asks_for("a.compute()") == [cell]
        notebook.run(cell)
    assert notebook.number("a") == 5


def test_a_second_cell_that_defines_a_tool_of_the_same_name_leaves_the_first_alone(notebook):
    notebook.run_all(one=WIDE.format(1) + "\na = Wide()(value=three)", two=WIDE.format(2) + "\nb = Wide()(value=three)")

    assert [notebook.number(each) for each in "ab"] == [4, 5]


def test_a_tool_from_a_module_that_is_reloaded_is_followed(notebook, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    module = "from tests.workflow.notebooks import Add\n" + WIDE
    (tmp_path / "reloaded_tools.py").write_text(module.format(1))
    notebook.run("a", "import reloaded_tools\na = reloaded_tools.Wide()(value=three)")

    (tmp_path / "reloaded_tools.py").write_text(module.format(20))
    importlib.reload(sys.modules["reloaded_tools"])

    assert notebook.number("a") == 23
    del sys.modules["reloaded_tools"]


def test_tools_that_a_loop_in_a_module_defines_do_not_replace_each_other(notebook, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    body = "    @tool\n    def value(value: int, by: int = by) -> int:\n        return value * by\n"
    body += "    kept.append(value)"
    (tmp_path / "looped.py").write_text(f"from bioimageflow_nb import tool\nkept = []\nfor by in (2, 3):\n{body}")

    notebook.run("a", "import looped\na = looped.kept[0](value=three)")

    assert notebook.number("a") == 6
    del sys.modules["looped"]


@terminal
def test_with_no_ids_a_variable_that_is_set_again_is_not_guessed_at(notebook):
    notebook.run_all(a="a = Add()(value=three)", b="b = Add()(value=a, by=100)")

    notebook.run("a", "a = Times()(value=three, by=5)")

    assert notebook.asks_for("b.compute()") == ["b"]
    notebook.run("b")
    assert (notebook.number("b"), notebook.value("len(wf.plan())")) == (115, 4)


@terminal
def test_with_no_ids_a_chain_and_updates_are_taken_as_typed(notebook):
    for line in (
        "a = Add()(value=three)",
        "a = Times()(value=a)",
        "a.update(by=2)",
        "a.update(by=3)",
        "a.update(by=2)",
    ):
        notebook.run(line, line)

    assert notebook.number("a") == 8


@terminal
def test_with_no_ids_two_definitions_in_use_are_an_error(notebook):
    notebook.run_all(one=WIDE.format(1) + "\na = Wide()(value=three)", two=WIDE.format(2) + "\nb = Wide()(value=three)")

    assert (notebook.asks_for("a.compute()"), notebook.number("b")) == (["one"], 5)


def test_remove_takes_out_nodes_that_nothing_else_reads(tmp_path):
    with Workflow(tmp_path) as wf:
        three = Generate()(column_name="value", values=[3], name="three")
        a = Add()(value=three, name="a")
        b = Add()(value=a, name="b")
        wf.output("b", b["value"])

    with pytest.raises(ValueError, match=r"wf.remove\('three', 'a', 'b'\)"):
        wf.remove(three)
    wf.remove(a, "b")

    assert (list(wf.plan()), dict(wf.outputs)) == (["three"], {})
    with pytest.raises(OutdatedCellError, match="'b' has been removed"):
        b.compute()
    assert Add()(value=three, by=2, name="a").compute()["value"].item() == 5
