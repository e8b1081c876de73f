"""Send the operations of a longer piece of work to a backend, without each call having to name it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bioimageflow_nb.blocks.distributed.call import Call
from bioimageflow_nb.blocks.distributed.run_folder import RunFolder
from bioimageflow_nb.blocks.operation import current_run
from bioimageflow_nb.blocks.options import RunOptions
from bioimageflow_nb.core.disk.busy_files import remove_folder


@contextmanager
def spreading(folder: Path, backend: RunOptions) -> Iterator[None]:
    """Within the block, operations on stored arrays run with the options `backend`, as the stages of one run.

    Doing the same work again in the same folder attaches to its tasks, and repeats none of its finished blocks.
    """
    folder.mkdir(parents=True, exist_ok=True)
    run = RunFolder(folder, None, has_work=True)
    run.backend = backend
    token = current_run.set(run)
    try:
        yield
    finally:
        current_run.reset(token)
    remove_folder(folder)


def is_reachable(function: Callable[..., Any], args: tuple[Any, ...], options: dict[str, Any]) -> bool:
    """Whether tasks could open every array of this call."""
    try:
        Call.of(function, args, options)
    except ValueError:
        return False
    return True
