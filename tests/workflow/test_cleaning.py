import json
import os
import re
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bioimageflow_nb import IOModel, ProcessingTool, Storage, Template, Workflow
from bioimageflow_nb.tools import Files, SaveTable
from tests.abilities import HAS_SYMLINKS, needs_symlinks
from tests.toys import Read, Scale, calls_of, listed, write


class Fragile(ProcessingTool):
    """Leaves scratch, a checkpoint and half an output where the number is 13."""

    class Inputs(IOModel):
        path: Path
        salt: int = 0

    class Outputs(IOModel):
        out: Path = Template("{path.stem}.out")

    def process_row(self, arguments, *, context, task):
        for path in (context.row_dir / "scratch", task.checkpoint_dir / "block", arguments.out):
            path.write_text("x")
        if arguments.path.read_text() == "13":
            raise ValueError("unlucky")
        return self.Outputs(out=arguments.out)


def chain(tmp_path, options=None, factor=2, **numbers):
    wf, files = listed(tmp_path, options, **numbers)
    scale = Scale()(path=files["path"], factor=factor, name="scale")
    Read()(path=scale["scaled"], name="read")
    return wf, scale


def tuned(tmp_path, options=None):
    """Run with the factors 10, 100 and 1000."""
    wf, scale = chain(tmp_path, options, a=1, b=2)
    for factor in (10, 100, 1000):
        scale.update(factor=factor)
        wf.compute()
    return wf, scale


def stored(wf):
    return sorted(int(path.read_text()) for path in (wf.storage_path / "cache").rglob("?.txt"))


def snapshot(folder):
    return {path: path.lstat().st_size for path in folder.rglob("*") if not path.is_dir()}


def is_cached(wf):
    return all(entry.cached for entry in wf.plan().values())


def test_a_cleaned_store_holds_as_much_as_one_that_has_run_once(tmp_path):
    wf, _ = tuned(tmp_path)
    fresh, _ = chain(tmp_path, {"storage_path": tmp_path / "fresh"}, factor=1000)
    fresh.compute()
    fresh.clean()

    freed = wf.clean()

    assert (stored(wf), freed.runs, freed.rows) == ([1000, 2000], 2, 8)
    assert len(snapshot(wf.storage_path)) == len(snapshot(fresh.storage_path))
    assert len(list(wf.storage_path.rglob("*"))) == len(list(fresh.storage_path.rglob("*")))
    assert is_cached(wf)
    assert wf.clean().files == 0
    write(tmp_path, c=3)
    assert calls_of(wf) == ["Read c", "Scale c"]


def test_a_dry_run_changes_nothing_and_foretells_the_clean_up(tmp_path):
    wf, _ = tuned(tmp_path)
    before = snapshot(wf.storage_path)

    foretold, usage = wf.clean(dry_run=True), wf.storage_usage()

    assert snapshot(wf.storage_path) == before
    assert repr(foretold).startswith("Would free")
    assert wf.clean().paths == foretold.paths
    # A journal that is rewritten loses its blank lines too.
    assert sum(before.values()) - sum(snapshot(wf.storage_path).values()) == pytest.approx(foretold.bytes, abs=4)
    assert list(usage.index) == ["files", "scale", "read", "(bookkeeping)"]
    within = {path: size for path, size in before.items() if path.parent != wf.storage_path}
    assert usage.sum().tolist() == [len(within), sum(within.values()), foretold.bytes]
    assert usage.loc["files", "freeable_bytes"] == 0 < usage.loc["scale", "freeable_bytes"]


def test_a_store_that_does_not_exist_is_not_made(tmp_path):
    wf, _ = chain(tmp_path, a=1)

    assert (wf.clean().bytes, wf.storage_usage()["bytes"].sum()) == (0, 0)
    assert not wf.storage_path.exists()


def test_files_in_the_attempts_of_earlier_keys_stay_while_they_are_used(tmp_path):
    wf, _ = chain(tmp_path, a=1, b=2)
    wf.compute()
    write(tmp_path, b=20, c=3)
    wf.compute()

    wf.clean()

    assert stored(wf) == [2, 6, 40]
    assert is_cached(wf)


def test_the_present_parameters_and_the_last_runs_stay(tmp_path):
    wf, scale = tuned(tmp_path)
    assert wf.clean(keep_runs=3).runs == 0
    scale.update(factor=10)

    wf.clean()

    assert stored(wf) == [10, 20, 1000, 2000]
    assert is_cached(wf)


def test_a_disabled_node_and_those_after_a_saved_table_keep_their_results(tmp_path):
    wf, scale = tuned(tmp_path)
    Scale()(path=SaveTable()(scale, path=tmp_path / "table.csv")["scaled"], name="after")
    wf.compute()
    wf.disable("read")
    wf.compute()

    wf.clean(keep_runs=0, keep_others=False)

    wf.enable("read")
    assert calls_of(wf) == []


def test_finished_rows_and_checkpoints_stay_until_their_parameters_are_given_up(tmp_path):
    wf, files = listed(tmp_path, a=1, b=13)
    node = Fragile()(path=files["path"], name="fragile")

    def left():
        return sorted(path.name for path in wf.storage_path.rglob("*") if path.name in names)

    names = ("a.out", "b.out", "block", "scratch")
    with pytest.raises(ValueError, match="unlucky"):
        wf.compute()
    assert left() == ["a.out", "b.out", "block", "scratch", "scratch"]
    wf.clean()
    assert (left(), wf.plan()["fragile"].rows_cached) == (["a.out", "block"], 1)
    write(tmp_path, b=14)
    node.update(salt=1)
    wf.compute()
    wf.clean()
    assert left() == ["a.out", "b.out"]


def test_other_workflows_and_other_data_keep_their_results_unless_told_otherwise(tmp_path):
    named, _ = chain(tmp_path, {"name": "other"}, factor=7, a=1, b=2)
    (tmp_path / "plate").mkdir()
    namesake, _ = chain(tmp_path / "plate", {"storage_path": tmp_path / "store"}, c=4)
    named.compute()
    namesake.compute()
    wf, _ = tuned(tmp_path)

    wf.clean()
    assert (stored(wf), is_cached(named), is_cached(namesake)) == ([7, 8, 14, 1000, 2000], True, True)
    wf.clean(keep_others=False)
    assert (stored(wf), is_cached(wf)) == ([1000, 2000], True)
    assert named.compute("read")["number"].tolist() == [7, 14]


def test_an_output_that_another_node_reads_by_its_path_stays(tmp_path):
    wf, scale = chain(tmp_path, a=1)
    with wf:
        Read()(path=scale.compute()["scaled"].iloc[0], name="pinned")
    scale.update(factor=5)
    wf.compute()

    wf.clean()

    assert (stored(wf), is_cached(wf)) == ([2, 5], True)


def test_nothing_that_the_store_did_not_write_is_touched(tmp_path):
    wf, _ = tuned(tmp_path, {"output_view": {"mode": "copy", "scope": "both"}})
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/a.md").write_text("mine")
    (tmp_path / "outside/a.txt").write_text("mine")
    folders = [wf.storage_path, *(path for path in wf.storage_path.rglob("*") if path.is_dir())]
    edited = min(wf.storage_path.glob("outputs/runs/*/nodes/scale/outputs/assets/a.txt"))
    edited.write_text("mine")
    for folder in folders:
        (folder / "notes.md").write_text("mine")
        if HAS_SYMLINKS:
            (folder / "abcdefabcdef").symlink_to(tmp_path / "outside")
        else:
            (folder / "abcdefabcdef").mkdir()
            (folder / "abcdefabcdef/a.md").write_text("mine")

    assert wf.clean(keep_others=False).runs == 2

    assert all((folder / "notes.md").exists() and (folder / "abcdefabcdef/a.md").exists() for folder in folders)
    assert sorted(os.listdir(tmp_path / "outside")) == ["a.md", "a.txt"]
    assert (edited.exists(), edited.with_name("b.txt").exists()) == (True, False)
    assert (stored(wf), is_cached(wf)) == ([1000, 2000], True)


@needs_symlinks
def test_a_store_that_is_reached_through_a_link_is_cleaned_alike(tmp_path):
    (tmp_path / "scratch").mkdir()
    (tmp_path / "store").symlink_to(tmp_path / "scratch")
    wf, _ = tuned(tmp_path, {"output_view": "symlink"})

    wf.clean()

    assert (stored(wf), is_cached(wf)) == ([1000, 2000], True)
    assert (wf.storage_path / "outputs/latest/scale/a.txt").read_text() == "1000"


STEPS = st.one_of(
    st.tuples(st.sampled_from("abc"), st.integers(1, 3)),
    st.tuples(st.just("factor"), st.integers(1, 3)),
    st.tuples(st.sampled_from(["scale", "read", "invalidate", "clean"]), st.just(0)),
)


@settings(max_examples=15)
@given(st.lists(STEPS, min_size=4, max_size=10))
def test_after_any_history_a_clean_up_leaves_the_plan_as_it_was(tmp_path_factory, steps):
    folder = tmp_path_factory.mktemp("history")
    wf, scale = chain(folder, a=1)
    numbers = {"a": 1}
    wf.compute()
    for action, number in [*steps, ("clean", 0)]:
        if action == "clean":
            before = {name: (entry.cached, entry.rows_cached or 0) for name, entry in wf.plan().items()}
            wf.clean(keep_runs=0, keep_others=False)
            assert {name: (entry.cached, entry.rows_cached or 0) for name, entry in wf.plan().items()} == before
        elif action == "invalidate":
            wf.invalidate(scale)
        elif action == "factor":
            scale.update(factor=number)
        elif number:
            write(folder, **{action: number})
            numbers[action] = number
        else:
            wf.compute(action)

    assert wf.compute("read")["number"].tolist() == [numbers[n] * scale.constants["factor"] for n in sorted(numbers)]


PAUSING = """
import sys
from pathlib import Path
from bioimageflow_nb import Workflow
from bioimageflow_nb.tools import Files
from tests.toys import Read, Scale

def pause(event):
    if (event.node_name, event.status, event.row_index) == ("scale", "row_complete", "c.txt"):
        print("paused", flush=True)
        input()

with Workflow(Path(sys.argv[1], "store"), name="elsewhere", on_progress=pause) as wf:
    scale = Scale()(path=Files()(path=Path(sys.argv[1], "data"), name="files")["path"], factor=10, name="scale")
    read = Read()(path=scale["scaled"], name="read")
if sys.argv[2] == "once":
    print(read.compute()["number"].tolist())
else:
    wf.on_progress = None
    print("looping", flush=True)
    for number in range(40):
        scale.update(factor=number % 3)
        assert read.compute()["number"].tolist() == [number % 3, number % 3 * 2]
"""


def elsewhere(tmp_path, how):
    command, root = [sys.executable, "-c", PAUSING, tmp_path, how], Path(__file__).parents[2]
    return subprocess.Popen(command, cwd=root, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_run_in_another_process_is_spared_for_as_long_as_it_lives(tmp_path, is_killed):
    wf, _ = tuned(tmp_path)
    write(tmp_path, c=3, d=4)
    with elsewhere(tmp_path, "once") as process:
        assert process.stdout.readline() == "paused\n"

        assert wf.clean(keep_others=False).running == ("elsewhere",)

        assert stored(wf) == [10, 20, 30, 1000, 2000]
        if is_killed:
            process.kill()
        else:
            assert process.communicate("\n")[0] == "[10, 20, 30, 40]\n"
    assert wf.clean(keep_others=False).running == ()
    assert stored(wf) == [1000, 2000]
    assert os.listdir(wf.storage_path / "cache/v1/leases") == []


def test_runs_and_clean_ups_may_race(tmp_path):
    wf, _ = tuned(tmp_path)
    freed = 0
    with elsewhere(tmp_path, "loop") as process:
        assert process.stdout.readline() == "looping\n"
        while process.poll() is None:
            freed += wf.clean(keep_others=False).rows
            time.sleep(0.03)

    assert (process.returncode, freed > 8, is_cached(wf)) == (0, True, True)


def test_a_run_waits_for_a_clean_up_and_a_second_clean_up_is_refused(tmp_path, caplog):
    wf, _ = tuned(tmp_path)
    started = threading.Event()
    wf.on_progress = lambda event: started.set()
    with Storage(wf.storage_path).leases.held("clean", "first"):
        run = wf.start()
        while "Waiting for the clean-up" not in caplog.text:
            assert not started.wait(0.01)
        with pytest.raises(RuntimeError, match="Another clean-up"):
            wf.clean()
        assert not started.is_set()

    run.result()


def test_a_lease_from_another_machine_is_believed_until_it_expires(tmp_path):
    with Workflow(tmp_path / "store") as wf:
        Files()(files=[__file__]).compute()
    lease = wf.storage_path / "cache/v1/leases/abc.run"
    lease.write_text(json.dumps({"name": "abc", "machine": "node7", "workflow": "far", "run_id": "", "recipes": {}}))

    assert wf.clean().running == ("far",)
    os.utime(lease, (0, 0))
    assert (wf.clean().running, lease.exists()) == ((), False)


def test_the_attempt_of_tasks_that_may_outlive_their_kernel_stays(tmp_path):
    wf, scale = tuned(tmp_path)
    scale.update(factor=5)
    storage, entry = Storage(wf.storage_path), wf.plan()["scale"]
    attempt = storage.pending_tasks(entry.logical_signature, "ab").keep(
        storage.new_attempt(entry.final_result_key, "0" * 12)
    )
    (tasks := Path(attempt).with_name("tasks")).mkdir(parents=True)

    wf.clean()
    assert tasks.exists()
    scale.update(factor=1000)
    wf.clean()
    assert not tasks.exists()


def test_the_digests_of_inputs_that_have_changed_or_gone_are_forgotten(tmp_path):
    wf, _ = chain(tmp_path, a=1, b=2, c=3)
    wf.compute()
    write(tmp_path, a=4)
    (tmp_path / "data/b.txt").unlink()
    wf.compute()

    wf.clean()

    journals = (wf.storage_path / "cache/v1/fingerprints").iterdir()
    assert sorted(re.findall(r"data[/\\]+(\w)\.txt", "".join(map(Path.read_text, journals)))) == ["a", "c"]
    assert is_cached(wf)
