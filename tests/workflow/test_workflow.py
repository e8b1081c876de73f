from pathlib import Path

import pytest

from bioimageflow_nb import DisabledNodeError, Workflow, parent_index
from bioimageflow_nb.tools import Concat, CrossJoin, FilterRows
from tests.toys import Read, Scale, Split, calls_of, listed, table_tool, write


@pytest.fixture
def wf(tmp_path):
    wf, files = listed(tmp_path, a=1, b=2)
    Split()(number=Read()(path=Scale()(path=files, name="scale")["scaled"], name="read"), name="split")
    Read()(path=files, name="aside")
    return wf


def names(paths):
    return [Path(path).stem for path in paths]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"name": "a/b"}, "must not be empty or hold a '/'"),
        ({"engine": "quick"}, "engine must be 'auto' or 'direct'.*; got 'quick'"),
        ({"execution": "fast"}, "execution must be 'parallel' or 'sequential'"),
        ({"fingerprint": "time"}, "fingerprint must be 'content' or 'path'"),
        ({"max_workers": 0}, "max_workers must be a whole number of at least 1; got 0"),
    ],
)
def test_a_wrong_setting_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        Workflow(**options)


def test_a_wrong_error_policy_is_refused(wf):
    with pytest.raises(ValueError, match="on_error must be 'raise' or 'continue'; got 'skip'"):
        wf.compute(on_error="skip")


def test_only_what_the_target_needs_runs(wf):
    assert calls_of(wf.nodes["aside"]) == ["Read a", "Read b"]


def test_several_targets_give_a_dict_by_name(wf):
    tables = wf.compute("aside", wf.nodes["read"])

    assert {name: table["number"].tolist() for name, table in tables.items()} == {"aside": [1, 2], "read": [2, 4]}


def test_with_no_target_everything_runs(wf):
    assert wf.compute().shape == (0, 0)
    assert all(entry.cached for entry in wf.plan().values())


@pytest.mark.parametrize("method", ["compute", "disable", "enable", "invalidate", "peek", "trace"])
def test_an_unknown_name_gets_a_suggestion(wf, method):
    with pytest.raises(KeyError, match=r"no node 'scael'. Did you mean: scale"):
        getattr(wf, method)("scael")


def test_a_node_outside_any_workflow_uses_the_default_store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    assert len(Split()(number=2).compute()) == 2
    assert (tmp_path / "bif_data/cache/v1").is_dir()


def test_a_target_behind_a_disabled_node_names_it(wf):
    wf.disable("scale")

    with pytest.raises(DisabledNodeError, match=r"'split' needs 'scale', which is disabled. Call wf.enable\('scale'\)"):
        wf.compute("split")


def test_skipped_targets_are_left_out_with_what_only_they_need(wf):
    wf.nodes["read"].enabled = False

    assert calls_of(lambda: wf.compute("split", "aside")) == ["Read a", "Read b"]
    assert list(wf.compute("split", "aside")) == ["aside"]


def test_enabling_again_finds_the_cache(wf):
    wf.compute()
    wf.disable("scale", wf.nodes["aside"])
    wf.enable("scale", "aside")

    assert calls_of(wf) == []


def test_peek_gives_the_rows_that_are_up_to_date_and_runs_nothing(tmp_path, wf):
    wf.compute()
    write(tmp_path, a=7, c=3)

    assert calls_of(lambda: wf.peek("read")) == []
    assert wf.peek("read")["number"].to_dict() == {"b.txt": 4}


def test_peek_at_a_table_that_was_never_made_gives_none(wf):
    assert wf.peek(table_tool(lambda df: df)(wf.nodes["read"])) is None


def test_trace_gives_the_files_behind_each_row(wf):
    traced = wf.trace("split")

    assert traced.index.equals(wf.compute("split").index)
    assert list(traced.columns) == ["source", "files.path", "scale.scaled"]
    assert names(traced["source"]) == list("aabbbb")
    assert [Path(path).read_text() for path in traced["scale.scaled"]] == list("224444")


@pytest.mark.parametrize(
    ("build", "sources"),
    [
        (lambda split: FilterRows()(split, column_name="piece", min=1), "abbb"),
        (lambda split: table_tool(lambda df: df.groupby(parent_index).sum())(split), "ab"),
        (lambda split: table_tool(lambda df: df[::-1].rename(index=parent_index))(split), "bbbbaa"),
        (lambda split: table_tool(lambda df: df[1:3], volatile=True)(split), "ab"),
        (lambda split: Concat()(split, split.workflow.nodes["aside"]), "aabbbbab"),
    ],
    ids=["filter", "summary", "renumbered", "volatile", "concat"],
)
def test_trace_follows_rows_through_table_tools(wf, build, sources):
    assert names(wf.trace(build(wf.nodes["split"]))["source"]) == list(sources)


def test_trace_does_not_guess_a_rows_partner_from_its_label(wf):
    traced = wf.trace(CrossJoin()(wf.nodes["aside"], wf.nodes["scale"]))

    assert (names(traced["source"]), "scale.scaled" in traced) == (list("aabb"), False)


def test_trace_knows_no_source_for_new_rows(wf):
    assert wf.trace(table_tool(lambda df: df.describe())(wf.nodes["split"]))["source"].isna().all()
