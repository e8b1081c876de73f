"""What the engine does for inputs that are URLs. Nothing that speaks to a server is imported until there is one."""

import os
import threading
from collections import Counter
from collections.abc import Iterable
from pathlib import Path, PurePath
from typing import Any, get_args

from bioimageflow_nb.core.disk.busy_files import remove_folder
from bioimageflow_nb.core.disk.lengths import fitted
from bioimageflow_nb.core.model import Field
from bioimageflow_nb.core.text.addresses import Url, alias_in, any_alias, is_known
from bioimageflow_nb.core.text.names import safe_file_name
from bioimageflow_nb.core.tool import BaseTool
from bioimageflow_nb.engine.results import Result
from bioimageflow_nb.graph.parameters import texts_in
from bioimageflow_nb.store import Table, digest_of


def fingerprints_of(urls: list[str]) -> list[str]:
    from bioimageflow_nb.sources.remote.server import side_by_side
    from bioimageflow_nb.sources.remote.versions import fingerprint

    return side_by_side(fingerprint, urls)


def takes_urls(tool: BaseTool, field: Field) -> bool:
    """Whether a URL in this input can be opened as it is. Otherwise the tool gets a copy on disk."""
    gets_arrays = "process_row" not in getattr(tool, "_authored_methods", ["process_row"])
    return tool.takes_urls or (gets_arrays and _holds_images(field))


def _holds_images(field: Field) -> bool:
    items = (Field("", part) for each in field.types for part in get_args(each))
    return any(each.is_path and each.image_spec is not None for each in (field, *items))


class Downloads:
    """The copies that a node's tool gets in place of URLs.

    They are temporary files. Those of an attempt lie among its scratch files, which a cluster's tasks can see too.
    """

    def __init__(self) -> None:
        self._folder: str | None = None
        self._uses: Counter[str] = Counter()
        self._copies: dict[str, str] = {}
        self._states: dict[str, object] = {}
        self._locks: dict[str, threading.Lock] = {}

    def begin(self, folder: str, urls_of_rows: Iterable[list[str]]) -> None:
        self._folder, self._copies, self._states = folder, {}, {}
        self._uses = Counter(url for urls in urls_of_rows for url in urls)

    def path_of(self, path: PurePath | Url) -> PurePath:
        if not isinstance(path, Url):
            return path
        from bioimageflow_nb.sources.opening import split_at_file
        from bioimageflow_nb.sources.remote import download, download_to

        file, inner = split_at_file(path)
        with self._locks.setdefault(path, threading.Lock()):
            if path not in self._copies and self._folder is None:
                self._copies[path] = download(Url(file))
            elif path not in self._copies and self._folder:
                folder = Path(self._folder, digest_of(str(path))[:12])
                copy = folder / fitted(safe_file_name(Url(file).name), str(folder))
                download_to(Url(file), copy)
                self._copies[path] = str(copy)
            if path not in self._states:
                self._states[path] = _state(self._copies[path])
            return Path(self._copies[path], inner)

    def release(self, urls: list[str]) -> None:
        """A row is done. A copy goes with the last row that needs it, so that a plate need not fit on the disk."""
        self.check_unwritten(urls)
        for url in urls:
            with self._locks.setdefault(url, threading.Lock()):
                self._uses[url] -= 1
                if not self._uses[url] and url in self._copies:
                    remove_folder(os.path.dirname(self._copies.pop(url)))
                    del self._states[url]

    def check_unwritten(self, urls: Iterable[str]) -> None:
        for url in urls:
            if url in self._states and _state(self._copies[url]) != self._states[url]:
                raise PermissionError(
                    f"The tool wrote to its copy of {url}, which reaches no server. Have it return the file as an "
                    "output, or give it a path on a disk."
                )


def _state(copy: str) -> object:
    paths = [Path(copy), *Path(copy).rglob("*")]
    return {path: (path.stat().st_size, path.stat().st_mtime_ns) for path in paths if path.is_file()}


def aliases_in(values: Iterable[Any]) -> list[str]:
    return sorted({alias for value in values for text in texts_in(value) if (alias := alias_in(text))})


def with_aliases(facts: dict[str, Any], table: Table) -> dict[str, Any]:
    aliases = aliases_in(map(table.texts, table.names)) if any_alias() else []
    return facts | {"aliases": aliases} if aliases else facts


def usable(result: Result) -> Result | None:
    """A table of URLs whose credentials were left out is made again in each session, which so learns them."""
    return result if all(map(is_known, result.facts.get("aliases", ()))) else None
