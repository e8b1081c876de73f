"""Choose a file or a folder on the kernel's machine, which on a hub is not the browser's."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ipywidgets
from natsort import natsorted

from bioimageflow_nb.core.gui import PathPicker
from bioimageflow_nb.widgets.base.model_view import Panel, note
from bioimageflow_nb.widgets.static.markup import join
from bioimageflow_nb.widgets.static.value_text import short_path

_ENTRIES_SHOWN = 1000


class PathBrowser(ipywidgets.VBox):
    """Lists a folder. Picking a folder enters it, and picking a file chooses it."""

    def __init__(self, kind: PathPicker, on_choice: Callable[[Path], None]) -> None:
        self._kind = kind
        self._on_choice = on_choice
        self._folder = Path.cwd()
        self._place = Panel()
        self._entries = ipywidgets.Select(rows=7)
        self._entries.observe(self._on_entry, "value")
        self._use = ipywidgets.Button(description="Use this folder")
        self._use.on_click(lambda _: self._choose(self._folder))
        self._use.layout.display = "none" if kind is PathPicker.FILE else None
        super().__init__([self._place, self._entries, self._use], layout={"display": "none"})
        self.add_class("flow-browser")

    def toggle(self, start: str) -> None:
        """Open at the nearest folder to `start` that exists, or close."""
        if self.layout.display is None:
            self.layout.display = "none"
            return
        path = Path(os.path.abspath(os.path.expanduser(start)))
        self._enter(next(each for each in (path, *path.parents) if os.path.isdir(each)))
        self.layout.display = None

    def _enter(self, folder: Path) -> None:
        self._folder, entries, trouble = folder, [], ""
        try:
            with os.scandir(folder) as found:
                entries = [(not each.is_dir(), each.name) for each in found if not each.name.startswith(".")]
        except OSError as error:
            trouble = f"It cannot be listed: {error.strerror}."
        wanted = natsorted(entry for entry in entries if not (entry[0] and self._kind is PathPicker.FOLDER))
        options = [(name if is_file else f"{name}/", folder / name) for is_file, name in wanted[:_ENTRIES_SHOWN]]
        if len(wanted) > _ENTRIES_SHOWN:
            trouble = f"The first {_ENTRIES_SHOWN:,} of {len(wanted):,} are listed. Type the path of any other."
        self._place.html = join([note(f"{short_path(folder)}/", "hint"), note(trouble, "warning")])
        self._entries.index = None
        self._entries.options = [("../", folder.parent), *options]

    def _on_entry(self, change: Any) -> None:
        if change.new is not None:
            (self._enter if change.new.is_dir() else self._choose)(change.new)

    def _choose(self, path: Path) -> None:
        self.layout.display = "none"
        self._on_choice(path)
