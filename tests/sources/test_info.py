"""An image's description survives wrappers and writers, in the fields where other programs look for it."""

import json
from dataclasses import replace
from urllib.parse import quote

import h5py
import numpy as np
import ome_types
import pytest
import tifffile
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from ome_zarr_models.v05 import Image

from bioimageflow_nb.sources import (
    CastSource,
    ChannelSource,
    FilterSource,
    ImageInfo,
    RescaleSource,
    ResizedSource,
    RoiSource,
    ThresholdSource,
    as_source,
    create_source,
    open_source,
    write_tiff,
)

INFO = ImageInfo("TCYX", {"Y": 0.5, "X": 0.25}, ("DAPI", "GFP"), 30, {"Y": 100, "X": 200}, ("0000FF", "00FF00"))
PIXELS = np.arange(3 * 2 * 8 * 12, dtype="uint16").reshape(3, 2, 8, 12)


@st.composite
def images(draw):
    axes = "".join(axis for axis in "TCZ" if draw(st.booleans())) + "YX"
    shape = tuple(draw(st.integers(2, 4)) for _ in axes)
    count = shape[axes.index("C")] if "C" in axes else 0

    def maybe(strategy, fits=True):
        return draw(st.none() | strategy) if fits else None

    def in_space(values):
        return st.fixed_dictionaries({axis: values for axis in axes if axis in "ZYX"})

    names = st.text("abcXYZ 019µλ<>&\"'=\\%", min_size=1, max_size=8).map(lambda name: f"[{name}]")
    colors = st.integers(0, 0xFFFFFE).map("{:06X}".format)
    sizes = maybe(in_space(st.floats(1e-3, 1e3)))
    info = ImageInfo(
        axes,
        sizes,
        maybe(st.tuples(*[names] * count), count),
        maybe(st.floats(1e-3, 1e5), "T" in axes),
        maybe(in_space(st.floats(1e-3, 1e5) | st.floats(-1e5, -1e-3)), sizes),
        maybe(st.tuples(*[colors] * count), count),
    )
    return np.arange(np.prod(shape), dtype="uint16").reshape(shape), info


def store(path, pixels, info):
    if path.suffix == ".tif":
        write_tiff(path, pixels, info=info)
    else:
        create_source(path, pixels.shape, pixels.dtype, info=info, overwrite=True)[...] = pixels
    return path


def read_with_tifffile(path):
    """By tifffile's own reading of ImageJ's fields."""
    with tifffile.TiffFile(path) as file:
        series, fields = file.series[0], file.imagej_metadata
        spatial = [axis for axis in series.axes if series.coord_units.get(axis) == "micrometer"]
        origin = {axis: series.coord_offsets[axis] for axis in spatial}
        return series.asarray(), ImageInfo(
            series.axes,
            {axis: series.coord_scales[axis] for axis in spatial} or None,
            tuple(series.coords["C"].tolist()) if "Labels" in fields else None,
            series.coord_scales["T"] if series.coord_units.get("T") == "second" else None,
            origin if any(origin.values()) else None,
            tuple(table[:, 255].tobytes().hex().upper() for table in fields.get("LUTs", ())) or None,
        )


def read_with_ome_types(path):
    pixels = ome_types.from_tiff(path).images[0].pixels
    with tifffile.TiffFile(path) as file:
        array, axes = file.asarray(), file.series[0].axes
    assert pixels.physical_size_x_unit.value == "µm"
    assert pixels.time_increment_unit.value == "s"
    sizes = {axis: size for axis in "ZYX" if (size := getattr(pixels, f"physical_size_{axis.lower()}"))}
    origin = {axis: getattr(pixels.planes[0], f"position_{axis.lower()}") for axis in sizes if pixels.planes}
    for plane in pixels.planes if "Z" in origin else ():
        assert plane.position_z == pytest.approx(origin["Z"] + plane.the_z * sizes["Z"])
        assert plane.position_z_unit.value == "µm"
    colors = tuple(bytes(channel.color.as_rgb_tuple(alpha=False)).hex().upper() for channel in pixels.channels)
    names = tuple(channel.name for channel in pixels.channels if channel.name)
    colors = None if set(colors) == {"FFFFFF"} else colors
    return array, ImageInfo(axes, sizes or None, names or None, pixels.time_increment, origin or None, colors)


def read_with_ome_zarr_models(path):
    group = zarr.open_group(path, mode="r")
    image = Image.from_zarr(group).ome_attributes.multiscales[0]
    scale, *shift = image.datasets[0].coordinateTransformations
    axes = "".join(axis.name.upper() for axis in image.axes)

    def in_unit(values, unit):
        return {axes[place]: values[place] for place, axis in enumerate(image.axes) if axis.unit == unit} or None

    channels = group.attrs["ome"].get("omero", {}).get("channels", ())
    colors = tuple(channel["color"] for channel in channels)
    return group["0"][...], ImageInfo(
        axes,
        in_unit(scale.scale, "micrometer"),
        tuple(channel["label"] for channel in channels if "label" in channel) or None,
        (in_unit(scale.scale, "second") or {}).get("T"),
        in_unit(shift[0].translation, "micrometer") if shift else None,
        colors if set(colors) - {"FFFFFF"} else None,
    )


@pytest.mark.parametrize(
    ("name", "read"),
    [("a.tif", read_with_tifffile), ("a.ome.tif", read_with_ome_types), ("a.ome.zarr", read_with_ome_zarr_models)],
)
@settings(max_examples=40)
@given(image=images())
def test_an_independent_reader_gets_any_description_back(tmp_path, name, read, image):
    pixels, info = image

    array, found = read(store(tmp_path / name, pixels, info))

    np.testing.assert_array_equal(array.transpose([found.axes.index(axis) for axis in info.axes]), pixels)
    assert (found.channel_names, found.channel_colors) == (info.channel_names, info.channel_colors)
    for field in ("pixel_size", "time_step", "origin"):
        written = getattr(info, field)
        assert getattr(found, field) == (written and pytest.approx(written, rel=1e-6)), field


@pytest.mark.parametrize("name", ["a.tif", "a.ome.tif", "a.ome.zarr", "a.zarr", "a.n5", "a.h5"])
@settings(max_examples=20)
@given(image=images())
def test_any_description_comes_back_exactly(tmp_path, name, image):
    assert open_source(store(tmp_path / name, *image)).info == image[1]


@pytest.mark.parametrize("name", ["a.tif", "a.ome.tif"])
@pytest.mark.parametrize(
    ("shape", "dtype", "info"),
    [
        ((1, 1, 4, 5), "uint8", replace(INFO, channel_names=("DAPI",), channel_colors=("0000FF",))),
        ((4, 5, 3), "uint8", ImageInfo("YXS", channel_names=("a", "b", "c"))),
        ((4, 5, 2), "uint16", ImageInfo("YXS", channel_names=("a", "b"))),
        ((2, 4, 5), "uint8", ImageInfo("ZYX", {"X": 0.3}, origin={"X": 7})),
        ((2, 4, 5), "uint8", ImageInfo("CYX", channel_names=("", "two\nlines"))),
        ((2, 4, 5), "uint8", ImageInfo("CYX", channel_names=("c:1", "c:2"))),
    ],
)
def test_what_a_tiff_has_no_field_for_comes_back_too(tmp_path, name, shape, dtype, info):
    assert open_source(store(tmp_path / name, np.zeros(shape, dtype), info)).info == info


@pytest.mark.parametrize(
    ("name", "old", "new", "change"),
    [
        ("a.ome.tif", 'PhysicalSizeY="0.5"', 'PhysicalSizeY="0.1"', {"pixel_size": {"Y": 0.1, "X": 0.25}}),
        ("a.ome.tif", 'Name="GFP"', 'Name="YFP"', {"channel_names": ("DAPI", "YFP")}),
        ("a.ome.tif", 'TimeIncrement="30.0"', 'TimeIncrement="45.0"', {"time_step": 45}),
        ("a.tif", "finterval=30.0", "finterval=45.0", {"time_step": 45}),
        ("a.tif", "unit=micron", "unit=pixel", {"pixel_size": None, "origin": None}),
        ("a.tif", "unit=micron", "unit=mm", {"pixel_size": {"Y": 500, "X": 250}, "origin": {"Y": 1e5, "X": 2e5}}),
        (
            "a.tif",
            "frames=3",
            "slices=3\nspacing=2",
            {
                "axes": "ZCYX",
                "time_step": None,
                "pixel_size": {"Z": 2, "Y": 0.5, "X": 0.25},
                "origin": {"Z": 0, "Y": 100, "X": 200},
            },
        ),
    ],
)
def test_an_edit_of_a_tiffs_own_fields_wins_over_our_note(tmp_path, name, old, new, change):
    path = store(tmp_path / name, PIXELS, INFO)
    tifffile.tiffcomment(path, tifffile.tiffcomment(path).replace(old, new).encode())

    assert open_source(path).info == replace(INFO, **change)


def test_an_edit_of_a_containers_own_fields_wins_over_our_note(tmp_path):
    info = ImageInfo("ZYX", {"Z": 2, "Y": 0.5, "X": 0.5})
    paths = [store(tmp_path / name, PIXELS[0], info) for name in ("a.h5", "a.n5", "a.zarr")]
    with h5py.File(paths[0], "r+") as file:
        file["data"].attrs["element_size_um"] = [3, 0.1, 0.2]
    for file, change in [
        ("a.n5/attributes.json", {"resolution": [0.2, 0.1, 3]}),
        ("a.zarr/zarr.json", {"dimension_names": list("tyx")}),
    ]:
        (tmp_path / file).write_text(json.dumps(json.loads((tmp_path / file).read_text()) | change))

    hdf5, n5, plain = map(open_source, paths)

    assert hdf5.pixel_size == n5.pixel_size == {"Z": 3, "Y": 0.1, "X": 0.2}
    assert plain.info == ImageInfo("TYX", {"Y": 0.5, "X": 0.5})


def test_a_tiff_of_release_0_1_0_reads_as_it_did(tmp_path):
    info = {"axes": "CZYX", "pixel_size": {"Y": 0.123456789012, "X": 0.3}, "channel_names": ["a", "b"]}
    note = quote(json.dumps({"version": 1, **info, "shape": [2, 3, 8, 12], "order": [1, 0, 2, 3]}), safe='{}[]":, ')
    fields = {"axes": "ZCYX", "unit": "micron", "Labels": ["a", "b"] * 3, "bioimageflow_nb": note}
    tifffile.imwrite(tmp_path / "a.tif", PIXELS, imagej=True, resolution=(1 / 0.3, 1 / 0.123456789012), metadata=fields)

    image = open_source(tmp_path / "a.tif")

    assert image.info == ImageInfo("CZYX", info["pixel_size"], ("a", "b"))
    np.testing.assert_array_equal(image, PIXELS.swapaxes(0, 1))


@pytest.fixture
def movie():
    source = as_source(PIXELS)
    source.info = INFO
    return source


def test_wrappers_of_values_keep_the_description(movie):
    smooth = FilterSource(movie, "gaussian_smoothing", 1)

    for wrapper in (smooth, ThresholdSource(movie, 3), CastSource(movie, "int32"), RescaleSource(movie)):
        assert wrapper.info == wrapper.cached(100).info == INFO


def test_a_crop_moves_the_origin(movie):
    crop = RoiSource(RoiSource(movie, np.s_[:, 1:, 2:, 4:]), np.s_[..., 1:, :])

    assert crop.info == replace(INFO, origin={"Y": 101.5, "X": 201}, channel_names=("GFP",), channel_colors=("00FF00",))
    assert ChannelSource(movie, "GFP").info == replace(INFO, axes="TYX", channel_names=None, channel_colors=None)
    assert RoiSource(movie, 1, squeeze=True).info == replace(INFO, axes="CYX", time_step=None)
    movie.origin = None
    assert RoiSource(movie, np.s_[..., 2:, :]).origin == {"Y": 1, "X": 0}


def test_a_resized_image_covers_the_same_field(movie):
    small = ResizedSource(movie, (1, 2, 4, 3))

    assert (small.pixel_size, small.time_step) == ({"Y": 1, "X": 1}, 90)
    assert small.origin == {"Y": np.mean([100, 100.5]), "X": np.mean([200, 200.25, 200.5, 200.75])}


def test_eigenvalues_are_new_channels_of_the_same_movie(movie):
    shapes = FilterSource(ChannelSource(movie, 0), "hessian_of_gaussian_eigenvalues", 1)

    assert shapes.info == replace(INFO, axes="CTYX", channel_names=None, channel_colors=None)


def test_keywords_win_over_info(tmp_path):
    write_tiff(tmp_path / "a.tif", PIXELS[0], info=INFO, axes="CYX", channel_colors=["#ff00ff", "00ffff"])

    expected = replace(INFO, axes="CYX", time_step=None, channel_colors=("FF00FF", "00FFFF"))
    assert open_source(tmp_path / "a.tif").info == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"axes": "ZCYX", "time_step": 3}, "needs an axis T"),
        ({"axes": "TCYX", "time_step": 0}, "above 0 seconds"),
        ({"origin": {"X": 3}}, "axes that have a pixel_size"),
        ({"axes": "TCYX", "channel_colors": ["red", "blue"]}, "like '00FF00'"),
        ({"axes": "TCYX", "channel_colors": ["FF0000"]}, "each channel"),
    ],
)
def test_a_faulty_description_is_refused(tmp_path, options, message):
    with pytest.raises(ValueError, match=message):
        write_tiff(tmp_path / "a.tif", PIXELS, **options)
    assert not list(tmp_path.iterdir())
