from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

from bioimageflow_nb import Workflow, open_source, samples
from bioimageflow_nb import tools as t
from bioimageflow_nb.sources import WrapperSource, as_source, write_tiff
from bioimageflow_nb.tools.classification.features import Features, brightness
from bioimageflow_nb.tools.classification.pixels import PixelClassifier

SCALES = (0.7, 2.0)


def scribble(truth, seed=0):
    """600 pixels of the background as class 1, and 300 of the objects as class 2."""
    rng, painted = np.random.default_rng(seed), np.zeros(truth.shape, "uint8")
    for value, where, count in ((1, truth == 0, 600), (2, truth > 0, 300)):
        painted.flat[rng.permutation(np.flatnonzero(where))[:count]] = value
    return painted


def described(array, axes, **info):
    source = as_source(array)
    source.axes = axes
    vars(source).update(info)
    return source


def overlap(found, truth):
    return (found & (truth > 0)).sum() / (found | (truth > 0)).sum()


def plane(seed, count=5):
    return samples.nuclei((90, 110), count, radius=8, seed=seed)


@pytest.fixture(scope="module")
def model():
    return PixelClassifier.train([plane(0).image], [scribble(plane(0).truth)])


def test_the_features_of_a_parabola_are_its_derivatives_in_physical_units():
    z, y, x = np.meshgrid(np.arange(21) * 2.0, np.arange(31.0), np.arange(31.0), indexing="ij")
    image = (z - 20) ** 2 + 3 * (y - 15) * (x - 15) + 4 * x
    middle = np.s_[10:11, 15:16, 15:16]

    [(_, [row])] = Features([2.0], [2, 1, 1]).of(as_source(image[None]), np.array([[0, 1]]), middle)

    value, square = (ndimage.gaussian_filter(each, (1, 2, 2), truncate=3)[10, 15, 15] for each in (image, image**2))
    np.testing.assert_allclose(row, [value, 2 * 4, 4 * 3, 4 * 2, 4 * -3, 4 * 2, square - value**2], rtol=1e-5)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("covered", [10, 75])
def test_the_background_is_found_under_bright_or_dark_objects_and_beside_padding(sign, covered):
    rng = np.random.default_rng(0)
    image = rng.normal(1000, 2, (1, 100, 130))
    image[:, :covered] += sign * rng.normal(400, 20, (covered, 130))
    image[..., 104:] = 1000 - 50 * sign

    [(background, contrast)] = brightness(as_source(image))

    assert background == pytest.approx(1000, abs=1)
    assert contrast == pytest.approx(500, rel=0.05)


def test_brightness_and_offset_do_not_matter_and_an_empty_image_stays_empty(model):
    image, truth = plane(1)
    usual = model.probabilities(image)[...]

    assert overlap(usual[1] > 0.5, truth) > 0.85
    np.testing.assert_allclose(usual.sum(axis=0), 1, atol=1e-6)
    np.testing.assert_allclose(model.probabilities(image * 0.05 + 3000)[...], usual, atol=1e-6)
    assert model.probabilities(plane(1, count=0).image)[1].max() < 0.5
    assert model.probabilities(np.zeros((3, 2), "uint8"))[1].max() < 0.5


def test_without_normalizing_it_can_tell_whole_images_apart():
    dim, painted = plane(0, count=0).image, np.eye(90, 110, dtype="uint8")

    found = PixelClassifier.train([dim, dim + 500], [painted, painted * 2], normalize=False, scales=SCALES)

    assert found.probabilities(dim + 500)[1].min() > 0.5 > found.probabilities(dim)[1].max()


def test_a_missing_pixel_has_no_class_and_spoils_no_other(model):
    image, truth = plane(1)
    image = image.astype("float32")
    image[40, 50] = image[:, :4] = np.nan

    found = model.probabilities(image)[1]

    assert np.array_equal(np.isnan(found), np.isnan(image))
    assert overlap(found > 0.5, truth * ~np.isnan(image)) > 0.85


@pytest.mark.parametrize(("shape", "axes"), [((70, 300), "YX"), ((20, 40, 70), "ZYX")])
def test_blocks_equal_the_whole_and_a_seed_gives_one_file(row, tiff, lower_limits, tmp_path, shape, axes):
    image, truth = samples.nuclei(shape, 4, radius=5, gap=2)
    given = {"images": [tiff(image, axes)], "scribbles": [tiff(scribble(truth), axes)], "scales": SCALES}
    stored = row(t.TrainPixelClassifier, **given).model
    again = PixelClassifier.train([described(image, axes)], [scribble(truth)], scales=SCALES)
    again.save(tmp_path / "again.npz")
    whole = again.probabilities(described(image, axes))[...]

    lower_limits(4000)
    result = open_source(row(t.ClassifyPixels, image=given["images"][0], model=stored).image)

    assert (tmp_path / "again.npz").read_bytes() == Path(stored).read_bytes()
    assert result.axes == "C" + axes
    assert result.chunks[-1] < shape[-1]
    assert np.array_equal(result[...], whole)
    assert overlap(whole[1] > 0.5, truth) > 0.7


def test_a_fading_series_with_channels_is_painted_in_one_frame(row, tiff):
    frames = [plane(seed) for seed in range(3)]
    noise = np.random.default_rng(0).normal(100, 30, (3, 90, 110))
    movie = np.stack([noise, [each.image / 4**time for time, each in enumerate(frames)]], axis=1).astype("float32")
    painted = np.zeros((3, 90, 110), "uint8")
    painted[1] = np.array([0, 1, 3])[scribble(frames[1].truth)]
    path = tiff(movie, "TCYX", pixel_size={"Y": 0.5, "X": 0.5}, time_step=30, channel_names=["noise", "DNA"])
    given = {"images": [path, path], "scribbles": [None, tiff(painted, "TYX")], "scales": SCALES}

    for channel in (None, "DNA"):
        stored = row(t.TrainPixelClassifier, **given, class_names=["glass", "dirt", "nucleus"], channel=channel).model
        result = open_source(row(t.ClassifyPixels, image=path, model=stored).image)

        assert (result.axes, result.channel_names) == ("TCYX", ("glass", "nucleus"))
        assert (result.time_step, result.pixel_size) == (30, {"Y": 0.5, "X": 0.5})
        assert min(overlap(result[time, 1] > 0.5, each.truth) for time, each in enumerate(frames)) > 0.8


def test_a_stack_with_other_steps_is_seen_at_the_same_physical_scales():
    """The two classes are waves along Z. With every other plane, the long ones would pass for the short."""

    def stack(step):
        z = np.arange(0, 96, step)[:, None, None]
        waves = np.concatenate([np.tile(np.sin(2 * np.pi * z / period), (1, 6, 20)) for period in (12, 24)], axis=2)
        return described(waves, "ZYX", pixel_size={"Z": step, "Y": 1.0, "X": 1.0})

    painted = np.zeros((96, 6, 40), "uint8")
    painted[12:-12, 3, 2], painted[12:-12, 3, -3] = 1, 2

    found = PixelClassifier.train([stack(1)], [painted], scales=[3.0], normalize=False).probabilities(stack(2))

    assert found[0, 8:-8, 3, 2].mean() > 0.8 < found[1, 8:-8, 3, -3].mean()


def test_training_reads_little_of_a_large_image():
    class Counted(WrapperSource):
        read = 0

        def _getitem(self, roi):
            block = self.source[roi]
            Counted.read += block.size
            return block

    image = Counted(described(np.broadcast_to(np.arange(8000, dtype="uint16"), (8000, 8000)), "YX"))
    painted = np.zeros(image.shape, "uint8")
    painted[10, 10:400], painted[7000:7400, 7990] = 1, 2

    found = PixelClassifier.train([image], [painted])

    assert 0 < Counted.read < image.size / 20
    assert found.probabilities(image)[:, 7100, 7990].tolist() == [0, 1]


def test_images_of_another_kind_are_refused():
    image, truth = plane(0)
    two = np.stack([image, image])
    like = {"channel_names": ("DNA", "GFP"), "pixel_size": {"Y": 0.5, "X": 0.5}}
    found = PixelClassifier.train([described(two, "CYX", **like)], [scribble(truth)], scales=[1])

    for other, message in [
        (image, r"has 1 channel, and the model was trained on 2 channels \(DNA, GFP\)"),
        (described(two, "CYX", channel_names=("GFP", "DNA")), r"has 2 channels \(GFP, DNA\)"),
        (described(two, "ZYX"), "axes ZYX in space, and the model was trained on YX"),
        (described(two, "CYX", pixel_size={"Y": 0.1, "X": 0.1}), "a model for each magnification"),
    ]:
        with pytest.raises(ValueError, match=message):
            found.probabilities(other)
    with pytest.raises(ValueError, match="Image 2 has 2 channels, and an earlier one has 1 channel"):
        PixelClassifier.train([image, described(two, "CYX")], [scribble(truth)] * 2, scales=[1])


@pytest.mark.parametrize(
    ("painted", "options", "message"),
    [
        (np.zeros((9, 9), int), {}, "hold nothing"),
        (np.eye(9, dtype=int), {}, "only class 1"),
        (np.arange(81).reshape(9, 9), {}, "not for a single object"),
        (np.eye(8, dtype=int), {}, "must have one shape"),
        (np.eye(9) + 0.5, {}, "whole numbers"),
        (np.eye(9, dtype=int) + 2, {"class_names": ["a", "b"]}, "each class from 1 to 3"),
        (np.eye(9, dtype=int) + 1, {"scales": [0]}, "scales must"),
    ],
)
def test_scribbles_that_teach_nothing_are_refused(painted, options, message):
    with pytest.raises(ValueError, match=message):
        PixelClassifier.train([np.eye(9)], [painted], **options)


def test_half_of_the_real_nuclei_teach_it_the_other_half(shared_data, tmp_path):
    folder = shared_data / "dsb2018_nuclei"
    stems = sorted(path.stem for path in (folder / "truth").iterdir())
    taught, unseen = stems[::2], stems[1::2]
    for stem in taught:
        write_tiff(tmp_path / f"{stem}.tif", scribble(open_source(folder / "truth" / f"{stem}.tif")[...]), axes="YX")

    with Workflow(tmp_path / "results") as workflow:
        images, truth = (t.Files()(path=folder / part) for part in ("images", "truth"))
        painted = t.Files()(path=tmp_path, pattern="*.tif")
        examples = t.GroupRows()(t.JoinOnColumn()(painted, images, join_column="stem", suffixes=("_painted", "")))
        model = t.TrainPixelClassifier()(images=examples["path"], scribbles=examples["path_painted"], channel=0)
        pairs = t.JoinOnColumn()(images, truth, join_column="stem", suffixes=("", "_truth"))
        found = t.ClassifyPixels()(image=pairs["path"], model=model["model"])
        mask = t.Threshold()(image=found["image"], channel="class 2", value=0.5)
        nuclei = t.FilterObjects()(labels=t.SplitTouching()(mask=mask["mask"], min_distance=7)["labels"], min_size=20)
        scores = t.Collect()(pairs, t.CompareToTruth()(labels=nuclei["labels"], truth=pairs["path_truth"]))
    with pytest.warns(UserWarning, match="partner"):
        table = workflow.compute(scores).set_index("stem")

    assert len(unseen) == 12
    assert table.loc[unseen, "f1"].mean() >= 0.75
