import numpy as np
import pytest
from scipy import ndimage

from bioimageflow_nb import blocks
from bioimageflow_nb.sources import AffineSource, ExpandDimsSource, PadSource, create_source, from_spec
from bioimageflow_nb.sources.wrappers import affine

IMAGE = np.random.default_rng(0).random((9, 11))


@pytest.fixture
def stored(tmp_path):
    source = create_source(tmp_path / "a.zarr", IMAGE.shape, "float64", axes="YX", pixel_size={"Y": 2, "X": 0.5})
    source[...] = IMAGE
    return source


def in_blocks(source):
    return blocks.copy(source, block_shape=(4,) * source.ndim)


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric", "wrap"])
def test_padding_is_numpys(stored, mode):
    padded = from_spec(PadSource(stored, [(12, 3), 6], mode).to_spec())

    np.testing.assert_array_equal(in_blocks(padded), np.pad(IMAGE, [(12, 3), (0, 6)], mode))
    assert padded.origin == {"Y": -24, "X": 0}


def test_a_new_axis_is_read_and_written(stored):
    expanded = ExpandDimsSource(stored, name="Z")
    expanded[0, 1, 2] = 7

    assert (expanded.axes, expanded.pixel_size, stored[1, 2]) == ("ZYX", stored.pixel_size, 7)
    np.testing.assert_array_equal(from_spec(ExpandDimsSource(stored, -1).to_spec())[:], stored[:][..., np.newaxis])


@pytest.mark.parametrize("order", [0, 1])
@pytest.mark.parametrize("shape", [(20, 23), (9, 12, 11)])
def test_an_affine_map_is_scipys_whatever_is_read(shape, order, monkeypatch):
    monkeypatch.setattr(affine, "_VOXELS_AT_ONCE", 300)
    rng, ndim = np.random.default_rng(0), len(shape)
    image, matrix = rng.random(shape), np.eye(ndim + 1)
    matrix[:ndim] += rng.normal(0, 0.3, (ndim, ndim + 1))

    mapped = AffineSource(image, (14,) * ndim, affine_matrix=matrix, order=order, fill_value=-1)

    expected = ndimage.affine_transform(image, matrix, output_shape=mapped.shape, order=order, cval=-1)
    np.testing.assert_allclose(mapped[:], expected, atol=1e-8)
    np.testing.assert_array_equal(in_blocks(mapped), mapped[:])


def test_a_quarter_turn_keeps_every_pixel_and_swaps_the_pixel_size(stored):
    turned = from_spec(AffineSource(stored, (11, 9), rotation=90, translation=(8, 0)).to_spec())

    np.testing.assert_array_equal(turned[:], np.rot90(IMAGE, -1))
    assert turned.pixel_size == pytest.approx({"Y": 0.5, "X": 2})


@pytest.mark.parametrize(
    ("parts", "matrix"),
    [
        ({"scale": (2, 3), "rotation": (30,)}, [[1.7321, -1.5], [1, 2.5981]]),
        ({"shear": 10}, [[1, -0.1736], [0, 0.9848]]),
        ({"rotation": (30, 0, 0)}, [[1, 0, 0], [0, 0.866, -0.5], [0, 0.5, 0.866]]),
        ({"rotation": (0, 30, 0)}, [[0.866, 0, 0.5], [0, 1, 0], [-0.5, 0, 0.866]]),
        ({"rotation": (90, 0, 90)}, [[0, 0, 1], [1, 0, 0], [0, 1, 0]]),
    ],
)
def test_a_map_is_composed_of_its_parts(parts, matrix):
    image, shape = np.random.default_rng(0).random((14,) * len(matrix)), (3,) * len(matrix)

    mapped = AffineSource(image, shape, translation=(4,) * len(matrix), order=1, **parts)

    np.testing.assert_allclose(mapped[:], ndimage.affine_transform(image, matrix, 4, shape, order=1), atol=1e-3)


def test_anti_aliasing_keeps_the_mean_of_stripes():
    stripes = np.tile([0.0, 1.0], (8, 16))

    assert AffineSource(stripes, (8, 8), scale=(1, 4), order=1)[:].max() == 0
    np.testing.assert_allclose(
        AffineSource(stripes, (8, 8), scale=(1, 4), order=1, anti_aliasing=True)[:], 0.5, atol=0.01
    )


@pytest.mark.parametrize(
    ("wrap", "message"),
    [
        (lambda: PadSource(IMAGE, 1), "for each of 2 axes"),
        (lambda: PadSource(IMAGE, (1, 1), "mean"), "mode must be one of"),
        (lambda: AffineSource(IMAGE), "Give either affine_matrix"),
        (lambda: AffineSource(IMAGE, rotation=(1, 2, 3)), "In 2D, rotation takes 1"),
        (lambda: AffineSource(IMAGE.astype("uint32"), rotation=5, order=1), "masks and labels"),
    ],
)
def test_bad_parameters_are_refused(wrap, message):
    with pytest.raises(ValueError, match=message):
        wrap()
