from collections import namedtuple
from collections.abc import Generator
from dataclasses import dataclass
from typing import NamedTuple, TypedDict

import numpy as np
import pytest
import scipy.ndimage
import tifffile

from bioimageflow_nb import (
    BindingError,
    EnvironmentSpec,
    Image,
    Labels,
    Mask,
    Node,
    ResourceSpec,
    Workflow,
    create_source,
    open_source,
    tool,
)
from bioimageflow_nb.tools import Files, LabelObjects, MeasureObjects

RAMP = np.arange(48, dtype="uint16").reshape(6, 8)
Pair = namedtuple("Pair", "low high")


@tool
def scale(image: Image, factor: float = 2.0) -> Image:
    """Multiply."""
    return image * factor


@tool
def above(image: Image, level: float) -> Mask:
    return image > level


def test_an_image_is_stored_with_its_axes_and_pixel_size(start):
    stack = np.stack([RAMP, RAMP + 1, RAMP + 2])
    raw = start(stack, axes="ZYX", pixel_size={"Z": 2, "Y": 0.5, "X": 0.5})

    table = scale(image=raw["path"], factor=3).compute()

    stored = open_source(table.loc["i0.tif", "image"])
    np.testing.assert_array_equal(tifffile.imread(table["image"].iloc[0]), stack * 3.0)
    assert (stored.axes, stored.pixel_size) == ("ZYX", {"Z": 2, "Y": 0.5, "X": 0.5})
    assert table["image"].iloc[0].endswith("i0_scale.tif")


def test_the_plain_function_stays_callable():
    np.testing.assert_array_equal(scale(RAMP, factor=3), RAMP * 3)
    with Workflow():
        assert above(image=RAMP, level=45).sum() == 2
    assert (scale.__name__, scale.__doc__) == ("scale", "Multiply.")


def test_masks_and_labels_feed_built_in_tools_and_arrive_as_arrays(start):
    @tool
    def components(mask: Mask) -> Labels:
        assert mask.dtype == bool
        return scipy.ndimage.label(mask)[0]

    image = np.zeros((6, 8), "uint8")
    image[0, :3] = image[4:, 4:] = 9
    mask = above(start(image)["path"], 5)

    ours = MeasureObjects()(labels=components(mask=mask["mask"])["labels"]).compute()

    assert ours["area"].tolist() == [3, 8]
    assert LabelObjects()(mask=mask["mask"]).compute()["count"].tolist() == [2]


def test_a_scalar_goes_to_a_column_named_after_the_function(start):
    @tool
    def brightest(image: Image) -> int:
        return image.max()

    assert brightest(image=start(RAMP, RAMP * 2)["path"]).compute().to_dict("list") == {"brightest": [47, 94]}


class Summary(NamedTuple):
    low: int
    bright: Mask


@dataclass
class Row:
    y: int
    total: float


def test_a_record_gives_columns_and_a_list_gives_rows(start):
    @tool
    def summarize(image: Image) -> Summary:
        return Summary(image.min(), image > 40)

    @tool
    def rows(image: Image, limit: int) -> list[Row]:
        return [Row(y, line.sum()) for y, line in enumerate(image[:limit])]

    raw = start(RAMP)
    summary = summarize(image=raw["path"]).compute()

    assert summary["low"].tolist() == [0]
    assert tifffile.imread(summary["bright"].iloc[0]).sum() == 7
    assert rows(image=raw["path"], limit=2).compute().to_dict("index") == {
        "i0.tif::0": {"y": 0, "total": 28.0},
        "i0.tif::1": {"y": 1, "total": 92.0},
    }
    assert rows(image=raw["path"], limit=0).compute().dtypes.astype(str).to_dict() == {"y": "int64", "total": "float64"}


def test_each_image_of_a_list_gets_its_own_file(start):
    @tool
    def halves(image: Image) -> list[Image]:
        return [image[:3], image[3:]]

    table = halves(image=start(RAMP, pixel_size={"Y": 0.5, "X": 0.5})["path"]).compute()

    np.testing.assert_array_equal(np.vstack([tifffile.imread(path) for path in table["image"]]), RAMP)


@pytest.mark.parametrize(
    ("change", "axes", "calibrated"),
    [
        (lambda a: a.max(axis=0), "CYX", "YX"),
        (lambda a: a.mean(axis=1), "ZYX", "ZYX"),
        (lambda a: a[0, 0], "YX", "YX"),
        (lambda a: a[..., ::2], "ZCYX", "ZY"),
        (lambda a: np.moveaxis(a, 1, 0), "CZYX", "ZYX"),
    ],
)
def test_a_result_of_another_shape_keeps_only_what_is_still_true(start, change, axes, calibrated):
    @tool
    def reshaped(image: Image) -> Image:
        return change(image)

    raw = start(np.ones((5, 2, 6, 8), "uint8"), axes="ZCYX", pixel_size={"Z": 2, "Y": 0.5, "X": 0.5})

    stored = open_source(reshaped(image=raw["path"]).compute()["image"].iloc[0])

    assert (stored.axes, "".join(stored.pixel_size)) == (axes, calibrated)


def test_channel_picks_by_name_unless_the_function_has_its_own(start):
    @tool
    def total(image: Image) -> int:
        return image.sum()

    @tool
    def own(image: Image, channel: int) -> int:
        return image[channel].sum()

    raw = start(np.stack([RAMP, RAMP * 2]), axes="CYX", channel_names=["DAPI", "GFP"])

    assert total(image=raw["path"], channel="GFP").compute()["total"].tolist() == [2 * RAMP.sum()]
    assert own(image=raw["path"], channel=0).compute()["own"].tolist() == [RAMP.sum()]


def test_editing_the_function_or_a_tool_that_it_calls_reruns_it(tmp_path):
    def run(body):
        names = {"tool": tool}
        inner = f"@tool\ndef inner(x: int) -> int:\n    return {body}\n"
        exec(inner + "@tool\ndef outer(x: int) -> int:\n    return inner(x) + 1", names)
        with Workflow(tmp_path) as wf:
            node = names["outer"](x=3)
            return wf.plan()[node.name].cached, wf.compute(node)["outer"].item()

    assert [run("x * 2"), run("x * 2  # Twice."), run("x * 3")] == [(False, 7), (True, 7), (False, 10)]


@pytest.mark.parametrize(
    ("declared", "value", "columns"),
    [
        (Pair, Pair(1, 2), {"low": [1], "high": [2]}),
        (TypedDict("Row", {"low": int}), {"low": 1}, {"low": [1]}),
        (Generator[int], (1, 2), {"give": [1, 2]}),
        (np.float64, np.float64(0.5), {"give": [0.5]}),
        (np.integer | None, np.uint8(3), {"give": [3]}),
    ],
)
def test_other_usual_ways_to_declare_a_result(start, declared, value, columns):
    @tool
    def give(image: Image) -> declared:
        return value

    assert give(image=start(RAMP)["path"]).compute().to_dict("list") == columns


def test_postponed_annotations_see_local_records(start):
    class Local(NamedTuple):
        value: "int"

    @tool
    def first(image: "Image") -> "Local":
        return Local(image[0, 1])

    assert first(image=start(RAMP)["path"]).compute()["value"].tolist() == [1]


def test_a_path_makes_a_node_and_wrong_wiring_is_refused(start):
    raw = start(RAMP)
    assert isinstance(scale(image="a.tif"), Node)
    with pytest.raises(BindingError, match="Did you mean: factor"):
        scale(image=raw["path"], facter=2)
    with pytest.raises(BindingError, match="needs a mask or labels, and the column holds an intensity image"):
        LabelObjects()(mask=scale(image=raw["path"])["image"])


def test_environment_and_resources_are_those_of_the_tool():
    spec = EnvironmentSpec("other", {"pip": ["numpy==2.1.0"]})

    @tool(environment=spec, resources=ResourceSpec(gpu=1))
    def one() -> int:
        return 1

    assert (one.environment, one.resources.gpu, one()) == (spec, 1, 1)


@pytest.mark.parametrize(
    ("definition", "message"),
    [
        ("(image) -> int", "needs an annotation"),
        ("(image: Image)", "must say what it returns"),
        ("(image: np.ndarray) -> int", "Image, Mask or Labels"),
        ("(image: Image) -> np.ndarray", "Image, Mask or Labels"),
        ("(image: Image) -> tuple[Labels, int]", "Return a NamedTuple"),
        ("(*images: Image) -> int", "name of its own"),
        ("(name: str) -> int", "names the node"),
        ("(task: str) -> int", "progress handle"),
        ("(image: Image) -> list[__import__('pandas').DataFrame]", "Return it alone"),
        ("(image: Image) -> Pair | None", r"Declare list\[Pair\]"),
    ],
)
def test_a_signature_that_cannot_work_is_refused_at_once(definition, message):
    with pytest.raises(TypeError, match=message):
        exec(f"@tool\ndef f{definition}: ...", dict(globals()))


@pytest.mark.parametrize(
    ("declared", "value", "message"),
    [
        (Mask, np.full((2, 2), 0.3), "Threshold it"),
        (Labels, np.full((2, 2), 1.5), "astype"),
        (Labels, np.full((2, 2), -1), "must be positive"),
        (Image, 3, "2 or more axes"),
        (Image, None, "must be an image.*got None"),
        (list[str], "ab", "must return a list"),
    ],
)
def test_a_result_that_is_not_what_was_declared_names_its_row(start, declared, value, message):
    @tool
    def wrong(image: Image) -> declared:
        return value

    with pytest.raises((TypeError, ValueError), match=message) as caught:
        wrong(image=start(RAMP)["path"]).compute()
    assert "row 'i0.tif'" in caught.value.__notes__[0]


def test_an_image_larger_than_memory_is_refused_unread(tmp_path):
    create_source(tmp_path / "huge.zarr", (100, 100_000, 100_000), "uint16")
    with Workflow(tmp_path / "results"):
        node = scale(image=Files()(path=tmp_path / "huge.zarr")["path"])

    with pytest.raises(MemoryError, match=r"@tool\(halo"):
        node.compute()


def test_a_large_result_whose_axes_no_input_tells_is_stored(start, monkeypatch):
    @tool(axes="ZYX")
    def volume(image: Image) -> Image:
        return np.arange(3 * 5 * 7).reshape(3, 5, 7)

    monkeypatch.setattr("bioimageflow_nb.authoring.writing.SMALL_VOXELS", 50)

    stored = open_source(volume(start(np.ones((2, 2), "uint8"))["path"]).compute()["image"].item())

    assert (stored.axes, stored.shape, stored[2, 4, 6]) == ("ZYX", (3, 5, 7), 104)


@pytest.mark.parametrize("halo", [None, 1])
def test_a_mask_is_not_taken_for_labels(tmp_path, halo):
    @tool(halo=halo)
    def first(labels: Labels) -> Mask:
        return labels == 1

    np.save(tmp_path / "mask.npy", np.diag([255, 0, 255]).astype("uint8"))

    with Workflow(tmp_path / "results"), pytest.raises(ValueError, match="is a mask"):
        first(labels=tmp_path / "mask.npy").compute()
