"""Imaris, MRC and NIfTI files."""

import struct
import sys
from pathlib import Path

import h5py
import mrcfile
import nibabel
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from bioimageflow_nb.sources import ImageInfo, from_spec, open_source
from bioimageflow_nb.sources.opening import scenes_in

# mrcfile does so, which NumPy 2.5 deprecates.
pytestmark = pytest.mark.filterwarnings("ignore:Setting the dtype on a NumPy array:DeprecationWarning")

MOVIE = np.random.default_rng(0).integers(0, 4000, (3, 2, 4, 6, 10), "uint16")
VOLUME = MOVIE[0, 0]


def write_imaris(path, *movies):
    def describe(group, **fields):
        file.require_group(group).attrs.update(
            {key: np.frombuffer(str(text).encode(), "S1") for key, text in fields.items()}
        )

    with h5py.File(path, "w") as file:
        for number, movie in enumerate(movies):
            info = f"DataSetInfo{number or ''}"
            describe(
                f"{info}/Image",
                Name=f"image {number}",
                Unit="um",
                ExtMin0=10,
                ExtMax0=15,
                ExtMin1=0,
                ExtMax1=3,
                ExtMin2=0,
                ExtMax2=8,
            )
            describe(f"{info}/Channel 0", Name="DAPI", Color="0.000 0.000 1.000")
            describe(f"{info}/Channel 1", Name="GFP", Color="0.000 1.000 0.000")
            describe(f"{info}/TimeInfo", **{f"TimePoint{t + 1}": f"2024-05-01 10:0{2 * t}:00.000" for t in range(3)})
            for level, time, channel in np.ndindex(2, *movie.shape[:2]):
                volume = movie[time, channel, :, :: level + 1, :: level + 1]
                group = f"DataSet{number or ''}/ResolutionLevel {level}/TimePoint {time}/Channel {channel}"
                describe(group, **{f"ImageSize{axis}": size for axis, size in zip("ZYX", volume.shape, strict=True)})
                file[group].create_dataset("Data", data=np.pad(volume, (0, 4)), chunks=(2, 4, 4), compression="gzip")
    return path


def test_an_imaris_file_without_its_padding(tmp_path):
    fine, coarse = open_source(write_imaris(tmp_path / "a.ims", MOVIE)).levels

    assert fine.info == ImageInfo(
        "TCZYX",
        {"Z": 2, "Y": 0.5, "X": 0.5},
        ("DAPI", "GFP"),
        120,
        {"Z": 1, "Y": 0.25, "X": 10.25},
        ("0000FF", "00FF00"),
    )
    assert coarse.pixel_size == {"Z": 2, "Y": 1, "X": 1}
    assert_array_equal(fine[1:, 1, 1:, :, 3:], MOVIE[1:, 1, 1:, :, 3:])
    assert_array_equal(from_spec(coarse.to_spec()), MOVIE[..., ::2, ::2])


def test_each_image_of_an_imaris_file_is_a_scene(tmp_path):
    path = write_imaris(tmp_path / "a.ims", MOVIE, MOVIE[2:, 1:])

    with pytest.raises(ValueError, match="scenes=True"):
        open_source(path)
    second = scenes_in(str(path))[1]
    assert (second.name, open_source(second.path).axes) == ("image 1", "ZYX")
    assert_array_equal(open_source(second.path), MOVIE[2, 1])


def test_an_mrc_volume(tmp_path):
    with mrcfile.new(tmp_path / "a.mrc", VOLUME) as file:
        file.voxel_size = (1.1, 2.2, 30)
        file.header.origin = (100, 0, -50)
    image = open_source(tmp_path / "a.mrc")

    assert image.info == ImageInfo(
        "ZYX", {"Z": 3e-3, "Y": 2.2e-4, "X": 1.1e-4}, origin={"Z": -0.005, "Y": 0, "X": 0.01}
    )
    assert_array_equal(image[1:, 2], VOLUME[1:, 2], strict=True)


def test_the_axes_of_an_mrc_file(tmp_path):
    with mrcfile.new(tmp_path / "turned.map", VOLUME) as file:
        file.header.mapc, file.header.mapr, file.header.maps = 3, 1, 2
    with mrcfile.new(tmp_path / "tilts.st", VOLUME) as file:
        file.set_image_stack()

    assert [open_source(tmp_path / name).info for name in ("turned.map", "tilts.st")] == [
        ImageInfo("YXZ"),
        ImageInfo("IYX"),
    ]


@pytest.mark.parametrize(("stamp", "flags", "value"), [(0, 0, -56), (1146047817, 0, 200), (1146047817, 1, -56)])
def test_imod_says_whether_bytes_are_signed(tmp_path, stamp, flags, value):
    mrcfile.new(tmp_path / "a.rec", np.full((2, 2), -56, "int8")).close()
    with open(tmp_path / "a.rec", "r+b") as stream:
        stream.seek(152)
        stream.write(struct.pack("<2i", stamp, flags))

    assert open_source(tmp_path / "a.rec")[0, 0] == value


def write_nifti(path, voxels, sign=1):
    affine = np.array([[0.5 * sign, 0, 0, 7], [0, 0.25, 0, 8], [0, 0, 2, 9], [0, 0, 0, 1]])
    image = nibabel.Nifti1Image(voxels.T, affine)
    image.header.set_xyzt_units("micron", "msec")
    image.header["pixdim"][4] = 1500
    nibabel.save(image, path)
    return path


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
@pytest.mark.parametrize(("sign", "origin"), [(1, {"Z": 9, "Y": 8, "X": 7}), (-1, None)])
def test_a_nifti_series(tmp_path, name, sign, origin):
    image = open_source(write_nifti(tmp_path / name, MOVIE[:, 0], sign))

    assert image.info == ImageInfo("TZYX", {"Z": 2, "Y": 0.25, "X": 0.5}, None, 1.5, origin)
    assert_array_equal(image[1:, 2, :, 3:], MOVIE[1:, 0, 2, :, 3:], strict=True)


def test_a_nifti_in_colour(tmp_path):
    colours = (MOVIE[:, 0] % 256).astype("uint8").transpose(1, 2, 3, 0).copy()
    image = open_source(write_nifti(tmp_path / "a.nii", colours.view([(band, "u1") for band in "RGB"])[..., 0]))

    assert image.axes == "ZYXS"
    assert_array_equal(image[1:, ..., 1:], colours[1:, ..., 1:])


def test_a_real_nifti_is_scaled_as_its_header_says():
    path = Path(nibabel.__file__).parent / "tests/data/functional.nii"

    np.testing.assert_allclose(open_source(path), nibabel.load(path).get_fdata().T, rtol=1e-6)
    assert open_source(path).info == ImageInfo("TZYX", {"Z": 8000, "Y": 4000, "X": 4000}, time_step=2)


@pytest.fixture(params=["a.ims", "a.mrc", "a.nii", "a.nii.gz"])
def stored(request, tmp_path):
    path = tmp_path / request.param
    if path.suffix == ".mrc":
        mrcfile.new(path, VOLUME).close()
        return path
    return write_imaris(path, MOVIE) if path.suffix == ".ims" else write_nifti(path, MOVIE)


def test_a_file_that_is_cut_off_is_named(stored):
    content = stored.read_bytes()

    for length in (0, 100, len(content) - 100):
        stored.write_bytes(content[:length])
        with pytest.raises(OSError, match=f"Cannot read .*{stored.name}"):
            np.asarray(open_source(stored))


@pytest.mark.parametrize(("name", "module"), [("a.mrc", "mrcfile"), ("a.nii", "nibabel"), ("a.h5", "hdf5plugin")])
def test_a_missing_library_is_named(tmp_path, monkeypatch, name, module):
    with h5py.File(tmp_path / name, "w") as file:
        file.create_dataset("lz4", (4, 4), "uint8", compression=32004, allow_unknown_filter=True)
    monkeypatch.setitem(sys.modules, module, None)

    with pytest.raises(ValueError, match=f"{name}, run `pip install {module}`"):
        open_source(tmp_path / name)
