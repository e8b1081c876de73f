"""Find the array that a zarr, OME-Zarr or N5 folder (or URL) stands for."""

import itertools
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from bioimageflow_nb.core.text.addresses import inside
from bioimageflow_nb.core.text.urls import is_url
from bioimageflow_nb.sources.chunked import ChunkedSource, TensorStoreSource, ZarrSource
from bioimageflow_nb.sources.files import (
    Location,
    Scene,
    UnreadableError,
    announce,
    choose_array,
    has_backslash,
    no_such_array,
    no_such_scene,
    reading,
)
from bioimageflow_nb.sources.formats import n5, ome_zarr
from bioimageflow_nb.sources.metadata import ImageInfo
from bioimageflow_nb.sources.remote.server import ServerError, server_of

_asked: ContextVar[dict[str, bytes | None]] = ContextVar("asked")


@dataclass(frozen=True)
class FolderNode:
    """An array or a group. `driver` is tensorstore's name for its format, and `description` is its own JSON file."""

    driver: str
    is_array: bool
    attributes: dict[str, Any]
    description: dict[str, Any]


def read_node(path: str) -> FolderNode | None:
    """Read the few small files that say what `path` is. None if it has none of them."""
    if (node := _read_json(path, "zarr.json")) is not None:
        return FolderNode("zarr3", node.get("node_type") == "array", node.get("attributes", {}), node)
    for name in (".zarray", ".zgroup"):
        if (node := _read_json(path, name)) is not None:
            attributes = _read_json(path, ".zattrs") or {}
            return FolderNode("zarr", name == ".zarray", attributes, node)
    if not is_url(path) and (node := _read_json(path, "attributes.json")) is not None:
        return FolderNode("n5", "dimensions" in node, node, node)
    return None


def _read_json(folder: str, name: str) -> dict[str, Any] | None:
    path = f"{folder}/{name}"
    try:
        with reading(path):
            data = _fetched(path) if is_url(path) else Path(path).read_bytes()
            return None if data is None else dict(json.loads(data))
    except FileNotFoundError:
        return None


def _fetched(url: str) -> bytes | None:
    asked = _asked.get({})
    if url not in asked:
        try:
            asked[url] = server_of(url).read(url)
        except (FileNotFoundError, PermissionError):  # Many servers forbid what they do not have.
            asked[url] = None
    return asked[url]


@contextmanager
def asking_once() -> Iterator[None]:
    """Within this, a server is asked for each description just once."""
    token = _asked.set(_asked.get({}))
    try:
        yield
    finally:
        _asked.reset(token)


def may_be_zarr(url: str) -> bool:
    """By its name, which has no ending, or a zarr's, or lies within a zarr."""
    return not os.path.splitext(url)[1] or any(part.endswith(".zarr") for part in url.lower().split("/")[3:])


def _why_no_zarr(url: str) -> Exception:
    try:
        server_of(url).read(f"{url}/zarr.json")
    except PermissionError as error:
        return error
    except FileNotFoundError:
        pass
    return FileNotFoundError(
        f"There is no zarr array or OME-Zarr image at {url}. Give the URL of one, or of a file whose name ends in its "
        "format, such as .tif. For the fields of a plate, use Files. An N5 cannot be read at a URL, so download it."
    )


@asking_once()
def open_folder(location: Location) -> ChunkedSource:
    """Open the array at `location`, the finest level of the image there, or the only array beneath it."""
    path = str(location)
    if not is_url(path):
        path = os.path.realpath(path)
    node = read_node(path)
    if node and node.is_array:
        return _open_array(Location(path, None, location.mode), node)
    if levels := _levels(path, node):
        return _open_finest_level(Location(path, next(iter(levels)), location.mode))
    if not is_url(path) and not os.path.isdir(path):
        raise no_such_array(location, list(_find_arrays(location.path)))
    if len(series := list_series(path)) > 1:
        raise no_such_scene(Location(path), [scene.path[len(path) + 1 :] for scene in series])
    if is_url(path):
        if not series:
            raise _why_no_zarr(path)
        return open_folder(Location(series[0].path))
    names = list(_find_arrays(path))
    if not names and node is None:
        raise ValueError(f"{path} is a folder, but no zarr or N5. To read an image in it, give that file's path.")
    return open_folder(Location(path, choose_array(Location(path), names), location.mode))


def ome_attributes(path: str) -> dict[str, Any]:
    node = read_node(path)
    return node.attributes.get("ome", node.attributes) if node else {}


def list_series(path: str) -> list[Scene]:
    """The images of a folder that bioformats2raw wrote. Empty for a plate, and for any other folder."""
    root = ome_attributes(path)
    if "bioformats2raw.layout" not in root or "plate" in root or "multiscales" in root:
        return []
    numbered = itertools.takewhile(lambda name: read_node(f"{path}/{name}"), map(str, itertools.count()))
    scenes = []
    for number, name in enumerate(ome_attributes(f"{path}/OME").get("series") or numbered):
        image = (ome_attributes(f"{path}/{name}").get("multiscales") or [{}])[0]
        scenes.append(Scene(number, str(image.get("name") or ""), inside(path, str(name))))
    return scenes


def _open_finest_level(location: Location) -> ChunkedSource:
    node = read_node(str(location))
    if not (node and node.is_array):
        raise UnreadableError(
            f"Cannot read {location.path}: its level {location.internal_path!r} is missing, or is no array. "
            "Copy or export it again."
        )
    return open_folder(location)


def holds_one_image(path: str) -> bool:
    """Whether `path` is an array or an OME-Zarr image, rather than a container or any other folder."""
    node = read_node(path)
    return node is not None and (node.is_array or bool(_levels(path, node)))


def _levels(path: str, node: FolderNode | None) -> dict[str, ImageInfo]:
    with reading(path):
        return ome_zarr.read_levels(node.attributes) if node and node.driver != "n5" else {}


def _find_arrays(root: str, prefix: str = "") -> Iterator[str]:
    """The arrays and images beneath `root`, without walking through their chunks."""
    for name in sorted(entry.name for entry in os.scandir(root) if entry.is_dir()):
        path = f"{root}/{name}"
        if holds_one_image(path):
            yield prefix + name
        elif ".n5" in root or ".zarr" in root or read_node(root):  # Not every group is marked as one.
            yield from _find_arrays(path, f"{prefix}{name}/")


def _open_array(location: Location, node: FolderNode) -> ChunkedSource:
    path = location.path.replace(os.sep, "/")
    image, levels = _enclosing_image(path)
    name = path[len(image) + 1 :]
    if is_url(image):
        announce(image)
    with reading(location):
        metadata = levels.get(name) or _own_info(path, node)
        source = _open_pixels(location, node, metadata)
    if source.axes and len(source.axes) != source.ndim:
        raise ValueError(f"{location} has the shape {source.shape}, but its metadata names the axes {source.axes!r}.")
    if levels:
        coarser = list(levels)[list(levels).index(name) + 1 :]
        source.coarser_levels = [replace(location, path=f"{image}/{level}") for level in coarser]
    return source


def _own_info(path: str, node: FolderNode) -> ImageInfo:
    if node.driver != "n5":
        return ImageInfo.of_array(node.attributes, node.description.get("dimension_names"))
    folder, _, name = path.rpartition("/")
    # Without its factors, the group's resolution is only that of the finest level.
    group = read_node(folder) if name == "s0" or "downsamplingFactors" in node.attributes else None
    shared = {key: group.attributes[key] for key in n5.INHERITED if group and key in group.attributes}
    return n5.read_info(shared | node.attributes)


def _enclosing_image(path: str) -> tuple[str, dict[str, ImageInfo]]:
    """The OME-Zarr image of which the array at `path` is a level, with all its levels."""
    group = path
    for _ in range(2):  # A level is named like "0" or like "scale0/image".
        group = group.rpartition("/")[0]
        if group.endswith("/"):
            break
        try:
            levels = _levels(group, read_node(group))
        except ServerError:
            raise
        except OSError:  # Being allowed to read an array does not mean being allowed to read what is above it.
            break
        if path[len(group) + 1 :] in levels:
            return group, levels
    return path, {}


def _open_pixels(location: Location, node: FolderNode, metadata: ImageInfo) -> ChunkedSource:
    driver = node.driver
    if driver == "n5" and has_backslash(location.path):
        raise ValueError("N5 cannot be read at a path with a backslash, so move it first")
    if not is_url(location.path) and not has_backslash(location.path):
        try:
            return TensorStoreSource(location, driver, metadata)
        except ValueError:  # zarr knows more codecs than tensorstore, but not N5.
            if driver == "n5":
                raise
    import zarr

    if is_url(location.path):
        from bioimageflow_nb.sources.remote.chunks import ChunkStore

        store = zarr.storage.StorePath(ChunkStore(location.path, "zarr.json" if driver == "zarr3" else ".zarray"))
        return ZarrSource(location, zarr.Array.from_dict(store, dict(node.description)), metadata)
    # As text, a local path with "::" in it would be taken for a chain of URLs.
    array = zarr.open_array(Path(location.path), mode=location.mode, zarr_format=3 if driver == "zarr3" else 2)
    return ZarrSource(location, array, metadata)
