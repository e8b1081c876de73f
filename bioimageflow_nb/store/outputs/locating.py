"""Find the record that a file belongs to: a stored output, a link or a pointer to one, a copy, or a saved table."""

import os
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from bioimageflow_nb.store.assets import Asset, damage_of
from bioimageflow_nb.store.files import content_digest, is_store
from bioimageflow_nb.store.outputs.exports import LISTING, Export
from bioimageflow_nb.store.outputs.links import followed
from bioimageflow_nb.store.outputs.views import Selection
from bioimageflow_nb.store.storage import Storage
from bioimageflow_nb.store.upkeep.inventory import Inventory

# File servers keep their own time, and some only to two seconds.
_CLOCK_SLACK = 2


class Located(NamedTuple):
    """`asset` is None for a file that stands for a whole table."""

    storage: Storage
    selection: Selection
    asset: str | None


def locate(path: str | os.PathLike[str], storage_path: str | os.PathLike[str] | None) -> Located:
    given = os.path.abspath(os.path.expanduser(path))
    real = os.path.realpath(followed(given), strict=True)
    root = _store_around(real, "cache") or _store_around(real, "outputs") or _store_around(given, "outputs")
    root = root or (storage_path and os.fspath(storage_path)) or _store_around(real, "")
    if root is None or not is_store(root):
        raise ValueError(f"No store holds {given}. For a file outside of its store, pass that as storage_path=.")
    storage = Storage(root)
    storage.check_format()
    for found in _candidates(storage, real):
        return found
    raise ValueError(
        f"No finished result in {storage.root} has the file {given}. It was edited or made by something else, "
        "its run was stopped before its node had ended, or its result was cleaned away."
    )


def _candidates(storage: Storage, real: str) -> Iterator[Located]:
    inventory = Inventory(storage)
    yield from _exported(storage, real)
    # The first to list a file is the one that made it: later records only reuse it or pass it on.
    records = sorted(inventory.records(), key=lambda each: each[1]["provenance"].get("created", ""))
    assets = [
        (selection, Asset(storage.codec.expand(name), *rest))
        for selection, manifest in records
        for name, *rest in manifest["assets"]
    ]
    cache = os.path.realpath(storage.cache)
    spelled = os.path.join(storage.cache, os.path.relpath(real, cache)) if Path(real).is_relative_to(cache) else real
    around = {spelled, *map(str, Path(spelled).parents)}
    for selection, asset in assets:
        if (asset.path in around if asset.digest else os.path.realpath(asset.path) == real) and not damage_of(
            asset, storage.memo
        ):
            yield Located(storage, selection, asset.path)
    yield from _saved_tables(inventory, real)
    if os.path.isfile(real) and spelled == real:
        yield from _copied(storage, real, assets)


def _exported(storage: Storage, real: str) -> Iterator[Located]:
    folder = next((parent for parent in Path(real).parents if (parent / LISTING).exists()), None)
    export = Export(storage, str(folder)) if folder else None
    if export and export.selection:
        name = Path(real).relative_to(export.folder).as_posix()
        members = [each for each in export.listing["files"] if each == name or each.startswith(f"{name}/")]
        if members and all(map(export.is_untouched, members)):
            sources = {source := export.source_of(members[0]), *map(str, Path(source).parents)}
            assets = storage.records.load(*export.selection).assets
            yield from (Located(storage, export.selection, asset.path) for asset in assets if asset.path in sources)


def _saved_tables(inventory: Inventory, real: str) -> Iterator[Located]:
    """A tool that runs every time, and that was given the path, in the run during which the file was written."""
    storage, written = inventory.storage, os.stat(real).st_mtime
    for run in (run for run in inventory.runs if "ended" in run):
        start, end = (datetime.fromisoformat(run[name]).timestamp() for name in ("started", "ended"))
        for each in storage.views.results_of(run["run_id"]) if written - start > -_CLOCK_SLACK else ():
            made_from = storage.records.provenance(each.key, each.record_id) or {}
            if "labels" in made_from and made_from["upstream"] and written - end < _CLOCK_SLACK:
                values = (value for value in made_from["parameters"].values() if isinstance(value, str))
                if any(os.path.isabs(value) and os.path.realpath(value) == real for value in values):
                    yield Located(storage, each, None)


def _copied(storage: Storage, real: str, assets: list[tuple[Selection, Asset]]) -> Iterator[Located]:
    size = os.path.getsize(real)
    alike = [(selection, asset) for selection, asset in assets if asset.size == size and asset.digest]
    digest = content_digest(real) if alike else None
    equal = {asset.path: selection for selection, asset in reversed(alike) if asset.digest == digest}
    if len(equal) > 1:
        raise ValueError(
            f"{real} equals {len(equal)} stored outputs. Ask about one of them: {', '.join(list(equal)[:3])}"
        )
    yield from (Located(storage, selection, path) for path, selection in equal.items())


def _store_around(path: str, part: str) -> str | None:
    return next(
        (str(each) for each in Path(path).parents if Path(path).is_relative_to(each / part) and is_store(each)), None
    )
