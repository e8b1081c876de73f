import datetime
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bioimageflow_nb import DataFrameTool, IOModel, Workflow
from tests.toys import Split, calls_of, generated, listed, note, table_tool, write

COLUMNS = {
    "uint8": np.array([1, 255], "uint8"),
    "uint64": np.array([1, 2**64 - 1], "uint64"),
    "float32": np.array([0.1, np.nan], "float32"),
    "complex": np.array([1j, 2], object),
    "nullable": pd.array([1, None], "Int32"),
    "bool": [True, False],
    "text": pd.array(["é", None], "str"),
    "category": pd.Categorical(["low", "high"], ["low", "mid", "high"], ordered=True),
    "numbered category": pd.Categorical([3, None], [5, 3]),
    "time": pd.to_datetime(["2024-01-01 10:00", None], utc=True),
    "duration": pd.to_timedelta([1, 2], "ms"),
    "mixed": [1, "1"],
    "nested": [[1, (2, 3)], {"a": {datetime.date(2024, 1, 1)}}],
}


def source(tmp_path, make, **attributes):
    with Workflow(tmp_path / "store"):
        return table_tool(make, **attributes)()


@pytest.mark.parametrize("name", COLUMNS)
def test_a_table_comes_back_as_it_was_made_fresh_and_cached(tmp_path, name):
    made = pd.DataFrame({name: COLUMNS[name]}, index=["a", "b"])
    made.to_pickle(tmp_path / "made")
    node = source(tmp_path, lambda _: pd.read_pickle(tmp_path / "made"))

    for _ in range(2):
        pd.testing.assert_frame_equal(node.compute(), made)


def test_bins_come_back_as_text_in_their_order(tmp_path):
    bins = source(tmp_path, lambda _: pd.DataFrame({"bin": pd.cut([20, 3], [2, 5, 10, 50])})).compute()["bin"]

    assert (bins.sort_values().tolist(), len(bins.cat.categories)) == (["(2, 5]", "(10, 50]"], 3)


def test_the_keys_of_a_groupby_become_columns(tmp_path):
    node = source(
        tmp_path, lambda _: pd.DataFrame({"well": ["a", "a"], "n": [1, 2]}).groupby("well").agg(["min", "max"])
    )

    assert node.compute().to_dict("index") == {"a": {"well": "a", "n_min": 1, "n_max": 2}}


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda _: None, TypeError, "must return a pandas DataFrame; got NoneType"),
        (lambda _: pd.DataFrame({"a": [1]}, index=["x::0"]), ValueError, "holds '::', which is kept for split rows"),
        (lambda _: pd.DataFrame([[1, 2]], columns=["a", "a"]), ValueError, "two columns named 'a'"),
        (lambda _: pd.DataFrame({"a": [range(2)]}), TypeError, "Column 'a': A range cannot be stored"),
        (lambda df: df["absent"], KeyError, "absent"),
    ],
)
def test_a_faulty_table_tool_names_its_node(tmp_path, make, error, message):
    with pytest.raises(error, match=f"(?s){message}.*In node 'Reshape_1'"):
        source(tmp_path, make).compute()


def test_a_tool_that_changes_its_input_in_place_reaches_no_other_node(tmp_path):
    def spoil(df):
        df["value"] *= 0
        return df

    wf, column = generated(tmp_path, [2])

    tables = wf.compute(table_tool(spoil)(column.node), Split()(number=column), column.node)

    assert (tables["values"]["value"].tolist(), len(tables["Split_1"])) == ([2], 2)


def test_table_tools_run_on_the_calling_thread(tmp_path):
    wf, column = generated(tmp_path, [1], max_workers=2)
    branches = [Split()(number=column, extra=extra) for extra in (0, 1)]
    notes = [table_tool(lambda df: df.assign(thread=threading.get_ident()))(branch) for branch in branches]

    assert {table["thread"].iloc[0] for table in wf.compute(*notes).values()} == {threading.get_ident()}


def test_a_warning_is_repeated_when_the_result_is_cached(tmp_path):
    class Doubtful(DataFrameTool):
        def transform(self, df, arguments):
            self.warn("Look again.")
            return df

    node = Doubtful()(generated(tmp_path, [1])[1].node)

    for _ in range(2):
        with pytest.warns(UserWarning, match="Doubtful_1: Look again."):
            node.compute()


def test_a_file_that_the_table_names_is_fingerprinted(tmp_path):
    node = table_tool(lambda df: df.assign(text=[Path(path).read_text() for path in df["path"]]))(
        listed(tmp_path, a=1)[1]
    )
    node.compute()

    write(tmp_path, a=2)

    assert node.compute()["text"].tolist() == ["2"]


def test_a_folder_in_a_column_of_paths_is_fingerprinted(tmp_path):
    class Outputs(IOModel):
        folder: Path

    write(tmp_path, a=1)
    folders = source(tmp_path, lambda _: pd.DataFrame({"folder": [tmp_path / "data"]}), Outputs=Outputs)
    node = table_tool(lambda df: df.assign(size=len(list(Path(df["folder"].item()).iterdir()))))(folders)
    node.compute()

    write(tmp_path, b=1)

    assert node.compute()["size"].tolist() == [2]


def test_a_table_whose_file_changed_while_it_was_made_is_not_stored(tmp_path):
    def change_and_read(df):
        write(tmp_path, a=2)
        return df

    wf, files = listed(tmp_path, a=1)
    node = table_tool(change_and_read)(files)

    with pytest.warns(UserWarning, match=r"not stored, since .*a\.txt changed while it ran"):
        node.compute()

    write(tmp_path, a=1)
    assert not wf.plan()[node.name].cached


def test_a_volatile_tool_runs_every_time_and_an_equal_table_keeps_the_rest_cached(tmp_path):
    def fetch(_):
        note("fetch")
        return pd.DataFrame({"number": [2]})

    node = Split()(number=source(tmp_path, fetch, volatile=True))

    assert [calls_of(node), calls_of(node)] == [["Split 2", "fetch"], ["fetch"]]
    assert calls_of(node.workflow.plan) == []
    assert node.workflow.plan()["Reshape_1"].reason == "runs every time"
