"""Remember which blocks of an array threads have written, so that the same work can go on after an interrupt."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from contextvars import ContextVar
from pathlib import Path

from bioimageflow_nb.sources import Source
from bioimageflow_nb.store.journal import Journal

_watched: ContextVar[tuple[Sequence[Source], Iterator[Path]] | None] = ContextVar("watched", default=None)


@contextmanager
def keeping_blocks(arrays: Sequence[Source], folder: Path) -> Iterator[None]:
    """Within the block, a pass that does nothing but write to `arrays` leaves out what an earlier try has finished.

    All else is done again. So the work must give the same values each time, and write each voxel in one pass only.
    """
    token = _watched.set((arrays, (folder / str(number) for number in itertools.count())))
    try:
        yield
    finally:
        _watched.reset(token)


@contextmanager
def journal_of_pass(outputs: Sequence[Source]) -> Iterator[Journal | None]:
    """The ids of the finished blocks of the next pass, if its blocks are to be kept."""
    watched = _watched.get()
    if watched and outputs and all(any(map(each.shares_storage, watched[0])) for each in outputs):
        with closing(Journal(str(next(watched[1])))) as journal:
            yield journal
    else:
        yield None
