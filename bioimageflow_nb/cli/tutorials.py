"""`bioimageflow-nb tutorials`: copy the notebooks, and the manual that they link to, out of the package."""

import argparse
from collections.abc import Iterator
from pathlib import Path

from bioimageflow_nb.cli.status import DONE

_PACKAGE = Path(__file__).parents[1]
# A wheel carries `notebooks` and `docs` in this folder. In a clone they lie beside the package.
_HOME = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parent


def add_options(parser: argparse.ArgumentParser) -> None:
    summary = "where they go (default: tutorials). A file that is there already is never replaced"
    parser.add_argument("folder", nargs="?", type=Path, default=Path("tutorials"), metavar="FOLDER", help=summary)


def run(options: argparse.Namespace) -> int:
    from bioimageflow_nb.store.outputs.user_files import local_path

    folder = local_path(options.folder)
    if folder.is_file():
        raise NotADirectoryError(f"{folder} is a file. Name a folder for the tutorials.")
    for name, content in _files():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with path.open("xb") as file:
                file.write(content)
        except FileExistsError:
            if path.read_bytes() != content:
                print(f"Kept your {path}. Rename it and run this again to get the original.")
    print(f"The tutorials are in {folder}. Open them with `jupyter lab`.")
    return DONE


def _files() -> Iterator[tuple[Path, bytes]]:
    for notebook in sorted(_HOME.glob("notebooks/*.ipynb")):
        yield Path(notebook.name), notebook.read_bytes().replace(b"](../docs/", b"](docs/")
    for path in (*_HOME.glob("docs/*.md"), *_HOME.glob("docs/images/*")):
        yield path.relative_to(_HOME), path.read_bytes()
