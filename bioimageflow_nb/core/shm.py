"""Arrays in shared memory. A tool makes and reads segments; the engine alone removes them."""

from __future__ import annotations

import atexit
import contextlib
import os
import shutil
import sys
import weakref
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from bioimageflow_nb.core.types import SharedArray

if TYPE_CHECKING:
    from multiprocessing.shared_memory import SharedMemory

    from numpy.typing import ArrayLike, NDArray

__all__ = ["create_shared_output", "open_shared_array"]

_FOLDER = "/dev/shm"
_LONGEST_NAME = 30
# Is told each segment's name before it is made, so that even a crash leaves none unaccounted for.
_watcher: ContextVar[Callable[[str], None] | None] = ContextVar("segment_watcher", default=None)
# In a worker the kernel answers for every segment.
_kernel_is_owner: list[Callable[[str], None]] = []
_unclaimed: set[str] = set()
# Windows frees a segment with its last handle, so there its owner keeps it open.
_kept_open: dict[str, object] = {}


@contextlib.contextmanager
def create_shared_output(data: ArrayLike, name: str | None = None) -> Iterator[SharedArray]:
    """Copy an array to a new segment, and yield the reference to return as an output. It outlives the block."""
    import numpy as np

    array = np.asarray(data)
    if array.dtype.kind not in "biufc":
        raise TypeError(f"Only an array of numbers can be shared; got {array.dtype}.")
    reference = SharedArray(name or f"bif_{os.urandom(8).hex()}", array.shape, str(array.dtype))
    if sys.platform == "darwin" and len(reference.name.encode()) > _LONGEST_NAME:
        raise ValueError(f"macOS allows a segment's name {_LONGEST_NAME} letters; got '{name}'. Leave the name out.")
    if name is not None and _exists(name):
        raise FileExistsError(f"The shared memory segment '{name}' exists. Leave the name out to get a unique one.")
    # Filling a segment that does not fit would kill the process, with no exception.
    if os.path.isdir(_FOLDER) and array.nbytes > (free := shutil.disk_usage(_FOLDER).free):
        raise MemoryError(f"{_FOLDER} has {free:,} bytes free, too few for {array.nbytes:,}. Write a file instead.")
    (_watcher.get() or next(iter(_kernel_is_owner), unlink_at_exit))(reference.name)
    view = _view(_attach(reference.name, max(1, array.nbytes)), reference)
    view[...] = array
    if os.name == "nt":
        _kept_open[reference.name] = view
    del view
    yield reference


@contextlib.contextmanager
def open_shared_array(ref: SharedArray) -> Iterator[NDArray[Any]]:
    """Yield the array in a segment, without a copy."""
    try:
        segment = _attach(ref.name)
    except FileNotFoundError:
        raise FileNotFoundError(
            f"The shared array '{ref.name}' is gone, as it is once its workflow has closed. Compute its node again."
        ) from None
    yield _view(segment, ref)


@contextlib.contextmanager
def watching_segments(watcher: Callable[[str], None]) -> Iterator[None]:
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


def leave_segments_to(kernel: Callable[[str], None]) -> None:
    _kernel_is_owner[:] = [kernel]


def unlink_at_exit(name: str) -> None:
    _unclaimed.add(name)


def adopt_segment(name: str) -> None:
    """Have a worker's segment removed even if this process is killed."""
    _tell_tracker("register", name)


def take_over(name: str) -> None:
    """Keep a worker's finished segment open on Windows, so that the worker can `let_go` of it."""
    if os.name == "nt":
        with contextlib.suppress(FileNotFoundError):
            _kept_open[name] = _attach(name)


def let_go() -> None:
    _kept_open.clear()


def unlink_segment(name: str) -> None:
    """Remove a segment if it exists. Arrays that are open on it stay valid."""
    _unclaimed.discard(name)
    _kept_open.pop(name, None)
    try:
        with contextlib.closing(_attach(name)) as segment:
            segment.unlink()
    except FileNotFoundError:
        # It may have been adopted and never made. The tracker objects to forgetting what it does not know.
        _tell_tracker("register", name)
        _tell_tracker("unregister", name)


def _tell_tracker(verb: str, name: str) -> None:
    """Python's resource tracker is a process that outlives this one, and removes the segments that it was told of."""
    from multiprocessing import resource_tracker

    if os.name == "posix":
        getattr(resource_tracker, verb)(f"/{name}", "shared_memory")


def _exists(name: str) -> bool:
    try:
        _attach(name).close()
    except FileNotFoundError:
        return False
    return True


def _attach(name: str, new_size: int = 0) -> SharedMemory:
    from multiprocessing.shared_memory import SharedMemory

    segment = SharedMemory(name, create=new_size > 0, size=new_size)
    if _kernel_is_owner:
        _tell_tracker("unregister", name)
    return segment


def _view(segment: SharedMemory, reference: SharedArray) -> NDArray[Any]:
    """The segment closes with its last view: closing it sooner would crash a tool that has kept one."""
    import numpy as np

    array: NDArray[Any] = np.ndarray(reference.shape, reference.dtype, segment.buf)
    weakref.finalize(array, segment.close)
    return array


@atexit.register
def _unlink_unclaimed() -> None:
    for name in tuple(_unclaimed):
        unlink_segment(name)
