"""Buckets of S3, or of any service that speaks its protocol. Keys and endpoint are those of the AWS command."""

import contextlib
import functools
import os
import shutil
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from bioimageflow_nb.core.observing import unobserved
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
    side_by_side,
)

KEYS_PER_PAGE = 1000  # The most that S3 gives.
_HOW_TO_LOG_IN = "AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL"
_lock = threading.Lock()


class Buckets(Server):
    can_list = True

    def __init__(self) -> None:
        with unobserved(), _lock:
            self._client = _client(frozenset(item for item in os.environ.items() if item[0].startswith("AWS_")))

    def entry(self, url: str) -> Entry:
        if not _place(url)["Key"]:
            raise FileNotFoundError(f"{url} is a bucket, and no file.")
        reply = self._ask("head_object", url, **_place(url))
        return _entry(reply["ContentLength"], reply)

    def _copy(self, url: str, span: slice | None, target: BinaryIO) -> None:
        with _translated(url):
            reply = self._client.get_object(**_place(url), **({"Range": range_header(span)} if span else {}))
            with contextlib.closing(reply["Body"]) as body:
                shutil.copyfileobj(body, target)

    def listing(self, url: str, *, recursive: bool) -> dict[str, Entry | None]:
        bucket, prefix = _place(f"{url}/").values()
        options = {"Bucket": bucket, "Prefix": prefix, "MaxKeys": KEYS_PER_PAGE} | (
            {} if recursive else {"Delimiter": "/"}
        )
        found: dict[str, Entry | None] = {}
        while True:
            page = self._ask("list_objects_v2", url, **options)
            found |= {each["Prefix"][len(prefix) : -1]: None for each in page.get("CommonPrefixes", ())}
            files = (each for each in page.get("Contents", ()) if not each["Key"].endswith("/"))
            found |= {each["Key"][len(prefix) :]: _entry(each["Size"], each) for each in files}
            if not page.get("IsTruncated"):
                return found
            options["ContinuationToken"] = page["NextContinuationToken"]

    def upload(self, path: Path, url: str) -> None:
        """The file appears whole, or not at all."""

        def once() -> None:
            with _translated(url), path.open("rb") as file:
                self._client.put_object(**_place(url), Body=file)

        retried(once)

    def remove(self, urls: list[str]) -> None:
        side_by_side(lambda url: self._ask("delete_object", url, **_place(url)), urls)

    def _ask(self, method: str, url: str, **options: Any) -> Any:
        def once() -> Any:
            with _translated(url):
                return getattr(self._client, method)(**options)

        return retried(once)


def _place(url: str) -> dict[str, str]:
    bucket, _, key = url.removeprefix("s3://").partition("/")
    return {"Bucket": bucket, "Key": key}


def _entry(size: int, said: dict[str, Any]) -> Entry:
    """The ETag follows the content, so a file that is uploaded again as it was is still the same."""
    return Entry(size, f"{tag} {size}" if (tag := said.get("ETag")) else None)


@contextlib.contextmanager
def _translated(url: str) -> Iterator[None]:
    from botocore import exceptions

    try:
        yield
        return
    except exceptions.ClientError as error:
        status = error.response["ResponseMetadata"]["HTTPStatusCode"]
        code = error.response["Error"].get("Code", "")
        failure = refusal(url, status, code if code.isalpha() else "", _HOW_TO_LOG_IN)
        if code == "NoSuchBucket":
            failure = FileNotFoundError(f"There is no bucket for {url}. Check its name, and AWS_ENDPOINT_URL.")
    except exceptions.SSLError:
        failure = ServerError(f"The server of {url} has no valid certificate. Name your CA's in AWS_CA_BUNDLE.")
    except exceptions.ConnectionError:
        failure = UnreachableError(f"The server of {url} does not answer. Is AWS_ENDPOINT_URL right?")
    except (exceptions.HTTPClientError, exceptions.IncompleteReadError, exceptions.FlexibleChecksumError):
        failure = BusyError(f"The server of {url} broke off its reply.")
    except exceptions.BotoCoreError as error:
        failure = ServerError(f"Cannot ask for {url}: {error}")
    raise failure  # Outside the handler, since a server's complaint may quote the key's id.


@functools.lru_cache(maxsize=1)
def _client(_settings: object) -> Any:
    try:
        import boto3
        from botocore import UNSIGNED
        from botocore.config import Config
    except ModuleNotFoundError:
        raise ValueError("To use an s3:// URL, install the extra `s3`, or run `pip install boto3`.") from None

    session = boto3.Session()
    config = Config(
        signature_version=None if session.get_credentials() else UNSIGNED,  # Public buckets need no keys.
        retries={"total_max_attempts": 1},
        max_pool_connections=4 * SIDE_BY_SIDE,
        read_timeout=TIMEOUT_SECONDS,
        request_checksum_calculation="when_required",  # Many other services lack the newer checksums.
    )
    return session.client("s3", config=config)
