"""Immutable records of a node's results, and `current.json`, which selects the first valid one for each key."""

import json
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from bioimageflow_nb.core.disk.busy_files import once_free, remove_folder
from bioimageflow_nb.store.assets import Asset, damage_of
from bioimageflow_nb.store.codec import Codec
from bioimageflow_nb.store.files import (
    MALFORMED,
    CacheCorruptionError,
    NewerFormatError,
    corruption,
    create_json,
    digest_of,
    json_bytes,
    read_bytes,
    refuse_newer,
    replace_json,
    unique_name,
    write_bytes,
)
from bioimageflow_nb.store.fingerprints import DigestMemo
from bioimageflow_nb.store.parts.folder import Parts
from bioimageflow_nb.store.parts.listings import folded, read_unfolded, unfolded
from bioimageflow_nb.store.table import Table, parts_of

type Holds = Callable[[dict[str, str]], bool]  # Whether dependencies are still in these states.


@dataclass(frozen=True)
class Record:
    """
    Attributes:
        facts: What belongs to the result beside its table and files, and so to its id.
        provenance: What it was made from.
    """

    key: str
    id: str
    table: Table
    assets: list[Asset]
    facts: dict[str, Any]
    provenance: dict[str, Any]


@dataclass(frozen=True)
class InvalidatedSelection:
    """A result that `Workflow.invalidate` stopped from being used."""

    node_name: str
    result_key: str
    selected_record_id: str | None
    status: Literal["removed", "corrupt_removed"]


class Records:
    def __init__(self, folder: str, codec: Codec, memo: DigestMemo, parts: Parts) -> None:
        self._folder = folder
        self._codec = codec
        self._memo = memo
        self._parts = parts

    @staticmethod
    def key_for(node: str, material: object) -> str:
        """A key starts with a digest of its node's name, so that a node's results can be found without an index."""
        return key_prefix(node) + digest_of(material)

    def folder_of(self, key: str) -> str:
        return os.path.join(self._folder, key[:2], key)

    def selected(self, node: str, key: str, holds: Holds | None = None) -> Record | None:
        """The record that is current for a key, checked with all its files and with what its tool has read."""
        if (pointer := self._selection(node, key)) is None:
            return None
        try:
            if holds and not holds(pointer["reads"]):
                return None
            return self.load(node, key, pointer["record_id"])
        except CacheCorruptionError:
            if os.path.lexists(self._pointer(key)):
                raise
            return None  # A clean-up has just removed it.

    def select(self, node: str, record: Record, reads: dict[str, str], holds: Holds) -> Record:
        """Make a record current, and return the one that is: another's, if that was first and still holds."""
        key = record.key
        pointer = folded({"node_name": node, "result_key": key, "record_id": record.id, "reads": reads}, self._parts)
        if not create_json(self._pointer(key), pointer):
            if winner := self.selected(node, key, holds):
                if winner.id != record.id:
                    replace_json(os.path.join(self.folder_of(key), "conflicts", f"{record.id}.json"), pointer)
                return winner
            replace_json(self._pointer(key), pointer)
        return record

    def write(
        self, node: str, key: str, table: Table, assets: list[Asset], facts: dict[str, Any], provenance: dict[str, Any]
    ) -> Record:
        """Store a record without selecting it, so that no lookup finds it."""
        content = {
            "dataframe": table.description,
            "assets": [[self._codec.shorten(asset.path), *asset[1:]] for asset in assets],
            "facts": facts,
        }
        record = Record(key, _record_id(content), table.written_to(self._parts, node), assets, facts, provenance)
        manifest = {"node_name": node, "result_key": key, "record_id": record.id, **content, "provenance": provenance}
        draft = self.record_folder(key, f"{unique_name()}.tmp")
        os.makedirs(draft)
        try:
            if table.data is not None:
                write_bytes(os.path.join(draft, "dataframe.parquet"), table.data)
            write_bytes(os.path.join(draft, "manifest.json"), json_bytes(folded(manifest, self._parts)))
            self._install(draft, node, record)
        except OSError:
            remove_folder(draft)
            raise
        return record

    def selected_keys(self, node: str) -> list[str]:
        prefix = key_prefix(node)
        shard = os.path.join(self._folder, prefix[:2])
        keys = os.listdir(shard) if os.path.isdir(shard) else []
        return [key for key in keys if key.startswith(prefix) and os.path.lexists(self._pointer(key))]

    def provenance(self, key: str, record_id: str) -> dict[str, Any] | None:
        """What a record was made from, or None if that cannot be read. Its files are not checked."""
        path = os.path.join(self.record_folder(key, record_id), "manifest.json")
        return (read_unfolded(path, self._parts) or {}).get("provenance")

    def deselect(self, node: str, key: str) -> InvalidatedSelection:
        record_id = None
        status: Literal["removed", "corrupt_removed"] = "removed"
        try:
            record_id = (self._selection(node, key) or {}).get("record_id")
            record = self.selected(node, key)
            parts = parts_of(record.table.description) if record else ()
            if [part for part in parts if self._parts.remove_if_damaged(part.name)]:
                status = "corrupt_removed"
        except CacheCorruptionError:
            status = "corrupt_removed"
        once_free(os.unlink, self._pointer(key))
        return InvalidatedSelection(node, key, record_id, status)

    def record_folder(self, key: str, record_id: str) -> str:
        return os.path.join(self.folder_of(key), "records", record_id)

    def _pointer(self, key: str) -> str:
        return os.path.join(self.folder_of(key), "current.json")

    def _selection(self, node: str, key: str) -> dict[str, Any] | None:
        try:
            pointer = json.loads(read_bytes(self._pointer(key)))
            refuse_newer(pointer, self._pointer(key))
            if pointer["result_key"] == key and re.fullmatch("[0-9a-f]{32}", pointer["record_id"]):
                return pointer | {"reads": dict(unfolded(pointer, self._parts, node).get("reads", {}))}
        except FileNotFoundError:
            if not os.path.islink(self._pointer(key)):
                return None
        except NewerFormatError:
            raise
        except MALFORMED:
            pass
        raise corruption(node, self._pointer(key), "does not name a record of this result")

    def load(self, node: str, key: str, record_id: str, *, check_files: bool = True) -> Record:
        folder = self.record_folder(key, record_id)
        path = os.path.join(folder, "manifest.json")
        try:
            manifest = json.loads(read_bytes(path))
            refuse_newer(manifest, path)
            if _record_id(unfolded(manifest, self._parts, node)) != record_id:
                raise ValueError
            provenance = manifest["provenance"]
            if isinstance(manifest["dataframe"], str):
                table = Table(read_bytes(path := os.path.join(folder, "dataframe.parquet")), self._codec)
                if table.description != manifest["dataframe"]:
                    raise ValueError
            else:
                table = Table.described(manifest["dataframe"], self._codec, self._parts, node)
                self._check_parts(node, table, os.stat(path).st_mtime_ns)
        except FileNotFoundError:
            raise corruption(node, path, "is missing") from None
        except NewerFormatError:
            raise
        except MALFORMED:
            raise corruption(node, path, "is not what was written") from None
        assets = [Asset(self._codec.expand(path), *rest) for path, *rest in manifest["assets"]]
        for asset in assets if check_files else ():
            if damage := damage_of(asset, self._memo):
                raise corruption(node, asset.path, damage)
        return Record(key, record_id, table, assets, manifest["facts"], provenance)

    def _check_parts(self, node: str, table: Table, written: int) -> None:
        for name, size in parts_of(table.description):
            if damage := self._parts.damage_of(name, size, written):
                raise corruption(node, self._parts.path_of(name), damage)

    def _install(self, draft: str, node: str, record: Record) -> None:
        folder = self.record_folder(record.key, record.id)
        try:
            once_free(os.rename, draft, folder)
        except OSError:
            # The same result is there already, from a racing process or from before an invalidation.
            try:
                self.load(node, record.key, record.id)
            except CacheCorruptionError:
                remove_folder(folder)
                once_free(os.rename, draft, folder)
            else:
                remove_folder(draft)


def key_prefix(node: str) -> str:
    return digest_of(node)[:12]


def _record_id(content: dict[str, Any]) -> str:
    return digest_of(json.dumps([content["dataframe"], content["assets"], content["facts"]]))
