"""The package as a user gets it: in a clean environment, away from the checkout."""

import itertools
import json
import os
import shutil
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version
from uv import find_uv_bin

from tests.kernels import run_with_kernel

ROOT = Path(__file__).parents[1]
MAIN_JOB = """
import importlib, pkgutil, sys
import numpy as np
import bioimageflow_nb
from bioimageflow_nb import Workflow, open_source, samples, view
from bioimageflow_nb.tools import Files, GaussianSmooth, LabelObjects, MeasureObjects, Threshold

assert bioimageflow_nb.__file__.startswith(sys.prefix)
for module in pkgutil.walk_packages(bioimageflow_nb.__path__, "bioimageflow_nb."):
    if not module.name.endswith(".dask_cluster"):  # It needs an extra.
        importlib.import_module(module.name)

with Workflow("results") as wf:
    raw = Files()(path=samples.write_nuclei(".", 1))
    mask = Threshold()(image=GaussianSmooth()(image=raw["path"], sigma=2.0)["image"])
    nuclei = LabelObjects()(mask=mask["mask"])
    cells = MeasureObjects()(labels=nuclei["labels"], image=raw["path"])

assert len(wf.compute(cells)) == np.asarray(open_source("truth/nuclei_1.tif")).max()
for widget in (wf.show(), view(raw["path"], labels=nuclei["labels"])):
    assert "application/vnd.jupyter.widget-view+json" in str(widget._repr_mimebundle_())
"""

# These would choose another Python or package, or compile more than once what is imported.
NOT_INHERITED = ("PYTHONPATH", "UV_PYTHON", "UV_COMPILE_BYTECODE", "PYTHONDONTWRITEBYTECODE")

pytestmark = pytest.mark.timeout(900)


class Environment:
    def __init__(self, folder, python):
        self.folder, self.prefix = folder, folder / "environment"
        self.programs = self.prefix / Path(sys.executable).parent.name
        self.run(find_uv_bin(), "venv", "--python", python, self.prefix)

    def run(self, *command):
        inherited = {name: value for name, value in os.environ.items() if name not in NOT_INHERITED}
        own = {"VIRTUAL_ENV": self.prefix, "JUPYTER_DATA_DIR": self.folder, "IPYTHONDIR": self.folder}
        done = run_with_kernel(command, cwd=self.folder, env=inherited | own)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def pip(self, *arguments):
        return self.run(find_uv_bin(), "pip", *arguments)

    def program(self, name, *arguments):
        return self.run(self.programs / name, *arguments)


PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
# Each takes over a minute, so by default two run, which between them have every value.
COMBINATIONS = [("git", "3.12", "newest"), ("wheel", "3.13", "lowest")]
if os.environ.get("EVERY_INSTALLATION"):
    COMBINATIONS = list(itertools.product(*zip(*COMBINATIONS, strict=True)))


@pytest.mark.parametrize(("origin", "python", "versions"), COMBINATIONS)
def test_the_main_job_runs_and_the_widgets_show(tmp_path, require, origin, python, versions):
    require(os.environ.get("PYTHON313"), "these tests download every dependency: set PYTHON313 to a Python 3.13")
    require(origin != "git" or (ROOT / ".git").exists(), "this is not a git clone")
    installed = Environment(tmp_path, os.environ["PYTHON313"] if python == "3.13" else sys.executable)
    if origin == "wheel":
        # The wheel is built from the sdist.
        installed.run(find_uv_bin(), "build", "--python", installed.prefix, "--out-dir", "dist", ROOT)
    package = next(tmp_path.glob("dist/*.whl"), f"git+{ROOT.as_uri()}")

    if versions == "newest":
        installed.pip("install", package)  # With no extra.
    else:
        install_the_lowest_versions(installed, package)

    installed.program("python", "-c", MAIN_JOB)

    if versions == "newest":
        assert "Nuclei:  19\n" in installed.program("bioimageflow-nb", "demo", "images")
    else:
        run_the_first_tutorial(installed)


if os.environ.get("EVERY_INSTALLATION"):

    def test_every_tutorial_runs_with_the_extra_lab_alone(tmp_path, require):
        require(shutil.which("pixi"), "the tutorial on environments needs pixi on PATH")
        installed = Environment(tmp_path, sys.executable)
        installed.pip("install", f"{ROOT}[lab]")

        for tutorial in copy_the_tutorials(installed):
            installed.program("jupyter-execute", tutorial)


def install_the_lowest_versions(installed, package):
    # Only what is named on the line counts as direct.
    declared = [*PROJECT["dependencies"], *PROJECT["optional-dependencies"]["lab"]]
    binaries = [f"--only-binary={Requirement(each).name}" for each in declared]
    installed.pip("install", "--resolution=lowest-direct", *binaries, package, *declared)
    versions = {each["name"]: Version(each["version"]) for each in json.loads(installed.pip("list", "--format=json"))}
    for requirement in map(Requirement, declared):
        bound = Version(next(iter(requirement.specifier)).version).release
        assert versions[canonicalize_name(requirement.name)].release[: len(bound)] == bound, requirement


def copy_the_tutorials(installed):
    installed.program("bioimageflow-nb", "tutorials")
    tutorials = sorted(installed.folder.glob("tutorials/*.ipynb"))
    assert len(tutorials) == len(list(ROOT.glob("notebooks/*.ipynb")))
    return tutorials


def run_the_first_tutorial(installed):
    tutorials = copy_the_tutorials(installed)
    installed.program("jupyter-execute", "--inplace", tutorials[0])
    widgets = json.loads(tutorials[0].read_bytes())["metadata"]["widgets"]["application/vnd.jupyter.widget-state+json"]
    assert {"AnyModel", "CytoscapeModel"} <= {model["model_name"] for model in widgets["state"].values()}
