"""The small JSON files of hand work, which are on the disk, whole, before a change counts as made."""

import contextlib
import json
import os
from collections.abc import Iterator, Sequence
from typing import Any

from bioimageflow_nb.core.disk.busy_files import once_free
from bioimageflow_nb.store.files import NewerFormatError, is_store, write_draft
from bioimageflow_nb.store.running.locks import acquire

VERSION = 1
INDEX = "index"
CLASSES = "classes.json"
MOST_CLASSES = 255


def read(path: str, key: str, *, is_alone: bool = False) -> Any:
    """What a file has under `key`, or None if there is no file. A damaged one is refused, so none is written over.

    If the key `is_alone` in our file of that name, one that holds more is somebody else's, and is refused too.
    """
    try:
        with open(path, "rb") as file:
            content = json.load(file)
        if (version := content.get("version", VERSION)) <= VERSION:
            if is_alone and (others := content.keys() - {"version", key}):
                raise FileExistsError(
                    f"{path} holds {min(others)!r}, and hand work needs a file of that name for its {key}. It has been "
                    "left as it is. Give it another name."
                )
            return content[key]
    except FileNotFoundError:
        return None
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise ValueError(
            f"{path} is damaged ({error!r:.80}), and has been left as it is. Restore it from a backup, or move it away."
        ) from error
    raise NewerFormatError(f"{path} has format {version}, from a newer bioimageflow-nb. Upgrade bioimageflow-nb.")


def write(path: str, content: dict[str, Any]) -> None:
    """A reader, or a power cut, finds the old content or the new. A record has its own line, for version control."""

    def text(value: Any) -> str:
        if isinstance(value, list) and value and isinstance(value[0], dict):
            return "[\n" + ",\n".join(map(text, value)) + "\n]"
        return json.dumps(value, allow_nan=False)

    members = (f'"{key}": {text(value)}' for key, value in {"version": VERSION, **content}.items())
    draft = write_draft(path, f"{{{', '.join(members)}}}\n".encode())
    try:
        with open(draft, "r+b") as file:
            os.fsync(file.fileno())
        once_free(os.replace, draft, path)
    except OSError:
        with contextlib.suppress(OSError):
            os.unlink(draft)
        raise


@contextlib.contextmanager
def locked(folder: str) -> Iterator[None]:
    """Other views, in this kernel or another, wait until the block ends."""
    check_folder(folder)
    os.makedirs(os.path.join(folder, INDEX), exist_ok=True)
    lock = acquire(os.path.join(folder, INDEX, "writing"), wait=True)
    try:
        yield
    finally:
        lock.release()


def make_folder(given: str | os.PathLike[str]) -> str:
    """The whole path of a folder for hand work, which is made if need be."""
    folder = around = os.path.realpath(given)
    while not is_store(around):
        if around == (around := os.path.dirname(around)):
            os.makedirs(folder, exist_ok=True)
            return folder
    raise ValueError(
        f"{folder} lies in the store {around}, which holds only what can be computed again and may be deleted. "
        "Keep hand work in a folder outside it."
    )


def check_folder(folder: str) -> None:
    """A misspelt or forgotten folder must not pass for one in which nothing was drawn."""
    if not os.path.isdir(folder):
        raise FileNotFoundError(
            f"There is no folder of hand work at {os.path.abspath(folder)}. Check its name, or start one with "
            "Annotator(image, folder=...). An empty folder will do."
        )


def classes_in(folder: str) -> list[str]:
    """The names of the classes. The first is painted as 1."""
    return list(read(os.path.join(folder, CLASSES), "classes", is_alone=True) or ())


def check_classes(names: Sequence[str]) -> None:
    are_names = not isinstance(names, str) and all(isinstance(name, str) and name.strip() for name in names)
    if not are_names or len(set(names)) < len(names):
        raise ValueError(f"classes must be names that differ, as in ['mitotic', 'other']; got {names!r:.200}.")


def declare_classes(folder: str, names: list[str]) -> list[str]:
    """Add classes at the end, and return all. Strokes hold numbers, so a name never moves to another."""
    check_classes(names)
    if len(names) > MOST_CLASSES:
        raise ValueError(f"There can be {MOST_CLASSES} classes; got {len(names)}.")
    if (known := classes_in(folder))[: len(names)] == names:
        return known
    with locked(folder):
        known = classes_in(folder)
        if known[: len(names)] != names[: len(known)]:
            raise ValueError(
                f"The classes of this folder are {known}, and {names} would give its strokes other meanings. Keep "
                "their order and add new ones at the end, or use another folder. To rename one, leave classes out, "
                "and call the Annotator's rename_class(old, new)."
            )
        write(os.path.join(folder, CLASSES), {"classes": (names := max(known, names, key=len))})
    return names
