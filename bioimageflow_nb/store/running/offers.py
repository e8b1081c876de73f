"""Which paths a tool was offered. By these a clean-up tells a half-written output from a file of a person's."""

import contextlib
import os
import re

from bioimageflow_nb.store.files import UNIQUE, names_in, read_json
from bioimageflow_nb.store.journal import Journal
from bioimageflow_nb.store.storage import ATTEMPT_NOTE

# An attempt of format 1 has one note in place of a journal.
_NOTES = re.compile(rf"{UNIQUE}\.(journal|claimed)|{re.escape(ATTEMPT_NOTE)}")


def note_offered(staging: str, names: list[str]) -> None:
    with contextlib.closing(Journal(os.path.dirname(staging))) as journal:
        journal.append(names)


def offered_in(attempt: str) -> list[str]:
    former = read_json(os.path.join(attempt, ATTEMPT_NOTE)) or {}
    return [name for names in Journal(attempt).read() for name in names] + former.get("offered", [])


def notes_in(attempt: str) -> list[str]:
    return [os.path.join(attempt, name) for name in names_in(attempt) if _NOTES.fullmatch(name)]
