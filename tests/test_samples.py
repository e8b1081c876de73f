import numpy as np
import pandas as pd
import pytest
import tifffile
from scipy import ndimage

from bioimageflow_nb import open_source, samples


def objects(image):
    return ndimage.label(ndimage.gaussian_filter(image, 1) > 600)


def test_the_seed_decides_the_pixels():
    assert (samples.nuclei(seed=1).image == samples.nuclei(seed=1).image).all()
    assert (samples.nuclei(seed=1).image != samples.nuclei(seed=2).image).any()


def test_too_many_nuclei_are_refused():
    with pytest.raises(ValueError, match="do not fit"):
        samples.nuclei((64, 64), count=50)


def test_more_images_leave_the_earlier_ones_alone(tmp_path):
    first = samples.write_nuclei(tmp_path, 1) / "nuclei_1.tif"
    first.write_bytes(b"edited")

    images = samples.write_nuclei(tmp_path, 2)

    assert first.read_bytes() == b"edited"
    assert (
        objects(tifffile.imread(images / "nuclei_2.tif"))[1] == tifffile.imread(tmp_path / "truth/nuclei_2.tif").max()
    )


def test_a_volume_has_40_nuclei_in_a_whole_tile_and_is_filled_to_its_edges(tmp_path):
    volume = open_source(samples.write_volume(tmp_path / "volume.ome.zarr", (40, 320, 350)))

    assert (volume.shape, volume.axes) == ((40, 320, 350), "ZYX")
    assert objects(volume[:, :, :320])[1] == 40
    assert np.median(volume[:, :, -1]) == pytest.approx(200, abs=10)


def test_a_plate_responds_as_its_map_says(tmp_path):
    images = samples.write_plate(tmp_path)
    drugs = pd.read_csv(tmp_path / "plate_map.csv", index_col=0, nrows=4)
    doses = pd.read_csv(tmp_path / "plate_map.csv", index_col=0, skiprows=6)

    assert len(list(images.iterdir())) == 2 * doses.size == 40
    for (row, column), dose in doses.stack().items():
        effect = dose / (dose + 3) * (drugs.loc[row, column] == "active")
        labels, count = objects(tifffile.imread(images / f"screen_{row}0{column}_w1.tif"))
        marker = tifffile.imread(images / f"screen_{row}0{column}_w2.tif")
        assert count == pytest.approx(24 - 12 * effect, abs=2.5)
        assert np.median(marker[labels > 0]) == pytest.approx(400 + 600 * effect, abs=40)
