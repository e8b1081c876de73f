"""Guess which data files a tool's code reads by name, out of the cache's sight. Only a warning rests on the guess."""

import dis
import os
from pathlib import PurePath

from bioimageflow_nb.toolcode.steps import NAMED_LOADS, start_of

# Those of images, tables, settings and models. Any other file may as well be a log or a program.
_DATA_SUFFIXES = (
    *(".tif", ".tiff", ".png", ".zarr", ".h5", ".npy", ".npz"),
    *(".csv", ".tsv", ".xlsx", ".parquet"),
    *(".json", ".yaml", ".yml"),
    *(".pt", ".pth", ".onnx", ".pkl", ".joblib", ".ilp"),
)
_SAVERS = ("to_", "save", "imsave", "imwrite", "write")
_WRITE_MODES = ("w", "wb", "a", "ab")


def may_name_a_file_to_read(steps: list[dis.Instruction]) -> list[dis.Instruction]:
    """All but what is compared, and what says where to write: `FOLDER / "qc.png"` in `savefig(FOLDER / "qc.png")`."""
    # The last step that starts at a place ends the expression that starts there.
    last_at = {start_of(step): number for number, step in enumerate(steps)}
    unread: set[int] = set()
    for number, step in enumerate(steps[:-1]):
        name = step.argval if step.opname in NAMED_LOADS else ""
        argument_end = last_at[start_of(steps[number + 1])]
        mode = steps[min(argument_end + 1, len(steps) - 1)]
        is_opened_to_write = name == "open" and mode.opname == "LOAD_CONST" and mode.argval in _WRITE_MODES
        if is_opened_to_write or name.startswith(_SAVERS):
            unread.update(range(number + 1, argument_end + 1))
        if step.opname in ("COMPARE_OP", "CONTAINS_OP") or name in ("write_text", "write_bytes"):
            unread.add(number - 1)
    return [step for number, step in enumerate(steps) if number not in unread]


def data_files(texts: set[str | PurePath]) -> list[str]:
    """Those that exist, also as in `FOLDER / "flat.tif"`."""
    names = [text for text in map(str, texts) if text.lower().endswith(_DATA_SUFFIXES)]
    folders = ["", *(str(text) for text in texts if isinstance(text, PurePath))]
    return sorted(filter(os.path.exists, {os.path.join(folder, name) for folder in folders for name in names}))
