import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from skimage.measure import regionprops_table

from bioimageflow_nb.blocks import merging
from bioimageflow_nb.blocks.morphology import measure, moments
from bioimageflow_nb.sources import Source, create_source

PROPERTIES = ["label", "area", "centroid", "bbox", "axis_major_length", "intensity_mean", "intensity_min"]
PROPERTIES += ["intensity_max", "intensity_std", "axis_minor_length"]


def reference(labels, image, spacing):
    """scikit-image's values under our names."""
    ndim, axes = labels.ndim, "zyx"[-labels.ndim :]
    theirs = regionprops_table(labels, image.astype(float), PROPERTIES, spacing=spacing)
    return {
        "label": theirs["label"],
        "area": theirs["area"],
        **{f"centroid_{axis}": theirs[f"centroid-{i}"] for i, axis in enumerate(axes)},
        **{f"bbox_min_{axis}": theirs[f"bbox-{i}"] for i, axis in enumerate(axes)},
        **{f"bbox_max_{axis}": theirs[f"bbox-{i + ndim}"] for i, axis in enumerate(axes)},
        "major_axis_length": theirs["axis_major_length"],
        "minor_axis_length": theirs["axis_minor_length"],
        **{f"{name}_intensity": theirs[f"intensity_{name}"] for name in ("mean", "min", "max", "std")},
        "sum_intensity": [image[labels == label].sum(dtype=float) for label in theirs["label"]],
    }


def stored(path, array, **description):
    source = create_source(path, array.shape, array.dtype, **description)
    source[...] = array
    return source


@settings(max_examples=60)
@given(
    sides=st.lists(st.tuples(st.integers(1, 9), st.integers(2, 6)), min_size=2, max_size=3),
    seed=st.integers(0, 99),
    run=st.sampled_from([1, 4]),
    dtype=st.sampled_from(["u1", "i1", ">u2", "f4", "f8"]),
    masked=st.booleans(),
    workers=st.integers(1, 3),
)
def test_blocks_and_whole_array_equal_scikit_image(sides, seed, run, dtype, masked, workers):
    shape, block_shape = zip(*sides, strict=True)
    rng = np.random.default_rng(seed)
    labels = rng.choice([0, 0, 1, 2, 9, 300], shape).repeat(run, axis=-1)[..., : shape[-1]]
    image = (rng.random(shape) * 120).astype(dtype)
    mask = rng.random(shape) < 0.7 if masked else None
    spacing = tuple(rng.uniform(0.2, 3, len(shape)))

    direct = measure(labels, image, spacing, mask=mask)
    blocked = measure(labels, image, spacing, mask=mask, block_shape=block_shape, num_workers=workers)

    wanted = reference(labels * mask if masked else labels, image, spacing)
    assert list(direct) == list(wanted)
    for name, column in wanted.items():
        np.testing.assert_allclose(direct[name], column, rtol=1e-9, atol=1e-6, err_msg=name)
    geometry = list(direct.attrs["units"])
    pd.testing.assert_frame_equal(blocked[geometry], direct[geometry], check_exact=True)
    pd.testing.assert_frame_equal(blocked, direct, rtol=1e-12)


def test_real_cells_equal_scikit_image(shared_data):
    with h5py.File(shared_data / "plantseg_ovule" / "sample_ovule.h5") as file:
        labels, raw = file["label"][...], file["raw"][...]
    spacing = (0.235, 0.15, 0.15)

    table = measure(labels, raw, dict(zip("ZYX", spacing, strict=True)), block_shape=(16, 50, 50))

    for name, column in reference(labels, raw, spacing).items():
        np.testing.assert_allclose(table[name], column, rtol=1e-9, atol=1e-6, err_msg=name)


@pytest.mark.parametrize("options", [{}, {"block_shape": (2, 2)}, {"block_shape": (2, 2), "mask": np.zeros((4, 4))}])
def test_f13_no_objects_keeps_columns_and_types(options):
    image = np.ones((4, 4), np.uint16)
    empty, full = measure(np.zeros((4, 4), np.uint32), image, **options), measure(np.eye(4, dtype=np.uint8), image)

    pd.testing.assert_frame_equal(empty, full.iloc[:0])
    assert empty.attrs == full.attrs


def test_an_image_without_pixels_has_no_objects():
    assert len(measure(np.zeros((3, 0), int), np.zeros((3, 0)))) == 0


def test_f3_ninety_thousand_objects():
    labels = np.zeros((600, 600), np.uint32)
    labels[::2, ::2] = np.arange(1, 90_001).reshape(300, 300)

    table = measure(labels, block_shape=(128, 128))

    np.testing.assert_array_equal(table["label"], np.arange(1, 90_001))
    np.testing.assert_array_equal(table[["centroid_y", "centroid_x"]], np.argwhere(labels))


def test_noise_in_slabs_merged_along_the_way_gives_the_same_table(monkeypatch):
    labels, image = np.random.default_rng(0).integers(0, 20, (2, 30, 30))
    wanted = measure(labels, image)
    monkeypatch.setattr(merging, "_MIN_ROWS_TO_MERGE", 1)
    monkeypatch.setattr(moments, "_RUNS_PER_SLAB", 9)

    pd.testing.assert_frame_equal(measure(labels, image, block_shape=(7, 4)), wanted, rtol=1e-12)


@pytest.mark.parametrize(
    ("dtype", "ids"),
    [
        ("u8", [1, 2**63 - 1, 2**63, 2**64 - 1]),
        ("u8", [2**63 - 1, 2**63, 2**63 + 1]),
        ("i8", [-(2**63), -1, 2**63 - 1]),
    ],
)
def test_huge_and_negative_ids_are_kept_exactly(dtype, ids):
    table = measure(np.array([ids] * 3, dtype), mask=np.tile([[1], [0], [1]], len(ids)), block_shape=(2, 2))
    assert table["label"].tolist() == ids
    assert (table["area"] == 2).all()


def test_float_labels_must_be_whole():
    assert measure(np.array([[3.0, 0, 70_000]], np.float32))["label"].tolist() == [3, 70_000]
    for value in (0.5, np.nan):
        with pytest.raises(ValueError, match=f"whole numbers.*{value}"):
            measure(np.array([[1.0, value]]))


def test_deviation_is_accurate_far_from_zero_and_sums_do_not_overflow():
    labels = np.ones((300, 300), np.uint8)
    image = 1e9 + np.indices(labels.shape)[0] % 2
    assert measure(labels, image, block_shape=(7, 300))["std_intensity"].item() == pytest.approx(0.5, rel=1e-7)
    assert measure(labels, np.full(labels.shape, 65535, np.uint16))["sum_intensity"].item() == 65535 * 90_000


def test_nan_spoils_only_its_own_object():
    table = measure(np.array([[1, 1, 0, 2, 1]]), np.array([[1, np.nan, np.nan, 5, 3]]), block_shape=(1, 2))
    values = table.filter(like="intensity")
    assert values.iloc[0].isna().all()
    assert values.iloc[1].tolist() == [5, 5, 5, 0, 5]


def test_units():
    labels = np.ones((2, 3, 4), int)
    assert set(measure(labels).attrs["units"].values()) == {"px"}
    table = measure(labels, pixel_size=0.5)
    assert table["area"].item() == 3
    units = table.attrs["units"]
    assert (units["area"], units["centroid_z"], units["bbox_max_x"]) == ("µm³", "µm", "px")


@pytest.mark.parametrize("pixel_size", [0, -1, np.nan, (1, 1), {"Y": 1, "X": 1}])
def test_a_bad_pixel_size_is_refused(pixel_size):
    with pytest.raises(ValueError, match="pixel_size needs a positive number for each of the axes ZYX"):
        measure(np.ones((2, 3, 4), int), pixel_size=pixel_size)


class TestChannels:
    labels = np.array([[1, 1, 0], [0, 2, 2]])
    first, second = labels * 10, labels * 7

    def means(self, intensity, **options):
        return measure(self.labels, intensity, **options).filter(like="mean").to_dict("list")

    @pytest.mark.parametrize("axis", [0, -1])
    @pytest.mark.parametrize("block_shape", [None, (1, 2)])
    def test_first_or_last_axis_is_found_by_shape(self, axis, block_shape):
        means = self.means(np.stack([self.first, self.second], axis), block_shape=block_shape)
        assert means == {"mean_intensity_0": [10, 20], "mean_intensity_1": [7, 14]}

    def test_names_come_from_the_file_or_a_mapping(self, tmp_path):
        pixels = np.stack([self.first, self.second])[None, :, None]
        image = stored(tmp_path / "image.zarr", pixels, axes="TCZYX", channel_names=["DAPI", "GFP"])
        wanted = {"mean_intensity_DAPI": [10, 20], "mean_intensity_GFP": [7, 14]}
        assert self.means(image) == self.means({"DAPI": self.first, "GFP": self.second}) == wanted

    def test_channels_of_one_name_are_numbered(self, tmp_path):
        image = stored(tmp_path / "a.zarr", np.stack([self.first, self.second]), axes="CYX", channel_names=["a", "a"])
        assert list(self.means(image)) == ["mean_intensity_0", "mean_intensity_1"]

    def test_a_single_channel_has_no_suffix(self):
        assert self.means(self.first[None]) == {"mean_intensity": [10, 20]}

    def test_an_ambiguous_axis_must_be_named(self):
        labels, image = np.ones((2, 2), int), np.arange(8).reshape(2, 2, 2)
        with pytest.raises(ValueError, match="channel_axis=0 or channel_axis=-1"):
            measure(labels, image)
        assert measure(labels, image, channel_axis=-1)["sum_intensity_0"].item() == 0 + 2 + 4 + 6
        with pytest.raises(ValueError, match="channel_axis=3 is not an axis"):
            measure(labels, image, channel_axis=3)

    def test_another_shape_is_refused(self):
        with pytest.raises(ValueError, match=r"shape \(3, 2\).*labels of shape \(2, 3\)"):
            self.means(self.first.T)

    def test_planes_are_not_taken_for_channels(self, tmp_path):
        with pytest.raises(ValueError, match="does not fit"):
            self.means(stored(tmp_path / "stack.zarr", np.stack([self.first, self.second]), axes="ZYX"))


def test_named_axes_of_size_one_are_left_out(tmp_path):
    labels = np.random.default_rng(0).integers(0, 4, (6, 7))
    padded = stored(tmp_path / "labels.zarr", labels[None, None, None], axes="TCZYX")
    pd.testing.assert_frame_equal(measure(padded, labels, block_shape=(1, 1, 1, 4, 4)), measure(labels, labels))


def test_frames_are_not_taken_for_depth(tmp_path):
    with pytest.raises(ValueError, match="3 along its T axis"):
        measure(stored(tmp_path / "movie.zarr", np.ones((3, 4, 4), np.uint8), axes="TYX"))
    with pytest.raises(ValueError, match="1 to 3"):
        measure(np.ones((2, 2, 2, 2), int))


def test_intensity_is_read_only_where_there_are_objects():
    class Recorded(Source):
        def _getitem(self, roi):
            reads.append(roi)
            return np.ones((4, 4))

    reads, labels = [], np.zeros((8, 8), int)
    labels[5, 1] = 1

    measure(labels, Recorded((8, 8), float), block_shape=(4, 4))

    assert reads == [(slice(4, 8), slice(0, 4))]
