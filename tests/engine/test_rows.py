import os
import threading
from pathlib import Path
from typing import Literal

import numpy as np
import pytest

from bioimageflow_nb import (
    BindingError,
    EnvironmentMismatchError,
    EnvironmentSpec,
    IOModel,
    ProcessingTool,
    Template,
    Workflow,
)
from bioimageflow_nb.core.disk.busy_files import remove_file
from bioimageflow_nb.store.journal import Journal
from tests.toys import Pair, Read, Scale, Split, calls_of, generated, listed, row_tool, write


def returning(tmp_path, value, kind):
    tool = row_tool(lambda tool, *_: tool.Outputs(result=value), result=kind)
    return tool(value=generated(tmp_path, [1])[1])


class Writer(ProcessingTool):
    class Inputs(IOModel):
        value: str

    class Outputs(IOModel):
        file: Path = Template("{value}.txt")

    def process_row(self, arguments, *, context):
        arguments.file.write_text(arguments.value)
        return self.Outputs(file=arguments.file)


def test_a_table_has_only_the_declared_columns_and_numbers_split_rows(tmp_path):
    _, files = listed(tmp_path, a=2, b=0, c=1)

    table = Split()(number=Read()(path=files)).compute()

    assert table.to_dict() == {"piece": {"a.txt::0": 0, "a.txt::1": 1, "c.txt": 0}}


def test_a_tool_with_only_constants_is_a_source(tmp_path):
    with Workflow(tmp_path):
        node = Split()(number=2)

    assert node.compute().index.tolist() == ["0::0", "0::1"]


def test_natural_order_is_kept_on_threads(tmp_path):
    _, files = listed(tmp_path, {"max_workers": 4}, **{f"img{number}": number for number in range(12)})

    assert Read()(path=files).compute()["number"].tolist() == list(range(12))


def test_rows_run_side_by_side_with_one_instance_each(tmp_path):
    class Meet(Split):
        thread_safe, barrier = True, threading.Barrier(3, timeout=30)

        def process_row(self, arguments):
            self.mine = arguments.number
            self.barrier.wait()
            return self.Outputs(piece=self.mine)

    assert Meet()(number=generated(tmp_path, range(6), max_workers=3)[1]).compute()["piece"].tolist() == list(range(6))


@pytest.mark.parametrize(
    ("value", "kind", "dtype"),
    [
        (np.uint8(3), int, "int64"),
        (np.float32(0.5), float, "float64"),
        (3, float, "float64"),
        (np.True_, bool, "bool"),
        (np.str_("a"), str, "str"),
        (3, int | None, "Int64"),
        ("a", Literal["a", "b"], "str"),
        (2**70, int, "object"),
    ],
)
def test_a_value_gets_its_declared_type(tmp_path, value, kind, dtype):
    column = returning(tmp_path, value, kind).compute()["result"]

    assert (column.tolist(), column.dtype) == ([value], dtype)


@pytest.mark.parametrize(
    ("value", "kind"), [(1.5, int), ("1", float), (None, int), (1, bool), (np.zeros(2), float), ("c", Literal["a"])]
)
def test_a_value_of_another_type_names_its_output(tmp_path, value, kind):
    with pytest.raises(TypeError, match=f"Output 'result' of Custom must be .*got {type(value).__name__}"):
        returning(tmp_path, value, kind).compute()


def test_a_value_that_cannot_be_stored_names_its_row(tmp_path):
    with pytest.raises(TypeError, match=r"(?s)A range cannot be stored.*row '0' of node 'Custom_1'"):
        returning(tmp_path, [range(3)], list).compute()


def test_a_method_must_return_outputs(tmp_path):
    with pytest.raises(TypeError, match=r"must return self.Outputs\(...\) or a list of them; got NoneType"):
        row_tool(lambda *_: None)(value=generated(tmp_path, [1])[1]).compute()


@pytest.mark.parametrize(("value", "why"), [("x", "it holds 'x'"), (None, "it has no value in this row")])
def test_a_value_that_the_input_cannot_take_fails_its_row(tmp_path, value, why):
    with pytest.raises(BindingError, match=f"(?s)Input 'number' cannot take values.'value'.: {why}.*row '1'"):
        Split()(number=generated(tmp_path, [1, value])[1]).compute()


def test_an_empty_result_keeps_its_columns_and_later_steps_run(tmp_path):
    pieces = Split()(number=generated(tmp_path, [0])[1])
    pairs = Pair()(left=pieces["piece"], right=1)

    assert [node.compute().dtypes.to_dict() for node in (pieces, pairs)] == [{"piece": "int64"}, {"pair": "str"}]


def test_equal_rows_each_run(tmp_path):
    assert calls_of(Split()(number=generated(tmp_path, [1, 1])[1])) == ["Split 1", "Split 1"]


def test_a_row_that_changes_a_constant_does_not_reach_the_next(tmp_path):
    class Greedy(Split):
        class Inputs(IOModel):
            number: int
            pool: list[int]

        def process_row(self, arguments):
            return self.Outputs(piece=arguments.pool.pop())

    assert Greedy()(number=generated(tmp_path, [1, 2])[1], pool=[7, 8]).compute()["piece"].tolist() == [8, 8]


def test_paths_are_absolute_whatever_the_working_folder_becomes(tmp_path, monkeypatch):
    write(tmp_path, a=4)
    monkeypatch.chdir(tmp_path)
    with Workflow("store"):
        node = Scale()(path="data/a.txt")
    monkeypatch.chdir(tmp_path / "data")

    path = Path(node.compute()["scaled"].item())

    assert (path.is_relative_to(tmp_path / "store"), path.read_text()) == (True, "8")


def test_an_output_that_was_not_written_is_named(tmp_path):
    class Forgetful(Writer):
        def process_row(self, arguments):
            return self.Outputs(file=arguments.file)

    with pytest.raises(FileNotFoundError, match=r"Forgetful did not write its output 'file': there is no .*a\.txt"):
        Forgetful()(value=generated(tmp_path, "a")[1]).compute()


def test_a_row_may_derive_several_files_from_its_path(tmp_path):
    class Tiles(Writer):
        def process_row(self, arguments):
            paths = [arguments.file.with_stem(f"{arguments.file.stem}{number}") for number in range(2)]
            return [self.Outputs(file=path) for path in paths if path.write_text(path.stem)]

    files = Tiles()(value=generated(tmp_path, "ab")[1]).compute()["file"]

    assert [Path(file).read_text() for file in files] == ["a0", "a1", "b0", "b1"]


@pytest.mark.parametrize("folder", ["assets_dir", "work_dir"])
def test_two_rows_that_write_one_file_are_an_error(tmp_path, folder):
    class Careless(Writer):
        def process_row(self, arguments, *, context):
            path = getattr(context, folder) / "result.txt"
            if os.path.lexists(path):
                remove_file(path)
            path.write_text(arguments.value)
            return self.Outputs(file=path)

    with pytest.raises(FileExistsError, match=r"Two rows of Careless wrote .*result\.txt"):
        Careless()(value=generated(tmp_path, "ab")[1]).compute()


def test_each_row_has_scratch_of_its_own_which_is_removed_but_for_outputs(tmp_path):
    class Scratchy(Writer):
        def process_row(self, arguments, *, context):
            assert context.row_dir.parent == context.rows_dir == context.run_dir / "work/rows"
            (context.row_dir / "out.txt").write_text(context.row_index)
            (context.work_dir / "clutter").touch()
            return self.Outputs(file=context.row_dir / "out.txt")

    files = Scratchy()(value=generated(tmp_path, "aa")[1]).compute()["file"]

    assert [Path(file).read_text() for file in files] == ["0", "1"]
    assert not list(tmp_path.rglob("work"))


def test_scratch_is_made_only_on_request_and_kept_after_a_failure(tmp_path):
    class Failing(Writer):
        def process_row(self, arguments, *, context):
            raise OSError("no luck")

    _, files = listed(tmp_path, a="bad")
    with pytest.raises(ValueError, match="bad"):
        Scale()(path=files).compute()
    assert not list(tmp_path.rglob("work"))

    with pytest.raises(OSError, match="no luck"):
        Failing()(value=files["stem"]).compute()
    assert len(list(tmp_path.rglob("work"))) == 1


def test_a_model_stays_loaded_between_runs_until_its_file_changes(tmp_path):
    class Predict(Pair):
        class Inputs(IOModel):
            model: Path
            value: int

        loaded = None

        def process_row(self, arguments):
            self.loaded = self.loaded or f"{arguments.model.read_text()} from row {arguments.value}"
            return self.Outputs(pair=self.loaded)

    write(tmp_path, model="old")
    _, column = generated(tmp_path, [1])
    node = Predict()(model=tmp_path / "data/model.txt", value=column)
    node.compute()

    column.node.update(values=[2])
    assert node.compute()["pair"].tolist() == ["old from row 1"]
    write(tmp_path, model="new")
    assert node.compute()["pair"].tolist() == ["new from row 2"]


class Special(Split):
    environment = EnvironmentSpec("special", {"pip": ["cellpose==4.0"]})


def test_another_pin_reruns_and_cannot_share_the_name(tmp_path, monkeypatch):
    class Twin(Split):
        environment = Special.environment

    wf, column = generated(tmp_path, [1], engine="direct")
    node = Twin()(number=column)
    node.compute()
    monkeypatch.setattr(Twin, "environment", EnvironmentSpec("special", {"pip": ["cellpose==4.1"]}))

    assert (wf.plan()["Twin_1"].reason, calls_of(node)) == ("environment changed", ["Split 1"])
    with pytest.raises(EnvironmentMismatchError, match=r"Twin and Special both name the environment 'special'.*4\.1"):
        Special()(number=node["piece"]).compute()


def test_a_chain_of_one_tool_reads_its_journal_once(tmp_path, monkeypatch):
    wf, column = generated(tmp_path, [0])
    for _ in range(20):
        column = Split()(number=column, extra=1)["piece"]
    read, folders = Journal.read, []
    monkeypatch.setattr(Journal, "read", lambda self: folders.append(self._folder) or read(self))

    assert wf.compute(column.node)["piece"].tolist() == [0]
    assert max(map(folders.count, folders)) == 1


def test_a_row_that_comes_back_does_not_share_its_file_name(tmp_path):
    class Note(Scale):
        class Outputs(IOModel):
            scaled: Path = Template("note.txt")

    _, files = listed(tmp_path, a=1)
    node = Note()(path=files)
    node.compute()
    (tmp_path / "data/a.txt").rename(tmp_path / "data/b.txt")
    node.compute()
    write(tmp_path, a=1)

    assert len({Path(path).name for path in node.compute()["scaled"]}) == 2


def test_the_subfolder_that_a_template_gives_counts_downstream(tmp_path):
    class Sort(Scale):
        class Inputs(Scale.Inputs):
            well: str

        class Outputs(IOModel):
            scaled: Path = Template("{well}/{path.name}")

    _, files = listed(tmp_path, a=1)
    sort = Sort()(path=files, well="A1")
    well = row_tool(lambda self, arguments, _: self.Outputs(well=Path(arguments.value).parent.name), well=str)
    node = well(value=sort["scaled"])
    node.compute()

    sort.update(well="B2")

    assert node.compute()["well"].tolist() == ["B2"]


def test_an_equal_file_from_a_scratch_folder_reruns_nothing_downstream(tmp_path):
    class Scratch(Scale):
        def process_row(self, arguments, *, context):
            (path := context.row_dir / "sign.txt").write_text(str(np.sign(int(arguments.path.read_text()))))
            return self.Outputs(scaled=path)

    _, files = listed(tmp_path, a=1)
    read = Read()(path=Scratch()(path=files)["scaled"])
    read.compute()
    write(tmp_path, a=22)

    assert calls_of(read) == []
