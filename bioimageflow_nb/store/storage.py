"""One result store, and where its parts lie."""

import contextlib
import os

from bioimageflow_nb.core.text.urls import is_url, redacted
from bioimageflow_nb.store.codec import Codec
from bioimageflow_nb.store.files import (
    FORMAT_VERSION,
    STORE_MARKER,
    create_json,
    is_store,
    read_json,
    remove_folder,
    replace_json,
    unique_name,
)
from bioimageflow_nb.store.fingerprints import DigestMemo
from bioimageflow_nb.store.outputs.links import OutputViewCapability, probe
from bioimageflow_nb.store.outputs.views import Views
from bioimageflow_nb.store.parts.folder import Parts
from bioimageflow_nb.store.records import Records
from bioimageflow_nb.store.rows import RowCache
from bioimageflow_nb.store.running.checkpoints import Checkpoint
from bioimageflow_nb.store.running.leases import Leases
from bioimageflow_nb.store.running.pending_tasks import PendingTasks

ATTEMPT_NOTE = "attempt.json"


class Storage:
    """The result store in the folder `root`. Opening one writes nothing.

    `probe_output_view_mode` is for users. The rest is the engine's, and may change.
    """

    def __init__(self, root: str | os.PathLike[str]) -> None:
        if is_url(root):
            raise ValueError(
                f"storage_path is {redacted(os.fspath(root))}, but a store must be a folder on a disk: it needs files "
                "that can be appended to and renamed. Keep it on one, and save the results that you want elsewhere."
            )
        self.root = os.path.abspath(os.path.expanduser(root))
        self.cache = os.path.join(self.root, "cache", "v1")  # Paths that users hold lead here, in every format.
        self.codec = Codec(self.root)
        self.memo = DigestMemo(os.path.join(self.cache, "fingerprints"))
        self.parts = Parts(os.path.join(self.cache, "parts"), self.memo)
        self.records = Records(os.path.join(self.cache, "results"), self.codec, self.memo, self.parts)
        self.views = Views(self.root)
        self.leases = Leases(os.path.join(self.cache, "leases"))

    def check_format(self) -> None:
        """Refuse a store from a newer version of this library."""
        read_json(os.path.join(self.root, STORE_MARKER))

    def create(self) -> None:
        if os.path.exists(self.root) and not os.path.isdir(self.root):
            raise NotADirectoryError(f"storage_path {self.root} is a file. Give a folder, or a name that is free.")
        marker = os.path.join(self.root, STORE_MARKER)
        if not is_store(self.root):
            create_json(marker, {})
        if (read_json(marker) or {}).get("version") != FORMAT_VERSION:
            replace_json(marker, {})  # From now on, an earlier release refuses the store rather than misread it.

    def probe_output_view_mode(self, mode: str) -> OutputViewCapability:
        """Try a mode of `OutputView` on a scratch file in the store's folder."""
        return probe(self.root, mode)

    def rows(self, recipe: str, *, is_shared: bool = False) -> RowCache:
        return RowCache(self._rows_folder(recipe), self.codec, self.memo, self.parts, is_shared=is_shared)

    def checkpoint(self, recipe: str, key: str) -> Checkpoint:
        return Checkpoint(self._rows_folder(recipe), key)

    def bookmark(self, recipe: str, rows: str) -> PendingTasks:
        return PendingTasks(os.path.join(self._rows_folder(recipe), f"tasks-{rows}.json"), self.codec)

    def forget_rows(self, recipe: str) -> None:
        """All go at once, so that an interrupt leaves no half of a checkpoint."""
        with contextlib.suppress(FileNotFoundError):
            os.rename(self._rows_folder(recipe), trash := self.new_trash())
            remove_folder(trash)

    def new_trash(self) -> str:
        """A free path for a folder that is to be deleted. What is left there goes with the next clean-up."""
        return os.path.join(self.cache, f"trash-{unique_name()}")

    def new_attempt(self, key: str, lease: str) -> str:
        """A folder for a node's execution under a lease. It is made when something is first written to it."""
        return os.path.join(self.records.folder_of(key), "attempts", lease, "staging")

    def _rows_folder(self, recipe: str) -> str:
        return os.path.join(self.cache, "rows", recipe)
