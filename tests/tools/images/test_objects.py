"""Splitting, growing, filtering, counting and scoring objects."""

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image
from scipy import ndimage
from skimage import feature, filters, segmentation

from bioimageflow_nb import Workflow, samples
from bioimageflow_nb.sources import as_source, open_source, write_tiff
from bioimageflow_nb.tools import (
    AssignToParents,
    Collect,
    CompareToTruth,
    DetectSpots,
    ExpandLabels,
    Files,
    FilterObjects,
    JoinOnColumn,
    MeasureObjects,
    SplitTouching,
)
from bioimageflow_nb.tools.segmentation.splitting import split_touching

NUCLEI = "imagej_tiffs/xy_16bit_labels__nuclei.tif"


def distances_to(centres, shape, steps=1):
    grid = np.moveaxis(np.indices(shape), 0, -1)
    return np.array([np.linalg.norm((grid - centre) * steps, axis=-1) for centre in centres])


@pytest.mark.parametrize(
    ("shape", "centres", "steps"),
    [
        ((60, 80), [(20, 20), (20, 39), (37, 47), (45, 16)], (1, 1)),
        ((14, 40, 40), [(3, 20, 20), (9, 20, 20)], (3, 1, 1)),
    ],
)
def test_touching_balls_are_cut_midway(row, tiff, size, shape, centres, steps):
    distances, axes = distances_to(centres, shape, steps), "ZYX"[-len(shape) :]
    mask, (nearest, second) = distances.min(0) < 11, np.sort(distances, 0)[:2]
    size(mask.size // 8)

    split = row(SplitTouching, mask=tiff(mask, axes, pixel_size=dict(zip(axes, steps, strict=True))), min_distance=7)

    labels, clear = open_source(split.labels)[...], mask & (second - nearest > 4)
    assert split.count == len(centres)
    assert_array_equal(labels > 0, mask)
    assert_array_equal(labels[clear], distances.argmin(0)[clear] + 1)


def test_a_rod_stays_whole_and_a_speck_beside_a_large_object_is_not_lost(row, tiff, size):
    mask = distances_to([(15, 15)], (50, 90))[0] < 12
    mask[15, 28], mask[35:44, 5:85], mask[2, [60, 63]] = True, True, True
    size(1024)

    split = row(SplitTouching, mask=tiff(mask))

    labels, pieces = open_source(split.labels)[...], ndimage.label(mask)[0]
    assert split.count == labels.max() == 5
    assert len(set(zip(labels.ravel(), pieces.ravel(), strict=True))) == 6


@pytest.mark.parametrize("value", [0, 1])
def test_an_empty_mask_has_no_object_and_a_full_one_has_one(row, tiff, size, value):
    size(256)

    split = row(SplitTouching, mask=tiff(np.full((30, 30), value, "uint8")))

    assert (split.count, np.unique(open_source(split.labels)[...]).tolist()) == (value, [value])


@pytest.mark.parametrize("name", [NUCLEI, "qcanet_embryo/masks/16_cell_stage.tif"])
def test_blocks_split_real_objects_as_the_whole_image_does(shared_data, row, tiff, lower_limits, name):
    mask = ndimage.binary_dilation(tifffile.imread(shared_data / name), iterations=4)
    whole = open_source(row(SplitTouching, mask=tiff(mask), min_distance=6).labels)[...]
    lower_limits(mask.size // 6)

    in_blocks = row(SplitTouching, mask=tiff(mask), min_distance=6)

    assert in_blocks.labels.endswith(".ome.zarr")
    assert in_blocks.count > ndimage.label(mask)[1]
    assert_array_equal(open_source(in_blocks.labels)[...], whole)


@pytest.mark.parametrize(("shape", "steps", "distance"), [((50, 60), (1, 1), 5), ((9, 30, 30), (2.5, 1, 1), 4.5)])
def test_expansion_is_scikit_images_apart_from_ties(row, tiff, lower_limits, shape, steps, distance):
    rng, axes = np.random.default_rng(0), "ZYX"[-len(shape) :]
    labels = np.zeros(shape, "uint32")
    labels.flat[rng.choice(labels.size, 25, replace=False)] = 70_000 + np.arange(25)
    pixel_size = {axis: step / 10 for axis, step in zip(axes, steps, strict=True)}

    def expand():
        path = tiff(labels, axes, pixel_size=pixel_size)
        return open_source(row(ExpandLabels, labels=path, distance=distance).labels)[...]

    whole = expand()
    lower_limits(512)

    nearest, second = np.sort(distances_to(np.argwhere(labels), shape, steps), 0)[:2]
    wanted = segmentation.expand_labels(labels, distance, steps)
    assert_array_equal(whole[nearest < second], wanted[nearest < second])
    assert_array_equal(whole > 0, wanted > 0)
    assert_array_equal(expand(), whole)


def test_labels_do_not_grow_into_other_time_points(row, tiff):
    labels = np.zeros((2, 5, 5), "uint8")
    labels[0, 2, 2] = 7

    grown = open_source(row(ExpandLabels, labels=tiff(labels, "TYX"), distance=1).labels)

    assert grown[...].sum(axis=(1, 2)).tolist() == [35, 0]


def test_objects_are_filtered_by_size_and_border_and_keep_their_ids(shared_data, row, size):
    labels = tifffile.imread(shared_data / NUCLEI)
    areas = np.bincount(labels.ravel())
    low, high = np.percentile(areas[1:][areas[1:] > 0], [25, 90], method="nearest").tolist()
    size(2**15)

    kept = row(FilterObjects, labels=shared_data / NUCLEI, min_size=low, max_size=high, exclude_border=True)

    wanted = segmentation.clear_border(labels) * ((low <= areas) & (areas <= high))[labels]
    assert_array_equal(open_source(kept.labels)[...], wanted)
    assert kept.count == len(np.unique(wanted)) - 1 > 0


@pytest.mark.parametrize(("border_axes", "count"), [("ZYX", 0), ("YX", 1)])
def test_the_ends_of_a_stack_need_not_count_as_its_border(row, tiff, border_axes, count):
    labels = np.zeros((2, 6, 6), "uint8")
    labels[:, 2, 2], labels[:, 5, 2] = 1, 2

    assert row(FilterObjects, labels=tiff(labels, "ZYX"), exclude_border=True, border_axes=border_axes).count == count


@pytest.mark.parametrize(
    ("shape", "centres"),
    [((60, 70), [(9, 31), (32, 32), (50, 9)]), ((24, 40, 40), [(8, 9, 31), (16, 16, 16), (17, 30, 9)])],
)
def test_the_threshold_is_a_spots_height_above_any_background(row, tiff, size, shape, centres):
    spots = np.tensordot([110, 90, 300], np.exp(-(distances_to(centres, shape) ** 2) / (2 * 1.5**2)), 1)
    pixels = spots + 500 + 5 * np.indices(shape)[-1] + np.random.default_rng(0).normal(0, 3, shape)
    size(pixels.size // 8)

    found = row(DetectSpots, image=tiff(pixels.astype("uint16"), "ZYX"[-len(shape) :]), threshold=100)

    labels = open_source(found.labels)[...]
    assert (found.count, labels[labels > 0].tolist()) == (2, [1, 2])
    assert_array_equal(np.argwhere(labels), centres[::2])


def test_real_spots_are_the_peaks_of_a_difference_of_gaussians(shared_data, row, size):
    path = shared_data / "imagej_tiffs/xyzc_16bit__spots.tif"
    response = filters.difference_of_gaussians(tifffile.imread(path)[:, 1] * 1.0, 2, 3.2, mode="mirror", truncate=3)
    level = response.max() / 4
    size(2**15)

    found = row(DetectSpots, image=path, channel=1, sigma=2.0, threshold=level / (2**-1.5 - 3.56**-1.5))

    wanted = feature.peak_local_max(response, min_distance=2, threshold_abs=level, exclude_border=False)
    assert np.argwhere(open_source(found.labels)[...]).tolist() == sorted(wanted.tolist())


def test_children_go_to_the_parent_that_holds_most_of_them(run, tiff, size):
    parents = np.array([[5, 5, 5, 9, 9, 9, 0, 0, 0, 7, 7, 0]] * 2, "uint8")
    children = np.array([[1, 0, 2, 2, 2, 3, 3, 3, 0, 0, 0, 4], [0, 0, 6, 6, 0, 0, 0, 0, 0, 0, 0, 0]], "uint8")
    size(8)

    table = run(AssignToParents, labels=tiff(children), parents=tiff(parents))

    assert table.to_dict("list") == {"label": [5, 7, 9], "child_count": [2, 0, 2]}


def test_spots_per_nucleus_line_up_with_the_nucleis_measurements(tmp_path, tiff):
    series = np.array([samples.nuclei((64, 64), count, seed=count).truth for count in (3, 2)])
    spots = np.zeros_like(series)
    spots[tuple(np.argwhere(series == 2)[[0, 1, -1]].T)] = [1, 2, 1]
    with Workflow(storage_path=tmp_path / "results") as workflow:
        nuclei = Files()(path=tiff(series, "TYX"))
        counts = AssignToParents()(labels=tiff(spots, "TYX"), parents=nuclei["path"])
        both = Collect()(MeasureObjects()(labels=nuclei["path"]), counts)

    rows = workflow.compute(both)[["time", "label", "child_count"]].to_numpy().tolist()

    assert rows == [[0, 1, 0], [0, 2, 2], [0, 3, 0], [1, 1, 0], [1, 2, 1]]


def test_labels_with_another_pixel_size_than_their_image_are_refused(row, tiff):
    labels, image, rounded = (
        tiff(np.ones((4, 5), "uint8"), "YX", pixel_size={"Y": s, "X": s}) for s in (2, 0.5, 2.001)
    )

    with pytest.raises(ValueError, match="different pixel sizes"):
        row(MeasureObjects, labels=labels, image=image)
    assert row(MeasureObjects, labels=labels, image=image, pixel_size=0.5).area == 5
    assert row(MeasureObjects, labels=labels, image=rounded).area == 80


def test_scores_by_hand(row, tiff):
    found, truth = (
        tiff(np.array([[1, 1, 2, 2, 0, 3, 3, 0]], "uint8")),
        tiff(np.array([[1, 1, 1, 1, 0, 2, 2, 2]], "uint8")),
    )

    scores = row(CompareToTruth, labels=found, truth=truth)

    # IoUs of 1/2 and 2/3: two matches at 0.5, and one at 0.55, 0.6 and 0.65.
    assert scores[:9] == pytest.approx((2 / 3, 1, 0.8, 2 / 3, (2 / 3 + 3 / 4) / 10, 2, 1, 0, 12 / 13))
    assert row(CompareToTruth, labels=found, truth=truth, iou_threshold=0.6).true_positives == 1


def test_scores_of_a_real_volume(shared_data, expected, row, size):
    found, truth = (shared_data / f"gala_em/test-{name}.lzf.h5" for name in ("seg1", "gt"))
    size(2**18)

    scores = row(CompareToTruth, labels=found, truth=truth)

    wanted = expected["gala_em"]["values"][found.name]["all_voxels"]
    assert scores[-3:] == pytest.approx([wanted[name] for name in ("vi_split", "vi_merge", "adapted_rand_error_elf")])


@pytest.mark.parametrize(
    ("tool", "inputs", "message"),
    [
        (ExpandLabels, {"distance": -1}, "distance must be"),
        (FilterObjects, {"min_size": 9, "max_size": 3}, "no object could stay"),
    ],
)
def test_senseless_parameters_are_refused(row, tiff, tool, inputs, message):
    with pytest.raises(ValueError, match=message):
        row(tool, labels=tiff(np.eye(5, dtype="uint8")), **inputs)


@pytest.mark.parametrize("value", [0.5, np.nan, np.inf])
@pytest.mark.parametrize(("tool", "name"), [(SplitTouching, "mask"), (ExpandLabels, "labels")])
def test_floats_pass_for_labels_only_if_they_are_whole(row, tiff, tool, name, value):
    pixels = np.zeros((8, 8), "float32")
    pixels[2:4, 2:4] = 1
    assert open_source(row(tool, **{name: tiff(pixels)}).labels)[...].max() == 1
    pixels[7, 7] = value

    with pytest.raises(ValueError, match=f"holds {value}, but a mask or labels must be whole.*Threshold"):
        row(tool, **{name: tiff(pixels)})


def test_labels_with_a_lookup_table_are_their_ids_and_not_their_colours(run, tmp_path):
    picture = Image.fromarray(np.array([[0, 1, 1], [0, 3, 2]], "uint8"))
    picture.putpalette([0, 0, 0, 255, 0, 0, 255, 0, 255, 0, 0, 255])
    picture.save(tmp_path / "palette.png")
    picture.convert("RGB").save(tmp_path / "colours.png")

    cells = run(MeasureObjects, labels=tmp_path / "palette.png")

    assert cells[["label", "area"]].to_numpy().tolist() == [[1, 2], [2, 1], [3, 1]]
    with pytest.raises(ValueError, match=r"3 channels or colours.*16-bit TIFF"):
        run(MeasureObjects, labels=tmp_path / "colours.png")


def confluent(shape, count, radius, seed):
    """Balls around random points, which merge into clumps far wider than a block."""
    empty = np.ones(shape, bool)
    empty.flat[np.random.default_rng(seed).choice(empty.size, count)] = False
    return ndimage.distance_transform_edt(empty) < radius


@pytest.mark.parametrize("seed", range(8))
def test_a_confluent_mask_is_split_alike_in_any_blocks(lower_limits, seed):
    rng = np.random.default_rng(seed)
    mask = confluent((30, 44, 50), 40, 9, seed) if seed % 4 == 0 else confluent((170, 190), 90, 14, seed)
    min_distance = int(rng.integers(1, 6))

    def split():
        source, labels = as_source(mask), np.zeros(mask.shape, "uint32")
        source.axes = "ZYX"[-mask.ndim :]
        split_touching(source, as_source(labels), min_distance)
        return labels

    whole = split()
    for voxels in sorted(rng.integers(mask.size // 40, mask.size // 2, 2).tolist(), reverse=True):
        lower_limits(voxels)
        assert_array_equal(split(), whole)
    assert whole.max() > ndimage.label(mask)[1]


MASKS = [("bool", 1), ("uint8", 1), ("uint8", 255), ("uint16", 4095), ("uint16", 65535), ("float32", 1), ("int8", -1)]


@pytest.mark.parametrize(("dtype", "value"), MASKS)
def test_a_mask_is_never_measured_as_one_object(run, tiff, size, dtype, value):
    mask = np.zeros((20, 20), dtype)
    mask[17:, 2:5] = value
    size(64)
    assert run(MeasureObjects, labels=tiff(mask))[["label", "area"]].to_numpy().tolist() == [[value, 9]]
    mask[:2, :2] = mask[9, 9] = value

    with pytest.raises(ValueError, match=f"only 0 and {value}, in 3 separate pieces.*LabelObjects"):
        run(MeasureObjects, labels=tiff(mask))


@pytest.mark.parametrize(
    ("tool", "names"),
    [
        (FilterObjects, ["labels"]),
        (ExpandLabels, ["labels"]),
        (AssignToParents, ["labels", "parents"]),
        (AssignToParents, ["parents", "labels"]),
        (CompareToTruth, ["truth", "labels"]),
    ],
)
def test_no_tool_takes_a_mask_for_labels(run, tiff, tool, names):
    images = [tiff(np.diag(values).astype("uint8")) for values in ([1, 0, 1], [1, 0, 2])]

    with pytest.raises(ValueError, match="is a mask"):
        run(tool, **dict(zip(names, images, strict=False)))


def test_an_object_in_pieces_or_in_several_time_points_is_no_mask(run, tiff, size):
    size(4)
    moving = np.array([np.diag([1, 0, 0]), np.diag([0, 0, 1])], "uint8")

    assert run(MeasureObjects, labels=tiff(moving, "TYX"))["area"].tolist() == [1, 1]
    assert run(MeasureObjects, labels=tiff(np.diag([2, 0, 2]).astype("uint8")))["area"].tolist() == [2]
    assert run(MeasureObjects, labels=tiff(np.diag([1, 0, 1, 0, 2]).astype("uint8")))["area"].tolist() == [2, 1]


def test_one_column_has_one_unit(tmp_path, tiff):
    square, cube = np.ones((2, 5), "uint8"), np.ones((2, 5, 5), "uint8")
    sized, plain, empty = tiff(square, "YX", pixel_size={"Y": 0.5, "X": 0.5}), tiff(square), tiff(0 * square)

    def measure(*paths, **inputs):
        with Workflow(tmp_path / "results"):
            return MeasureObjects()(labels=Files()(files=list(paths))["path"], **inputs).compute()

    for _ in range(2):
        with pytest.raises(ValueError, match=r"mix units.*µm² for 'image0.tif'; px² for 'image1.tif'.*pixel_size"):
            measure(sized, plain)
    with pytest.raises(ValueError, match=r"px² for 'image1.tif'; px³ for 'image3.tif'"):
        measure(plain, tiff(cube, "ZYX"))
    assert measure(sized, plain, pixel_size=2.0)["area"].tolist() == [40, 40]
    assert measure(sized, empty)["area"].tolist() == [2.5]


@pytest.mark.filterwarnings("ignore:.*no partner")
def test_a_join_on_label_stays_within_each_image_and_time_point(tmp_path):
    def measured(folder, **images):
        (tmp_path / folder).mkdir()
        for name, frames in images.items():
            write_tiff(tmp_path / folder / f"{name}.tif", np.array(frames, "uint8")[:, None], axes="TYX")
        return MeasureObjects()(labels=Files()(path=tmp_path / folder)["path"])

    def areas(left, right):
        return (
            JoinOnColumn()(left, right, join_column="label").compute()[["area_left", "area_right"]].to_numpy().tolist()
        )

    with Workflow(tmp_path / "results"):
        nuclei = measured("nuclei", a=[[2, 3, 0], [2, 2, 0]], b=[[4, 0, 0], [0, 0, 0]])
        cells = measured("cells", a=[[2, 2, 4], [2, 2, 2]], b=[[3, 3, 3], [0, 0, 0]])
        single = measured("one", x=[[2, 0], [3, 0]]), measured("other", y=[[2, 2], [2, 0]])

        assert areas(nuclei, cells) == [[1, 2], [2, 3]]
        assert areas(*single) == [[1, 2]]
