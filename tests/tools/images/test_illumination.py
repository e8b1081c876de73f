import tracemalloc

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose

from bioimageflow_nb import Workflow, samples
from bioimageflow_nb import tools as t
from bioimageflow_nb.sources import ImageInfo, open_source, write_tiff
from bioimageflow_nb.tools.illumination import flat_field


def vignette(shape, strength=0.4):
    y, x = np.ogrid[-1 : 1 : shape[0] * 1j, -1 : 1 : shape[1] * 1j]
    light = 1 - strength * ((y - 0.2) ** 2 + x**2) / 2.5
    return light / light.mean()


def test_the_flat_field_of_a_slide_is_within_2_percent_of_basics(shared_data, row, tiff):
    tiles = tifffile.imread(shared_data / "basic_flatfield/wsi_brain.tif")
    basic = np.load(shared_data / "basic_flatfield/wsi_brain_reference.npz")["flatfield-flatonly"]

    flat = tifffile.imread(row(t.EstimateIllumination, images=[tiff(tile) for tile in tiles]).flat_field)

    assert np.abs(1 / basic - 1).mean() > 0.09
    assert np.abs(flat / basic - 1).mean() < 0.01
    assert np.percentile(np.abs(flat / basic - 1), 99) < 0.02


@pytest.mark.parametrize(("count", "mean_error"), [(1, 0.03), (4, 0.02), (30, 0.02)])
def test_bright_cells_do_not_show_in_the_flat_field(row, tiff, count, mean_error):
    light = vignette((201, 263))
    images = [tiff(samples.nuclei(light.shape, 25, seed=seed).image * light + 100) for seed in range(count)]

    flat = tifffile.imread(row(t.EstimateIllumination, images=images, offset=100).flat_field)

    assert flat.mean() == pytest.approx(1, abs=1e-5)
    assert np.abs(flat / light - 1).mean() < mean_error


def test_each_channel_of_a_stack_is_evened_out_by_its_own_field(tmp_path, size):
    light = np.stack([vignette((70, 150)), vignette((70, 150), 0.2)[::-1]])
    dark = np.random.default_rng(0).integers(90, 110, (70, 150)).astype("uint16")
    info = ImageInfo("ZCYX", {"Z": 2.0, "Y": 0.5, "X": 0.5}, channel_names=("DAPI", "GFP"))
    (tmp_path / "sites").mkdir()
    write_tiff(tmp_path / "dark.tif", dark)
    for number in range(3):
        write_tiff(tmp_path / f"sites/{number}.tif", (np.stack([2000 * light] * 6) + dark).astype("uint16"), info=info)
    suffix = size(2**14)

    with Workflow(tmp_path / "results") as wf:
        sites = t.Files()(path=tmp_path / "sites")
        flat = t.EstimateIllumination()(images=t.GroupRows()(sites)["path"], dark=tmp_path / "dark.tif")
        even = t.CorrectIllumination()(image=sites["path"], flat_field=flat["flat_field"], dark=tmp_path / "dark.tif")
    path, field = wf.compute(even)["image"].iloc[0], open_source(wf.compute(flat)["flat_field"].item())

    assert path.endswith(suffix)
    assert (field.axes, field.channel_names, field.pixel_size) == ("CYX", ("DAPI", "GFP"), {"Y": 0.5, "X": 0.5})
    assert_allclose(field[...], light, rtol=0.02)
    assert (open_source(path).pixel_size, open_source(path).dtype) == (info.pixel_size, "float32")
    assert_allclose(open_source(path)[...], 2000, rtol=0.02)


def test_a_large_flat_field_equals_a_small_one(row, tiff, lower_limits):
    images = [samples.nuclei((150, 300), 8, seed=seed).image for seed in range(3)]
    whole = open_source(row(t.EstimateIllumination, images=[tiff(each) for each in images]).flat_field)
    lower_limits(2**12)

    path = row(t.EstimateIllumination, images=[tiff(each[None], "CYX") for each in images], channel=0).flat_field

    assert path.endswith(".zarr")
    assert_allclose(open_source(path)[...], whole[...], rtol=1e-6)


def test_memory_does_not_grow_with_the_number_of_images(tiff, monkeypatch):
    monkeypatch.setattr(flat_field, "_MOST_PLANES", 16)
    image = open_source(tiff(np.full((256, 256), 7, "uint16"), "YX"))

    def peak(count):
        tracemalloc.start()
        try:
            assert_allclose(flat_field.estimate_flat_field([image] * count, None, 0)[...], 1, rtol=1e-6)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(16) + 8 * image.size * 2 > peak(5000)


def test_nan_is_left_out_of_the_estimate_and_stays_in_the_image(row, tiff):
    holed = np.full((20, 20), 50, "float32")
    holed[3, 3] = np.nan

    flat = row(t.EstimateIllumination, images=[tiff(holed), tiff(holed[::-1])]).flat_field
    even = row(t.CorrectIllumination, image=tiff(holed), flat_field=flat, offset=60).image

    assert_allclose(tifffile.imread(even), holed - 60, rtol=1e-6)


def test_what_gives_no_flat_field_is_refused(row, tiff):
    lit, black = np.full((20, 20), 50, "uint8"), np.zeros((20, 20), "uint8")

    with pytest.raises(ValueError, match=r"Image 2 of the group has .* \(1, 20, 10\)"):
        row(t.EstimateIllumination, images=[tiff(lit), tiff(lit[:, :10])])
    with pytest.raises(ValueError, match=r"b, a, and the first has .* a, b"):
        row(t.EstimateIllumination, images=[tiff([lit, lit], "CYX", channel_names=[*each]) for each in ("ab", "ba")])
    with pytest.raises(ValueError, match="0 or less"):
        row(t.EstimateIllumination, images=[tiff(lit)], offset=50)
    with pytest.raises(Exception, match="must be above 0 everywhere"):
        row(t.CorrectIllumination, image=tiff(lit), flat_field=tiff(black))
    with pytest.raises(ValueError, match="one shape"):
        row(t.CorrectIllumination, image=tiff(lit), flat_field=tiff(lit[:10]))


def test_colour_images_are_evened_out_by_their_own_flat_field(row, tiff):
    light = np.stack([vignette((70, 150), strength) for strength in (0.1, 0.25, 0.4)], axis=-1)
    image = tiff((200 * light).round().astype("uint8"), "YXS")

    flat = row(t.EstimateIllumination, images=[image] * 30).flat_field
    even = open_source(row(t.CorrectIllumination, image=image, flat_field=flat).image)

    assert even.axes == "YXS"
    assert_allclose(even[...], 200, rtol=0.02)
