import itertools

import pytest

from bioimageflow_nb import Workflow
from bioimageflow_nb.authoring import writing
from bioimageflow_nb.blocks import common, grid
from bioimageflow_nb.sources import creating, write_tiff
from bioimageflow_nb.tools.segmentation import splitting


@pytest.fixture
def lower_limits(monkeypatch):
    """Make every image of more than `voxels` large: stored as OME-Zarr, and cut into blocks of about that size."""

    def lower(voxels):
        derive = grid._derive
        monkeypatch.setattr(writing, "SMALL_VOXELS", voxels)
        monkeypatch.setattr(splitting, "IN_MEMORY_VOXELS", voxels)
        monkeypatch.setattr(common, "BLOCK_VOXELS", voxels)
        monkeypatch.setattr(grid, "_MAX_BLOCK_VOXELS", voxels)
        monkeypatch.setattr(grid, "_derive", lambda source, unit, halo, _: derive(source, unit, halo, voxels))
        monkeypatch.setattr(creating, "_CHUNK_VOXELS", voxels)

    return lower


@pytest.fixture(params=["small", "large"])
def size(request, lower_limits):
    """Runs a test whole and block-wise. A test of large images calls it with the number of voxels in a block."""
    if request.param == "small":
        return lambda voxels: ".tif"
    return lambda voxels: lower_limits(voxels) or ".zarr"


@pytest.fixture
def run(tmp_path):
    """The table of one tool on constant inputs."""

    def compute(tool, **inputs):
        with Workflow(storage_path=tmp_path / "results") as workflow:
            node = tool()(**inputs)
        return workflow.compute(node)

    return compute


@pytest.fixture
def row(run):
    """The one row of that table."""

    def only(tool, **inputs):
        [record] = run(tool, **inputs).itertuples(index=False)
        return record

    return only


@pytest.fixture
def tiff(tmp_path):
    numbers = itertools.count()

    def write(array, axes=None, **description):
        path = tmp_path / f"image{next(numbers)}.tif"
        write_tiff(path, array, axes=axes, **description)
        return path

    return write
