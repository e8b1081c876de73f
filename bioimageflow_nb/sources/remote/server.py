"""What is asked of any server, and how a request that fails is tried again."""

import contextvars
import io
import random
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import BinaryIO, NamedTuple

from bioimageflow_nb.core.observing import unobserved
from bioimageflow_nb.core.text.addresses import WEB

SIDE_BY_SIDE = 16
TIMEOUT_SECONDS = 60
WAITS = (0.05, 0.1, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0)
_PASSING = (408, 429, 500, 502, 503, 504)
_jitter = random.Random()  # Not the shared one, which a tool may have seeded.


class Entry(NamedTuple):
    """What a server says of a file. `version` changes with its content, and is None if nothing that is said does."""

    size: int | None
    version: str | None
    is_web_page: bool = False


class ServerError(OSError):
    """A server did not give what was asked for, which says nothing of the file."""


class BusyError(ServerError):
    """Another try may succeed."""


class UnreachableError(BusyError, ConnectionError):
    """There was no reply at all."""


class Server(ABC):
    """Each method raises `FileNotFoundError` or `PermissionError` only where the server has said so."""

    can_list = False

    @abstractmethod
    def entry(self, url: str) -> Entry: ...

    @abstractmethod
    def _copy(self, url: str, span: slice | None, target: BinaryIO) -> None:
        """One try."""

    def read(self, url: str, span: slice | None = None) -> bytes:
        """`span` has a start and perhaps a stop, or else only a start that counts from the end."""

        def once() -> bytes:
            self._copy(url, span, target := io.BytesIO())
            return target.getvalue()

        return retried(once)

    def save(self, url: str, path: Path) -> None:
        def once() -> None:
            with path.open("wb") as target:
                self._copy(url, None, target)

        retried(once)

    def listing(self, url: str, *, recursive: bool) -> dict[str, Entry | None]:
        """What lies beneath a URL, by relative name. A folder has no entry."""
        raise ValueError(
            f"{url} is no file, and a web server does not list its folders. Name each file by its URL, as in "
            "Files()(files=[...]), or use the bucket's s3:// URL."
        )


def server_of(url: str) -> Server:
    if url.startswith(WEB):
        from bioimageflow_nb.sources.remote.web import WebServer

        return WebServer()
    if url.startswith("s3://"):
        from bioimageflow_nb.sources.remote.buckets import Buckets

        return Buckets()
    from bioimageflow_nb.sources.remote.others import FsspecServer

    return FsspecServer()


def retried[T](request: Callable[[], T]) -> T:
    """What a client reads of its own settings is no dependency of the tool that it serves."""
    with unobserved():
        for wait in WAITS:
            try:
                return request()
            except BusyError:
                time.sleep(wait * _jitter.uniform(0.5, 1))
        try:
            return request()
        except BusyError as error:
            raise type(error)(f"{error} That was tried {len(WAITS) + 1} times. Run it again later.") from None


def refusal(url: str, status: int, reason: str, how_to_log_in: str) -> OSError:
    if status in (404, 410):
        return FileNotFoundError(f"There is no file {url}.")
    said = f"The server of {url} answered {status} {reason}".rstrip() + "."
    if status in (401, 403):
        return PermissionError(f"{said} Check the URL, and {how_to_log_in}.")
    return BusyError(said) if status in _PASSING else ServerError(said)


def range_header(span: slice) -> str:
    """HTTP's form of a span, which includes its last byte.

    >>> range_header(slice(2, 10)), range_header(slice(2, None)), range_header(slice(-4, None))
    ('bytes=2-9', 'bytes=2-', 'bytes=-4')
    """
    if span.start < 0:
        return f"bytes={span.start}"
    return f"bytes={span.start}-{'' if span.stop is None else span.stop - 1}"


def side_by_side[T, R](function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """For calls that wait for a server. After an error, no further one is begun."""
    if len(items := list(items)) < 2:
        return list(map(function, items))
    context = contextvars.copy_context()
    with ThreadPoolExecutor(SIDE_BY_SIDE) as pool:
        return list(pool.map(lambda item: context.copy().run(function, item), items))
