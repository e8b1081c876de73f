import numpy as np

from bioimageflow_nb import open_source
from tests.sources.vendor_files import describe_scenes, write_czi


def test_the_examples_run(manual, tmp_path):
    scenes = np.random.default_rng(0).integers(0, 4000, (2, 2, 3, 40, 50), dtype="uint16")
    describe_scenes(write_czi(tmp_path / "plate.czi", *scenes))

    names = manual("sources").run() | manual("file-formats").run()

    assert names["projection"].sum() == 900 * 50 * 50
    np.testing.assert_array_equal([open_source(path)[...] for path in names["scenes"]["image"]], scenes)
