"""Time, axes, lengths, tables, lists, models and sources in a function."""

import tracemalloc
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import PIL.Image
import pytest
import scipy.ndimage
from numpy.testing import assert_allclose, assert_array_equal
from skimage import measure, morphology

from bioimageflow_nb import (
    BindingError,
    Image,
    ImageInfo,
    IOModel,
    Labels,
    Length,
    Mask,
    Model,
    ProcessingTool,
    Range,
    Workflow,
    create_source,
    open_source,
    tool,
)
from bioimageflow_nb import tools as t
from bioimageflow_nb.authoring import Output, writing
from bioimageflow_nb.authoring.memory import memory_limit
from bioimageflow_nb.blocks import copy, grid, stats
from bioimageflow_nb.graph.schema import serialize_input_schema
from bioimageflow_nb.sources import Source, creating, write_tiff

SIZES = {"Z": 2.0, "Y": 0.5, "X": 0.5}


def noise(*shape):
    return np.random.default_rng(0).integers(1, 255, shape, dtype="uint8")


def result(node, column="image"):
    return open_source(node.compute()[column].iloc[0])


@pytest.fixture
def wf(tmp_path):
    with Workflow(tmp_path / "results") as workflow:
        yield workflow


@pytest.fixture
def large(monkeypatch):
    """Any image of over 256 voxels is cut into blocks, and stored in shards."""
    derive = grid._derive
    monkeypatch.setattr(writing, "SMALL_VOXELS", 256)
    monkeypatch.setattr(grid, "_MAX_BLOCK_VOXELS", 2048)
    monkeypatch.setattr(grid, "_derive", lambda source, unit, halo, _: derive(source, unit, halo, 2048))
    monkeypatch.setattr(creating, "_CHUNK_VOXELS", 128)
    monkeypatch.setattr(creating, "_MOST_CHUNK_FILES", 2)


@pytest.mark.parametrize("blocks", [{}, {"halo": 1}])
@pytest.mark.parametrize(("per", "size"), [("frame", (1, 3, 3, 3)), ("plane", (1, 1, 3, 3)), ("series", 3), (None, 0)])
def test_frames_are_mixed_only_on_request(start, per, size, blocks):
    @tool(per=per, **blocks)
    def median(image: Image) -> Image:
        return scipy.ndimage.median_filter(image, 3)

    series, info = noise(3, 4, 6, 7), ImageInfo("TZYX", SIZES, time_step=30.0, origin={"Z": 4.0, "Y": 1.0, "X": 2.0})
    node = median(start(series, info=info)["path"])

    if per is None:
        with pytest.raises(ValueError, match=r"time series.*per='frame'.*per='plane'.*per='series'"):
            node.compute()
    else:
        assert_array_equal(result(node), scipy.ndimage.median_filter(series, size))
        assert result(node).info == info


def test_a_value_gets_a_row_for_each_frame_and_info_describes_the_frame(start):
    @tool(per="frame")
    def area(image: Image, info: ImageInfo) -> float:
        assert (info.axes, info.time_step) == ("YX", 30)
        return (image > 100).sum() * info.pixel_size["Y"] * info.pixel_size["X"]

    series = noise(2, 6, 7)

    table = area(start(series, axes="TYX", pixel_size=SIZES, time_step=30)["path"]).compute()

    assert table.to_dict("list") == {"time": [0, 1], "time_s": [0, 30], "area": list((series > 100).sum((1, 2)) / 4)}


def test_two_readings_of_a_result_are_an_error_until_one_is_stated(start):
    def flatten(image: Image) -> Image:
        return image.max(0)

    raw = start(noise(3, 3, 6, 7), axes="ZCYX", channel_names=["a", "b", "c"])

    with pytest.raises(ValueError, match=r"could be ZYX or CYX.*axes="):
        tool(flatten)(raw["path"]).compute()
    flat = result(tool(axes="CYX")(flatten)(raw["path"]))
    assert (flat.axes, flat.channel_names) == ("CYX", ("a", "b", "c"))


def test_a_result_may_state_its_pixel_size_and_channel_names(start):
    @tool(
        pixel_size=lambda info, step: {axis: step * info.pixel_size[axis] for axis in "YX"},
        channel_names=lambda info: info.channel_names[::-1],
    )
    def shrink(image: Image, step: int) -> Image:
        return image[::-1, ::step, ::step]

    small = result(shrink(start(noise(2, 6, 8), axes="CYX", pixel_size=SIZES, channel_names=["a", "b"])["path"], 2))

    assert (small.pixel_size, small.channel_names) == ({"Y": 1, "X": 1}, ("b", "a"))


@pytest.mark.parametrize("channel", [1, "GFP", {"image": "GFP"}])
def test_channel_applies_to_the_inputs_that_have_channels(start, tmp_path, channel):
    @tool
    def correct(image: Image, flat: Image) -> Image:
        return image / flat

    image = noise(2, 6, 7)
    write_tiff(tmp_path / "flat.tif", np.full((6, 7), 2))
    raw = start(image, axes="CYX", channel_names=["DAPI", "GFP"])

    assert_array_equal(result(correct(raw["path"], tmp_path / "flat.tif", channel=channel)), image[1] / 2)


@tool
def reach(image: Image, radius: Annotated[Length, Range(1, 9)] = "2 µm") -> float:
    return radius


def test_a_length_arrives_in_pixels_and_its_range_holds(start, tmp_path):
    raw = start(noise(6, 7), pixel_size=SIZES)
    write_tiff(tmp_path / "plain.tif", noise(6, 7))

    given = [reach(raw["path"], each).compute()["reach"].item() for each in (3, "2 µm", "750nm", "3 px")]

    assert given == [3, 4, 1.5, 3]
    assert [serialize_input_schema(type(reach))["radius"][end] for end in ("min", "max")] == [1, 9]
    for wrong in 10, float("nan"), "2 kg":
        with pytest.raises(BindingError):
            reach(raw["path"], wrong)
    with pytest.raises(ValueError, match="at most 9; got 10"):
        reach(raw["path"], "5 um").compute()
    with raw.workflow, pytest.raises(ValueError, match="does not say its pixel size"):
        reach(tmp_path / "plain.tif").compute()
    with pytest.raises(ValueError, match="An array has no pixel size"):
        reach(noise(6, 7))


def test_a_sigma_in_micrometres_reaches_equally_far_along_each_axis(start):
    volume = noise(6, 12, 12)

    smooth = t.GaussianSmooth()(image=start(volume, axes="ZYX", pixel_size=SIZES)["path"], sigma="1 µm")

    wanted = scipy.ndimage.gaussian_filter(volume.astype(float), (0.5, 2, 2), mode="mirror", radius=(2, 6, 6))
    assert_allclose(result(smooth), wanted, atol=1e-3)


@tool(per="frame")
def shapes(labels: Labels, image: Image) -> pd.DataFrame:
    return pd.DataFrame(measure.regionprops_table(labels, image, ["label", "solidity", "intensity_mean"]))


@pytest.mark.parametrize("axes", ["YX", "TYX"])
def test_regionprops_table_is_a_step_whose_rows_pair_by_identity(start, axes):
    @tool
    def ratio(mean: float, area: float) -> float:
        return mean / area

    frame = np.zeros((9, 12), "uint8")
    frame[1, 1], frame[3:5, 3:5], frame[6:8, 6:10] = 10, 20, 80
    raw = start(frame if axes == "YX" else np.stack([frame, frame]), np.zeros((2, 9, 12)[-len(axes) :]), axes=axes)
    labels = t.LabelObjects()(mask=t.Threshold()(image=raw["path"], value=5)["mask"])
    props = shapes(labels["labels"], raw["path"])
    kept = t.MeasureObjects()(labels=t.FilterObjects()(labels=labels["labels"], min_size=2)["labels"])

    assert list(props.compute()) == ["time"] * (axes == "TYX") + ["label", "solidity", "intensity_mean"]
    assert ratio(props["intensity_mean"], kept["area"]).compute()["ratio"].tolist() == [5, 10] * (len(axes) - 1)


@tool
def flat_field(images: list[Image]) -> Image:
    return sum(image.astype("float32") for image in images) / len(images)


@pytest.mark.parametrize("workers", [1, 2])
def test_a_list_of_images_arrives_as_arrays(tmp_path, start, workers):
    images = noise(3, 6, 7)
    start(*images, pixel_size=SIZES)

    with Workflow(tmp_path / "other", max_workers=workers):
        flat = result(flat_field(images=t.GroupRows()(t.Files()(path=tmp_path / "images"))["path"]))

    assert_allclose(flat, images.mean(0), rtol=1e-6)
    assert flat.pixel_size == {"Y": 0.5, "X": 0.5}


def test_a_list_holds_few_images_at_a_time(wf, tmp_path):
    write_tiff(tmp_path / "a.tif", np.ones((512, 512), "float32"))
    flat_field(images=[tmp_path / "a.tif"]).compute()  # For the imports.

    tracemalloc.start()
    flat_field(images=[tmp_path / "a.tif"] * 60).compute()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert peak < 15 * 2**20


def test_a_model_is_trained_on_some_images_and_applied_to_all(start):
    class Level:
        def __init__(self, value):
            self.value = value

    @tool
    def train(images: list[Image]) -> Model:
        return Level(np.mean([image.mean() for image in images]))

    @tool
    def apply(image: Image, model: Model) -> Mask:
        return image > model.value

    images = noise(3, 6, 7)
    raw = start(*images)
    with raw.workflow:
        model = train(images=list(raw.compute()["path"][:2]))

    masks = apply(raw["path"], model.compute()["model"].item()).compute()["mask"]

    assert_array_equal([open_source(each)[...] for each in masks], images > images[:2].mean())


@pytest.mark.parametrize("workers", [1, 2])
def test_a_source_is_read_and_written_block_by_block(start, tmp_path, large, workers):
    @tool(per="frame")
    def same(image: Source, output: Output) -> Image:
        assert (image.axes, stats.max(image) > 0) == ("YX", True)
        return copy(image, output("uint16"))

    start(series := noise(2, 30, 40), axes="TYX")

    with Workflow(tmp_path / "other", max_workers=workers):
        stored = result(same(tmp_path / "images" / "i0.tif"))

    assert (stored.axes, stored.dtype) == ("TYX", "uint16")
    assert_array_equal(stored, series)


@tool(per="plane", halo=lambda radius: 2 * int(radius))
def subtract_background(image: Image, radius: Length = 25.0) -> Image:
    return morphology.white_tophat(image.astype("float32"), morphology.disk(radius), mode="ignore")


@pytest.mark.parametrize("file", ["a.png", "a.tif", "a.zarr"])
def test_a_users_copy_of_a_built_in_tool_behaves_the_same(wf, tmp_path, request, file):
    path, radius = tmp_path / file, 2 if file == "a.png" else "1 µm"
    if file == "a.png":
        PIL.Image.fromarray(noise(20, 24, 3)).save(path)
    elif file == "a.tif":
        write_tiff(path, noise(2, 2, 3, 12, 14), axes="TCZYX", pixel_size=SIZES, channel_names=["a", "b"], time_step=5)
    else:
        request.getfixturevalue("large")
        create_source(path, (6, 40, 48), "uint8", (2, 8, 8), (2, 16, 16), pixel_size=SIZES)[...] = noise(6, 40, 48)

    ours, theirs = (result(step(image=path, radius=radius)) for step in (t.SubtractBackground(), subtract_background))

    assert_array_equal(ours, theirs)
    assert ours.info == theirs.info == open_source(path).info
    assert (ours.dtype, ours.chunks, ours.shards) == (theirs.dtype, theirs.chunks, theirs.shards)
    assert (ours.shards is not None) == (file == "a.zarr")


@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize(
    ("own", "axis", "axes"), [("YX", "Z", "ZYX"), ("ZYX", "C", "CZYX"), ("CYX", "Z", "CZYX"), ("CYX", "T", "TCYX")]
)
def test_files_are_stacked(start, request, own, axis, axes, is_large):
    if is_large:
        request.getfixturevalue("large")
    images, names = noise(3, *(2, 12, 14)[-len(own) :]), ["a", "b", "c"] if axis == "C" else None
    files = t.GroupRows()(start(*images, axes=own, pixel_size=SIZES))

    stack = result(t.StackImages()(images=files["path"], axis=axis, names=names))

    assert_array_equal(stack, np.stack(images, axes.index(axis)))
    assert (stack.axes, stack.pixel_size["X"], stack.channel_names) == (axes, 0.5, names and tuple(names))


def test_files_of_two_shapes_are_not_stacked(start):
    files = t.GroupRows()(start(noise(6, 7), noise(6, 8)))

    with pytest.raises(ValueError, match=r"the first has \(6, 7\).*number 2 has \(6, 8\)"):
        t.StackImages()(images=files["path"], axis="Z").compute()


@pytest.mark.parametrize(
    ("line", "file"), [("0::/job/step", "job/memory.max"), ("4:memory:/job/step", "memory/job/memory.limit_in_bytes")]
)
def test_the_memory_of_a_job_is_that_of_its_control_group(tmp_path, line, file):
    texts = {"proc/self/cgroup": line, f"sys/fs/cgroup/{file}": "4096\n", "sys/fs/cgroup/job/step/memory.max": "max\n"}
    for name, text in texts.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    assert memory_limit(tmp_path) == 4096


def test_a_table_of_objects_is_collected_beside_another_with_one_column_of_ids(start):
    raw = start(np.diag([9, 0, 9]).astype("uint8"))
    labels = t.LabelObjects()(mask=t.Threshold()(image=raw["path"], value=5)["mask"])["labels"]

    both = t.Collect()(shapes(labels, raw["path"]), t.MeasureObjects()(labels=labels)).compute()

    assert both.filter(like="label").to_dict("list") == {"label": [1, 2]}


@pytest.mark.parametrize("blocks", [{}, {"halo": 2, "stitch": True}])
def test_objects_of_a_volume_are_not_numbered_plane_by_plane(start, blocks):
    @tool(per="plane", **blocks)
    def segment(image: Image) -> Labels:
        return measure.label(image > 128)

    with pytest.raises(ValueError, match="anew in each plane"):
        segment(image=start(noise(2, 8, 8), axes="ZYX")["path"]).compute()


def test_a_length_must_be_the_same_in_each_image_of_a_list(start, tmp_path):
    @tool
    def width(images: list[Image], length: Length) -> float:
        return length

    group = t.GroupRows()(start(*noise(2, 8, 8), pixel_size=SIZES))
    node = width(images=group["path"], length="2 µm")
    assert node.compute()["width"].item() == 4

    write_tiff(tmp_path / "images/i1.tif", noise(8, 8), pixel_size={"Y": 2.0, "X": 2.0})
    with pytest.raises(ValueError, match=r"0\.5 µm, and 2 µm in .*i1\.tif"):
        node.compute()


@pytest.mark.parametrize("frames", [(), (2,)])
def test_a_table_without_rows_keeps_its_columns_and_their_types(start, frames):
    @tool(per="frame")
    def spots(image: Image, most: int) -> pd.DataFrame:
        return pd.DataFrame({"label": [1], "size": [2.5], "n": [3], "kind": ["dim"], "ok": [True]}).head(most)

    raw = start(noise(*frames, 4, 4), noise(*frames, 4, 4), axes="TYX"[-2 - len(frames) :])
    some, none = (spots(image=raw["path"], most=most) for most in (1, 0))

    for _ in ("fresh", "cached"):
        pd.testing.assert_series_equal(none.compute().dtypes, some.compute().dtypes)
    assert t.Aggregate()(none, raw, columns="size").compute()["count"].tolist() == [0, 0]


def test_a_class_may_give_columns_that_only_a_run_can_name(start):
    class Levels(ProcessingTool):
        open_output = "others"

        class Inputs(IOModel):
            path: Path

        class Outputs(IOModel):
            total: int
            others: dict | None = None

        def process_row(self, arguments):
            values = open_source(arguments.path)[...]
            return pd.DataFrame({"total": [values.size], f"level_{values.max()}": [0.5]})

    table = Levels()(path=start(np.full((2, 3), 7, "uint8"))["path"]).compute()

    assert table.to_dict("list") == {"total": [6], "level_7": [0.5]}
    with pytest.raises(TypeError, match="must end its Outputs"):
        type("Misplaced", (Levels,), {"open_output": "total"})
