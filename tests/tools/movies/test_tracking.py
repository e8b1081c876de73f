import sys

import numpy as np
import pandas as pd
import pytest

from bioimageflow_nb import Workflow, samples
from bioimageflow_nb import tools as t
from bioimageflow_nb.blocks.morphology import measurements
from bioimageflow_nb.tools.movies import frames, linking
from tests.tools.movies.scenes import FAMILY, drawn, links_of

COLUMNS = ["time", "label", "track", "parent_track", "lineage", "centroid_y", "centroid_x", "unit"]


def test_a_division_and_a_gap(run, tiff, size):
    path = tiff(drawn(FAMILY), "TYX")
    size(500)

    table = run(t.TrackObjects, labels=path, max_distance=8)

    assert table.columns.tolist() == COLUMNS
    assert table[COLUMNS[:5]].to_numpy().tolist() == [
        *([0, 2, 1, 0, 1], [0, 7, 2, 0, 2]),
        *([1, 3, 2, 0, 2], [1, 9, 1, 0, 1]),
        *([2, 4, 3, 2, 2], [2, 5, 4, 2, 2]),
        *([3, 6, 3, 2, 2], [3, 8, 4, 2, 2], [3, 11, 1, 0, 1]),
    ]


def test_gaps_and_divisions_can_be_turned_off(run, tiff):
    table = run(t.TrackObjects, labels=tiff(drawn(FAMILY), "TYX"), max_distance=8, max_gap=0, divisions=False)

    assert table["track"].tolist() == [1, 2, 2, 1, 2, 3, 2, 3, 4]
    assert not table["parent_track"].any()


@pytest.mark.parametrize(("max_distance", "links"), [(10.01, 6), (9.99, 3)])
def test_max_distance_bounds_steps_gaps_and_divisions_alike(run, tiff, max_distance, links):
    movie = [
        {2: (5, 5), 3: (5, 30), 4: (5, 55)},
        {2: (15, 5), 4: (5, 55), 5: (15, 55)},
        {3: (15, 30), 4: (5, 55), 5: (15, 55)},
    ]

    assert len(links_of(run(t.TrackObjects, labels=tiff(drawn(movie), "TYX"), max_distance=max_distance))) == links


def test_a_speck_beside_a_cell_is_no_daughter(run, tiff):
    movie = [{2: (10, 10)}, {2: (10, 15), 3: (10, 7)}, {2: (10, 20)}]

    table = run(t.TrackObjects, labels=tiff(drawn(movie), "TYX"), max_distance=8)

    assert table[["track", "parent_track"]].to_numpy().tolist() == [[1, 0], [1, 0], [2, 0], [1, 0]]


def test_distances_are_in_micrometres_along_every_axis(run, tiff):
    movie = drawn([{2: (2, 5, 5), 3: (2, 5, 30)}, {2: (5, 5, 5), 3: (2, 13, 30)}], (8, 20, 40))
    path = tiff(movie, "TZYX", pixel_size={"Z": 2, "Y": 0.5, "X": 0.5}, time_step=30)

    table = run(t.TrackObjects, labels=path, max_distance="5 µm")

    assert table["track"].tolist() == [1, 2, 3, 2]  # 3 planes are 6 µm, and 8 pixels are 4.
    assert table[["time_s", "centroid_z", "unit"]].iloc[2].tolist() == [30, 10, "µm"]
    assert run(t.TrackObjects, labels=tiff(movie, "TZYX"), max_distance="7 µm", pixel_size=2)["track"].tolist() == [
        1,
        2,
        1,
        3,
    ]
    with pytest.raises(ValueError, match="the pixel size is not known"):
        run(t.TrackObjects, labels=tiff(movie, "TZYX"), max_distance="5 µm")


def test_empty_frames_a_single_frame_and_no_objects(run, tiff):
    def tracked(movie):
        return run(t.TrackObjects, labels=tiff(drawn(movie), "TYX"), max_distance=5)

    cell = {2: (5, 5)}
    gappy, single, empty = tracked([{}, cell, {}, cell, {}, {}, cell, {}]), tracked([FAMILY[0]]), tracked([{}, {}])

    assert gappy[["time", "track"]].to_numpy().tolist() == [[1, 1], [3, 1], [6, 2]]
    assert single["track"].tolist() == [1, 2]
    assert single["time"].isna().all()
    assert empty.empty
    assert single.columns.tolist() == empty.columns.tolist() == COLUMNS


def test_rows_pair_with_measurements_and_movies_are_cached_one_by_one(tmp_path, tiff):
    for movie in FAMILY, FAMILY[:1], [{}, {}]:
        tiff(drawn(movie), "TYX")
    with Workflow(tmp_path / "results") as wf:
        movies = t.Files()(path=tmp_path, pattern="*.tif")
        tracks = t.TrackObjects()(labels=movies["path"], max_distance=8, name="tracks")
        both = t.Collect()(tracks, t.MeasureObjects()(labels=movies["path"]))
        per_movie = t.Aggregate()(both, movies)

    assert wf.compute(both)[["track", "area"]].shape == (11, 2)
    assert not wf.compute(per_movie).filter(regex="track|lineage").columns.tolist()
    tiff(drawn(FAMILY[::-1]), "TYX")
    assert (wf.plan()["tracks"].rows_cached, wf.plan()["tracks"].rows_total) == (3, 4)


def test_mistakes_are_explained(run, tiff, monkeypatch):
    with pytest.raises(ValueError, match="may well be time points"):
        run(t.TrackObjects, labels=tiff(drawn(FAMILY), "ZYX"), max_distance=8)
    monkeypatch.setattr(linking, "MOST_POINTS", 2)
    with pytest.raises(ValueError, match=r"3 objects of one frame .* Lower max_distance"):
        run(t.TrackObjects, labels=tiff(drawn(FAMILY), "TYX"), max_distance=800)
    monkeypatch.setitem(sys.modules, "laptrack", None)
    with pytest.raises(ImportError, match=r"pip install 'bioimageflow-nb\[tracking\]'"):
        run(t.TrackObjects, labels=tiff(drawn(FAMILY[:2]), "TYX"), max_distance=8)


@pytest.mark.parametrize(("stretch", "max_gap"), [(32, 1), (1, 1), (7, 3)])
def test_the_sample_movie_is_tracked_whatever_the_stretches(run, tiff, monkeypatch, stretch, max_gap):
    monkeypatch.setattr(frames, "STRETCH", stretch)
    sample = samples.movie(20, (200, 200), 5)
    sample.truth[7][sample.truth[7] == sample.truth[6].max()] = 0
    objects = [
        (time, cell, cell, sample.parents[cell]) for time in range(20) for cell in np.unique(sample.truth[time])[1:]
    ]

    table = run(t.TrackObjects, labels=tiff(sample.truth, "TYX"), max_distance=18, max_gap=max_gap)

    assert links_of(table) == links_of(pd.DataFrame(objects, columns=COLUMNS[:4]))


def test_an_interrupted_movie_goes_on_from_its_last_stretch(run, tiff, monkeypatch):
    monkeypatch.setattr(frames, "STRETCH", 2)
    path, calls, measure = tiff(drawn(FAMILY), "TYX"), [], measurements.measure_columns

    def failing_once(*arguments):
        calls.append(1)
        if len(calls) == 3:
            raise OSError("The drive is gone.")
        return measure(*arguments)

    monkeypatch.setattr(measurements, "measure_columns", failing_once)
    with pytest.raises(OSError, match="The drive is gone"):
        run(t.TrackObjects, labels=path, max_distance=8)

    assert run(t.TrackObjects, labels=path, max_distance=8)["track"].tolist() == [1, 2, 2, 1, 3, 4, 3, 4, 1]
    assert len(calls) == 3 + 2


def test_a_crowd_is_linked_in_neighbourhoods_as_it_is_whole(monkeypatch):
    random = np.random.default_rng(0)
    places = random.uniform(0, 500, (500, 2)) + random.normal(0, 2, (4, 500, 2)).cumsum(axis=0)
    is_seen = random.random((4, 500)) > 0.02
    times, points, linker = np.nonzero(is_seen)[0], places[is_seen], linking.Linker(8, 1, True)
    whole = linker.link(times, points)
    monkeypatch.setattr(linking, "POINTS_AT_ONCE", 150)
    monkeypatch.setattr(linking, "MOST_POINTS", 150)

    assert np.array_equal(linker.link(times, points), whole)
    assert (whole >= 0).sum() > 1400


@pytest.mark.parametrize(("divisions", "wanted"), [(True, [-1, -1, 0, 0]), (False, [-1, -1, 0, -1])])
def test_of_too_many_successors_the_nearest_stay(divisions, wanted):
    points = np.array([[0.0], [3], [1], [2]])

    assert (
        linking.Linker(5, 1, divisions).settle(np.array([0, 1, 1, 1]), points, np.array([-1, 0, 0, 0])).tolist()
        == wanted
    )
