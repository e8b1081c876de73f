import math

import numpy as np
import pytest

from bioimageflow_nb.sources import ChannelSource, from_spec, open_source


def open_all(shared_data, expected):
    for key, facts in expected["arrays"]["values"].items():
        path, _, internal_path = key.partition("::")
        yield key, open_source(shared_data / path, internal_path or None), facts


def test_every_array_has_its_reference_values(shared_data, expected):
    for key, source, facts in open_all(shared_data, expected):
        pixels = np.asarray(source)
        total = math.fsum(pixels.ravel().tolist()) if pixels.dtype.kind == "f" else pixels.sum(dtype="int64")

        assert (source.shape, source.dtype) == (tuple(facts["shape"]), facts["dtype"]), key
        assert (pixels.shape, pixels.dtype) == (source.shape, source.dtype), key
        assert (pixels.min(), pixels.max(), total) == (facts["min"], facts["max"], facts["sum"]), key
        region = tuple(slice(size // 3, size // 3 + size // 2 + 1) for size in source.shape)
        np.testing.assert_array_equal(from_spec(source.to_spec())[region], pixels[region], err_msg=key)


def test_every_array_has_its_reference_description(shared_data, expected):
    for key, source, facts in open_all(shared_data, expected):
        says_nothing = key.startswith(("gala_em", "qcanet_embryo/centres", "n5_z5py/z5py.n5"))
        assert source.axes == (None if says_nothing else facts["axes"]), key
        for name in {"chunks", "shards"} & set(facts):
            assert getattr(source, name) == (facts[name] and tuple(facts[name])), key
        if key.startswith(("imagej_tiffs", "cellp")):
            sizes = {axis.upper(): size for axis, size in facts.get("pixel_size", {}).items() if axis != "unit"}
            assert (source.pixel_size or {}) == pytest.approx(sizes), key
        if "element_size_um" in facts:
            assert source.pixel_size == dict(zip("ZYX", facts["element_size_um"], strict=True))


def test_an_ome_zarr_is_its_finest_level(shared_data):
    image = open_source(shared_data / "omezarr_v04/xy_8bit__nuclei_PLK1_control.ome.zarr")

    assert [level.shape[-1] for level in image.levels] == [682, 341, 170]
    assert [level.pixel_size["X"] for level in image.levels] == pytest.approx([0.166053, 0.332106, 0.664213], abs=1e-6)
    assert [level.axes for level in ChannelSource(image, "Channel 0").levels] == ["TZYX"] * 3


def test_a_scale_without_a_unit_is_not_passed_off_as_micrometres(shared_data):
    labels = open_source(shared_data / "omezarr_v05_sharded/embryo.ome.zarr", "labels/nuclei")

    assert (labels.dtype, len(labels.levels), labels.pixel_size) == ("uint32", 2, None)


@pytest.mark.parametrize("folder", ["master", "companion"])
def test_any_file_of_an_ome_set_opens_the_whole_stack(shared_data, folder):
    import tifffile

    files = sorted((shared_data / "ome_tiff" / folder).glob("*.tiff"))
    planes = [tifffile.imread(file, key=0, is_ome=False) for file in files]

    np.testing.assert_array_equal(open_source(files[3]), planes)


def test_n5_has_the_axis_order_of_the_same_picture(shared_data):
    folder = shared_data / "n5_z5py"
    np.testing.assert_array_equal(open_source(folder / "z5py.n5"), open_source(folder / "reference_image.png"))
