import pytest

from bioimageflow_nb.engine.events import ProgressEvent
from bioimageflow_nb.widgets.model.node_progress import NodeProgress
from bioimageflow_nb.widgets.run.bars import bar_cells


def tally_of(*events):
    progress = NodeProgress()
    for status, timestamp, details in events:
        progress.add(ProgressEvent("node", status, timestamp=timestamp, **details))
    return progress


def test_cached_rows_do_not_count_towards_the_rate():
    progress = tally_of(
        ("started", 100, {"total_rows": 1000, "rows_done": 900}),
        ("row_complete", 105, {"row_index": "a", "rows_done": 910}),
    )
    assert (progress.rate, progress.seconds_left, progress.fraction) == (2, 45, 0.91)
    assert "2.0 rows/s · 45 s left" in bar_cells(progress)[2]


def test_the_blocks_of_one_large_image_move_its_bar():
    step = {"row_index": "volume.zarr", "message": "Smooth", "current": 50, "maximum": 200}
    progress = tally_of(("started", 0, {"total_rows": 1}), ("row_progress", 60, step))
    assert (progress.fraction, progress.seconds_left) == (0.25, pytest.approx(180))
    assert "volume.zarr: Smooth 50 / 200" in bar_cells(progress)[0]
    progress.add(ProgressEvent("node", "row_complete", row_index="volume.zarr", rows_done=1))
    assert (progress.fraction, progress.steps) == (1, {})


def test_a_failed_row_does_not_end_its_node():
    progress = tally_of(("started", 0, {"total_rows": 3}), ("failed", 1, {"row_index": "a", "traceback": "…"}))
    assert (progress.status, progress.failed) == ("running", 1)
    progress.add(ProgressEvent("node", "failed", message="1 of 3 rows failed"))
    assert (progress.status, progress.failed, len(progress.failures)) == ("failed", 1, 1)
