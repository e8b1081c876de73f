"""Any other URL that fsspec knows, such as gs://. `open_source` reads these, and a workflow does not."""

from typing import BinaryIO

import fsspec

from bioimageflow_nb.sources.remote.server import Entry, Server


class FsspecServer(Server):
    def entry(self, url: str) -> Entry:
        filesystem, key = fsspec.url_to_fs(url)
        return Entry(filesystem.size(key), None)

    def _copy(self, url: str, span: slice | None, target: BinaryIO) -> None:
        filesystem, key = fsspec.url_to_fs(url)
        target.write(filesystem.cat_file(key, *((span.start, span.stop) if span else ())))
