"""Free what no run needs. Only what the store has a note of having written is removed."""

import contextlib
import os
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bioimageflow_nb.core.disk.busy_files import once_free, remove_file, remove_folder
from bioimageflow_nb.store.assets import TEMPORARY
from bioimageflow_nb.store.files import DISK_FULL, UNIQUE, is_store, leaves_under, names_in, read_json, unique_name
from bioimageflow_nb.store.journal import Journal, size_of
from bioimageflow_nb.store.outputs.exports import exports_under
from bioimageflow_nb.store.outputs.links import POINTER
from bioimageflow_nb.store.outputs.views import Selection
from bioimageflow_nb.store.rows import READS
from bioimageflow_nb.store.running import offers
from bioimageflow_nb.store.running.leases import LIFETIME
from bioimageflow_nb.store.storage import Storage
from bioimageflow_nb.store.upkeep.inventory import DIGEST, Inventory, folders_in
from bioimageflow_nb.store.upkeep.retention import Needs, Retention

_OF_A_KEY = re.compile(
    rf"current\.json(\.{UNIQUE}\.tmp)?|conflicts/{DIGEST}\.json"
    rf"|records/(?P<record>{DIGEST}|({DIGEST}\.)?{UNIQUE}\.tmp)/(manifest\.json|dataframe\.parquet)"
)
_OF_A_CHECKPOINT = re.compile(rf"[0-9a-f]{{16,32}}((\.soft)?\.lock|\.{UNIQUE})?")
_OF_A_RUN = re.compile(rf"run\.json(\.{UNIQUE}\.tmp)?|nodes/[^/]+/(result\.json|record{re.escape(POINTER)})")


@dataclass(frozen=True)
class Cleanup:
    """What `Workflow.clean` has freed or, in a dry run, would free.

    Attributes:
        paths: The files and folders that go.
        bytes: Their size, and that of the rows that are dropped from the row cache.
        running: The workflows that were at work in the store, and whose results were therefore spared.
    """

    dry_run: bool
    paths: tuple[Path, ...] = field(repr=False)
    bytes: int
    files: int
    rows: int
    runs: int
    running: tuple[str, ...]

    def __repr__(self) -> str:
        verb, spared = "Would free" if self.dry_run else "Freed", ", ".join(map(repr, self.running))
        text = f"{verb} {self.bytes / 1e6:,.1f} MB (files: {self.files:,}, rows: {self.rows:,}, runs: {self.runs:,})."
        return f"{text} Spared what is in use by {spared}." if spared else text


class Garbage:
    """What a store could do without.

    Attributes:
        paths: In an order such that a clean-up that is cut short leaves nothing pointing at what is gone.
    """

    def __init__(self, inventory: Inventory, needs: Needs) -> None:
        self._inventory = inventory
        self._storage = inventory.storage
        self._kept = Retention(inventory, needs)
        self._runs = [run["run_id"] for run in inventory.runs if run["run_id"] not in self._kept.runs]
        self._rows: dict[str, list[Any]] = {}
        self.row_bytes: dict[str, int] = {}
        for recipe, entries in inventory.rows.items():
            if len(kept := [entry for entry in entries if self._kept.keeps_row(recipe, entry[0])]) < len(entries):
                self._rows[recipe] = kept
                self.row_bytes[recipe] = size_of(entries) - size_of(kept)
        self._in_use = {lease["name"] for lease in self._kept.live} | set(self._leases_of_pending_tasks())
        self._holders = {str(parent) for path in self._kept.files for parent in Path(path).parents}
        trash = folders_in(self._storage.cache, f"trash-{UNIQUE}").values()
        self.paths = [*self._views(), *self._records(), *self._checkpoints(), *self._attempts(), *self._parts(), *trash]

    def summary(self, *, dry_run: bool) -> Cleanup:
        sizes = [size for path in self.paths for size in sizes_under(path)]
        return Cleanup(
            dry_run=dry_run,
            paths=tuple(map(Path, self.paths)),
            bytes=sum(sizes) + sum(self.row_bytes.values()),
            files=len(sizes),
            rows=sum(_rows_in(self._inventory.rows[recipe]) - _rows_in(kept) for recipe, kept in self._rows.items()),
            runs=len(self._runs),
            running=tuple(lease["workflow"] for lease in self._kept.live),
        )

    def remove(self) -> list[str]:
        """Folders are only moved aside, so that the runs that wait need not wait for a large one. Returns them."""
        trash = []
        for path in self.paths:
            with contextlib.suppress(FileNotFoundError):
                if os.path.isdir(path) and not os.path.islink(path):
                    once_free(os.rename, path, aside := self._storage.new_trash())
                    trash.append(aside)
                else:
                    remove_file(path)
        self._shorten_journals()
        self._remove_empty_folders()
        return trash

    def _shorten_journals(self) -> None:
        """This needs room on the disk. A row that stays for lack of it is not served once its files are gone."""
        for recipe, kept in self._rows.items():
            with _unless_the_disk_is_full():
                Journal(self._inventory.recipes[recipe]).replace(kept)
        if not self._kept.live:
            with _unless_the_disk_is_full():
                self._storage.memo.prune()

    def _remove_empty_folders(self) -> None:
        for folder in self._idle_folders():
            for each, _, _ in os.walk(folder, topdown=False) if not os.path.islink(folder) else ():
                if not self._is_kept(each):
                    with contextlib.suppress(OSError):
                        os.rmdir(each)

    def _idle_folders(self) -> Iterator[str]:
        """Those in which no run in progress may be about to write."""
        kept, root = self._kept, self._storage.root
        yield from self._ended_attempts()
        for key, folder in self._inventory.keys.items():
            if not kept.is_within_reach(key) and self._in_use.isdisjoint(names_in(os.path.join(folder, "attempts"))):
                yield folder
        yield from () if kept.live or self._in_use else [self._storage.attempts]
        yield from (folder for recipe, folder in self._inventory.recipes.items() if recipe not in kept.whole_recipes)
        yield from () if kept.live else [self._storage.parts.folder]
        yield from (os.path.join(root, part, "runs", run) for run in self._runs for part in ("views", "outputs"))

    def _views(self) -> Iterator[str]:
        views = os.path.join(self._storage.root, "views")
        for run in self._runs:
            for export in exports_under(self._storage, "runs", run):
                yield from export.own_files()
            folder = os.path.join(views, "runs", run)
            yield from (os.path.join(folder, name) for name in leaves_under(folder) if _OF_A_RUN.fullmatch(name))
        if self._storage.views.latest_success() in self._runs and not self._kept.live:
            yield os.path.join(views, "runs", f"latest-success{POINTER}")
        for name in names_in(os.path.join(views, "latest")):
            path = os.path.join(views, "latest", name)
            latest = Selection.read_from(read_json(path)) if name.endswith(POINTER) else None
            if latest and latest[1:] not in self._kept.records and not latest.key.startswith(self._kept.live_prefixes):
                yield path

    def _records(self) -> Iterator[str]:
        for key, folder in self._inventory.keys.items():
            if self._kept.is_within_reach(key):
                continue
            kept = {record for record in self._inventory.manifests[key] if (key, record) in self._kept.records}
            for name in sorted(leaves_under(folder, skip="attempts")):
                match = _OF_A_KEY.fullmatch(name)
                if match and (match["record"] not in kept if match["record"] else not kept):
                    yield os.path.join(folder, name)

    def _parts(self) -> Iterator[str]:
        """A run in progress may take up any part that has the content it needs, so none goes meanwhile."""
        if not self._kept.live:
            yield from (path for name, path in self._inventory.parts.items() if name not in self._kept.parts)

    def _checkpoints(self) -> Iterator[str]:
        for recipe, folder in self._inventory.recipes.items():
            unfinished = os.path.join(folder, "unfinished")
            if recipe not in self._kept.whole_recipes and not os.path.islink(unfinished):
                yield from _pending_tasks_in(folder)
                names = (name for name in names_in(unfinished) if _OF_A_CHECKPOINT.fullmatch(name))
                yield from (os.path.join(unfinished, name) for name in names)

    def _attempts(self) -> Iterator[str]:
        listed = [manifest["assets"] for _, manifest in self._inventory.records()]
        listed += [entry[2] for entries in self._inventory.rows.values() for entry in entries]
        written = {self._storage.codec.expand(asset[0]) for assets in listed for asset in assets if asset[1]}
        for attempt in self._ended_attempts():
            offered = offers.offered_in(attempt)
            for staging in (os.path.join(attempt, name) for name in ("staging", TEMPORARY)):
                written.update(os.path.normpath(os.path.join(staging, "assets", name)) for name in offered)
                written.update([os.path.join(staging, "work"), os.path.join(attempt, "tasks")])
            yield from self._unused_in(attempt, written)
            yield from offers.notes_in(attempt)

    def _ended_attempts(self) -> list[str]:
        return [path for path in self._inventory.attempts if _lease_of(path) not in self._in_use]

    def _leases_of_pending_tasks(self) -> Iterator[str]:
        """Such tasks may have outlived their kernel, and the next run will take up their attempts."""
        for recipe in self._kept.whole_recipes & self._inventory.recipes.keys():
            for note in filter(None, map(read_json, _pending_tasks_in(self._inventory.recipes[recipe]))):
                yield _lease_of(os.path.dirname(note["attempt"]))

    def _unused_in(self, folder: str, written: set[str]) -> Iterator[str]:
        for path in (os.path.join(folder, name) for name in names_in(folder)):
            spellings = {path, os.path.join(os.path.realpath(folder), os.path.basename(path))}
            if not spellings.isdisjoint(self._kept.files):
                continue
            if path in written and spellings.isdisjoint(self._holders):
                yield path
            elif os.path.isdir(path) and not os.path.islink(path):
                yield from self._unused_in(path, written)

    def _is_kept(self, path: str) -> bool:
        return any(str(each) in self._kept.files for each in (path, *Path(path).parents))


def clean(storage: Storage, needs: Needs, *, dry_run: bool) -> Cleanup:
    if not is_store(storage.root):
        return Cleanup(dry_run, (), 0, 0, 0, 0, ())
    storage.check_format()
    if dry_run:
        return Garbage(Inventory(storage), needs).summary(dry_run=True)
    start = time.monotonic()
    with storage.leases.held("clean", unique_name()):
        if len(storage.leases.live("clean")) > 1:
            raise RuntimeError(f"Another clean-up of {storage.root} is at work. Try again when it has ended.")
        garbage = Garbage(Inventory(storage), needs)
        summary = garbage.summary(dry_run=False)
        if time.monotonic() - start > LIFETIME["clean"] / 2:
            raise TimeoutError(f"Reading {storage.root} took so long that runs elsewhere may not wait. Try again.")
        trash = garbage.remove()
        storage.leases.remove_dead()
    for folder in trash:
        remove_folder(folder)
    return summary


@contextlib.contextmanager
def _unless_the_disk_is_full() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in DISK_FULL:
            raise


def _lease_of(attempt: str) -> str:
    return os.path.basename(attempt).rpartition("-")[2]


def _rows_in(entries: list[Any]) -> int:
    return sum(not entry[0].startswith(READS) for entry in entries)


def _pending_tasks_in(folder: str) -> list[str]:
    return [os.path.join(folder, name) for name in names_in(folder) if re.fullmatch(r"tasks-[0-9a-f]+\.json", name)]


def sizes_under(path: str) -> Iterator[int]:
    """The size of each file and link. One that another process removes meanwhile is left out."""
    is_folder = os.path.isdir(path) and not os.path.islink(path)
    for each in (os.path.join(path, name) for name in leaves_under(path)) if is_folder else [path]:
        with contextlib.suppress(FileNotFoundError):
            yield os.lstat(each).st_size
