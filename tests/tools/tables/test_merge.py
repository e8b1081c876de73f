import warnings

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bioimageflow_nb import Arguments, IndexAlignmentError
from bioimageflow_nb.tools import (
    Collect,
    ColumnRegex,
    Concat,
    CrossJoin,
    Files,
    FilterRows,
    Generate,
    InnerJoin,
    JoinOnColumn,
    SelectColumns,
)

KEYS = st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 1)), max_size=5)


def records(frame):
    return sorted(map(str, frame.astype({"x": float, "y": float, "n": float}).to_dict("records")))


def frame(keys, name):
    columns = {"k": pd.array([k for k, _ in keys], "str"), "n": pd.array([n for _, n in keys], "int64")}
    return pd.DataFrame(columns | {name: range(len(keys)), "shared": name}).rename(index=f"{name}{{}}".format)


@settings(max_examples=60)
@given(KEYS, KEYS, st.sampled_from(["inner", "left", "right", "outer"]))
def test_join_equals_pandas(left, right, how):
    left, right, suffixes = frame(left, "x"), frame(right, "y"), ("_left", "_right")

    with warnings.catch_warnings(action="ignore"):
        joined = JoinOnColumn().merge_dataframes(
            [left, right], Arguments(join_column=["k", "n"], how=how, all_pairs=True, suffixes=suffixes)
        )

    assert records(joined) == records(left.merge(right, how, ["k", "n"], suffixes=suffixes))
    assert joined.index.is_unique


@settings(max_examples=20)
@given(KEYS, KEYS)
def test_cross_join_equals_pandas(left, right):
    left, right, suffixes = frame(left, "x"), frame(right, "y"), ("_left", "_right")

    crossed = CrossJoin().merge_dataframes([left, right], Arguments(suffixes=suffixes))

    pd.testing.assert_frame_equal(crossed.reset_index(drop=True), left.merge(right, "cross", suffixes=suffixes))


def test_cross_join_of_three_names_its_columns_beforehand(wf):
    node = CrossJoin()(*(Generate()(column_name="v", values=[number, 9]) for number in range(3)))

    crossed = node.compute()

    assert list(node.get_output_schema()) == crossed.columns.tolist() == ["v_left", "v_right", "v"]
    assert crossed.index.tolist() == [f"{row}::{number}" for row in range(2) for number in range(4)]


def test_join_keeps_or_splits_labels_and_stays_aligned(wf, table):
    images = table(["a", "b"], key=[1, 2], size=[10, 20])
    joined = JoinOnColumn()(
        SelectColumns()(images, columns="key"), table(key=[2, 1, 2], v=list("xyz")), join_column="key"
    )

    collected = Collect()(images, joined).compute()

    assert collected[["size", "v"]].to_dict("split") == {
        "index": ["a", "b::0", "b::1"],
        "columns": ["size", "v"],
        "data": [[10, "y"], [20, "x"], [20, "z"]],
    }


def test_wells_match_however_they_are_written(wf, table):
    images, plate = table(well=["A01", "A02", "A10"]), table(well=["a10", "A2", "r01c01"], drug=list("zyx"))

    assert JoinOnColumn()(images, plate, join_column="well").compute()["drug"].tolist() == list("xyz")


def test_keys_without_a_partner_are_reported_on_every_run(wf, table):
    joined = JoinOnColumn()(table(k=["a", "b", None]), table(k=["a", "c", None]), join_column="k")

    for _ in range(2):
        with pytest.warns(UserWarning, match="no partner") as caught:
            assert joined.compute()["k"].tolist() == ["a"]
        assert [str(each.message).split(": ")[-1] for each in caught] == ["'b', None.", "'c', None."]


def test_outer_join_rounds_no_whole_number_and_traces_both_sides(wf, folder, table):
    images = folder("a.tif", "b.tif")
    ids = table(stem=["a", "c"], id=[2**60 + 1, 2**60 + 3])
    node = JoinOnColumn()(ids, SelectColumns()(Files()(path=images), columns="stem"), join_column="stem", how="outer")

    with warnings.catch_warnings(action="ignore"):
        joined = node.compute()

    assert joined["id"].tolist() == [2**60 + 1, 2**60 + 3, pd.NA]
    assert wf.trace(node)["source"].iloc[-1] == str(images / "b.tif")


def test_keys_of_different_types_are_refused(wf, table):
    assert len(JoinOnColumn()(table(k=[1, 2]), table(k=[1.0, 2.0]), join_column="k").compute()) == 2
    with pytest.raises(TypeError, match="such as 1 and '1'"):
        JoinOnColumn()(table(k=[1]), table(k=["1"]), join_column="k").compute()


def test_inner_join_keeps_common_rows_and_differing_columns(wf, table):
    source = table(["a", "b", "c"], n=[1, 2, 3], text=["x1", "y2", "z3"])
    rewritten = ColumnRegex()(FilterRows()(source, column_name="n", min=2), column_name="text", regex=r"(?P<text>\d)")

    joined = InnerJoin()(source, rewritten).compute()

    assert joined.to_dict("list") == {"n": [2, 3], "text": ["y2", "z3"], "text_1": ["2", "3"]}


def test_equal_labels_from_unrelated_tables_are_refused(wf, table):
    one, other = table(x=[1, 2]), table(y=[3, 4])

    for tables in [(one, other), (CrossJoin()(one, other), other), (Concat()(one, other), one)]:
        with pytest.raises(IndexAlignmentError, match="unrelated"):
            InnerJoin()(*tables).compute()


def test_concat_prefixes_labels_and_traces_them(wf, folder, table):
    images = folder("one/a.tif", "two/a.tif")
    stems = [SelectColumns()(Files()(path=images / name), columns="stem") for name in ("one", "two")]
    node = Concat()(*stems, table(stem=["b"], id=[2**60 + 1]))

    stacked = node.compute()

    assert stacked.index.tolist() == ["0/a.tif", "1/a.tif", "2/0"]
    assert stacked["id"].tolist() == [pd.NA, pd.NA, 2**60 + 1]
    assert wf.trace(node)["source"].tolist()[:2] == [str(images / "one/a.tif"), str(images / "two/a.tif")]


@pytest.mark.parametrize("values", [[1, 2], [0.5, 1], ["001", "1E5"], [(1, 2), None], [True, False], []])
def test_generate_keeps_its_values(wf, values):
    assert Generate()(column_name="v", values=values).compute()["v"].tolist() == values


def test_numbers_are_not_stacked_on_text(wf, table):
    with pytest.raises(TypeError, match="'dose' holds numbers in one table and text in another"):
        Concat()(table(dose=[1, 2]), table(dose=["1", "control"])).compute()
    assert len(Concat()(table(note=[0.5, 1.0]), table(note=[None, None])).compute()) == 4


@pytest.mark.parametrize(
    ("other", "message"), [({"unit": ["µm"]}, "1 is in px and table 2 is in µm"), ({"centroid_z": [1]}, "2 is in 3D")]
)
def test_stacked_tables_have_one_unit(wf, table, other, message):
    flat = {"area": [4], "centroid_y": [1], "unit": ["px"]}

    with pytest.raises(ValueError, match=message):
        Concat()(table(**flat), table(**flat | other)).compute()
    assert Concat()(table(**flat), table(**flat)).compute()["area"].tolist() == [4, 4]
    assert len(Concat()(table(dose=[1], unit=["nM"]), table(dose=[1], unit=["µM"])).compute()) == 2


def test_a_join_that_forgets_the_plate_is_refused(table):
    wells = {"plate": [1, 2], "well": ["A01", "A01"]}
    left, right = table(**wells), table(**wells, drug=["x", "y"])

    assert JoinOnColumn()(left, right, join_column="well", all_pairs=True).compute()["drug"].tolist() == list("xyxy")
    with pytest.raises(ValueError, match=r"several rows with the same 'well': 'A01'.*all_pairs=True"):
        JoinOnColumn()(left, right, join_column="well").compute()
