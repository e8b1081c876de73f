import pytest

from bioimageflow_nb import Workflow
from bioimageflow_nb.sources import write_tiff
from bioimageflow_nb.tools import Files


@pytest.fixture
def start(tmp_path):
    """Write arrays as TIFFs, and return the node that lists them in a new workflow."""

    def start(*arrays, on_progress=None, **description):
        (tmp_path / "images").mkdir(exist_ok=True)
        for number, array in enumerate(arrays):
            write_tiff(tmp_path / "images" / f"i{number}.tif", array, **description)
        with Workflow(tmp_path / "results", on_progress=on_progress):
            return Files()(path=tmp_path / "images")

    return start
