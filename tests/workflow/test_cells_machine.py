"""Edit, run, move and delete cells at random. The judge is the resulting notebook, run as a script with no shell."""

import contextlib
import itertools
from collections import Counter
from unittest import mock

import pytest
from hypothesis import Phase, note, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from bioimageflow_nb import ColumnNotFoundError, OutdatedCellError
from tests.abilities import WINE
from tests.workflow.notebooks import opened

IMPORTS = """
from bioimageflow_nb import Workflow, tool
from bioimageflow_nb.tools import Generate
from tests.workflow.notebooks import Add, Times
"""
SETUP = "with Workflow('store') as wf:\n    raw = Generate()(column_name='value', values=[{}])"
OWN = "@tool\ndef value(value: int) -> int:\n    return value {}"
STEP = "def step(node):\n    return {}()(value=node, by={})"
INNER = "with Workflow('store', name='inner') as inner:\n    inner.output('value', {}['value'])"
# Each cell, the ways to write it, and the cells that must stay above it.
CELLS = {
    "setup": ([SETUP.format(3), SETUP.format(4)], ""),
    "k": (["k = 2", "k = 5", "k = 2  # The same."], ""),
    "j": (["j = k + 1", "j = 3", "j = k * k"], "k"),
    "own": ([OWN.format("- 1"), OWN.format("* 7")], ""),
    "helper": ([STEP.format("Add", "j"), STEP.format("Times", 3)], "j"),
    "a": (["a = Add()(value=raw)", "a = Times()(value=raw, by=k)", "a = value(value=raw)"], "setup k own"),
    "b": (["b = Add()(value=a, by=j, name='b')", "b = Times()(value=a, by=2)", "b = step(step(a))"], "a j helper"),
    "again": (["b = Add()(value=b, by=10)", "b = Times()(value=b, by=11)"], "b"),
    "per": (
        [
            "per = {s: Times()(value=a, by=s) for s in [1, 8]}",
            "per = {s: Times()(value=a, by=s) for s in [1, 4, 8]}",
            "per = {}\nfor s in [8, k]:\n    per[s] = Add()(value=a, by=s)",
        ],
        "a k",
    ),
    "m": (["m = a.compute()['value'].item()", "m = 6"], "a"),
    "c": (
        [
            "c = Add()(value=per[8])",
            "c = Add()(value=b, by=m)",
            "c = Times()(value=list(per.values())[1], by=2, name='c')",
            "c = Add()(value=b, by=4)",
        ],
        "per again m",
    ),
    "inner": ([INNER.format(f"{kind}()(value=inner.input('x', int), by=k)") for kind in ("Add", "Times")], "k"),
    "d": (["d = inner(x=c['value'])", "d = step(c)", "d = Add()(value=c, by=wf.input('n', default=9))"], "c inner"),
    "update": (["b.update(by=20)", "c.update(by=k)", "c.update(value=a)", "pass"], "c"),
    "update again": (["c.update(by=30)", "b.update(by=j)", "pass"], "update"),
    "leaf": (["Add()(value=b, by=100)", "Times()(value=c, by=100)\nAdd()(value=a, by=200)", "pass"], "c"),
    "output": (["wf.output('x', c['value'])", "wf.output('y', b['value'])\nwf.output('x', d['value'])"], "d"),
}
# An edit of these is followed, unless the cell after it has taken a value from them or changes their node.
FOLLOWED = {"own": "a", "a": "a", "c": "c", "d": "d"}
QUESTIONS = [f"{node}.compute()['value'].item()" for node in ("a", "b", "c", "d", "per[8]")]
WHOLE = "wf.compute().to_dict('list'), sorted(wf.peek(n)['value'].item() for n in wf.nodes)"
MISTAKES = (NameError, LookupError, ZeroDivisionError, ColumnNotFoundError)
slots = st.sampled_from(list(CELLS))
seen = Counter()


class Editing(RuleBasedStateMachine):
    @initialize(choices=st.tuples(*[st.integers(0, 3)] * len(CELLS)))
    def run_all(self, choices):
        self.stack = contextlib.ExitStack()
        self.notebook = self.stack.enter_context(opened("lab", self.folder))
        self.order, self.ids, self.failed, self.numbers = list(CELLS), {}, {}, itertools.count()
        self.notebook.run("imports", IMPORTS)
        for slot, choice in zip(CELLS, choices, strict=True):
            self.write(slot, choice)

    def teardown(self):
        getattr(self, "stack", contextlib.ExitStack()).close()

    def write(self, slot, choice, form="{}"):
        ways = CELLS[slot][0]
        id = self.ids.setdefault(slot, f"{slot} {next(self.numbers)}")
        self.run(id, form.format(ways[choice % len(ways)]))

    def run(self, id, code=None):
        self.failed.pop(id, None)
        try:
            self.notebook.run(id, code)
        except (*MISTAKES, OutdatedCellError) as error:
            self.failed[id] = error
        note(f"[{self.notebook.shell.execution_count - 1}] {self.notebook.sources[id]!r} {self.failed.get(id, '')}")

    def source(self, slot):
        return self.notebook.sources[self.ids[slot]] if slot in self.ids else ""

    def fresh(self, question):
        """The answer, if any, and whether every cell ran. A cell that fails does not stop the others."""
        cells = (IMPORTS, *map(self.source, self.order), f"answer = {question}")
        if cells not in self.answers:
            names, is_sound = {"__name__": "script"}, True
            with mock.patch("IPython.get_ipython", return_value=None):
                for cell in cells:
                    try:
                        exec(cell, names)
                    except MISTAKES:
                        is_sound = False
            self.answers[cells] = names.get("answer"), is_sound
        return self.answers[cells]

    def ask(self, question):
        """The answer, or the error."""
        try:
            return self.notebook.value(question), None
        except (*MISTAKES, OutdatedCellError) as error:
            note(f"{question}: {error}")
            return None, error

    def compare(self, question, *, obey=False):
        """With `obey`, do as the errors say until there is an answer."""
        expected, is_sound = self.fresh(question)
        if not is_sound:
            assert expected is not None or self.ask(question)[1], "Run All has no answer."
            return
        for _ in range(2 * len(CELLS)):
            # A cell that has failed shows its own error, and the user turns to that first.
            for slot in self.order:
                if self.ids.get(slot) in self.failed:
                    self.run(self.ids[slot])
            answer, error = next(((None, each) for each in self.failed.values()), None) or self.ask(question)
            seen["errors" if error else "answers"] += 1
            if error is None:
                assert answer == expected
                return
            named = self.notebook.cells_named_by(error)
            assert named, error
            if not obey:
                return
            for id in named:
                if not id.startswith("probe"):
                    self.run(id)
        raise AssertionError("Running the cells that the errors name leads nowhere.")

    @rule(slot=slots, choice=st.integers(0, 3), question=st.sampled_from([*QUESTIONS, WHOLE]), obey=st.booleans())
    def edit(self, slot, choice, question, obey):
        if slot in self.ids:
            self.write(slot, choice)
            self.compare(question, obey=obey)

    @rule(slot=slots, question=st.sampled_from([*QUESTIONS, WHOLE]))
    def run_again(self, slot, question):
        if slot in self.ids:
            self.run(self.ids[slot])
            self.compare(question)

    @rule(slot=slots, choice=st.integers(0, 3), form=st.sampled_from(["1 / 0\n{}", "{}\n1 / 0"]))
    def fail_and_mend(self, slot, choice, form):
        if slot in self.ids:
            self.write(slot, choice, form)
            self.compare(QUESTIONS[2])
            self.write(slot, choice + 1)
            self.compare(QUESTIONS[3])

    @rule(slot=slots, choice=st.integers(0, 3), question=st.sampled_from([*QUESTIONS, WHOLE]))
    def delete(self, slot, choice, question):
        """If the notebook cannot do without the cell, a new one is then written in its place."""
        if slot in self.ids:
            self.failed.pop(self.ids[slot], None)
            self.notebook.delete(self.ids.pop(slot))
            self.compare(question)
            if not self.fresh(WHOLE)[1]:
                self.write(slot, choice)
                self.compare(question)

    @rule(slot=slots, place=st.integers(0, len(CELLS)), runs_it=st.booleans())
    def move(self, slot, place, runs_it):
        order = [each for each in self.order if each != slot]
        order.insert(place, slot)
        if all(order.index(above) < order.index(each) for each in order for above in CELLS[each][1].split()):
            self.order = order
            if runs_it and slot in self.ids:
                self.run(self.ids[slot])
            self.compare(WHOLE)

    @rule(slot=st.sampled_from(sorted(FOLLOWED)), choice=st.integers(0, 3))
    def run_all_and_edit_what_is_certain(self, slot, choice):
        """With no restart. No error may be given here."""
        if not self.fresh(WHOLE)[1]:
            return
        for each in self.order:
            if each in self.ids:
                self.run(self.ids[each])
        assert self.ask(WHOLE) == (self.fresh(WHOLE)[0], None)
        is_updated = any(self.source(each).startswith(FOLLOWED[slot]) for each in ("update", "update again"))
        is_computed = "compute" in self.source("m") and FOLLOWED[slot] == "a"
        if slot in self.ids and not (is_updated or is_computed):
            self.write(slot, choice)
            if self.fresh(WHOLE)[1]:
                assert self.ask(WHOLE) == (self.fresh(WHOLE)[0], None)
                seen["followed"] += 1


@pytest.mark.timeout(3600 if WINE else 600)
def test_a_result_is_that_of_run_all_or_an_error_that_gets_the_user_on(tmp_path):
    Editing.folder, Editing.answers = tmp_path, {}
    seen.clear()

    length = settings(max_examples=30, stateful_step_count=25, phases=[Phase.generate], report_multiple_bugs=False)
    run_state_machine_as_test(Editing, settings=length)

    assert min(seen["answers"], seen["errors"], 5 * seen["followed"]) > 100, seen
