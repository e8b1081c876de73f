"""The same promises on each backend. Functions are local, so that a worker need not import this module."""

import contextlib
import json
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from bioimageflow_nb import RunnerConfig
from bioimageflow_nb.core.monitor import report_step
from bioimageflow_nb.execution import Cancelled
from bioimageflow_nb.execution.tasks import folder as files
from bioimageflow_nb.execution.tasks import watching
from bioimageflow_nb.execution.tasks.executor import NotTried, OtherRunError, TaskDied, run_tasks
from tests.backends import wait_until


class Runs:
    """Calls `run_tasks` on one folder, and keeps what the last call handed on."""

    def __init__(self, folder, backend):
        self.folder, self._backend = folder, backend
        self.done, self.counts = [], []

    def __call__(self, function, items, settings=None, **keywords):
        self.done, self.counts = [], []
        options = self._backend(self.folder, **settings or {})
        defaults = {"identity": "same", "workers": 2, "on_status": self.counts.append}
        return run_tasks(
            function,
            items,
            folder=self.folder,
            job_type=options["job_type"],
            config=options["job_config"],
            on_done=lambda *pair: self.done.append(pair),
            **defaults | keywords,
        )


def plain(tmp_root, **settings):
    return {"job_type": "subprocess", "job_config": RunnerConfig(**settings)}


@pytest.fixture
def run(backend, tmp_path):
    return Runs(tmp_path / "run", backend)


@pytest.fixture
def run_here(tmp_path):
    return Runs(tmp_path / "run", plain)


def held_at(held, gate):
    """Squares its item, but waits for the file `gate` before it does so for `held`."""

    def square(item):
        while item == held and not gate.exists():
            time.sleep(0.02)
        return item * item

    return square


def test_results_stream_in_while_a_task_is_still_running(run, tmp_path):
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(run, held_at(1, tmp_path / "gate"), range(6))
        try:
            wait_until(
                lambda: running.done() or (run.counts and run.counts[-1].items_done == 4 and run.counts[-1].done)
            )
            early, counts = sorted(run.done), run.counts[-1]
            with pytest.raises(RuntimeError, match="Another notebook or process"):
                Runs(run.folder, plain)(abs, range(6))
        finally:
            (tmp_path / "gate").touch()

    assert early == [(0, 0), (3, 9), (4, 16), (5, 25)]
    assert (counts.pending, counts.running, counts.done, counts.failed) == (0, 1, 1, 0)
    assert running.result() == []
    assert sorted(run.done) == [(item, item * item) for item in range(6)]


def test_failures_come_back_with_their_tracebacks_and_only_they_run_again(run, tmp_path):
    def fragile(item):
        (tmp_path / f"{item}-{time.time_ns()}.call").touch()
        if item in (2, 7) and not (tmp_path / "mended").exists():
            raise KeyError(item) if item == 2 else ValueError("holds a lock", threading.Lock())
        return -item

    failures = run(fragile, [1, 2, 3, 7, 8, 20], max_failures=None)

    assert [(each.item, type(each.error)) for each in failures] == [(2, KeyError), (7, RuntimeError)]
    assert all("in fragile" in each.traceback for each in failures)
    assert "ValueError: ('holds a lock'" in str(failures[1].error)
    assert run.counts[-1].failed == 2

    (tmp_path / "mended").touch()
    assert run(fragile, [1, 2, 3, 7, 8, 20], in_order=True) == []
    assert run.done == [(item, -item) for item in (1, 2, 3, 7, 8, 20)]
    assert len(list(tmp_path.glob("*.call"))) == 8


def test_cancelling_stops_the_tasks_and_keeps_what_is_done(run, tmp_path):
    cancel, function = threading.Event(), held_at(2, tmp_path / "gate")

    try:
        with pytest.raises(Cancelled):
            run(function, range(4), workers=1, cancel=cancel, on_status=lambda now: now.items_done < 2 or cancel.set())
    finally:
        (tmp_path / "gate").touch()

    assert run.done == [(0, 0), (1, 1)]
    assert run(function, range(4), in_order=True) == []
    assert run.done == [(0, 0), (1, 1), (2, 4), (3, 9)]


def test_a_worker_that_is_killed_once_costs_nothing_but_its_item(run, tmp_path):
    def mortal(item):
        (tmp_path / f"{item}-{time.time_ns()}.call").touch()
        if item == 2 and len(list(tmp_path.glob("2-*.call"))) == 1:
            psutil.Process().kill()
        return item

    assert run(mortal, range(4), {"retries": 1}, workers=1) == []
    assert run.done == [(item, item) for item in range(4)]
    assert len(list(tmp_path.glob("*.call"))) == 5


@pytest.mark.parametrize("backend", ["slurm", "dask"], indirect=True)
def test_a_journal_that_shows_late_is_waited_for(backend, run, monkeypatch):
    read_records, bury, polls_without_the_task = watching.read_records, watching.Watch._bury, []

    def count(watch, backend, gone):
        polls_without_the_task.extend(gone)
        bury(watch, backend, gone)

    monkeypatch.setattr(watching.Watch, "_bury", count)
    monkeypatch.setattr(watching, "read_records", lambda *at: read_records(*at) if polls_without_the_task[5:] else ())

    assert run(abs, range(2), workers=1) == []
    assert run.done == [(0, 0), (1, 1)]

    monkeypatch.setattr(watching, "read_records", lambda *at: ())
    (failure,) = Runs(run.folder.with_name("never"), backend)(abs, [0], {"latency_wait": 0})
    assert "did not show within latency_wait" in str(failure.error)


def test_a_task_gives_up_after_max_failures(run_here):
    failures = run_here(lambda item: 1 // (item // 3), range(10), max_failures=2)

    assert [type(each.error) for each in failures] == [ZeroDivisionError] * 2 + [NotTried] * 3
    assert sorted(item for item, _ in run_here.done) == [5, 6, 7, 8, 9]


def test_a_dead_process_is_explained_with_the_end_of_its_log(run_here):
    def crash(item):
        print("last words")
        os._exit(7)

    failures = run_here(crash, range(2), workers=1)

    assert [type(each.error) for each in failures] == [TaskDied] * 2
    assert "exited with code 7" in str(failures[0].error)
    assert str(failures[0].error).endswith("last words")


def test_no_more_tasks_run_than_there_are_workers(run_here):
    run_here(lambda item: os.getpid(), range(6), {"tasks_per_worker": 3})

    assert len({pid for _, pid in run_here.done}) == 6
    assert max(counts.running for counts in run_here.counts) == 2
    assert run_here.counts[0].pending == 4


def test_a_task_may_print_any_letter(run_here, tmp_path):
    assert run_here(lambda item: print("5 µm → 細胞"), range(1), workers=1) == []

    assert [log.read_text("utf-8") for log in tmp_path.rglob("0.log")] == ["5 µm → 細胞\n"]


def test_an_interrupt_ends_the_processes(run_here, tmp_path):
    def interrupt(counts):
        if counts.items_done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_here(lambda item: time.sleep(1000) if item else os.getpid(), range(2), workers=1, on_status=interrupt)

    assert not psutil.pid_exists(run_here.done[0][1])


def test_a_folder_shows_what_it_ran_and_refuses_anything_else(run_here):
    run_here(held_at(None, None), range(1))

    assert "def square(item):" in (run_here.folder / "function.txt").read_text()
    with pytest.raises(OtherRunError, match="another function"):
        run_here(abs, range(1), identity="other")


def test_another_python_is_refused_by_the_worker_and_on_reattaching(run_here, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(files.versions(), "Python", "3.1")
        (failure,) = run_here(abs, range(1))

    assert "started with Python 3.1," in str(failure.error)
    assert json.loads((run_here.folder / "round-1" / "plan.json").read_text())["format"] == 1
    with pytest.raises(RuntimeError, match=r"started with Python 3\.1,"):
        run_here(abs, range(1))


def test_only_another_major_version_of_a_library_is_refused(caplog):
    major = files.versions()["numpy"].partition(".")[0]

    files.check_versions({"numpy": f"{major}.999"})

    assert f"numpy {major}.999" in caplog.text
    with pytest.raises(RuntimeError, match=r"numpy 1\.26"):
        files.check_versions({"numpy": "1.26"})


def test_a_worker_starts_without_heavy_imports():
    code = "import sys, bioimageflow_nb.execution.tasks.worker; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()

    assert not {"numpy", "pandas", "psutil", "filelock", "distributed"} & set(loaded)


def test_the_items_behind_one_that_crashes_its_task_still_run(run_here):
    failures = run_here(lambda item: os._exit(3) if item in (0, 2) else item, range(5), workers=1, max_failures=None)

    assert [(each.item, type(each.error)) for each in failures] == [(0, TaskDied), (2, TaskDied)]
    assert run_here.done == [(1, 1), (3, 3), (4, 4)]


def test_tasks_that_all_crash_are_not_submitted_once_for_each_item(run_here):
    failures = run_here(lambda item: os._exit(3), range(50), workers=1, max_failures=None)

    assert len(failures) == 50
    assert len(list(run_here.folder.glob("round-*"))) == 3


def test_a_long_item_reports_its_last_step(run, tmp_path):
    def slow(item):
        for current in range(10_000):
            report_step("counting", current + 1, 10_000)
        while item and not (tmp_path / "gate").exists():
            time.sleep(0.02)

    def on_step(*step):
        if step == (1, "counting", 10_000, 10_000):
            (tmp_path / "gate").touch()

    assert run(slow, range(2), workers=1, on_step=on_step) == []
    assert (run.folder / "round-1" / "0.journal").stat().st_size < 1000


def test_cancelling_ends_the_programs_that_an_item_has_started(run_here):
    def start_program(item):
        return time.sleep(1000) if item else subprocess.Popen([sys.executable, "-c", "import time; time.sleep(99)"]).pid

    def cancel_once_started(counts):
        if run_here.done:
            programs.append(psutil.Process(run_here.done[0][1]))
            cancel.set()

    cancel, programs = threading.Event(), []
    with pytest.raises(Cancelled):
        run_here(start_program, range(2), workers=1, cancel=cancel, on_status=cancel_once_started)

    with contextlib.suppress(psutil.NoSuchProcess):
        for _ in range(600):
            if programs[0].status() == psutil.STATUS_ZOMBIE:
                return
            time.sleep(0.05)
        pytest.fail("The program is still running.")


@pytest.mark.parametrize(("text", "problem"), [('{"format": 2}', "was written by a newer"), ('{"for', "is damaged")])
def test_a_record_that_cannot_be_read_is_named(run_here, text, problem):
    run_here.folder.mkdir()
    (run_here.folder / "run.json").write_text(text)

    with pytest.raises(ValueError, match=f"run.json {problem}"):
        run_here(abs, range(1))
