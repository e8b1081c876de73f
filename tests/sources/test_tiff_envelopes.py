"""Files of one kind skip composing and parsing, which must never show."""

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal

from bioimageflow_nb.sources import open_source, write_tiff


@pytest.mark.parametrize("suffix", [".tif", ".ome.tif"])
@pytest.mark.parametrize(("shape", "axes"), [((7, 9), "YX"), ((7, 9, 3), "YXS"), ((2, 3, 7, 9), "CZYX")])
def test_later_files_of_a_kind_have_their_own_pixels_and_the_same_bytes(tmp_path, suffix, shape, axes):
    first, second = np.random.default_rng(0).integers(0, 255, (2, *shape), "uint8")
    paths = [tmp_path / f"{number}{suffix}" for number in range(4)]
    arrays = [first, second, first, second.astype(">u2")]

    for path, array in zip(paths, arrays, strict=True):
        write_tiff(path, array, axes=axes, pixel_size={"Y": 0.123, "X": 0.123})

    assert paths[0].read_bytes() == paths[2].read_bytes()
    assert_array_equal(tifffile.imread(paths[1]), second.swapaxes(0, 1) if "C" in axes else second)
    for path, array in zip(paths, arrays, strict=True):
        assert_array_equal(open_source(path)[...], array)


def test_files_of_one_size_keep_their_own_description(tmp_path):
    for size, shape, dtype in [
        (2, (4, 6), "uint16"),
        (4, (4, 6), "uint16"),
        (4, (6, 4), "uint16"),
        (4, (6, 4), "int16"),
    ]:
        for _ in range(2):
            write_tiff(tmp_path / "a.tif", np.ones(shape, dtype), pixel_size={"Y": size, "X": size})
            source = open_source(tmp_path / "a.tif")
            assert (source.pixel_size.pop("X"), source.shape, source.dtype) == (size, shape, dtype)


def test_damage_behind_the_pixels_is_noticed_in_a_file_of_a_known_kind(tmp_path):
    path = tmp_path / "a.tif"
    write_tiff(path, np.ones((5, 8, 8), "uint8"), axes="ZYX")
    open_source(path)
    with tifffile.TiffFile(path) as file:
        last_link = file.pages.next_page_offset
    with open(path, "r+b") as stream:
        stream.seek(last_link)
        stream.write(b"\xff\xff\xff\x0f")

    with pytest.raises(OSError, match="cut off"):
        open_source(path)
