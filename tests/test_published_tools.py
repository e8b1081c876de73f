"""BioImageFlow's own packages, from the index. benchmarks/bioimageflow_tools.py compares all their tools."""

import os
from pathlib import Path

import numpy as np
import pytest
import tifffile
from skimage.restoration import denoise_tv_chambolle

from bioimageflow_nb import Workflow, compat, unload_versioned_package
from bioimageflow_nb.tools import Files

VERSIONS = dict.fromkeys(["io", "measurement", "restoration", "sairpico", "spot"], "0.2.2")
VERSIONS |= dict.fromkeys(["segmentation", "tracking"], "0.3.2")


@pytest.fixture(scope="module")
def packages(require):
    require(os.environ.get("PYTHON313"), "these tests download packages, as those of installation do: set PYTHON313")
    yield {name: compat.require(f"bioimageflow-{name}-tools=={version}") for name, version in VERSIONS.items()}
    for name, version in VERSIONS.items():
        unload_versioned_package(f"bioimageflow-{name}-tools", version)


def test_all_names_import(packages):
    assert len({getattr(package, name) for package in packages.values() for name in package.__all__}) == 70


def test_the_manuals_example_denoises_as_scikit_image_does_and_finds_every_nucleus(packages, manual):
    exec(manual("packages").examples[0], names := {})

    denoised = tifffile.imread(names["denoised"].compute()["output_image"].iloc[0])
    raw = tifffile.imread("data/images/nuclei_1.tif").astype("float32")
    np.testing.assert_allclose(denoised, denoise_tv_chambolle(raw, weight=100), rtol=1e-3)
    assert len(names["table"]) == sum(tifffile.imread(f"data/truth/nuclei_{n}.tif").max() for n in (1, 2))
    assert all(each.cached for each in names["wf"].plan().values())
    assert "TotalVariationDenoise (bioimageflow_restoration_tools 0.2.2)" in str(names["wf"].methods())
    assert " bioimageflow-restoration-tools 0.2.2" in str(names["wf"].methods())


def test_a_collective_tool_paints_tracks_in_a_worker_and_leaves_an_empty_movie_empty(packages, tmp_path):
    movie = np.zeros((2, 8, 8), "uint16")
    tifffile.imwrite(tmp_path / "empty.tif", movie, metadata={"axes": "TYX"})
    movie[0, 1:3, 1:3], movie[1, 2:4, 1:3] = 7, 9
    tifffile.imwrite(tmp_path / "moving.tif", movie, metadata={"axes": "TYX"})
    tracking = packages["tracking"]
    with Workflow(tmp_path / "results", max_workers=2):
        movies = Files()(path=tmp_path, pattern="*.tif")["path"]
        tracks = tracking.NearestNeighborLink()(tracking.LabelsToObjects()(label_image=movies))
        painted = tracking.TracksToLabels()(label_image=movies, track_id=tracks, frame=tracks, label=tracks)

    found = {Path(path).name: tifffile.imread(path) for path in painted.compute()["output_label_image"]}

    np.testing.assert_equal(found, {"empty_tracks.tif": 0 * movie, "moving_tracks.tif": movie > 0})
