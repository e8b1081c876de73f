"""Take up a large output where an earlier try of its row has left it."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from bioimageflow_nb.blocks.finished import keeping_blocks
from bioimageflow_nb.blocks.operation import current_run
from bioimageflow_nb.execution import current_monitor
from bioimageflow_nb.sources import Source, open_source


@contextmanager
def begun_or_new(path: Path, create: Callable[[Path], Source]) -> Iterator[Source]:
    """The array to fill, which lies at `path` once the block has ended without an error."""
    if run := current_run.get():  # Tasks keep journals of their own.
        yield run.create_once(path, create)
    elif (monitor := current_monitor()) and monitor.checkpoint:
        folder = monitor.checkpoint() / path.name
        draft, journals = folder / "array.ome.zarr", folder / "done"
        if draft.exists() and journals.exists():
            target = open_source(draft, mode="r+")
        else:  # It was never begun, or was moved to its place just before a kill.
            if folder.exists():
                shutil.rmtree(folder)
            target = create(draft)
        with keeping_blocks(target, journals):
            yield target
        draft.replace(path)
    else:
        yield create(path)
