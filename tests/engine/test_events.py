import json
import logging
import threading
import time

import pytest

from bioimageflow_nb import JsonFormatter, configure_logging
from tests.toys import Split, generated, row_tool


@pytest.fixture
def logger():
    logger = logging.getLogger("bioimageflow")
    handlers, level = logger.handlers, logger.level
    yield logger
    logger.handlers = handlers
    logger.setLevel(level)


def events_of(node):
    events = []
    node.workflow.on_progress = events.append
    node.compute()
    return [event for event in events if event.node_name == node.name]


def test_a_node_starts_reports_each_fresh_row_and_completes(tmp_path):
    _, column = generated(tmp_path, [1])
    node = Split()(number=column)
    node.compute()
    column.node.update(values=[1, 2, 3])

    assert [(each.status, each.row, each.rows_done, each.total_rows) for each in events_of(node)] == [
        *[("started", 0, 1, 3), ("row_complete", 1, 2, 3)],
        *[("row_complete", 2, 3, 3), ("completed", 0, 3, 3)],
    ]


def test_events_carry_the_keys_that_the_plan_gives(tmp_path):
    wf, column = generated(tmp_path, [1])
    node = Split()(number=column)
    (started, _, completed), (cached,) = events_of(node), events_of(node)
    entry = wf.plan()[node.name]

    assert (started.result_key, started.record_id, cached.status) == (entry.final_result_key, None, "cached")
    assert completed.record_id == cached.record_id == entry.selected_record_id is not None


def test_a_task_reports_progress_within_its_row(tmp_path):
    def tiles(tool, arguments, task):
        task.update("tile", current=1, maximum=4)
        return []

    event = events_of(row_tool(tiles)(value=generated(tmp_path, [1])[1]))[1]

    assert (event.status, event.message, event.current, event.maximum) == ("row_progress", "tile", 1, 4)


def test_the_callback_is_never_entered_twice_at_once(tmp_path):
    def on_progress(event):
        assert busy.acquire(blocking=False)
        time.sleep(0.001)
        busy.release()

    busy = threading.Lock()
    wf, column = generated(tmp_path, range(10), max_workers=4, on_progress=on_progress)

    assert len(wf.compute(*(Split()(number=column, extra=extra) for extra in range(3)))) == 3


def test_nothing_is_printed_unless_logging_is_configured(tmp_path, capsys):
    with pytest.raises(ValueError, match="bad"):
        Split()(number=generated(tmp_path, [1, "bad"])[1]).compute()

    assert capsys.readouterr() == ("", "")


def test_the_lifecycle_goes_to_stdout_once_and_failures_to_stderr(tmp_path, capsys, logger):
    configure_logging()
    configure_logging()

    with pytest.raises(ValueError, match="bad"):
        Split()(number=generated(tmp_path, [1, "bad"])[1]).compute()

    out, err = capsys.readouterr()
    assert (out.count("Split_1 started: 2 of 2 rows to run"), "row complete" in out, "failed" in out) == (
        1,
        False,
        False,
    )
    assert "ERROR Split_1 failed at '1': BindingError" in err


def test_json_lines_name_the_nodes_logger_and_the_row(tmp_path, capsys, logger):
    configure_logging(logging.DEBUG, formatter=JsonFormatter())

    Split()(number=generated(tmp_path, [1])[1]).compute()

    row = json.loads(capsys.readouterr().out.splitlines()[-2])
    assert (row["logger"], row["level"], row["row_index"]) == ("bioimageflow.node.Split_1", "DEBUG", "0")
