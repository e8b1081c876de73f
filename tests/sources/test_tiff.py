import os
import random
import shutil
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

from bioimageflow_nb.sources import from_spec, open_source, write_tiff

STACK = np.random.default_rng(0).integers(1, 60_000, (5, 37, 50), dtype="uint16")
COLOUR = np.random.default_rng(1).integers(0, 256, (2, 37, 50, 3), dtype="uint8")
LAYOUTS = {
    "plain": (STACK, {}),
    "big-endian": (STACK, {"byteorder": ">"}),
    "bigtiff": (STACK, {"bigtiff": True}),
    "no description": (STACK, {"metadata": None}),
    "lzw strips": (STACK, {"compression": "lzw", "predictor": True, "rowsperstrip": 8, "byteorder": ">"}),
    "raw tiles": (STACK, {"tile": (16, 32)}),
    "zlib tiles": (STACK, {"tile": (16, 16), "compression": "zlib"}),
    "3d tiles": (STACK, {"tile": (2, 16, 16), "volumetric": True, "compression": "zlib"}),
    "3d strips": (STACK, {"volumetric": True, "rowsperstrip": 8, "compression": "zlib"}),
    "imagej": (STACK, {"imagej": True, "metadata": {"axes": "ZYX"}}),
    "imagej, one page": (STACK, {"imagej": True, "truncate": True}),
    "one page": (STACK, {"truncate": True}),
    "ome": (STACK, {"ome": True, "compression": "zstd", "metadata": {"axes": "TYX"}}),
    "singletons": (STACK[:, None, :, :, None], {"compression": "zlib"}),
    "bits": (STACK > 30_000, {}),
    "rgb": (COLOUR, {"photometric": "rgb", "tile": (16, 16), "compression": "lzw"}),
    "planar": (np.moveaxis(COLOUR, 3, 1), {"photometric": "rgb", "planarconfig": "separate", "compression": "zlib"}),
}


@pytest.fixture(params=LAYOUTS)
def stored(request, tmp_path):
    array, options = LAYOUTS[request.param]
    tifffile.imwrite(tmp_path / "image.tif", array, **options)
    return tmp_path / "image.tif", array


@settings(max_examples=15)
@given(st.data())
def test_any_region_of_any_layout(stored, data):
    path, array = stored
    index = data.draw(npst.basic_indices(array.shape, allow_newaxis=False))
    source = open_source(path)

    np.testing.assert_array_equal(source[index], array[index], strict=True)
    np.testing.assert_array_equal(source.cached(10_000)[index], array[index], strict=True)


def test_threads_read_at_once(stored):
    path, array = stored
    source = open_source(path)

    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(source.__getitem__, range(len(array)))), array)


def test_a_cut_off_file_is_named_and_never_read_in_part(stored):
    path, _ = stored
    content = path.read_bytes()

    for length in (0, 6, 100, *range(300, len(content) * 3 // 4, len(content) // 17)):
        path.write_bytes(content[:length])
        with pytest.raises(OSError, match=r"Cannot read .*image\.tif"):
            np.asarray(open_source(path))


def test_a_file_cut_between_pages_is_no_shorter_stack(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", STACK, compression="zlib", metadata=None)
    with tifffile.TiffFile(tmp_path / "a.tif") as file:
        fourth_page = file.pages[3].offset
    os.truncate(tmp_path / "a.tif", fourth_page)

    with pytest.raises(OSError, match="cut off after page 3"):
        open_source(tmp_path / "a.tif")


def test_a_damaged_tile_fails_only_the_reads_that_touch_it(tmp_path):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, STACK[0], tile=(16, 16), compression="zlib")
    path.write_bytes(path.read_bytes()[:-20] + bytes(20))
    source = open_source(path)

    assert source.chunks == (16, 16)
    np.testing.assert_array_equal(source[:32], STACK[0, :32])
    with pytest.raises(OSError, match=r"Cannot read .*a\.tif"):
        source[32:]


def test_a_region_does_not_load_the_file(tmp_path):
    write_tiff(tmp_path / "a.tif", np.ones((2000, 2000), "uint16"))
    tracemalloc.start()
    total = open_source(tmp_path / "a.tif")[500:600, 700:800].sum()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert total == 10_000
    assert peak < 4_000_000


def test_a_file_that_changed_is_not_read_by_its_old_index(tmp_path):
    write_tiff(tmp_path / "a.tif", STACK[0])
    source = open_source(tmp_path / "a.tif")
    write_tiff(tmp_path / "a.tif", STACK)

    with pytest.raises(OSError, match="changed since it was opened"):
        source[...]


def test_a_stack_saved_plane_by_plane_is_one_image(tmp_path):
    for plane in STACK:
        tifffile.imwrite(tmp_path / "a.tif", plane, append=True)
    source = open_source(tmp_path / "a.tif")

    np.testing.assert_array_equal(source, STACK)
    np.testing.assert_array_equal(source[1:3, 5:9, 7], STACK[1:3, 5:9, 7])


def test_an_old_scanimage_file_keeps_its_last_frame(tmp_path):
    frames = np.arange(20 * 64, dtype="int16").reshape(20, 8, 8)
    with tifffile.TiffWriter(tmp_path / "a.tif") as writer:
        for frame in frames:
            writer.write(frame, description="state.configPath=''", metadata=None)

    np.testing.assert_array_equal(open_source(tmp_path / "a.tif"), frames)


def test_jpeg_tiles_decode_as_in_tifffile(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", COLOUR, photometric="rgb", tile=(16, 16), compression="jpeg")
    source = open_source(tmp_path / "a.tif")

    np.testing.assert_array_equal(source[1, 10:], tifffile.imread(tmp_path / "a.tif")[1, 10:])
    assert source.axes == "ZYXS"


def test_imagej_leaves_out_a_spacing_of_one_unit(tmp_path):
    fields = {"axes": "ZYX", "unit": "nm", "zunit": "um"}
    tifffile.imwrite(tmp_path / "a.tif", STACK, imagej=True, resolution=(1 / 250, 1 / 500), metadata=fields)

    assert open_source(tmp_path / "a.tif").pixel_size == pytest.approx({"Z": 1, "Y": 0.5, "X": 0.25})


def test_series_and_levels_of_an_ome_tiff(tmp_path):
    path = tmp_path / "a.ome.tif"
    fields = {"axes": "CYX", "PhysicalSizeX": 250, "PhysicalSizeXUnit": "nm", "Channel": {"Name": ["DAPI", "GFP"]}}
    with tifffile.TiffWriter(path) as writer:
        writer.write(STACK[:2], subifds=1, metadata=fields)
        writer.write(STACK[:2, ::2, ::2], subfiletype=1)
        writer.write(COLOUR[0], photometric="rgb")

    with pytest.raises(ValueError, match=r"holds 2 arrays. Pick one of '0', '1'"):
        open_source(path)
    fine, coarse = open_source(path, "0").levels
    assert (fine.axes, fine.channel_names) == (coarse.axes, coarse.channel_names) == ("CYX", ("DAPI", "GFP"))
    assert (fine.pixel_size, coarse.pixel_size) == ({"X": 0.25}, {"X": 0.5})
    np.testing.assert_array_equal(from_spec(coarse.to_spec()), STACK[:2, ::2, ::2])
    np.testing.assert_array_equal(open_source(path, "1"), COLOUR[0])


@pytest.mark.parametrize("lost", ["multifile-Z3.ome.tiff", "multifile.companion.ome"])
def test_a_set_that_lacks_a_file_is_refused(shared_data, tmp_path, lost):
    for file in (shared_data / "ome_tiff/companion").iterdir():
        if file.name != lost:
            shutil.copyfile(file, tmp_path / file.name)

    with pytest.raises(OSError, match=r"multifile-Z1.*missing"):
        open_source(tmp_path / "multifile-Z1.ome.tiff")


@pytest.mark.parametrize("name", ["a.tif", "a.ome.tif"])
@pytest.mark.parametrize("dtype", ["uint8", "uint32", "float32"])
@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((3, 10, 11), "ZYX"),
        ((4, 10, 11), "ZYX"),
        ((10, 11, 3), "YXS"),
        ((10, 11, 4), "YXS"),
        ((10, 11, 2), "YXS"),
        ((5, 10, 3), "ZYX"),
        ((5, 1, 10, 11), "ZCYX"),
        ((2, 3, 4, 10, 11), "TCZYX"),
        ((1, 1, 1, 1, 1), "TCZYX"),
        ((11, 2, 10), "XCY"),
        ((10, 1), "YX"),
        ((2, 3, 10, 11), None),
    ],
)
def test_what_is_written_comes_back(tmp_path, name, dtype, shape, axes):
    array = np.random.default_rng(0).integers(0, 256, shape).astype(dtype)
    write_tiff(tmp_path / name, array, axes=axes)
    source = open_source(tmp_path / name)

    np.testing.assert_array_equal(source[...], array, strict=True)
    np.testing.assert_array_equal(source[1:, ..., 1:], array[1:, ..., 1:])
    assert (source.axes, source.pixel_size) == (axes, None)


@pytest.mark.parametrize("dtype", [bool, "int8", ">u2", "int32", "uint64", "float16", "float64"])
def test_every_real_dtype_is_written(tmp_path, dtype):
    array = (STACK % 100).astype(dtype)
    write_tiff(tmp_path / "a.tif", array)

    np.testing.assert_array_equal(open_source(tmp_path / "a.tif"), array)
    assert tifffile.imread(tmp_path / "a.tif").dtype.name == ("uint8" if dtype is bool else array.dtype.name)


def test_colour_is_recognised_without_axes(tmp_path):
    write_tiff(tmp_path / "a.tif", COLOUR[0])

    assert open_source(tmp_path / "a.tif").axes == "YXS"


@pytest.mark.parametrize("name", ["a.tif", "a.ome.tif"])
def test_calibration_comes_back_and_the_bytes_repeat(tmp_path, name):
    description = {
        "axes": "CZYX",
        "pixel_size": {"Z": 2.18, "Y": 0.1, "X": 0.3},
        "channel_names": ("λ=488", '<a & "b">'),
    }
    for prefix in "12":
        write_tiff(tmp_path / (prefix + name), np.stack([STACK, STACK // 2]), **description)
    source = open_source(tmp_path / f"1{name}")

    assert {field: getattr(source, field) for field in description} == description
    assert (tmp_path / f"1{name}").read_bytes() == (tmp_path / f"2{name}").read_bytes()


def test_the_file_follows_imagej_conventions(tmp_path):
    array = np.stack([STACK, STACK // 2])
    write_tiff(
        tmp_path / "a.tif", array, axes="CZYX", pixel_size={"Z": 2, "Y": 0.5, "X": 0.25}, channel_names=["a", "b"]
    )

    with tifffile.TiffFile(tmp_path / "a.tif") as file:
        fields = file.imagej_metadata
        assert [fields[key] for key in ("channels", "slices", "spacing", "unit")] == [2, 5, 2, "micron"]
        assert fields["Labels"] == ["a", "b"] * 5
        assert file.pages.first.resolution == (4, 2)
        assert file.series[0].dataoffset is not None
        np.testing.assert_array_equal(file.asarray(), array.swapaxes(0, 1))


@pytest.mark.parametrize(
    ("name", "array", "axes", "message"),
    [
        ("a.tif", np.zeros(4), None, "2 to 6 axes"),
        ("a.tif", np.zeros((0, 4)), None, "none empty"),
        ("a.tif", np.zeros((4, 4)), "ZX", "needs the axes Y and X"),
        ("a.tif", np.zeros((2, 4, 4, 3)), "CYXS", "8-bit RGB"),
        ("a.ome.tif", np.zeros((4, 4), "uint64"), None, "OME-TIFF has no uint64"),
    ],
)
def test_what_a_tiff_cannot_hold_is_refused(tmp_path, name, array, axes, message):
    with pytest.raises(ValueError, match=message):
        write_tiff(tmp_path / name, array, axes=axes)
    assert not list(tmp_path.iterdir())


def test_a_header_with_random_bytes_is_read_or_refused_by_name(stored):
    path, _ = stored
    content, rng = path.read_bytes(), random.Random(0)

    for _ in range(25):
        position = rng.randrange(400)
        path.write_bytes(content[:position] + bytes([rng.choice([0, 1, 127, 255])]) + content[position + 1 :])
        with warnings.catch_warnings(action="ignore"):
            try:
                source = open_source(path)
                outcome = len(source[(slice(60),) * source.ndim].shape) == len(source.axes or source.shape)
            except (OSError, ValueError) as error:
                outcome = "image.tif" in str(error)
        assert outcome, position
