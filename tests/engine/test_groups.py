"""Many rows to one, and back."""

import random
from pathlib import Path

import numpy as np
import pytest
import tifffile

from bioimageflow_nb import BindingError, Image, IndexAlignmentError, Workflow, provenance, tool
from bioimageflow_nb.tools import (
    Aggregate,
    Collect,
    ColumnRegex,
    CrossJoin,
    Files,
    FilterRows,
    Generate,
    GroupRows,
    JoinOnColumn,
    ReadTable,
    SelectColumns,
)
from bioimageflow_nb.workflow.trial import Rows, Trial
from tests.toys import Read, Scale, Split, calls_of, note

NUMBERS = {"p1_a_t10": 1, "p1_a_t2": 2, "p1_b_t1": 3, "p2_a_t1": 10, "p2_b_t1": 30}
REGEX = r"(?P<plate>p\d+)_(?P<site>\w)_(?P<time>t\d+)"


@tool
def total(paths: list[Path]) -> int:
    note(f"total {' '.join(path.stem for path in paths)}")
    return sum(int(path.read_text()) for path in paths)


@tool
def share(path: Path, whole: int) -> str:
    note(f"share {path.stem}")
    return f"{path.read_text()}/{whole}"


@pytest.fixture
def wf(tmp_path):
    with Workflow(tmp_path / "store") as workflow:
        yield workflow


@pytest.fixture
def write(tmp_path):
    (tmp_path / "data").mkdir()
    return lambda **numbers: [(tmp_path / "data" / name).write_text(str(each)) for name, each in numbers.items()]


@pytest.fixture
def sites(wf, write, tmp_path):
    write(**NUMBERS)
    return ColumnRegex()(Files()(path=tmp_path / "data", name="files"), column_name="stem", regex=REGEX, name="sites")


@pytest.fixture
def plates(sites):
    return GroupRows()(sites, by="plate", name="plates")


@pytest.fixture
def totals(plates):
    return total(plates["path"], name="totals")


@pytest.fixture
def shares(sites, totals):
    return share(sites["path"], totals["total"], name="shares")


SHARES = ["2/6", "1/6", "3/6", "10/40", "30/40"]


def test_other_columns_become_lists_in_order(sites):
    table = GroupRows()(sites, by="plate", order="time").compute()

    assert table["plate"].to_dict() == {"p1": "p1", "p2": "p2"}
    assert table["time"].tolist() == [["t1", "t2", "t10"], ["t1", "t1"]]
    assert table["site"].tolist() == [["b", "a", "a"], ["a", "b"]]
    assert GroupRows()(sites, by=["plate", "site"]).compute().index.tolist() == ["p1/a", "p1/b", "p2/a", "p2/b"]


def test_each_row_gets_the_result_of_its_group(shares):
    assert shares.compute()["share"].tolist() == SHARES


def test_a_changed_file_reruns_only_its_own_group(wf, write, shares):
    shares.compute()
    write(p2_a_t1=20)

    plan = wf.plan()

    assert [(plan[name].rows_total, plan[name].rows_cached) for name in ("totals", "shares")] == [(2, 1), (5, 3)]
    assert calls_of(shares) == ["share p2_a_t1", "share p2_b_t1", "total p2_a_t1 p2_b_t1"]
    write(p3_a_t1=7)
    assert calls_of(shares) == ["share p3_a_t1", "total p3_a_t1"]


def test_a_result_of_some_rows_goes_to_every_row_of_any_table(sites):
    model = total(GroupRows()(FilterRows()(sites, column_name="plate", values=["p2"]))["path"])
    others = Generate()(column_name="n", values=[1, 2, 3])

    assert share(sites["path"], model["total"]).compute()["share"].tolist() == [
        "2/40",
        "1/40",
        "3/40",
        "10/40",
        "30/40",
    ]
    assert Collect()(model, others).compute().to_dict("list") == {"total": [40] * 3, "n": [1, 2, 3]}


def test_a_row_that_was_not_grouped_is_an_error_whose_advice_works(sites):
    controls = GroupRows()(FilterRows()(sites, column_name="site", values=["b"]), by="plate")
    totals = total(controls["path"])

    with pytest.raises(IndexAlignmentError, match=r"'p1_a_t2', 'p1_a_t10', 'p2_a_t1', which .* JoinOnColumn"):
        share(sites["path"], totals["total"]).compute()

    by_plate = SelectColumns()(Collect()(controls, totals), columns=["plate", "total"])
    joined = JoinOnColumn()(sites, by_plate, join_column="plate")
    assert share(joined["path"], joined["total"]).compute()["share"].tolist() == ["2/3", "1/3", "3/3", "10/30", "30/30"]


def test_rows_whose_group_was_filtered_out_are_named_each_time(sites, totals):
    large = FilterRows()(totals, column_name="total", min=10)

    for node in 2 * [share(sites["path"], large["total"]), Collect()(sites, large)]:
        with pytest.warns(UserWarning, match="no row for the group of 'p1_a_t2', 'p1_a_t10', 'p1_b_t1'"):
            assert node.compute().index.tolist() == ["p2_a_t1", "p2_b_t1"]


def test_split_rows_and_groups_of_groups_line_up(sites):
    wells = GroupRows()(sites, by=["plate", "site"])
    sums = total(wells["path"])
    plates = SelectColumns()(GroupRows()(wells, sums, by="plate"), columns="total", rename={"total": "sums"})
    pieces = Split()(number=Read()(path=sites["path"])["number"])

    table = Collect()(plates, sums, pieces).compute()

    assert len(table) == sum(NUMBERS.values())
    assert table.loc["p2_b_t1::29"].tolist() == [[10, 30], 30, 29]
    assert table.loc["p1_a_t10"].tolist() == [[3, 3], 3, 0]


def test_an_image_is_in_the_group_that_has_all_of_its_objects(sites):
    pieces = Split()(number=Read()(path=sites["path"])["number"])
    of_image, of_size = (GroupRows()(sites, pieces, by=by) for by in ("stem", "piece"))

    table = Collect()(sites, SelectColumns()(of_image, columns="piece")).compute()

    assert table["piece"].to_dict() == {name: list(range(count)) for name, count in NUMBERS.items()}
    with pytest.raises(IndexAlignmentError, match=r"for 'p1_a_t2', 'p1_b_t1', .* in no one group"):
        Collect()(sites, of_size).compute()


def test_a_row_that_changes_group_is_noticed_though_no_value_of_the_groups_changes(wf, write, tmp_path):
    @tool
    def first(paths: list[Path]) -> int:
        return int(paths[0].read_text())

    write(a=1, b=2, c=3)
    files, groups = Files()(path=tmp_path / "data"), tmp_path / "groups.csv"
    groups.write_text("stem,batch\na,x\nb,y\nc,x\n")
    batches = GroupRows()(JoinOnColumn()(files, ReadTable()(path=groups), join_column="stem"), by="batch")
    node = share(files["path"], SelectColumns()(first(batches["path"]))["first"])
    assert node.compute()["share"].tolist() == ["1/1", "2/2", "3/1"]

    groups.write_text("stem,batch\na,x\nb,y\nc,y\n")

    assert node.compute()["share"].tolist() == ["1/1", "2/2", "3/2"]


@pytest.mark.parametrize(("by", "whole"), [("plate", ["2/12", "1/12", "3/12"]), (None, [])])
def test_a_group_with_a_failed_member_waits(wf, write, sites, by, whole):
    write(p2_b_t1="bad")
    groups = GroupRows()(Collect()(sites, Scale()(path=sites["path"])), by=by)
    node = share(sites["path"], total(groups["scaled"])["total"])

    with pytest.warns(UserWarning, match="failed") as caught:
        assert wf.compute(node, on_error="continue")["share"].tolist() == whole

    assert any("These groups wait" in str(each.message) for each in caught)
    assert not wf.plan()[groups.name].cached
    write(p2_b_t1=30)
    totalled = [call for call in calls_of(node) if call.startswith("total")]
    assert totalled == ["total p2_a_t1 p2_b_t1" if by else "total p1_a_t2 p1_a_t10 p1_b_t1 p2_a_t1 p2_b_t1"]


def test_every_group_waits_where_the_failed_row_could_be_in_any(wf, write, sites):
    write(p2_b_t1="bad")
    groups = GroupRows()(sites, Read()(path=sites["path"]), by="number")

    with pytest.warns(UserWarning, match="failed"):
        assert wf.compute(total(groups["path"]), on_error="continue").empty


def test_a_plan_makes_no_group_of_the_rows_that_are_done(wf, write, sites):
    node = total(GroupRows()(sites, Scale()(path=sites["path"]), by="plate")["scaled"])
    node.compute()
    write(p2_c_t1=1)

    assert (wf.plan()[node.name].cached, wf.plan()[node.name].rows_cached) == (False, None)
    assert calls_of(node) == ["Scale p2_c_t1", "total p2_a_t1 p2_b_t1 p2_c_t1"]


def test_what_cannot_line_up_is_refused(sites, plates, totals):
    sweep = CrossJoin()(totals, Generate()(column_name="n", values=[1, 2]))
    unnamed = ColumnRegex()(sites, column_name="stem", regex="(?P<batch>p1)")

    with pytest.raises(IndexAlignmentError, match="several rows of one group"):
        share(sites["path"], sweep["total"]).compute()
    with pytest.raises(IndexAlignmentError, match="cannot count rows by the groups of 'plates'"):
        Aggregate()(sites, plates).compute()
    with pytest.raises(ValueError, match="no value in 'batch' has no group: 'p2_a_t1'"):
        GroupRows()(unnamed, by="batch").compute()
    with pytest.raises(BindingError, match="holds a list for each group"):
        Read()(path=plates["path"])
    with pytest.raises(BindingError, match="Gather the rows with GroupRows"):
        total(sites["path"])


def test_trace_follows_groups_both_ways(wf, sites, plates, shares, tmp_path):
    @tool
    def copied(paths: list[Path]) -> Path:
        return paths[-1]

    last = copied(plates["path"], name="last")
    both = Collect()(sites, last)
    wf.compute(shares, both)
    paths = [str(tmp_path / "data" / name) for name in ("p2_a_t1", "p2_b_t1")]

    assert wf.trace(last).loc["p2", "source"] == paths
    assert wf.trace(shares).loc["p2_a_t1", "source"] == paths[0]
    assert wf.trace(both).loc["p2_a_t1", "last.copied"] == paths[1]


def test_provenance_names_the_files_of_the_group_and_no_others(sites, totals):
    node = Scale()(path=sites["path"], factor=totals["total"])

    made = provenance(node.compute().loc["p2_a_t1", "scaled"])

    assert sorted(Path(path).name for path in made.files) == ["p2_a_t1", "p2_b_t1"]


def test_a_saved_workflow_has_its_groups(wf, shares, tmp_path):
    wf.output("share", shares["share"])
    wf.export(tmp_path / "saved.json")

    assert Workflow.load(tmp_path / "saved.json").compute()["share"].tolist() == SHARES


def test_a_nested_workflow_publishes_a_group_s_column_beside_the_rows(wf, totals, shares):
    wf.output("total", totals["total"])
    wf.output("share", shares["share"])

    assert wf.compute().to_dict("list") == {"total": [6, 6, 6, 40, 40], "share": SHARES}


@pytest.mark.parametrize("is_stored", [False, True])
def test_a_trial_takes_the_result_of_the_row_s_whole_group(wf, tmp_path, is_stored):
    @tool
    def level(paths: list[Path]) -> float:
        return np.mean([tifffile.imread(path) for path in paths])

    @tool
    def lowered(image: Image, level: float, gain: int = 1) -> float:
        return gain * (image.max() - level)

    for name, value in {"p1_a_t1": 4, "p2_a_t1": 8, "p2_b_t1": 24}.items():
        tifffile.imwrite(tmp_path / f"{name}.tif", np.diag([value] * 4).astype("uint8"), photometric="minisblack")
    sites = ColumnRegex()(Files()(path=tmp_path, pattern="*.tif"), column_name="stem", regex=REGEX)
    levels = level(GroupRows()(sites, by="plate")["path"])
    node = lowered(sites["path"], levels["level"])
    if is_stored:
        levels.compute()
    rows = Rows(node)

    trial = Trial(rows, "p2_a_t1.tif", {"Y": (0, 2), "X": (0, 2)})

    assert rows.labels == ["p1_a_t1.tif", "p2_a_t1.tif", "p2_b_t1.tif"]
    assert trial.run(gain=3).table["lowered"].to_dict() == {"p2_a_t1.tif": 3 * (8 - 4)}
    for whole, mean in [(None, 4), (False, 8)]:
        tried = Trial(Rows(levels), "p2", {"Y": (0, 2), "X": (0, 2)}, whole=whole).run()
        assert tried.table["level"].to_dict() == {"p2": mean}
    trial.close()


@pytest.mark.parametrize("seed", range(3))
def test_groups_equal_those_of_pandas(wf, seed):
    @tool
    def summed(values: list[int]) -> int:
        return sum(values)

    @tool
    def remainder(value: int) -> int:
        return value % 7

    rows = Generate()(column_name="value", values=random.Random(seed).choices(range(1000), k=200))
    keys = remainder(rows["value"])

    table = Collect()(rows, keys, summed(GroupRows()(rows, keys, by="remainder")["value"])).compute()

    assert table["summed"].tolist() == table.groupby("remainder")["value"].transform("sum").tolist()
