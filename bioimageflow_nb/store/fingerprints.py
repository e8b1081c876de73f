"""Notice that an input file has changed, without reading an unchanged one twice."""

import contextlib
import os
import stat
import threading
import time
from collections.abc import Callable

from bioimageflow_nb.core.disk.status import status_of
from bioimageflow_nb.core.observing.reads import ABSENT
from bioimageflow_nb.core.text.urls import is_url
from bioimageflow_nb.store.files import content_digest, digest_of, files_under
from bioimageflow_nb.store.journal import Journal
from bioimageflow_nb.store.sampling import Listing, is_read_whole, sampled_digest

CONTENT_LIMIT = 1 << 30
# File times advance in ticks, so a second write within one tick leaves no trace in them.
_TICK_NS = 20_000_000
_COARSE_TICK_NS = 2_000_000_000
_DATABASES = (".db", ".db3", ".sqlite", ".sqlite3")
# What the memo has of folders and very large files: a state's digest, where a sample was met, and that it can mislead.
_LISTED, _MET, _MISLEADS = _NOTES = "listed", "met", "misleads"


class DigestMemo:
    """The digest of each file's content, remembered under its path, size, times and inode."""

    def __init__(self, folder: str) -> None:
        self._journal = Journal(folder)
        self._known: dict[str, str] | None = None
        self._unsaved: list[tuple[str, str]] = []
        self._lock = threading.Lock()

    def digest(self, path: str, status: os.stat_result) -> str:
        state = f"{_state(status)} {path}"
        if known := self._recall(state):
            return known
        settled = _wait_for_next_tick(status.st_ctime_ns)
        digest = content_digest(path)
        if settled and _state(status_of(path)) == _state(status):
            self._remember(state, digest)
        return digest

    def sample(self, path: str, files: Listing, state: str) -> str:
        """For what is too large to read whole. A copy that keeps the times of writing has the same digest.

        So may an edit that puts those times back. That shows as a second `state` of one path with the same sample,
        which from then on is trusted nowhere.
        """
        only_here = digest_of([path, state])
        if not all(stat.S_ISREG(each.st_mode) and not name.lower().endswith(_DATABASES) for name, each in files):
            return only_here
        if known := self._recall(f"{_LISTED} {state} {path}"):
            return known
        try:
            digest = sampled_digest(path, files)
        except OSError:
            return only_here
        if not is_read_whole(files):
            if self._recall(f"{_MET} {digest} {path}") not in (None, state):
                self._remember(f"{_MISLEADS} {digest}", path)
            self._remember(f"{_MET} {digest} {path}", state)
            digest = only_here if self._recall(f"{_MISLEADS} {digest}") else digest
        if _wait_for_next_tick(_last_change(files)):
            self._remember(f"{_LISTED} {state} {path}", digest)
        return digest

    def _recall(self, key: str) -> str | None:
        with self._lock:
            if self._known is None:
                self._known = self._saved()
            return self._known.get(key)

    def _remember(self, key: str, value: str) -> None:
        with self._lock:
            assert self._known is not None, "It has been looked for."
            self._known[key] = value
            self._unsaved.append((key, value))

    def _saved(self) -> dict[str, str]:
        return {state: digest for batch in self._journal.read() for state, digest in batch}

    def prune(self) -> None:
        """Forget the files that have since changed or gone. No run may be in progress."""
        entries = self._saved()
        if len(kept := [entry for entry in entries.items() if _is_current(entry[0])]) < len(entries):
            self._journal.replace([kept] if kept else [])

    def save(self) -> None:
        with self._lock:
            if self._unsaved:
                try:
                    self._journal.append(self._unsaved)
                finally:
                    self._journal.close()
                self._unsaved = []


class Fingerprints:
    """The fingerprints of one run. Each path keeps the one that it had when the run first met it."""

    def __init__(self, memo: DigestMemo, of_urls: Callable[[list[str]], list[str]] | None = None) -> None:
        self._memo, self._of_urls = memo, of_urls
        self._seen: dict[str, tuple[str, str]] = {}

    def of_all(self, paths: list[str]) -> dict[str, str]:
        """Servers are asked side by side."""
        urls = list(dict.fromkeys(path for path in paths if "://" in path and path not in self._seen and is_url(path)))
        for url, fingerprint in zip(urls, self._of_urls(urls), strict=True) if urls and self._of_urls else ():
            self._seen.setdefault(url, (fingerprint, ""))
        return {path: self.of(path) for path in paths}

    def of(self, path: str) -> str:
        """By content for a file, and by a listing and a sample for a folder or a very large file."""
        if path not in self._seen:
            self._seen[path] = self._take(path)
        return self._seen[path][0]

    def has_changed(self, path: str) -> bool:
        """Whether the path is no longer what `of` said."""
        fingerprint, state = self._seen[path]
        with contextlib.suppress(OSError):
            if _state(status_of(path)) == state:
                return False
        now, new_state = self._take(path)
        return now != fingerprint or (state.startswith(_LISTED) and new_state != state)

    def afresh(self, path: str) -> str:
        """As the path is now, whatever the run has seen of it."""
        return self._take(path)[0]

    def _take(self, path: str) -> tuple[str, str]:
        if self._of_urls and is_url(path):
            return self._of_urls([path])[0], ""
        try:
            status = status_of(path)
            if stat.S_ISDIR(status.st_mode):
                return self._sampled(path, list(files_under(path)))
            if path.lower().endswith(_DATABASES):
                return _database_digest(path), ""
            if stat.S_ISREG(status.st_mode) and status.st_size <= CONTENT_LIMIT:
                return self._memo.digest(path, status), _state(status)
            return self._sampled(path, [("", status)])[0], _state(status)
        except NotADirectoryError:  # An image inside a file, such as "plate.czi/3".
            return self._take(os.path.dirname(path))
        except OSError:
            # The tool will meet the same error, and it is then reported for its row.
            return ABSENT, ""

    def _sampled(self, path: str, files: Listing) -> tuple[str, str]:
        state = _listing_digest(files)
        return self._memo.sample(path, files, state), f"{_LISTED} {state}"


def _state(status: os.stat_result) -> str:
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"


def _is_current(remembered: str) -> bool:
    if remembered.startswith(_NOTES):  # They are few, and an edit is told by the one before it.
        return True
    *state, path = remembered.split(" ", 4)
    try:
        return _state(status_of(path)) == " ".join(state)
    except OSError:
        return False


def _database_digest(path: str) -> str:
    """With its log of recent changes. It is not read, since closing it would drop every lock of this process on it."""
    files = [os.stat(each) for each in (path, f"{path}-wal") if os.path.exists(each)]
    _wait_for_next_tick(max((status.st_mtime_ns for status in files), default=0))
    return digest_of([path, *((status.st_size, status.st_mtime_ns) for status in files if status.st_size)])


def _last_change(files: Listing) -> int:
    return max((status.st_ctime_ns for _, status in files), default=0)


def _listing_digest(files: Listing) -> str:
    _wait_for_next_tick(_last_change(files))
    return digest_of([(name, status.st_size, status.st_mtime_ns, status.st_ctime_ns) for name, status in files])


def _wait_for_next_tick(changed_ns: int) -> bool:
    """Wait until a further write would show in the file's times. False where that would take too long."""
    age = abs(time.time_ns() - changed_ns)
    if changed_ns % 1_000_000_000 == 0:
        return age > _COARSE_TICK_NS
    if age < _TICK_NS:
        time.sleep((_TICK_NS - age) / 1e9)
    return True
