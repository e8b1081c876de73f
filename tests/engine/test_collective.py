from pathlib import Path

import pytest

from bioimageflow_nb import IndexAlignmentError, IOModel, ProcessingTool, RowConsumption, Template, Workflow
from bioimageflow_nb.graph.errors import TemplateError
from bioimageflow_nb.tools import Collect, Files
from tests.toys import Read, calls_of, note


class Count(ProcessingTool):
    class Inputs(IOModel):
        number: int

    class Outputs(IOModel):
        piece: int

    def process_row(self, arguments):
        return [self.Outputs(piece=piece) for piece in range(1, arguments.number + 1)]


class Total(ProcessingTool):
    """Writes the sum of each file's pieces, and that of all."""

    row_consumption = RowConsumption.COLLECTIVE
    collective_reference_inputs = ("source",)

    class Inputs(IOModel):
        piece: int
        source: Path | None = None
        start: int = 0

    class Outputs(IOModel):
        own: Path = Template("{source.stem}_sum.txt")
        whole: Path = Template("sum.txt")

    def process_batch(self, arguments_list, *, context=None):
        note(f"Total of {len(arguments_list)}")
        common = context.batch_arguments
        common.whole.write_text(str(sum((each.piece for each in arguments_list), common.start)))
        files = [each.arguments["own"] for each in context.reference_rows] or [common.own]
        for file in files:
            file.write_text(str(sum(each.piece for each in arguments_list if each.own == file)))
        return [self.Outputs(own=file) for file in files]


def totals(folder, numbers, with_source=True, **settings):
    for name, number in numbers.items():
        (file := folder / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(str(number))
    with Workflow(folder / "results", **settings):
        files = Files()(path=folder / "in", recursive=True)
        pieces = Count()(number=Read()(path=files["path"])["number"])
        return files, Total()(piece=pieces["piece"], start=100, source=files["path"] if with_source else None)


def sums(node):
    table = node.compute()
    return [[int(Path(path).read_text()) for path in table[column]] for column in ("own", "whole")]


@pytest.mark.parametrize("settings", [{}, {"max_workers": 2}, {"job_type": "subprocess", "max_workers": 1}], ids=str)
def test_it_gets_all_rows_and_every_reference_each_with_a_file_of_its_own(tmp_path, settings):
    _, total = totals(tmp_path, {"a/x.txt": 3, "b/x.txt": 2, "c.txt": 0}, **settings)

    assert sums(total) == [[6, 3, 0], [109] * 3]


def test_it_is_called_with_no_rows_at_all(tmp_path):
    assert sums(totals(tmp_path, {"a.txt": 0}, with_source=False)[1]) == [[0], [100]]


def test_any_change_makes_all_of_it_again_and_none_does_not(tmp_path):
    def calls(**numbers):
        return [call for call in calls_of(totals(tmp_path, numbers)[1].compute) if call.startswith("Total")]

    assert calls(a=2, b=1) == ["Total of 3"]
    assert calls() == []
    assert calls(b=2) == ["Total of 4"]
    assert calls(c=0) == ["Total of 4"]  # Only the references have changed.
    assert calls(c="00") == ["Total of 4"]  # And now only the content of one.


def test_a_call_may_name_the_files(tmp_path):
    with Workflow(tmp_path):
        node = Total()(piece=1, start=5, output_templates={"whole": "from_{start}.txt"})
        with pytest.raises(TemplateError, match="no path output 'hole'"):
            Total()(piece=1, output_templates={"hole": "a.txt"})

    assert Path(node.compute()["whole"].item()).name == "from_5.txt"


def test_its_rows_line_up_with_no_others(tmp_path):
    files, total = totals(tmp_path, {"a.txt": 1})

    with pytest.raises(IndexAlignmentError, match="unrelated"):
        Collect()(files, total).compute()


def test_a_declaration_that_cannot_hold_is_refused():
    with pytest.raises(TypeError, match="must implement process_batch"):
        type("Rows", (Count,), {"row_consumption": RowConsumption.COLLECTIVE})
    with pytest.raises(TypeError, match=r"'sorce'.*not among its Inputs"):
        type("Typo", (Total,), {"collective_reference_inputs": ("sorce",)})
