"""The four ways to show a stored file in another place, and a test of which of them a file system allows."""

import errno
import os
import shutil
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, cast, get_args

from bioimageflow_nb.store.files import READ_ONLY, json_bytes, read_bytes, read_json, write_bytes

Mode = Literal["none", "pointer", "symlink", "copy", "hardlink"]
Scope = Literal["latest", "runs", "both"]
POINTER = ".bioimageflow-link.json"


@dataclass(frozen=True)
class OutputView:
    """Which of a workflow's files appear under `outputs/` after each run, and as what.

    Attributes:
        mode: "symlink", "hardlink", "copy", "pointer" (a small JSON file that names the stored one) or "none".
        scope: "latest" for one folder per node, "runs" for one per run, or "both".
    """

    mode: Mode = "none"
    scope: Scope = "latest"

    def __post_init__(self) -> None:
        for name, choices in (("mode", get_args(Mode)), ("scope", get_args(Scope))):
            if (value := getattr(self, name)) not in choices:
                raise ValueError(f"An output view's {name} must be one of {', '.join(choices)}; got {value!r}.")

    def to_dict(self) -> dict[str, str]:
        return {"mode": self.mode, "scope": self.scope}

    @classmethod
    def _of(cls, value: object) -> "OutputView":
        if value is None or isinstance(value, OutputView):
            return value or cls()
        if isinstance(value, Mapping):
            return cls(value.get("mode", "none"), value.get("scope", "latest"))
        return cls(cast(Mode, value))


@dataclass(frozen=True)
class OutputViewCapability:
    """Whether a mode works in a store.

    Attributes:
        code: "ok", "invalid_mode", "permission_denied", "filesystem_unsupported" or "io_error".
        detail: The error, where it does not.
    """

    mode: str
    supported: bool
    code: str
    detail: str | None = None


def place(mode: Mode, source: str, path: str, final: str) -> None:
    """Make `path` show `source`. Links are relative, so that the store can move, to `final`, where `path` will lie."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    if mode == "copy":
        shutil.copyfile(source, path)
    elif mode == "hardlink":
        os.link(os.path.realpath(source), path)
    else:
        target = os.path.relpath(source, os.path.dirname(final))
        if mode == "symlink":
            os.symlink(target, path, target_is_directory=os.path.isdir(source))
        else:
            write_bytes(path, json_bytes({"target": target.replace(os.sep, "/")}))


def followed(path: str) -> str:
    """What a pointer file names. Any other path as it is."""
    if not path.endswith(POINTER):
        return path
    folder = os.path.realpath(os.path.dirname(path))
    if not (pointer := read_json(path)):
        raise ValueError(f"The pointer {path} is missing or damaged. Call wf.export_outputs(mode='pointer').")
    return os.path.normpath(os.path.join(folder, pointer["target"]))


def probe(root: str, mode: str) -> OutputViewCapability:
    if mode not in get_args(Mode):
        return OutputViewCapability(mode, False, "invalid_mode", f"The modes are {', '.join(get_args(Mode))}.")
    try:
        if mode != "none":
            os.makedirs(root, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=".probe-", dir=root) as folder:
                _try_out(cast(Mode, mode), os.path.realpath(folder))
    except OSError as error:
        return OutputViewCapability(mode, False, _CODES.get(error.errno, "io_error"), str(error))
    return OutputViewCapability(mode, True, "ok")


def _try_out(mode: Mode, folder: str) -> None:
    source, shown = os.path.join(folder, "stored", "file"), os.path.join(folder, "shown")
    write_bytes(source, b"probe")
    paths = [shown + POINTER if mode == "pointer" else shown]
    place(mode, source, paths[0], paths[0])
    if mode == "symlink":
        place(mode, os.path.dirname(source), f"{shown}-folder", shown)
        paths.append(os.path.join(f"{shown}-folder", "file"))
    if any(read_bytes(followed(path)) != b"probe" for path in paths):
        raise OSError(errno.ENOTSUP, f"A {mode} can be made here, but does not read back.")


_CODES: dict[int | None, str] = {
    **dict.fromkeys(READ_ONLY, "permission_denied"),
    **dict.fromkeys((errno.ENOTSUP, errno.ENOSYS, errno.EXDEV), "filesystem_unsupported"),
}
