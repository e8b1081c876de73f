"""The last release itself, taken from the repository's history, leaves work that this version must take up."""

import io
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.ndimage
import skimage.measure

from bioimageflow_nb import Workflow, blocks, provenance
from tests.formats import released
from tests.formats.released import PIXELS

RELEASE = "41d252e"
ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def left(require, tmp_path_factory):
    require(shutil.which("git"), "the last release is taken from git")
    archive = subprocess.run(["git", "archive", RELEASE, "bioimageflow_nb"], cwd=ROOT, capture_output=True)
    if archive.returncode:  # As in a shallow clone. The files of test_fixtures.py need no history.
        pytest.skip(f"this checkout lacks the commit {RELEASE}")
    folder = tmp_path_factory.mktemp("release")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder / "library", filter="data")
    environment = os.environ | {"PYTHONPATH": str(folder / "library")}
    subprocess.run([sys.executable, "-P", released.__file__], cwd=folder, env=environment, check=True)
    shutil.rmtree(folder / "library")
    return folder


@pytest.fixture(autouse=True)
def in_its_folder(left, monkeypatch):
    monkeypatch.chdir(left)


def folder_of(operation):
    (folder,) = Path(operation.__name__).iterdir()
    return folder


def resumed(operation):
    return operation(resume_from=folder_of(operation), **released.options_of(operation))


def test_a_filter_of_wrapped_sources_is_resumed():
    expected = scipy.ndimage.gaussian_filter(PIXELS.astype(float), 0.3, mode="mirror")

    np.testing.assert_allclose(resumed(released.smooth), expected, atol=1e-4)


def test_a_run_of_several_stages_is_reattached():
    assert np.array_equal(blocks.reattach(folder_of(released.label)), skimage.measure.label(PIXELS > 5))


def test_measurements_in_a_journal_are_read():
    assert resumed(released.measure)["area"].tolist() == np.bincount(PIXELS.ravel())[1:].tolist()


def test_a_run_of_the_users_function_is_reattached():
    assert blocks.reattach(folder_of(released.add_up)) == PIXELS.reshape(2, 4, 2, 4).sum((1, 3)).ravel().tolist()


def test_a_saved_workflow_of_built_in_tools_gives_the_same_table_on_its_store():
    before, labels = pd.read_parquet("cells.parquet"), Path("labels.txt").read_text(encoding="utf-8")

    now = Workflow.load("workflow.json").compute("cells")

    assert len(before) > 10
    pd.testing.assert_frame_equal(now[before.columns], before)
    assert provenance(labels).steps["nuclei"].parameters["min_size"] == 9
