"""One result store, and where its parts lie."""

import json
import os
import shutil

from bioimageflow_nb.store.bookmarks import Bookmark
from bioimageflow_nb.store.checkpoints import Checkpoint
from bioimageflow_nb.store.files import FORMAT_VERSION, STORE_MARKER, create_json, is_store, read_bytes
from bioimageflow_nb.store.fingerprints import DigestMemo
from bioimageflow_nb.store.leases import Leases
from bioimageflow_nb.store.links import OutputViewCapability, probe
from bioimageflow_nb.store.records import Records
from bioimageflow_nb.store.rows import RowCache
from bioimageflow_nb.store.values import Codec
from bioimageflow_nb.store.views import Views

ATTEMPT_NOTE = "attempt.json"


class Storage:
    """The result store in the folder `root`. Opening one writes nothing."""

    def __init__(self, root: str | os.PathLike[str]) -> None:
        self.root = os.path.abspath(os.path.expanduser(root))
        self.cache = os.path.join(self.root, "cache", f"v{FORMAT_VERSION}")
        self.codec = Codec(self.root)
        self.memo = DigestMemo(os.path.join(self.cache, "fingerprints"))
        self.records = Records(os.path.join(self.cache, "results"), self.codec, self.memo)
        self.views = Views(self.root)
        self.leases = Leases(os.path.join(self.cache, "leases"))

    def create(self) -> None:
        marker = os.path.join(self.root, STORE_MARKER)
        if os.path.exists(self.root) and not os.path.isdir(self.root):
            raise NotADirectoryError(f"storage_path {self.root} is a file. Give a folder, or a name that is free.")
        if not is_store(self.root):
            create_json(marker, {})
        elif (version := json.loads(read_bytes(marker))["version"]) > FORMAT_VERSION:
            raise ValueError(f"The store {self.root} has format {version}, from a newer bioimageflow-nb. Upgrade it.")

    def probe_output_view_mode(self, mode: str) -> OutputViewCapability:
        """Try a mode of `OutputView` on a scratch file in the store's folder."""
        return probe(self.root, mode)

    def rows(self, recipe: str) -> RowCache:
        return RowCache(self._rows_folder(recipe), self.codec, self.memo)

    def checkpoint(self, recipe: str, row_key: str) -> Checkpoint:
        return Checkpoint(self._rows_folder(recipe), row_key)

    def bookmark(self, recipe: str, rows: str) -> Bookmark:
        return Bookmark(os.path.join(self._rows_folder(recipe), f"tasks-{rows}.json"), self.codec)

    def forget_rows(self, recipe: str) -> None:
        if os.path.isdir(folder := self._rows_folder(recipe)):
            shutil.rmtree(folder)

    def new_attempt(self, key: str, lease: str) -> str:
        """A folder for a node's execution under a lease. It is made when something is first written to it."""
        return os.path.join(self.records.folder_of(key), "attempts", lease, "staging")

    def _rows_folder(self, recipe: str) -> str:
        return os.path.join(self.cache, "rows", recipe)
