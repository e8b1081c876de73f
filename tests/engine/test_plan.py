import pytest

from bioimageflow_nb import NodePlanStatus
from bioimageflow_nb.tools import Files, FilterRows
from tests.toys import Pair, Read, Scale, Split, calls_of, listed, write


@pytest.fixture
def wf(tmp_path):
    wf, files = listed(tmp_path, a=1, b=2, c=3)
    Read()(path=Scale()(path=files, name="scale")["scaled"], name="read")
    return wf


def outline(wf):
    return {name: (entry.reason, entry.rows_cached, entry.rows_total) for name, entry in wf.plan().items()}


def test_a_plan_calls_no_tool_and_writes_nothing(tmp_path, wf):
    assert calls_of(wf.plan) == []
    assert not (tmp_path / "store").exists()


def test_before_the_first_run_every_row_is_to_do(wf):
    plan = wf.plan()

    assert [entry.status for entry in plan.values()] == ["unexecuted", "pending_upstream", "pending_upstream"]
    assert (plan["read"].final_result_key, plan["read"].pending_upstreams) == (None, ("scale",))
    assert set(outline(wf).values()) == {("never run", 0, 3)}


def test_after_a_run_everything_is_cached(wf):
    wf.compute()

    assert all(entry.cached and entry.selected_record_id for entry in wf.plan().values())
    assert set(outline(wf).values()) == {(None, 3, 3)}


def test_a_changed_parameter_is_named_with_both_values(wf):
    wf.compute()
    wf.nodes["scale"].update(factor=3)

    assert wf.plan()["scale"].status is NodePlanStatus.PRIOR_SELECTION_MISS
    assert outline(wf) == {"files": (None, 3, 3), "scale": ("factor: 2 → 3", 0, 3), "read": ("after scale", None, 3)}


def test_the_key_that_is_foretold_is_the_one_that_is_used(wf):
    wf.compute("files")
    foretold = wf.plan()["scale"].final_result_key

    wf.compute()

    assert wf.plan()["scale"].final_result_key == foretold is not None


def test_new_changed_and_removed_files_are_counted(tmp_path, wf):
    wf.compute()
    write(tmp_path, a=5, d=1, e=1)
    (tmp_path / "data/c.txt").unlink()

    assert outline(wf) == {
        "files": ("2 new files; 1 removed file", 2, 4),
        "scale": ("2 new files; 1 changed file (a.txt); 1 removed file", 1, 4),
        "read": ("after scale", 1, 4),
    }


def test_a_rebound_input_is_named(wf):
    wf.compute()
    wf.nodes["read"].update(path=wf.nodes["files"]["path"])

    assert wf.plan()["read"].reason.startswith("path: scale['scaled'] → files['path']")


def test_rows_are_unknown_behind_a_split_that_has_yet_to_run(wf):
    Pair()(left=Split()(number=wf.nodes["read"])["piece"], right=1)

    assert outline(wf)["Pair_1"] == ("never run", 0, None)


def test_a_plan_looks_past_a_quick_table_tool(wf):
    wf.compute()
    Split()(number=FilterRows()(wf.nodes["read"], column_name="number", min=4))

    assert outline(wf)["Split_1"] == ("never run", 0, 2)


def test_what_will_fail_is_a_reason_and_no_error(tmp_path, wf):
    with wf:
        Files()(path=tmp_path / "absent", name="absent")

    assert wf.plan()["absent"].reason.startswith("will fail: There is no folder")


def test_skipped_nodes_have_no_keys(wf):
    wf.compute()
    wf.disable("scale")

    skipped = [(entry.reason, entry.final_result_key) for entry in wf.plan().values() if entry.skipped]

    assert skipped == [("disabled", None), ("scale is disabled", None)]


def test_a_plan_prints_as_a_table(wf):
    wf.compute()
    with wf:
        Split()(number=1, name="<b>")

    assert repr(wf.plan()).splitlines()[2].split() == ["scale", "cached", "3", "0"]
    assert "&lt;b&gt;" in wf.plan()._repr_html_()
