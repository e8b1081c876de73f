"""One task, on any backend: `python -m bioimageflow_nb.execution.tasks.worker ROUND_FOLDER TASK`."""

import contextlib
import pickle
import sys
import threading
import time
import traceback
from pathlib import Path

import cloudpickle

from bioimageflow_nb.core import aliases
from bioimageflow_nb.core.disk import moved
from bioimageflow_nb.core.monitor import Monitor, monitored
from bioimageflow_nb.core.observing import Reads, listening, observing
from bioimageflow_nb.core.text.secrets import conceal_error
from bioimageflow_nb.execution.tasks.folder import Round, check_versions
from bioimageflow_nb.execution.tasks.journal import ERROR, READS, RESULT, SENTINEL, JournalWriter
from bioimageflow_nb.execution.tasks.steps import Steps

_CANCEL_CHECK_SECONDS = 0.2


def run_task(folder: str, task: int) -> None:
    """Run the items of `task` that its journal lacks, so that running it again does no harm."""
    if not Path(folder).is_dir():
        raise FileNotFoundError(f"This worker cannot see {folder}. Set tmp_root to a folder that all workers share.")
    round = Round(Path(folder))
    check_versions(round.plan.versions)
    sys.path.extend([entry for entry in round.plan.import_path if entry not in sys.path])
    aliases.install()
    steps = Steps()
    # An operation that the function calls draws no bar, and keeps to the task's share of the cores.
    monitor = Monitor(threading.Event(), steps.report, workers=round.plan.threads)
    with contextlib.closing(JournalWriter(round.journal(task))) as journal:
        if not journal.has_ended:
            with monitored(monitor), listening(), steps.written_to(journal):
                _run_items(round, task, journal, steps)
            journal.append(SENTINEL)


def _run_items(round: Round, task: int, journal: JournalWriter, steps: Steps) -> None:
    function = moved.loads((round.folder.parent / "function.pkl").read_bytes())
    next_check, noted = 0.0, Reads()
    for item in round.items(task):
        if journal.errors == round.plan.max_failures:
            return
        if time.monotonic() >= next_check:
            if round.is_cancelled:
                return
            next_check = time.monotonic() + _CANCEL_CHECK_SECONDS
        if item not in journal.recorded:
            steps.item = item
            try:
                with observing([str(round.folder.parent)]) as reads:
                    result = function(item)
                if reads.stamps.items() - noted.stamps.items():
                    journal.append(READS, item, pickle.dumps(reads))
                    noted.stamps.update(reads.stamps)
                kind, data = RESULT, b"" if result is None else cloudpickle.dumps(result)
            except Exception as error:
                kind, data = ERROR, _pack(error)
            journal.append(kind, item, data)


def _pack(error: Exception) -> bytes:
    """The text goes beside the exception, which may not survive pickling."""
    conceal_error(error)
    try:
        pickled = cloudpickle.dumps(error)
    except Exception:
        pickled = b""
    return pickle.dumps((pickled, f"{type(error).__name__}: {error}", "".join(traceback.format_exception(error))))


if __name__ == "__main__":
    run_task(sys.argv[1], int(sys.argv[2]))
