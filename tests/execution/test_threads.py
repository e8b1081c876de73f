import itertools
import threading

import pytest

from bioimageflow_nb.execution import Cancelled, Monitor, current_monitor, monitored, run_items

on_one_and_three_threads = pytest.mark.parametrize("workers", [1, 3])


@on_one_and_three_threads
def test_every_item_is_recorded_once(workers):
    done = []

    failures = run_items(lambda n: n * n, range(50), on_done=lambda *pair: done.append(pair), workers=workers)

    assert (failures, sorted(done)) == ([], [(n, n * n) for n in range(50)])


def test_items_run_side_by_side():
    barrier, done = threading.Barrier(3, timeout=30), {}

    run_items(lambda _: barrier.wait(), "abc", on_done=done.__setitem__, workers=3)

    assert sorted(done.values()) == [0, 1, 2]


@on_one_and_three_threads
def test_the_first_failure_stops_even_endless_items(workers):
    failures = run_items(lambda n: 1 / (n - 5), itertools.count(), on_done=lambda *_: None, workers=workers)

    assert [(failure.item, type(failure.error)) for failure in failures] == [(5, ZeroDivisionError)]


@on_one_and_three_threads
def test_keep_going_finishes_the_other_items(workers):
    done = {}

    failures = run_items(lambda n: 1 / (n % 3), range(6), on_done=done.__setitem__, workers=workers, keep_going=True)

    assert (sorted(failure.item for failure in failures), sorted(done)) == ([0, 3], [1, 2, 4, 5])


@on_one_and_three_threads
@pytest.mark.parametrize("kind", [OSError, StopIteration])
def test_an_error_in_recording_is_raised(workers, kind):
    def record(item, result):
        raise kind("cannot record")

    with pytest.raises(kind, match="cannot record"):
        run_items(str, range(5), on_done=record, workers=workers, keep_going=True)


def test_a_cancelled_run_keeps_the_item_in_flight_and_starts_no_other():
    cancel, done = threading.Event(), {}

    with pytest.raises(Cancelled, match="cancelled"):
        run_items(lambda n: n == 1 and cancel.set(), range(5), on_done=done.__setitem__, cancel=cancel)

    assert list(done) == [0, 1]


@on_one_and_three_threads
def test_an_interrupt_sets_the_cancel_flag(workers):
    def interrupted(item):
        raise KeyboardInterrupt

    cancel = threading.Event()
    with pytest.raises(KeyboardInterrupt):
        run_items(interrupted, range(5), on_done=print, workers=workers, cancel=cancel)

    assert cancel.is_set()


def test_the_monitor_reaches_the_threads_and_ends_with_its_block():
    monitor, seen = Monitor(threading.Event(), print), {}

    with monitored(monitor):
        run_items(lambda _: current_monitor(), "ab", on_done=seen.__setitem__, workers=2)

    assert (seen, current_monitor()) == ({"a": monitor, "b": monitor}, None)
