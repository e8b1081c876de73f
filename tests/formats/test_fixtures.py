"""What each released version wrote must open here. See fixtures.py for how it was made."""

import datetime
import json
import runpy
import zipfile
from pathlib import Path

import numpy as np
import pytest

from bioimageflow_nb import Storage, Workflow, blocks, open_source, provenance
from bioimageflow_nb.execution.tasks.folder import versions
from bioimageflow_nb.store.files import FORMAT_VERSION
from tests.formats.fixtures import IMAGE, OBJECTS, WRITTEN, date_the_image

NOTES = ["1 µm", "4 µm", "9 µm"]


@pytest.fixture(params=sorted(WRITTEN.glob("[0-9]*")), ids=lambda folder: folder.name)
def written(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("store.zip", "objects.zip", "run.zip"):
        with zipfile.ZipFile(request.param / name) as archive:
            archive.extractall()
    return request.param


def edit(file, **changes):
    Path(file).write_text(json.dumps(json.loads(Path(file).read_bytes()) | changes))


def stored_note():
    return next(Path("store").rglob("square_2.txt"))


def test_the_saved_workflow_runs_on_the_old_store(written):
    wf = Workflow.load(written / "workflow.json")
    tables = wf.compute("square", "report")

    assert [Path(path).read_text(encoding="utf-8") for path in tables["square"]["note"]] == NOTES
    assert tables["report"][["total", "plate"]].to_numpy().tolist() == [[15, "a"], [15, "b"]]
    assert not wf.nodes["unused"].enabled
    wf.clean()
    assert wf.plan()["report"].cached


def test_the_store_says_what_made_a_file_and_has_its_table(written):
    step = provenance(stored_note()).steps["square"]
    table = Storage("store").records.load("square", step.result_key, step.record_id).table.to_frame()

    assert (step.tool, step.parameters) == ("Square", {"days": {2: datetime.date(2001, 2, 3)}})
    assert "number * number" in step.source["describe"]
    assert [Path(path).read_text(encoding="utf-8") for path in table["note"]] == NOTES
    assert table["day"].dropna().to_dict() == {"0::1": datetime.date(2001, 2, 3)}


def test_tables_of_many_objects_open_whole_before_and_after_this_version_adds_to_the_store(written):
    storage = Storage("objects")
    old = {node: storage.views.latest(node) for node in ("collected", "means")}
    (image,) = Path("objects").rglob("image_1500.txt")
    labels = [label for count in (3000, 2, 1500) for label in range(1, count + 1)]

    def check(tables):
        assert tables["collected"]["label"].tolist() == labels
        assert tables["collected"]["area"].tolist() == [label / 2 for label in labels]
        assert [Path(path).read_text() for path in tables["collected"]["image"].unique()] == ["3000", "2", "1500"]
        assert tables["means"]["area_mean"].tolist() == [750.25, 0.75, 375.25]

    def check_old():
        check({node: storage.records.load(node, *place).table.to_frame() for node, place in old.items()})
        assert provenance(image).steps["images"].tool == "Acquire"

    check_old()
    Path("study.py").write_text(OBJECTS, encoding="utf-8")
    wf = runpy.run_path("study.py", run_name="__main__")["wf"]
    check_old()
    assert json.loads(Path("objects/bioimageflow-store.json").read_bytes()) == {"version": FORMAT_VERSION}
    wf.clean(keep_runs=1)
    assert wf.plan()["collected"].cached
    check(wf.compute("collected", "means"))


def test_the_old_runs_files_are_exported(written):
    paths = Workflow("store", name="squares").export_outputs(mode="copy")

    assert sorted(path.read_text(encoding="utf-8") for path in paths if path.suffix == ".txt") == NOTES


def test_results_that_were_stored_with_nothing_observed_are_not_served(written):
    wf, old = Workflow.load(written / "workflow.json"), stored_note().absolute()

    assert (wf.plan()["count"].rows_cached, wf.plan()["count"].reason) == (0, "stored by an earlier bioimageflow-nb")
    assert wf.compute("square")["note"].iloc[1] != str(old)
    assert old.read_text(encoding="utf-8") == NOTES[1]


def test_the_run_is_finished_from_its_journal_by_any_later_release(written, monkeypatch):
    image = open_source("image.zarr", mode="r+")
    assert np.array_equal(image, IMAGE)
    image[:2] = 0  # Only the journal still knows these blocks.
    date_the_image()
    # Other software is refused, since a run may hold pickled code. This one holds none.
    others = {name: version for name, version in versions().items() if name != "bioimageflow-nb"}
    for file in ("run/call.json", "run/stage-1/round-1/plan.json"):
        edit(file, versions=json.loads(Path(file).read_bytes())["versions"] | others)
    monkeypatch.setitem(versions(), "bioimageflow-nb", "99.0")

    assert blocks.reattach("run") == 7.5


@pytest.mark.parametrize("action", ["compute", "plan", "clean", "storage_usage", "export_outputs"])
def test_a_newer_store_is_refused_and_left_alone(written, action):
    edit("store/bioimageflow-store.json", version=1000)
    before = sorted(Path("store").rglob("*"))

    with pytest.raises(ValueError, match="newer"):
        getattr(Workflow.load(written / "workflow.json"), action)()
    with pytest.raises(ValueError, match="newer"):
        provenance(stored_note())
    assert sorted(Path("store").rglob("*")) == before


def test_a_newer_run_is_refused_and_left_alone(written):
    edit("run/call.json", format=1000)

    with pytest.raises(ValueError, match="newer"):
        blocks.reattach("run")
    assert Path("run/call.pkl").exists()


@pytest.mark.parametrize("opening", [Workflow.load, Workflow.inspect])
def test_a_newer_workflow_is_refused(written, opening):
    Path("flow.json").write_bytes((written / "workflow.json").read_bytes())
    edit("flow.json", archive_version=1000, a_later_key=1)

    with pytest.raises(ValueError, match="newer"):
        opening("flow.json")
