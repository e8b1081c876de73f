import contextlib
import functools
import os
import random
import subprocess
import sys
import threading
from pathlib import Path

import psutil
import pytest

from bioimageflow_nb import InputChangedError, IOModel, ProcessingTool, Template, Workflow
from bioimageflow_nb.engine.rows import runner
from bioimageflow_nb.engine.rows.runner import RowRunner
from bioimageflow_nb.engine.rows.task_executor import TaskCalls
from bioimageflow_nb.execution.tasks.journal import RESULT, read_records
from bioimageflow_nb.tools import Generate
from tests.abilities import KILLED
from tests.backends import wait_until
from tests.toys import Read, Unlucky, generated, listed, row_tool, write

pytestmark = pytest.mark.timeout(400)
ROWS = 12
KERNEL = f"""
import os, sys
from bioimageflow_nb import Workflow, tool
from bioimageflow_nb.core.observing import unobserved
from bioimageflow_nb.tools import Generate

TRAP = "trap"

def work(mark):
    with open("calls", "a") as calls:
        calls.write(mark + " ")
    with unobserved():  # The trap is the test's, and no input of the tool.
        try:
            trap = open(TRAP + ".txt").read().split()
        except FileNotFoundError:
            trap = [""]
    if trap[0] == mark:
        _, victim, kernel = trap
        os.remove(TRAP + ".txt")
        os.kill(os.getpid() if victim == "worker" else int(kernel), 9)

@tool
def square(value: int) -> int:
    work(f"a{{value}}")
    return value * value

@tool
def negate(value: int, square: int) -> int:
    work(f"b{{value}}")
    return -square

if sys.argv[1:]:
    with open(TRAP + ".txt", "w") as trap:
        print(*sys.argv[1:], os.getpid(), file=trap)
with Workflow("results", job_type="subprocess", max_workers=2):
    values = Generate()(column_name="value", values=list(range({ROWS})))
    print(negate(value=values, square=square(value=values)).compute()["negate"].tolist())
"""


@pytest.mark.parametrize("victim", ["worker", "kernel"])
@pytest.mark.parametrize("node", "ab")
def test_a_workflow_survives_a_kill_and_torn_journals(tmp_path, node, victim):
    moment = f"{node}{random.Random(node + victim).randrange(ROWS)}"

    def run(*trap):
        return subprocess.run([sys.executable, "-c", KERNEL, *trap], cwd=tmp_path, capture_output=True, text=True)

    def tasks_have_ended():
        with contextlib.suppress(OSError):  # Wine raises that about a process that is just ending.
            commands = (each.info["cmdline"] or () for each in psutil.process_iter(["cmdline"]))
            return not any(str(tmp_path) in " ".join(command) for command in commands)

    assert run(moment, victim).returncode == (1 if victim == "worker" else KILLED)
    wait_until(tasks_have_ended)
    journals = [*tmp_path.rglob("*.journal"), *tmp_path.rglob("*.claimed")]
    assert journals
    for journal in journals:
        with journal.open("ab") as file:
            file.write(b"\x00half a rec")

    assert run().stdout == f"{[-value * value for value in range(ROWS)]}\n"
    once = [f"{letter}{value}" for letter in "ab" for value in range(ROWS)]
    assert sorted((tmp_path / "calls").read_text().split()) == sorted(once + [moment] * (victim == "worker"))


class Write(ProcessingTool):
    class Inputs(IOModel):
        value: int

    class Outputs(IOModel):
        file: Path = Template("{value}.txt")

    def process_row(self, arguments):
        arguments.file.write_text("whole")
        return self.Outputs()


def test_an_output_that_shows_late_or_in_part_is_waited_for(backend, tmp_path, monkeypatch):
    receive = TaskCalls.receive

    def receive_before_the_file(calls, answer, sizes):
        (path,) = sizes
        os.rename(path, f"{path}.late")
        Path(path).write_text("who")
        threading.Timer(0.3, os.replace, (f"{path}.late", path)).start()
        receive(calls, answer, sizes)

    monkeypatch.setattr(TaskCalls, "receive", receive_before_the_file)
    with Workflow(tmp_path / "results", **backend(tmp_path)) as wf:
        node = Write()(value=Generate()(column_name="value", values=[1]))

    assert Path(wf.compute(node)["file"].item()).read_text() == "whole"
    assert wf.plan()[node.name].cached


def test_an_input_that_is_copied_over_itself_while_a_task_reads_it_gives_no_result(tmp_path):
    _, files = listed(tmp_path, {"job_type": "subprocess"}, a=12)

    with pytest.raises(InputChangedError, match=r"a\.txt changed"):
        Unlucky()(path=files).compute()


def test_an_input_that_had_another_content_while_its_task_ran_gives_no_result(tmp_path, monkeypatch):
    def after_writing(method, number):
        def patched(*arguments):
            write(tmp_path, a=number)
            return method(*arguments)

        return patched

    node = Read()(path=listed(tmp_path, {"job_type": "subprocess"}, a=1)[1])
    with monkeypatch.context() as patch:
        patch.setattr(RowRunner, "prepare", after_writing(RowRunner.prepare, 2))
        patch.setattr(TaskCalls, "receive", after_writing(TaskCalls.receive, 1))
        with pytest.raises(InputChangedError, match=r"a\.txt changed"):
            node.compute()

    assert node.compute()["number"].tolist() == [1]


def test_an_input_that_is_touched_after_its_task_has_read_it_keeps_its_result(tmp_path, monkeypatch):
    receive = TaskCalls.receive

    def touch_and_receive(*arguments):
        os.utime(tmp_path / "data/a.txt", (1, 1))
        receive(*arguments)

    monkeypatch.setattr(TaskCalls, "receive", touch_and_receive)

    assert Read()(path=listed(tmp_path, {"job_type": "subprocess"}, a=1)[1]).compute()["number"].tolist() == [1]


def test_the_answers_of_code_that_was_edited_in_mid_run_are_not_taken_over(tmp_path):
    def edit(event):
        nonlocal factor
        factor = 0 if (event.node_name, event.status) == ("divide", "started") else factor

    factor, (wf, values) = 2, generated(tmp_path, [1, 0], job_type="subprocess", max_workers=1, on_progress=edit)
    divide = row_tool(lambda self, arguments, task: self.Outputs(result=6 // (arguments.value + factor)))
    node = divide(value=values, name="divide")
    with pytest.raises(ZeroDivisionError):
        node.compute()

    factor, wf.on_progress = 2, None

    assert node.compute()["result"].tolist() == [2, 3]


def test_a_cached_helper_of_a_cell_travels_to_a_task(tmp_path):
    @functools.cache
    def factorial(number):
        return number * factorial(number - 1) if number else 1

    tool = row_tool(lambda self, arguments, task: self.Outputs(result=factorial(arguments.value)))

    assert tool(value=generated(tmp_path, [4], job_type="subprocess")[1]).compute()["result"].tolist() == [24]


@pytest.mark.parametrize(("size_then", "calls"), [(2, "01 23 45"), (4, "01 2 23 3 4 45 5")])
def test_the_groups_that_tasks_have_done_are_taken_over_if_they_fit(tmp_path, monkeypatch, size_then, calls):
    class Negate(ProcessingTool):
        independent_rows = True

        class Inputs(IOModel):
            value: int

        class Outputs(IOModel):
            negative: int

        def process_batch(self, arguments_list):
            with (tmp_path / "calls").open("a") as file:
                print("".join(str(each.value) for each in arguments_list), file=file)
            return [self.Outputs(negative=-each.value) for each in arguments_list]

    def interrupt_once_all_are_done(event):
        if event.status == "row_complete":
            wait_until(is_done)
            raise KeyboardInterrupt

    def is_done():
        return sum(record.kind == RESULT for record in read_records(next(tmp_path.rglob("0.journal")))) == 3

    monkeypatch.setattr(runner, "_BATCH_ROWS", 2)
    wf, values = generated(tmp_path, range(6), job_type="subprocess", max_workers=1)
    node, wf.on_progress = Negate()(value=values), interrupt_once_all_are_done
    with pytest.raises(KeyboardInterrupt):
        node.compute()
    monkeypatch.setattr(runner, "_BATCH_ROWS", size_then)
    wf.on_progress = None

    assert node.compute()["negative"].tolist() == [0, -1, -2, -3, -4, -5]
    assert sorted((tmp_path / "calls").read_text().split()) == calls.split()


def test_a_lock_that_cannot_travel_is_refused_with_advice(tmp_path):
    lock = threading.Lock()
    tool = row_tool(lambda self, arguments, task: self.Outputs(result=lock.locked()))

    with pytest.raises(TypeError, match=r"(?s)lock.*cannot be sent to a task. Create it inside"):
        tool(value=generated(tmp_path, [1], job_type="subprocess")[1]).compute()
