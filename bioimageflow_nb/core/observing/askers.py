"""Find the code that asks something of a path, and say whether it could make a result of the answer."""

from __future__ import annotations

from typing import Any

_LIBRARY = __name__.partition(".")[0]
# These ask on behalf of their callers.
_GO_BETWEENS = {"pathlib", "os", "posixpath", "ntpath", "genericpath", "gzip", "bz2", "lzma", "zipfile", "shutil"}
_OWN_GO_BETWEENS = (f"{_LIBRARY}.core.observing.hooks", f"{_LIBRARY}.core.observing.folders")
BLIND_TO_FOLDERS = {"name", "stem", "suffix", "suffixes", "basename", "open", "read_text", "read_bytes"}
BLIND_TO_FOLDERS |= {"exists", "stat", "is_file", "is_dir", "isfile", "isdir", "getsize", "layouts"}
# They use a path to open the file, and for their messages.
_READERS = tuple(
    f"{module}."
    for module in (
        *(_LIBRARY, "tifffile", "imageio", "skimage.io", "PIL.Image", "h5py", "zarr", "nibabel", "bioio", "bioio_base"),
        *("numpy.lib", "scipy.io", "pandas.io", "pyarrow", "torch.serialization", "joblib.numpy_pickle"),
    )
)


def curious_caller(frame: Any) -> Any:
    """The frame, from this one upwards, that gets to see a whole path. None if it is only opened, or asked its name."""
    question = ""
    while frame.f_back and _is_go_between(module := frame.f_globals.get("__name__") or ""):
        question, frame = question if module in _OWN_GO_BETWEENS else frame.f_code.co_name, frame.f_back
    is_reader = f"{frame.f_globals.get('__name__')}.".startswith(_READERS)
    return None if is_reader or question in BLIND_TO_FOLDERS else frame


def site_of(frame: Any) -> str:
    """The call that a frame is making."""
    return f"{id(frame.f_code)} {frame.f_lasti}"


def _is_go_between(module: str) -> bool:
    return module.partition(".")[0] in _GO_BETWEENS or module in _OWN_GO_BETWEENS
