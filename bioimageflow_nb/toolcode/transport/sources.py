"""The records in which code travels: one module's text, or a `tools/` folder."""

import atexit
import base64
import hashlib
import shutil
import tempfile
from pathlib import Path, PurePosixPath
from typing import Any

from bioimageflow_nb.toolcode.transport.scopes import ImportScope

type Source = dict[str, Any]
ROOT = "tools"
MAX_FILE_BYTES = 5 * 2**20
MAX_FOLDER_BYTES = 32 * 2**20
_unpacked: dict[tuple[str, str], ImportScope] = {}


def module_source(module: str, text: str) -> Source:
    return _record(module, _hash(text.encode()), source=text)


def bundle_source(module: str, folder: Path) -> Source:
    contents: dict[tuple[str, ...], bytes] = {(ROOT, "__init__.py"): b""}
    total = 0
    for file in folder.rglob("*"):
        parts = file.relative_to(folder).parts
        is_hidden = any(part.startswith(".") or part == "__pycache__" for part in parts)
        if file.is_file() and not is_hidden and file.suffix not in (".pyc", ".pyo"):
            total += (size := file.stat().st_size)
            for place, held, most in ((file, size, MAX_FILE_BYTES), (folder, total, MAX_FOLDER_BYTES)):
                if held > most:
                    raise ValueError(
                        f"{place} is over {most >> 20} MiB, too large to travel. Move the data out of {ROOT}/, and "
                        f"make its path an input."
                    )
            contents[ROOT, *parts] = file.read_bytes()
    files = [
        {
            "path": "/".join(parts),
            "encoding": "base64",
            "content": base64.b64encode(data).decode(),
            "source_hash": _hash(data),
        }
        for parts, data in sorted(contents.items())
    ]
    return _record(module, _bundle_hash(files), root_package=ROOT, files=files)


def files_of(source: Source) -> dict[str, bytes]:
    """The content of each file, by its path.

    Raises:
        ValueError: If a hash is wrong, or a path leaves the folder.
    """
    where = f"custom source '{source['id']}'"
    if "files" not in source:
        _verify(_hash(source["source"].encode()), source, where)
        return {source["filename"]: source["source"].encode()}
    contents = {}
    for file in source["files"]:
        path = file["path"]
        parts = path.split("/")
        if parts[0] != ROOT or len(parts) < 2 or {"", ".", ".."} & set(parts) or set("\\:\0") & set(path):
            raise ValueError(f"The path {path!r} in {where} leaves the folder {ROOT}/. Ask for a new export.")
        try:
            contents[path] = base64.b64decode(file["content"], validate=True)
        except ValueError:
            raise ValueError(f"The file {path} in {where} is not base64. Ask for a new export.") from None
        _verify(_hash(contents[path]), file, f"the file {path} in {where}")
    _verify(_bundle_hash(source["files"]), source, where)
    return contents


def defined_in(source: Source, module: str, name: str) -> Any:
    """Run a source, once in each process, and return what it defines under this name."""
    key = source["id"], source["source_hash"]
    # The module of a single file has a name that nothing imports, so that it hides no library.
    is_bundle, single = "files" in source, "carried_tool"
    if key not in _unpacked:
        folder = tempfile.mkdtemp(prefix="bioimageflow-tools-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        for path, data in files_of(source).items():
            file = Path(folder, PurePosixPath(path) if is_bundle else f"{single}.py")
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(data)
        _unpacked[key] = ImportScope(Path(folder))
    parts = module.split(".")
    inner = ".".join(parts[parts.index(ROOT) :]) if is_bundle and ROOT in parts else module
    return getattr(_unpacked[key].load(inner if is_bundle else single), name)


def _record(module: str, digest: str, **content: Any) -> Source:
    filename = f"{module.rpartition('.')[2]}.py"
    return {"id": f"m_{digest[:16]}", "module": module, "filename": filename, **content, "source_hash": digest}


def _verify(digest: str, record: Source, what: str) -> None:
    if digest != record["source_hash"]:
        raise ValueError(f"The hash of {what} is wrong, so it was damaged or edited. Ask for a new export.")


def _bundle_hash(files: list[Source]) -> str:
    return _hash("".join(f"{file['path']}\0{file['source_hash']}\0" for file in files).encode())


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
