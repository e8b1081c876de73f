"""A temporary node's files go once they are used, and come back for whatever needs them."""

import os
import time
import uuid
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bioimageflow_nb import (
    IOModel,
    ProcessingTool,
    Template,
    Workflow,
    open_source,
    provenance,
    samples,
    tools,
    widgets,
)
from bioimageflow_nb.authoring import writing
from bioimageflow_nb.workflow.trial import Rows, Trial
from tests.abilities import needs_symlinks
from tests.faults.scenes import Offset
from tests.toys import CALLS, Read, Scale, Share, calls_of, listed, note, table_tool, write


def stored(wf, pattern="*.txt"):
    return list(wf.storage_path.rglob(pattern))


@pytest.fixture
def plate(tmp_path):
    wf, files = listed(tmp_path, a=1, b=2, c=3)
    scale = Scale()(path=files, name="scale").temporary()
    return wf, scale, Offset()(path=scale["scaled"], offset=0, name="read")


def most_files_during(wf, node):
    counts = []
    wf.on_progress = lambda event: counts.append(len(stored(wf)))
    node.compute()
    wf.on_progress = None
    return max(counts)


def test_a_file_lives_only_until_its_row_is_read_and_all_stays_cached(plate):
    wf, _, read = plate

    assert (most_files_during(wf, read), stored(wf)) == (1, [])
    assert all(entry.cached for entry in wf.plan().values())
    wf.clean(keep_runs=0)
    assert (calls_of(read), read.compute()["number"].tolist()) == ([], [2, 4, 6])


def test_a_changed_reader_gets_each_file_made_again_in_turn(plate):
    wf, _, read = plate
    read.compute()
    wf.clean(keep_runs=0)
    read.update(offset=1)
    CALLS.clear()

    assert (most_files_during(wf, read), stored(wf)) == (1, [])
    assert CALLS == ["Scale a", "Read a", "Scale b", "Read b", "Scale c", "Read c"]
    assert read.compute()["number"].tolist() == [3, 5, 7]


def test_one_more_file_costs_one_row(plate, tmp_path):
    wf, _, read = plate
    read.compute()
    write(tmp_path, d=4)

    assert (calls_of(read), stored(wf)) == (["Read d", "Scale d"], [])


@pytest.mark.parametrize(
    "options",
    [{}, {"execution": "sequential"}, {"max_workers": 3}, {"job_type": "subprocess", "max_workers": 1}],
    ids=str,
)
def test_a_temporary_node_may_need_another_and_have_several_readers(tmp_path, options):
    wf, files = listed(tmp_path, options, a=1, b=2, c=3)
    second = Scale()(path=Scale()(path=files).temporary()["scaled"], factor=5).temporary()
    readers = [Offset()(path=second["scaled"], offset=offset) for offset in (0, 100)]
    for offset in (0, 1):
        for reader in readers:
            reader.update(offset=reader.constants["offset"] + offset)

        one, other = (table["number"].tolist() for table in wf.compute(*readers).values())

        assert (one, other[0], stored(wf)) == ([10 + offset, 20 + offset, 30 + offset], 110 + offset, [])


def test_several_readers_wait_for_a_tool_that_makes_one_file_at_a_time(tmp_path):
    class Slow(Scale):
        def process_row(self, arguments):
            time.sleep(0.02)
            return super().process_row(arguments)

    class Eager(Offset):
        thread_safe = True

    _, files = listed(tmp_path, a=1, b=2, c=3)
    read = Eager()(path=Slow()(path=files).temporary()["scaled"], offset=0).run_on("local", max_workers=3)
    read.compute()

    assert read.update(offset=1).compute()["number"].tolist() == [3, 5, 7]


def test_a_moved_project_makes_its_files_again_in_its_own_store(tmp_path):
    def project(folder, offset):
        wf, files = listed(folder)
        Offset()(path=Scale()(path=files, name="scale").temporary()["scaled"], offset=offset, name="read")
        return wf

    (tmp_path / "before").mkdir()
    write(tmp_path / "before", a=1, b=2)
    project(tmp_path / "before", 0).compute()
    moved = (tmp_path / "before").rename(tmp_path / "after")

    assert calls_of(project(moved, 0)) == []
    assert project(moved, 1).compute("read")["number"].tolist() == [3, 5]
    assert not (tmp_path / "before").exists()


def test_a_table_that_is_returned_has_its_files_until_the_next_run(plate):
    wf, scale, read = plate
    read.compute()

    for node in (scale, tools.Collect()(scale, read)):
        assert [Path(path).read_text() for path in node.compute()["scaled"]] == ["2", "4", "6"]
        assert (calls_of(read), stored(wf)) == ([], [])


def test_a_step_has_its_files_when_it_is_looked_at(plate):
    wf, _, read = plate
    read.compute()

    texts = [Path(s.execute()["scaled"].iloc[0]).read_text() for s in wf.compute_steps(read) if s.node_name == "scale"]

    assert (texts, stored(wf)) == (["2"], [])


@pytest.mark.parametrize("volatile", [False, True])
def test_table_tools_and_the_nodes_behind_them_get_the_files(plate, volatile):
    wf, scale, read = plate
    read.compute()
    kept = tools.FilterRows()(tools.Collect()(scale, read), column_name="number", min=4)
    texts = table_tool(lambda df: df["scaled"].map(lambda path: Path(path).read_text()).to_frame(), volatile=volatile)

    assert calls_of(Read()(path=kept["scaled"])) == ["Read b", "Read c", "Scale b", "Scale c"]
    assert (texts(kept).compute()["scaled"].tolist(), stored(wf)) == (["4", "6"], [])


def test_a_file_that_a_node_passes_on_is_there_for_the_next_even_once_it_is_kept_for_good(plate):
    class Pass(ProcessingTool):
        Inputs = Read.Inputs

        class Outputs(IOModel):
            same: Path

        def process_row(self, arguments):
            return self.Outputs(same=arguments.path)

    wf, scale, _ = plate
    read = Offset()(path=Pass()(path=scale["scaled"])["same"], offset=0)
    assert (calls_of(read).count("Scale a"), stored(wf)) == (1, [])
    assert read.update(offset=1).compute()["number"].tolist() == [3, 5, 7]

    scale.temporary(False)

    assert read.update(offset=2).compute()["number"].tolist() == [4, 6, 8]


def test_a_file_that_all_rows_share_is_made_once(tmp_path):
    class Add(Read):
        class Inputs(IOModel):
            path: Path
            other: Path

    class Total(Scale):
        class Inputs(IOModel):
            paths: list[Path]

        class Outputs(IOModel):
            total: Path = Template("total.txt")

        def process_row(self, arguments):
            note("Total")
            arguments.total.write_text("0")
            return self.Outputs()

    wf, files = listed(tmp_path, a=1, b=2, c=3)
    total = Total()(paths=tools.GroupRows()(files)["path"]).temporary()

    assert calls_of(Add()(path=files["path"], other=total["total"])) == ["Read a", "Read b", "Read c", "Total"]
    assert stored(wf) == []


def test_a_tool_that_gives_another_file_is_refused_with_advice(tmp_path):
    class Random(Scale):
        def process_row(self, arguments):
            arguments.scaled.write_text(str(uuid.uuid4().int))
            return self.Outputs()

    _, files = listed(tmp_path, a=1)
    read = Offset()(path=Random()(path=files, name="random").temporary()["scaled"], offset=0)
    read.compute()

    with pytest.raises(RuntimeError, match=r"'random' gave other files for row 'a.txt'.*wf.invalidate\('random'\)"):
        read.update(offset=1).compute()


@pytest.mark.parametrize("is_link", [pytest.param(True, marks=needs_symlinks), False])
def test_an_output_that_would_go_with_a_temporary_folder_is_refused(tmp_path, is_link):
    class Pack(Scale):
        def process_row(self, arguments):
            arguments.scaled.mkdir()
            (arguments.scaled / "piece.txt").write_text("1")
            return self.Outputs()

    class Unpack(Scale):
        def process_row(self, arguments):
            if is_link:
                arguments.scaled.symlink_to(arguments.path)
            return self.Outputs(scaled=arguments.scaled if is_link else arguments.path / "piece.txt")

    _, files = listed(tmp_path, a=1)

    with pytest.raises(ValueError, match=r"'scaled' of Unpack is a link to a temporary file, or a part.*a copy"):
        Unpack()(path=Pack()(path=files).temporary()["scaled"]).compute()


def test_a_finished_node_that_is_made_temporary_runs_once_and_its_files_can_be_cleaned(plate):
    wf, scale, read = plate
    scale.temporary(False)
    read.compute()
    scale.temporary()

    assert wf.plan()["scale"].reason == "now temporary"
    assert calls_of(read) == ["Scale a", "Scale b", "Scale c"]
    wf.clean()
    assert (stored(wf), calls_of(read)) == ([], [])


def test_temporary_files_are_not_exported(plate):
    wf, scale, read = plate
    wf.output_view = "copy"
    wf.compute(read, Scale()(path=scale["scaled"], name="kept"))

    assert {path.parent.name for path in (wf.storage_path / "outputs").rglob("*.txt")} == {"kept"}


def test_what_has_no_files_of_single_rows_cannot_be_temporary(plate):
    class Whole(Share):
        class Outputs(IOModel):
            file: Path

    _, scale, read = plate
    for node in (read, scale.upstream[0]):
        with pytest.raises(TypeError, match="no step that writes files row by row"):
            node.temporary()
    with pytest.raises(TypeError, match="all its rows at once"):
        Whole()(number=read).temporary()


def main_job(tmp_path, store, is_temporary):
    with Workflow(tmp_path / store) as wf:
        raw = tools.Files()(path=tmp_path / "images")
        smooth = tools.GaussianSmooth()(image=raw["path"], sigma=2, name="smooth").temporary(is_temporary)
        mask = tools.Threshold()(image=smooth["image"], name="mask")
        tools.MeasureObjects()(labels=tools.LabelObjects()(mask=mask["mask"])["labels"], name="cells")
    return wf


@pytest.mark.parametrize("in_blocks", [False, True])
def test_the_main_job_gives_the_same_tables_before_and_after_a_change_of_threshold(tmp_path, monkeypatch, in_blocks):
    if in_blocks:
        monkeypatch.setattr(writing, "SMALL_VOXELS", 1000)
    samples.write_nuclei(tmp_path, 2)
    kept, lean = main_job(tmp_path, "kept", False), main_job(tmp_path, "lean", True)
    for method in ("otsu", "li"):
        for wf in (kept, lean):
            wf.nodes["mask"].update(method=method)

        pd.testing.assert_frame_equal(lean.compute("cells"), kept.compute("cells"))

        assert not any(map(os.path.exists, lean.peek("smooth")["image"]))


def test_reports_sizes_and_provenance_do_without_the_images(tmp_path):
    samples.write_nuclei(tmp_path, 2)
    wf = main_job(tmp_path, "lean", True)
    wf.compute("cells")

    report = wf.report(tmp_path / "report.html").read_text("utf-8")
    assert ("are temporary" in report, 'class="warning"' in report) == (True, False)
    assert wf.storage_usage().loc["smooth", "bytes"] < (tmp_path / "images/nuclei_1.tif").stat().st_size / 2
    assert "GaussianSmooth" in str(provenance(wf.peek("mask")["mask"].iloc[0]))
    assert not any(map(os.path.exists, wf.peek("smooth")["image"]))


def test_viewers_and_trials_get_just_the_image_that_they_show(tmp_path):
    samples.write_nuclei(tmp_path, 3)
    kept, wf = main_job(tmp_path, "kept", False), main_job(tmp_path, "lean", True)
    expected = kept.compute("smooth")["image"]
    wf.compute("cells")
    paths, runs = wf.peek("smooth")["image"], len(stored(wf, "run.json"))

    widgets.ImageView(wf.nodes["smooth"]["image"]).close()
    assert list(map(os.path.exists, paths)) == [True, False, False]
    np.testing.assert_array_equal(open_source(paths.iloc[0]), open_source(expected.iloc[0]))

    assert len(Trial(Rows(wf.nodes["mask"]), paths.index[2]).run(method="li").table) == 1
    assert list(map(os.path.exists, paths)) == [True, False, True]

    table = widgets.TableView(wf.nodes["smooth"])
    assert all(row["thumbnail"] for row in table._pages.shown["rows"])
    table.close()
    assert len(stored(wf, "run.json")) == runs
