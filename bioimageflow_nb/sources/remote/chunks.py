"""The chunks of one zarr array at a URL. One that cannot be read is never taken for an empty one."""

import asyncio
import functools
from typing import Any

from zarr.abc.store import OffsetByteRequest, RangeByteRequest, Store

from bioimageflow_nb.sources.remote.server import ServerError, server_of

_NO_SUCH_KEY = "no-such-chunk"


class ChunkStore(Store):
    """`description` is the name of the array's own JSON file."""

    supports_writes = supports_deletes = supports_listing = False

    def __init__(self, url: str, description: str) -> None:
        super().__init__(read_only=True)
        self._url, self._description, self._server = url, description, server_of(url)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ChunkStore) and other._url == self._url

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        data = await asyncio.to_thread(self._read, key, _span(byte_range))
        return None if data is None else prototype.buffer.from_bytes(data)

    def _read(self, key: str, span: slice | None) -> bytes | None:
        url = f"{self._url}/{key}"
        try:
            return self._server.read(url, span)
        except FileNotFoundError:
            self._check_still_there()
            return None
        except PermissionError:
            if not self._forbids_what_is_missing:
                raise
        self._check_still_there()
        try:  # The refusal may have been a passing one.
            return self._server.read(url, span)
        except PermissionError:
            return None

    def _check_still_there(self) -> None:
        """Once an array is deleted or a token has expired, every chunk looks empty."""
        try:
            self._server.read(f"{self._url}/{self._description}")
        except FileNotFoundError:
            raise ServerError(f"{self._url} has gone since it was opened.") from None

    @functools.cached_property
    def _forbids_what_is_missing(self) -> bool:
        """As a bucket does that may be read and not listed."""
        try:
            self._server.read(f"{self._url}/{_NO_SUCH_KEY}")
        except (FileNotFoundError, PermissionError) as error:
            return isinstance(error, PermissionError)
        return False

    def _unsupported(self, *_: Any, **__: Any) -> Any:
        raise NotImplementedError(f"{self._url} is only read, chunk by chunk.")

    get_partial_values = exists = set = delete = list = list_prefix = list_dir = _unsupported


def _span(request: Any) -> slice | None:
    if request is None:
        return None
    if isinstance(request, RangeByteRequest):
        return slice(request.start, request.end)
    return slice(request.offset if isinstance(request, OffsetByteRequest) else -request.suffix, None)
