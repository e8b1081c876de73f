"""Tracks beside those of other people and programs."""

import json
import os
import subprocess

import numpy as np
import pandas as pd
import pytest
import tifffile

from bioimageflow_nb import Workflow, samples
from bioimageflow_nb import tools as t
from bioimageflow_nb.tools.movies.linking import Linker, number_tracks
from tests.tools.movies.scenes import links_of

TRACCURACY = """
import json, sys
from traccuracy import run_metrics
from traccuracy.loaders import load_ctc_data
from traccuracy.matchers import CTCMatcher
from traccuracy.metrics import CTCMetrics, DivisionMetrics

truth, ours = (load_ctc_data(folder, run_checks=True) for folder in sys.argv[1:])
(scores, divisions), _ = run_metrics(truth, ours, CTCMatcher(), [CTCMetrics(), DivisionMetrics()])
print(json.dumps(scores["results"] | divisions["results"]["Frame Buffer 0"]))
"""


def linked(times, points, names, linker):
    sources = linker.settle(times, points, linker.link(times, points))
    return links_of(pd.DataFrame({"time": times, "label": names, **number_tracks(times, sources)}))


@pytest.mark.parametrize("name", ["W-R1", "W-R2"])
def test_the_links_of_the_epidermis(shared_data, name):
    cells = pd.read_csv(shared_data / "epidermis_lineage" / f"{name}.csv").sort_values("Timeframe", kind="stable")
    present = set(zip(cells.Timeframe, cells.CellID, strict=True))
    truth = {
        ((time - 1, before), (time, cell))
        for time, cell, parent in cells[["Timeframe", "CellID", "ParentID"]].to_numpy()
        if (time - 1, before := cell if (time - 1, cell) in present else parent) in present
    }

    found = linked(
        cells.Timeframe.to_numpy(), cells[["PositionY", "PositionX"]].to_numpy(), cells.CellID, Linker(20, 1, True)
    )

    assert len(truth) > 4000
    assert 2 * len(found & truth) / (len(found) + len(truth)) >= 0.94


@pytest.mark.parametrize(
    ("name", "max_gap", "divisions"),
    [("without_gap_closing", 0, False), ("with_gap_closing", 1, False), ("with_splitting", 1, True)],
)
def test_trackmates_links(shared_data, name, max_gap, divisions):
    spots, edges = (pd.read_csv(shared_data / "trackmate_lap" / f"{name}_{part}.csv") for part in ("spots", "edges"))
    spots = spots.sort_values("frame")

    found = linked(
        spots.frame.to_numpy(), spots[["position_y", "position_x"]].to_numpy(), spots.id, Linker(15, max_gap, divisions)
    )

    assert {(one, other) for (_, one), (_, other) in found} == set(
        zip(edges.spot_source_id, edges.spot_target_id, strict=True)
    )


def test_a_real_movie_has_tracks_through_all_of_it(shared_data, run):
    table = run(t.TrackObjects, labels=shared_data / "c2c12_timelapse" / "labels.tif", max_distance=30)

    first, last = (set(table.loc[table["time"] == time, "lineage"]) for time in (0, 9))
    assert len(first & last) >= 0.7 * len(first)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """The sample movie, and the export of what a whole workflow finds in its pixels."""
    folder = tmp_path_factory.mktemp("movie")
    with Workflow(folder / "results") as wf:
        files = t.Files()(path=samples.write_movie(folder))
        movie = t.StackImages()(images=t.GroupRows()(files)["path"], axis="T", channel="nuclei")
        nuclei = t.LabelObjects()(mask=t.Threshold()(image=movie["image"])["mask"])
        tracks = t.TrackObjects()(labels=nuclei["labels"], max_distance="12 µm")
        export = t.ExportTracks()(labels=nuclei["labels"], tracks=tracks)
    return samples.movie(), wf.compute(export)["path"].item()


def test_the_export_has_the_true_divisions(exported):
    sample, folder = exported
    masks = np.stack([tifffile.imread(f"{folder}/mask{time:03}.tif") for time in range(30)])
    lines = np.loadtxt(f"{folder}/res_track.txt", int)
    true_id = {track: np.bincount(sample.truth[masks == track]).argmax() for track in lines[:, 0]} | {0: 0}

    assert {true_id[track]: true_id[parent] for track, _, _, parent in lines} == sample.parents
    assert len(lines) == len(sample.parents) == 8 + 2 * 24


def test_traccuracy_reads_the_export_and_finds_the_divisions(exported, tmp_path, require):
    python = os.environ.get("TRACCURACY_PYTHON")
    require(python, "traccuracy needs an older zarr, so TRACCURACY_PYTHON must name a Python that has it")
    sample, folder = exported
    for time, frame in enumerate(sample.truth):
        tifffile.imwrite(tmp_path / f"man_track{time:03}.tif", frame)
    times = {cell: np.flatnonzero((sample.truth == cell).any(axis=(1, 2))) for cell in sample.parents}
    np.savetxt(
        tmp_path / "man_track.txt", [(cell, *times[cell][[0, -1]], sample.parents[cell]) for cell in times], "%d"
    )

    judged = subprocess.run([python, "-c", TRACCURACY, tmp_path, folder], capture_output=True, text=True)

    assert judged.returncode == 0, judged.stderr
    scores = json.loads(judged.stdout.splitlines()[-1])
    assert scores["Total GT Divisions"] == 24
    assert min(scores["Division Recall"], scores["Division Precision"], scores["TRA"]) >= 0.95
