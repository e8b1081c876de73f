"""What is made of tracks: summaries, painted labels, the export and the figure."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import tifffile
from matplotlib.figure import Figure

from bioimageflow_nb import Workflow, open_source, samples
from bioimageflow_nb import tools as t
from bioimageflow_nb.graph.errors import IndexAlignmentError
from tests.tools.movies.scenes import FAMILY, drawn


@pytest.fixture
def study(tmp_path, tiff):
    """The family, a movie with no objects, and a still."""
    for movie in FAMILY, [{}, {}], FAMILY[:1]:
        tiff(drawn(movie), "TYX", pixel_size={"Y": 2, "X": 2}, time_step=10)
    with Workflow(tmp_path / "results") as wf:
        movies = t.Files()(path=tmp_path, pattern="*.tif")
        tracks = t.TrackObjects()(labels=movies["path"], max_distance=8)
        yield SimpleNamespace(wf=wf, movies=movies, labels=movies["path"], tracks=tracks)


def test_each_track_is_summarised(study):
    summary = t.SummarizeTracks()(study.tracks, columns="label")

    table = study.wf.compute(t.Collect()(study.movies, summary))

    assert table["stem"].tolist() == ["image0"] * 4 + ["image2"] * 2
    wanted = {
        "track": [1, 2, 3, 4, 1, 2],
        "parent_track": [0, 0, 2, 2, 0, 0],
        "generation": [0, 0, 1, 1, 0, 0],
        "divisions": [0, 1, 0, 0, 0, 0],
        "start": [0, 0, 2, 2, 0, 0],
        "frames": [3, 2, 2, 2, 1, 1],
        "duration": [3, 1, 1, 1, 0, 0],
        "displacement": [12, 10, 10, 0, 0, 0],
        "speed": [4, 10, 10, 0, np.nan, np.nan],
        "speed_per_s": [0.4, 1, 1, 0, np.nan, np.nan],
        "label_mean": [22 / 3, 5, 5, 6.5, 2, 7],
    }
    for name, values in wanted.items():
        assert table[name].astype(float).tolist() == pytest.approx(values, nan_ok=True), name


def test_a_path_is_longer_than_its_displacement_and_divisions_count_down_the_family(run, tiff, tmp_path):
    places = [[(5, 30)], [(9, 33)], [(5, 36)], [(5, 31), (5, 42)], [(5, 27), (11, 31), (5, 42)]]
    path = tiff(drawn([dict(enumerate(frame, 2)) for frame in places]), "TYX")
    with Workflow(tmp_path / "results") as wf:
        table = wf.compute(t.SummarizeTracks()(t.TrackObjects()(labels=path, max_distance=7)))

    assert table[["path_length", "displacement"]].iloc[0].tolist() == [10, 6]
    assert table["divisions"].tolist() == [2, 1, 0, 0, 0]
    assert table["generation"].tolist() == [0, 1, 1, 2, 2]


def test_no_tracks_give_an_empty_summary(study):
    none = t.FilterRows()(study.tracks, column_name="track", min=99)

    assert study.wf.compute(t.SummarizeTracks()(none)).columns.equals(
        study.wf.compute(t.SummarizeTracks()(study.tracks)).columns
    )


def test_labels_are_painted_by_track(study, size):
    size(500)

    family, empty, still = map(
        open_source, study.wf.compute(t.PaintLabels()(labels=study.labels, values=study.tracks["track"]))["image"]
    )

    by_track = [
        {2: (10, 10), 1: (10, 40)},
        {2: (13, 14), 1: (10, 42)},
        {3: (10, 14), 4: (19, 14)},
        {3: (7, 18), 4: (19, 14), 1: (10, 46)},
    ]
    assert np.array_equal(family, drawn(by_track))
    assert (family.dtype, family.pixel_size, family.time_step) == ("uint16", {"Y": 2, "X": 2}, 10)
    assert not empty[...].any()
    assert np.array_equal(still, drawn(by_track)[0])


def test_any_column_is_painted_and_what_has_no_value_is_nan(study):
    left = t.FilterRows()(t.MeasureObjects()(labels=study.labels), column_name="centroid_x", max=50)

    family, empty, _ = study.wf.compute(t.PaintLabels()(labels=study.labels, values=left["centroid_y"]))["image"]

    wanted = np.full((30, 60), np.nan)
    wanted[6:9, 17:20], wanted[18:21, 13:16] = 14, 38
    assert np.array_equal(open_source(family)[3], wanted, equal_nan=True)
    assert np.isnan(open_source(empty)).all()
    with pytest.raises(ValueError, match="Only numbers can be painted, and 'unit' holds 'µm'"):
        study.wf.compute(t.PaintLabels()(labels=study.labels, values=left["unit"]))


def test_painting_is_cached_by_movie_and_survives_saving(study, tiff, tmp_path):
    painted = t.PaintLabels()(labels=study.labels, values=study.tracks["track"], name="painted")
    before = study.wf.compute(painted)["image"].tolist()
    tiff(drawn(FAMILY[::-1]), "TYX", pixel_size={"Y": 2, "X": 2})

    assert study.wf.compute(painted)["image"].tolist()[:3] == before
    study.wf.export(tmp_path / "saved.json")
    assert (
        Workflow.load(tmp_path / "saved.json", storage_path=tmp_path / "results")
        .compute("painted")["image"]
        .tolist()[:3]
        == before
    )


def test_only_labels_with_the_tracked_ids_are_painted(study):
    grown = t.ExpandLabels()(labels=study.labels, distance=1)
    anew = t.LabelObjects()(mask=study.labels)

    painted = study.wf.compute(t.PaintLabels()(labels=grown["labels"], values=study.tracks["track"]))

    assert open_source(painted["image"].iloc[0])[0, 10, 12] == 2
    with pytest.raises(IndexAlignmentError, match="need not mean the same objects"):
        t.PaintLabels()(labels=anew["labels"], values=study.tracks["track"])


def test_the_export_breaks_a_track_at_its_gap(study):
    family, empty, still = map(
        Path, study.wf.compute(t.ExportTracks()(labels=study.labels, tracks=study.tracks))["path"]
    )

    assert (family / "res_track.txt").read_text() == "1 0 1 0\n2 0 1 0\n3 2 3 2\n4 2 3 2\n5 3 3 1\n"
    assert np.array_equal(tifffile.imread(family / "mask003.tif"), drawn([{3: (7, 18), 4: (19, 14), 5: (10, 46)}])[0])
    assert sorted(path.name for path in empty.iterdir()) == ["mask000.tif", "mask001.tif", "res_track.txt"]
    assert (empty / "res_track.txt").read_text() == ""
    assert (still / "res_track.txt").read_text() == "1 0 0 0\n2 0 0 0\n"


def test_the_export_names_no_parent_that_was_filtered_out(study):
    late = t.FilterRows()(study.tracks, column_name="time", min=2)

    folder = study.wf.compute(t.ExportTracks()(labels=study.labels, tracks=late))["path"].iloc[0]

    assert Path(folder, "res_track.txt").read_text() == "1 3 3 0\n3 2 3 0\n4 2 3 0\n"


def test_the_figure_has_a_mother_between_her_daughters(study):
    arguments, figure = SimpleNamespace(column="centroid_x", lineages=1, label=None), Figure()

    t.PlotLineages().draw(figure, study.wf.compute(study.tracks), arguments)

    forks, cells = (np.array(each.get_segments()) for each in figure.axes[0].collections)
    assert figure.axes[0].get_title() == "image0.tif\nthe 1 largest of 2"
    assert cells[:, :, 0].tolist() == [[0, 0], [0, 1], [1, 2], [2, 3], [1, 2], [2, 3]]
    assert cells[:, 0, 1] - cells[0, 0, 1] == pytest.approx([0, 0, -0.5, -0.5, 0.5, 0.5])
    assert forks[:, :, 0].tolist() == [[1, 1], [1, 1]]
    assert Path(study.wf.compute(t.PlotLineages()(study.tracks))["figure"].item()).stat().st_size


def test_tasks_give_what_the_kernel_gives(tmp_path, tiff, lower_limits):
    sample = samples.movie(4, (120, 120), 3)
    image, labels = tiff(sample.image, "TCYX"), tiff(sample.truth, "TYX")
    lower_limits(30_000)

    def results(job_type):
        with Workflow(tmp_path / job_type, job_type=job_type) as wf:
            tracks = t.TrackObjects()(labels=labels, max_distance=15)
            nodes = t.RegisterFrames()(image=image, channel=2), t.PaintLabels()(labels=labels, values=tracks["track"])
        return [open_source(wf.compute(node)["image"].item())[...] for node in nodes]

    for here, there in zip(results("local"), results("subprocess"), strict=True):
        assert here.any()
        assert np.array_equal(here, there)


def test_a_summary_is_painted_once_it_is_joined_to_its_objects(study):
    summary = t.SummarizeTracks()(study.tracks)
    joined = t.JoinOnColumn()(study.tracks, summary, join_column="track")

    with pytest.raises(ValueError, match=r"rows for tracks.*JoinOnColumn"):
        t.PaintLabels()(labels=study.labels, values=summary["frames"]).compute()
    images = t.PaintLabels()(labels=study.labels, values=joined["frames"]).compute()["image"]
    assert [np.unique(open_source(each)).tolist() for each in images] == [[0, 2, 3], [0], [0, 1]]
