import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import xxhash

from bioimageflow_nb import IOModel, ProcessingTool, Template, provenance
from bioimageflow_nb.tools import Collect, SaveTable
from tests.abilities import VIEW_MODES
from tests.toys import Read, Scale, Share, Split, listed, table_tool, write


class Note(ProcessingTool):
    class Inputs(IOModel):
        value: float
        silent: bool = False

    class Outputs(IOModel):
        note: Path = Template("{row_index}.txt")

    def process_row(self, arguments):
        arguments.note.write_text(str(np.sqrt(arguments.value)))
        return [] if arguments.silent else self.Outputs(note=arguments.note)


@pytest.fixture
def chain(tmp_path):
    wf, files = listed(tmp_path, a=1, b=2, c=3)
    first = Scale()(path=files["path"], factor=5, name="first")
    return wf, files, first, Scale()(path=first["scaled"], factor=7, name="second")


def inputs_of(path, *store):
    return sorted(Path(each).stem for each in provenance(path, *store).files)


def test_a_stored_file_leads_to_its_own_input_and_to_every_step(tmp_path, chain):
    found = provenance(chain[3].compute()["scaled"]["b.txt"])

    assert found.files == {str(tmp_path / "data/b.txt"): xxhash.xxh3_128_hexdigest(b"2")}
    assert [(name, step.parameters.get("factor")) for name, step in found.steps.items()] == [
        ("files", None),
        ("first", 5),
        ("second", 7),
    ]
    assert found.steps["second"].versions["numpy"] == np.__version__
    assert "* arguments.factor" in found.steps["second"].source["Scale.process_row"]
    assert "second = Scale(path=first['scaled'], factor=7)" in repr(found)
    assert json.loads(json.dumps(found.to_dict()))["steps"]["first"]["tool"] == "Scale"


@pytest.mark.parametrize("mode", VIEW_MODES)
def test_an_export_answers_for_the_run_that_it_came_from_in_a_moved_store(tmp_path, chain, mode):
    wf, _, first, _ = chain
    wf.compute()
    exported = wf.export_outputs(mode=mode)[-1].relative_to(wf.storage_path)
    first.update(factor=6)
    wf.compute()
    wf.clean()

    found = provenance(wf.storage_path.rename(tmp_path / "moved") / exported)

    assert (list(found.steps)[-1], found.steps["first"].parameters) == ("second", {"factor": 5})
    assert list(found.files) == [str(tmp_path / "data/c.txt")]


def test_a_copy_elsewhere_is_known_by_its_content_until_it_is_edited(tmp_path, chain):
    copy = Path(shutil.copyfile(chain[3].compute()["scaled"]["b.txt"], tmp_path / "figure 3.txt"))

    assert inputs_of(copy, tmp_path / "store") == ["b"]
    with pytest.raises(ValueError, match="pass that as storage_path="):
        provenance(copy)
    copy.write_text("71")
    with pytest.raises(ValueError, match="No finished result"):
        provenance(copy, tmp_path / "store")


def test_a_copy_that_equals_several_outputs_is_not_guessed_at(tmp_path, chain):
    write(tmp_path, d=3)
    copy = shutil.copyfile(chain[3].compute()["scaled"]["c.txt"], tmp_path / "copy.txt")

    with pytest.raises(ValueError, match="equals 2 stored outputs"):
        provenance(copy, tmp_path / "store")


def test_a_reused_file_is_still_answered_for_once_its_first_record_is_cleaned_away(tmp_path, chain):
    wf, _, _, second = chain
    path = second.compute()["scaled"]["a.txt"]
    write(tmp_path, d=4)
    wf.compute()
    assert wf.clean().runs == 1

    assert inputs_of(path) == ["a"]


@pytest.mark.parametrize("silent", [False, True])
def test_split_rows_and_rows_with_no_output_lead_to_one_input(chain, silent):
    wf, files, _, _ = chain
    pieces = Split()(number=Read()(path=files["path"])["number"])
    Note()(value=pieces["piece"], silent=silent, name="note").compute()

    assert [inputs_of(path) for path in wf.export_outputs()] == [["a"], ["b"], ["b"], ["c"], ["c"], ["c"]]


def test_a_step_that_may_mix_rows_depends_on_all_of_them(chain):
    _, files, first, _ = chain
    numbers = Read()(path=files["path"])
    by_batch = Note()(value=Share()(number=numbers["number"])["share"])
    by_table = Note()(value=table_tool(lambda table: table / table.sum())(numbers)["number"])
    handed_on = Scale()(path=Collect()(first, numbers)["scaled"])

    assert inputs_of(by_batch.compute()["note"]["a.txt"]) == ["a", "b", "c"]
    assert inputs_of(by_table.compute()["note"]["a.txt"]) == ["a", "b", "c"]
    assert inputs_of(handed_on.compute()["scaled"]["a.txt"]) == ["a"]


def test_a_saved_table_is_answered_for_by_the_run_that_wrote_it_last(tmp_path, chain):
    wf, _, first, _ = chain
    saved = SaveTable()(Read()(path=first["scaled"]), path=tmp_path / "table.csv")
    for factor in (5, 6, 5):
        first.update(factor=factor)
        saved.compute()

    found = provenance(tmp_path / "table.csv", wf.storage_path)

    assert (found.steps["first"].parameters, len(found.files)) == ({"factor": 5}, 3)
    os.utime(tmp_path / "table.csv", (0, (tmp_path / "table.csv").stat().st_mtime + 60))
    with pytest.raises(ValueError, match="It was edited"):
        provenance(tmp_path / "table.csv", wf.storage_path)
