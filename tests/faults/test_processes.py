"""`kill -9` before each change to the file system and in the middle of each write; and a crowded store."""

import itertools
import os
import shutil
import signal
import sys

import pytest

from tests.faults.scenes import PARTS, build, numbers, resumable, streaming
from tests.toys import CALLS, Read, Scale, listed, write

pytestmark = pytest.mark.filterwarnings("ignore:An earlier run died")


@pytest.fixture
def wrecks(elsewhere):
    """For each step of an action, a copy of the store in which it was killed there, and the rows that had finished."""
    if not hasattr(os, "fork"):
        pytest.skip("Wine and Windows cannot fork, and this takes a process for each step")

    def each(action, store):
        for step in itertools.count():
            wreck = store.with_name(f"store-{step}")
            if store.exists():
                shutil.copytree(store, wreck)
            status, finished = elsewhere("killed", step, action, wreck)
            if status == 0:
                assert step > 5
                return
            assert status == -signal.SIGKILL
            CALLS.clear()
            yield wreck, finished

    return each


def test_a_killed_run_loses_no_finished_row_and_serves_no_stale_one(wrecks, used_store):
    finished = []
    for store, finished in wrecks("compute", used_store):
        assert numbers(build(store)) == [2, 4]
        assert set(CALLS) <= {"Scale b", "Read b"} - set(finished), store
    assert finished == ["Scale b", "Read b"]


def test_a_killed_chain_loses_no_finished_row_and_leaves_no_temporary_file(wrecks, stream):
    (first, is_temporary), finished = stream, []
    for store, finished in wrecks("temporary" if is_temporary else "flowing", first):
        wf = streaming(store, is_temporary)
        assert numbers(wf) == [2, 4]
        # A temporary file may have to be made again, but only for a row that is still to be read.
        spared = {call for call in finished if not is_temporary or call.replace("Scale", "Read") in finished}
        assert (spared.isdisjoint(CALLS), len(CALLS)) == (True, len(set(CALLS))), store
        wf.clean(keep_runs=0)
        assert sorted(path.read_text() for path in store.rglob("*.txt")) == ([] if is_temporary else ["2", "4"]), store
    assert finished[-1] == "Read b"


def test_a_store_that_was_killed_at_birth_works_and_can_be_cleaned(wrecks, tmp_path):
    write(tmp_path, a=1)
    for store, _ in itertools.islice(wrecks("compute", tmp_path / "store"), 12):
        assert build(store).clean().running == ()
        assert numbers(build(store)) == [2]


def test_half_of_a_checkpoint_is_never_taken_for_the_whole(wrecks, tmp_path):
    write(tmp_path, a=5)
    redone = []
    for store, _ in wrecks("checkpoint", tmp_path / "store"):
        if (store / "cache/v1/results").exists():
            break
        if (store / "cache/v1/rows").exists():
            assert resumable(store).compute()["number"].item() == 5 * PARTS, store
            redone.append(len(CALLS))
    assert set(redone) == set(range(PARTS + 1))


def test_a_killed_export_loses_nothing_that_a_person_put_there(wrecks, used_store):
    wf = build(used_store)
    wf.export_outputs(mode="copy")
    (used_store / "outputs/latest/scale/rois.txt").write_text("mine")
    wf.compute()

    for store, _ in wrecks("export", used_store):
        build(store).export_outputs(mode="copy")

        shown = {path.name: path.read_text() for path in (store / "outputs/latest").rglob("*.txt")}
        assert (shown, os.listdir(store / "outputs/latest")) == (
            {"a.txt": "2", "b.txt": "4", "rois.txt": "mine"},
            ["scale"],
        )


def test_a_killed_clean_up_keeps_what_is_needed_and_the_next_one_ends_its_work(wrecks, used_store):
    build(used_store).compute()

    for store, _ in wrecks("clean", used_store):
        wf = build(store)
        assert (numbers(wf), CALLS) == ([2, 4], [])
        wf.clean(keep_runs=0)
        assert sorted(path.read_text() for path in store.rglob("*.txt")) == ["2", "4"], store


def test_a_killed_invalidation_leaves_a_sound_store(wrecks, used_store):
    for store, _ in wrecks("invalidate", used_store):
        assert numbers(build(store)) == [2, 4]


def test_four_processes_compute_while_a_fifth_cleans(elsewhere, tmp_path):
    write(tmp_path, a=1, b=2, c=3)
    build(tmp_path / "store", 9).compute()

    statuses, freed = elsewhere("crowded", tmp_path / "store")

    assert (statuses, sum(map(int, freed)) > 0) == ([0] * 5, True)
    assert numbers(build(tmp_path / "store", 3)) == [3, 6, 9]


def test_four_processes_share_temporary_files_while_a_fifth_cleans(elsewhere, tmp_path):
    write(tmp_path, a=1, b=2, c=3)
    streaming(store := tmp_path / "store", offset=-1).compute()

    statuses, freed = elsewhere("crowded", store, "churn_temporary")

    assert (statuses, sum(map(int, freed)) > 0) == ([0] * 5, True)
    assert (numbers(streaming(store)), list(store.rglob("*.txt"))) == ([2, 4, 6], [])


@pytest.mark.timeout(60)
def test_an_interrupt_at_the_moment_that_a_branch_ends_hangs_nothing(tmp_path):
    def interrupt(frame, event, function):
        if (event, frame.f_code.co_name) == ("c_return", "_wait") and function.__name__ == "get":
            raise KeyboardInterrupt

    wf, files = listed(tmp_path, a=1)
    branches = Read()(path=files, name="read"), Scale()(path=files)
    sys.setprofile(interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            wf.compute(*branches)
    finally:
        sys.setprofile(None)

    assert wf.compute(*branches)["read"]["number"].tolist() == [1]
