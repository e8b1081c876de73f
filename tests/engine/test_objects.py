"""Tables of objects pair by image, time and label, where their ids come from one segmentation."""

from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
import pytest
from scipy import ndimage
from skimage.segmentation import expand_labels

from bioimageflow_nb import (
    IdsOf,
    Image,
    IndexAlignmentError,
    IOModel,
    Labels,
    ProcessingTool,
    Workflow,
    parent_index,
    samples,
    tool,
)
from bioimageflow_nb import tools as t
from bioimageflow_nb.blocks.evaluation.kept_ids import keeps_ids
from bioimageflow_nb.engine.nodes import objects
from bioimageflow_nb.sources import open_source, write_tiff
from tests.toys import table_tool


def squares(sides):
    """Object `n` is a square with the side `sides[n]`, in the nth cell of a strip."""
    labels = np.zeros((16, 16 * 6), "uint16")
    for label, side in sides.items():
        labels[4 : 4 + side, 16 * label - 12 : 16 * label - 12 + side] = label
    return labels


@pytest.fixture
def listed(tmp_path):
    """Enters a workflow, and gives the column of a folder with these images."""
    with Workflow(tmp_path / "results"):

        def files(axes="YX", **images):
            (tmp_path / "in").mkdir()
            for name, pixels in images.items():
                write_tiff(tmp_path / "in" / f"{name}.tif", pixels, axes=axes)
            return t.Files()(path=tmp_path / "in")["path"]

        yield files


def measured(labels):
    return t.MeasureObjects()(labels=labels)


@tool
def cytoplasm(nuclei: Labels) -> Labels:
    return expand_labels(nuclei, 1) * (nuclei == 0)


@tool
def ratio(top: float, bottom: float) -> float:
    return top / bottom


class Size(NamedTuple):
    label: int
    pixels: int


@tool(per="series")
def sizes(labels: Labels) -> list[Size]:
    return [Size(label, (labels == label).sum()) for label in np.unique(labels)[:0:-1]]


def test_differently_filtered_objects_meet_their_own(listed):
    nuclei = listed(a=squares({1: 2, 2: 4, 3: 6}))
    small = measured(t.FilterObjects()(labels=nuclei, max_size=16)["labels"])
    rims = measured(t.FilterObjects()(labels=cytoplasm(nuclei)["labels"], min_size=16)["labels"])

    assert (small.compute()["label"].tolist(), rims.compute()["label"].tolist()) == ([1, 2], [2, 3])
    assert ratio(small["area"], rims["area"]).compute()["ratio"].to_dict() == {"a.tif::1": 16 / 16}
    assert t.Collect()(small, rims).compute()[["label", "area"]].to_numpy().tolist() == [[2, 16]]
    assert (small.compute()["area"] / rims.compute()["area"]).dropna().to_dict() == {"a.tif::1": 1}


def test_an_only_object_is_not_taken_for_its_image(listed):
    nuclei = listed(a=squares({1: 2, 2: 4}), b=squares({2: 3, 3: 5}))
    large = sizes(t.FilterObjects()(labels=nuclei, min_size=16)["labels"])

    both = t.Collect()(measured(nuclei), large).compute()

    assert both[["label", "area", "pixels"]].to_numpy().tolist() == [[2, 16, 16], [3, 25, 25]]


def test_a_class_that_declares_nothing_but_its_columns_pairs_too(listed):
    class Backwards(ProcessingTool):
        class Inputs(IOModel):
            file: Path

        class Outputs(IOModel):
            label: int
            pixels: int

        def process_row(self, arguments):
            return [self.Outputs(**size._asdict()) for size in sizes.function(open_source(arguments.file)[...])]

    nuclei = t.LabelObjects()(mask=listed(a=squares({1: 2, 2: 4, 3: 6})))["labels"]

    both = t.Collect()(measured(nuclei), Backwards()(file=nuclei)).compute()

    assert both["pixels"].tolist() == both["area"].tolist() == [4, 16, 36]


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("join", [t.Collect(), t.InnerJoin(), lambda a, b: ratio(a["area"], b["area"])])
def test_two_segmentations_with_equally_many_objects_do_not_pair(listed, join, count):
    mask = t.Threshold()(image=listed(a=squares(dict.fromkeys(range(1, count + 1), 4))), value=0)["mask"]
    one, other = (measured(each()(mask=mask)["labels"]) for each in (t.LabelObjects, t.SplitTouching))

    with pytest.raises(IndexAlignmentError, match=r"'a.tif' they come from different segmentations.*AssignToParents"):
        join(one, other).compute()


def test_summaries_of_two_segmentations_pair_by_image_also_in_a_sweep(listed):
    files = listed(a=squares({1: 2, 2: 4}), b=squares({1: 5})).node
    sweep = t.CrossJoin()(files, t.Generate()(column_name="least", values=[0, 10]))
    every = measured(t.SplitTouching()(mask=sweep["path"])["labels"])
    some = measured(t.LabelObjects()(mask=sweep["path"], min_size=sweep["least"])["labels"])
    sums = table_tool(lambda df: df[["area"]].groupby(parent_index).sum())(some)

    both = t.Collect()(t.Aggregate()(every, sweep), t.Aggregate()(some, sweep), sums).compute()

    assert both[["count", "count_1", "area"]].to_numpy().tolist() == [[2, 2, 20], [2, 1, 16], [1, 1, 25], [1, 1, 25]]


def test_a_step_that_numbers_anew_is_found_out(listed):
    @tool
    def without_first(labels: Labels) -> Labels:
        return ndimage.label(labels > 1)[0]

    nuclei = listed(a=squares({1: 2, 2: 4, 3: 6}))

    with pytest.raises(IndexAlignmentError, match=r"number the objects anew.*IdsOf"):
        t.Collect()(measured(nuclei), measured(without_first(nuclei)["labels"])).compute()


def test_objects_that_have_left_their_place_pair_once_that_is_declared(listed):
    @tool
    def moved(labels: Labels) -> Labels:
        return np.roll(labels, 7, axis=0)

    @tool
    def declared(labels: Labels) -> Annotated[Labels, IdsOf("labels")]:
        return np.roll(labels, 7, axis=0)

    @tool
    def misspelt(labels: Labels) -> Annotated[Labels, IdsOf("lables")]:
        return labels

    nuclei = listed(a=squares({1: 2, 2: 4}))

    assert t.Collect()(measured(nuclei), sizes(declared(nuclei)["labels"])).compute()["pixels"].tolist() == [4, 16]
    with pytest.raises(IndexAlignmentError, match="IdsOf"):
        t.Collect()(measured(nuclei), sizes(moved(nuclei)["labels"])).compute()
    with pytest.raises(TypeError, match="'lables', which is no input"):
        misspelt(nuclei).compute()


def test_two_label_images_of_one_call_pair_if_they_lie_on_one_another(listed):
    class Found(NamedTuple):
        nuclei: Labels
        cells: Labels

    @tool
    def segment(image: Image) -> Found:
        nuclei = ndimage.label(image)[0]
        return Found(nuclei, expand_labels(nuclei, 1))

    found = segment(listed(a=squares({1: 2, 2: 4})))

    assert t.Collect()(measured(found["nuclei"]), sizes(found["cells"])).compute()["pixels"].tolist() == [12, 32]


def test_a_tool_of_two_segmentations_must_say_whose_labels_it_lists(listed):
    class OfCell(NamedTuple):
        label: Annotated[int, IdsOf("cells")]
        pixels: int

    @tool
    def vague(spots: Labels, cells: Labels) -> list[Size]:
        return sizes.function(cells)

    @tool
    def clear(spots: Labels, cells: Labels) -> list[OfCell]:
        return [OfCell(*size) for size in sizes.function(cells)]

    cells = listed(a=squares({1: 2, 2: 4}))
    spots = t.DetectSpots()(image=cells, threshold=0.1)["labels"]

    assert t.Collect()(measured(cells), clear(spots, cells)).compute()["pixels"].tolist() == [4, 16]
    with pytest.raises(IndexAlignmentError, match="'vague_1' takes several label images"):
        t.Collect()(measured(cells), vague(spots, cells)).compute()


@pytest.mark.parametrize("sides", [{1: 2}, {1: 2, 2: 4}])
def test_a_list_without_labels_never_pairs_by_order(listed, sides):
    @tool
    def areas(labels: Labels) -> list[int]:
        return [size.pixels for size in sizes.function(labels)]

    nuclei = listed(a=squares(sides))

    for other in measured(nuclei), areas(cytoplasm(nuclei)["labels"]):
        with pytest.raises(IndexAlignmentError, match="label: int"):
            t.Collect()(areas(nuclei), other).compute()


def test_one_result_for_an_image_repeats_for_its_objects_even_if_it_names_a_label(listed):
    @tool
    def largest(labels: Labels) -> Size:
        return max(sizes.function(labels), key=lambda size: size.pixels)

    nuclei = listed(a=squares({1: 2, 2: 4}))

    assert ratio(measured(nuclei)["area"], largest(nuclei)["pixels"]).compute()["ratio"].tolist() == [0.25, 1]


def test_a_table_without_times_does_not_pair_with_a_series(listed):
    nuclei = listed("TYX", a=np.array([squares({1: 2, 2: 4})] * 2))

    with pytest.raises(IndexAlignmentError, match="only one of them has a `time`"):
        t.Collect()(measured(nuclei), sizes(nuclei)).compute()


def test_neither_a_declared_step_nor_a_stored_table_reads_an_image_to_pair(listed, monkeypatch):
    nuclei = listed(a=squares({1: 2, 2: 4}))
    rims = t.Collect()(measured(nuclei), sizes(cytoplasm(nuclei)["labels"]))
    first = rims.compute()
    monkeypatch.delattr(objects, "_keeps_ids")

    grown = t.Collect()(measured(nuclei), sizes(t.ExpandLabels()(labels=nuclei, distance=1)["labels"]))

    assert rims.compute().equals(first)
    assert grown.compute()["pixels"].tolist() == [12, 32]


@pytest.mark.parametrize("seed", range(6))
def test_any_two_selections_of_a_series_pair_by_image_time_and_label(listed, seed):
    @tool(per="series")
    def rims(nuclei: Labels) -> Labels:
        return np.array([cytoplasm.function(frame) for frame in nuclei])

    rng = np.random.default_rng(seed)
    sides = {
        (image, time, int(label)): int(rng.integers(1, 8))
        for image in "abc"
        for time in range(2)
        for label in rng.choice(6, rng.integers(0, 6), replace=False) + 1
    }
    series = {
        image: np.array([squares({k[2]: side for k, side in sides.items() if k[:2] == (image, at)}) for at in range(2)])
        for image in "abc"
    }
    nuclei, (least, most) = listed("TYX", **series), sorted(rng.integers(1, 8, 2).tolist())
    small = measured(t.FilterObjects()(labels=nuclei, max_size=most**2)["labels"])
    wide = t.FilterRows()(measured(rims(nuclei)["labels"]), column_name="area", min=4 * least)
    shuffled = table_tool(lambda df: df.sample(frac=1, random_state=0))(wide)

    both = t.Collect()(nuclei.node, shuffled, small, ratio(small["area"], shuffled["area"])).compute()

    found = dict(zip(zip(both["stem"], both["time"], both["label"], strict=True), both["ratio"], strict=True))
    assert len(found) == len(both) > 0
    assert found == {key: side / 4 for key, side in sides.items() if least <= side <= most}


@pytest.mark.parametrize("seed", range(5))
def test_the_pixels_tell_kept_ids_from_swapped_ones_in_a_crowd(seed):
    nuclei = samples.nuclei((128, 128), 14, gap=-2, seed=seed).truth
    rng = np.random.default_rng(seed)
    blocks = {"block_shape": rng.integers(20, 128, 2).tolist()}
    cells = expand_labels(nuclei, 4)

    for made in cells, cells * (nuclei == 0), nuclei * (nuclei % 2):
        ids = np.arange(nuclei.max() + 1)
        pair = rng.choice(np.unique(made)[1:], 2, replace=False)
        ids[pair] = pair[::-1]
        assert keeps_ids(nuclei, made, **blocks)
        assert not keeps_ids(nuclei, ids[made], **blocks)
