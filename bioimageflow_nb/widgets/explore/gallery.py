"""The chosen rows as pictures: the sites of a well, and the cells."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import anywidget
import numpy as np
import traitlets

from bioimageflow_nb.kernels.regions import Array
from bioimageflow_nb.tools.classification.examples import images_of
from bioimageflow_nb.widgets.base.scripts import script
from bioimageflow_nb.widgets.explore.tiles import Tiles
from bioimageflow_nb.widgets.static.markup import Markup, join, tag
from bioimageflow_nb.widgets.table.row_images import NO_IMAGES
from bioimageflow_nb.widgets.table.selection import Change, Selection

_PAGE_SIZES = {"sites": 6, "rows": 18}


class Gallery(anywidget.AnyWidget):
    """Each of the traits `sites` and `rows` has a page of `tiles`, and `head` says what is chosen."""

    _esm = script("base/viewer.js", "explore/tiles.js", "explore/gallery.js")
    _css = script("base/viewer.css", "explore/explore.css")

    head = traitlets.Dict().tag(sync=True)
    sites = traitlets.Dict().tag(sync=True)
    rows = traitlets.Dict().tag(sync=True)
    current = traitlets.Int(None, allow_none=True).tag(sync=True)

    def __init__(self, selection: Selection, show_site: Callable[[int | None], None]) -> None:
        super().__init__()
        self._selection, self._show_site = selection, show_site
        self._listed: dict[str, Array] = {}
        self.on_msg(self._respond)

    def draw(self, change: Change) -> None:
        selection = self._selection
        chosen, total = selection.chosen, len(selection.table)
        count = f"All {total:,} rows" if chosen is None else f"{np.count_nonzero(chosen):,} of {total:,} rows chosen"
        hint = "" if selection.images.exist else NO_IMAGES
        self.head = {"count": count, "line": selection.line, "notice": selection.notice, "hint": hint}
        self.current = selection.current
        if change == "table":  # The first page should be a fair sample, and not one image's first cells.
            self._shuffled = np.random.default_rng(0).permutation(total)
        if change in ("table", "chosen"):
            self._chosen = self._shuffled if chosen is None else self._shuffled[chosen[self._shuffled]]
            self._find_sites()
            self._pick_site(None)

    def still(self) -> Markup:
        head = self.head
        pictures = [still_tiles(each.get("tiles", ())) for each in (self.sites, self.rows)]
        return join([tag("div", f"{head['count']}. {head['notice']}"), *pictures, tag("code", head["line"])])

    def _find_sites(self) -> None:
        """A row of each image that the objects of some wells lie in."""
        selection, rows = self._selection, np.arange(0)
        if selection.images.exist and selection.gates and all("values" in gate for gate in selection.gates):
            rows = np.sort(self._chosen)
            if not selection.images.has_objects:
                self._chosen, rows = rows, rows[:0]
        codes, self._site_names = images_of(selection.table.index[rows])
        if len(self._site_names) == len(rows) and self._site_names.isin(selection.table.index[rows]).all():
            codes, rows = codes[:0], rows[:0]  # The index does not tell which objects share an image.
        self._members = rows, codes
        self._listed["sites"] = rows[np.unique(codes, return_index=True)[1]]

    def _pick_site(self, row: int | None) -> None:
        rows, codes = self._members
        self._site = row
        self._listed["rows"] = self._chosen if row is None else rows[codes == codes[np.searchsorted(rows, row)]]
        with self.hold_sync():
            self._turn("sites", 0 if row is None else self.sites["page"])
            self._turn("rows", 0)

    def _turn(self, part: str, page: int) -> None:
        listed, size, tiles = self._listed[part], _PAGE_SIZES[part], Tiles.of(self._selection)
        pages = math.ceil(len(listed) / size)
        start = (page := max(0, min(page, pages - 1))) * size
        shown = list(enumerate(listed[start : start + size].tolist(), start))
        span = f"{start + 1:,}–{start + len(shown):,} of {len(listed):,}" if shown else "No rows"
        if part == "sites":
            names = self._site_names
            drawn = [tiles.tile(row, whole=True, tip=names[at], is_picked=row == self._site) for at, row in shown]
            title = f"Sites {span}"
        else:
            drawn = [tiles.tile(row) for _, row in shown]
            is_shuffled = len(listed) > 1 and not (np.diff(listed[: _PAGE_SIZES[part]]) > 0).all()
            title = span + (" in this site" if self._site is not None else ", in random order" * is_shuffled)
        setattr(self, part, {"tiles": drawn, "page": page, "pages": pages, "title": title})

    def _respond(self, _widget: object, message: dict[str, Any], _buffers: object) -> None:
        selection, part = self._selection, message.get("part")
        with selection.lock:
            if part is None:
                selection.choose()
            elif "page" in message:
                self._turn(part, message["page"])
            elif message["row"] not in self._listed[part]:
                return  # The click crossed a new table on its way.
            elif part == "rows":
                selection.look_at(message["row"])
            else:
                selection.look_at(None)
                self._pick_site(None if message["row"] == self._site else message["row"])
                self._show_site(self._site)


def still_tiles(tiles: Iterable[dict[str, Any]]) -> Markup:
    drawn = (tile for tile in tiles if tile["picture"])
    return tag(
        "div", *(tag("img", src=tile["picture"], alt=tile["tip"], width=64, style="margin:1px") for tile in drawn)
    )
