import gc
from pathlib import Path

import numpy as np
import pytest

from bioimageflow_nb import (
    Image,
    ImageShared,
    IOModel,
    ProcessingTool,
    SharedArray,
    Workflow,
    WorkflowCancelledError,
    create_shared_output,
    load_image,
    open_shared_array,
    tool,
)
from bioimageflow_nb.tools import FilterRows, Generate
from tests.abilities import WINDOWS


@pytest.fixture
def log(tmp_path):
    return tmp_path / "segments"


def leftovers(log):
    """Those of the segments that the tools have made or seen which still exist."""

    def exists(name):
        try:
            with open_shared_array(SharedArray(name, (1,), "uint8")):
                return True
        except FileNotFoundError:
            return False

    names = log.read_text().split()
    assert names
    return list(filter(exists, names))


class Fill(ProcessingTool):
    class Inputs(IOModel):
        value: int
        log: str

    class Outputs(IOModel):
        array: ImageShared()
        value: int

    def process_row(self, arguments):
        with create_shared_output(np.full((2, 3), arguments.value, ">u2")) as array, open(arguments.log, "a") as log:
            print(array.name, file=log)
            if arguments.value == 13:
                raise ValueError("unlucky")
            return self.Outputs(array=array, value=arguments.value)


class Total(ProcessingTool):
    class Inputs(IOModel):
        array: ImageShared()
        log: str
        factor: int = 1

    class Outputs(IOModel):
        total: int

    def process_row(self, arguments):
        with load_image(arguments.array, file_reader=None) as array, open(arguments.log, "a") as log:
            print(arguments.array.name, file=log)
            total = array.sum() * arguments.factor
            array[...] = 0  # No other reader may see this.
        return self.Outputs(total=total)


def build(tmp_path, values, **options):
    with Workflow(tmp_path / "results", **options) as wf:
        filled = Fill()(value=Generate()(column_name="value", values=values), log=str(tmp_path / "segments"))
        return wf, filled, Total()(array=filled["array"], log=str(tmp_path / "segments"))


def test_a_shared_array_is_stored_and_comes_back_from_the_cache(tmp_path, log):
    wf, filled, total = build(tmp_path, [1, 2])
    assert wf.compute(total)["total"].tolist() == [6, 12]
    stored = sorted(Path(tmp_path).rglob("assets/shm/*.npy"))
    assert [np.load(path).tolist() for path in stored] == [[[1] * 3] * 2, [[2] * 3] * 2]

    wf, filled, total = build(tmp_path, [1, 2])
    assert wf.plan()[filled.name].cached
    assert wf.compute(total.update(factor=10))["total"].tolist() == [60, 120]
    assert leftovers(log) == []


@pytest.mark.parametrize("end", ["close", "collect"])
def test_a_returned_table_holds_segments_until_the_workflow_ends(tmp_path, log, end):
    wf, filled, total = build(tmp_path, [1, 2])
    reference = wf.compute(FilterRows()(filled, column_name="value", min=2))["array"].item()
    log.write_text(reference.name)
    with open_shared_array(reference) as array:
        row = array[0]
    assert leftovers(log) == [reference.name]

    if end == "close":
        wf.close()
    else:
        del wf, filled, total
        gc.collect()

    assert leftovers(log) == [reference.name] * WINDOWS  # There a name lasts as long as its memory.
    assert row.tolist() == [2, 2, 2]
    del array, row
    assert leftovers(log) == []


def test_nothing_is_left_after_a_failure_or_a_cancel(tmp_path, log):
    wf, _, total = build(tmp_path, [1, 13])
    with pytest.raises(ValueError, match="unlucky"):
        wf.compute(total)
    wf, _, total = build(tmp_path, [3, 4], on_progress=lambda event: event.status == "row_complete" and wf.cancel())
    with pytest.raises(WorkflowCancelledError):
        wf.compute(total)

    assert leftovers(log) == []


def test_a_function_gets_a_shared_array_as_an_array(tmp_path):
    @tool
    def highest(image: Image) -> int:
        return image.max()

    _, filled, _ = build(tmp_path, [5])

    assert highest(image=filled["array"]).compute()["highest"].item() == 5


def test_only_numbers_can_be_shared():
    with pytest.raises(TypeError, match="array of numbers"), create_shared_output(np.array([None])):
        pass
