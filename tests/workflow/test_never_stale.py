"""After any edits, a run equals one on an empty store, and the plan has foretold it."""

import contextlib
import os
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from bioimageflow_nb import CacheCorruptionError, MemoError, ProcessingTool, WorkflowCancelledError
from bioimageflow_nb.core.disk.busy_files import remove_file
from bioimageflow_nb.samples import remove_folder
from bioimageflow_nb.tools import Collect, FilterRows
from tests.abilities import WINE
from tests.toys import Pair, Read, Scale, Share, Split, listed, write

HELPER = "def helper(number):\n    return number + {helper}"
TOOL = """
import functools, os

@functools.cache
def load(path):
    return int(path.read_text())

class Shift(Read):
    model = None

    def process_row(self, arguments):
        if self.model is None:
            self.model = int((FOLDER / "model").read_text())
        number, own = super().process_row(arguments).number, FOLDER / "own" / arguments.path.name
        number += self.model + load(FOLDER / f"flat {{number % 2}}") + len(os.listdir(FOLDER / "controls"))
        number += int(own.read_text()) if own.exists() else 0
        return self.Outputs(number=helper(number + int(os.environ.get("OFFSET", 0))) - {tool})
"""
# No input names these.
HIDDEN = ["model", "flat 0", "flat 1"], ["own/a.txt", "own/c.txt", "controls/1", "controls/2"]
stems = st.sampled_from(["a", "b2", "b10", "c"])
# What may happen between an edit and the run that is checked. A number cancels a run at that event.
interludes = st.lists(st.sampled_from(["clean", "purge"]) | st.integers(0, 20), max_size=2)


class Parse(ProcessingTool):
    """Unlike `Read` it notes no call, and so can go to a worker."""

    Inputs, Outputs = Read.Inputs, Read.Outputs

    def process_row(self, arguments):
        return self.Outputs(number=int(arguments.path.read_text()))


class Edits(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.store = self.folder / "store"
        self.parameters = {"factor": 1, "extra": 0, "min": 0}
        self.code = {"helper": 1, "tool": 0}
        self.disabled = set()
        self.fresh = {}
        self.hidden = dict.fromkeys(HIDDEN[0], 0)
        self.workers = 1
        self.is_temporary = False
        for name in "own", "controls":
            (self.folder / name).mkdir()
        for name in self.hidden:
            (self.folder / name).write_text("0")
        write(self.folder, a=2, b2=1, b10=0)
        self.restart()

    def teardown(self):
        remove_folder(self.folder)
        os.environ.pop("OFFSET", None)

    def restart(self):
        self.wf = self.build(self.store, cell := {})
        self.cell = cell

    def build(self, store, cell):
        cell.update(Read=Parse, FOLDER=self.folder, __name__="__main__")
        exec((HELPER + TOOL).format(**self.code), cell)
        wf, files = listed(
            self.folder, {"storage_path": store, "max_workers": self.workers if store == self.store else 1}
        )
        scale = Scale()(path=files, factor=self.parameters["factor"], name="factor")
        scale.temporary(self.is_temporary and store == self.store)
        read = cell["Shift"]()(path=scale["scaled"], name="read")
        pieces = Split()(number=read, extra=self.parameters["extra"], name="extra")
        kept = FilterRows()(pieces, column_name="piece", min=self.parameters["min"], name="min")
        share = Share()(number=read, name="share")
        Collect()(files, Pair()(left=read["number"], right=kept["piece"]), share, name="all")
        for name in self.disabled:
            wf.disable(name)
        return wf

    def file(self, stem):
        return self.folder / f"data/{stem}.txt"

    @rule(stem=stems, content=st.sampled_from("0123x"), then=interludes)
    def write_keeping_the_time(self, stem, content, then):
        write(self.folder, **{stem: content})
        os.utime(self.file(stem), (1e9, 1e9))
        self.go_through(then)

    @rule(stem=stems, other=st.none() | stems, then=interludes)
    def remove_or_rename(self, stem, other, then):
        if self.file(stem).exists():
            self.file(stem).replace(self.file(other) if other else self.folder / "removed")
        self.go_through(then)

    @rule(name=st.sampled_from([*HIDDEN[0], *HIDDEN[1]]), value=st.integers(0, 2), then=interludes)
    def write_a_file_that_the_tool_finds_by_itself(self, name, value, then):
        self.hidden[name] = value
        (self.folder / name).write_text(str(value))
        os.utime(self.folder / name, (1e9, 1e9))
        self.go_through(then)

    @rule(name=st.sampled_from(HIDDEN[1]), then=interludes)
    def remove_such_a_file(self, name, then):
        self.hidden.pop(name, None)
        (self.folder / name).unlink(missing_ok=True)
        self.go_through(then)

    @rule(value=st.sampled_from("012"), then=interludes)
    def set_a_variable(self, value, then):
        os.environ["OFFSET"] = value
        self.go_through(then)

    @rule(number=st.integers(0, 1))
    def call_the_loader_from_a_cell(self, number):
        self.cell["load"](self.folder / f"flat {number}")

    @rule()
    def keep_a_memo_by_hand(self):
        exec("MEMO = {}\ndef helper(number):\n    return MEMO.setdefault(0, number)", self.cell)
        if "read" not in self.disabled:
            with pytest.raises(MemoError, match="MEMO"):
                self.wf.compute()
        exec(HELPER.format(**self.code), self.cell)

    @rule()
    def change_the_workers(self):
        self.wf.max_workers = self.workers = 3 - self.workers

    @initialize(is_temporary=st.booleans())
    def begin(self, is_temporary):
        self.keep_the_files_or_not(is_temporary, [])

    @rule(is_temporary=st.booleans(), then=interludes)
    def keep_the_files_or_not(self, is_temporary, then):
        self.wf.nodes["factor"].temporary(is_temporary)
        self.is_temporary = is_temporary
        self.go_through(then)

    def run_without_asking_for_the_files(self):
        """So that the next edit meets a store that lacks them."""
        if self.is_temporary and "read" not in self.disabled:
            self.wf.on_progress = None
            with warnings.catch_warnings(action="ignore"):
                self.wf.compute("read", on_error="continue")
            assert not any(map(os.path.exists, self.wf.peek("factor")["scaled"]))

    @rule(name=st.sampled_from(["factor", "extra", "min"]), value=st.integers(0, 2), then=interludes)
    def change_a_parameter(self, name, value, then):
        self.parameters[name] = value
        self.wf.nodes[name].update(**{name: value})
        self.go_through(then)

    @rule(value=st.integers(1, 3), then=interludes)
    def edit_the_helper_under_the_running_workflow(self, value, then):
        self.code["helper"] = value
        exec(HELPER.format(**self.code), self.cell)
        self.go_through(then)

    @rule(value=st.integers(0, 1), then=interludes)
    def edit_the_tool(self, value, then):
        self.code["tool"] = value
        self.restart()
        self.go_through(then)

    @rule(name=st.sampled_from(["read", "extra", "min", "share"]), then=interludes)
    def disable_or_enable(self, name, then):
        self.disabled ^= {name}
        (self.wf.disable if name in self.disabled else self.wf.enable)(name)
        self.go_through(then)

    @rule()
    def move_the_store_and_restart(self):
        self.store = self.store.rename(self.store.with_name(f"{self.store.name}+"))
        self.restart()

    @rule(stem=stems, then=interludes)
    def lose_outputs(self, stem, then):
        for path in self.store.rglob(f"{stem}.txt"):
            remove_file(path)  # It is read-only, which stops `unlink` on Windows.
        self.go_through(then)

    @rule(name=st.sampled_from(["files", "factor", "extra"]), cascade=st.booleans(), then=interludes)
    def invalidate(self, name, cascade, then):
        self.wf.invalidate(name, cascade=cascade)
        self.go_through(then)

    def go_through(self, interludes):
        for each in interludes:
            self.cancel_at(each) if isinstance(each, int) else self.clean(is_thorough=each == "purge")

    def clean(self, is_thorough):
        before = self.cached_rows()
        self.wf.clean(keep_runs=0, keep_others=False) if is_thorough else self.wf.clean()
        assert self.cached_rows() == before

    def cancel_at(self, number):
        events = []

        def listen(event):
            events.append(event)
            if len(events) > number:
                self.wf.cancel()

        self.mended_plan()
        self.wf.on_progress = listen
        with contextlib.suppress(WorkflowCancelledError):
            self.tables(self.wf)
        finished = Counter(event.node_name for event in events if event.status == "row_complete")
        assert finished["factor"] <= self.cached_rows()["factor"]

    def cached_rows(self):
        return {name: entry.rows_cached or 0 for name, entry in self.mended_plan().items()}

    def tables(self, wf):
        with warnings.catch_warnings(action="ignore"):
            tables = wf.compute(*wf.nodes, on_error="continue")
        tables["factor"]["scaled"] = [Path(path).read_text() for path in tables["factor"]["scaled"]]
        return tables

    def tables_from_an_empty_store(self):
        data = sorted((path.name, path.read_text()) for path in self.folder.glob("data/*"))
        state = repr([data, self.parameters, self.code, sorted(self.disabled), self.hidden, os.getenv("OFFSET")])
        if state not in self.fresh:
            self.fresh[state] = self.tables(self.build(self.folder / "empty", {}))
            remove_folder(self.folder / "empty")
        return self.fresh[state]

    def shifted(self, row, scaled):
        """By hand, since a run on an empty store shares this process's memory."""
        found = [self.hidden.get(name, 0) for name in ("model", f"flat {int(scaled) % 2}", f"own/{row}")]
        found += [name.startswith("controls") for name in self.hidden]
        return int(scaled) + sum(found) + int(os.getenv("OFFSET", 0)) + self.code["helper"] - self.code["tool"]

    def mended_plan(self):
        try:
            return self.wf.plan()
        except CacheCorruptionError:
            self.wf.invalidate("factor")
            return self.wf.plan()

    @invariant()
    def a_run_is_right_and_was_foretold(self):
        plan, events = self.mended_plan(), Counter()
        self.wf.on_progress = lambda event: events.update([(event.node_name, event.status)])

        tables = self.tables(self.wf)

        fresh = self.tables_from_an_empty_store()
        assert tables.keys() == fresh.keys() == {name for name, entry in plan.items() if not entry.skipped}
        for name, table in fresh.items():
            pd.testing.assert_frame_equal(tables[name], table, obj=name)
        if "read" in tables:
            assert tables["read"]["number"].tolist() == [
                self.shifted(*row) for row in tables["factor"]["scaled"].items()
            ]
        for name, entry in plan.items():
            if entry.status != "pending_upstream":
                assert entry.cached == bool(events[name, "cached"]), plan
                assert (entry.cached or entry.skipped) != bool(events[name, "started"]), plan
            if None not in (entry.rows_total, entry.rows_cached) and self.wf.failures.empty:
                ran, foretold = events[name, "row_complete"], entry.rows_total - entry.rows_cached
                assert ran == foretold if name == "factor" else ran <= foretold, plan
        self.run_without_asking_for_the_files()


TestEdits = pytest.mark.timeout(3600 if WINE else 900)(Edits.TestCase)
TestEdits.settings = settings(max_examples=12, stateful_step_count=25)
