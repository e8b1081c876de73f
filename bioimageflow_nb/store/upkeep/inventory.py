"""What a store holds, read once. Links are not followed, and a name that the store does not give is passed over."""

import os
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from bioimageflow_nb.store.assets import ATTEMPT
from bioimageflow_nb.store.files import UNIQUE, names_in
from bioimageflow_nb.store.journal import Journal
from bioimageflow_nb.store.outputs.views import Selection
from bioimageflow_nb.store.parts.folder import NAME
from bioimageflow_nb.store.parts.listings import parts_listed, read_unfolded
from bioimageflow_nb.store.storage import Storage
from bioimageflow_nb.store.table import parts_of

DIGEST = "[0-9a-f]{32}"


class Inventory:
    def __init__(self, storage: Storage) -> None:
        self.storage = storage

    @cached_property
    def keys(self) -> dict[str, str]:
        """The folder of each result key."""
        shards = folders_in(os.path.join(self.storage.cache, "results"), "[0-9a-f]{2}")
        return {key: folder for shard in shards.values() for key, folder in folders_in(shard, "[0-9a-f]{44}").items()}

    @cached_property
    def attempts(self) -> list[str]:
        """The folder of each. Its name ends in that of its run's lease."""
        places = [self.storage.attempts, *(os.path.join(folder, "attempts") for folder in self.keys.values())]
        return [path for place in places for path in folders_in(place, ATTEMPT).values()]

    @cached_property
    def manifests(self) -> dict[str, dict[str, dict[str, Any]]]:
        """By key and record. One that cannot be read is empty."""
        return {
            key: {
                record: read_unfolded(os.path.join(path, "manifest.json"), self.storage.parts) or {}
                for record, path in folders_in(os.path.join(folder, "records"), DIGEST).items()
            }
            for key, folder in self.keys.items()
        }

    @cached_property
    def recipes(self) -> dict[str, str]:
        """The folder of each recipe's rows."""
        return folders_in(os.path.join(self.storage.cache, "rows"), DIGEST)

    @cached_property
    def rows(self) -> dict[str, list[Any]]:
        """The entries of each recipe: a row's key, its values and its files."""
        return {recipe: Journal(folder).read() for recipe, folder in self.recipes.items()}

    @cached_property
    def parts(self) -> dict[str, str]:
        """The path of each part, and of each draft of one."""
        folder = self.storage.parts.folder
        is_ours = re.compile(rf"{NAME.pattern}(\.{UNIQUE}\.tmp)?").fullmatch
        names = [] if os.path.islink(folder) else filter(is_ours, names_in(folder))
        return {name: os.path.join(folder, name) for name in names}

    @cached_property
    def runs(self) -> list[dict[str, Any]]:
        return self.storage.views.runs()

    def records(self) -> Iterator[tuple[Selection, dict[str, Any]]]:
        for key, manifests in self.manifests.items():
            yield from ((Selection(each["node_name"], key, name), each) for name, each in manifests.items() if each)


def parts_in(manifest: dict[str, Any]) -> list[str]:
    """The names of those that a record refers to."""
    return [*parts_listed(manifest), *(part.name for part in parts_of(manifest["dataframe"]))]


def folders_in(folder: str, pattern: str) -> dict[str, str]:
    names = [] if os.path.islink(folder) else names_in(folder)
    paths = {name: os.path.join(folder, name) for name in names if re.fullmatch(pattern, name)}
    return {name: path for name, path in paths.items() if os.path.isdir(path) and not os.path.islink(path)}
