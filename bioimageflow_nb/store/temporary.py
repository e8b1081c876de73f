"""Remove the files of a temporary node, and put them back."""

import contextlib
import os
import shutil

from bioimageflow_nb.core.disk.busy_files import once_free, remove_file, remove_folder
from bioimageflow_nb.store.assets import Asset
from bioimageflow_nb.store.files import names_in
from bioimageflow_nb.store.fingerprints import CONTENT_LIMIT
from bioimageflow_nb.store.storage import Storage

_TRIES = 3


def can_be_compared(asset: Asset) -> bool:
    return asset.size <= CONTENT_LIMIT


def is_same(old: Asset, new: Asset) -> bool:
    """What is too large to read goes by its size. Only a tool that is declared `repeatable` loses such a file."""
    return old.size == new.size and (old.digest == new.digest or not can_be_compared(old))


def is_used_elsewhere(storage: Storage, recipe: str, own_lease: str) -> bool:
    """Whether another run in progress has a node of this recipe."""
    if all(name.startswith(own_lease) for name in names_in(storage.leases.folder)):
        return False
    return any(each["name"] != own_lease and recipe in each["recipes"].values() for each in storage.leases.live("run"))


def remove(path: str, storage: Storage) -> None:
    """A folder goes all at once, since half of one would read as an image with empty parts."""
    with contextlib.suppress(OSError):  # It is gone already, or the store is read-only.
        if os.path.isdir(path) and not os.path.islink(path):
            once_free(os.rename, path, trash := storage.new_trash())
            remove_folder(trash)
        else:
            remove_file(path)


def put_back(asset: Asset, made: str, *, is_own: bool, storage: Storage) -> None:
    """Move an equal file to the asset's path, or copy it there unless it `is_own`."""
    if os.path.lexists(asset.path):
        return remove(made, storage) if is_own else None
    if not is_own:
        os.makedirs(trash := storage.new_trash())
        (shutil.copytree if asset.is_folder else shutil.copy)(made, copy := os.path.join(trash, "copy"))
        put_back(asset, copy, is_own=True, storage=storage)
        return remove_folder(trash)
    if isinstance(asset.stamp, int) and not os.path.islink(made) and os.stat(made).st_nlink == 1:
        os.utime(made, ns=(asset.stamp, asset.stamp))  # So that it need not be read to be found sound.
    for tries_left in reversed(range(_TRIES)):
        try:
            os.makedirs(os.path.dirname(asset.path), exist_ok=True)  # A clean-up removes empty folders, even now.
            return once_free(os.rename, made, asset.path)
        except OSError as error:
            if os.path.lexists(asset.path):
                return remove(made, storage)  # Another run was quicker.
            if not (tries_left and isinstance(error, FileNotFoundError)):
                raise
    return None
