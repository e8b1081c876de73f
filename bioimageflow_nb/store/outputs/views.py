"""Pointer files that say which records each run used, and which is each node's latest. No cache hit rests on them."""

import os
import re
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any, NamedTuple

from bioimageflow_nb.core.text.names import distinct_file_name, folded
from bioimageflow_nb.store.files import (
    STORE_MARKER,
    json_bytes,
    names_in,
    read_json,
    replace_json,
    unique_name,
    write_bytes,
)
from bioimageflow_nb.store.outputs.links import POINTER

_RUN_ID = re.compile(r"\d{8}T\d{6}\.\d{6}-[0-9a-f]{4}")
_RECENT_RUNS = 10


class Selection(NamedTuple):
    node: str
    key: str
    record_id: str

    @classmethod
    def read_from(cls, link: dict[str, Any] | None) -> "Selection | None":
        values = [str((link or {}).get(name, "")) for name in ("node_name", "result_key", "record_id")]
        return cls(*values) if values[0] and all(map(str.isalnum, values[1:])) else None


class Views:
    def __init__(self, root: str) -> None:
        self._root = root
        self._folder = os.path.join(root, "views")

    def latest(self, node: str) -> tuple[str, str] | None:
        """The key and the record that the node last finished with."""
        latest = Selection.read_from(read_json(self._latest_link(node)))
        return latest[1:] if latest else None

    def recent(self, node: str) -> tuple[str, str] | None:
        """The same, or a record with rows missing, from one of the last few runs."""
        folder = os.path.join(self._folder, "runs")
        runs = list(filter(_RUN_ID.fullmatch, names_in(folder)))[::-1][:_RECENT_RUNS]
        links = (read_json(os.path.join(folder, run, "nodes", distinct_file_name(node), "result.json")) for run in runs)
        return next((each[1:] for each in map(Selection.read_from, links) if each), None)

    def latest_success(self) -> str | None:
        return (read_json(os.path.join(self._folder, "runs", f"latest-success{POINTER}")) or {}).get("run_id")

    def runs(self) -> list[dict[str, Any]]:
        """What is noted of each run, the newest first."""
        folder = os.path.join(self._folder, "runs")
        names = (name for name in names_in(folder)[::-1] if not os.path.islink(os.path.join(folder, name)))
        notes = {name: read_json(os.path.join(folder, name, "run.json")) for name in filter(_RUN_ID.fullmatch, names)}
        return [run for name, run in notes.items() if run and run.get("run_id") == name]

    def results_of(self, run_id: str, *, only_complete: bool = False) -> list[Selection]:
        folder = os.path.join(self._folder, "runs", run_id, "nodes")
        links = (read_json(os.path.join(folder, name, "result.json")) for name in names_in(folder))
        wanted = (link for link in links if link and (link.get("complete") or not only_complete))
        return list(filter(None, map(Selection.read_from, wanted)))

    @staticmethod
    def new_run(**facts: Any) -> dict[str, Any]:
        now = datetime.now(UTC)
        return {"run_id": f"{now:%Y%m%dT%H%M%S.%f}-{unique_name()[:4]}", "started": now.isoformat(), **facts}

    def begin_run(self, run: dict[str, Any]) -> None:
        self._check_names(run.get("recipes", ()))
        replace_json(os.path.join(self._run_folder(run), "run.json"), {**run, "status": "running"})

    def note_result(self, run: dict[str, Any], result: Selection, folder: str, *, cached: bool, complete: bool) -> None:
        node, key, record_id = result
        identity = {"node_name": node, "result_key": key, "record_id": record_id}
        # A target is relative to the folder of its pointer file.
        target = folder[len(self._root) + 1 :].replace(os.sep, "/")
        here = os.path.join(self._run_folder(run), "nodes", distinct_file_name(node))
        os.makedirs(here, exist_ok=True)
        note = json_bytes({**identity, "cached": cached, "complete": complete, "target": "../" * 5 + target})
        for name in ("result.json", f"record{POINTER}"):
            write_bytes(os.path.join(here, name), note)
        if complete and self.latest(node) != (key, record_id):
            replace_json(self._latest_link(node), {**identity, "target": "../" * 2 + target})

    def end_run(self, run: dict[str, Any], status: str) -> None:
        ended = {**run, "status": status, "ended": datetime.now(UTC).isoformat()}
        replace_json(os.path.join(self._run_folder(run), "run.json"), ended)
        if status == "succeeded":
            link = {"run_id": run["run_id"], "target": run["run_id"]}
            replace_json(os.path.join(self._folder, "runs", f"latest-success{POINTER}"), link)

    def _check_names(self, nodes: Iterable[str]) -> None:
        """Each node has files under its name, and the drives of Macs and of Windows ignore letter case."""
        seen: dict[str, str] = {}
        for node in nodes:
            other = seen.setdefault(folded(distinct_file_name(node)), node)
            if other != node and os.path.exists(os.path.join(self._root, STORE_MARKER.upper())):
                raise ValueError(
                    f"The drive of {self._root} cannot tell the names of the nodes '{other}' and '{node}' apart. "
                    "Give one of them another name."
                )

    def _run_folder(self, run: dict[str, Any]) -> str:
        return os.path.join(self._folder, "runs", run["run_id"])

    def _latest_link(self, node: str) -> str:
        return os.path.join(self._folder, "latest", distinct_file_name(node) + POINTER)
