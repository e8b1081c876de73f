import pickle
import re
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from pylibCZIrw import czi
from scipy import ndimage

from bioimageflow_nb import Workflow, open_source
from bioimageflow_nb.blocks import filters
from bioimageflow_nb.sources import ChannelSource
from bioimageflow_nb.tools import CrossJoin, Files, Generate, LabelObjects, MeasureObjects, ReadImage, Threshold
from tests.sources.vendor_files import describe_scenes, write_czi, write_lif

STACK = np.random.default_rng(0).integers(0, 4000, (2, 3, 40, 50), dtype="uint16")


def test_a_czi_gives_its_pixels_and_their_description(tmp_path):
    source = open_source(write_czi(tmp_path / "día [1].CZI", STACK))

    assert (source.axes, source.channel_names) == ("CZYX", ("DAPI", "GFP"))
    assert source.pixel_size == pytest.approx({"Z": 2, "Y": 0.5, "X": 0.5})
    np.testing.assert_array_equal(source[...], STACK, strict=True)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(source))[1, 1:, 7:30:2, 9], STACK[1, 1:, 7:30:2, 9])


@pytest.mark.parametrize("z_step", [2, -2])
def test_a_lif_gives_its_pixels_and_their_description(tmp_path, z_step):
    source = open_source(write_lif(tmp_path / "a.lif", STACK.swapaxes(0, 1).copy(), "ZCYX", z_step))

    assert (source.axes, source.channel_names) == ("CZYX", ("Blue", "Green"))
    assert source.pixel_size == pytest.approx({"Z": 2, "Y": 0.5, "X": 0.5})
    np.testing.assert_array_equal(source[:, 1:, 5:, :20], STACK[:, 1:, 5:, :20], strict=True)


@pytest.mark.parametrize(("axes", "message"), [("λYX", "axes are λYX"), ("YZX", "axes are YZX"), ("YXS", "colour")])
def test_a_lif_that_bioio_cannot_read_is_not_called_damaged(tmp_path, axes, message):
    with pytest.raises(OSError, match=f"{message}.* Export it"):
        open_source(write_lif(tmp_path / "a.lif", STACK[0, ..., :3].copy(), axes))


def test_a_lifs_time_step_and_colours(tmp_path):
    image = open_source(write_lif(tmp_path / "a.lif", np.zeros((3, 2, 4, 5), "uint16"), "TCYX"))

    assert (image.time_step, image.channel_colors) == (0.5e-6, ("0000FF", "00FF00"))


def test_the_scenes_of_a_czi_lie_where_they_were_taken(tmp_path):
    path = describe_scenes(write_czi(tmp_path / "a.czi", *np.zeros((2, 2, 3, 40, 50), "uint16")))

    assert open_source(path / "1").origin == pytest.approx({"Z": 0, "Y": 0, "X": 100 * 0.5})


def test_blocks_on_threads_read_one_file(tmp_path):
    channel = ChannelSource(open_source(write_czi(tmp_path / "a.czi", STACK)), "GFP")

    result = filters.median(channel, 1, block_shape=(2, 16, 16), num_workers=3)

    np.testing.assert_array_equal(result, ndimage.median_filter(STACK[1], 3, mode="mirror"))


def test_the_colours_of_a_czi_come_as_red_green_and_blue(tmp_path):
    with czi.create_czi(str(tmp_path / "a.czi")) as file:
        file.write(np.full((4, 5, 3), [10, 20, 200], "uint8"))  # Bgr24
    source = open_source(tmp_path / "a.czi")

    assert (source.axes, source.pixel_size, source[0, 0].tolist()) == ("YXS", None, [200, 20, 10])
    assert ChannelSource(source, "red")[2, 3] == 200


def test_overlapping_tiles_are_one_image(tmp_path):
    plane = STACK[0, 0]
    with czi.create_czi(str(tmp_path / "a.czi")) as file:
        for y, x in [(0, 0), (0, 22), (18, 0), (18, 22)]:
            file.write(plane[y : y + 22, x : x + 28, None], location=(x - 9, y + 7))

    np.testing.assert_array_equal(open_source(tmp_path / "a.czi")[3:, 11:], plane[3:, 11:], strict=True)


def test_one_of_several_scenes_must_be_picked(tmp_path):
    path = describe_scenes(write_czi(tmp_path / "a.czi", STACK, STACK + 1))

    with pytest.raises(ValueError, match=r"(?s)Pick one of '0', '1'.*called 'A1', 'B7'"):
        open_source(path)
    np.testing.assert_array_equal(open_source(path, "1")[...], STACK + 1)


def test_scenes_that_bioio_would_leave_out_are_an_error(tmp_path):
    with pytest.raises(OSError, match="holds 2 scenes but describes 1"):
        open_source(write_czi(tmp_path / "a.czi", STACK, STACK))


def write_tiled_scenes(path, distance):
    with czi.create_czi(str(path)) as file:
        for scene, x in [(0, 0), (0, 25), (1, 0), (1, 25)]:
            file.write(STACK[scene, 0, :, x : x + 25, None], location=(x + scene * distance, 0), scene=scene)
        file.write_metadata(scale_x=1e-6, scale_y=1e-6)
    return describe_scenes(path)


def test_tiled_scenes_are_never_mixed(tmp_path):
    np.testing.assert_array_equal(open_source(write_tiled_scenes(tmp_path / "a.czi", 50), "0")[...], STACK[0, 0])
    with pytest.raises(OSError, match="overlaps scene 1"):
        open_source(write_tiled_scenes(tmp_path / "b.czi", 49), "0")


def test_a_deeper_channel_is_not_wrapped_around(tmp_path):
    with czi.create_czi(str(tmp_path / "a.czi")) as file:
        for channel, dtype in enumerate(["uint8", "uint16"]):
            file.write(STACK[0, 0, ..., None].astype(dtype), plane={"C": channel})

    with pytest.raises(OSError, match="channels are Gray16 and Gray8"):
        open_source(tmp_path / "a.czi")


def test_acquisition_blocks_are_not_left_out(tmp_path):
    path = write_czi(tmp_path / "a.czi", STACK)
    path.write_bytes(re.sub(rb"Z(?=\0{3}[\x00-\x02]\0{3}\x01\0{3})", b"B", path.read_bytes()))  # Renames the axis.

    with pytest.raises(OSError, match="several acquisition blocks"):
        open_source(path)


def test_a_workflow_measures_each_scene(tmp_path):
    scenes = np.zeros((2, 2, 3, 20, 20), "uint16")
    scenes[0, 0, 1, 2:4, 2:7] = scenes[1, 0, :2, 5:9, 5:9] = 900
    path = describe_scenes(write_czi(tmp_path / "a.czi", *scenes))

    with Workflow(tmp_path / "results") as wf:
        rows = CrossJoin()(Files()(path=path), Generate()(column_name="scene", values=[0, 1]))
        raw = ReadImage()(image=rows["path"], dataset=rows["scene"])
        mask = Threshold()(image=raw["image"], channel="DAPI")
        cells = MeasureObjects()(labels=LabelObjects()(mask=mask["mask"])["labels"])

    assert wf.compute(cells)["area"].tolist() == pytest.approx([10 * 0.5, 32 * 0.5])


@pytest.mark.parametrize("name", ["a.czi", "a.lif"])
def test_a_file_that_is_cut_off_is_named(tmp_path, name):
    path = write_czi(tmp_path / name, STACK) if name == "a.czi" else write_lif(tmp_path / name, STACK[0])
    path.write_bytes(path.read_bytes()[:9000])

    with pytest.raises(OSError, match=f"Cannot read .*{name}"):
        open_source(path)[...]


def test_where_the_czi_plugin_has_no_wheels_the_error_says_where_it_has(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "bioio_czi", None)
    monkeypatch.setattr("bioimageflow_nb.sources.files.sys", SimpleNamespace(version_info=(3, 14)))
    (tmp_path / "a.czi").touch()

    with pytest.raises(ValueError, match=r"pip install bioio-czi` under Python 3\.12 or 3\.13"):
        open_source(tmp_path / "a.czi")


def test_a_missing_plugin_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "bioio_nd2", None)
    (tmp_path / "a.nd2").touch()

    with pytest.raises(ValueError, match="pip install bioio-nd2"):
        open_source(tmp_path / "a.nd2")
