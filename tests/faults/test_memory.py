"""What a tool keeps between runs, in memory or in a checkpoint, after its files or its code have changed."""

import functools
from pathlib import Path

import pytest

from bioimageflow_nb import InputChangedError, IOModel, ProcessingTool, WorkflowCancelledError
from tests.toys import Read, calls_of, generated, listed, note, row_tool, table_tool, write


@functools.cache
def load(path):
    note("load")
    return int(Path(path).read_text())


class WithHelper(Read):
    def process_row(self, arguments):
        return self.Outputs(number=load(arguments.path))


class WithAttribute(Read):
    def process_row(self, arguments):
        return self.Outputs(number=vars(self).setdefault("number", int(arguments.path.read_text())))


class WithDict(Read):
    def __init__(self):
        self.models = {}

    def process_row(self, arguments):
        return self.Outputs(number=self.models.setdefault(arguments.path, int(arguments.path.read_text())))


@pytest.mark.parametrize("kind", [WithHelper, WithAttribute, WithDict])
@pytest.mark.parametrize("is_constant", [True, False])
def test_what_was_loaded_from_a_file_is_forgotten_when_that_is_overwritten(tmp_path, kind, is_constant):
    wf, files = listed(tmp_path, a=1)
    with wf:
        node = kind()(path=tmp_path / "data/a.txt" if is_constant else files)
    node.compute()

    write(tmp_path, a=2)

    assert node.compute()["number"].tolist() == [2]


def test_a_table_tools_cached_helper_forgets_an_overwritten_file(tmp_path):
    node = table_tool(lambda table: table.assign(number=table["path"].map(load)))(listed(tmp_path, a=1)[1])
    node.compute()

    write(tmp_path, a=2)

    assert node.compute()["number"].tolist() == [2]


def test_what_was_loaded_from_half_a_file_is_forgotten(tmp_path):
    class Early(WithAttribute):
        def process_row(self, arguments):
            if not (once := tmp_path / "once").exists():
                once.touch()
                arguments.path.write_text("1")
                super().process_row(arguments)
                arguments.path.write_text("12")
            return super().process_row(arguments)

    node = Early()(path=listed(tmp_path, a=12)[1])
    with pytest.raises(InputChangedError):
        node.compute()

    assert node.compute()["number"].tolist() == [12]


def test_a_cached_helper_is_kept_for_any_tool_until_a_constant_of_its_own_is_edited(tmp_path):
    @functools.cache
    def weight():
        note("load")
        return factor

    factor, (_, values) = 2, generated(tmp_path, [3])
    times = row_tool(lambda self, arguments, task: self.Outputs(result=arguments.value * weight()))(value=values)
    plus = row_tool(lambda self, arguments, task: self.Outputs(result=arguments.value + weight()))(value=values)
    assert (calls_of(times), calls_of(plus)) == (["load"], [])

    factor = 5

    assert times.compute()["result"].tolist() == [15]


@pytest.mark.parametrize("moment", ["started", "row_progress"])
def test_a_checkpoint_that_other_code_has_written_to_is_not_resumed(tmp_path, moment):
    def work(self, arguments, task):
        task.update("about to write")
        if not (part := task.checkpoint_dir / "part").exists():
            part.write_text(str(factor))
        if factor != 1:
            raise RuntimeError("interrupted")
        return self.Outputs(result=int(part.read_text()))

    def edit(event):
        nonlocal factor
        factor = 2 if (event.node_name, event.status) == ("work", moment) else factor

    factor, (wf, values) = 1, generated(tmp_path, [0], on_progress=edit)
    node = row_tool(work)(value=values, name="work")
    with pytest.raises(RuntimeError, match="interrupted"):
        node.compute()

    factor, wf.on_progress = 1, None

    assert node.compute()["result"].tolist() == [1]


def test_the_checkpoint_of_a_group_is_not_resumed_for_other_rows(tmp_path):
    class Echo(ProcessingTool):
        independent_rows = True

        class Inputs(IOModel):
            value: int

        class Outputs(IOModel):
            same: int

        def process_batch(self, arguments_list, *, task):
            if (part := task.checkpoint_dir / "part").exists():
                return [self.Outputs(same=int(each)) for each in part.read_text()]
            part.write_text("".join(str(each.value) for each in arguments_list))
            if arguments_list[-1].value == 2:
                task.cancel()
            return [self.Outputs(same=each.value) for each in arguments_list]

    wf, values = generated(tmp_path, [1, 2])
    node = Echo()(value=values)
    with pytest.raises(WorkflowCancelledError):
        node.compute()

    wf.nodes["values"].update(values=[1, 3])

    assert node.compute()["same"].tolist() == [1, 3]


def test_what_a_run_with_no_fingerprints_has_loaded_is_forgotten_too(tmp_path):
    for number, fingerprint in (1, "path"), (2, "content"):
        with listed(tmp_path, {"fingerprint": fingerprint}, a=number)[0]:
            assert WithHelper()(path=tmp_path / "data/a.txt").compute()["number"].tolist() == [number]


def test_invalidating_forgets_what_was_loaded_from_a_file_that_no_input_names(tmp_path):
    write(tmp_path, a=1)
    wf, values = generated(tmp_path, [0])
    node = row_tool(lambda self, arguments, task: self.Outputs(result=load(tmp_path / "data/a.txt")))(value=values)
    node.compute()
    write(tmp_path, a=2)

    wf.invalidate(node)

    assert node.compute()["result"].tolist() == [2]
