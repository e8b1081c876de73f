"""One result store, and where its parts lie."""

import contextlib
import os

from bioimageflow_nb.core.disk import lengths
from bioimageflow_nb.core.disk.busy_files import once_free, remove_file, remove_folder
from bioimageflow_nb.core.text.urls import is_url, redacted
from bioimageflow_nb.store.codec import Codec
from bioimageflow_nb.store.files import (
    FORMAT_VERSION,
    STORE_MARKER,
    create_json,
    is_store,
    read_json,
    replace_json,
    unique_name,
    write_bytes,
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
NODE_MARK = 8  # An attempt's name starts with so much of its key, which tells its node.
_DEEPEST = 135  # The characters that the store's own files add to its path.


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
        self.attempts = os.path.join(self.cache, "attempts")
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
        if len(self.root) + _DEEPEST > lengths.LONGEST_PATH:
            self._require_long_paths()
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
        return Checkpoint(self._rows_folder(recipe), key[:16])

    def pending_tasks(self, recipe: str, rows: str) -> PendingTasks:
        return PendingTasks(os.path.join(self._rows_folder(recipe), f"tasks-{rows}.json"), self.codec)

    def forget_rows(self, recipe: str) -> None:
        """All go at once, so that an interrupt leaves no half of a checkpoint."""
        with contextlib.suppress(FileNotFoundError):
            once_free(os.rename, self._rows_folder(recipe), trash := self.new_trash())
            remove_folder(trash)

    def new_trash(self) -> str:
        """A free path for a folder that is to be deleted. What is left there goes with the next clean-up."""
        return os.path.join(self.cache, f"trash-{unique_name()}")

    def new_attempt(self, key: str, lease: str) -> str:
        """A folder for a node's execution under a lease. It is made when something is first written to it."""
        return os.path.join(self.attempts, f"{key[:NODE_MARK]}{key[-6:]}-{lease}", "staging")

    def _require_long_paths(self) -> None:
        os.makedirs(self.root, exist_ok=True)
        try:
            write_bytes(probe := os.path.join(self.root, unique_name().ljust(_DEEPEST, "_")), b"")
        except FileNotFoundError:
            raise ValueError(
                f"storage_path {self.root} has {len(self.root)} characters. Windows allows a path only "
                f"{lengths.LONGEST_PATH}, and the store needs {_DEEPEST} of them. Choose a folder with a shorter path, "
                "or have long paths enabled in Windows."
            ) from None
        remove_file(probe)

    def _rows_folder(self, recipe: str) -> str:
        return os.path.join(self.cache, "rows", recipe)
