"""Keep the long lists of a manifest in parts, so that a record with one more row shares nearly all of them."""

import gzip
import json
import zlib
from collections.abc import Iterator
from typing import Any

from bioimageflow_nb.store.files import (
    FORMAT_VERSION,
    MALFORMED,
    CacheCorruptionError,
    NewerFormatError,
    read_json,
    refuse_newer,
)
from bioimageflow_nb.store.parts.folder import Part, Parts

_SHARED = "shared"
_PART_BYTES = 2**15
_dumps = json.JSONEncoder(separators=(",", ":")).encode


def folded(content: dict[str, Any], parts: Parts) -> dict[str, Any]:
    """With None for each long list, dict or text, and a note of its place and of the parts that it was written to."""
    if len(text := _dumps(content)) <= _PART_BYTES:
        return content
    shared: list[Any] = []
    return _fold(json.loads(text), [], shared, parts) | {_SHARED: shared}


def unfolded(content: dict[str, Any], parts: Parts, node: str | None) -> dict[str, Any]:
    """Fill the places in again. The note of them stays."""
    for (*path, last), kind, names in reversed(content.get(_SHARED, ())):
        items = [item for name in names for item in _items_in(name, parts, node)]
        holder = content
        for key in path:
            holder = holder[key]
        holder[last] = {"list": list, "dict": dict, "str": " ".join}[kind](items)  # type: ignore[operator]
    return content


def read_unfolded(path: str, parts: Parts) -> dict[str, Any] | None:
    """None for a file that is missing or damaged, or whose parts are."""
    try:
        return (content := read_json(path)) and unfolded(content, parts, None)
    except NewerFormatError:
        raise
    except (CacheCorruptionError, *MALFORMED):
        return None


def parts_listed(content: dict[str, Any]) -> list[str]:
    return [name for _, _, names in content.get(_SHARED, ()) for name in names]


def _fold(value: Any, path: list[Any], shared: list[Any], parts: Parts) -> Any:
    if isinstance(value, str):
        texts = list(map(_dumps, value.split(" ")))
    else:
        texts = []
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            if len(text := _dumps(value[key])) > _PART_BYTES and isinstance(value[key], dict | list | str):
                value[key] = _fold(value[key], [*path, key], shared, parts)
                text = _dumps(value[key])
            texts.append(f"[{_dumps(key)},{text}]" if isinstance(value, dict) else text)
    if not path or sum(map(len, texts)) <= _PART_BYTES:
        return value
    names = []
    for run in _runs(texts):
        data = gzip.compress(f'{{"version":{FORMAT_VERSION},"items":[{",".join(run)}]}}'.encode(), 1, mtime=0)
        parts.write(part := Part.of(data, ".json.gz"), data)
        names.append(part.name)
    shared.append([path, type(value).__name__, names])
    return None


def _runs(texts: list[str]) -> Iterator[list[str]]:
    """An item's own content says whether a run ends with it, so adding an item moves no end but those next to it."""
    start = size = 0
    for end, text in enumerate(texts, 1):
        size += len(text)
        is_marked = zlib.crc32(text.encode()) % _PART_BYTES < len(text)
        if (is_marked and size > _PART_BYTES // 4) or size > 4 * _PART_BYTES or end == len(texts):
            yield texts[start:end]
            start, size = end, 0


def _items_in(name: str, parts: Parts, node: str | None) -> list[Any]:
    content = json.loads(gzip.decompress(parts.read(name, node)))
    refuse_newer(content, parts.path_of(name))
    return content["items"]
