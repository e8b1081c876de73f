import pandas as pd
import pytest

from bioimageflow_nb import DataFrameTool, IOModel, Workflow


class Given(DataFrameTool):
    accepts_upstream = False

    class Inputs(IOModel):
        columns: dict
        index: list[str] | None = None

    def transform(self, df, arguments):
        return pd.DataFrame(arguments.columns, arguments.index)


@pytest.fixture
def wf(tmp_path):
    with Workflow(tmp_path / "store") as workflow:
        yield workflow


@pytest.fixture
def table(wf):
    """Make a node from columns."""
    return lambda index=None, **columns: Given()(columns=columns, index=index)


@pytest.fixture
def folder(tmp_path):
    """Make a folder of empty files."""

    def make(*names):
        for name in names:
            path = tmp_path / "images" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
        return tmp_path / "images"

    return make
