"""Several movies in one table: no time point is lost, and no track is taken for another movie's."""

import numpy as np
import pytest

from bioimageflow_nb import Workflow
from bioimageflow_nb import tools as t
from bioimageflow_nb.sources import write_tiff
from tests.tools.movies.scenes import drawn

TWO, ONE = {1: (5, 5), 2: (5, 40)}, {1: (5, 8)}
MOVIES = {"A1_a": [TWO, {}, ONE, {}], "A1_b": [{}, ONE], "A2_a": [{}, {}, {}], "A3_a": [TWO, TWO]}


@pytest.fixture
def movies(tmp_path):
    (tmp_path / "movies").mkdir()
    for name, frames in MOVIES.items():
        write_tiff(tmp_path / f"movies/{name}.tif", drawn(frames), axes="TYX", time_step=0.1)
    with Workflow(tmp_path / "results"):
        yield t.ColumnRegex()(t.Files()(path=tmp_path / "movies"), column_name="stem", regex=r"(?P<well>A\d)")


@pytest.fixture
def cells(movies):
    return t.MeasureObjects()(labels=movies["path"])


@pytest.mark.parametrize("collected", [False, True])
@pytest.mark.parametrize(("time", "step"), [("time", 1), ("time_s", 0.1)])
def test_a_time_point_without_objects_counts_zero(movies, cells, time, step, collected):
    objects = t.Collect()(movies, cells) if collected else cells

    table = t.Aggregate()(objects, movies, by=["well", time], columns="area", statistics=["sum", "mean"]).compute()

    assert table["well"].tolist() == ["A01"] * 4 + ["A02"] * 3 + ["A03"] * 2
    assert table[time].tolist() == [step * each for each in (0, 1, 2, 3, 0, 1, 2, 0, 1)]
    assert table["count"].tolist() == [2, 1, 1, 0, 0, 0, 0, 2, 2]
    assert table["image_count"].tolist() == [2, 2, 1, 1, 1, 1, 1, 1, 1]
    assert table["area_sum"].tolist() == (9 * table["count"]).tolist()
    assert table["area_mean"].isna().tolist() == (table["count"] == 0).tolist()


def test_without_the_images_each_movie_that_has_objects_has_all_its_times(movies, cells):
    right = t.FilterRows()(t.Collect()(movies, cells), column_name="centroid_x", min=20)

    table = t.Aggregate()(right, by=["stem", "time"]).compute()

    assert table["stem"].tolist() == ["A1_a"] * 4 + ["A3_a"] * 2
    assert table["count"].tolist() == [1, 0, 0, 0, 1, 1]
    assert t.Aggregate()(cells, by="time").compute()["count"].tolist() == [4, 3, 1, 0]


def test_movies_without_any_object(movies):
    empty = t.FilterRows()(movies, column_name="well", values=["A2"])

    table = t.Aggregate()(t.MeasureObjects()(labels=empty["path"]), empty, by=["well", "time"]).compute()

    assert table[["time", "count"]].to_numpy().tolist() == [[0, 0], [1, 0], [2, 0]]


def test_the_time_step_may_be_the_images(tmp_path, tiff):
    with Workflow(tmp_path / "results"):
        files = t.Files()(path=tiff(drawn([ONE, {}]), "TYX").parent, pattern="*.tif")
        timed = t.ReadImage()(image=files["path"], time_step=60)
        table = t.Aggregate()(t.MeasureObjects()(labels=files["path"], image=timed["image"]), by="time_s").compute()

    assert table[["time_s", "count"]].to_numpy().tolist() == [[0, 1], [60, 0]]


def test_times_that_a_filter_has_dropped_are_not_counted_as_empty(movies, cells):
    early = t.FilterRows()(cells, column_name="time", max=0)

    with pytest.warns(UserWarning, match="pass ListTimes"):
        assert t.Aggregate()(early, by="time").compute()["count"].tolist() == [4]
    assert t.Aggregate()(early, t.ListTimes()(image=movies["path"]), by="time").compute()["count"].tolist() == [
        4,
        0,
        0,
        0,
    ]


def test_a_failed_movie_is_not_counted_as_empty(tmp_path, movies, cells):
    halves = np.full((2, 8, 8), 0.5)
    write_tiff(tmp_path / "movies/A3_a.tif", halves, axes="TYX")

    with pytest.warns(UserWarning, match="1 row failed"):
        table = t.Aggregate()(cells, movies, by=["well", "time"]).compute(on_error="continue")

    assert table[["well", "count"]].to_numpy().tolist() == [["A01", count] for count in (2, 1, 1, 0)]


def test_the_zeros_survive_saving_and_a_mean_over_wells(tmp_path, movies, cells):
    counts = t.Aggregate()(cells, movies, by=["well", "time"])
    curve = t.Aggregate()(counts, by="time", columns="count", name="curve")
    movies.workflow.export(tmp_path / "saved.json")

    for node in curve, Workflow.load(tmp_path / "saved.json").nodes["curve"]:
        assert node.compute()["count_mean"].tolist() == pytest.approx([4 / 3, 1, 0.5, 0])


def test_tracks_of_different_movies_are_never_pooled(movies):
    tracks = t.TrackObjects()(labels=movies["path"], max_distance=5)

    for by in "track", ["well", "lineage"]:
        with pytest.raises(ValueError, match="counts from 1 in each movie"):
            t.Aggregate()(tracks, movies, by=by).compute()
    assert t.Aggregate()(tracks, movies, by=["stem", "track"]).compute()["count"].tolist() == [2, 1, 1, 2, 2]


def test_a_join_on_track_stays_within_each_movie(movies):
    tracks = t.TrackObjects()(labels=movies["path"], max_distance=5)
    summary = t.SummarizeTracks()(tracks)
    moving = t.FilterRows()(summary, column_name="speed", min=1)

    assert t.JoinOnColumn()(tracks, summary, join_column="track").compute()["frames"].tolist() == [
        2,
        1,
        2,
        1,
        2,
        2,
        2,
        2,
    ]
    with pytest.warns(UserWarning, match="partner"):
        joined = t.JoinOnColumn()(tracks, moving, join_column="track").compute()
    assert [row.split("::")[0] for row in joined.index] == ["A1_a.tif"] * 2


def test_a_lineage_that_is_no_track_is_pooled_and_notes_on_tracks_are_joined(tmp_path, tiff, movies, cells):
    typed = t.Collect()(t.SelectColumns()(movies, columns=["well"], rename={"well": "lineage"}), cells)
    (tmp_path / "notes.csv").write_text("track,fate\n1,lives\n2,dies\n")
    tracks = t.TrackObjects()(labels=tiff(drawn([TWO, TWO]), "TYX"), max_distance=5)

    noted = t.JoinOnColumn()(tracks, t.ReadTable()(path=tmp_path / "notes.csv"), join_column="track")

    assert t.Aggregate()(typed, by="lineage").compute()["count"].tolist() == [4, 4]
    assert noted.compute()["fate"].tolist() == ["lives", "dies"] * 2
