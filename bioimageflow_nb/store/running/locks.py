"""A lock between processes, also on a file system that has no locks of its own."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from filelock import BaseFileLock

# Without the file system's help, a lock outlives a process that is killed. So nobody waits for it for ever.
_SOFT_SECONDS = 60


def acquire(stem: str, *, wait: bool) -> "BaseFileLock":
    """
    Raises:
        TimeoutError: If another process holds the lock.
    """
    from filelock import FileLock, SoftFileLock, Timeout

    lock: BaseFileLock = FileLock(f"{stem}.lock", thread_local=False)
    try:
        lock.acquire(blocking=wait)
    except Timeout:
        raise
    except (OSError, NotImplementedError):
        lock = SoftFileLock(f"{stem}.soft.lock", thread_local=False)
        lock.acquire(_SOFT_SECONDS, blocking=wait)
    return lock
