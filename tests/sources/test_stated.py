"""What other programs state in their files is what is read."""

import json
import struct
import subprocess
import sys

import h5py
import numpy as np
import pytest
import tifffile
import zarr
from numpy.testing import assert_array_equal
from PIL import Image, ImageOps

from bioimageflow_nb.sources import ImageInfo, create_source, from_spec, open_source

HALF = {"Y": 0.5, "X": 0.5}
STACK = np.arange(3 * 2 * 6 * 8, dtype="uint16").reshape(3, 2, 6, 8)


@pytest.mark.parametrize(
    ("name", "info", "values"),
    [
        ("ilastik_time_axis/cells.h5", ImageInfo("TYXC"), {0, 1}),
        ("ome_tiff_image_without_data/a.ome.tif", ImageInfo("CYX", {"Y": 0.25, "X": 0.25}, ("DAPI", "GFP")), {1}),
        ("micro_manager_calibration/run_MMStack_Pos0.ome.tif", ImageInfo("CYX", HALF, ("DAPI", "GFP")), {1, 2}),
        ("micro_manager_positions/run_MMStack_Pos1.ome.tif", ImageInfo("TYX", HALF), {11, 12, 13}),
        ("imagej_signed_16_bit/signed.tif", ImageInfo("YX"), {-100}),
        ("imagej_um_with_cm_tag/a.tif", ImageInfo("YX", HALF), {1}),
        ("metamorph_calibration/a.tif", ImageInfo("YX", HALF), {1}),
    ],
)
def test_files_in_the_layouts_of_other_programs(shared_data, name, info, values):
    image = open_source(shared_data / "field" / name)

    assert (image.info, set(np.unique(image).tolist())) == (info, values)


def test_micro_managers_positions_without_their_ome_xml(shared_data, tmp_path):
    for file in (shared_data / "field/micro_manager_positions").iterdir():
        (tmp_path / file.name).write_bytes(file.read_bytes().replace(b"</OME>", b"      "))

    image = open_source(tmp_path / "run_MMStack_Pos1.ome.tif")

    assert (image.info, image[:, 0, 0].tolist()) == (ImageInfo("TYX", HALF), [11, 12, 13])


def test_micro_managers_channels_without_their_ome_xml(shared_data, tmp_path):
    file = shared_data / "field/micro_manager_calibration/run_MMStack_Pos0.ome.tif"
    (tmp_path / file.name).write_bytes(file.read_bytes().replace(b"</OME>", b"      "))

    assert open_source(tmp_path / file.name).info == ImageInfo("CYX", HALF, ("DAPI", "GFP"))


def test_the_colours_of_a_real_composite(shared_data):
    image = open_source(shared_data / "imagej_tiffs/xyc_16bit__nuclei_tubulin_crop.tif")

    assert image.channel_colors == ("00FF00", "FF00FF")


def imagej(tmp_path, pixels=STACK, **fields):
    metadata = {"axes": "TCYX"[-pixels.ndim :], **fields}
    tifffile.imwrite(tmp_path / "a.tif", pixels, imagej=True, resolution=(2, 2), metadata=metadata)
    return open_source(tmp_path / "a.tif")


@pytest.mark.parametrize(
    ("unit", "size"),
    [
        ("pm", 5e-7),
        ("Å", 5e-5),
        ("nanometres", 5e-4),
        ("µm", 0.5),
        ("microns", 0.5),
        ("cm", 5000),
        ("inch", 12_700),
        ("pixel", None),
    ],
)
def test_imagejs_units_of_length(tmp_path, unit, size):
    assert imagej(tmp_path, unit=unit).pixel_size == (size and {"Y": size, "X": size})


@pytest.mark.parametrize(
    ("fields", "seconds"),
    [
        ({"finterval": 30}, 30),
        ({"finterval": 2, "tunit": "min"}, 120),
        ({"finterval": 5, "tunit": "msec"}, 0.005),
        ({"fps": 7}, None),
    ],
)
def test_imagejs_time_step(tmp_path, fields, seconds):
    assert imagej(tmp_path, **fields).time_step == seconds


@pytest.mark.parametrize(
    ("labels", "names"),
    [
        (["DAPI\nexposure=20", "GFP"] * 3, ("DAPI", "GFP")),
        (list("abcdef"), None),
        (["c:1/2 - a.czi", "c:2/2 - a.czi"] * 3, None),
    ],
)
def test_imagejs_labels_name_channels_only_if_they_repeat(tmp_path, labels, names):
    assert imagej(tmp_path, Labels=labels).channel_names == names


@pytest.mark.parametrize(
    ("fields", "dtype", "function"),
    [
        ({"cf": 0, "c0": -32768, "c1": 1}, "int16", lambda x: x - 32768),
        ({"cf": 0, "c0": 0, "c1": 1}, "uint16", lambda x: x),
        ({"cf": 0, "c0": -3, "c1": 0.5}, "float32", lambda x: x / 2 - 3),
        ({"cf": 1, "c0": 1, "c1": 2, "c2": 3}, "float32", lambda x: 1 + 2 * x + 3 * x**2),
        ({"cf": 4, "c0": 2, "c1": -0.01}, "float32", lambda x: 2 * np.exp(-x / 100)),
        ({"cf": 5, "c0": 2, "c1": 0.5}, "float32", lambda x: 2 * np.sqrt(x)),
    ],
)
def test_imagejs_calibrated_values(tmp_path, fields, dtype, function):
    image = imagej(tmp_path, **fields)

    assert image.dtype == dtype
    np.testing.assert_allclose(from_spec(image.to_spec())[1:, 1], function(STACK[1:, 1].astype(float)), rtol=1e-6)


def test_a_calibration_that_is_not_supported_is_refused_and_can_be_left_out(tmp_path):
    with pytest.raises(OSError, match=r"a\.tif.*calibration function 21.*dataset='raw'"):
        imagej(tmp_path, cf=21)

    assert_array_equal(open_source(tmp_path / "a.tif", "raw"), STACK)


@pytest.mark.parametrize(
    ("planned", "times", "seconds"),
    [
        (2, None, 120),
        (None, [0, 5000, 10_100], 5.05),
        (2, [0, 121_000, 241_000], 120),
        (2, [0, 3e5, 6e5], 300),
        (2, [0, 1e3, 9e5], None),
    ],
)
def test_the_time_step_of_an_ome_tiff_is_the_pace_that_was_kept(tmp_path, planned, times, seconds):
    fields = {"axes": "TYX"} | ({"TimeIncrement": planned, "TimeIncrementUnit": "min"} if planned else {})
    fields |= {"Plane": {"DeltaT": times, "DeltaTUnit": ["ms"] * 3}} if times else {}
    tifffile.imwrite(tmp_path / "a.ome.tif", STACK[:, 0], photometric="minisblack", metadata=fields)

    assert open_source(tmp_path / "a.ome.tif").time_step == seconds


def test_an_lsm(tmp_path):
    names = b"".join(struct.pack("<I", 4) + name for name in (b"Ch1\0", b"Ch2\0", b"Ch3\0"))
    channels = (
        struct.pack("<6I", 36 + len(names), 3, 3, 24, 36, 0) + bytes.fromhex("FF000000 00FF0000 0000FF00") + names
    )
    header = np.zeros(1, tifffile.TIFF.CZ_LSMINFO)
    fields = {"MagicNumber": 67127628, "StructureSize": header.nbytes, "ScanType": 3, "TimeIntervall": 1.5}
    fields |= {"DimensionX": 8, "DimensionY": 6, "DimensionZ": 1, "DimensionChannels": 3, "DimensionTime": 2}
    fields |= {"VoxelSizeX": 5e-7, "VoxelSizeY": 5e-7, "VoxelSizeZ": 1e-6, "OffsetChannelColors": 10_000}
    for name, value in fields.items():
        header[name] = value
    options = {"photometric": "minisblack", "planarconfig": "separate", "metadata": None}
    with tifffile.TiffWriter(tmp_path / "a.lsm") as writer:
        for frame in STACK.swapaxes(0, 1):
            writer.write(frame, extratags=[(34412, "B", header.nbytes, header.tobytes(), True)], **options)
            writer.write(np.zeros((3, 4, 4), "uint8"), subfiletype=1, **options)
    (tmp_path / "a.lsm").write_bytes((tmp_path / "a.lsm").read_bytes().ljust(10_000, b"\0") + channels)

    image = open_source(tmp_path / "a.lsm")

    assert image.info == ImageInfo("TCYX", HALF, ("Ch1", "Ch2", "Ch3"), 1.5, None, ("FF0000", "00FF00", "0000FF"))
    assert_array_equal(image, STACK.swapaxes(0, 1))


@pytest.mark.parametrize(
    ("depth", "info"), [(2, ImageInfo("ZYX", {"Z": 2, **HALF})), (0, ImageInfo("TYX", HALF, None, 4))]
)
def test_a_metamorph_stack(tmp_path, depth, info):
    path, pixels = tmp_path / "a.stk", STACK[:, 0]
    # Each setting is its number and a value, or the offset of one.
    settings = [3, 1, 4, 5000, 5, 5000, 6, 5008]
    planes = [number for plane in range(3) for number in (depth, 1, 2460000, 4000 * plane, 2460000, 0)]
    tags = [(33628, "I", 8, settings, True), (33629, "2I", 9, planes, True)]
    tifffile.imwrite(path, pixels, photometric="minisblack", truncate=True, extratags=tags)
    with tifffile.TiffFile(path, is_stk=False) as file:
        page = file.pages.first
        offsets = [page.tags[code].offset + 4 for code in (33628, 33629)]
    content = bytearray(path.read_bytes().ljust(5000, b"\0") + struct.pack("<3I", 1, 2, 3) + b"um\0")
    for offset, count in zip(offsets, (4, 3), strict=True):  # MetaMorph counts settings and planes, not numbers.
        struct.pack_into("<I", content, offset, count)
    path.write_bytes(content)

    assert open_source(path).info == info
    assert_array_equal(open_source(path), pixels)


@pytest.mark.parametrize(
    ("state", "info"), [("on", ImageInfo("YX", HALF, origin={"Y": 7, "X": 9})), ("off", ImageInfo("YX"))]
)
def test_an_imagexpress_image(tmp_path, state, info):
    fields = [("spatial-calibration-state", "bool", state), ("spatial-calibration-units", "string", "um")]
    fields += [(f"spatial-calibration-{axis}", "float", 0.5) for axis in "xy"]
    fields += [("stage-position-y", "float", 7), ("stage-position-x", "float", 9)]
    xml = "".join('<prop id="{}" type="{}" value="{}"/>'.format(*field) for field in fields)
    description = f"<MetaData><PlaneInfo>{xml}</PlaneInfo></MetaData>"
    tifffile.imwrite(tmp_path / "a.tif", STACK[0, 0], description=description, software="MetaSeries", metadata=None)

    assert open_source(tmp_path / "a.tif").info == info


@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_photo_is_turned_as_viewers_turn_it(tmp_path, name, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(np.random.default_rng(0).integers(0, 255, (6, 8, 3), "uint8")).save(tmp_path / name, exif=exif)

    with Image.open(tmp_path / name) as picture:
        assert_array_equal(open_source(tmp_path / name, "raw"), picture)
        assert_array_equal(open_source(tmp_path / name)[1:, 2:], np.asarray(ImageOps.exif_transpose(picture))[1:, 2:])


def test_a_mask_lies_on_the_photo_that_it_was_drawn_on(shared_data):
    photo, mask = (
        open_source(shared_data / "field/exif_orientation" / name)[...] for name in ("photo.jpg", "mask.png")
    )

    assert photo[mask > 0].mean() == 200


def test_ilastiks_units(tmp_path):
    tags = [{"key": key, "resolution": size} for key, size in zip("tcyx", (2, 0, 500, 500), strict=True)]
    with h5py.File(tmp_path / "a.h5", "w") as file:
        units = json.dumps({"t": "min", "c": "", "y": "nm", "x": "nm"})
        file.create_dataset("a", data=STACK).attrs.update(axistags=json.dumps({"axes": tags}), axis_units=units)

    assert open_source(tmp_path / "a.h5").info == ImageInfo("TCYX", HALF, time_step=120)


RESOLUTION = {"pixelResolution": {"unit": "nm", "dimensions": [250, 500, 2000]}}
VOXEL = {"Z": 2, "Y": 0.5, "X": 0.25}


@pytest.mark.parametrize(
    ("group", "array", "info"),
    [
        ({}, RESOLUTION, ImageInfo("ZYX", VOXEL)),
        (RESOLUTION, {}, ImageInfo("ZYX", VOXEL)),
        (
            RESOLUTION,
            {"downsamplingFactors": [2, 1, 1]},
            ImageInfo("ZYX", VOXEL | {"X": 0.5}, origin={"Z": 0, "Y": 0, "X": 0.125}),
        ),
        (
            {},
            {"axes": list("xyt"), "resolution": [0.5, 0.5, 3], "units": ["um", "um", "s"]},
            ImageInfo("TYX", HALF, time_step=3),
        ),
        (
            {},
            {
                "transform": {
                    "axes": list("zyx"),
                    "scale": [2000, 500, 250],
                    "translate": [1000, 0, 0],
                    "units": ["nm"] * 3,
                }
            },
            ImageInfo("ZYX", VOXEL, origin={"Z": 1, "Y": 0, "X": 0}),
        ),
        ({}, {"resolution": [4, 4, 40]}, ImageInfo()),
    ],
)
def test_n5s_resolutions(tmp_path, group, array, info):
    layout = {"dimensions": [8, 6, 3], "blockSize": [8, 6, 3], "dataType": "uint8", "compression": {"type": "raw"}}
    (tmp_path / "a.n5/s0").mkdir(parents=True)
    (tmp_path / "a.n5/attributes.json").write_text(json.dumps(group))
    (tmp_path / "a.n5/s0/attributes.json").write_text(json.dumps(layout | array))

    assert open_source(tmp_path / "a.n5").info == info


AXES = [
    {"name": "t", "type": "time", "unit": "minute"},
    {"name": "y", "type": "space", "unit": "nanometer"},
    {"name": "x", "type": "space", "unit": "nanometer"},
]
STEPS = [{"type": "scale", "scale": [0.5, 500, 500]}, {"type": "translation", "translation": [0, 1000, 2000]}]


def ome_zarr(path, steps, **fields):
    image = {"datasets": [{"path": "s0", "coordinateTransformations": steps}], **fields}
    zarr.create_group(path, attributes={"ome": {"multiscales": [image]}}).create_array("s0", data=STACK[:, 0])
    return open_source(path)


@pytest.mark.parametrize("output", ["physical", {"name": "physical"}])
def test_ome_zarr_0_6(tmp_path, output):
    systems = [{"name": "atlas", "axes": AXES[::-1]}, {"name": "physical", "axes": AXES}]
    to_atlas = [{"type": "scale", "scale": [9, 9, 9], "input": output, "output": {"name": "atlas"}}]
    steps = [{"type": "sequence", "input": {"path": "s0"}, "output": output, "transformations": STEPS}]

    image = ome_zarr(tmp_path / "a.zarr", steps, coordinateSystems=systems, coordinateTransformations=to_atlas)

    assert image.info == ImageInfo("TYX", HALF, None, 30, {"Y": 1, "X": 2})


def test_an_images_own_scale_applies_after_that_of_its_level(tmp_path):
    image = ome_zarr(
        tmp_path / "a.zarr", STEPS, axes=AXES, coordinateTransformations=[{"type": "scale", "scale": [2, 2, 4]}]
    )

    assert image.info == ImageInfo("TYX", {"Y": 1, "X": 2}, None, 60, {"Y": 2, "X": 8})


@pytest.mark.parametrize("step", [{"type": "scale", "path": "elsewhere"}, {"type": "scale", "scale": [1, 2]}])
def test_a_scale_that_cannot_be_read_is_not_taken_for_1(tmp_path, step):
    assert ome_zarr(tmp_path / "a.zarr", [step], axes=AXES).info == ImageInfo("TYX")


def test_files_that_are_opened_from_c_raise_pythons_audit_event(tmp_path):
    create_source(tmp_path / "a.zarr", (2, 2), "uint8")
    create_source(tmp_path / "inner.h5", (2, 2), "uint8")
    with h5py.File(tmp_path / "outer.h5", "w") as file:
        file["linked"] = h5py.ExternalLink("inner.h5", "data")
    script = (
        "import os, sys; from bioimageflow_nb import open_source; seen = set()\n"
        "sys.addaudithook(lambda event, args: event == 'open' and seen.add(os.path.basename(str(args[0]))))\n"
        "open_source('a.zarr'), open_source('outer.h5', 'linked'); print(*seen)"
    )

    seen = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).split()

    assert {"a.zarr", "inner.h5", "outer.h5"} <= set(seen)
