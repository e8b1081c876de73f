import json
import re
import sys

import pytest

from tests.kernels import run_with_kernel

START = """
import numpy as np
from bioimageflow_nb import *
from bioimageflow_nb import blocks, samples
from bioimageflow_nb.tools import Files, GaussianSmooth

@tool
def crooked(image: Image) -> float:
    return np.reshape(image, (7, 11))

def divide(*_):
    return 1 / 0

with Workflow("results") as wf:
    raw = Files()(path=samples.write_nuclei(".", 2))
    bad = crooked(image=raw["path"])
open("junk.tif", "w").write("junk")
"""
MISTAKES = {
    "input": ("GaussianSmooth()(image=raw['path'], sigma='wide')", "BindingError"),
    "column": ("raw['pth']", "ColumnNotFoundError"),
    "file": ("open_source('junk.tif')", "UnreadableError"),
}
CELLS = {
    "start": START,
    **{name: code for name, (code, _) in MISTAKES.items()},
    "again": "%tb",
    "kept": "import sys; print(type(sys.last_value.__cause__).__name__, '_render_traceback_' in vars(sys.last_value))",
    "tool": "bad.compute()",
    "worker": "wf.max_workers = 2\nbad.compute()",
    "block": "blocks.get_runner('local').run(divide, [np.zeros((4, 4))], block_shape=(2, 2))",
    "foreign": "np.reshape(np.zeros(4), 3)",
    "bug": "wf._nodes = None\nwf.validate()",
}


@pytest.fixture(scope="module")
def printed(tmp_path_factory):
    """What each cell prints in a real kernel."""
    folder = tmp_path_factory.mktemp("tracebacks")
    blank = {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": None}
    cells = [blank | {"id": name, "source": code} for name, code in CELLS.items()]
    path = folder / "cells.ipynb"
    path.write_text(json.dumps({"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 5}))
    command = [sys.executable, "-m", "nbconvert", "--execute", "--inplace", "--allow-errors", path]
    done = run_with_kernel(command, cwd=folder)
    assert done.returncode == 0, done.stderr
    texts = {
        cell["id"]: "\n".join(
            line for each in cell["outputs"] for line in each.get("traceback") or each.get("text", ())
        )
        for cell in json.loads(path.read_text(encoding="utf-8"))["cells"]
    }
    return {name: re.sub(r"\x1b\[[\d;]*m", "", text) for name, text in texts.items()}


def last_line_of_code(text):
    return re.findall(r"^-+> +\d+ +(.*)", text, re.MULTILINE)[-1]


@pytest.mark.parametrize("cell", MISTAKES)
def test_a_mistake_ends_at_the_users_line(printed, cell):
    code, error = MISTAKES[cell]

    assert last_line_of_code(printed[cell]) == code
    assert printed[cell].splitlines()[-1].startswith(f"{error}: ")
    assert len(printed[cell].splitlines()) < 12


@pytest.mark.parametrize("cell", ["tool", "worker"])
def test_an_error_in_a_tool_ends_at_its_line_and_keeps_the_note(printed, cell):
    assert last_line_of_code(printed[cell]) == "return np.reshape(image, (7, 11))"
    assert "bad.compute()" in printed[cell]
    assert ".py" not in printed[cell]
    assert printed[cell].splitlines()[-1].startswith("In node 'crooked_1', row 'nuclei_")


def test_a_cause_is_shown_and_stays_with_the_error(printed):
    assert "Caused by TiffFileError" in printed["file"]
    assert printed["kept"].split() == ["TiffFileError", "False"]
    assert "return 1 / 0" in printed["block"]
    assert ".py" not in printed["block"]


def test_tb_a_bug_and_the_errors_of_other_libraries_are_printed_whole(printed):
    assert "tifffile.py" in printed["again"]
    assert "graph.py" in printed["bug"]
    assert "fromnumeric.py" in printed["foreign"]
