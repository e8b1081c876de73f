"""What the nodes of one run, or of one plan, share."""

import contextlib
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from bioimageflow_nb.engine.nodes.urls import fingerprints_of
from bioimageflow_nb.engine.results import Result
from bioimageflow_nb.graph.parameters import map_paths
from bioimageflow_nb.store import Asset, Fingerprints, RowCache, RowResult, Storage
from bioimageflow_nb.store.assets import stored_name
from bioimageflow_nb.store.files import unique_name
from bioimageflow_nb.store.running.rows_at_work import RowsAtWork

if TYPE_CHECKING:
    from bioimageflow_nb.engine.temporary.files import TemporaryFiles

_NOTHING_TO_DO = contextlib.nullcontext()
# The folder of an output that was a scratch file. We have named it, and after another key for each parameter.
_SCRATCH = re.compile(r"^(rows/[^/]+-[0-9a-f]{6}|batch/\d+-\d+)/")


@dataclass
class Ahead:
    """What a chain has done for a node, ahead of the node's own turn. Rows are by key, failures by key and label.

    Attributes:
        is_quick: Its rows take too little time to be passed on one by one.
    """

    rows: dict[str, RowResult] = field(default_factory=dict)
    failures: dict[tuple[str, str], Exception] = field(default_factory=dict)
    has_started: bool = False
    is_quick: bool = False


class RunState:
    """
    Attributes:
        results: Of the nodes that are done, by name.
        assets: The files that nodes have made, by path.
        temporary: None in a plan, and in a run that has no temporary node.
        lease: Names the run's lease on the store, and its attempts.
    """

    def __init__(self, storage: Storage, recipes: Iterable[str], *, by_content: bool) -> None:
        """`recipes` has the id of each node's."""
        self.storage = storage
        self.results: dict[str, Result] = {}
        self.assets: dict[str, Asset] = {}
        self.ahead: defaultdict[str, Ahead] = defaultdict(Ahead)
        self.temporary: TemporaryFiles | None = None
        self.fingerprints = Fingerprints(storage.memo, fingerprints_of)
        self.lease = unique_name()
        self.rows_at_work = RowsAtWork(storage.leases, self.lease)
        self.by_content = by_content
        shared = (recipe for recipe, nodes in Counter(recipes).items() if nodes > 1)
        self._row_caches = {recipe: storage.rows(recipe, is_shared=True) for recipe in shared}

    def row_cache(self, recipe: str) -> RowCache:
        """Nodes of one recipe share it, so that it is read once and each finds the others' rows."""
        return self._row_caches.get(recipe) or self.storage.rows(recipe)

    def add(self, name: str, result: Result) -> None:
        self.add_assets(result.assets)
        self.results[name] = result
        self.ahead.pop(name, None)

    def add_assets(self, assets: Iterable[Asset]) -> None:
        self.assets.update({asset.path: asset for asset in assets if asset.digest})

    def at_hand(self, paths: Iterable[str]) -> contextlib.AbstractContextManager[None]:
        """Surrounds whatever may open these files, of which some may be temporary."""
        return self.temporary.at_hand(paths) if self.temporary else _NOTHING_TO_DO

    def readable(self, stored: str) -> str:
        """The path for a stored one, with its file made again if need be."""
        with self.at_hand([path := self.storage.codec.expand(stored)]):
            return path

    def outside_files(self, paths: Iterable[str]) -> dict[str, str]:
        """The fingerprint of each of these paths that no node has made."""
        if not self.by_content:
            return {}
        return self.fingerprints.of_all([path for path in paths if path not in self.assets])

    def token(self, path: str) -> object:
        """What stands for a file in a row's key. It counts by name and content, wherever it lies. See `Places`."""
        if asset := self.assets.get(path):
            return _SCRATCH.sub("", stored_name(path)), asset.digest
        if not self.by_content:
            return path
        return "outside", os.path.basename(path) if os.path.isabs(path) else path, self.fingerprints.of(path)


def paths_in(value: Any) -> list[str]:
    """In the order of lists and dicts, so that it is the same wherever the files lie."""
    if type(value) in (list, tuple, dict):
        return [path for item in (value.values() if type(value) is dict else value) for path in paths_in(item)]
    found: list[PurePath | str] = []
    map_paths(value, found.append)
    return sorted(map(str, found))
