"""Write a file outside the store, where it lies among a person's own."""

import contextlib
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

from bioimageflow_nb.core.disk.busy_files import once_free
from bioimageflow_nb.core.text.urls import is_url, redacted
from bioimageflow_nb.store.files import unique_name


def local_path(path: str | os.PathLike[str]) -> Path:
    """As a path, a URL would name a folder `s3:` on this disk."""
    if is_url(path):
        raise ValueError(f"{redacted(os.fspath(path))} is a URL. Give a path on a disk or a mounted drive.")
    return Path(path).expanduser()


@contextlib.contextmanager
def replacing(path: Path, kind: str, is_ours: Callable[[Path], bool]) -> Iterator[Path]:
    """Yield a draft to write, which then takes the file's place. A link, and who may read the file, stay as they are.

    Args:
        kind: What is written, as in "a report".
        is_ours: Whether a file is an earlier one of this kind. No other is replaced.
    """
    target = path.resolve()
    if target.exists():
        if not target.is_file() or (target.stat().st_size and not is_ours(target)):
            raise FileExistsError(f"{path} holds something other than {kind}. Choose another name, or delete it.")
        if not (os.access(target, os.W_OK) and target.stat().st_mode & 0o222):
            raise PermissionError(f"{path} is read-only, so it is not replaced. Choose another name.")
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{unique_name()}.tmp")
    try:
        draft.touch()
        copy_access(target, draft)
        yield draft
        once_free(os.replace, draft, target)
    except OSError as error:
        error.add_note(f"{path} was not written. If it is open in another program, close it there.")
        raise
    finally:
        draft.unlink(missing_ok=True)


def copy_access(source: str | Path, target: str | Path) -> None:
    """Give `target` the group and the permissions of `source`, if that exists and the drive has such things."""
    with contextlib.suppress(OSError, AttributeError):
        os.chown(target, -1, os.stat(source).st_gid)
    with contextlib.suppress(OSError):
        shutil.copymode(source, target)
