import pickle

import imagecodecs
import imageio.v3 as iio
import numpy as np
import pytest
from PIL import Image

from bioimageflow_nb.sources import open_source

PIXELS = np.random.default_rng(0).integers(0, 256, (30, 41, 4), dtype="uint8")


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
@pytest.mark.parametrize("samples", [0, slice(2), slice(3), slice(4)])
def test_a_png_keeps_all_its_bits(tmp_path, dtype, samples):
    array = np.ascontiguousarray(PIXELS[..., samples], dtype) * (np.iinfo(dtype).max // 255)
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(array))
    source = pickle.loads(pickle.dumps(open_source(tmp_path / "a.png")))

    assert source.axes == "YXS"[: array.ndim]
    np.testing.assert_array_equal(source[...], array, strict=True)
    source[3:9][...] = 0
    np.testing.assert_array_equal(source[3:9, 5:], array[3:9, 5:])


@pytest.mark.parametrize(
    ("mode", "options", "seen_as"),
    [("1", {}, "L"), ("P", {}, "RGB"), ("P", {"transparency": 0}, "RGB"), ("L", {"transparency": 0}, "L")],
)
def test_a_png_with_a_palette_or_transparent_colour(tmp_path, mode, options, seen_as):
    picture = Image.fromarray(PIXELS[..., :3]).convert(mode)
    picture.save(tmp_path / "a.png", **options)

    np.testing.assert_array_equal(open_source(tmp_path / "a.png"), np.asarray(picture.convert(seen_as)))


@pytest.mark.parametrize("name", ["a.JPG", "a.bmp"])
@pytest.mark.parametrize("samples", [0, slice(3)])
def test_other_pictures_match_imageio(tmp_path, name, samples):
    Image.fromarray(PIXELS[..., samples]).save(tmp_path / name)

    np.testing.assert_array_equal(open_source(tmp_path / name)[...], iio.imread(tmp_path / name), strict=True)


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.bmp"])
@pytest.mark.parametrize("fraction", [0, 0.005, 0.5, 0.9])
def test_a_cut_off_picture_is_named(tmp_path, name, fraction):
    path = tmp_path / name
    Image.fromarray(PIXELS[..., :3]).save(path)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * fraction)])

    with pytest.raises(OSError, match=f"Cannot read .*{name}"):
        np.asarray(open_source(path))


def test_a_flipped_bit_in_a_png_is_noticed(tmp_path):
    content = bytearray(imagecodecs.png_encode(PIXELS))
    content[2000] ^= 1
    (tmp_path / "a.png").write_bytes(content)

    with pytest.raises(OSError, match=r"Cannot read .*a\.png"):
        np.asarray(open_source(tmp_path / "a.png"))


def test_an_animated_png_is_not_taken_for_its_first_frame(tmp_path):
    iio.imwrite(tmp_path / "a.png", np.stack([PIXELS, PIXELS[::-1]]))

    with pytest.raises(OSError, match="animated"):
        open_source(tmp_path / "a.png")


def test_a_picture_cannot_be_opened_for_writing(tmp_path):
    iio.imwrite(tmp_path / "a.png", PIXELS)

    with pytest.raises(ValueError, match="create_source"):
        open_source(tmp_path / "a.png", mode="r+")


def test_the_inks_of_a_cmyk_jpeg_are_not_taken_for_rgba(tmp_path):
    Image.new("CMYK", (8, 8), (0, 255, 255, 0)).save(tmp_path / "red.jpg", quality=100)

    assert open_source(tmp_path / "red.jpg")[0, 0].tolist() == [255, 0, 0]
