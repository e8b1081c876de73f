import json
from pathlib import Path

import pytest

from bioimageflow_nb import IndexAlignmentError, IOModel, ProcessingTool, Template
from tests.toys import Pair, Share, Split, calls_of, generated, note


class Inverse(Share):
    independent_rows = True

    def process_batch(self, arguments_list):
        note(f"Inverse {[each.number for each in arguments_list]}")
        return [self.Outputs(share=1 / each.number) for each in arguments_list]


class Report(ProcessingTool):
    run_empty_batch = True

    class Inputs(IOModel):
        piece: int
        image: int = -1

    class Outputs(IOModel):
        seen: str
        one: int = 1

    def process_batch(self, arguments_list):
        return [self.Outputs(seen=f"{each.piece} in {each.image}") for each in arguments_list]


def test_a_batch_is_cached_whole(tmp_path):
    _, column = generated(tmp_path, [1, 3])
    node = Share()(number=column)
    assert [calls_of(node), calls_of(node)] == [["Share 2"], []]

    column.node.update(values=[1, 3, 4])
    assert node.compute()["share"].tolist() == [1 / 8, 3 / 8, 4 / 8]
    column.node.update(values=[1])
    assert node.compute()["share"].tolist() == [1]


def test_independent_rows_are_cached_one_by_one(tmp_path):
    _, column = generated(tmp_path, [1, 2])
    node = Inverse()(number=column)
    node.compute()

    column.node.update(values=[4, 1, 2, 5])

    assert calls_of(node) == ["Inverse [4, 5]"]
    assert node.compute()["share"].tolist() == [0.25, 1, 0.5, 0.2]


def test_one_bad_independent_row_fails_alone(tmp_path):
    wf, column = generated(tmp_path, [1, 0, 2])

    with pytest.warns(UserWarning, match="1 row failed"):
        table = Inverse()(number=column).compute(on_error="continue")

    assert (table["share"].to_dict(), wf.failures["row"].tolist()) == ({"0": 1, "2": 0.5}, ["1"])


def test_a_batch_may_give_each_row_any_number_of_outputs(tmp_path):
    class Repeat(Share):
        def process_batch(self, arguments_list, *, context):
            assert (context.batch_dir, context.row_dir) == (context.work_dir / "batch", None)
            return [[self.Outputs(share=0)] * each.number for each in arguments_list]

    assert Repeat()(number=generated(tmp_path, [2, 0, 1])[1]).compute().index.tolist() == ["0::0", "0::1", "2"]


def test_a_batch_must_answer_every_row(tmp_path):
    class Short(Share):
        def process_batch(self, arguments_list):
            return [self.Outputs(share=0)]

    with pytest.raises(TypeError, match=r"(?s)one entry for each of its 2 rows; got 1.*a batch of 2 rows"):
        Short()(number=generated(tmp_path, [1, 2])[1]).compute()


@pytest.fixture
def no_pieces(tmp_path):
    _, column = generated(tmp_path, [3, 2])
    return column, Split()(number=column, extra=-5)["piece"]


def test_an_empty_batch_is_not_called(no_pieces):
    node = Share()(number=no_pieces[1])

    assert calls_of(node) == ["Split 2", "Split 3"]
    assert node.compute().dtypes.to_dict() == {"share": "float64"}


def test_on_request_an_empty_batch_gets_one_row_which_belongs_to_no_other(no_pieces):
    images, pieces = no_pieces
    node = Report()(piece=pieces, image=images)

    assert node.compute()["seen"].tolist() == ["None in -1"]
    with pytest.raises(IndexAlignmentError, match="unrelated tables"):
        Pair()(left=images, right=node["one"]).compute()


def test_with_an_anchor_an_empty_batch_gets_a_row_for_each_of_its_rows(no_pieces):
    class Anchored(Report):
        empty_batch_anchor_inputs = ("image",)

    images, pieces = no_pieces
    node = Anchored()(piece=pieces, image=images)

    assert node.compute()["seen"].tolist() == ["None in 3", "None in 2"]
    assert Pair()(left=images, right=node["one"]).compute()["pair"].tolist() == ["3-1", "2-1"]


def test_rows_that_failed_are_not_taken_for_an_empty_batch(tmp_path):
    node = Report()(piece=Split()(number=generated(tmp_path, ["bad"])[1]))

    with pytest.warns(UserWarning, match="1 row failed"):
        assert node.compute(on_error="continue").empty


def test_a_row_with_no_output_leaves_its_file_and_its_scalars_in_the_manifest(tmp_path):
    class Detect(ProcessingTool):
        zero_row_scalar_outputs = {"spot_count": 0}  # noqa: RUF012
        Inputs = Split.Inputs

        class Outputs(IOModel):
            labels: Path = Template("blank.txt")

        def process_row(self, arguments):
            arguments.labels.touch()
            return []

    wf, column = generated(tmp_path, [1])
    assert Detect()(number=column).compute().empty

    (path,) = tmp_path.rglob(f"{wf.plan()['Detect_1'].selected_record_id}/manifest.json")
    manifest = json.loads(path.read_text())
    assert manifest["facts"]["scalar_outputs"] == {"0": {"spot_count": 0}}
    assert [Path(asset[0]).name for asset in manifest["assets"]] == ["blank.txt"]
