"""Put a result in a folder or a bucket of the user's choice, where it replaces nothing but an earlier one of ours."""

import contextlib
import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from bioimageflow_nb.core.disk.busy_files import once_free
from bioimageflow_nb.core.observing import current_reads, unobserved
from bioimageflow_nb.core.observing.reads import FILE
from bioimageflow_nb.core.text.addresses import Url, inside
from bioimageflow_nb.store.outputs.user_files import replacing

if TYPE_CHECKING:
    from bioimageflow_nb.sources.remote.buckets import Buckets

_RECEIPT = ".bioimageflow-copy.json"
_RECEIPT_VERSION = 1
_ROOT, _DRAFT = "zarr.json", ".bioimageflow-draft"


def _buckets(url: Url) -> "Buckets":
    from bioimageflow_nb.sources.remote.buckets import Buckets

    if not url.startswith("s3://"):
        raise ValueError(f"{url} is a URL of a web server, which is only read. Give a path, or an s3:// URL.")
    return Buckets()


@contextlib.contextmanager
def replacing_anywhere(path: Path | Url, kind: str, is_ours: Callable[[Path], bool]) -> Iterator[Path]:
    """Like `replacing`, also for a file in a bucket."""
    if not isinstance(path, Url):
        with replacing(path, kind, is_ours) as draft:
            yield draft
        return
    buckets = _buckets(path)
    with tempfile.TemporaryDirectory() as folder:
        former, draft = Path(folder, "former"), Path(folder, "draft")
        with contextlib.suppress(FileNotFoundError):
            buckets.save(path, former)
            if former.stat().st_size and not is_ours(former):
                raise FileExistsError(f"{path} holds something other than {kind}. Choose another name, or delete it.")
        yield draft
        buckets.upload(draft, path)


class ZarrDelivery:
    """The copy of one zarr. A receipt in it lists its files with their digests, so an edit or an addition is seen.

    A bucket cannot rename. So the receipt is written first and the zarr's own description last: what is cut short in
    between opens as no image, and is still known as ours.
    """

    def __init__(self, folder: Path | Url, name: str, inputs: list[str]) -> None:
        """Refuses at once, before any pixel is computed."""
        if folder.name.lower().endswith(".zarr"):
            raise ValueError(
                f"path is the folder that gets a zarr for each row, so it cannot be {folder.name}. To name them, pass "
                "output_templates={'path': '{image.base}.ome.zarr'}."
            )
        self._where = inside(str(folder), name)
        with unobserved():
            self._place = _InBucket(Url(self._where)) if isinstance(folder, Url) else _OnDisk(Path(self._where))
            if any(map(self._place.holds, inputs)):
                raise ValueError(f"{self._where} is an input of this row, so it is not replaced. Choose another path.")
            self._own_files()

    def copy(self, source: Path) -> None:
        place = self._place
        with unobserved():
            former = self._own_files()
            new = {name: _digest((source / name).read_bytes()) for name in _files_in(source)}
            self._write_receipt({name: [each[name] for each in (former, new) if name in each] for name in former | new})
            place.remove([_ROOT] if _ROOT in former else [])
            place.remove(list(former.keys() - new.keys()))
            place.put({name: source / name for name in new if name != _ROOT and former.get(name) != new[name]})
            place.put({_ROOT: source / _ROOT})
            self._write_receipt({name: [digest] for name, digest in new.items()})
        if reads := current_reads():  # So the row runs again once its copy is deleted or replaced.
            reads.note(FILE, self._where)

    def _own_files(self) -> dict[str, str]:
        """The digest of each file that is there, provided that all are as we wrote them."""
        names, listed = self._place.names(), dict[str, list[str]]()
        if _RECEIPT in names:
            with contextlib.suppress(ValueError, KeyError, TypeError):
                receipt = json.loads(self._place.read(_RECEIPT))
                listed = dict(receipt["files"]) if receipt["version"] == _RECEIPT_VERSION else {}
        names = [name for name in names if name != _RECEIPT and (name in listed or not _is_litter(name))]
        foreign = [name for name in names if name not in listed]
        found = {} if foreign else self._place.digests(names, listed)
        if foreign := foreign or [name for name, digest in found.items() if digest not in listed[name]]:
            raise FileExistsError(
                f"{self._where} holds something that SaveOmeZarr did not write ({foreign[0] or 'it is a file'}), so it "
                "is not replaced. Choose another path, or delete it."
            )
        return found

    def _write_receipt(self, files: dict[str, list[str]]) -> None:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "receipt").write_text(
                json.dumps({"version": _RECEIPT_VERSION, "files": files}, sort_keys=True)
            )
            self._place.put({_RECEIPT: Path(folder, "receipt")})


class _OnDisk:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def holds(self, path: str) -> bool:
        return Path(path).resolve().is_relative_to(self._folder.resolve())

    def names(self) -> list[str]:
        return [""] if self._folder.is_file() else _files_in(self._folder)

    def read(self, name: str) -> bytes:
        return (self._folder / name).read_bytes()

    def digests(self, names: list[str], _expected: object) -> dict[str, str]:
        return {name: _digest(self.read(name)) for name in names}

    def put(self, files: dict[str, Path]) -> None:
        for name, source in files.items():
            (target := self._folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, draft := self._folder / _DRAFT)
            once_free(os.replace, draft, target)

    def remove(self, names: list[str]) -> None:
        for name in names:
            (self._folder / name).unlink(missing_ok=True)
            with contextlib.suppress(OSError):  # It ends at the first folder that is not empty.
                os.removedirs((self._folder / name).parent)


class _InBucket:
    def __init__(self, url: Url) -> None:
        self._url, self._buckets = url, _buckets(url)
        self._tags: dict[str, str] = {}

    def holds(self, path: str) -> bool:
        return f"{path}/".startswith(f"{self._url}/")

    def names(self) -> list[str]:
        listing = self._buckets.listing(self._url, recursive=True)
        self._tags = {name: (entry.version or "").split(" ")[0].strip('"') for name, entry in listing.items() if entry}
        return list(self._tags)

    def read(self, name: str) -> bytes:
        return self._buckets.read(self._url.joined(name))

    def digests(self, names: list[str], expected: dict[str, list[str]]) -> dict[str, str]:
        """An ETag is mostly the digest already, though not in an encrypted bucket."""

        def digest(name: str) -> str:
            return self._tags[name] if self._tags[name] in expected[name] else _digest(self.read(name))

        return dict(zip(names, _side_by_side(digest, names), strict=True))

    def put(self, files: dict[str, Path]) -> None:
        _side_by_side(lambda name: self._buckets.upload(files[name], self._url.joined(name)), files)

    def remove(self, names: list[str]) -> None:
        self._buckets.remove([self._url.joined(name) for name in names])


def _side_by_side[T](function: Callable[[str], T], names: Iterable[str]) -> list[T]:
    from bioimageflow_nb.sources.remote.server import side_by_side

    return side_by_side(function, names)


def _files_in(folder: Path) -> list[str]:
    return [(root / name).relative_to(folder).as_posix() for root, _, names in folder.walk() for name in names]


def _is_litter(name: str) -> bool:
    """What a file browser or a copy that was cut short leaves. It stays."""
    return name.rpartition("/")[2] in (".DS_Store", "Thumbs.db", _DRAFT)


def _digest(data: bytes) -> str:
    return hashlib.md5(data, usedforsecurity=False).hexdigest()
