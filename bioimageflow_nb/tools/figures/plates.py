"""A measurement as it lies on the plate."""

from typing import TYPE_CHECKING, Annotated

from bioimageflow_nb.core import Arguments, GUIMeta, IOModel
from bioimageflow_nb.core.columns import values_of
from bioimageflow_nb.tools.figures.base import FigureTool, Label, panels, titles
from bioimageflow_nb.tools.profiles.selection import numbers_of
from bioimageflow_nb.tools.tables.base import column_of, listed, names_in
from bioimageflow_nb.tools.tables.groups import keys_of, rows_by_group
from bioimageflow_nb.tools.tables.wells import ROWS, well_name

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from bioimageflow_nb.kernels.regions import Array

_FORMATS = ((2, 3), (3, 4), (4, 6), (6, 8), (8, 12), (16, 24), (32, 48))


class PlotPlate(FigureTool):
    """A heat map of each plate, on one scale. A well shows the mean of its rows, and is left empty if it has none."""

    class Inputs(IOModel):
        column: Annotated[str, GUIMeta("Column", "The measurement to show.")]
        by: Annotated[str | list[str] | None, GUIMeta("Plate", "By default plate, if there is such a column.")] = None
        well_column: Annotated[str, GUIMeta("Wells")] = "well"
        limits: Annotated[tuple[float, float] | None, GUIMeta("Limits", "The two ends of the scale.")] = None
        label: Label = None

    def draw(self, figure: "Figure", df: "pd.DataFrame", arguments: Arguments) -> None:
        import numpy as np
        from matplotlib.cm import ScalarMappable
        from matplotlib.colors import Normalize

        by = ["plate"] if arguments.by is None and "plate" in df else names_in(arguments.by)
        plates, places = rows_by_group(df, by), np.array(places_of(column_of(df, arguments.well_column)))
        shape = plate_shape(places)
        grid = panels(figure, len(plates), (3.5, 2.45) if shape[1] <= 24 else (7, 4.8), across=2)
        values, wells = numbers_of(df, arguments.column), places @ np.array([shape[1], 1])
        means = np.array(
            [values.iloc[rows].groupby(wells[rows]).mean().reindex(range(np.prod(shape))) for rows in plates.values()]
        )
        if np.isnan(means).all():
            raise ValueError(f"'{arguments.column}' holds no numbers, so there is nothing to draw.")
        low, high = arguments.limits or (np.nanmin(means), np.nanmax(means))
        if arguments.limits and low >= high:
            raise ValueError(f"limits must be the low end and then the high one; got {arguments.limits}.")
        scale = ScalarMappable(Normalize(low, high), "viridis")
        beyond = ("neither", "min", "max", "both")[(means < low).any() + 2 * (means > high).any()]
        label = arguments.label or arguments.column
        bar = figure.colorbar(scale, ax=grid, label=label, extend=beyond, shrink=0.8 / len(grid) ** 0.4, aspect=16)
        bar.outline.set_visible(False)
        for axes, plate, title in zip(grid, means, titles(keys_of(df, by, plates), 40), strict=True):
            _draw_plate(axes, plate.reshape(shape), scale.to_rgba(plate))
            axes.set_title(title)


def plate_shape(places: "Array") -> tuple[int, ...]:
    """The rows and columns of the smallest standard plate that has these wells."""
    return next((each for each in _FORMATS if (places < each).all()), tuple(places.max(axis=0) + 1))


def places_of(wells: "pd.Series[str]") -> list[tuple[int, int]]:
    """The row and the column of each well, from 0."""
    names = {text: well_name(str(text)) or "" for text in set(values_of(wells))}
    if unknown := sorted((text for text, name in names.items() if not name), key=str):
        raise ValueError(f"'{wells.name}' must hold wells such as A01; got {listed(unknown)}.")
    places = {text: (ROWS.index(name[:-2]), int(name[-2:]) - 1) for text, name in names.items()}
    return [places[text] for text in values_of(wells)]


def _draw_plate(axes: "Axes", values: "Array", colours: "Array") -> None:
    import numpy as np
    from matplotlib.collections import EllipseCollection

    (rows, columns), is_empty = values.shape, np.isnan(values).reshape(-1, 1)
    wells = EllipseCollection(
        0.88,
        0.88,
        0,
        units="xy",
        offsets=np.argwhere(np.ones(values.shape))[:, ::-1],
        offset_transform=axes.transData,
        facecolors=np.where(is_empty, 0, colours),
        edgecolors=np.where(is_empty, (0.75, 0.75, 0.75, 1), 0),
        linewidths=0.5,
    )
    axes.add_collection(wells)
    axes.set(xlim=(-0.6, columns - 0.4), ylim=(rows - 0.4, -0.6), aspect="equal", frame_on=False)
    axes.set_xticks(range(columns), map(str, range(1, columns + 1)))
    axes.set_yticks(range(rows), ROWS[:rows])
    axes.xaxis.tick_top()
    axes.tick_params(length=0, pad=2, labelsize=7 if columns <= 12 else 5.5)
