import numpy as np
import pandas as pd
import pytest
from scipy import ndimage

from bioimageflow_nb import Workflow, open_source, samples
from bioimageflow_nb import tools as t
from bioimageflow_nb.tools.movies import drift, frames


def drifting(shape, shifts, noise=20.0, seed=0):
    """Windows on one scene, each of which must move by its shift to lie on a window that has none."""
    random = np.random.default_rng(seed)
    scene = ndimage.gaussian_filter(random.normal(size=[2 * size for size in shape]), 2, mode="wrap")
    spectrum, window = np.fft.fftn(2000 + 300 * scene / scene.std()), tuple(slice(size) for size in shape)
    moved = [np.fft.ifftn(ndimage.fourier_shift(spectrum, -np.array(shift))).real[window] for shift in shifts]
    return (moved + random.normal(0, noise, (len(shifts), *shape))).round().astype("uint16")


def shifts_of(result):
    return pd.read_csv(result.shifts).filter(like="shift_").to_numpy()


SHIFTS = {"YX": [(0, 0), (1.3, -2.6), (4.5, -7.25), (-3.1, 2)], "ZYX": [(0, 0, 0), (1.4, -2.6, 3), (-2.3, 5.5, 0.4)]}


@pytest.mark.parametrize(("axes", "shape"), [("YX", (80, 96)), ("ZYX", (20, 48, 48))])
def test_known_shifts_come_back_and_move_every_channel(row, tiff, size, axes, shape):
    guide, other = drifting(shape, SHIFTS[axes]), drifting(shape, SHIFTS[axes], noise=0, seed=1)
    described = {"pixel_size": dict.fromkeys(axes, 0.5), "time_step": 60, "channel_names": ["a", "b"]}
    path = tiff(np.stack([guide, other], axis=1), "TC" + axes, **described)
    suffix = size(20_000)

    result = row(t.RegisterFrames, image=path, channel="a")

    steady = open_source(result.image)
    assert shifts_of(result) == pytest.approx(np.array(SHIFTS[axes]), abs=0.2)
    assert result.largest_shift == pytest.approx(np.linalg.norm(SHIFTS[axes], axis=1).max(), abs=0.2)
    assert (steady.dtype, steady.time_step, steady.channel_names) == ("uint16", 60, ("a", "b"))
    assert result.image.endswith(suffix)
    pixels = np.moveaxis(steady[...], steady.axes.index("C"), 0)[1].astype(float)
    corner = np.ceil(shifts_of(result).max(axis=0) - 0.5).astype(int)
    assert steady.origin == dict(zip(axes, corner * 0.5, strict=True))
    assert np.array_equal(pixels[0], other[0][tuple(map(slice, corner, corner + pixels.shape[1:]))])
    assert np.abs(pixels - pixels[0]).mean() < 8  # The scene itself varies by 300.


def test_blocks_change_no_pixel(row, tiff, lower_limits):
    movie = drifting((80, 96), SHIFTS["YX"])
    whole = open_source(row(t.RegisterFrames, image=tiff(movie, "TYX"), crop=False).image)[...]
    lower_limits(1000)

    in_blocks = row(t.RegisterFrames, image=tiff(movie, "TYX", time_step=1), crop=False).image

    assert in_blocks.endswith(".zarr")
    assert np.array_equal(open_source(in_blocks)[...], whole, equal_nan=True)


def test_what_was_out_of_view_is_missing_and_not_dark(row, run, tiff):
    movie = drifting((64, 64), [(0, 0), (5, -3)], noise=0)
    labels = np.zeros(movie.shape, "uint8")
    labels[:, 2:8, 20:26], labels[:, 30:36, 30:36] = 2, 3

    image = row(t.RegisterFrames, image=tiff(movie, "TYX"), crop=False).image

    in_view = np.zeros((64, 64), bool)
    in_view[5:, :-3] = True
    assert np.array_equal(open_source(image)[1], np.where(in_view, movie[0], np.nan), equal_nan=True)
    means = run(t.MeasureObjects, labels=tiff(labels, "TYX"), image=image)["mean_intensity"]
    assert means.isna().tolist() == [False, False, True, False]


def test_a_drift_beyond_the_field_is_followed(row, tiff):
    shifts = [(0, 9.3 * time) for time in range(9)]
    path = tiff(drifting((64, 64), shifts), "TYX")

    assert shifts_of(row(t.RegisterFrames, image=path, crop=False)) == pytest.approx(np.array(shifts), abs=0.2)
    with pytest.raises(ValueError, match=r"no part of the sample is in all of them\. Pass crop=False"):
        row(t.RegisterFrames, image=path)


@pytest.mark.parametrize(
    ("blank", "wanted", "doubtful"),
    [(2, [(0, 0), (1.3, -2.6), (1.3, -2.6), (-3.1, 2)], 2), (0, [(0, 0), (0, 0), (3.2, -4.65), (-4.4, 4.6)], 1)],
)
def test_a_frame_of_noise_is_reported_and_spoils_no_other(row, tiff, blank, wanted, doubtful):
    movie = drifting((80, 96), SHIFTS["YX"])
    movie[blank] = np.random.default_rng(0).poisson(100, (80, 96))

    with pytest.warns(UserWarning, match=f"1 of 4 frames match no earlier one, first the one at time {doubtful}"):
        result = row(t.RegisterFrames, image=tiff(movie, "TYX"))

    assert shifts_of(result) == pytest.approx(np.array(wanted), abs=0.2)
    assert result.doubtful_frames == 1
    assert pd.read_csv(result.shifts).query("doubtful")["time"].tolist() == [doubtful]


def test_a_good_frame_between_two_blank_ones_is_still_a_reference(row, tiff):
    movie = drifting((80, 96), SHIFTS["YX"])
    movie[[0, 2]] = 0

    with pytest.warns(UserWarning, match="2 of 4 frames"):
        result = row(t.RegisterFrames, image=tiff(movie, "TYX"))

    assert shifts_of(result)[3] == pytest.approx((-4.4, 4.6), abs=0.2)


def test_a_large_frame_is_compared_where_it_has_detail(row, tiff, monkeypatch):
    monkeypatch.setattr(drift, "VOXELS_COMPARED", 100**2)
    shifts = [(0, 0), (21.4, -13.7)]
    movie = np.full((2, 400, 400), 2000, "uint16")
    movie[0, 230:, 40:200], movie[1, 209:379, 54:214] = drifting((170, 160), [(0, 0), (0.4, 0.3)], noise=5)

    result = row(t.RegisterFrames, image=tiff(np.stack([movie, movie], axis=1), "TCYX"))

    assert shifts_of(result) == pytest.approx(np.array(shifts), abs=0.2)


@pytest.mark.parametrize("reference", ["recent", "first"])
def test_the_sample_movie_is_steadied_by_its_beads(row, tiff, reference):
    sample = samples.movie(10, (160, 160), 4)

    result = row(t.RegisterFrames, image=tiff(sample.image, "TCYX"), channel=2, reference=reference)

    assert shifts_of(result) == pytest.approx(sample.shifts, abs=0.05)


def test_the_cycles_of_a_stain_are_aligned_by_their_nuclei(tmp_path, tiff):
    nuclei = drifting((80, 96), SHIFTS["YX"])
    for cycle in range(4):
        tiff(np.stack([nuclei[cycle], 10 * drifting((80, 96), [(0, 0)], seed=cycle + 1)[0]]), "CYX")
    with Workflow(tmp_path / "results") as wf:
        cycles = t.GroupRows()(t.Files()(path=tmp_path, pattern="*.tif"))
        stack = t.StackImages()(images=cycles["path"], axis="T")
        aligned = t.RegisterFrames()(image=stack["image"], channel=0, reference="first")

    assert shifts_of(wf.compute(aligned).iloc[0]) == pytest.approx(np.array(SHIFTS["YX"]), abs=0.2)


def test_a_still_stays_and_a_stack_that_may_be_a_movie_is_refused(row, tiff):
    movie = drifting((40, 40), [(0, 0), (2, 2)])

    assert np.array_equal(open_source(row(t.RegisterFrames, image=tiff(movie[:1], "TYX")).image), movie[0])
    with pytest.raises(ValueError, match=r"may well be time points.*axes='TYX'"):
        row(t.RegisterFrames, image=tiff(movie, "ZYX"))


def test_an_interrupted_movie_goes_on_from_its_last_stretch(row, tiff, monkeypatch):
    monkeypatch.setattr(frames, "STRETCH", 2)
    shifts = [(0.7 * time, -time) for time in range(6)]
    path, calls, find = tiff(drifting((64, 64), shifts), "TYX"), [], drift.find_shift

    def failing_once(*arrays):
        calls.append(1)
        if len(calls) == 4:
            raise OSError("The drive is gone.")
        return find(*arrays)

    monkeypatch.setattr(drift, "find_shift", failing_once)
    with pytest.raises(OSError, match="The drive is gone"):
        row(t.RegisterFrames, image=path)

    assert shifts_of(row(t.RegisterFrames, image=path)) == pytest.approx(np.array(shifts), abs=0.2)
    assert len(calls) == 4 + 2
