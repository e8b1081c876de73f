import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bioimageflow_nb import IndexAlignmentError, parent_index
from bioimageflow_nb.graph.alignment import align
from bioimageflow_nb.tools import Collect, FilterRows, Generate
from tests.toys import Pair, Split, generated, table_tool


@pytest.fixture
def images(tmp_path):
    return generated(tmp_path, [2, 0, 1, 3])[1]


@pytest.fixture
def pieces(images):
    return Split()(number=images)


def pairs(left, right):
    return Pair()(left=left, right=right).compute()["pair"].to_dict()


def test_a_coarse_column_repeats_for_each_split_row(images, pieces):
    assert pairs(images, pieces["piece"]) == {
        "0::0": "2-0",
        "0::1": "2-1",
        "2": "1-0",
        "3::0": "3-0",
        "3::1": "3-1",
        "3::2": "3-2",
    }


def test_splits_nest(images, pieces):
    finer = Split()(number=pieces["piece"])

    assert pairs(images, finer["piece"]) == {"0::1": "2-0", "3::1": "3-0", "3::2::0": "3-0", "3::2::1": "3-1"}
    assert pairs(pieces["piece"], finer["piece"]) == {"0::1": "1-0", "3::1": "1-0", "3::2::0": "2-0", "3::2::1": "2-1"}


def test_after_filters_the_rows_that_all_inputs_have_are_used(images, pieces):
    few = FilterRows()(images.node, column_name="value", max=2)
    later = FilterRows()(pieces, column_name="piece", min=1)

    assert pairs(few["value"], later["piece"]) == {"0::1": "2-1"}


def test_a_sorted_table_is_paired_by_label_and_not_by_position(images):
    descending = table_tool(lambda df: df.sort_values("value", ascending=False))(images.node)

    assert sorted(pairs(images, descending["value"]).values()) == ["0-0", "1-1", "2-2", "3-3"]


def test_a_summary_under_the_parents_labels_lines_up_with_both_levels(images, pieces):
    sums = table_tool(lambda df: df.groupby(parent_index).sum())(pieces)

    assert pairs(images, sums["piece"]) == {"0": "2-1", "2": "1-0", "3": "3-3"}
    assert list(pairs(pieces["piece"], sums["piece"]).values()) == ["0-1", "1-1", "0-0", "0-3", "1-3", "2-3"]


def test_a_table_tool_that_repeats_labels_splits_its_rows(images):
    twice = table_tool(lambda df: pd.concat([df[:1], df[:1] + 10]))(images.node)

    assert pairs(images, twice["value"]) == {"0::0": "2-2", "0::1": "2-12"}


@pytest.mark.parametrize("join", [lambda a, b: Pair()(left=a, right=b), lambda a, b: Collect()(a.node, b.node)])
def test_equal_labels_of_unrelated_sources_do_not_line_up(images, join):
    with images.node.workflow:
        other = Generate()(column_name="other", values=[5, 6, 7, 8])["other"]

    with pytest.raises(IndexAlignmentError, match=r"unrelated tables.*JoinOnColumn or CrossJoin"):
        join(images, other).compute()


@pytest.mark.parametrize(
    "renumber",
    [
        lambda df: df[::-1].reset_index(drop=True),
        lambda df: df.set_index("value", drop=False),
        lambda df: df.assign(key=df["value"].astype(str)).groupby("key").sum(),
    ],
)
def test_new_labels_that_look_like_the_old_ones_do_not_line_up(images, renumber):
    with pytest.raises(IndexAlignmentError, match="unrelated tables"):
        pairs(images, table_tool(renumber)(images.node)["value"])


def test_rows_that_are_renumbered_within_their_parent_do_not_line_up_with_their_old_numbers(images, pieces):
    reversed_within = table_tool(lambda df: df[::-1].rename(index=parent_index))(pieces)["piece"]

    assert list(pairs(images, reversed_within).values()) == ["3-2", "3-1", "3-0", "1-0", "2-1", "2-0"]
    with pytest.raises(IndexAlignmentError, match="split the same rows in different ways"):
        pairs(pieces["piece"], reversed_within)


@pytest.mark.parametrize("extra", [1, -1])
def test_siblings_that_split_a_row_differently_do_not_line_up(images, pieces, extra):
    with pytest.raises(IndexAlignmentError, match=r"Split_.' have split the same rows in different ways"):
        pairs(pieces["piece"], Split()(number=images, extra=extra)["piece"])


def test_siblings_that_split_alike_line_up(images, pieces):
    assert list(pairs(pieces["piece"], Split()(number=images)["piece"]).values())[-2:] == ["1-1", "2-2"]


def test_the_default_merge_keeps_a_clashing_column_under_a_suffix(images, pieces):
    shifted = table_tool(lambda df: df + 10)(images.node)

    merged = table_tool(lambda df: df)(images.node, pieces, shifted).compute()

    assert merged.loc["3::2"].to_dict() == {"value": 3, "piece": 2, "value_1": 13}


@given(st.lists(st.lists(st.integers(0, 3), max_size=3), max_size=4), st.data())
def test_every_row_meets_its_own_ancestors(tree, data):
    def children(label, count):
        return [label] if count == 1 else [f"{label}::{number}" for number in range(count)]

    families = [
        (str(root), middle, leaf)
        for root, counts in enumerate(tree)
        for middle, count in zip(children(str(root), len(counts)), counts, strict=True)
        for leaf in children(middle, count)
    ]
    levels = [list(dict.fromkeys(family[level] for family in families)) for level in range(3)]
    kept = [data.draw(st.permutations(level))[data.draw(st.integers(0, 2)) :] for level in levels]

    labels, positions = align(kept)

    met = [
        tuple(index[position] for index, position in zip(kept, row, strict=True))
        for row in zip(*positions, strict=True)
    ]
    assert sorted(met) == sorted(family for family in families if all(map(list.__contains__, kept, family)))
    assert labels == [family[2] for family in met]


def test_the_one_row_of_constants_goes_with_every_row_and_several_with_none(images):
    with images.node.workflow:
        one, several = Split()(number=1), Split()(number=4)

    assert pairs(one["piece"], images) == {"0": "0-2", "1": "0-0", "2": "0-1", "3": "0-3"}
    with pytest.raises(IndexAlignmentError, match="unrelated tables"):
        pairs(images, several["piece"])
