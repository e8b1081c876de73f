import numpy as np
import pytest
import tifffile
from scipy import ndimage

from bioimageflow_nb import samples
from bioimageflow_nb.tools import MeasureQuality


def site(blur, count=12, brightness=800, noise=20):
    signal = ndimage.gaussian_filter(
        brightness * (samples.nuclei(count=count, radius=14).truth > 0.0), blur, output=float
    )
    return signal + np.random.default_rng(0).normal(200, noise, signal.shape)


def test_focus_falls_with_blur_whatever_the_number_and_brightness_of_the_cells(row, tiff):
    kinds = [{}, {"count": 2}, {"brightness": 150}, {"noise": 0}]

    focus = np.array(
        [[row(MeasureQuality, image=tiff(site(blur, **kind))).focus for kind in kinds] for blur in (0, 1, 2, 4)]
    )

    assert (focus[:-1].min(axis=1) > focus[1:].max(axis=1)).all()
    assert focus[0] == pytest.approx(1, abs=0.15)


def test_focus_tells_a_real_image_from_its_blurred_copy(shared_data, row, tiff):
    image = tifffile.imread(shared_data / "cellprofiler_human/AS_09125_050116030001_D03f00d0.tif").astype(float)
    blurred = ndimage.gaussian_filter(image, 2) + np.random.default_rng(0).normal(0, 3, image.shape)

    assert row(MeasureQuality, image=tiff(blurred)).focus < 0.75 * row(MeasureQuality, image=tiff(image)).focus


def test_the_levels_of_a_stack_are_numpys_whole_and_in_blocks(row, tiff, lower_limits):
    stack = np.stack([site(1, brightness=4000)[:100, :130], site(2)[:100, :130]]).clip(0, 4095).astype("uint16")
    whole = row(MeasureQuality, image=tiff(stack, "ZYX"))
    lower_limits(4096)

    assert whole.saturated == pytest.approx(np.mean(stack == 4095))
    assert whole.saturated > 0.01
    assert (whole.background, whole.brightest) == pytest.approx(np.percentile(stack, [10, 99.9]))
    assert row(MeasureQuality, image=tiff(stack[None], "CZYX")) == pytest.approx(whole, rel=1e-5)


def test_an_image_of_nothing_has_no_focus(run, tiff):
    noise = site(0, brightness=0)
    holed = site(1)
    holed[5, 5] = np.nan
    frames = np.stack([noise, 0 * noise, 0 * noise + 4095, np.nan * noise, holed])

    table = run(MeasureQuality, image=tiff(frames, "TYX"))

    assert table["focus"].isna().tolist() == [True, True, True, True, False]
    assert table["saturated"].tolist() == pytest.approx([0, 0, 1, np.nan, 0], nan_ok=True)
    assert table["noise"].iloc[0] == pytest.approx(20, rel=0.02)
