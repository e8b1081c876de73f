"""A heat map of a plate, whose wells choose their rows."""

import datetime
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bioimageflow_nb.core.columns import values_of
from bioimageflow_nb.core.text.suggest import suggest
from bioimageflow_nb.engine.planning.reasons import counted
from bioimageflow_nb.kernels.regions import Array
from bioimageflow_nb.tools.figures.base import titles
from bioimageflow_nb.tools.figures.plates import places_of, plate_shape
from bioimageflow_nb.tools.profiles.selection import numbers_of
from bioimageflow_nb.tools.tables.base import column_of, distinct_rows, listed, names_in
from bioimageflow_nb.tools.tables.wells import ROWS, well_name
from bioimageflow_nb.widgets.explore.colour_keys import Scale, hex_of, text
from bioimageflow_nb.widgets.explore.plot import Control, number_columns
from bioimageflow_nb.widgets.static.markup import Markup, join, tag
from bioimageflow_nb.widgets.table.query import cell_text
from bioimageflow_nb.widgets.table.selection import Selection

_STATISTICS = ("mean", "median", "sum", "count")
_LEFT, _TOP, _WIDTH, _KEY = 26, 22, 432, 72


class _Typed(NamedTuple):
    plate: object


def as_typed(settings: dict[str, Any]) -> dict[str, Any]:
    """A plate that the user names must exist. One that was merely on show gives way to the first once it has gone."""
    return settings if settings.get("plate") is None else settings | {"plate": _Typed(settings["plate"])}


class Plate:
    """One plate at a time, on the scale of all. Wells are numbered row by row from 0."""

    def __init__(self, selection: Selection, settings: dict[str, Any]) -> None:
        self._selection, table = selection, selection.table
        self._well_column, self._numbers = settings["well_column"], number_columns(table)
        if self._well_column not in table:
            raise ValueError(
                f"The table has no column {self._well_column!r}. Name its wells with well_column=, or join them to "
                "the objects first, as in Collect()(sites, cells)."
            )
        if settings["statistic"] not in _STATISTICS:
            raise ValueError(f"statistic must be one of {listed(_STATISTICS)}; got {settings['statistic']!r}.")
        self._by = ["plate"] if settings["by"] is None and "plate" in table else names_in(settings["by"])
        for name in self._by:
            column_of(table, name)
        self._keys, plates = distinct_rows(table, self._by)
        self._plates = [f"{name or 'no name'}" for name in titles(self._keys, 200)]
        if len(set(self._plates)) < len(self._plates):
            self._plates = [f"{name} ({number})" for number, name in enumerate(self._plates, 1)]
        wells = self._number_wells(table[self._well_column])
        column = settings["column"] or next(iter(self._numbers), None)
        plate = self._find(settings["plate"])
        statistic = settings["statistic"] if column else "count"
        self.settings: dict[str, Any] = settings | {"column": column, "plate": plate, "statistic": statistic}
        self._plate = self._plates.index(plate)
        self._wells = np.where(plates == self._plate, wells, -1)
        self._counts = self._count(self._wells)
        self._values, self._scale = self._summarise(plates, wells)
        self._pitch = _WIDTH / self._shape[1]
        self.size = (_LEFT + _WIDTH + _KEY, round(_TOP + self._pitch * self._shape[0] + 8))

    def controls(self) -> list[Control]:
        return [
            {"name": "statistic", "label": "Show", "options": _STATISTICS},
            {"name": "column", "label": "of", "options": self._numbers},
            *([{"name": "plate", "label": "Plate", "options": self._plates}] if len(self._plates) > 1 else []),
        ]

    def caption(self) -> str:
        what = (
            "Rows" if self.settings["statistic"] == "count" else "The {statistic} of {column}".format(**self.settings)
        )
        where = f" of {self.settings['plate']}" if self._by else ""
        hint = "A dot shows the share that is chosen." if self._has_dots else "Click a well, or several with Shift."
        return f"{what} in each well{where}. {hint}"

    def draw(self) -> Markup:
        (rows, columns), pitch, chosen = self._shape, self._pitch, self._chosen_counts()
        every = 1 if columns <= 24 else 2
        return join(
            [
                *(text(str(at + 1), _LEFT + (at + 0.5) * pitch, _TOP - 6) for at in range(0, columns, every)),
                *(text(ROWS[at], _LEFT - 11, _TOP + (at + 0.5) * pitch + 4) for at in range(0, rows, every)),
                *(self._well(at, rgb, chosen[at]) for at, rgb in enumerate(self._scale.rgb(self._values))),
                self._scale.key(_LEFT + _WIDTH + 10, _TOP + 2, rows * pitch - 4),
            ]
        )

    def respond(self, message: dict[str, Any]) -> None:
        well = message.get("well")
        before = set() if self._has_dots else {self._name(at) for at in np.flatnonzero(self._chosen_counts())}
        self.choose([] if well is None or before == {well} else sorted(before ^ {well} if message["shift"] else {well}))

    def choose(self, wells: list[str]) -> None:
        known = {self._name(at): at for at in np.flatnonzero(self._counts)}
        if unknown := [well for well in wells if well_name(well) not in known]:
            raise ValueError(f"This plate has no rows in {listed(unknown)}. It has some in {listed(known)}.")
        numbers = {known[well_name(well) or ""] for well in wells}
        gates = [{"column_name": name, "values": [self._value_in(name)]} for name in self._by]
        spellings = [each for each, number in self._spellings.items() if number in numbers]
        self._selection.choose(*([*gates, {"column_name": self._well_column, "values": spellings}] if wells else []))

    @property
    def _has_dots(self) -> bool:
        return any("values" not in gate for gate in self._selection.gates)

    def _find(self, plate: object) -> str:
        """A plate's title, from that or from its values."""
        if not isinstance(plate, _Typed):
            return plate if isinstance(plate, str) and plate in self._plates else self._plates[0]
        values = tuple(plate.plate) if isinstance(plate.plate, list | tuple) else (plate.plate,)
        for title, *own in zip(self._plates, *(values_of(self._keys[name]) for name in self._by), strict=True):
            if tuple(own) == values:
                return title
        if (title := str(plate.plate)) not in self._plates:
            raise ValueError(f"There is no plate {plate.plate!r}. {suggest(title, self._plates, 'plates')}")
        return title

    def _value_in(self, column: str) -> Any:
        """That of the plate on show, as a line of Python can hold it."""
        value = values_of(self._keys[column])[self._plate]
        return value.isoformat() if isinstance(value, datetime.date) else value

    def _number_wells(self, column: "pd.Series[Any]") -> Array:
        """The well of each row, or -1."""
        codes, spellings = column.factorize()
        if not len(spellings):
            raise ValueError(f"There is nothing to draw, since no row has a value in {self._well_column!r}.")
        places = np.array(places_of(pd.Series(spellings, name=self._well_column)))
        self._shape = plate_shape(places)
        numbers = places @ np.array([self._shape[1], 1])
        self._spellings = dict(zip(spellings, numbers, strict=True))
        return np.append(numbers, -1)[codes]

    def _summarise(self, plates: Array, wells: Array) -> tuple[Array, Scale]:
        statistic, count = self.settings["statistic"], len(self._counts)
        values = (
            pd.Series(wells) if statistic == "count" else numbers_of(self._selection.table, self.settings["column"])
        )
        is_known = (wells >= 0) & values.notna().to_numpy()
        summary = pd.Series(values.to_numpy()[is_known]).groupby((plates * count + wells)[is_known]).agg(statistic)
        low, high = self.settings["limits"] or (summary.min(), summary.max())
        if self.settings["limits"] and not low < high:
            raise ValueError(f"limits must be the low end and then the high one; got {self.settings['limits']}.")
        return summary.reindex(self._plate * count + np.arange(count)).to_numpy(float), Scale(low, high)

    def _count(self, wells: Array) -> Array:
        return np.bincount(wells[wells >= 0], minlength=self._shape[0] * self._shape[1])

    def _chosen_counts(self) -> Array:
        chosen = self._selection.chosen
        return self._count(self._wells[:0] if chosen is None else self._wells[chosen])

    def _name(self, number: int | np.intp) -> str:
        row, column = divmod(int(number), self._shape[1])
        return f"{ROWS[row]}{column + 1:02}"

    def _well(self, number: int, rgb: Array, chosen: int) -> Markup:
        (row, column), pitch, count = divmod(number, self._shape[1]), self._pitch, int(self._counts[number])
        centre = {"cx": f"{_LEFT + (column + 0.5) * pitch:.1f}", "cy": f"{_TOP + (row + 0.5) * pitch:.1f}"}

        def disc(share: float, **look: object) -> Markup:
            return tag("circle", r=f"{pitch * share / 2:.1f}", **centre, **look)

        if not count:
            return disc(0.84, fill="none", stroke="currentColor", opacity=0.2)
        value = cell_text(self._values[number]) or "no value"
        tip = f"{self._name(number)}: {value}, from {counted(count, 'row')}"
        parts = [tag("title", tip + (f", of which {chosen:,} chosen" if chosen else "")), disc(0.86, fill=hex_of(rgb))]
        current = self._selection.current
        if chosen and self._has_dots:
            parts.append(disc(0.1 + 0.3 * (chosen / count) ** 0.5, fill="white", stroke="black", stroke_width=0.6))
        if (chosen and not self._has_dots) or (current is not None and self._wells[current] == number):
            parts.append(disc(0.93, fill="none", stroke="#ff3d00", stroke_width=f"{max(1.5, pitch / 11):.1f}"))
        return tag("g", *parts, data_well=self._name(number))
