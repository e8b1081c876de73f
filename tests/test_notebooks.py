"""Each tutorial runs through strict nbval, which compares every output with the saved one."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import nbformat
import pytest

from tests.kernels import run_with_kernel

FOLDER = Path(__file__).parents[1] / "notebooks"
each_tutorial = pytest.mark.parametrize("path", sorted(FOLDER.glob("*.ipynb")), ids=lambda path: path.stem)


def nbval(text, folder):
    (folder / "tutorial.ipynb").write_text(text, encoding="utf-8")
    (folder / "pytest.ini").touch()  # Ours names the options of plugins that are not loaded here.
    options = ["-c", "pytest.ini", "--nbval", "--nbval-current-env", "--nbval-sanitize-with", FOLDER / "sanitize.cfg"]
    command = [sys.executable, "-m", "pytest", "-p", "nbval.plugin", *options, "tutorial.ipynb"]
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return run_with_kernel(command, cwd=folder, env=environment)


@pytest.mark.timeout(600)
@each_tutorial
def test_a_tutorial_gives_its_saved_outputs(path, tmp_path, require):
    text = path.read_text(encoding="utf-8")
    if "EnvironmentSpec(" in text:
        require(shutil.which("pixi"), "isolated environments need pixi on PATH")

    run = nbval(text, tmp_path)

    assert run.returncode == 0, run.stdout + run.stderr


def test_a_wrong_output_fails(tmp_path):
    saved = nbformat.v4.new_output("stream", text="125 nuclei\n")
    cell = nbformat.v4.new_code_cell("print(124, 'nuclei')", execution_count=1, outputs=[saved])

    run = nbval(nbformat.writes(nbformat.v4.new_notebook(cells=[cell])), tmp_path)

    assert "1 failed" in run.stdout
    assert "125 nuclei" in run.stdout


@each_tutorial
def test_a_tutorial_is_saved_small_and_clean_after_one_run(path):
    text = path.read_text(encoding="utf-8")
    notebook = json.loads(text)
    counts = [cell["execution_count"] for cell in notebook["cells"] if cell["cell_type"] == "code"]

    assert counts == list(range(1, len(counts) + 1))  # nbval compares nothing in a cell that never ran.
    assert "widgets" not in notebook["metadata"]
    assert len(text) < 1_500_000  # With room for the lossless pictures of a new run.
    assert not re.findall(r"[ '\"(>]/(?:home|root|tmp|Users|work)/", text)
    assert [link for link in re.findall(r"\]\(([\w./]+)[#)]", text) if not (FOLDER / link).exists()] == []
