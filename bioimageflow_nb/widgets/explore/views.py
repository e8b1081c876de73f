"""Go from a plate or a plot to the cells behind it."""

import functools
from collections.abc import Sequence
from typing import Any, Literal

from bioimageflow_nb.widgets.explore.gallery import Gallery
from bioimageflow_nb.widgets.explore.plate import Plate, as_typed
from bioimageflow_nb.widgets.explore.plot import Drawing, Plot
from bioimageflow_nb.widgets.explore.scatter import Scatter
from bioimageflow_nb.widgets.image.columns import Images
from bioimageflow_nb.widgets.static.markup import Markup, join
from bioimageflow_nb.widgets.table.linked_view import LinkedView
from bioimageflow_nb.widgets.table.row_images import Channels
from bioimageflow_nb.widgets.table.selection import Change, Rows, Selection

_PLATE = {"column": None, "statistic": "mean", "by": None, "plate": None, "well_column": "well", "limits": None}
_SCATTER = {"x": None, "y": None, "color": None, "log_x": False, "log_y": False, "zoom": False}


class _PlotView(LinkedView):
    """Plots of one table, a gallery of the rows that are chosen in them, and the image of the one that is clicked."""

    def _arrange(self, *drawings: Drawing) -> None:
        self._plots = [Plot(self.selection, drawing) for drawing in drawings]
        self._gallery = Gallery(self.selection, functools.partial(self._show, whole=True))
        self._follow("bifv-explorer", *self._plots, self._gallery)

    def set(self, **settings: Any) -> None:
        """Change what the menus change, by the names of the view's arguments."""
        self.selection.catch_up()
        for plot in self._plots:
            own = {name: settings.pop(name) for name in plot.settings if name in settings}
            plot.change(**as_typed(own), **settings if plot is self._plots[-1] else {})

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self.selection.table):,} rows)"

    def _draw(self, change: Change) -> None:
        for part in (*self._plots, self._gallery):
            part.draw(change)

    def _still(self) -> Markup:
        is_open = self.viewer and self.viewer.layout.display != "none"
        viewer = self.viewer._still() if self.viewer and is_open else ""
        return join([*(plot.still() for plot in self._plots), self._gallery.still(), viewer])

    def _drawing[Kind](self, kind: type[Kind]) -> Kind:
        plot, drawing = next((plot, plot.drawing) for plot in self._plots if isinstance(plot.drawing, kind))
        if plot.problem:
            raise ValueError(plot.problem)
        return drawing


class PlateView(_PlotView):
    """A heat map of a plate. A click on a well shows its sites and its cells, and one on a cell shows it in its image.

    Args:
        table: A node or a DataFrame with a column of wells, and a row for each object or each site. Or another view
            of a table, to share its selection.
        column: What the colours show. By default, the first measurement.
        statistic: How the rows of a well are summed up. "count" shows how many there are.
        by: The columns that tell plates apart, by default `plate` if there is one. All plates share one scale.
        plate: The plate that is shown first.
        well_column: The column of wells, in any usual spelling.
        limits: The two ends of the scale.
        image: As for `TableView`.
        labels: As for `TableView`.
    """

    def __init__(
        self,
        table: Rows,
        column: str | None = None,
        *,
        statistic: Literal["mean", "median", "sum", "count"] = "mean",
        by: str | list[str] | None = None,
        plate: object = None,
        well_column: str = "well",
        limits: tuple[float, float] | None = None,
        image: Channels = None,
        labels: Images = None,
    ) -> None:
        self.selection = Selection.of(table, image, labels, self)
        settings = dict(zip(_PLATE, (column, statistic, by, plate, well_column, limits), strict=True))
        self._arrange(Plate(self.selection, as_typed(settings)))

    def choose(self, *wells: str) -> None:
        """Do what clicks on these wells do, on the plate that is shown."""
        self.selection.catch_up()
        with self.selection.lock:
            self._drawing(Plate).choose(list(wells))


class ScatterView(_PlotView):
    """Two columns against each other. A lasso shows its cells as a gallery, and a click shows one in its image.

    Args:
        table: A node or a DataFrame. Or another view of a table, to share its selection.
        x: The column that goes across. By default, the first measurement.
        y: The column that goes up. By default, the second.
        color: A column of numbers or of texts that colours the points.
        log_x: Whether that axis is logarithmic. Rows at or below 0 then have no place, and no lasso takes them.
        log_y: The same for the other.
        image: As for `TableView`.
        labels: As for `TableView`.
    """

    def __init__(
        self,
        table: Rows,
        x: str | None = None,
        y: str | None = None,
        *,
        color: str | None = None,
        log_x: bool = False,
        log_y: bool = False,
        image: Channels = None,
        labels: Images = None,
    ) -> None:
        self.selection = Selection.of(table, image, labels, self)
        settings = dict(zip(_SCATTER, (x, y, color, log_x, log_y, False), strict=True))
        self._arrange(Scatter(self.selection, settings))

    def lasso(self, corners: Sequence[Sequence[float]], *, within: bool = False) -> None:
        """Do what a lasso does, given the x and y of its corners. `within` keeps to the chosen rows, as Shift does."""
        self.selection.catch_up()
        with self.selection.lock:
            self._drawing(Scatter).lasso([[float(each) for each in corner] for corner in corners], within=within)


class Explorer(PlateView, ScatterView):
    """A `PlateView` and a `ScatterView` side by side, over one gallery. It takes the arguments of both, by name."""

    def __init__(self, table: Rows, *, image: Channels = None, labels: Images = None, **settings: Any) -> None:
        if unknown := sorted(settings.keys() - {*_PLATE, *_SCATTER}):
            raise TypeError(f"Explorer has no argument {unknown[0]!r}. It takes {', '.join([*_PLATE, *_SCATTER])}.")
        self.selection = Selection.of(table, image, labels, self)
        plate, scatter = ({name: settings.get(name, each) for name, each in own.items()} for own in (_PLATE, _SCATTER))
        self._arrange(Plate(self.selection, as_typed(plate)), Scatter(self.selection, scatter))
