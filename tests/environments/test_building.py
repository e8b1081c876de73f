import shutil
import sys

import pytest

from bioimageflow_nb import EnvironmentBuildError
from bioimageflow_nb.execution.environments import building

pytestmark = pytest.mark.timeout(600)

# While Wetlands reads the new environment, one of its files gains and loses links, as it does when another build takes
# the same package from the cache. The file is first made a copy, to leave the builds of other tests in peace.
DISTURBED_PIXI = """#!{python}
import os, shutil, subprocess, sys
from pathlib import Path

command, checks = [{pixi!r}, *sys.argv[1:]], Path({checks!r})
if command[-1].endswith("runtime-content.py"):
    with checks.open("a") as log:
        log.write(".")
    if len(checks.read_text()) <= {times}:
        largest = max(Path.cwd().glob(".pixi/**/debugpy/**/*.*"), key=lambda path: path.stat().st_size)
        os.replace(shutil.copy(largest, "copy"), largest)
        check = subprocess.Popen(command)
        while check.poll() is None:
            os.link(largest, "link")
            os.unlink("link")
        sys.exit(check.returncode)
os.execv(command[0], command)
"""
CELL = """
    @tool(environment=OLD)
    def minor() -> int:
        return sys.version_info.minor

    with Workflow("results", wetlands_config={"wetlands_instance_path": "wetlands", "pixi_executable": pixi}):
        table = minor().compute()
"""


@pytest.fixture
def disturb(notebook, tmp_path):
    """Have the first few checks of an environment disturbed. Returns the file that gets a dot for each check."""

    def install(times):
        pixi, checks = tmp_path / "pixi", tmp_path / "checks"
        values = {"python": sys.executable, "pixi": shutil.which("pixi"), "checks": str(checks), "times": times}
        pixi.write_text(DISTURBED_PIXI.format(**values))
        pixi.chmod(0o755)
        notebook["pixi"] = pixi
        return checks

    return install


def test_a_build_survives_another_that_links_the_same_packages(notebook, disturb):
    checks = disturb(times=1)

    assert notebook.run(CELL)["table"]["minor"].item() == 9
    assert checks.read_text() == ".."


def test_a_build_that_is_always_disturbed_says_what_to_do(notebook, disturb, monkeypatch):
    monkeypatch.setattr(building, "_ATTEMPTS", 2)
    checks = disturb(times=9)

    with pytest.raises(EnvironmentBuildError, match="no other environment is being built"):
        notebook.run(CELL)

    assert checks.read_text() == ".."
