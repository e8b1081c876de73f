"""List the images of a folder."""

import fnmatch
import os
import re
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from itertools import compress, takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import unquote

from bioimageflow_nb.core import Arguments, Connectable, GUIMeta, IOModel, PathPicker
from bioimageflow_nb.core.text.addresses import WEB, Url, inside, name_of
from bioimageflow_nb.core.text.names import split_format
from bioimageflow_nb.core.text.urls import ALIAS, is_url
from bioimageflow_nb.graph.schema import Schema, column_schema, declared_columns
from bioimageflow_nb.store.files import is_store
from bioimageflow_nb.tools.tables.base import Parameters, QuickTableTool, as_label, listed
from bioimageflow_nb.tools.tables.wells import composed
from bioimageflow_nb.tools.tables.zarr_plates import fields_of_plate, is_plate, may_be_store

if TYPE_CHECKING:
    import pandas as pd

    from bioimageflow_nb.sources.files import Scene

_HIDDEN = (".", "~$")
_CLUTTER = {"thumbs.db", "desktop.ini", "__macosx", "__pycache__"}
_ARRAY_SUFFIXES = (".zarr", ".n5")
_ARRAY_MARKERS = ("zarr.json", ".zarray", ".zgroup")
_OTHER_SPELLING = {".tif": ".tiff", ".tiff": ".tif", ".jpg": ".jpeg", ".jpeg": ".jpg"}
_OME_TIFF = (".ome.tif", ".ome.tiff", ".ome.btf")
_MOST_OPENED = 8  # OME-TIFFs of one folder.
_COLUMNS = ("path", "filename", "stem")
_PLATE_COLUMNS = ("plate", "well", "field", "acquisition")
_SCENE_COLUMNS = {"scene": "int", "scene_name": "str"}

type _Rows = dict[str, dict[str, Any]]


class Files(QuickTableTool):
    """One row for each file of a folder, in natural order, labelled by its path within the folder.

    Hidden files are left out, and a zarr or N5 folder is one item. `stem` is the name without its format's ending.
    An OME-Zarr plate, given as `path` or in `files`, has one row for each field, with its `plate`, `well`, `field`
    and `acquisition`. With `scenes`, a file of several images has a row for each, with its `scene` and `scene_name`.

    In `pattern`, brackets stand for themselves. A warning says where `*.tif` misses files that end in `.tiff`.
    """

    accepts_upstream = False
    volatile = True

    class Inputs(IOModel):
        path: Annotated[
            Path | None,
            GUIMeta(
                "Folder", "A folder or one image, here or at a URL.", Connectable.NEVER, path_picker=PathPicker.BOTH
            ),
        ] = None
        files: Annotated[list[Path] | None, GUIMeta("Files", "In place of a folder.", Connectable.NEVER)] = None
        pattern: Annotated[str, GUIMeta("Pattern", "Such as *.tif, in any letter case.", Connectable.NEVER)] = "*"
        recursive: Annotated[bool, GUIMeta("Subfolders", "Look in subfolders too.", Connectable.NEVER)] = False
        scenes: Annotated[
            bool, GUIMeta("Scenes", "Open each file, and give a row for each scene or position.", Connectable.NEVER)
        ] = False

    class Outputs(IOModel):
        path: Path
        filename: str
        stem: str

    @classmethod
    def resolve_outputs(cls, inputs: Parameters = None) -> Schema | None:
        given = (inputs or {}).get("files") or [(inputs or {}).get("path")]
        paths = [str(path) for path in given if isinstance(path, Path | Url)] if isinstance(given, list) else []
        try:
            with _asking_once(paths):
                added = _added_columns(paths, bool((inputs or {}).get("scenes")))
        except OSError:  # The run will say what is wrong.
            return None
        return declared_columns(cls) | {name: column_schema(kind) for name, kind in added.items()}

    def transform(self, df: "pd.DataFrame", arguments: Arguments) -> "pd.DataFrame":
        with _asking_once([arguments.path, *(arguments.files or ())]):
            return self._table(arguments)

    def _table(self, arguments: Arguments) -> "pd.DataFrame":
        import pandas as pd

        if (arguments.path is None) == (arguments.files is None):
            raise ValueError("Files needs either path= (a folder) or files= (a list), and not both.")
        given = [arguments.path] if arguments.files is None else arguments.files
        if arguments.files is None and not _is_item(str(arguments.path)):
            found = self._scan(str(arguments.path), arguments.pattern, arguments.recursive)
            rows = {name: _row(path) for name, path in found.items()}
        else:
            rows = dict(_given_rows(given))
        added = _added_columns(list(map(str, given)), arguments.scenes)
        rows = _by_scene(rows) if "scene" in added else _without_repeats(rows)
        table = pd.DataFrame(list(rows.values()), [as_label(name) for name in rows], [*_COLUMNS, *added], dtype="str")
        return table.astype({"scene": "int64"}) if "scene" in added else table

    def _scan(self, folder: str, pattern: str, recursive: bool) -> dict[str, str]:
        from natsort import natsorted, ns

        depth = None if recursive or "**" in pattern else pattern.count("/")
        if is_url(folder):
            found = _walk_bucket(folder, depth, is_top=True)
        elif os.path.isdir(folder):
            found = list(_walk(folder, "", depth, set()))
        else:
            raise MissingPathError(f"There is no folder {folder}. Check the path; the working folder is {os.getcwd()}.")
        # Sorted as text first, so that names that are naturally equal (a01, A1) have one order too.
        names = natsorted(sorted(name for name in found if _matches(name, pattern)), alg=ns.IGNORECASE)
        if not names:
            suffixes = Counter(os.path.splitext(name)[1] or "(no suffix)" for name in found)
            there = ", ".join(f"{suffix} ({count})" for suffix, count in suffixes.most_common()) or "no files"
            advice = "" if recursive else " To look in subfolders, pass recursive=True."
            self.warn(f"No file in {folder} matches {pattern!r}. It holds {there}.{advice}")
        paths = {name: inside(folder, name) for name in names}
        self._warn_of_other_endings(found, paths, pattern)
        stores = [name for name in paths if name.lower().endswith(".zarr")]
        if plates := list(compress(stores, _each(is_plate, [paths[name] for name in stores]))):
            self.warn(
                f"{listed(plates)}: a whole plate is one row here. For its fields, give it as path= or in files=."
            )
        return paths

    def _warn_of_other_endings(self, found: list[str], matched: Container[str], pattern: str) -> None:
        stem, ending = os.path.splitext(pattern.casefold())
        other = _OTHER_SPELLING.get(ending)
        if matched and other:
            missed = sorted(name for name in found if name.casefold().endswith(other) and _matches(name, stem + other))
            if missed:
                self.warn(f"{pattern!r} leaves out the files that end in {other} ({len(missed)}): {listed(missed)}.")


class MissingPathError(FileNotFoundError, ValueError):
    """Either kind of handler catches it."""


def _asking_once(paths: list[Any]) -> AbstractContextManager[None]:
    if not any(is_url(path) for path in paths if isinstance(path, str)):
        return nullcontext()
    from bioimageflow_nb.sources.formats.folders import asking_once

    return asking_once()


def _each[T](function: Callable[[str], T], paths: list[str]) -> list[T]:
    """Side by side, where that means waiting for a server."""
    if not any(map(is_url, paths)):
        return list(map(function, paths))
    from bioimageflow_nb.sources.remote.server import side_by_side

    return side_by_side(function, paths)


def _added_columns(given: list[str], scenes: bool) -> dict[str, str]:
    """An OME-Zarr that is given by name is quick to look into, so its fields or series are always listed."""
    stores = list(compress(given, _each(lambda path: may_be_store(path) and _is_item(path), given)))
    has_scenes = scenes or any(len(found) > 1 for found in _each(_scenes_in, stores))
    return dict.fromkeys(_PLATE_COLUMNS if any(map(is_plate, stores)) else (), "str") | (
        _SCENE_COLUMNS if has_scenes else {}
    )


def _scenes_in(path: str) -> list["Scene"]:
    from bioimageflow_nb.sources.files import Scene
    from bioimageflow_nb.sources.opening import scenes_in
    from bioimageflow_nb.sources.remote.server import ServerError

    try:
        return scenes_in(path)
    except ServerError:
        raise
    except OSError:  # Its row will say what is wrong.
        return [Scene(0, "", path)]


def _each_scene_once(paths: Iterable[str]) -> Iterator[list["Scene"]]:
    """For each file its scenes, without those that are spread over several files and came with an earlier one."""
    seen: set[tuple[int, frozenset[str]]] = set()
    spent: set[str] = set()  # Files with nothing more in them, which need not be opened.
    for path in paths:
        real = os.path.realpath(path)
        scenes = [] if real in spent else [each for each in _scenes_in(path) if (each.number, each.files) not in seen]
        for scene in scenes:
            if others := scene.files - {real}:
                seen.add((scene.number, scene.files))
                spent |= others if scene.is_alone else set()
        yield scenes


def _by_scene(files: _Rows) -> _Rows:
    rows: _Rows = {}
    found = _each_scene_once(file["path"] for file in files.values())
    for (name, file), scenes in zip(files.items(), found, strict=True):
        for scene in scenes:
            row = file | {"path": scene.path, "scene": scene.number, "scene_name": scene.name}
            if scene.path == file["path"]:
                rows[name] = row
            else:
                rows[f"{name}/{scene.number}"] = row | {"stem": f"{file['stem']}_{scene.number}"}
    return rows


def _without_repeats(rows: _Rows) -> _Rows:
    """Each file of a multi-file OME-TIFF opens the whole image, so only the first stands for it."""
    folders: dict[str, list[str]] = {}
    for row in rows.values():
        if row["path"].lower().endswith(_OME_TIFF) and not is_url(row["path"]):
            folders.setdefault(os.path.dirname(row["path"]), []).append(row["path"])
    suspects = [path for files in folders.values() if len(files) > 1 and _has_split_image(files) for path in files]
    repeats = {path for path, scenes in zip(suspects, _each_scene_once(suspects), strict=True) if not scenes}
    return {name: row for name, row in rows.items() if row["path"] not in repeats}


def _has_split_image(files: list[str]) -> bool:
    """A listing must stay quick, so of names that differ only in their numbers just the first is opened."""
    firsts: dict[str, str] = {}
    for path in files:
        firsts.setdefault(re.sub(r"\d+", "0", path), path)
    return any(map(_describes_split_image, list(firsts.values())[:_MOST_OPENED]))


def _describes_split_image(path: str) -> bool:
    from bioimageflow_nb.sources.files import reading
    from bioimageflow_nb.sources.formats.tiff.series import images_in

    try:
        with reading(path), images_in(path) as images:
            return any(len(image.files) > 1 for image in images.values())
    except OSError:  # Its row will say what is wrong.
        return False


def _row(path: str) -> dict[str, Any]:
    try:
        path.encode()
    except UnicodeEncodeError:
        raise ValueError(f"The name {os.fsencode(path)!r} is not UTF-8, so no table can hold it. Rename it.") from None
    name = name_of(path)
    return {"path": path, "filename": name, "stem": split_format(name)[0]}


def _given_rows(files: list[Path]) -> Iterator[tuple[str, dict[str, Any]]]:
    for name, path in _given(files).items():
        if not is_plate(path):
            yield name, _row(path)
            continue
        plate = split_format(name_of(path))[0]
        for inner, *place in fields_of_plate(path):
            stem = f"{plate}_{place[0]}_{inner.rpartition('/')[2]}"
            row = {"path": inside(path, inner), "filename": inner, "stem": stem}
            yield f"{name}/{inner}", row | dict(zip(_PLATE_COLUMNS, [plate, *place], strict=True))


def _given(files: list[Any]) -> dict[str, str]:
    for file in files:
        if not isinstance(file, Url) and not file.exists():  # The row of a URL will say that it is missing.
            raise MissingPathError(f"There is no file {file}. Check the path; the working folder is {os.getcwd()}.")
    paths = list(dict.fromkeys(map(str, files)))
    if len(paths) < len(files):
        raise ValueError(f"files= lists {Counter(files).most_common(1)[0][0]} more than once. List each file once.")
    if any(map(is_url, paths)):
        return _labelled_urls(paths)
    if len({file.anchor for file in files}) != 1:  # Windows' drives have no folder in common.
        return {Path(path).as_posix(): path for path in paths}
    folder = os.path.commonpath([os.path.dirname(path) for path in paths])
    return {Path(path).relative_to(folder).as_posix(): path for path in paths}


def _labelled_urls(paths: list[str]) -> dict[str, str]:
    """Without what they share, and without their aliases unless only those tell them apart."""
    places = [
        re.sub(f"^[a-z0-9]+://({ALIAS}@)?", "", unquote(path) if path.startswith(WEB) else path) for path in paths
    ]
    if len(set(places)) < len(places):
        return {path: path for path in paths}
    levels = zip(*(place.split("/")[:-1] for place in places), strict=False)
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    return {"/".join(place.split("/")[shared:]): path for place, path in zip(places, paths, strict=True)}


def _is_remote_item(url: str) -> bool:
    from bioimageflow_nb.sources.formats.folders import may_be_zarr, read_node
    from bioimageflow_nb.sources.remote import server_of

    if may_be_zarr(url) and read_node(url):
        return True
    try:
        return not server_of(url).entry(url).is_web_page
    except (FileNotFoundError, PermissionError) as error:
        if server_of(url).can_list and not url.lower().endswith(_ARRAY_SUFFIXES):
            return False
        if not os.path.splitext(url)[1]:
            error.add_note("A web server does not list a folder. Name each file by its URL, with files=[...].")
        raise


def _walk_bucket(url: str, depth: int | None, *, is_top: bool = False) -> list[str]:
    """Like `_walk`. A folder that is a zarr gives the name "", which makes it an item."""
    from bioimageflow_nb.sources.remote import server_of

    listing = server_of(url).listing(url, recursive=False)
    if is_top and not listing:
        raise MissingPathError(f"There is no file or folder {url}. Check the URL.")
    if not is_top and any(marker in listing for marker in _ARRAY_MARKERS):
        return [""]
    if depth == -1:
        return []
    names = [name for name in listing if name and not name.startswith(_HIDDEN) and name.lower() not in _CLUTTER]
    folders = [name for name in names if listing[name] is None and not name.lower().endswith(_ARRAY_SUFFIXES)]
    walk = partial(_walk_bucket, depth=None if depth is None else depth - 1)
    beneath = dict(zip(folders, _each(walk, [inside(url, name) for name in folders]), strict=True))
    return [f"{name}/{inner}".rstrip("/") for name in names for inner in beneath.get(name, [""])]


def _is_item(path: str) -> bool:
    if is_url(path):
        return _is_remote_item(path)
    if not os.path.isdir(path):
        return os.path.exists(path)
    return path.lower().endswith(_ARRAY_SUFFIXES) or any(os.path.exists(os.path.join(path, m)) for m in _ARRAY_MARKERS)


def _walk(folder: str, prefix: str, depth: int | None, above: set[str]) -> Iterator[str]:
    """The items of a folder by relative name. A broken link is an item too: its row will say what is wrong."""
    above = above | {os.path.realpath(folder)}
    with os.scandir(folder) as scan:
        entries = [each for each in scan if not each.name.startswith(_HIDDEN) and each.name.lower() not in _CLUTTER]
    for entry in entries:
        if not entry.is_dir() or _is_item(entry.path):
            yield prefix + entry.name
        elif depth != 0 and not is_store(entry.path) and os.path.realpath(entry.path) not in above:
            yield from _walk(entry.path, f"{prefix}{entry.name}/", depth and depth - 1, above)


def _matches(name: str, pattern: str) -> bool:
    """Whether the end of a relative name fits, part by part. Brackets may also stand for themselves.

    >>> _matches("day1/A.TIF", "*.tif"), _matches("day1/a.tif", "day2/*"), _matches("a[1].tif", "a[1]*")
    (True, False, True)
    """
    parts, wanted = (composed(text).casefold().split("/") for text in (name, pattern))
    return any(_fits(parts[start:], wanted) for start in range(len(parts)))


def _fits(parts: list[str], wanted: list[str]) -> bool:
    if not parts or not wanted:
        return not parts and not wanted
    if wanted[0] == "**":
        return _fits(parts, wanted[1:]) or _fits(parts[1:], wanted) or (len(wanted) == 1)
    name, pattern = parts[0], wanted[0]
    fits = fnmatch.fnmatchcase(name, pattern) or fnmatch.fnmatchcase(name, pattern.replace("[", "[[]"))
    return fits and _fits(parts[1:], wanted[1:])
