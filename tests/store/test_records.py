import json
import os
import shutil
import stat
import time
from pathlib import Path

import pandas as pd
import pytest

from bioimageflow_nb import CacheCorruptionError, Workflow
from bioimageflow_nb.core.disk.busy_files import remove_file
from bioimageflow_nb.samples import remove_folder
from tests.toys import Read, Scale, calls_of, generated, listed, row_tool, write

EVERY_CALL = ["Read a", "Read b", "Scale a", "Scale b"]


def build(tmp_path, store="store"):
    wf, files = listed(tmp_path, {"storage_path": tmp_path / store})
    Read()(path=Scale()(path=files, name="scale")["scaled"], name="read")
    return wf


@pytest.fixture
def wf(tmp_path):
    write(tmp_path, a=10, b=20)
    wf = build(tmp_path)
    wf.compute()
    return wf


def stored(wf, name):
    """A file among those of the node `scale`."""
    key = wf.plan()["scale"].final_result_key
    cache = wf.storage_path / "cache/v1"
    (path,) = [*cache.glob(f"results/*/{key}/**/{name}"), *cache.glob(f"attempts/{key[:8]}*/**/{name}")]
    return path


def rewrite(path, content):
    path.chmod(0o644)
    path.write_text(content)


def test_a_record_is_plain_parquet_and_versioned_json(wf):
    pointer = json.loads(stored(wf, "current.json").read_text())

    assert (pointer["version"], pointer["record_id"]) == (2, stored(wf, "manifest.json").parent.name)
    assert len(pd.read_parquet(stored(wf, "dataframe.parquet"))["scaled"]) == 2


def test_outputs_are_read_only(wf):
    assert stat.filemode(stored(wf, "a.txt").stat().st_mode).count("w") == 0


def test_going_back_to_earlier_parameters_hits(wf):
    wf.nodes["scale"].update(factor=3).compute()
    wf.nodes["scale"].update(factor=2)

    assert calls_of(wf) == []


def test_a_renamed_node_and_other_workers_reuse_the_rows(tmp_path, wf):
    _, files = listed(tmp_path, {"max_workers": 3, "execution": "sequential", "name": "other"})

    assert calls_of(Read()(path=Scale()(path=files)["scaled"])) == []


@pytest.mark.parametrize(
    ("name", "damage", "message", "reruns"),
    [
        ("a.txt", remove_file, "is missing", ["Scale a"]),
        ("a.txt", lambda path: rewrite(path, "2"), "has 1 bytes instead of 2", ["Scale a"]),
        ("a.txt", lambda path: rewrite(path, "99"), "has been edited", ["Scale a"]),
        ("current.json", lambda path: rewrite(path, "{"), "does not name a record", []),
        (
            "current.json",
            lambda path: rewrite(path, path.read_text().replace('d": "', 'd": "../')),
            "does not name",
            [],
        ),
        ("manifest.json", lambda path: rewrite(path, "[]"), "is not what was written", []),
        ("manifest.json", lambda path: remove_folder(path.parent), "is missing", []),
        ("dataframe.parquet", lambda path: rewrite(path, "PAR1"), "is not what was written", []),
    ],
)
def test_damage_names_its_file_and_invalidate_mends_only_what_was_lost(wf, name, damage, message, reruns):
    damage(stored(wf, name))

    for action in (wf.compute, wf.plan):
        with pytest.raises(CacheCorruptionError, match=rf"{name} {message}.*wf.invalidate\('scale'\)"):
            action()

    assert {each.node_name: each.status for each in wf.invalidate("scale")}["scale"] == "corrupt_removed"
    assert calls_of(wf) == reruns
    assert wf.compute("read")["number"].tolist() == [20, 40]


def test_a_lost_output_is_not_taken_from_the_row_cache(tmp_path, wf):
    remove_file(stored(wf, "a.txt"))
    write(tmp_path, c=30)

    assert calls_of(wf) == ["Read c", "Scale a", "Scale c"]


@pytest.mark.parametrize("replacement", [None, "2"])
def test_a_folder_output_is_noticed_to_lose_or_change_a_file_but_may_get_new_times(tmp_path, replacement):
    class Chunked(Scale):
        def process_row(self, arguments):
            arguments.scaled.mkdir()
            (arguments.scaled / "chunk").write_text("1")
            return self.Outputs(scaled=arguments.scaled)

    node = Chunked()(path=listed(tmp_path, a=1)[1])
    chunk = Path(node.compute()["scaled"].item(), "chunk")
    os.utime(chunk, (1, 1))  # As in a copy of the store.
    assert node.compute()["scaled"].item() == str(chunk.parent)

    remove_file(chunk)  # zarr replaces a chunk, so that being read-only does not protect it.
    if replacement:
        chunk.write_text(replacement)
        os.utime(chunk, (2, 2))

    with pytest.raises(CacheCorruptionError, match="has lost or changed some of its files"):
        node.compute()


def test_a_torn_journal_costs_only_its_last_row(tmp_path, wf):
    for journal in (wf.storage_path / "cache/v1/rows").rglob("*.journal"):
        journal.write_bytes(journal.read_bytes()[:-5])
    write(tmp_path, c=30)

    assert calls_of(wf) == ["Read b", "Read c", "Scale b", "Scale c"]
    write(tmp_path, d=40)
    assert calls_of(wf) == ["Read d", "Scale d"]


@pytest.mark.parametrize(("cascade", "reruns"), [(True, EVERY_CALL), (False, ["Scale a", "Scale b"])])
def test_invalidate_runs_a_node_again_and_deletes_no_output(wf, cascade, reruns):
    entry, output = wf.plan()["scale"], stored(wf, "a.txt")

    removed = {each.node_name: each for each in wf.invalidate([wf.nodes["scale"]], cascade=cascade)}

    assert sorted(removed) == ["read", "scale"][not cascade :]
    assert tuple(vars(removed["scale"]).values())[1:] == (entry.final_result_key, entry.selected_record_id, "removed")
    assert (wf.plan()["scale"].reason, calls_of(wf), output.exists()) == ("invalidated", reruns, True)


def test_invalidate_reaches_the_results_of_earlier_parameters(wf):
    wf.nodes["scale"].update(factor=3).compute()

    wf.invalidate("scale")

    wf.nodes["scale"].update(factor=2)
    assert calls_of(wf) == EVERY_CALL


@pytest.mark.parametrize(
    "transfer", [shutil.move, lambda *paths: shutil.copytree(*paths, copy_function=shutil.copyfile)]
)
def test_a_moved_or_copied_store_hits_by_record_and_by_row_and_uses_its_own_files(tmp_path, wf, transfer):
    transfer(tmp_path / "store", tmp_path / "elsewhere")
    moved = build(tmp_path, "elsewhere")

    assert all(entry.cached for entry in moved.plan().values())
    write(tmp_path, c=30)
    assert calls_of(moved) == ["Read c", "Scale c"]
    assert all(Path(path).is_relative_to(tmp_path / "elsewhere") for path in moved.compute("scale")["scaled"])


def test_a_store_that_was_deleted_is_made_again(wf):
    remove_folder(wf.storage_path)

    assert calls_of(wf) == EVERY_CALL


def test_the_first_published_record_wins_and_is_handed_downstream(tmp_path):
    def build_clock():
        tool = row_tool(lambda tool, *_: tool.Outputs(result=time.time_ns()))
        return tool(value=generated(tmp_path, [1])[1])

    def overtake(event):
        if (event.node_name, event.status) == ("Custom_1", "started"):
            first.extend(build_clock().compute()["result"])

    slow, first = build_clock(), []
    slow.workflow.on_progress = overtake

    assert slow.compute()["result"].tolist() == first
    assert len(list(tmp_path.rglob("conflicts/*.json"))) == 1


def test_views_point_at_the_records_and_decide_no_hit(wf):
    views = wf.storage_path / "views"
    run = json.loads((views / "runs/latest-success.bioimageflow-link.json").read_text())["target"]
    links = [
        views / "latest/scale.bioimageflow-link.json",
        views / f"runs/{run}/nodes/scale/record.bioimageflow-link.json",
    ]

    targets = {(link.parent / json.loads(link.read_text())["target"]).resolve() for link in links}

    assert targets == {stored(wf, "manifest.json").parent}
    remove_folder(views)
    assert calls_of(wf) == []


def test_a_failed_run_is_noted_and_is_not_the_latest_success(tmp_path, wf):
    runs = wf.storage_path / "views/runs"
    latest = (runs / "latest-success.bioimageflow-link.json").read_text()
    write(tmp_path, a="bad")

    with pytest.raises(ValueError, match="bad"):
        wf.compute()

    assert [json.loads(run.read_text())["status"] for run in sorted(runs.glob("*/run.json"))] == ["succeeded", "failed"]
    assert (runs / "latest-success.bioimageflow-link.json").read_text() == latest


def test_a_store_of_a_newer_format_is_refused(wf):
    rewrite(wf.storage_path / "bioimageflow-store.json", '{"version": 3}')

    with pytest.raises(ValueError, match="has format 3, from a newer bioimageflow-nb"):
        wf.compute()


def test_a_file_is_no_store(tmp_path):
    (tmp_path / "file").touch()

    with pytest.raises(NotADirectoryError, match=r"is a file. Give a folder"):
        Workflow(tmp_path / "file").compute()
