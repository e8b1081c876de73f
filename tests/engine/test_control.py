"""Branches, cancellation, interrupts, background runs and steps."""

import _thread
import asyncio
import signal
import sys
import threading
import time
import traceback

import pytest

from bioimageflow_nb import DisabledNodeError, WorkflowCancelledError
from tests.abilities import WINDOWS
from tests.backends import wait_until
from tests.toys import CALLS, Pair, Split, calls_of, generated


class Gated(Split):
    """The row whose number is 2 waits for the gate, or for a cancellation."""

    reached, gate = threading.Event(), threading.Event()

    def process_row(self, arguments, *, task):
        if arguments.number == 2:
            self.reached.set()
            while not self.gate.wait(0.002):
                if task.cancel_requested:
                    return task.cancel()
        return super().process_row(arguments)


@pytest.fixture
def gated(tmp_path):
    Gated.reached.clear()
    Gated.gate.clear()
    yield Gated()(number=generated(tmp_path, [1, 2, 3])[1])
    Gated.gate.set()


@pytest.fixture
def interruptible():
    """A process that was started in the background ignores interrupts."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def started(node):
    handle = node.workflow.start(node)
    assert Gated.reached.wait(30)
    return handle


def main_stack():
    return [frame.name for frame in traceback.extract_stack(sys._current_frames()[threading.main_thread().ident])]


def calls_to_finish(node):
    Gated.gate.set()
    return calls_of(node)


def test_independent_branches_run_side_by_side(tmp_path):
    class Meet(Split):
        thread_safe, barrier = True, threading.Barrier(2, timeout=30)

        def process_row(self, arguments):
            return self.Outputs(piece=self.barrier.wait())

    wf, column = generated(tmp_path, [1])

    tables = wf.compute(Meet()(number=column), Meet()(number=column, extra=1))

    assert sorted(table["piece"].item() for table in tables.values()) == [0, 1]


def test_sequential_execution_keeps_to_the_calling_thread(tmp_path):
    threads = set()
    wf, column = generated(
        tmp_path, [1], execution="sequential", on_progress=lambda _: threads.add(threading.get_ident())
    )

    wf.compute(Split()(number=column), Split()(number=column, extra=1))

    assert threads == {threading.get_ident()}


def test_cancel_starts_no_further_row_or_node_and_keeps_finished_rows(tmp_path):
    wf, column = generated(tmp_path, [1, 2, 3])
    pieces, statuses = Split()(number=column), []
    wf.on_progress = lambda event: (statuses.append(event.status), event.status == "row_complete" and wf.cancel())

    with pytest.raises(WorkflowCancelledError, match=r"cancelled at node 'Split_1'. Finished rows are kept"):
        Pair()(left=pieces["piece"], right=1).compute()

    assert statuses[-3:] == ["started", "row_complete", "cancelled"]
    wf.on_progress = None
    assert calls_of(pieces) == ["Split 2", "Split 3"]


def test_cancel_between_runs_has_no_effect(tmp_path):
    wf, column = generated(tmp_path, [1])
    wf.cancel()

    assert len(column.node.compute()) == 1


@pytest.mark.parametrize("by_handle", [True, False])
def test_a_row_that_gives_up_is_not_kept(gated, by_handle):
    handle = started(gated)

    (handle if by_handle else gated.workflow).cancel()

    with pytest.raises(WorkflowCancelledError, match="cancelled"):
        handle.result(30)
    assert (handle.status, calls_to_finish(gated)) == ("cancelled", ["Split 2", "Split 3"])


@pytest.mark.parametrize("form", ["calling thread", "threads", "branches", "background"])
def test_an_interrupt_ends_every_thread_and_keeps_finished_rows(gated, form, interruptible):
    def interrupt():
        if Gated.reached.wait(30) and first_row_done.wait(30):
            wait_until(lambda: form != "background" or "result" in main_stack())
            time.sleep(0.05)  # Lets the main thread reach its wait.
            if WINDOWS:  # As Jupyter does there. It ends no wait.
                _thread.interrupt_main()
            else:
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    def note(event):
        if event.status == "row_complete":
            finished.add((event.node_name, event.row))
            if event.row == 0:  # Of either branch: the first to reach its gate keeps the one worker from the other.
                first_row_done.set()

    wf, before, first_row_done, finished = gated.workflow, set(threading.enumerate()), threading.Event(), set()
    wf.on_progress = note
    wf.max_workers = 2 if form == "threads" else 1
    targets = [gated, Gated()(number=gated.bindings["number"], extra=1)][: 2 if form == "branches" else 1]
    threading.Thread(target=interrupt).start()

    with pytest.raises(KeyboardInterrupt):
        wf.start(*targets).result() if form == "background" else wf.compute(*targets)

    for thread in set(threading.enumerate()) - before:
        thread.join(30)
        assert not thread.is_alive()
    wf.on_progress = None
    for node in targets:
        assert calls_to_finish(node) == [f"Split {row + 1}" for row in range(3) if (node.name, row) not in finished]
        assert (node.name, 1) not in finished


def test_an_interrupt_as_a_background_run_starts_leaves_no_run_without_a_handle(gated, monkeypatch):
    def start_and_interrupt(thread):
        monkeypatch.undo()
        thread.start()
        threads.append(thread)
        raise KeyboardInterrupt

    threads = []
    monkeypatch.setattr(threading.Thread, "start", start_and_interrupt)
    with pytest.raises(KeyboardInterrupt):
        gated.workflow.start(gated)

    threads[0].join(30)
    assert (threads[0].name, threads[0].is_alive()) == ("bioimageflow", False)


def test_a_background_run_reports_its_status_and_ignores_later_edits(gated):
    handle = started(gated)
    assert handle.status == "running"
    with pytest.raises(TimeoutError):
        handle.result(0.01)

    gated.update(extra=10)
    Gated.gate.set()

    assert (len(handle.result(30)), handle.status) == (6, "completed")
    assert gated.workflow.plan()[gated.name].reason == "extra: 0 → 10"


def test_finished_rows_can_be_seen_while_the_run_goes_on(gated):
    handle = started(gated)

    assert gated.workflow.peek(gated).index.tolist() == ["0"]
    Gated.gate.set()
    handle.result(30)


def test_a_failure_in_the_background_is_raised_by_result(tmp_path):
    wf, column = generated(tmp_path, ["bad"])
    handle = wf.start(Split()(number=column))

    with pytest.raises(ValueError, match="it holds 'bad'"):
        handle.result(30)
    assert handle.status == "failed"


def test_await_leaves_the_event_loop_free(gated):
    async def main():
        asyncio.get_running_loop().call_soon(Gated.gate.set)
        return await started(gated)

    assert len(asyncio.run(main())) == 6


def test_a_cancelled_await_cancels_the_run(gated):
    async def main():
        await asyncio.wait_for(handle, 0.01)

    handle = started(gated)
    with pytest.raises(TimeoutError):
        asyncio.run(main())

    with pytest.raises(WorkflowCancelledError, match="cancelled"):
        handle.result(30)


def test_steps_come_before_their_node_runs_and_run_it_once(tmp_path):
    wf, column = generated(tmp_path, [2])
    node, seen = Split()(number=column), []
    CALLS.clear()

    for step in wf.compute_steps(node):
        step.prepare()
        seen.append((step.node_name, step.cached, step.environment is None, [*CALLS], len(step.execute())))
        step.execute()

    assert (seen, CALLS) == ([("values", False, True, [], 1), ("Split_1", False, False, [], 2)], ["Split 2"])
    assert [step.cached for step in wf.compute_steps(node)] == [True, True]


def test_the_loop_executes_a_step_as_it_moves_on_but_not_as_it_breaks(tmp_path):
    wf, column = generated(tmp_path, [2])
    node = Split()(number=column)

    for step in wf.compute_steps(node):
        if step.tool is node.tool:
            break

    assert [entry.cached for entry in wf.plan().values()] == [True, False]


def test_a_skipped_step_is_yielded_and_cannot_be_executed(tmp_path):
    wf, column = generated(tmp_path, [2])
    Split()(number=column).disable()

    steps = list(wf.compute_steps())

    assert [step.skipped for step in steps] == [False, True]
    with pytest.raises(DisabledNodeError, match="'Split_1' is disabled"):
        steps[1].execute()
