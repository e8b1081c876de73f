import traceback

import pytest

from bioimageflow_nb import InputChangedError
from tests.toys import Read, Scale, Share, Split, calls_of, listed, table_tool, write

FACTOR = 1


def test_the_original_error_is_raised_with_node_row_and_file(tmp_path):
    _, files = listed(tmp_path, a=1, b="bad", c=3)

    with pytest.raises(
        ValueError, match=r"(?s)invalid literal.*In node 'Read_1', row 'b.txt', reading .*b\.txt"
    ) as info:
        Read()(path=files).compute()

    assert traceback.extract_tb(info.tb)[-1].name == "process_row"


def test_finished_rows_are_kept_and_no_record_is_published(tmp_path):
    wf, files = listed(tmp_path, a=1, b="bad", c=3)
    node = Read()(path=files)
    with pytest.raises(ValueError, match="bad"):
        node.compute()

    assert (wf.plan()[node.name].cached, wf.plan()[node.name].reason) == (False, "1 row done before")
    write(tmp_path, b=2)
    assert calls_of(node) == ["Read b", "Read c"]


@pytest.mark.parametrize("workers", [1, 3])
def test_continue_runs_the_other_rows_and_their_descendants(tmp_path, workers):
    wf, files = listed(tmp_path, {"max_workers": workers}, a=1, b="bad", c=3)
    node = Read()(path=Scale()(path=files)["scaled"])

    with pytest.warns(UserWarning, match="1 row failed.*wf.failures.*'b.txt' in node 'Scale_1'") as caught:
        table = node.compute(on_error="continue")

    assert table["number"].to_dict() == {"a.txt": 2, "c.txt": 6}
    assert caught[0].filename == __file__
    ((name, row, error, trace),) = wf.failures[["node", "row", "error", "traceback"]].to_numpy()
    assert (name, row, error.partition(":")[0], "process_row" in trace) == ("Scale_1", "b.txt", "ValueError", True)


def test_a_result_with_holes_is_never_served_as_complete(tmp_path):
    wf, files = listed(tmp_path, a=1, b="bad", c=3)
    node = table_tool(lambda df: df.assign(rows=len(df)))(Share()(number=Read()(path=files)))

    with pytest.warns(UserWarning, match="1 row failed"):
        tries = [calls_of(lambda: node.compute(on_error="continue")) for _ in range(2)]

    assert tries[1] == ["Read b"]
    assert [name for name, entry in wf.plan().items() if entry.cached] == ["files"]
    write(tmp_path, b=4)
    assert node.compute().to_dict("list") == {"share": [1 / 8, 4 / 8, 3 / 8], "rows": [3, 3, 3]}
    assert wf.failures.empty


def test_a_failing_branch_is_reported_rather_than_the_branch_that_it_stops(tmp_path):
    class Patient(Split):
        thread_safe = True

        def process_row(self, arguments, *, task):
            while not task.cancel_requested:
                pass

    wf, files = listed(tmp_path, a="bad")
    with wf:
        patient = Patient()(number=1)

    with pytest.raises(ValueError, match="invalid literal"):
        wf.compute(patient, Read()(path=files))


def test_a_row_whose_file_changes_while_it_runs_fails(tmp_path):
    class Racing(Read):
        def process_row(self, arguments):
            write(tmp_path, a=2)
            return super().process_row(arguments)

    wf, files = listed(tmp_path, a=1)

    with pytest.raises(InputChangedError, match=r"a\.txt changed while the workflow was running"):
        Racing()(path=files).compute()

    write(tmp_path, a=1)
    assert wf.plan()["Racing_1"].rows_cached == 0


def test_rows_that_ran_after_their_code_was_edited_are_not_kept(tmp_path, monkeypatch):
    class Multiply(Read):
        def process_row(self, arguments):
            return self.Outputs(number=super().process_row(arguments).number * FACTOR)

    def edit_for_the_second_row(event):
        if event.status == "row_complete":
            monkeypatch.setitem(globals(), "FACTOR", 10 if event.row == 0 else 1)

    wf, files = listed(tmp_path, {"on_progress": edit_for_the_second_row}, a=1, b=2, c=3)
    node = Multiply()(path=files)
    with pytest.warns(UserWarning, match="not stored, since its code changed while it ran"):
        node.compute()

    wf.on_progress = None
    assert node.compute()["number"].tolist() == [1, 2, 3]


@pytest.mark.parametrize("kind", [RuntimeError, StopIteration])
def test_an_error_in_a_callback_is_raised_and_keeps_its_row(tmp_path, kind):
    def broken(event):
        if event.status == "row_complete":
            raise kind("broken callback")

    wf, files = listed(tmp_path, {"on_progress": broken}, a=1, b=2)
    node = Read()(path=files)
    with pytest.raises(kind, match="broken callback"):
        node.compute()

    wf.on_progress = None
    assert calls_of(node) == ["Read b"]
