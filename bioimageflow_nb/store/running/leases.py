"""Files by which runs and a clean-up tell each other that they are at work.

Each writes its own lease first and reads the others' second, so of two that start together at least one sees the other.
A run then waits for the clean-up, and a clean-up spares what the run may use.
"""

import contextlib
import logging
import os
import platform
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO, Literal

from bioimageflow_nb.core.disk.busy_files import once_free
from bioimageflow_nb.store.files import DISK_FULL, json_bytes, names_in, read_json, write_bytes

if sys.platform != "win32":
    import fcntl

type Kind = Literal["run", "clean"]

# A lock may not reach from one machine to another, so there a lease is believed for this many seconds.
LIFETIME: dict[Kind, int] = {"run": 30 * 86_400, "clean": 3_600}
AT_WORK = ".rows"
_POLL_SECONDS = 0.05
# A clean-up must work on a full disk, where its lease is an empty file with this ending.
_EMPTY = ".empty.clean"


class Leases:
    def __init__(self, folder: str) -> None:
        self.folder = folder

    @contextlib.contextmanager
    def held(self, kind: Kind, name: str, **content: Any) -> Iterator[None]:
        paths = [path := os.path.join(self.folder, f"{name}.{kind}")]
        os.makedirs(self.folder, exist_ok=True)
        try:
            with open(path, "wb", buffering=0) as file:
                pid = None if _lock(file, shared=False) else os.getpid()
                holder = {"machine": platform.node(), "pid": pid, "birth": pid and _birth_of(pid)}
                # Through a second handle: NFS shows a file's content to others only once it is closed.
                try:
                    write_bytes(path, json_bytes({"name": name, **holder, **content}))
                except OSError as error:
                    if kind == "run" or error.errno not in DISK_FULL:
                        raise
                    paths.append(os.path.join(self.folder, name + _EMPTY))
                    write_bytes(paths[-1], b"")
                yield
        finally:
            for path in filter(os.path.exists, paths):
                with contextlib.suppress(FileNotFoundError):
                    once_free(os.unlink, path)

    def live(self, kind: Kind) -> list[dict[str, Any]]:
        return [lease for _, lease, is_live in self._read(kind) if is_live]

    def remove_dead(self) -> None:
        for kind in LIFETIME:
            for path in (path for path, _, is_live in self._read(kind) if not is_live):
                for each in path, os.path.splitext(path)[0] + AT_WORK:
                    with contextlib.suppress(FileNotFoundError):
                        once_free(os.unlink, each)

    def wait_for_cleaning(self, is_cancelled: Callable[[], bool] = bool) -> None:
        if self.live("clean"):
            logging.getLogger("bioimageflow").warning("Waiting for the clean-up that is noted in %s.", self.folder)
            while self.live("clean") and not is_cancelled():
                time.sleep(_POLL_SECONDS)

    def _read(self, kind: Kind) -> Iterator[tuple[str, dict[str, Any], bool]]:
        for name in names_in(self.folder):
            if not name.endswith(f".{kind}"):
                continue
            path = os.path.join(self.folder, name)
            lease: dict[str, Any] | None = {"machine": None} if name.endswith(_EMPTY) else read_json(path)
            if lease is None:
                continue  # Its holder has ended, or has yet to read the other leases.
            try:
                is_live = _is_live(path, lease, kind)
            except FileNotFoundError:
                continue
            yield path, lease, is_live


def _is_live(path: str, lease: dict[str, Any], kind: Kind) -> bool:
    """A lease names its process only where it could not be locked."""
    if lease["machine"] == platform.node():
        if lease["pid"] is None:
            with open(path, "rb", buffering=0) as file:
                return not _lock(file, shared=True)
        if (birth := _birth_of(lease["pid"])) is None or (birth and birth != (lease.get("birth") or birth)):
            return False
    return time.time() - os.stat(path).st_mtime < LIFETIME[kind]


def _birth_of(pid: int) -> float | None:
    """None if there is no such process. Windows soon gives its number to another, and dates each one exactly."""
    import psutil

    if not psutil.pid_exists(pid):
        return None
    with contextlib.suppress(psutil.Error):
        return psutil.Process(pid).create_time() if sys.platform == "win32" else 0
    return 0


def _lock(file: BinaryIO, *, shared: bool) -> bool:
    """False if another holds the file, or if there are no locks here. The lock ends with the process."""
    if sys.platform != "win32":
        with contextlib.suppress(OSError):
            fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
            return True
    return False
