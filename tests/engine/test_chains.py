"""Rows flow through consecutive nodes, and the tables are those of one node at a time."""

import contextlib
import random
import threading
import time
import warnings
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest

from bioimageflow_nb import IndexAlignmentError, IOModel, ProcessingTool, Template, Workflow, WorkflowCancelledError
from bioimageflow_nb.engine.chains import in_kernel
from bioimageflow_nb.tools import Files, FilterRows
from tests.toys import CALLS, Pair, Read, Scale, Share, Split, calls_of, generated, listed, note, row_tool, write


def calls_in_order(node, **options):
    CALLS.clear()
    node.compute(**options)
    return list(CALLS)


def test_a_row_reaches_the_end_before_the_next_begins(tmp_path):
    _, files = listed(tmp_path, a=1, b=0)
    pieces = Split()(number=Read()(path=Scale()(path=files)["scaled"]))

    assert calls_in_order(Pair()(left=pieces["piece"], right=7)) == [
        *["Scale a", "Read a", "Split 2", "Pair 0-7", "Pair 1-7"],
        *["Scale b", "Read b", "Split 0"],
    ]


@pytest.mark.parametrize("how", ["sequential", "steps"])
def test_one_node_at_a_time_stays_so(tmp_path, how):
    wf, files = listed(tmp_path, {"execution": "sequential"} if how == "sequential" else {}, a=1, b=2)
    node = Read()(path=Scale()(path=files)["scaled"])
    CALLS.clear()

    node.compute() if how == "sequential" else list(wf.compute_steps(node))

    assert CALLS == ["Scale a", "Scale b", "Read a", "Read b"]


def test_branches_that_meet_flow_together_and_a_batch_waits(tmp_path):
    _, files = listed(tmp_path, {"max_workers": 1}, a=1, b=2)
    plain, doubled = Read()(path=files), Read()(path=Scale()(path=files)["scaled"], name="doubled")
    pair = Pair()(left=plain["number"], right=doubled["number"])
    CALLS.clear()

    files.workflow.compute(pair, Share()(number=doubled))

    assert (CALLS.index("Pair 1-2"), CALLS.index("Pair 2-4"), CALLS[8:]) == (3, 7, ["Share 2"])


def test_each_node_starts_once_and_counts_its_cached_rows(tmp_path):
    wf, files = listed(tmp_path, b=1)
    node, events = Read()(path=Scale()(path=files)["scaled"]), []
    node.compute()
    write(tmp_path, a=2, c=3)
    wf.on_progress = events.append

    node.compute()

    assert [(e.status, e.row, e.rows_done, e.total_rows) for e in events if e.node_name == node.name] == [
        *[("started", 0, 1, 3), ("row_complete", 0, 2, 3)],
        *[("row_complete", 2, 3, 3), ("completed", 0, 3, 3)],
    ]


def test_the_last_table_grows_while_the_first_node_is_at_work(tmp_path):
    wf, files = listed(tmp_path, a=1, b=2, c=3)
    scale = Scale()(path=files)
    node, seen = Read()(path=scale["scaled"]), []

    def look(event):
        if (event.node_name, event.status) == (scale.name, "row_complete"):
            seen.append(wf.peek(node)["number"].tolist())

    wf.on_progress = look
    node.compute()

    assert seen == [[], [2], [2, 4]]


def test_a_row_whose_input_comes_out_as_before_does_not_run(tmp_path):
    _, files = listed(tmp_path, a=0, b=1, c=0)
    scale = Scale()(path=files)
    node = Read()(path=scale["scaled"])
    node.compute()
    scale.update(factor=3)

    assert calls_of(node) == ["Read b", "Scale a", "Scale b", "Scale c"]


def test_a_failure_downstream_stops_the_first_node_early_and_is_tried_once(tmp_path):
    def invert(self, arguments, task):
        note(f"Invert {arguments.value}")
        return self.Outputs(result=6 // arguments.value)

    wf, files = listed(tmp_path, a=1, b=0, c=3)
    node = row_tool(invert)(value=Read()(path=files)["number"], name="invert")
    CALLS.clear()
    with pytest.raises(ZeroDivisionError, match=r"In node 'invert', row 'b\.txt'"):
        node.compute()
    assert (CALLS, wf.failures["node"].tolist()) == (["Read a", "Invert 1", "Read b", "Invert 0"], ["invert"])

    write(tmp_path, d=0)
    with pytest.warns(UserWarning, match="2 rows failed"):
        assert Counter(calls_in_order(node, on_error="continue"))["Invert 0"] == 2
    assert wf.failures["row"].tolist() == ["b.txt", "d.txt"]


def test_a_cancelled_chain_keeps_the_rows_of_each_node(tmp_path):
    wf, files = listed(tmp_path, a=1, b=2, c=3, d=4)
    node, last = Read()(path=Scale()(path=files)["scaled"]), {}

    def cancel_at_b(event):
        last[event.node_name] = event.status
        if event.row_index == "b.txt":
            wf.cancel()

    wf.on_progress = cancel_at_b
    with pytest.raises(WorkflowCancelledError):
        node.compute()

    assert last == {"files": "completed", "Scale_1": "cancelled", "Read_1": "cancelled"}
    wf.on_progress = None
    assert calls_in_order(node) == ["Read b", "Scale c", "Read c", "Scale d", "Read d"]


class Busy(Split):
    """Tells how many calls of any node are at work with it."""

    thread_safe = True
    seats = threading.Semaphore(100)

    def process_row(self, arguments):
        with self.seats:
            time.sleep(0.01)
            return self.Outputs(piece=100 - self.seats._value)


@pytest.mark.parametrize("workers", [1, 3])
def test_max_workers_bounds_all_branches_together(tmp_path, workers):
    wf, column = generated(tmp_path, range(6), max_workers=workers)
    firsts = [Busy()(number=column, extra=extra) for extra in range(3)]
    seconds = [Busy()(number=first["piece"], extra=9 + extra) for extra, first in enumerate(firsts)]

    assert max(table["piece"].max() for table in wf.compute(*firsts, *seconds).values()) <= workers


def test_the_pieces_of_one_row_are_shared_between_workers(tmp_path):
    class Meet(Split):
        thread_safe, barrier = True, threading.Barrier(3, timeout=30)

        def process_row(self, arguments):
            return self.Outputs(piece=self.barrier.wait())

    _, column = generated(tmp_path, [1, 5], max_workers=3)

    assert sorted(Meet()(number=Split()(number=column)["piece"]).compute()["piece"]) == [0, 0, 1, 1, 2, 2]


@pytest.mark.parametrize("steps", [(1, 1), (1, 2)])
def test_a_worker_keeps_the_model_of_each_node(tmp_path, steps):
    class Loading(ProcessingTool):
        Inputs, Outputs, model = Read.Outputs, Read.Outputs, None

        def __init__(self, step):
            self.step = step

        def process_row(self, arguments):
            if self.model is None:
                self.model = self.step
                with (tmp_path / "loads").open("a") as loads:
                    loads.write("x")
            return self.Outputs(number=arguments.number + self.model)

    _, column = generated(tmp_path, range(0, 120, 10), max_workers=2)
    node = Loading(steps[1])(number=Loading(steps[0])(number=column))

    assert node.compute()["number"].tolist() == list(range(sum(steps), 120, 10))
    assert len((tmp_path / "loads").read_text()) <= 2 * 2


def test_rows_that_take_no_time_stop_flowing(tmp_path, monkeypatch):
    monkeypatch.setattr(in_kernel, "QUICK_SECONDS", 1000)
    _, column = generated(tmp_path, [1] * 20)

    calls = calls_in_order(Pair()(left=Split()(number=column)["piece"], right=0))

    assert calls == ["Split 1", "Pair 0-0"] * 16 + ["Split 1"] * 4 + ["Pair 0-0"] * 4


def test_a_node_finds_the_rows_of_an_equal_one_before_it(tmp_path):
    class Keep(Read):
        Inputs = Read.Outputs

        def process_row(self, arguments):
            note(f"Keep {arguments.number}")
            return self.Outputs(number=arguments.number)

    assert calls_of(Keep()(number=Keep()(number=generated(tmp_path, [1, 2])[1]))) == ["Keep 1", "Keep 2"]


def test_rows_that_cannot_pair_never_reach_the_tool(tmp_path):
    _, column = generated(tmp_path, [2, 3])
    node = Pair()(left=Split()(number=column)["piece"], right=Split()(number=column, extra=1)["piece"])
    CALLS.clear()

    with pytest.raises(IndexAlignmentError, match="different ways"):
        node.compute()

    assert not [call for call in CALLS if call.startswith("Pair")]


def test_a_node_that_lists_what_the_one_before_writes_sees_all_of_it(tmp_path):
    (folder := tmp_path / "shelf").mkdir()

    def put(self, arguments, task):
        (folder / str(arguments.value)).touch()
        return self.Outputs(result=arguments.value)

    count = row_tool(lambda self, arguments, task: self.Outputs(result=len(list(folder.iterdir()))))
    node = count(value=row_tool(put)(value=generated(tmp_path, [1, 2, 3])[1])["result"])

    assert node.compute()["result"].tolist() == [3, 3, 3]


def test_a_node_that_saves_outside_the_store_waits_for_all_its_rows(tmp_path):
    class Deliver(Read):
        _destinations = ("folder",)

        class Inputs(IOModel):
            path: Path
            folder: Path

    _, files = listed(tmp_path, a=1, b=2)
    node = Deliver()(path=Scale()(path=files)["scaled"], folder=tmp_path / "out")

    assert calls_in_order(node) == ["Scale a", "Scale b", "Read a", "Read b"]


def test_files_of_one_name_stay_apart_from_those_of_cached_rows(tmp_path):
    class Note(ProcessingTool):
        Inputs = Read.Outputs

        class Outputs(IOModel):
            file: Path = Template("note.txt")

        def process_row(self, arguments):
            arguments.file.write_text(str(arguments.number))
            return self.Outputs()

    _, files = listed(tmp_path, c=1)
    node = Note()(number=Read()(path=files))
    node.compute()
    write(tmp_path, a=2, b=3)

    paths = list(map(Path, node.compute()["file"]))

    assert ([path.read_text() for path in paths], len({path.name for path in paths})) == (["2", "3", "1"], 3)


def test_a_cached_row_that_arrives_late_does_not_share_its_file_name(tmp_path):
    class Note(Scale):
        class Outputs(IOModel):
            scaled: Path = Template("note.txt")

    wf, files = listed(tmp_path, b=2, c=3)
    first = Scale()(path=files, factor=1)
    node = Note()(path=first["scaled"], factor=1)
    node.compute()
    write(tmp_path, a=1)
    wf.invalidate(first, cascade=False)

    paths = list(map(Path, node.compute()["scaled"]))

    assert ([path.read_text() for path in paths], len({path.name for path in paths})) == (["1", "2", "3"], 3)
    write(tmp_path, d=4)
    assert len(calls_of(node)) == 2


def test_a_row_is_not_blamed_for_an_equal_one_in_another_folder(tmp_path):
    class Check(Read):
        class Inputs(IOModel):
            path: Path
            number: int

        def process_row(self, arguments):
            return self.Outputs(number=int(arguments.path.parent.name))

    for folder, number in ("1", 5), ("bad", 7):
        (tmp_path / "data" / folder).mkdir(parents=True)
        (tmp_path / "data" / folder / "a.txt").write_text("0")
        (tmp_path / "data" / folder / "a.note").write_text(str(number))

    class Beside(Read):
        def process_row(self, arguments):
            return self.Outputs(number=int(bool(arguments.path.with_suffix(".note").read_text())))

    with Workflow(tmp_path / "store") as wf:
        files = Files()(path=tmp_path / "data", pattern="*.txt", recursive=True)
        first = Beside()(path=files["path"])
        check = Check()(path=files["path"], number=first["number"])
    first.compute()
    (tmp_path / "data/1/a.note").write_text("66")
    (tmp_path / "data/2").mkdir()
    for name in "b.txt", "b.note":
        (tmp_path / "data/2" / name).write_text("1")

    with pytest.warns(UserWarning, match="1 row failed"):
        table = check.compute(on_error="continue")

    assert (table["number"].tolist(), wf.failures["row"].tolist()) == ([1, 2], ["bad/a.txt"])


def random_graph(folder, seed, **options):
    """Splits, filters, batches and joins, over rows of which some are equal and one is bad."""
    chance = random.Random(seed)
    folder.mkdir()
    wf, files = listed(folder, options, **{name: chance.choice("01223x") for name in "abcde"})
    columns = [Read()(path=Scale()(path=files, factor=1)["scaled"])["number"], Read()(path=files)["number"]]
    for _ in range(6):
        left, right, kind = chance.choice(columns), chance.choice(columns), chance.randrange(5)
        if kind == 0:
            columns.append(Split()(number=left, extra=chance.randrange(2))["piece"])
        elif kind == 1:
            columns.append(FilterRows()(left.node, column_name=left.column, min=1)[left.column])
        elif kind == 2:
            Share()(number=left)
        else:
            columns.append(Add()(left=left, right=right)["number"])
    return wf


class Add(ProcessingTool):
    thread_safe, Inputs, Outputs = True, Pair.Inputs, Read.Outputs

    def process_row(self, arguments):
        return self.Outputs(number=(arguments.left + 2 * arguments.right) % 4)


@pytest.mark.parametrize("seed", range(20))
def test_any_graph_gives_the_tables_of_one_node_at_a_time(tmp_path, seed):
    def outcome(name, **options):
        wf = random_graph(tmp_path / name, seed, **options)
        with warnings.catch_warnings(action="ignore"), contextlib.suppress(IndexAlignmentError):
            tables = wf.compute(*wf.nodes, on_error="continue")
            return {name: table.select_dtypes("number") for name, table in tables.items()}, len(wf.failures)
        return {}, None

    expected, failures = outcome("sequential", execution="sequential")
    flowed, flowed_failures = outcome("flowing", max_workers=1 + seed % 3)

    assert (flowed.keys(), flowed_failures) == (expected.keys(), failures)
    for name, table in expected.items():
        pd.testing.assert_frame_equal(flowed[name], table, obj=name)
