"""Small files that appear whole or not at all, and the walk over a folder."""

import contextlib
import errno
import hashlib
import json
import os
from collections.abc import Iterator
from typing import Any

import xxhash

from bioimageflow_nb.core.disk.busy_files import once_free
from bioimageflow_nb.core.disk.status import status_of
from bioimageflow_nb.core.text.names import is_clutter

FORMAT_VERSION = 2
STORE_MARKER = "bioimageflow-store.json"
PROVENANCE_GRAPH = "provenance_graph.json"
DISK_FULL = (errno.ENOSPC, errno.EDQUOT)
READ_ONLY = (errno.EROFS, errno.EACCES, errno.EPERM)
UNIQUE = "[0-9a-f]{12}"
MALFORMED = (ValueError, KeyError, TypeError, AttributeError, IndexError)  # What reading damaged JSON may raise.
_BINARY = getattr(os, "O_BINARY", 0)


class NewerFormatError(ValueError):
    """A stored file is in a format that this version does not know."""


class CacheCorruptionError(RuntimeError):
    """A stored result is damaged. `Workflow.invalidate` sets it aside, so that it is computed again."""


def corruption(node: str | None, path: str, damage: str) -> CacheCorruptionError:
    if node is None:
        return CacheCorruptionError(
            f"A stored row is damaged: {path} {damage}. Call wf.invalidate on the node that made it, and run again."
        )
    return CacheCorruptionError(
        f"The stored result of node '{node}' is damaged: {path} {damage}. "
        f"Call wf.invalidate({node!r}) and run again; only what was lost is computed."
    )


def refuse_newer(header: dict[str, Any], path: str | os.PathLike[str]) -> None:
    if isinstance(version := header.get("version"), int) and version > FORMAT_VERSION:
        raise NewerFormatError(
            f"{path} has format {version}, from a newer bioimageflow-nb; this one reads format {FORMAT_VERSION}. "
            "Upgrade bioimageflow-nb, or choose another storage_path."
        )


def digest_of(description: object) -> str:
    """A digest of plain data: strings, numbers, None, and lists, tuples and dicts of them."""
    return hashlib.blake2b(ascii(description).encode(), digest_size=16).hexdigest()


def content_digest(path: str) -> str:
    digest, file = xxhash.xxh3_128(), os.open(path, os.O_RDONLY | _BINARY)
    try:
        while piece := os.read(file, 1 << 18):
            digest.update(piece)
    finally:
        os.close(file)
    return digest.hexdigest()


def unique_name() -> str:
    return os.urandom(6).hex()


def read_bytes(path: str) -> bytes:
    with once_free(lambda: open(path, "rb", buffering=0)) as file:
        return file.read()


def read_json(path: str) -> dict[str, Any] | None:
    """None for a file that is missing or damaged."""
    try:
        content = json.loads(read_bytes(path))
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError, ValueError):
        return None
    except PermissionError:
        if os.path.isfile(path):
            raise
        return None  # So Windows answers for a folder, and for a file that is being removed.
    if not isinstance(content, dict):
        return None
    refuse_newer(content, path)
    return content


def write_bytes(path: str, data: bytes) -> None:
    try:
        file = open(path, "wb", buffering=0)  # noqa: SIM115
    except FileNotFoundError:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        file = open(path, "wb", buffering=0)  # noqa: SIM115
    with file:
        rest = memoryview(data)
        while rest:
            rest = rest[file.write(rest) :]


def json_bytes(content: dict[str, Any]) -> bytes:
    return json.dumps({"version": FORMAT_VERSION, **content}).encode()


def replace_json(path: str, content: dict[str, Any]) -> None:
    """Write a file so that a reader sees its old content or its new one."""
    once_free(os.replace, write_draft(path, json_bytes(content)), path)


def create_json(path: str, content: dict[str, Any]) -> bool:
    """Write a file whole unless it exists. Of several racing writers, one gets True."""
    draft = write_draft(path, json_bytes(content))
    try:
        os.link(draft, path)
    except OSError:
        if os.path.lexists(path):
            os.unlink(draft)
            return False
        once_free(os.replace, draft, path)  # This file system has no hard links.
    else:
        once_free(os.unlink, draft)
    return True


def write_draft(path: str, data: bytes) -> str:
    """Write a file beside `path`, to be renamed to it. One that cannot be written whole is removed."""
    draft = f"{path}.{unique_name()}.tmp"
    try:
        write_bytes(draft, data)
    except OSError:
        with contextlib.suppress(OSError):
            os.unlink(draft)
        raise
    return draft


def is_store(folder: str | os.PathLike[str]) -> bool:
    return os.path.exists(os.path.join(folder, STORE_MARKER))


def names_in(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except (FileNotFoundError, NotADirectoryError):
        return []


def leaves_under(folder: str, skip: str = "") -> Iterator[str]:
    """The relative name of each file and link. No link is followed, and an entry named `skip` is left out."""
    for name in names_in(folder):
        path = os.path.join(folder, name)
        if os.path.islink(path) or not os.path.isdir(path):
            yield name
        elif name != skip:
            yield from (f"{name}/{each}" for each in leaves_under(path))


def files_under(folder: str) -> Iterator[tuple[str, os.stat_result]]:
    """Each file's relative name and status, in a fixed order. Links are followed, and a store's own files left out."""
    visited: set[str] = set()
    for parent, folders, names in os.walk(folder, followlinks=True, onerror=_raise):
        real = os.path.realpath(parent)
        if real in visited:
            folders.clear()
            continue
        if STORE_MARKER in names:
            names = [name for name in names if not name.startswith((STORE_MARKER, PROVENANCE_GRAPH))]
            folders[:] = [name for name in folders if name not in ("cache", "views")]
        elif os.path.basename(parent) == "outputs" and is_store(os.path.dirname(parent)):
            folders[:] = [name for name in folders if name not in ("latest", "runs")]
        visited.add(real)
        folders[:] = sorted(name for name in folders if not is_clutter(name))
        for name in sorted(names):
            path = os.path.join(parent, name)
            if not is_clutter(name) and os.path.exists(path):
                yield path[len(folder) :].replace(os.sep, "/").lstrip("/"), status_of(path)


def _raise(error: OSError) -> None:
    raise error
