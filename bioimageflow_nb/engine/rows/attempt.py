"""The folder in which one execution of a node writes its outputs and its scratch files."""

import os
import shutil
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePath
from typing import Any

from bioimageflow_nb.core.arguments import ExecutionContext
from bioimageflow_nb.core.columns import values_in
from bioimageflow_nb.core.disk.busy_files import remove_file, remove_folder
from bioimageflow_nb.core.disk.lengths import fitted
from bioimageflow_nb.core.model import fields_of
from bioimageflow_nb.core.text.names import distinct_file_name, folded, split_format
from bioimageflow_nb.core.text.secrets import without_grant
from bioimageflow_nb.core.types import SharedArray
from bioimageflow_nb.engine.nodes.paths import as_path
from bioimageflow_nb.engine.nodes.row_job import RowJob
from bioimageflow_nb.engine.rows import shared_arrays
from bioimageflow_nb.graph.templates import TIMESTAMP
from bioimageflow_nb.store import Asset, RowResult
from bioimageflow_nb.store.assets import is_temporary, seal, stored_name
from bioimageflow_nb.store.files import content_digest
from bioimageflow_nb.store.running.offers import note_offered

_ROOM_FOR_SCRATCH = 30  # Characters for the names that a tool gives its own files.


class Attempt:
    def __init__(self, job: RowJob, rows: list[int], folder: str | None = None) -> None:
        self._job = job
        self.folder = folder or job.new_attempt()
        self._assets = os.path.join(self.folder, "assets", "")
        self._work = os.path.join(self.folder, "work", "")
        self._outputs = [
            (number, field)
            for number, field in enumerate(fields_of(job.tool.Outputs).values())
            if field.holds_paths or field.is_shared
        ]
        self._names: dict[int, dict[str, str]] = {}
        self._taken: set[str] = set()
        job.rows.downloads.begin(os.path.join(self._work, "downloads"), map(job.rows.urls_to_copy, rows))
        self._made: set[str] = set()
        self._writer_of: dict[str, tuple[object, str | None]] = {}
        self._lock = threading.Lock()
        self.reserve(job.done)
        self.name(rows)

    def reserve(self, results: Iterable[RowResult | None]) -> None:
        """No new file gets the name of one of these, so that all of a node's files fit into one folder."""
        kept = (asset.path for result in results if result for asset in result.assets)
        if self._outputs:
            self._taken.update(folded(stored_name(path)) for path in kept)

    def name(self, rows: list[int]) -> None:
        """Choose the files of those of these rows that have none yet."""
        if self._outputs and (rows := [row for row in rows if row not in self._names]):
            with self._lock:
                self._name(rows)

    def output_paths(self, row: int) -> dict[str, Path]:
        self.name([row])
        paths = {field: self._assets + name.replace("/", os.sep) for field, name in self._names.get(row, {}).items()}
        for folder in {path.rpartition(os.sep)[0] for path in paths.values()} - self._made:
            os.makedirs(folder, exist_ok=True)
            self._made.add(folder)
        return {field: as_path(path) for field, path in paths.items()}

    def context(self, rows: list[int]) -> ExecutionContext:
        work, label = Path(self._work), self._job.rows.index[rows[0]]
        shared = Path(self.folder), Path(self._assets), work, work / "rows"
        if self._job.is_batch:
            private = work / ("batch" if self._job.mixes_rows else f"batch/{rows[0]}-{len(rows)}")
            context = ExecutionContext(*shared, batch_dir=private)
        else:
            private = work / "rows" / fitted(self._name_of(rows[0]), self._work, _ROOM_FOR_SCRATCH)
            context = ExecutionContext(*shared, row_dir=private, row_index=label)
        for folder in (*shared, private):
            folder.mkdir(parents=True, exist_ok=True)
        return context

    def collect(self, row: int, outputs: Sequence[list[Any]], offered: dict[str, Path], call: object) -> RowResult:
        """Take charge of the files that a row's outputs name. `call` is the same for the rows of one batch."""
        assets: dict[str, Asset] = {}
        for position, values in enumerate(outputs if self._outputs else ()):
            for number, field in self._outputs:
                if isinstance(values[number], SharedArray):
                    name = fitted(f"{self._name_of(row)}_{field.name}_{position}.npy", self._assets)
                    array, values[number] = values[number], os.path.join(self._assets, shared_arrays.FOLDER, name)
                    shared_arrays.save(array, values[number])
                values[number] = self._keep(values[number], field.name, assets, call)
        # A row with no output may still have written the file that it was offered, such as empty labels.
        for name, path in offered.items() if not outputs else ():
            if path.exists():
                self._keep(path, name, assets, call)
        for values in values_in(outputs) if self._job.text_outputs else ():
            values[:] = [without_grant(value) if type(value) is str else value for value in values]
        self._job.rows.downloads.release(self._job.rows.urls_to_copy(row))
        return RowResult(outputs, list(assets.values()))

    def discard(self, offered: dict[str, Path]) -> None:
        """Remove what a failed call has half written, so that another try starts clean."""
        for path in offered.values():
            if path.is_dir():
                remove_folder(path)
            elif os.path.lexists(path):
                remove_file(str(path))

    def remove_scratch(self) -> None:
        if os.path.isdir(self._work):
            remove_folder(self._work)

    def _name_of(self, row: int) -> str:
        """The key keeps apart labels that differ only in letter case."""
        return f"{distinct_file_name(self._job.rows.index[row])}-{self._job.row_keys[row][:6]}"

    def _keep(self, value: Any, output: str, assets: dict[str, Asset], call: object) -> Any:
        if isinstance(value, dict):
            return {key: self._keep(item, output, assets, call) for key, item in value.items()}
        if type(value) in (list, tuple):
            return type(value)(self._keep(item, output, assets, call) for item in value)
        if not (isinstance(value, PurePath) or (isinstance(value, str) and os.path.isabs(value))):
            return value
        path = os.path.abspath(value)
        if path.startswith(self._work):
            path = self._promote(path, output)
        if path not in assets:
            assets[path] = self._job.scope.assets.get(path) or self._describe(path, output, call)
        return path

    def _promote(self, scratch: str, output: str) -> str:
        path = os.path.join(self._assets, scratch.removeprefix(self._work))
        with self._lock:
            if os.path.exists(scratch) and not os.path.exists(path):
                os.makedirs(os.path.dirname(path), exist_ok=True)
                # Copied, since other rows may still read a shared scratch file.
                (shutil.copytree if os.path.isdir(scratch) else shutil.copyfile)(scratch, path)
            elif os.path.isfile(scratch) and content_digest(scratch) != content_digest(path):
                raise self._written_twice(scratch, output)
        return path

    def _written_twice(self, path: str, output: str) -> FileExistsError:
        tool_name = type(self._job.tool).__name__
        return FileExistsError(f"Two rows of {tool_name} wrote {path}. Derive file names from arguments.{output}.")

    def _describe(self, path: str, output: str, call: object) -> Asset:
        if self._job.scope.temporary:
            self._check_lasting(path, output)
        try:
            if not path.startswith(self._assets):
                os.stat(path)
                return Asset(path)
            asset = seal(path)
        except (FileNotFoundError, NotADirectoryError):
            raise FileNotFoundError(
                f"{type(self._job.tool).__name__} did not write its output '{output}': there is no {path}. "
                "Write the file at the path that `arguments` gives for it, or return the path that was written."
            ) from None
        writer, digest = self._writer_of.setdefault(path, (call, asset.digest))
        if writer != call and digest != asset.digest:
            raise self._written_twice(path, output)
        return asset

    def _check_lasting(self, path: str, output: str) -> None:
        """A temporary file is made again only for those who name the very path that its node gave."""
        real = os.path.realpath(path)
        if is_temporary(real) and not Path(real).is_relative_to(os.path.realpath(self.folder)):
            raise ValueError(
                f"The output '{output}' of {type(self._job.tool).__name__} is a link to a temporary file, or a part "
                f"of one, and would be lost with it: {real}. Have the tool write a copy, or leave out temporary()."
            )

    def _name(self, rows: list[int]) -> None:
        job, now, taken = self._job, time.strftime("%Y%m%d_%H%M%S"), self._taken
        names: dict[int, dict[str, str]] = {}
        for row in rows:
            names[row] = {}
            for field, wanted in job.rows.names[row].items():
                wanted = wanted.replace(TIMESTAMP, now)
                variants = (fitted(each, self._assets) for each in _variants(wanted, job.row_keys[row]))
                taken.add(folded(name := next(each for each in variants if folded(each) not in taken)))
                names[row][field] = name
        if offered := [name for each in names.values() for name in each.values()]:
            note_offered(self.folder, offered)
        self._names.update(names)


def _variants(name: str, key: str) -> Iterator[str]:
    """A name, then others like it. The mark goes before the suffixes, which tell a reader the format."""
    yield name
    stem, suffix = split_format(name)
    for length in range(6, len(key)):
        yield f"{stem}-{key[:length]}{suffix}"
