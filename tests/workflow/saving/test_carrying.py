import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
import tifffile
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from bioimageflow_nb import ToolExportError, ToolRegistry, Workflow

CELLS = [
    """
    import re, scipy.ndimage
    import numpy as np
    from pathlib import Path
    from typing import NamedTuple
    from bioimageflow_nb import *
    from bioimageflow_nb.tools import Files
    OFFSET, WEIGHTS, calls = 1, np.ones((1, 1)), []
    """,
    """
    class Stats(NamedTuple):
        total: float
        peak: int
    """,
    "def shifted(image):\n    return scipy.ndimage.convolve(image, WEIGHTS) + OFFSET",
    """
    @tool
    def measure(image: Image, gain: float = 1.0) -> Stats:
        print("called")
        return Stats(gain * shifted(image).sum(), image.max())

    class Halve(ProcessingTool):
        class Inputs(IOModel):
            number: float
        class Outputs(IOModel):
            half: float
        def process_row(self, arguments) -> Outputs:
            print("called")
            calls.append(arguments.number)
            return self.Outputs(half=arguments.number / 2)
    """,
    "OFFSET = 2",
    """
    with Workflow("store") as wf:
        stats = measure(Files()(path="data")["path"], gain=2)
        wf.output("half", Halve()(number=stats["total"])["half"])
    wf.compute()
    """,
]
SPLIT = """
from bioimageflow_core import EnvironmentSpec, IOModel, ProcessingTool
{imports}

class Add(ProcessingTool):
    display_name = "Add"
    environment = EnvironmentSpec(name="plain", dependencies=dict(python="3.12"))
    class Inputs(IOModel):
        number: int
        more: int = 0
    class Outputs(IOModel):
        total: int
    def process_row(self, arguments):
        return self.Outputs(total=arguments.number + arguments.more + offset())
"""
BUILD = """
from bioimageflow import Workflow
from bioimageflow_common_tools import Generate
from single import Add as Single
from tools.adding import Add

def build_workflow():
    with Workflow(name="inner", engine="direct") as inner:
        added = Add()(number=inner.input("number", int), more=inner.input("more", int, default=5), name="add")
        inner.output("total", added["total"])
    with Workflow("store", engine="direct") as wf:
        values = Generate()(column_name="n", values=[1, 2], name="values")
        nested = inner(number=values["n"], more=10, name="nested")
        wf.output("result", Single()(number=nested["total"], name="last")["total"])
    return wf
"""


def run(code, folder, python=sys.executable):
    folder.mkdir(exist_ok=True)
    done = subprocess.run([python, "-c", code], cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.fixture
def cell(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    (tmp_path / "data").mkdir()
    tifffile.imwrite("data/a.tif", np.full((2, 2), 3, "uint8"))
    shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))

    def run_cell(code):
        shell.run_cell(textwrap.dedent(code), store_history=True).raise_error()

    for code in CELLS:
        run_cell(code)
    yield run_cell
    InteractiveShell.clear_instance()


def test_a_workflow_from_cells_runs_elsewhere_and_shares_the_cache(cell, tmp_path):
    cell(CELLS[-1] + "wf.export('flow.zip')")
    code = """
from bioimageflow_nb import Workflow
for store in (None, "../store"):
    print(Workflow.load("../flow.zip", storage_path=store).compute()["half"].tolist())
"""
    assert run(code, tmp_path / "colleague").split() == ["called", "called", "[20.0]", "[20.0]"]


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("def make(n):\n    return lambda image: image + n\nshifted = make(1)", "measure cannot be exported: written"),
        ("WEIGHTS = np.ones((400, 400))", "'WEIGHTS' holds a ndarray"),
        ("wf.nodes['Halve_1'].tool.mode = 'fast'", "Halve was made with arguments or changed"),
    ],
)
def test_what_would_come_back_different_is_refused(cell, code, message):
    cell(code)
    with pytest.raises(ToolExportError, match=message):
        cell("wf.export('flow.json')")


@pytest.mark.parametrize(
    "code",
    [
        "KEY = os.environ['LAB_LOGIN']",
        "from os import getenv\nKEY: str = getenv('LAB_LOGIN').strip()",
        "login, other = os.environ.get('LAB_LOGIN'), 1\nKEY = f'{login}'",
    ],
)
def test_a_global_from_the_environment_is_read_from_the_colleagues(cell, tmp_path, monkeypatch, code):
    monkeypatch.setenv("LAB_LOGIN", "SESAME")
    cell(f"import os\n{code}\ndef shifted(image):\n    return image + len(KEY)")
    cell("wf.export('flow.json')")
    load = "from bioimageflow_nb import Workflow\nprint(Workflow.load('../flow.json').compute()['half'].tolist())"

    assert "SESAME" not in (tmp_path / "flow.json").read_text()
    monkeypatch.setenv("LAB_LOGIN", "four")
    assert run(load, tmp_path / "colleague").endswith(f"[{4.0 * (3 + 4)}]")


def test_a_missing_variable_is_named(cell, monkeypatch):
    monkeypatch.setenv("LAB_LOGIN", "SESAME")
    cell("import os\nKEY = os.environ['LAB_LOGIN']\ndef shifted(image):\n    return image + len(KEY) + 1")
    cell("wf.export('flow.json')")
    monkeypatch.delenv("LAB_LOGIN")

    with pytest.raises(AssertionError, match=r"'LAB_LOGIN'\. If that is an environment variable, set it"):
        run("from bioimageflow_nb import Workflow\nWorkflow.load('flow.json')", Path.cwd())


@pytest.mark.parametrize(
    "code",
    [
        "if True:\n    KEY = os.environ['LAB_KEY']",
        "KEY = dict(password='EMASES'[::-1])",
        "KEY = 'https://ada:%s@host' % 'EMASES'[::-1]",
    ],
)
def test_code_that_would_spell_out_a_secret_is_refused(cell, tmp_path, monkeypatch, code):
    monkeypatch.setenv("LAB_KEY", "SESAME-variable")
    cell(f"import os\n{code}\ndef shifted(image):\n    return image + len(KEY)")

    with pytest.raises(ToolExportError, match=r"holds a password or a token.*: KEY = .*\*\*\*") as caught:
        cell("wf.export('flow.json')")

    assert "SESAME" not in str(caught.value)
    assert not (tmp_path / "flow.json").exists()


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = tmp_path / "project"
    (folder / "tools").mkdir(parents=True)
    for name, text in {
        "tools/__init__.py": "",
        "tools/helpers.py": "def offset():\n    return 100",
        "tools/adding.py": SPLIT.format(imports="from .helpers import offset"),
        "single.py": SPLIT.format(imports="def offset():\n    return 1000"),
        "flow.py": BUILD,
    }.items():
        (folder / name).write_text(text)
    return folder


def test_a_file_is_read_anew_and_each_workflow_keeps_its_own_code(project):
    first = Workflow.from_python(project / "flow.py")
    (project / "tools/helpers.py").write_text("def offset():\n    return 200")
    second = Workflow.from_python(project / "flow.py")
    first.export("first.json")
    imported = Workflow.import_archive("first.json", "kept")

    assert [wf.compute()["result"].tolist()[0] for wf in (first, second, imported)] == [1111, 1211, 1111]
    assert Workflow.load("kept/workflow.json").to_dict(include_custom_tools=True) == first.to_dict(
        include_custom_tools=True
    )
    for given in (first, first.to_dict(include_custom_tools=True)):
        assert [each.class_name for each in ToolRegistry().register_workflow(given)] == ["Add", "Add"]


def test_graphs_go_both_ways_with_bioimageflow(project, tmp_path, require):
    from uv import find_uv_bin

    python, packages = tmp_path / "peer/bin/python", ["bioimageflow==0.1.8", "bioimageflow-common-tools", "wetlands<2"]
    subprocess.run([find_uv_bin(), "venv", "-q", "--python", sys.executable, tmp_path / "peer"], check=True)
    installed = subprocess.run([find_uv_bin(), "pip", "install", "-q", "--python", python, *packages], check=False)
    require(installed.returncode == 0, "bioimageflow cannot be installed")
    Workflow.from_python(project / "flow.py").export("ours.json")
    code = """
from bioimageflow import Workflow
print(Workflow.load("../ours.json").compute()["result"].tolist())
Workflow.from_python("../project/flow.py").export("../theirs.zip")
"""
    assert run(code, tmp_path / "there", python).endswith("[1111, 1112]")
    assert Workflow.load("theirs.zip").compute()["result"].tolist() == [1111, 1112]


def test_a_cell_that_runs_again_replaces_its_inputs_outputs_and_nested_nodes(cell):
    for default in (2, 8):
        cell(f"""
        with Workflow() as inner:
            inner.output("half", Halve()(number=inner.input("number"))["half"])
        nested = inner(number=wf.input("start", default={default}))
        wf.output("extra", nested["half"])
        """)
    cell("assert len(wf.nodes) == 4 and nested.compute()['half'].tolist() == [4]")


def test_the_manual_runs_in_a_notebook(cell, manual):
    for example in manual("sharing").examples:
        cell(example)
    cell("assert again.plan()['fine'].cached and error.kind == 'parameter_invalid'")
    cell("assert table.round().to_dict('list') == {'fine': [20], 'coarse': [20]}")
