"""Functions of whole tables, and figures as results."""

import json
import subprocess
import sys
from pathlib import Path

import imageio.v3 as iio
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from bioimageflow_nb import CacheCorruptionError, Image, Workflow, provenance, tool
from bioimageflow_nb.core.disk.busy_files import remove_file
from bioimageflow_nb.tools import Collect, Generate
from tests.workflow.notebooks import opened

RED = [255, 0, 0, 255]


@tool
def z_scores(table: pd.DataFrame, column: str) -> pd.DataFrame:
    return table.assign(z=(table[column] - table[column].mean()) / table[column].std())


@tool
def histogram(table: pd.DataFrame, color: str = "red") -> Figure:
    figure, axes = plt.subplots()
    axes.hist(table["area"], color=color)
    return figure


@tool
def brightest(image: Image) -> float:
    return image.max()


def has_red(path):
    return (iio.imread(path) == RED).all(axis=-1).any()


@pytest.fixture
def wf(tmp_path):
    with Workflow(tmp_path / "store") as workflow:
        yield workflow


@pytest.fixture
def areas(wf):
    return Generate()(column_name="area", values=[10, 20, 30])


def test_a_function_of_a_table_is_a_cached_step(wf, areas):
    node = z_scores(areas, column="area", name="z")

    assert node.compute()["z"].tolist() == [-1, 0, 1]
    assert wf.plan()["z"].cached
    assert z_scores(table=areas, column="area").compute()["z"].tolist() == [-1, 0, 1]
    assert z_scores(pd.DataFrame({"a": [1, 3, 5]}), "a")["z"].tolist() == [-1, 0, 1]


def test_a_table_that_keeps_its_index_stays_lined_up(start):
    files = start(*(np.full((4, 4), value, "uint8") for value in (1, 2, 3)))

    table = Collect()(files, z_scores(brightest(files["path"]), "brightest")).compute()

    assert table[["filename", "z"]].to_numpy().tolist() == [["i0.tif", -1], ["i1.tif", 0], ["i2.tif", 1]]


def test_several_tables_arrive_apart_whatever_their_rows(areas):
    @tool
    def relative(gain: int, table: pd.DataFrame, controls: pd.DataFrame) -> pd.DataFrame:
        return gain * table / controls["area"].mean()

    node = relative(2, controls=Generate()(column_name="area", values=[4, 6]), table=areas)

    assert node.compute()["area"].tolist() == [4, 8, 12]


def test_mistakes_are_named(areas):
    def of_an_image(table: pd.DataFrame, image: Image) -> pd.DataFrame: ...
    def a_number(table: pd.DataFrame) -> float: ...

    @tool
    def axes_only(table: pd.DataFrame) -> Figure:
        return Figure().subplots()

    with pytest.raises(TypeError, match="'table' of z_scores takes a whole table"):
        z_scores(areas["area"], column="area")
    with pytest.raises(TypeError, match="cannot take the image 'image'"):
        tool(of_an_image)
    with pytest.raises(TypeError, match=r"must declare `-> pd\.DataFrame`"):
        tool(a_number)
    with pytest.raises(TypeError, match="thread_safe only"):
        tool(halo=1)(z_scores.function)
    with pytest.raises(TypeError, match=r"got Axes\. Return its `\.figure`"):
        axes_only(areas).compute()


def test_a_figure_is_stored_closed_and_cached(wf, areas):
    node = histogram(areas, name="sizes")

    path = node.compute()["figure"].item()

    assert (Path(path).name, has_red(path), plt.get_fignums()) == ("sizes.png", True, [])
    assert wf.plan()["sizes"].cached
    assert list(provenance(path).steps) == [areas.name, "sizes"]


def test_a_figure_is_checked_exported_and_cleaned(wf, areas, tmp_path):
    node = histogram(areas, name="sizes")
    red = Path(node.compute()["figure"].item())
    remove_file(red)
    with pytest.raises(CacheCorruptionError, match=r"sizes\.png is missing"):
        node.compute()
    wf.invalidate(node)
    red = Path(node.compute()["figure"].item())

    node.update(color="blue")
    blue = Path(node.compute()["figure"].item())
    wf.clean(keep_runs=0)
    wf.export_outputs(mode="copy")

    assert (red.exists(), has_red(blue)) == (False, False)
    (exported,) = (tmp_path / "store" / "outputs").rglob("sizes.png")
    assert exported.read_bytes() == blue.read_bytes()


@pytest.mark.parametrize("workers", [1, 2])
def test_a_figure_for_each_image(start, workers):
    @tool
    def profile(image: Image) -> Figure:
        figure, axes = plt.subplots()
        axes.plot(image[0], color="red" if image.any() else "blue", linewidth=5)
        return figure

    node = profile(start(np.ones((4, 4), "uint8"), np.zeros((4, 4), "uint8"))["path"])
    node._owner.max_workers = workers

    paths = node.compute()["figure"]

    assert [(Path(path).name, has_red(path)) for path in paths] == [("i0_profile.png", True), ("i1_profile.png", False)]
    assert (plt.get_fignums(), node._owner.plan()[node.name].cached) == ([], True)


CELL = """
@tool
def scaled(table: pd.DataFrame) -> pd.DataFrame:
    return table * {}
"""


def test_they_follow_their_cell_and_travel_in_a_saved_workflow(tmp_path):
    with opened("lab", tmp_path) as notebook:
        notebook.run_all(
            imports="import pandas as pd\nfrom matplotlib.figure import Figure\nfrom bioimageflow_nb import *\n"
            "from bioimageflow_nb.tools import Generate\nwf = Workflow('store')",
            scaled=CELL.format(2),
            drawn="@tool\ndef drawn(table: pd.DataFrame) -> Figure:\n    return Figure()",
            graph="with wf:\n    node = scaled(Generate()(column_name='value', values=[3]))\n"
            "    wf.output('value', node['value'])\n    picture = drawn(node, name='picture')",
        )
        assert notebook.number("node") == 6
        notebook.run("scaled", CELL.format(5))
        assert notebook.number("node") == 15
        notebook.run("save", "picture.compute()\nwf.export('saved.json')")
    script = (
        "import json, bioimageflow_nb as b\nwf = b.Workflow.load('saved.json', storage_path='store')\n"
        "print(json.dumps([wf.plan()['picture'].cached, wf.compute()['value'].tolist()]))"
    )

    assert json.loads(subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)) == [True, [15]]


def test_only_those_who_draw_import_matplotlib():
    script = (
        "import sys\nfrom bioimageflow_nb import Image, tool\n@tool\ndef f(image: Image) -> float: ...\n"
        "assert not {'matplotlib', 'pandas'} & set(sys.modules)"
    )

    subprocess.run([sys.executable, "-c", script], check=True)
