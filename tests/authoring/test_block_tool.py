import subprocess
import sys
from typing import NamedTuple

import numpy as np
import pytest
import scipy.ndimage
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st

from bioimageflow_nb import (
    BlockTool,
    Image,
    IOModel,
    Labels,
    Mask,
    RunnerError,
    Workflow,
    WorkflowCancelledError,
    open_source,
    tool,
)
from bioimageflow_nb.authoring import writing
from bioimageflow_nb.sources import write_tiff
from tests.abilities import KILLED
from tests.toys import is_set, size_of

NOISE = np.random.default_rng(0).integers(0, 255, (37, 50), dtype="uint8")


def pixels(table, column="image"):
    return np.asarray(open_source(table[column].iloc[0]))


@settings(max_examples=15)
@given(st.lists(st.tuples(st.integers(2, 12), st.integers(3, 9)), min_size=2, max_size=3), st.integers(0, 4))
def test_blocks_give_the_whole_array_result(tmp_path_factory, sizes, radius):
    shape, block_shape = zip(*sizes, strict=True)
    folder, image = tmp_path_factory.mktemp("blocks"), np.random.default_rng(1).integers(0, 999, shape, "uint16")
    write_tiff(folder / "a.tif", image, axes="ZYX"[-image.ndim :])

    @tool(halo=lambda radius: radius, block_shape=block_shape)
    def highest(image: Image, radius: int) -> Image:
        return scipy.ndimage.maximum_filter(image, 2 * radius + 1)

    with Workflow(folder / "results"):
        table = highest(image=folder / "a.tif", radius=radius).compute()

    np.testing.assert_array_equal(pixels(table), scipy.ndimage.maximum_filter(image, 2 * radius + 1))


class Median(BlockTool):
    block_shape = (16, 16)

    class Inputs(IOModel):
        image: Image
        size: int = 3

    class Outputs(IOModel):
        image: Image
        changed: Mask

    def halo(self, arguments):
        return arguments.size // 2

    def process_block(self, arguments):
        median = scipy.ndimage.median_filter(arguments.image, arguments.size)
        return self.Outputs(image=median, changed=median != arguments.image)


def test_a_large_result_is_an_ome_zarr_with_progress_by_block(start, monkeypatch):
    monkeypatch.setattr(writing, "SMALL_VOXELS", 100)
    events = []
    raw = start(NOISE, pixel_size={"Y": 0.5, "X": 0.5}, on_progress=events.append)

    table = Median()(image=raw["path"], size=5).compute()

    expected = scipy.ndimage.median_filter(NOISE, 5)
    assert table["image"].iloc[0].endswith("i0_Median_image.ome.zarr")
    np.testing.assert_array_equal(zarr.open_group(table["image"].iloc[0], mode="r")["0"], expected)
    np.testing.assert_array_equal(pixels(table, "changed"), expected != NOISE)
    assert open_source(table["image"].iloc[0]).pixel_size == {"Y": 0.5, "X": 0.5}
    assert [(each.current, each.maximum) for each in events if each.status == "row_progress"][-1] == (12, 12)


class Parts(NamedTuple):
    inverted: Image
    bright: Mask


@pytest.mark.parametrize("block_shape", [None, (16, 16)])
def test_a_block_has_all_its_colours_and_may_merge_them(start, block_shape):
    @tool(halo=0, block_shape=block_shape)
    def parts(image: Image) -> Parts:
        return Parts(255 - image, image.min(axis=-1) > 50)

    colour = np.stack([NOISE, NOISE[::-1], NOISE[:, ::-1]], axis=-1)

    table = parts(image=start(colour)["path"]).compute()

    assert open_source(table["inverted"].iloc[0]).axes == "YXS"
    np.testing.assert_array_equal(pixels(table, "inverted"), 255 - colour)
    np.testing.assert_array_equal(pixels(table, "bright"), colour.min(axis=-1) > 50)


@pytest.mark.parametrize("interrupted", [False, True])
@pytest.mark.parametrize(("axes", "added"), [("ZCYX", None), ("ZYXC", None), ("ZYX", 0), ("ZYX", -1)])
def test_blocks_leave_the_channels_of_a_tiff_where_the_function_has_them(start, axes, added, interrupted):
    @tool(halo=0, block_shape=(2, 4, 4))
    def same(image: Image, added: int | None) -> Image:
        return image if added is None else np.stack([image, image + 1], added)

    def cancel_once(event):
        if event.current == 3 and pending:
            pending.pop().cancel()

    image = np.resize(NOISE, [{"Z": 5, "C": 2, "Y": 9, "X": 10}[axis] for axis in axes])
    sizes = {"Z": 2.0, "Y": 0.5, "X": 0.5}
    node = same(image=start(image, axes=axes, pixel_size=sizes, on_progress=cancel_once)["path"], added=added)
    if pending := [node.workflow] * interrupted:
        with pytest.raises(WorkflowCancelledError):
            node.compute()

    result = open_source(node.compute()["image"].iloc[0])

    assert (result.axes, result.pixel_size) == ({None: axes, 0: "CZYX", -1: "ZYXC"}[added], sizes)
    np.testing.assert_array_equal(result[...], same(image, added))


@pytest.mark.parametrize(("kept", "names"), [(slice(None), ("DAPI", "GFP")), (slice(1), None), (0, None)])
def test_channels_keep_their_names_only_if_all_stay(start, kept, names):
    @tool(halo=0, block_shape=(2, 9, 10))
    def pick(image: Image) -> Image:
        return image[:, kept]

    raw = start(np.resize(NOISE, (5, 2, 9, 10)), axes="ZCYX", channel_names=["DAPI", "GFP"])

    assert open_source(pick(image=raw["path"]).compute()["image"].iloc[0]).channel_names == names


def test_the_colours_of_a_large_result_keep_their_names(start, monkeypatch):
    @tool(halo=0, block_shape=(16, 16))
    def opaque(image: Image) -> Image:
        return image[..., :3]

    monkeypatch.setattr(writing, "SMALL_VOXELS", 100)

    result = open_source(opaque(image=start(np.dstack([NOISE] * 4))["path"]).compute()["image"].iloc[0])

    assert (result.axes, result.channel_names) == ("CYX", ("red", "green", "blue"))


@pytest.mark.parametrize("stop", ["cancel", "error"])
def test_only_unfinished_blocks_run_again(start, tmp_path, stop):
    log, trap = tmp_path / "calls", tmp_path / "trap"
    trap.mkdir()

    @tool(halo=0, block_shape=(5, 5))
    def double(image: Image) -> Image:
        if stop == "error" and is_set(trap) and image[0, 0] == NOISE[20, 20]:
            raise ValueError("a bad block")
        with log.open("a") as calls:
            calls.write(".")
        return image * 2.0

    def cancel_early(event):
        if stop == "cancel" and is_set(trap) and (event.current or 0) >= 20:
            node.workflow.cancel()

    node = double(image=start(NOISE, on_progress=cancel_early)["path"])
    with pytest.raises(WorkflowCancelledError if stop == "cancel" else RunnerError):
        node.compute()
    assert 20 <= len(log.read_text()) < 80
    trap.rmdir()

    np.testing.assert_array_equal(pixels(node.compute()), NOISE * 2.0)
    assert len(log.read_text()) == 81  # Each try calls the first block, which tells the result's type.
    assert not list((tmp_path / "results").glob("cache/v1/rows/*/unfinished/*/*"))


DYING = """
import os, pathlib
from bioimageflow_nb import Image, Workflow, tool
from bioimageflow_nb.core.observing import unobserved

@tool(halo=1, block_shape=(5, 5))
def double(image: Image) -> Image:
    with open("calls", "a") as calls:
        calls.write(".")
    with unobserved():  # The trap is the test's, and no input of the tool.
        if os.path.getsize("calls") >= 40 and not os.path.exists("killed"):
            pathlib.Path("killed").touch()
            os.kill(os.getpid(), 9)
    return image * 2.0

with Workflow("results"):
    print(double(image="a.tif").compute()["image"].iloc[0])
"""


def test_finished_blocks_survive_kill_9(tmp_path):
    write_tiff(tmp_path / "a.tif", NOISE)

    runs = [subprocess.run([sys.executable, "-c", DYING], cwd=tmp_path, capture_output=True, text=True) for _ in "12"]

    assert [run.returncode for run in runs] == [KILLED, 0], runs[-1].stderr
    np.testing.assert_array_equal(open_source(runs[1].stdout.strip()), NOISE * 2.0)
    assert 80 < len((tmp_path / "calls").read_text()) < 110  # Starting over would make 120.


def test_changed_pixels_are_not_mixed_with_the_blocks_of_an_earlier_try(start, tmp_path):
    @tool(halo=0, block_shape=(16, 16))
    def fussy(image: Image) -> Image:
        if (image == 255).any():
            raise ValueError("saturated")
        return image

    saturated = NOISE.copy()
    saturated[-1, -1] = 255
    node = fussy(image=start(saturated)["path"])
    with pytest.raises(RunnerError, match="saturated"):
        node.compute()
    write_tiff(tmp_path / "images" / "i0.tif", NOISE // 2)

    np.testing.assert_array_equal(pixels(node.compute()), NOISE // 2)


def test_a_block_of_another_shape_is_an_error(start):
    @tool(halo=1)
    def shrink(image: Image) -> Image:
        return image[1:]

    with pytest.raises(ValueError, match=r"shape of the block that it was given, \(37, 50\); got \(36, 50\)"):
        shrink(image=start(NOISE)["path"]).compute()


@pytest.mark.parametrize(
    ("returned", "message"),
    [(Labels, "number its objects anew"), (float, "nothing but those"), (list[Image], "cannot return a list")],
)
def test_what_blocks_cannot_give_is_refused_at_once(returned, message):
    def function(image: Image) -> returned: ...

    with pytest.raises(TypeError, match=message):
        tool(halo=2)(function)


def test_a_segmenter_is_stitched_in_each_time_point_and_resumes(start, tmp_path):
    log, trap = tmp_path / "calls", tmp_path / "trap"
    trap.mkdir()

    @tool(halo=4, block_shape=(16, 16), stitch=True)
    def segment(image: Image) -> Labels:
        if is_set(trap) and is_set(log) and size_of(log) >= 15:
            raise ValueError("a bad block")
        with log.open("a") as calls:
            calls.write(".")
        return scipy.ndimage.label(image > 150)[0]

    series = np.stack([NOISE, NOISE[::-1]])
    node = segment(image=start(series, axes="TYX")["path"])
    with pytest.raises(RunnerError):
        node.compute()
    trap.rmdir()

    np.testing.assert_array_equal(pixels(node.compute(), "labels"), [scipy.ndimage.label(a > 150)[0] for a in series])
    assert len(log.read_text()) == 24


@pytest.mark.parametrize(("per", "axes"), [("frame", (1, 2, 3)), ("plane", (2, 3)), ("series", (0, 1, 2, 3))])
def test_a_value_from_the_whole_image_is_that_of_each_frame_or_plane(start, per, axes):
    series = np.random.default_rng(0).random((2, 3, 20, 20), "float32")
    brightest = {"top": lambda image, gain: gain * image[...].max()}

    @tool(per=per, halo=0, block_shape=(2, 2, 8, 8)[-len(axes) :], from_whole=brightest)
    def relative(image: Image, top: float, gain: float = 2) -> Image:
        return image / top

    table = relative(image=start(series, axes="TZYX")["path"]).compute()

    np.testing.assert_allclose(pixels(table), series / (2 * series.max(axes, keepdims=True)), rtol=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"from_whole": {"level": max}}, "Blocks need a halo"),
        ({"halo": 1, "from_whole": {"lvl": max}}, "from_whole names 'lvl', which is no parameter"),
        ({"halo": 1, "from_whole": {"level": lambda img: 0}}, "'img' is none"),
        ({"halo": 1, "stitch": "hole"}, "stitch must be False, True or 'whole'"),
    ],
)
def test_mistakes_in_the_options_of_a_segmenter_are_refused(options, message):
    def segment(image: Image, level: float) -> Labels: ...

    with pytest.raises((TypeError, ValueError), match=message):
        tool(**options)(segment)
