"""How much of a store each node takes."""

import os
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING

from bioimageflow_nb.store.files import leaves_under
from bioimageflow_nb.store.records import key_prefix
from bioimageflow_nb.store.rows import part_of
from bioimageflow_nb.store.storage import NODE_MARK, Storage
from bioimageflow_nb.store.upkeep.cleaning import Garbage, sizes_under
from bioimageflow_nb.store.upkeep.inventory import Inventory, parts_in
from bioimageflow_nb.store.upkeep.retention import Needs

if TYPE_CHECKING:
    import pandas as pd

_OUTPUTS, _REST = "(outputs)", "(bookkeeping)"


def usage(storage: Storage, needs: Needs) -> "pd.DataFrame":
    import pandas as pd

    inventory = Inventory(storage)
    owners = _owners(inventory)
    totals: defaultdict[str, list[int]] = defaultdict(lambda: [0, 0, 0], {node: [0, 0, 0] for node in needs.nodes})

    def totals_of(path: str) -> list[int]:
        return totals[next((owners[each] for each in (path, *map(str, Path(path).parents)) if each in owners), _REST)]

    seen: set[int] = set()
    for top in (os.path.join(storage.root, part) for part in ("cache", "views", "outputs/latest", "outputs/runs")):
        for path in (os.path.join(top, name) for name in leaves_under(top)):
            try:
                status = os.lstat(path)
            except FileNotFoundError:
                continue
            row = totals_of(path)
            row[0] += 1
            row[1] += 0 if status.st_ino in seen else status.st_size
            seen.update([status.st_ino] if status.st_nlink > 1 else [])
    garbage = Garbage(inventory, needs)
    for path in garbage.paths:
        totals_of(path)[2] += sum(sizes_under(path))
    for recipe, size in garbage.row_bytes.items():
        totals[owners.get(inventory.recipes[recipe], _REST)][2] += size
    table = pd.DataFrame(list(totals.values()), list(totals), ["files", "bytes", "freeable_bytes"], dtype="int64")
    return table.rename_axis("node")


def _owners(inventory: Inventory) -> dict[str, str]:
    """The node of each folder and part. Shared rows count for the last node to use them, and parts for the first."""
    pairs = [(each.node, manifest["provenance"]["recipe"]) for each, manifest in inventory.records()]
    pairs += [pair for run in reversed(inventory.runs) for pair in run.get("recipes", {}).items()]
    by_mark = {key_prefix(node)[:NODE_MARK]: node for node, _ in pairs}
    attempts = [path for path in inventory.attempts if os.path.dirname(path) == inventory.storage.attempts]
    of_recipe = {recipe: node for node, recipe in pairs}
    newest_first = sorted(inventory.records(), key=lambda each: each[1]["provenance"].get("created", ""), reverse=True)
    of_part: dict[str | None, str] = {name: each.node for each, manifest in newest_first for name in parts_in(manifest)}
    for recipe in inventory.rows.keys() & of_recipe.keys():
        of_part |= dict.fromkeys(map(part_of, inventory.rows[recipe]), of_recipe[recipe])
    return {
        **{path: of_part.get(name, _REST) for name, path in inventory.parts.items()},
        os.path.join(inventory.storage.root, "outputs"): _OUTPUTS,
        **{
            path: by_mark.get(os.path.basename(path)[:NODE_MARK], _REST)
            for path in (*inventory.keys.values(), *attempts)
        },
        **{inventory.recipes[recipe]: node for node, recipe in pairs if recipe in inventory.recipes},
    }
