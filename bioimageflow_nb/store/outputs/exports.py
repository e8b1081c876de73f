"""Folders under `outputs/` that show the files of one record each. What a person has put there is never lost."""

import contextlib
import filecmp
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bioimageflow_nb.core.disk.busy_files import once_free, remove_folder
from bioimageflow_nb.core.text.names import distinct_file_name, folded
from bioimageflow_nb.store.assets import is_temporary
from bioimageflow_nb.store.files import (
    UNIQUE,
    digest_of,
    files_under,
    leaves_under,
    names_in,
    read_json,
    replace_json,
    unique_name,
)
from bioimageflow_nb.store.outputs.links import POINTER, Mode, OutputView, place
from bioimageflow_nb.store.outputs.user_files import copy_access
from bioimageflow_nb.store.outputs.views import Selection
from bioimageflow_nb.store.records import Record
from bioimageflow_nb.store.running import locks

if TYPE_CHECKING:
    from bioimageflow_nb.store.storage import Storage

LISTING = ".bioimageflow-export.json"
_ASSETS = os.path.join("", "staging", "assets", "")


class Export:
    """One such folder. Its listing names the record, and the source, size and time of each file that was put there."""

    def __init__(self, storage: "Storage", folder: str) -> None:
        self._storage = storage
        self.folder = folder
        self.listing: dict[str, Any] = read_json(os.path.join(folder, LISTING)) or {"files": {}}

    @property
    def selection(self) -> Selection | None:
        return Selection.read_from(self.listing)

    def source_of(self, name: str) -> str:
        return self._storage.codec.expand(self.listing["files"][name][0])

    def is_untouched(self, name: str) -> bool:
        """Whether a file is there, and is the one that was put there."""
        path = os.path.join(self.folder, name)
        if name not in self.listing["files"] or not os.path.lexists(path):
            return False
        if self.listing["mode"] == "symlink" or os.path.islink(path):
            return self.listing["mode"] == "symlink" and os.path.islink(path)
        size, changed = self.listing["files"][name][1:]
        if _state(path) == [size, changed] or name.endswith(POINTER):
            return True
        # Copying a store changes the times.
        return os.path.isfile(source := self.source_of(name)) and filecmp.cmp(path, source, shallow=False)

    def own_files(self) -> list[str]:
        return [os.path.join(self.folder, name) for name in leaves_under(self.folder) if self._is_own(name)]

    def show(self, node: str, record: Record, mode: Mode, prefix: str) -> list[Path]:
        """Build the folder beside itself, then swap it in. Returns the path of each output."""
        self._finish_interrupted()
        suffix = POINTER if mode == "pointer" else ""
        outputs = {prefix + name + suffix: path for name, path in _names(record).items()}
        sources = dict(_members(outputs)) if mode in ("copy", "hardlink") else outputs
        head = {"node_name": node, "result_key": record.key, "record_id": record.id, "mode": mode}
        is_current = head.items() <= self.listing.items() and all(map(self.is_untouched, sources))
        if not is_current and (sources or self.selection):
            parent, name = os.path.split(self.folder)
            draft = os.path.join(parent, f".{name}.{unique_name()}.tmp")
            try:
                files = {name: self._put(mode, source, name, draft) for name, source in sources.items()}
                replace_json(os.path.join(draft, LISTING), {**head, "files": files})
                self._install(draft)
            finally:
                remove_folder(draft)
        return [Path(self.folder, name) for name in outputs]

    def _finish_interrupted(self) -> None:
        parent, name = os.path.split(self.folder)
        for each in names_in(parent):
            if re.fullmatch(rf"\.{re.escape(name)}\.{UNIQUE}\.old", each):
                self._take_over(os.path.join(parent, each))
            elif re.fullmatch(rf"\.{re.escape(name)}\.{UNIQUE}(\.spent)?\.tmp", each):
                remove_folder(os.path.join(parent, each))

    def _is_own(self, name: str) -> bool:
        return name == LISTING or self.is_untouched(name)

    def _put(self, mode: Mode, source: str, name: str, draft: str) -> list[Any]:
        path, final = os.path.join(draft, name), os.path.join(self.folder, name)
        if mode == "copy" == self.listing.get("mode") and self.is_untouched(name) and self.source_of(name) == source:
            with contextlib.suppress(OSError):  # So that one more image costs one more copy.
                place("hardlink", final, path, final)
        if not os.path.exists(path):
            place(mode, os.path.realpath(source), path, os.path.join(os.path.realpath(self.folder), name))
            if mode == "copy" == self.listing.get("mode"):
                copy_access(final, path)
        return [self._storage.codec.shorten(source), *_state(path)]

    def _install(self, draft: str) -> None:
        if not os.path.lexists(self.folder):
            return once_free(os.rename, draft, self.folder)
        if os.path.islink(self.folder) or not os.path.isdir(self.folder):
            raise FileExistsError(f"{self.folder} is in the way of an output folder. Move it elsewhere.")
        copy_access(self.folder, draft)
        former = draft.removesuffix(".tmp") + ".old"
        once_free(os.rename, self.folder, former)
        try:
            once_free(os.rename, draft, self.folder)
        except BaseException:
            once_free(os.rename, former, self.folder)
            raise
        return self._take_over(former)

    def _take_over(self, former: str) -> None:
        """Move a person's files here from the folder that this one replaces, and remove the rest of that."""
        replaced = Export(self._storage, former)
        for name in [name for name in leaves_under(former) if not replaced._is_own(name)]:
            path = self._free_place(name)
            os.makedirs(os.path.dirname(path), exist_ok=True)
            once_free(os.rename, os.path.join(former, name), path)
        # Under its old name, half of it without the listing would look like a person's files.
        once_free(os.rename, former, spent := os.path.splitext(former)[0] + ".spent.tmp")
        remove_folder(spent)

    def _free_place(self, name: str) -> str:
        """A place that is not taken, and that does not lead through a link into the cache."""
        path = Path(self.folder, name)
        parents = (Path(self.folder, parent) for parent in Path(name).parents)
        if os.path.lexists(path) or any(parent.is_symlink() or parent.is_file() for parent in parents):
            return os.path.join(self.folder, f"edited-{unique_name()[:6]}", name)
        return str(path)


def export(storage: "Storage", view: OutputView, latest: list[Selection], run_id: str | None) -> list[Path]:
    """Show these records under `outputs/latest`, and those of a run under `outputs/runs`, as the scope asks."""
    storage.check_format()
    places: list[tuple[Selection, tuple[str, ...], str]]
    places = [(each, ("latest", _folder_of(each.node)), "") for each in latest if view.scope != "runs"]
    for each in storage.views.results_of(run_id) if run_id and view.scope != "latest" else ():
        places.append((each, ("runs", str(run_id), "nodes", _folder_of(each.node), "outputs"), "assets/"))
    paths: list[Path] = []
    lock = locks.acquire(os.path.join(storage.cache, "exports"), wait=True)
    try:
        for selection, parts, prefix in places:
            folder = Export(storage, os.path.join(storage.root, "outputs", *parts))
            paths += folder.show(selection.node, storage.records.load(*selection), view.mode, prefix)
    finally:
        lock.release()
    return paths


def exports_under(storage: "Storage", *parts: str) -> Iterator[Export]:
    top = os.path.join(storage.root, "outputs", *parts)
    for folder, _, names in os.walk(top) if not os.path.islink(top) else ():
        if LISTING in names:
            yield Export(storage, folder)


def _folder_of(node: str) -> str:
    return os.path.join(*map(distinct_file_name, node.split("/")))


def _names(record: Record) -> dict[str, str]:
    """Each stored file by its name within `assets/`. Names from different attempts may clash, and then get a folder."""
    paths = {asset.path for asset in record.assets if asset.digest}
    names: dict[str, str] = {}
    taken: set[str] = {LISTING}
    for path in (asset.path for asset in record.assets if asset.digest and not is_temporary(asset.path)):
        head, _, name = path.rpartition(_ASSETS)
        inside = Path(name)
        if any(os.path.join(head + _ASSETS, parent) in paths for parent in inside.parents):
            continue
        name = inside.as_posix()
        folders = [folded(parent.as_posix()) for parent in inside.parents]
        if not taken.isdisjoint([folded(name), f"{folded(name)}/", *folders]):
            name = f"{digest_of(os.path.basename(head))[:8]}/{name}"
        taken.update([folded(name), *(f"{folder}/" for folder in folders)])
        names[name] = path
    return names


def _members(outputs: dict[str, str]) -> Iterator[tuple[str, str]]:
    for name, path in outputs.items():
        if os.path.isdir(path):
            yield from ((f"{name}/{each}", os.path.join(path, each)) for each, _ in files_under(path))
        else:
            yield name, path


def _state(path: str) -> list[int]:
    status = os.lstat(path)
    return [status.st_size, status.st_mtime_ns]
