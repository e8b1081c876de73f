"""Consecutive row nodes share their tasks."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest

from bioimageflow_nb import ResourceSpec, RunnerConfig, SlurmConfig, Workflow, samples, tool, tools
from bioimageflow_nb.execution.tasks.folder import Round
from bioimageflow_nb.execution.tasks.journal import RESULT, read_records
from tests.backends import wait_until
from tests.toys import Pair, Read, Scale, Split, generated, listed, write

pytestmark = pytest.mark.timeout(400)
ELSEWHERE = {"job_type": "subprocess", "max_workers": 1}


@pytest.fixture
def submissions(monkeypatch):
    """The number of calls in each."""
    sizes, create = [], Round.create

    def counting(run, plan):
        sizes.append(sum(stop - start for spans in plan.spans for start, stop in spans))
        return create(run, plan)

    monkeypatch.setattr(Round, "create", counting)
    return sizes


def main_job(folder, store, **settings):
    with Workflow(store, **settings):
        raw = tools.Files()(path=folder)
        mask = tools.Threshold()(image=tools.GaussianSmooth()(image=raw["path"], sigma=2)["image"])
        return tools.MeasureObjects()(labels=tools.SplitTouching()(mask=mask["mask"])["labels"], image=raw["path"])


def test_the_main_job_is_one_sbatch(slurm, tmp_path, monkeypatch):
    folder, programs, popen = samples.write_nuclei(tmp_path, 3), [], subprocess.Popen.__init__
    expected = main_job(folder, tmp_path / "local").compute()

    def noting(process, command, *arguments, **options):
        programs.append(os.path.basename(command[0]))
        popen(process, command, *arguments, **options)

    monkeypatch.setattr(subprocess.Popen, "__init__", noting)
    cells = main_job(
        folder, tmp_path / "far", job_type="slurm", job_config=SlurmConfig(poll_interval=0.1), max_workers=1
    )

    pd.testing.assert_frame_equal(cells.compute(), expected)
    assert programs.count("sbatch") == 1
    assert not list((tmp_path / "far").rglob("tasks*"))


@tool
def process(number: int) -> int:
    return os.getpid()


def test_files_and_numbers_are_passed_on_within_a_task(backend, tmp_path, submissions):
    wf, files = listed(tmp_path, {"max_workers": 2, **backend(tmp_path)}, a=1, b=2, c=3)
    doubled, plain = Read()(path=Scale()(path=files)["scaled"]), Read()(path=files, name="plain")
    pair = Pair()(left=doubled["number"], right=plain["number"])

    assert pair.compute()["pair"].tolist() == ["2-1", "4-2", "6-3"]
    assert submissions == [12]

    write(tmp_path, b=5)
    wf.job_type, wf.job_config = "local", None
    assert [entry.rows_cached for entry in wf.plan().values()][1:] == [2, 2, 2, 2]


def test_only_the_rows_that_each_node_lacks_are_sent(tmp_path, submissions):
    wf, files = listed(tmp_path, a=1)
    scale = Scale()(path=files)
    node = Read()(path=scale["scaled"])
    node.compute()
    write(tmp_path, b=2)
    scale.compute()
    write(tmp_path, c=3)
    wf.job_type = "subprocess"

    assert (node.compute()["number"].tolist(), submissions) == ([2, 4, 6], [3])


def test_a_temporary_file_stays_for_a_task_that_is_still_to_read_it(tmp_path, submissions):
    """The kernel learns that the second node's rows are cached, while the task has yet to call it."""

    class Late(Read):
        def process_row(self, arguments):
            time.sleep(0.5)
            return super().process_row(arguments)

    wf, files = listed(tmp_path, a=0, b=0, c=0)
    scale = Scale()(path=files).temporary()
    node = Late()(path=scale["scaled"])
    node.compute()
    scale.update(factor=3)
    wf.job_type, wf.job_config, wf.max_workers = "subprocess", RunnerConfig(poll_interval=0.05), 1

    assert (node.compute()["number"].tolist(), submissions) == ([0, 0, 0], [6])
    assert not list(wf.storage_path.rglob("?.txt"))


def test_a_node_with_other_needs_has_a_job_of_its_own(tmp_path, submissions):
    @tool(resources=ResourceSpec(max_concurrent=1))
    def hungry(process: int) -> int:
        return process

    _, column = generated(tmp_path, [1, 2], job_type="subprocess", max_workers=2)
    hungry(process=process(number=process(number=column)["process"])).compute()

    assert submissions == [4, 2]


def test_the_pieces_of_a_split_row_follow_in_a_second_job(tmp_path, submissions):
    _, column = generated(tmp_path, [1, 3, 0], **ELSEWHERE)

    table = Pair()(left=Split()(number=column)["piece"], right=column).compute()

    assert table["pair"].to_dict() == {"0": "0-1", "1::0": "0-3", "1::1": "1-3", "1::2": "2-3"}
    assert submissions == [6, 3]


def test_a_file_other_than_the_offered_one_is_still_the_one_that_is_read(tmp_path):
    class Renaming(Scale):
        def process_row(self, arguments):
            arguments.scaled.write_text("-1")
            (other := arguments.scaled.with_suffix(".other")).write_text(arguments.path.read_text())
            return self.Outputs(scaled=other)

    _, files = listed(tmp_path, ELSEWHERE, a=1, b=2)

    assert Read()(path=Renaming()(path=files)["scaled"]).compute()["number"].tolist() == [1, 2]


def test_a_failure_is_that_of_its_own_node_and_costs_no_other_row(tmp_path, submissions):
    @tool
    def invert(number: int) -> float:
        return 1 / number

    wf, files = listed(tmp_path, ELSEWHERE, a="bad", b=0, c=2)
    node = invert(number=Read()(path=Scale()(path=files)["scaled"]), name="invert")

    with pytest.warns(UserWarning, match="2 rows failed"):
        assert node.compute(on_error="continue")["invert"].to_dict() == {"c.txt": 0.25}
    assert wf.failures[["node", "row"]].to_numpy().tolist() == [["Scale_1", "a.txt"], ["invert", "b.txt"]]
    assert submissions == [9]

    write(tmp_path, a=1)
    with pytest.raises(ZeroDivisionError, match=r"In node 'invert', row 'b\.txt'"):
        node.compute()


KERNEL = """
import os, sys, time
from pathlib import Path
from bioimageflow_nb import *
from bioimageflow_nb.tools import Files

def work(mark):
    with open("calls", "a") as calls:
        calls.write(mark + " ")
    while mark == "b2" and not os.path.lexists("go"):
        time.sleep(0.05)

@tool
def first(path: Path) -> int:
    work("a" + path.stem)
    return int(path.stem)

@tool
def second(first: int, path: Path) -> int:
    work("b" + path.stem)
    return first * 10

@tool
def third(second: int, weight: Path) -> int:
    return second * int(weight.read_text())

class Weights(DataFrameTool):
    def transform(self, df, arguments):
        return df.assign(weight=[path.replace("data", "weights") for path in df["path"]])

def show(event):
    if "1 running" in (event.message or "") and event.node_name == "first_1":
        print("running", flush=True)

config = (SlurmConfig if sys.argv[1] == "slurm" else RunnerConfig)(poll_interval=0.1, tasks_per_worker=1)
with Workflow("results", job_type=sys.argv[1], job_config=config, max_workers=1, on_progress=show):
    files = Weights()(Files()(path="data"))
    tens = second(first=first(path=files["path"]), path=files["path"])
    print(third(second=tens, weight=files["weight"]).compute()["third"].tolist())
"""


@pytest.mark.parametrize("job_type", ["subprocess", "slurm"])
def test_a_new_kernel_attaches_to_a_chain_and_submits_nothing_twice(request, tmp_path, job_type):
    if job_type == "slurm":
        request.getfixturevalue("slurm")
    for folder in (tmp_path / "data", tmp_path / "weights"):
        folder.mkdir()
        for number in range(4):
            (folder / f"{number}.txt").write_text("1")
    command, calls = [sys.executable, "-c", KERNEL, job_type], tmp_path / "calls"

    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as first:
        wait_until(lambda: calls.exists() and "b2" in calls.read_text())
        first.kill()
    rounds = set(tmp_path.rglob("round-*"))
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as second:
        assert second.stdout.readline() == "running\n"
        assert set(tmp_path.rglob("round-*")) == rounds
        (tmp_path / "go").touch()
        assert second.stdout.read().splitlines()[-1] == "[0, 10, 20, 30]"

    assert calls.read_text().split() == [f"{node}{number}" for number in range(4) for node in "ab"]


def test_an_old_answer_is_not_taken_over_once_a_file_of_a_later_node_has_changed(tmp_path):
    @tool
    def weigh(number: int, path: Path) -> int:
        return number * int(path.read_text())

    def interrupt_once_all_are_done(event):
        if event.status == "row_complete":
            wait_until(
                lambda: sum(each.kind == RESULT for each in read_records(next(tmp_path.rglob("0.journal")))) == 4
            )
            raise KeyboardInterrupt

    @tool
    def length(label: str) -> int:
        return len(Path(label).name)

    write(tmp_path, a=1, b=2)
    paths = [str(tmp_path / "data" / name) for name in ("a.txt", "b.txt")]
    wf, column = generated(tmp_path, paths, **ELSEWHERE, on_progress=interrupt_once_all_are_done)
    node = weigh(number=length(label=column)["length"], path=column)
    with pytest.raises(KeyboardInterrupt):
        node.compute()
    write(tmp_path, b=7)
    wf.on_progress = None

    assert node.compute()["weigh"].tolist() == [5, 35]
