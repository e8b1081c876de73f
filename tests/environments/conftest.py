import linecache
import shutil
import textwrap
from itertools import count

import psutil
import pytest

PRELUDE = """
import os, sys, time
from pathlib import Path
from bioimageflow_nb import *
from bioimageflow_nb.tools import *
OLD = EnvironmentSpec("old", {"python": "3.9", "pip": ["numpy==1.26.4"]})
NEW = EnvironmentSpec("new", {"python": "3.12", "pip": ["numpy>=2"], "conda": ["jq>=1.6"]}, True)
"""


@pytest.fixture(scope="session")
def pixi(require):
    require(shutil.which("pixi"), "isolated environments need pixi on PATH")


class Notebook(dict):
    """Runs cells in one namespace, each under a file name of its own, as a kernel does."""

    numbers = count()

    def run(self, source):
        source, name = textwrap.dedent(source), f"<cell {next(self.numbers)}>"
        linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
        exec(compile(source, name, "exec"), self)
        return self


@pytest.fixture
def notebook(pixi, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cells = Notebook(__name__="__main__").run(PRELUDE)
    yield cells
    if "wf" in cells:
        cells["wf"].close()


@pytest.fixture
def script(pixi, tmp_path):
    """Write a program for a kernel of its own, and return its path."""

    def write(source):
        (tmp_path / "kernel.py").write_text(PRELUDE + textwrap.dedent(source))
        return tmp_path / "kernel.py"

    return write


@pytest.fixture
def is_running():
    def check(pid):
        try:
            return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return check
