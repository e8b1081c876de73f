import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst
from scipy import ndimage
from skimage.exposure import rescale_intensity

from bioimageflow_nb.sources import (
    CastSource,
    ChannelSource,
    RescaleSource,
    ResizedSource,
    RoiSource,
    ThresholdSource,
    create_source,
    from_spec,
    open_source,
    write_tiff,
)

IMAGE = np.random.default_rng(0).integers(100, 4000, (2, 6, 17, 20), dtype="uint16")
CASES = {
    "threshold": (lambda s: ThresholdSource(s, 2000), IMAGE > 2000),
    "below": (lambda s: ThresholdSource(s, 2000, np.less), IMAGE < 2000),
    "cast": (lambda s: CastSource(s, "int16"), IMAGE.astype("int16")),
    "rescale": (RescaleSource, rescale_intensity(IMAGE, out_range=(0, 1)).astype("float32")),
    "window": (
        lambda s: RescaleSource(s, (1000, 1255), dtype="uint8"),
        (IMAGE.clip(1000, 1255) - 1000).astype("uint8"),
    ),
    "channel": (lambda s: ChannelSource(s, "GFP"), IMAGE[1]),
    "roi": (lambda s: RoiSource(s, np.s_[:, 2, -9:]), IMAGE[:, 2:3, -9:]),
    "squeezed": (lambda s: RoiSource(s, np.s_[..., 3:9, -1], squeeze=True), IMAGE[..., 3:9, -1]),
    "nearest": (lambda s: ResizedSource(s, (2, 2, 34, 20)), IMAGE[:, 1::3].repeat(2, axis=2)),
    "linear": (
        lambda s: ResizedSource(CastSource(s, "float64"), (2, 4, 40, 7), order=1),
        ndimage.zoom(IMAGE.astype(float), (1, 4 / 6, 40 / 17, 7 / 20), order=1, grid_mode=True, mode="nearest"),
    ),
    "chain": (lambda s: ThresholdSource(ChannelSource(RoiSource(s, np.s_[1:]), "GFP"), 900), IMAGE[1] > 900),
}


def store(folder, **options):
    description = {"axes": "CZYX", "pixel_size": {"Z": 2, "Y": 0.5, "X": 0.5}, "channel_names": ["DAPI", "GFP"]}
    source = create_source(folder / "a.zarr", IMAGE.shape, IMAGE.dtype, (1, 2, 8, 8), **description, **options)
    source[...] = IMAGE
    return source


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    return store(tmp_path_factory.mktemp("image"))


@pytest.mark.parametrize("case", CASES)
@settings(max_examples=20)
@given(data=st.data())
def test_a_value_does_not_depend_on_the_region(image, case, data):
    wrap, wanted = CASES[case]
    index = data.draw(npst.basic_indices(wanted.shape, allow_newaxis=False))

    np.testing.assert_array_equal(wrap(image)[index], wrap(image)[...][index], strict=True)


@pytest.mark.parametrize("case", CASES)
def test_a_wrapper_gives_the_reference_however_it_travels(image, case):
    wrap, wanted = CASES[case]
    wrapper = wrap(image)
    spec = pickle.loads(pickle.dumps(wrapper.to_spec()))

    assert spec == wrap(image).to_spec()
    for source in (wrapper, from_spec(spec), pickle.loads(pickle.dumps(wrapper)), wrapper.cached(2**20)):
        np.testing.assert_allclose(source[...], wanted, atol=1e-6, strict=True)
        assert source.shares_storage(image)
    np.testing.assert_allclose(wrapper.to_dask().compute(), wanted, atol=1e-6)


def test_the_description_follows_the_view(image):
    channel, plane = ChannelSource(image, -1), RoiSource(image, np.s_[1:, 3], squeeze=True)

    assert (channel.axes, channel.chunks, channel.channel_names) == ("ZYX", (2, 8, 8), None)
    assert (plane.axes, plane.pixel_size, plane.channel_names) == ("CYX", {"Y": 0.5, "X": 0.5}, ("GFP",))
    assert ResizedSource(image, (2, 3, 17, 40)).pixel_size == {"Z": 4, "Y": 0.5, "X": 0.25}


def test_a_colour_is_picked_by_name(tmp_path):
    colour = np.arange(60, dtype="uint8").reshape(4, 5, 3)
    write_tiff(tmp_path / "a.tif", colour)
    green = ChannelSource(tmp_path / "a.tif", "green")

    np.testing.assert_array_equal(green, colour[..., 1])
    assert green.axes == "YX"


def test_a_roi_is_writable_only_on_the_grid_of_shards(tmp_path):
    source = store(tmp_path, shards=(1, 2, 16, 16))

    RoiSource(source, np.s_[1, 2:4, 16:], squeeze=True)[1] = 0

    wanted = IMAGE.copy()
    wanted[1, 3, 16:] = 0
    np.testing.assert_array_equal(source, wanted)
    assert not RoiSource(source, np.s_[:, :, 8:]).writable
    assert not RoiSource(open_source(tmp_path / "a.zarr"), 0).writable


@pytest.mark.parametrize("side", [32, 16, 100])
def test_resizing_invents_no_label(side):
    labels = np.full((64, 64), 3, "uint64")
    labels[:, :31] = 2**63 + 1

    resized = ResizedSource(labels, (side, side))[...]

    assert (resized.dtype, np.unique(resized).tolist()) == ("uint64", [3, 2**63 + 1])


def test_interpolated_integers_are_rounded():
    assert ResizedSource(np.array([0, 255], "uint8"), (4,), order=1)[:].tolist() == [0, 64, 191, 255]


def test_rescaling_finds_its_limits_at_the_first_read_over_all_pieces():
    values = np.ones((3, 2**21), "float32")
    source = RescaleSource(values)
    values[0, :3], values[-1, -2:] = (np.nan, np.inf, -1), (-np.inf, 7)

    np.testing.assert_array_equal(source[0, :4], [np.nan, 1, 0, 0.25])


@pytest.mark.parametrize("value", [5.0, np.nan])
def test_rescaling_an_image_without_contrast(value):
    assert RescaleSource(np.full(2, value), dtype="uint8")[:].tolist() == [0, 0]


@pytest.mark.parametrize(("value", "dtype"), [(256, "uint8"), (-1, "uint64"), (np.nan, "int32"), (2.0**63, "int64")])
def test_a_cast_never_wraps_around(value, dtype):
    with pytest.raises(ValueError, match=f"does not fit {dtype}"):
        CastSource(np.array([0, value]), dtype)[:]


@pytest.mark.parametrize(
    ("wrap", "message"),
    [
        (lambda s: ChannelSource(s, "RFP"), r"'RFP'.*0 to 1.*'DAPI', 'GFP'"),
        (lambda s: ChannelSource(s, 2), "0 to 1"),
        (lambda s: ChannelSource(IMAGE, 0), "axis="),
        (lambda s: RoiSource(s, np.s_[::2]), "step"),
        (lambda s: ResizedSource(s, (4, 4)), "same number of axes"),
        (lambda s: ResizedSource(s, s.shape, order=3), "order must be"),
        (lambda s: ResizedSource(ThresholdSource(s, 1), s.shape, order=1), "masks and labels"),
        (lambda s: ThresholdSource(s, np.nan), "NaN"),
        (lambda s: RescaleSource(s, (9, 1)), "in_range"),
        (lambda s: RescaleSource(s, out_range=(0, 300), dtype="uint8"), "does not fit uint8"),
    ],
)
def test_bad_parameters_are_refused(image, wrap, message):
    with pytest.raises(ValueError, match=message):
        wrap(image)
