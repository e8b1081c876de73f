"""Which paths a tool was offered. By these a clean-up tells a half-written output from a file of a person's."""

import os
from pathlib import Path

from bioimageflow_nb.core.disk.journal import journal_line, read_journal
from bioimageflow_nb.store.files import read_json
from bioimageflow_nb.store.storage import ATTEMPT_NOTE

_LINES = "offered.lines"
NOTES = (_LINES, ATTEMPT_NOTE)  # The first release wrote the second.


def note_offered(staging: str, names: list[str]) -> None:
    os.makedirs(attempt := os.path.dirname(staging), exist_ok=True)
    with open(os.path.join(attempt, _LINES), "ab") as file:
        file.write(b"\n" + journal_line(names))  # The line break ends a line that a full disk may have torn.


def offered_in(attempt: str) -> list[str]:
    lines, former = (os.path.join(attempt, name) for name in NOTES)
    names = [name for each in read_journal(Path(lines)) for name in each] if os.path.isfile(lines) else []
    return names + (read_json(former) or {}).get("offered", [])
