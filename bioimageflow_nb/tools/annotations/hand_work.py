"""Find the hand work of one image in the user's folder, and change it.

An image is known by its place, seen from that folder, and by its pixels. Each file that a lookup opens is named after
one of these or both, and no folder is listed, so a step that reads one image's work depends on no other's.

A step's result has only its name for a place, and a setting may change that, as from `cell_max` to `cell_mean`. So it
is also known by its origin, the `cell` with which all its names begin.
"""

import os
import re
from collections.abc import Callable, Iterable
from itertools import takewhile
from pathlib import Path
from typing import Any, Literal

import numpy as np
import xxhash

from bioimageflow_nb.authoring import open_image
from bioimageflow_nb.core.text.addresses import Url, alias_in, name_of
from bioimageflow_nb.core.text.names import split_format
from bioimageflow_nb.core.text.suggest import suggest
from bioimageflow_nb.core.text.urls import is_url
from bioimageflow_nb.sources import Source
from bioimageflow_nb.store.assets import stored_name
from bioimageflow_nb.store.files import digest_of, is_store
from bioimageflow_nb.tools.annotations import files

type Kind = Literal["scribbles", "regions", "corrections", "set_aside"]
type Record = dict[str, Any]

# The name of each kind's file, and the key of its records there.
_FILES: dict[Kind, tuple[str, str]] = {
    "scribbles": ("scribbles.json", "strokes"),
    "regions": ("regions.geojson", "features"),
    "corrections": ("corrections.json", "edits"),
    "set_aside": ("corrections-set-aside.json", "edits"),
}
_RESULT = "result:"  # A step's result has a new path after each change, and keeps only its name.
_ORIGIN = "origin:"
# What the engine adds to keep apart the results of files of one name, and a template's timestamp.
_FLEETING = re.compile(r"-[0-9a-f]{6,}(?=[_./-]|$)|\d{8}_\d{6}")
_OF_A_GROUP = re.compile(r".*?_(stack|mosaic)")  # Such a result is named after a row, and not after a file.
_CHOOSE = "Open it in the Annotator, and choose there whether to keep that work or to start afresh."
_WHOLE_VOXELS, _PATCHES, _MOST_PATCHES, _PATCH_SIDE = 2**24, 12, 120, 256


class ReplacedImageError(ValueError):
    """Hand work was done on other pixels than its image has now, or may have been."""


class HandWork:
    """The scribbles, regions and corrections of one image. Nothing is kept in memory, so any number may be open.

    `made_from` gives the user's files behind a step's result. It is asked when work on one begins.

    Attributes:
        source: The image, as a step sees it.
        sizes: Of its axes in time and space, in the order TZYX.
        pixels: A digest of the image's values.
        is_recognisable: False for a large image of which only blank patches were seen, as they may be in any other.
    """

    def __init__(
        self, image: Any, folder: str | os.PathLike[str], made_from: Callable[[], Iterable[str]] = tuple
    ) -> None:
        files.check_folder(os.fspath(folder))
        self.folder, self.source = os.fspath(folder), open_image(image)
        self.sizes = grid_of(self.source)
        self._place = _place_of(image, self.folder)
        self.pixels, self.is_recognisable = _recognise(self.source)
        self.name = _name_at(self._place)
        self._own = f"{stem_of(self.name)}-{digest_of([self._place, self.pixels])[:12]}"
        self._made_from = made_from

    def read(self, kind: Kind) -> list[Record]:
        """
        Raises:
            ReplacedImageError: If the work that was found may be that of another image.
        """
        return self._records(found, kind) if (found := self._find()) else []

    def change(self, kind: Kind, change: Callable[[list[Record]], list[Record]]) -> None:
        """Save what `change` makes of the records, as they are on the disk at that moment."""
        with files.locked(self.folder):
            records = change(self.read(kind))
            self._settle(self._find(), self._keys())
            self._write(kind, records)

    def resolve(self, *, keep: bool) -> None:
        """For an image that has replaced another: copy the work to it, or start afresh. The other's files stay."""
        with files.locked(self.folder):
            if self._exists(self._own) or not (earlier := self._earlier() or self._lookalike()):
                return
            if keep and (sizes := self._about(earlier)["sizes"]) != self.sizes:
                raise ValueError(f"The work was done on an image of {sizes}, and this one has {self.sizes}.")
            keys = self._keys()
            if keep:
                self._copy(earlier)
            self._settle(None, keys)

    def _find(self) -> str | None:
        if self._exists(self._own):
            return self._own
        if self.is_recognisable and (moved := self._moved()):
            return moved
        if earlier := self._earlier():
            how = "computed anew, with other pixels," if self._place.startswith(_RESULT) else "replaced"
            raise ReplacedImageError(
                f"{self.name} has been {how} since the hand work in {os.path.join(self.folder, earlier)} was done on "
                f"it. {_CHOOSE}"
            )
        if lookalike := self._lookalike():
            raise ReplacedImageError(
                f"{self.name} is too empty to tell whether it is the image, moved or copied, of the hand work in "
                f"{os.path.join(self.folder, lookalike)}. {_CHOOSE}"
            )
        return self._original() if self.is_recognisable else None

    def _original(self) -> str | None:
        """The work on these pixels under the same name, of which this is a copy in another folder or format."""
        places = self._places()
        names = filter(self._is_namesake, reversed(places))
        return self._unrivalled(max(names, key=lambda name: self._likeness(places[name]), default=None))

    def _lookalike(self) -> str | None:
        """The work that would follow to an image that is not recognisable, if it were."""
        name = None if self.is_recognisable else self._moved() or self._original()
        return name if name and self._has_records(name) else None

    def _moved(self) -> str | None:
        """The work on these very pixels, if they are no longer where it was done."""
        left = {name: self._likeness(place) for name, place in self._places().items() if self._has_left(place)}
        best = [name for name, each in left.items() if each == max(left.values())]
        if len(best) > 1:
            raise self._which_of(best)
        return self._unrivalled(best[0] if best else None)

    def _unrivalled(self, chosen: str | None) -> str | None:
        """Work that goes further on another copy may as well be this image's."""
        if chosen is None:
            return None
        places = self._places()
        there = places.pop(chosen)
        old, new = (place.split("/")[: -self._likeness(there) or None] for place in (there, self._place))
        for name, place in places.items():
            if (parts := place.split("/"))[: len(old)] == old and self._is_there("/".join(new + parts[len(old) :])):
                continue  # That image has come along, and keeps its work.
            if (self._is_namesake(name) or self._has_left(place)) and self._ids(name) - self._ids(chosen):
                raise self._which_of([chosen, name])
        return chosen

    def _which_of(self, names: list[str]) -> ValueError:
        return ValueError(
            f"{self.name} has the pixels of several images, moved or copied, whose hand work is in "
            f"{' and '.join(names)} of {self.folder}. Move those that are not its own out of that folder. Once you "
            "have drawn on it, they can go back."
        )

    def _is_namesake(self, name: str) -> bool:
        """A copy may have been made before its original was renamed."""
        places = [(about := self._about(name))["place"], *about.get("earlier_places", ())]
        return split_format(self.name)[0] in (split_format(_name_at(place))[0] for place in places)

    def _is_there(self, place: str) -> bool:
        return os.path.exists(os.path.normpath(os.path.join(os.path.realpath(self.folder), place)))

    def _ids(self, name: str) -> set[object]:
        return {record.get("id") for kind in _FILES for record in self._records(name, kind)}

    def _places(self) -> dict[str, str]:
        """Where each work on these pixels was done. The latest comes last."""
        return {name: self._about(name)["place"] for name in self._listed(self.pixels)}

    def _likeness(self, place: str) -> int:
        pairs = zip(place.split("/")[::-1], self._place.split("/")[::-1], strict=False)
        return sum(takewhile(bool, (theirs == ours for theirs, ours in pairs)))

    def _has_left(self, place: str) -> bool:
        if place.startswith(_RESULT) or self._place.startswith(_RESULT):
            return place.startswith(_RESULT) == self._place.startswith(_RESULT)
        if is_url(place):
            return False
        path: Any = os.path.normpath(os.path.join(os.path.realpath(self.folder), place))
        try:
            return not os.path.exists(path) or _recognise(open_image(path))[0] != self.pixels
        except (OSError, ValueError):
            return True

    def _earlier(self) -> str | None:
        """The latest work that was done in this place, or else on another result of its origin, if any is left."""
        keys = [self._place]
        if self._place.startswith(_RESULT):
            stem = split_format(self.name)[0]
            # A number goes on with the name of another file, as `cell_2` does beside `cell`.
            ends = [match.start() for match in re.finditer(r"_(?!\d)|$", stem)]
            keys += [_ORIGIN + stem[:end] for end in reversed(ends) if not _FLEETING.search(stem[end:])]
        names = (name for key in keys for name in self._listed(key)[-1:])
        return next(filter(self._has_records, names), None)

    def _keys(self) -> list[str]:
        """Those under which the index must list this work. A result that would not be found again is refused."""
        if not self._place.startswith(_RESULT) or self._exists(self._own):
            return [self._place, self.pixels]
        stem = split_format(self.name)[0]
        stems = (split_format(name_of(path))[0] for path in self._made_from())
        origin = max((each for each in stems if f"{stem}_".startswith((f"{each}_", f"{each}-"))), key=len, default="")
        if not origin and (group := _OF_A_GROUP.match(stem)):
            origin = group[0]
        if _FLEETING.search(self._place.removeprefix(_RESULT).replace(origin, "", 1)):
            raise ValueError(
                f"{self.name} is a step's result that gets another name whenever a setting changes, as those of files "
                "that share a name do, so work on it would not be found again. Pass the raw files, as in raw['path'], "
                "to the Annotator and as the image of its steps. Or give the files names that differ."
            )
        return [self._place, self.pixels, _ORIGIN + (origin or stem)]

    def _settle(self, found: str | None, keys: list[str]) -> None:
        """Give the work this image's own name. The index comes first, so it is found wherever a crash stops this."""
        for key in keys:
            if (names := self._listed(key))[-1:] != [self._own]:
                files.write(self._index(key), {"folders": [*(each for each in names if each != self._own), self._own]})
        if found is not None and found != self._own:
            if self._has_left(self._about(found)["place"]):
                os.rename(os.path.join(self.folder, found), os.path.join(self.folder, self._own))
            else:
                self._copy(found)
        about = {"place": self._place, "pixels": self.pixels, "sizes": self.sizes}
        if (before := self._about(self._own)) is None or before["place"] != self._place:
            if before:
                about["earlier_places"] = [*before.get("earlier_places", ()), before["place"]]
            files.write(os.path.join(self.folder, self._own, "image.json"), {"image": about})

    def _copy(self, name: str) -> None:
        for kind in _FILES:
            if records := self._records(name, kind):
                self._write(kind, records)

    def _index(self, key: str) -> str:
        return os.path.join(self.folder, files.INDEX, f"{digest_of(key)[:20]}.json")

    def _listed(self, key: str) -> list[str]:
        names = files.read(self._index(key), "folders") or ()
        return [name for name in names if name == os.path.basename(name) != os.pardir and self._exists(name)]

    def _exists(self, name: str) -> bool:
        return self._about(name) is not None

    def _about(self, name: str) -> Any:
        return files.read(os.path.join(self.folder, name, "image.json"), "image")

    def _has_records(self, name: str) -> bool:
        return any(self._records(name, kind) for kind in _FILES)

    def _records(self, name: str, kind: Kind) -> list[Record]:
        return list(files.read(os.path.join(self.folder, name, _FILES[kind][0]), _FILES[kind][1]) or ())

    def _write(self, kind: Kind, records: list[Record]) -> None:
        name, key = _FILES[kind]
        head = {"type": "FeatureCollection"} if kind == "regions" else {}
        files.write(os.path.join(self.folder, self._own, name), head | {key: records})


def rename_class(folder: str, old: str, new: str) -> None:
    """Strokes hold the number of their class, but regions its name, as QuPath wants it."""
    with files.locked(folder):
        known, (name, key) = files.classes_in(folder), _FILES["regions"]
        if old not in known:
            raise ValueError(f"There is no class {old!r}. {suggest(old, known, 'classes')}")
        files.check_classes(names := [new if each == old else each for each in known])
        for path in map(str, Path(folder).glob(f"*/{name}")):
            regions = files.read(path, key)
            classes = [(each.get("properties") or {}).get("classification") or {} for each in regions]
            if renamed := [each for each in classes if each.get("name") == old]:
                for each in renamed:
                    each["name"] = new
                files.write(path, {"type": "FeatureCollection", key: regions})
        files.write(os.path.join(folder, files.CLASSES), {"classes": names})


def stem_of(name: str) -> str:
    """How the folder of an image's work begins, for people to find it."""
    return re.sub(r"[^\w.-]|^\.", "_", split_format(name)[0])[:40]


def grid_of(source: Source) -> dict[str, int]:
    return {axis: size for axis, size in zip(source.axes or "", source.shape, strict=True) if axis in "TZYX"}


def _place_of(image: Any, folder: str) -> str:
    if is_url(image):
        url = Url.of(image)
        return url.replace(f"{alias}@", "") if (alias := alias_in(url)) else str(url)
    path = os.path.realpath(image)
    if any(each.name == "cache" and is_store(each.parent) for each in Path(path).parents):
        return _RESULT + stored_name(path)
    try:
        return os.path.relpath(path, os.path.realpath(folder)).replace(os.sep, "/")
    except ValueError:  # It is on another drive.
        return path.replace(os.sep, "/")


def _name_at(place: str) -> str:
    return name_of(place.removeprefix(_RESULT))


def _recognise(source: Source) -> tuple[str, bool]:
    """A digest of the pixels, and whether it tells this image from others. The file's format and tags do not count.

    A large image gives a dozen patches, and more as long as all were blank.
    """
    digest = xxhash.xxh3_128(f"{source.axes} {source.shape} {source.dtype.name}".encode())
    if source.size <= _WHOLE_VOXELS:
        digest.update(source[...].tobytes())
        return digest.hexdigest(), True
    # Multiples of irrational numbers spread the patches evenly, and off the diagonal.
    shares = np.arange(1, _MOST_PATCHES + 1)[:, None] * np.sqrt([2, 3, 5, 7, 11, 13][: source.ndim]) % 1
    sides = [
        min(size, _PATCH_SIDE) if axis in "YXS" else 1
        for axis, size in zip(source.axes or "", source.shape, strict=True)
    ]
    has_detail = False
    for count, corner in enumerate((shares * (np.array(source.shape) - sides + 1)).astype(int), 1):
        patch = source[tuple(map(slice, corner.tolist(), (corner + sides).tolist()))]
        digest.update(patch.tobytes())
        first = patch[tuple(slice(None if axis == "S" else 1) for axis in source.axes or "")]  # It may have a colour.
        has_detail = has_detail or np.broadcast_to(first, patch.shape).tobytes() != patch.tobytes()
        if has_detail and count >= _PATCHES:
            break
    return digest.hexdigest(), has_detail
