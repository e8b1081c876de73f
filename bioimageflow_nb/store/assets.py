"""The files and folders that tools write: made read-only, described, and checked before they are used again."""

import contextlib
import os
import re
import stat
from typing import NamedTuple

from bioimageflow_nb.core.disk.status import status_of
from bioimageflow_nb.store.files import UNIQUE, content_digest, digest_of, files_under, unique_name
from bioimageflow_nb.store.fingerprints import CONTENT_LIMIT, DigestMemo

_WRITE_BITS = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH
TEMPORARY = "temporary"  # The folder that an attempt of a temporary node has in place of `staging`.
# The name of an attempt: the ends of its key, and its run's lease. In format 1 it lay in its key's folder instead.
ATTEMPT = rf"(?:[0-9a-f]{{14}}-)?{UNIQUE}"
_IN_TEMPORARY = re.compile(rf"[/\\]attempts[/\\]{ATTEMPT}[/\\]{TEMPORARY}[/\\]assets[/\\]")
_UP_TO_NAME = re.compile(rf".*[/\\]attempts[/\\]{ATTEMPT}[/\\]\w+[/\\]assets[/\\]", re.DOTALL)


class Asset(NamedTuple):
    """
    Attributes:
        digest: Equal for equal content, and unique where that is too large to read. None for an output outside
            the store, which need only exist.
        stamp: A file's modification time, or a digest of the names and sizes in a folder, and of the times unless
            it is too large to read.
    """

    path: str
    digest: str | None = None
    size: int = 0
    stamp: int | str = 0

    @property
    def is_folder(self) -> bool:
        return isinstance(self.stamp, str)


def seal(path: str) -> Asset:
    """Make a finished output read-only, and describe it."""
    own = os.lstat(path)
    status = os.stat(path) if stat.S_ISLNK(own.st_mode) else own
    if not stat.S_ISDIR(status.st_mode):
        _make_read_only(path, own)
        digest = unique_name() if status.st_size > CONTENT_LIMIT else content_digest(path)
        return Asset(path, digest, status.st_size, status.st_mtime_ns)
    members = list(files_under(path))
    for member in (os.path.join(path, name) for name, _ in members):
        _make_read_only(member, os.lstat(member))
    size = sum(each.st_size for _, each in members)
    if size > CONTENT_LIMIT:
        return Asset(path, unique_name(), size, _layout(members))
    contents = [(name, content_digest(os.path.join(path, name))) for name, _ in members]
    return Asset(path, digest_of(contents), size, _layout_with_times(members))


def _make_read_only(path: str, status: os.stat_result) -> None:
    # A link shares its permissions with a file that may be the user's own.
    if status.st_nlink == 1 and not stat.S_ISLNK(status.st_mode):
        with contextlib.suppress(OSError):  # Memory sticks and some network drives have no permissions.
            os.chmod(path, status.st_mode & ~_WRITE_BITS)


def is_temporary(path: str) -> bool:
    """Whether a path is that of an output that may be deleted, and made again."""
    return TEMPORARY in path and _IN_TEMPORARY.search(path) is not None


def stored_name(path: str) -> str:
    """The name of an output as its template gave it, with any subfolders."""
    found = _UP_TO_NAME.match(path)
    return path[found.end() :].replace(os.sep, "/") if found else os.path.basename(path)


def damage_of(asset: Asset, memo: DigestMemo, *, is_needed: bool = False) -> str | None:
    """What has happened to an output since it was sealed, or None if it is sound.

    A temporary one may be gone, unless it `is_needed`.
    """
    try:
        damage = _damage_of(asset, memo)
    except (FileNotFoundError, NotADirectoryError):
        damage = "is missing"
    is_excused = damage and not is_needed and is_temporary(asset.path)
    return None if is_excused and (damage == "is missing" or not os.path.lexists(asset.path)) else damage


def _damage_of(asset: Asset, memo: DigestMemo) -> str | None:
    status = status_of(asset.path)
    if asset.digest is None:
        return None
    if asset.is_folder:
        is_whole = stat.S_ISDIR(status.st_mode) and _is_folder_whole(asset, memo)
        return None if is_whole else "has lost or changed some of its files"
    if status.st_size != asset.size:
        return f"has {status.st_size} bytes instead of {asset.size}"
    # Copying a store changes the times, so a new time only calls for a look at the content.
    if status.st_mtime_ns != asset.stamp and asset.size <= CONTENT_LIMIT:
        return None if memo.digest(asset.path, status) == asset.digest else "has been edited"
    return None


def _is_folder_whole(asset: Asset, memo: DigestMemo) -> bool:
    members = list(files_under(asset.path))
    if asset.size > CONTENT_LIMIT:
        return _layout(members) == asset.stamp
    if _layout_with_times(members) == asset.stamp:
        return True
    contents = ((name, memo.digest(os.path.join(asset.path, name), status)) for name, status in members)
    return sum(status.st_size for _, status in members) == asset.size and digest_of(list(contents)) == asset.digest


def _layout_with_times(members: list[tuple[str, os.stat_result]]) -> str:
    return digest_of([(name, status.st_size, status.st_mtime_ns) for name, status in members])


def _layout(members: list[tuple[str, os.stat_result]]) -> str:
    return digest_of([(name, status.st_size) for name, status in members])
