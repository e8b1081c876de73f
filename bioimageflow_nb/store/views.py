"""Pointer files that say which records each run used, and which is each node's latest. No cache hit rests on them."""

import json
import os
from datetime import UTC, datetime
from typing import Any

from bioimageflow_nb.core.names import distinct_file_name
from bioimageflow_nb.store.files import json_bytes, read_bytes, replace_json, unique_name, write_bytes

_LINK = ".bioimageflow-link.json"


class Views:
    def __init__(self, root: str) -> None:
        self._root = root
        self._folder = os.path.join(root, "views")

    def latest(self, node: str) -> tuple[str, str] | None:
        """The key and the record that the node last finished with."""
        try:
            link = json.loads(read_bytes(self._latest_link(node)))
            return link["result_key"], link["record_id"]
        except (OSError, ValueError, KeyError, TypeError):
            return None

    def begin_run(self, workflow: str, targets: list[str]) -> dict[str, Any]:
        now = datetime.now(UTC)
        run = {
            "run_id": f"{now:%Y%m%dT%H%M%S.%f}-{unique_name()[:4]}",
            "workflow": workflow,
            "targets": targets,
            "started": now.isoformat(),
            "status": "running",
        }
        replace_json(os.path.join(self._run_folder(run), "run.json"), run)
        return run

    def note_result(self, run: dict[str, Any], node: str, key: str, record_id: str, folder: str, cached: bool) -> None:
        identity = {"node_name": node, "result_key": key, "record_id": record_id}
        # A target is relative to the folder of its pointer file.
        target = folder[len(self._root) + 1 :].replace(os.sep, "/")
        here = os.path.join(self._run_folder(run), "nodes", distinct_file_name(node))
        os.makedirs(here, exist_ok=True)
        write_bytes(os.path.join(here, "result.json"), json_bytes({**identity, "cached": cached}))
        write_bytes(os.path.join(here, f"record{_LINK}"), json_bytes({**identity, "target": "../" * 5 + target}))
        if self.latest(node) != (key, record_id):
            replace_json(self._latest_link(node), {**identity, "target": "../" * 2 + target})

    def end_run(self, run: dict[str, Any], status: str) -> None:
        ended = {**run, "status": status, "ended": datetime.now(UTC).isoformat()}
        replace_json(os.path.join(self._run_folder(run), "run.json"), ended)
        if status == "succeeded":
            link = {"run_id": run["run_id"], "target": run["run_id"]}
            replace_json(os.path.join(self._folder, "runs", f"latest-success{_LINK}"), link)

    def _run_folder(self, run: dict[str, Any]) -> str:
        return os.path.join(self._folder, "runs", run["run_id"])

    def _latest_link(self, node: str) -> str:
        return os.path.join(self._folder, "latest", distinct_file_name(node) + _LINK)
