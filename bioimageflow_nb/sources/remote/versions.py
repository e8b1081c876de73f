"""What changes whenever the file or the zarr at a URL does."""

import hashlib
import itertools
import json
import math
import uuid
from collections.abc import Iterator
from typing import Any

from bioimageflow_nb.core.observing import unobserved
from bioimageflow_nb.core.observing.reads import ABSENT
from bioimageflow_nb.core.text.addresses import Url
from bioimageflow_nb.sources.formats import folders, ome_zarr
from bioimageflow_nb.sources.limits import LimitError
from bioimageflow_nb.sources.opening import split_at_file
from bioimageflow_nb.sources.remote.copies import download
from bioimageflow_nb.sources.remote.server import Entry, UnreachableError, server_of, side_by_side

MOST_CHUNKS = 20_000


def fingerprint(url: str) -> str:
    """Where it cannot be told, one that never comes again.

    Raises:
        UnreachableError: So that a workflow stops at once, where each of its rows would wait for the server in turn.
    """
    with unobserved(), folders.asking_once():
        try:
            versions = _versions(Url(split_at_file(url)[0]))
        except FileNotFoundError:
            return ABSENT
        except (UnreachableError, LimitError):
            raise
        except OSError:  # The tool will meet the same error, and it is then reported for its row.
            return uuid.uuid4().hex
    return hashlib.blake2b(json.dumps(versions).encode(), digest_size=16).hexdigest() if versions else ABSENT


def _versions(url: Url) -> Any:
    server = server_of(url)
    if not folders.may_be_zarr(url):
        try:
            return _version(url, server.entry(url))
        except FileNotFoundError:
            if not server.can_list:
                raise
    if server.can_list:
        try:
            if listing := server.listing(url, recursive=True):
                return [(name, _version(url.joined(name), entry)) for name, entry in sorted(listing.items()) if entry]
            return _version(url, server.entry(url))
        except PermissionError:  # It may be read all the same.
            pass
    if not (parts := list(_parts(url, ""))):
        return _version(url, server.entry(url))
    chunks = list(itertools.islice((f"{name}{key}" for name, node in parts for key in _keys(node)), MOST_CHUNKS + 1))
    if len(chunks) > MOST_CHUNKS:
        raise LimitError(
            f"{url} has over {MOST_CHUNKS:,} chunks and cannot be listed, so a change to it would go unnoticed. Use "
            "its s3:// URL, or if it never changes, Workflow(fingerprint='path')."
        )
    return [(name, node.description, node.attributes) for name, node in parts], side_by_side(
        _chunk_version, map(url.joined, chunks)
    )


def _version(url: Url, entry: Entry) -> str:
    """By content, where the server says nothing that would tell."""
    if entry.version is not None:
        return entry.version
    copy = download(url)
    with open(copy, "rb") as file:
        return hashlib.file_digest(file, "blake2b").hexdigest()


def _chunk_version(url: Url) -> str:
    try:
        return _version(url, server_of(url).entry(url))
    except (FileNotFoundError, PermissionError):
        return ABSENT


def _parts(url: Url, prefix: str) -> Iterator[tuple[str, folders.FolderNode]]:
    """The groups and arrays that an OME-Zarr's descriptions lead to. Any other counts once a tool has opened it."""
    if (node := folders.read_node(here := f"{url}/{prefix}".rstrip("/"))) is None:
        return
    yield prefix, node
    if not node.is_array:
        ome, levels = node.attributes.get("ome", node.attributes), ome_zarr.read_levels(node.attributes)
        series = [scene.path[len(here) + 1 :] for scene in folders.list_series(here)] if not levels else []
        for name in (*levels, *series, *ome.get("labels", ()), *(["labels"] if levels else ())):
            yield from _parts(url, f"{prefix}{name}/")


def _keys(node: folders.FolderNode) -> Iterator[str]:
    if not node.is_array:
        return
    from zarr.core.array import parse_array_metadata

    metadata, said = parse_array_metadata(dict(node.description)), node.description
    stored = said["chunks"] if node.driver == "zarr" else said["chunk_grid"]["configuration"]["chunk_shape"]
    counts = (math.ceil(size / step) for size, step in zip(said["shape"], stored, strict=True))
    # No axis need be counted further than the limit.
    for position in itertools.product(*(range(min(count, MOST_CHUNKS + 1)) for count in counts)):
        yield metadata.encode_chunk_key(position)
