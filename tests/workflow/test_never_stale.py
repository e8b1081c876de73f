"""After any edits, a run equals one on an empty store, and the plan has foretold it."""

import os
import shutil
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import pandas as pd
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from bioimageflow_nb import CacheCorruptionError
from bioimageflow_nb.tools import Collect, FilterRows
from tests.toys import Pair, Read, Scale, Share, Split, listed, write

stems = st.sampled_from(["a", "b2", "b10", "c"])


class Edits(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.store = self.folder / "store"
        self.parameters = {"factor": 1, "extra": 0, "min": 0}
        write(self.folder, a=2, b2=1, b10=0)
        self.wf = self.build(self.store)

    def teardown(self):
        shutil.rmtree(self.folder)

    def build(self, store):
        wf, files = listed(self.folder, {"storage_path": store, "max_workers": 2 if store == self.store else 1})
        scale = Scale()(path=files, factor=self.parameters["factor"], name="factor")
        read = Read()(path=scale["scaled"])
        pieces = Split()(number=read, extra=self.parameters["extra"], name="extra")
        kept = FilterRows()(pieces, column_name="piece", min=self.parameters["min"], name="min")
        Collect()(files, Pair()(left=read["number"], right=kept["piece"]), Share()(number=read), name="all")
        return wf

    def file(self, stem):
        return self.folder / f"data/{stem}.txt"

    @rule(stem=stems, content=st.sampled_from("0123x"))
    def write_keeping_the_time(self, stem, content):
        write(self.folder, **{stem: content})
        os.utime(self.file(stem), (1e9, 1e9))

    @rule(stem=stems, other=st.none() | stems)
    def remove_or_rename(self, stem, other):
        if self.file(stem).exists():
            self.file(stem).replace(self.file(other) if other else self.folder / "removed")

    @rule(name=st.sampled_from(["factor", "extra", "min"]), value=st.integers(0, 2))
    def change_a_parameter(self, name, value):
        self.parameters[name] = value
        self.wf.nodes[name].update(**{name: value})

    @rule()
    def move_the_store_and_restart(self):
        self.store = self.store.rename(self.store.with_name(f"{self.store.name}+"))
        self.wf = self.build(self.store)

    @rule(stem=stems)
    def lose_outputs(self, stem):
        for path in self.store.rglob(f"{stem}.txt"):
            path.unlink()

    @rule(name=st.sampled_from(["files", "factor", "extra"]), cascade=st.booleans())
    def invalidate(self, name, cascade):
        self.wf.invalidate(name, cascade=cascade)

    def tables(self, wf):
        with warnings.catch_warnings(action="ignore"):
            tables = wf.compute(*wf.nodes, on_error="continue")
        tables["factor"]["scaled"] = [Path(path).read_text() for path in tables["factor"]["scaled"]]
        return tables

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

        for name, table in self.tables(self.build(self.folder / "empty")).items():
            pd.testing.assert_frame_equal(tables[name], table, obj=name)
        shutil.rmtree(self.folder / "empty")
        for name, entry in plan.items():
            if entry.status != "pending_upstream":
                assert entry.cached == bool(events[name, "cached"]), plan
            if None not in (entry.rows_total, entry.rows_cached) and self.wf.failures.empty:
                ran, foretold = events[name, "row_complete"], entry.rows_total - entry.rows_cached
                assert ran == foretold if name == "factor" else ran <= foretold, plan


TestEdits = Edits.TestCase
TestEdits.settings = settings(max_examples=6, stateful_step_count=10)
