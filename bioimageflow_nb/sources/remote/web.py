"""A web server, over HTTP or HTTPS."""

import contextlib
import functools
import time
from collections.abc import Iterator
from email.utils import parsedate_to_datetime
from typing import BinaryIO

import requests

from bioimageflow_nb.core.text.addresses import alias_in, is_known, revealed
from bioimageflow_nb.sources.remote.server import (
    SIDE_BY_SIDE,
    TIMEOUT_SECONDS,
    BusyError,
    Entry,
    Server,
    ServerError,
    UnreachableError,
    range_header,
    refusal,
    retried,
)

_TICK_SECONDS = 2  # Of the times that a server states, and of the ETags that most make from them.
_PIECE_BYTES = 1 << 20


class WebServer(Server):
    def entry(self, url: str) -> Entry:
        entry, wait = retried(functools.partial(_entry, url))
        if wait:  # A second write in the same tick would leave no trace.
            time.sleep(wait)
            entry, wait = retried(functools.partial(_entry, url))
        return entry._replace(version=None) if wait else entry

    def _copy(self, url: str, span: slice | None, target: BinaryIO) -> None:
        with _request("GET", url, span) as reply:
            _check(url, reply)
            if span is not None and reply.status_code != 206:  # It knows no ranges.
                target.write(reply.content[span])
            else:
                target.writelines(reply.iter_content(_PIECE_BYTES))


def _entry(url: str) -> tuple[Entry, float]:
    """With the seconds until a further write would show in it."""
    with _request("HEAD", url) as reply:
        if reply.status_code not in (400, 403, 405, 501):
            return _entry_of(url, reply, reply.headers.get("Content-Length", ""))
    # A signed link is good for GET alone.
    with _request("GET", url, slice(0, 1)) as reply:
        size = reply.headers.get("Content-Range", reply.headers.get("Content-Length", ""))
        return _entry_of(url, reply, size.rpartition("/")[2])


def _entry_of(url: str, reply: requests.Response, size: str) -> tuple[Entry, float]:
    _check(url, reply)
    tag, modified = reply.headers.get("ETag", ""), reply.headers.get("Last-Modified", "")
    # A weak tag allows for other bytes.
    version = f"{tag} {size} {modified}" if modified or (tag and not tag.startswith("W/")) else None
    wait = 0.0
    with contextlib.suppress(KeyError, TypeError, ValueError):
        age = (parsedate_to_datetime(reply.headers["Date"]) - parsedate_to_datetime(modified)).total_seconds()
        wait = _TICK_SECONDS - age if 0 <= age < _TICK_SECONDS else 0.0
    is_page = reply.headers.get("Content-Type", "").startswith("text/html")
    return Entry(int(size) if size.isdecimal() else None, version, is_page), wait


def _check(url: str, reply: requests.Response) -> None:
    if reply.status_code not in (200, 203, 206):
        raise refusal(url, reply.status_code, reply.reason, "that its login or its token is still valid")


@contextlib.contextmanager
def _request(method: str, url: str, span: slice | None = None) -> Iterator[requests.Response]:
    if (alias := alias_in(url)) and not is_known(alias):
        raise ServerError(
            f"The login or the query of {url} was not written down, and this process does not have it. Give the whole "
            "URL again. Only 200 of them reach the tasks of a cluster, and none reaches a Dask worker."
        )
    headers = {"Accept-Encoding": "identity"} | ({"Range": range_header(span)} if span else {})
    try:
        with _session().request(method, revealed(url), headers=headers, stream=True, timeout=TIMEOUT_SECONDS) as reply:
            yield reply
            if method == "HEAD" or not reply.ok:
                _ = reply.content  # Only a connection that was read to its end is used again.
        return
    except requests.RequestException as error:
        failure = _failure(url, error)
    raise failure  # Outside the handler, since the cause quotes the query.


def _failure(url: str, error: requests.RequestException) -> ServerError:
    if isinstance(error, requests.exceptions.SSLError):
        return ServerError(f"The server of {url} has no valid certificate. Name your CA's in REQUESTS_CA_BUNDLE.")
    if isinstance(error, requests.ConnectionError | requests.Timeout):
        return UnreachableError(f"The server of {url} does not answer.")
    if isinstance(error, requests.exceptions.ChunkedEncodingError):
        return BusyError(f"The server of {url} broke off its reply.")
    return ServerError(f"Cannot ask for {url}: {type(error).__name__}. Check the URL.")


@functools.cache
def _session() -> requests.Session:
    session = requests.Session()
    for scheme in ("http://", "https://"):
        session.mount(scheme, requests.adapters.HTTPAdapter(pool_maxsize=SIDE_BY_SIDE, pool_block=True))
    return session
