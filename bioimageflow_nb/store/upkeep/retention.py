"""Decide which runs, records, rows and files of a store are still wanted."""

import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from bioimageflow_nb.store.files import read_json
from bioimageflow_nb.store.outputs.exports import exports_under
from bioimageflow_nb.store.outputs.views import Selection
from bioimageflow_nb.store.parts.listings import parts_listed
from bioimageflow_nb.store.records import key_prefix
from bioimageflow_nb.store.rows import part_of
from bioimageflow_nb.store.upkeep.inventory import Inventory, parts_in


@dataclass(frozen=True, kw_only=True)
class Needs:
    """What the workflow that cleans wants to keep.

    Attributes:
        records: Of its nodes that are cached.
        unfinished: The recipes of the others, any of whose rows may yet be asked for.
    """

    workflow: str
    nodes: Collection[str]
    records: list[Selection]
    unfinished: list[str]
    keep_runs: int
    keep_others: bool


class Retention:
    """
    Attributes:
        files: The paths that a record or a row that stays refers to. They may lie in the attempts of any key.
        parts: The names of the parts that they refer to.
        whole_recipes: Those that keep every row and checkpoint.
        live: The leases of the runs in progress.
    """

    def __init__(self, inventory: Inventory, needs: Needs) -> None:
        self._inventory = inventory
        self._storage = storage = inventory.storage
        self.live = storage.leases.live("run")
        self.live_recipes = {recipe for lease in self.live for recipe in lease["recipes"].values()}
        self.live_prefixes = tuple({key_prefix(node) for lease in self.live for node in lease["recipes"]})
        self.runs: set[str] = {lease["run_id"] for lease in self.live}
        self.records: set[tuple[str, str]] = set()
        self.files: set[str] = set()
        self.parts: set[str | None] = set()
        self.whole_recipes = {*needs.unfinished, *self.live_recipes}
        self._row_keys: dict[str, set[str]] = {}

        exported = (each.selection for each in exports_under(storage, "latest"))
        wanted = [*needs.records, *self._choose_runs(needs), *filter(None, exported)]
        self._keep_with_inputs([(each.key, each.record_id) for each in wanted])
        for key in filter(self.is_within_reach, inventory.keys):
            for record in inventory.manifests[key]:
                self._keep(key, record)
        self._keep_files_of_rows()

    def keeps_row(self, recipe: str, key: str) -> bool:
        return recipe in self.whole_recipes or key in self._row_keys.get(recipe, ())

    def is_within_reach(self, key: str) -> bool:
        """Whether a run in progress may read or write a key. A key stands for one node and one recipe."""
        if not key.startswith(self.live_prefixes):
            return False
        recipes = {each["provenance"]["recipe"] for each in self._inventory.manifests[key].values() if each}
        return not recipes or not recipes.isdisjoint(self.live_recipes)

    def _choose_runs(self, needs: Needs) -> Iterator[Selection]:
        """Beside the last few, a run stays if it is the last to have finished, or tried, a node on its data."""
        finished: set[tuple[object, str]] = set()
        tried: set[tuple[object, str]] = set()
        own_runs, views = 0, self._storage.views
        for run in self._inventory.runs:
            results, recipes = views.results_of(run["run_id"], only_complete=True), run.get("recipes", {})
            is_own = run["workflow"] == needs.workflow
            stays = own_runs < needs.keep_runs if is_own else needs.keep_others
            if is_own:
                own_runs += 1
                data = tuple(run.get("data", ())) if needs.keep_others else None
                done = {(data, each.node) for each in results if needs.keep_others or each.node in needs.nodes}
                begun = {(data, node) for node in recipes if needs.keep_others or node in needs.nodes}
                stays = stays or not (done <= finished and begun <= tried)
                finished |= done
                tried |= begun
            if stays or run["run_id"] in self.runs:
                self.runs.add(run["run_id"])
                self.whole_recipes.update(recipes[node] for node in recipes.keys() - {each.node for each in results})
                yield from views.results_of(run["run_id"])

    def _keep_with_inputs(self, pending: list[tuple[str, str]]) -> None:
        while pending:
            key, record = pending.pop()
            if (key, record) in self.records or record not in self._inventory.manifests.get(key, ()):
                continue
            made_from = self._keep(key, record)
            pending += [(each[0], each[1]) for each in made_from.get("upstream", {}).values()]
            if current := read_json(os.path.join(self._inventory.keys[key], "current.json")):
                pending.append((key, str(current.get("record_id"))))
                self.parts.update(parts_listed(current))

    def _keep(self, key: str, record: str) -> dict[str, Any]:
        self.records.add((key, record))
        manifest = self._inventory.manifests[key][record]
        if not manifest:
            return {}
        made_from = manifest["provenance"]
        self.files.update(self._storage.codec.expand(asset[0]) for asset in manifest["assets"])
        self.files.update(made_from["files"])
        self.parts.update(parts_in(manifest))
        if "row_keys" in made_from:
            self._row_keys.setdefault(made_from["recipe"], set()).update(made_from["row_keys"].split())
        else:
            self.whole_recipes.add(made_from["recipe"])
        return made_from

    def _keep_files_of_rows(self) -> None:
        expand = self._storage.codec.expand
        for recipe, entries in self._inventory.rows.items():
            for entry in entries:
                if self.keeps_row(recipe, entry[0]):
                    self._row_keys.setdefault(recipe, set()).update(entry[3:])  # What it has read.
                    self.parts.add(part_of(entry))
                    self.files.update(path for text in _texts(entry[1:]) if (path := expand(text)) != text)
        self.files.update([os.path.realpath(path) for path in self.files])


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
