import pytest

from bioimageflow_nb.engine.events import ProgressEvent
from bioimageflow_nb.widgets.bars import bar_cells
from bioimageflow_nb.widgets.tally import Tally


def tally_of(*events):
    tally = Tally()
    for status, timestamp, details in events:
        tally.add(ProgressEvent("node", status, timestamp=timestamp, **details))
    return tally


def test_cached_rows_do_not_count_towards_the_rate():
    tally = tally_of(
        ("started", 100, {"total_rows": 1000, "rows_done": 900}),
        ("row_complete", 105, {"row_index": "a", "rows_done": 910}),
    )
    assert (tally.rate, tally.seconds_left, tally.fraction) == (2, 45, 0.91)
    assert "2.0 rows/s · 45 s left" in bar_cells(tally)[2]


def test_the_blocks_of_one_large_image_move_its_bar():
    step = {"row_index": "volume.zarr", "message": "Smooth", "current": 50, "maximum": 200}
    tally = tally_of(("started", 0, {"total_rows": 1}), ("row_progress", 60, step))
    assert (tally.fraction, tally.seconds_left) == (0.25, pytest.approx(180))
    assert "volume.zarr: Smooth 50 / 200" in bar_cells(tally)[0]
    tally.add(ProgressEvent("node", "row_complete", row_index="volume.zarr", rows_done=1))
    assert (tally.fraction, tally.steps) == (1, {})


def test_a_failed_row_does_not_end_its_node():
    tally = tally_of(("started", 0, {"total_rows": 3}), ("failed", 1, {"row_index": "a", "traceback": "…"}))
    assert (tally.status, tally.failed) == ("running", 1)
    tally.add(ProgressEvent("node", "failed", message="1 of 3 rows failed"))
    assert (tally.status, tally.failed, len(tally.failures)) == ("failed", 1, 1)
