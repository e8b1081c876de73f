"""Unfinished work is of use to another try only while all that was read for it stays the same."""

from __future__ import annotations

import contextlib
from pathlib import Path

from bioimageflow_nb.core.disk.busy_files import remove_folder
from bioimageflow_nb.core.disk.journal import journal_line, read_journal
from bioimageflow_nb.core.observing.reads import Reads, current_reads, stamp_of, unobserved

_WRITTEN = "written"


def tied_to_reads(checkpoint: Path, *, may_empty: bool = True) -> Path:
    """Empty the folder if earlier tries have read something that has changed, and note there what this one reads.

    A folder that tasks may be writing to must stay. The old reads then count for this call, whose result is not kept.
    """
    if (reads := current_reads()) is None:
        return checkpoint
    journal, earlier = checkpoint / ".reads", Reads()
    noted: set[tuple[str, ...]] = set()

    def note_news() -> None:
        entries = {(*each, stamp) for each, stamp in list(reads.stamps.items())}
        if news := (entries | {(_WRITTEN, path, "") for path in list(reads.written)}) - noted:
            noted.update(news)
            with unobserved(), contextlib.suppress(FileNotFoundError), journal.open("ab") as file:
                file.writelines(map(journal_line, news))

    with unobserved():
        entries = read_journal(journal) if journal.exists() else []
        written = {name for kind, name, _ in entries if kind == _WRITTEN}
        earlier.stamps = {(kind, name): stamp for kind, name, stamp in reversed(entries) if name not in written}
        if may_empty and any(stamp_of(*dependency) != stamp for dependency, stamp in earlier.stamps.items()):
            remove_folder(checkpoint)
            checkpoint.mkdir()
        else:
            reads.add(earlier)
    reads.on_news = note_news
    note_news()
    return checkpoint
