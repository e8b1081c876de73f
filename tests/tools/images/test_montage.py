import imageio.v3 as iio
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from skimage.segmentation import find_boundaries

from bioimageflow_nb import Workflow, samples
from bioimageflow_nb.tools import Files, Montage

YELLOW = (255, 214, 0)


def first_tile(path, size):
    return iio.imread(path)[24 : 24 + size, 6 : 6 + size]


def test_outlines_are_the_inner_boundaries_in_the_middle_plane(row, tiff, size):
    image, truth = samples.nuclei((64, 64), 4, gap=-3)
    stacks = [tiff(np.stack([0 * plane, plane, 0 * plane]), "ZYX") for plane in (image, truth)]
    size(1024)

    tile = first_tile(row(Montage, image=stacks[0], labels=stacks[1], tile_size=64).montage, 64)

    outlines = find_boundaries(truth, mode="inner")
    assert_array_equal((tile == YELLOW).all(axis=-1), outlines)
    assert np.corrcoef(tile[~outlines, 0], image[~outlines])[0, 1] > 0.99


@pytest.mark.parametrize(
    ("axes", "colours"), [("YXS", [[255, 0, 0], [0, 255, 0]]), ("YXC", [[0, 255, 0], [255, 0, 255]])]
)
def test_colours_stay_and_channels_are_green_and_magenta(row, tiff, axes, colours):
    pixels = np.zeros((32, 32, 3), "uint8")
    pixels[:16, :, 0] = pixels[16:, :, 1] = 90

    assert first_tile(row(Montage, image=tiff(pixels, axes), tile_size=32).montage, 32)[[0, -1], 0].tolist() == colours


def test_rows_are_spread_over_sheets_and_blank_images_are_black(tmp_path, tiff):
    files = [tiff(np.full((20, 40), value, "float32")) for value in (0, np.nan, np.inf, 7, 7)]
    with Workflow(storage_path=tmp_path / "results") as workflow:
        raw = Files()(files=files)
        sheets = Montage()(image=raw["path"], caption=raw["stem"], columns=2, rows=2, tile_size=32)

    paths = workflow.compute(sheets)["montage"]

    assert paths.factorize()[0].tolist() == [0, 0, 0, 0, 1]
    assert [iio.imread(path).shape for path in paths.unique()] == [(86, 82, 3), (46, 44, 3)]
    assert not first_tile(paths.iloc[0], 16).any()


def test_a_sheet_too_large_to_draw_is_refused(row, tiff):
    with pytest.raises(ValueError, match="tile_size=100000"):
        row(Montage, image=tiff(np.eye(5)), tile_size=100_000)
