"""Two columns against each other, with a lasso. The points are one picture, so a million cost no more to send."""

import math
from typing import Any

import numpy as np
from imagecodecs import png_encode

from bioimageflow_nb.kernels.regions import Array
from bioimageflow_nb.tools.figures.base import COLOURS
from bioimageflow_nb.tools.profiles.selection import numbers_of
from bioimageflow_nb.tools.tables.base import column_of
from bioimageflow_nb.tools.tables.columns import on_scale
from bioimageflow_nb.widgets.explore.colour_keys import Groups, Scale, rgb_of, text
from bioimageflow_nb.widgets.explore.plot import Control, number_columns
from bioimageflow_nb.widgets.static.markup import Markup, join, png_url, shorten, tag
from bioimageflow_nb.widgets.table.query import is_number
from bioimageflow_nb.widgets.table.selection import Selection

LEFT, TOP, WIDTH, HEIGHT = 62, 8, 384, 268
_KEY, _BELOW = 84, 42
_REACH = 8  # How far from a point a click may be.
# Up to so many points: the picture's pixels for each of the plot's, and a dot's radius in those.
_DOTS = ((400, 2, 6), (4000, 2, 4), (40_000, 2, 2), (math.inf, 1, 1))


class Axis:
    """Turns values into places on the plot, and back. `start` is where the lowest lies."""

    def __init__(self, values: Array, is_log: bool, start: float, length: float) -> None:
        self._is_log, self._start, self._length = is_log, start, length
        known = (scaled := on_scale(values, is_log))[np.isfinite(scaled)]
        low, high = (known.min(), known.max()) if known.size else (0, 1)
        margin = (high - low) * 0.04 or abs(low) * 0.04 or 0.5
        self._low, self._span = low - margin, high - low + 2 * margin

    def place(self, values: Array) -> Array:
        return self._start + (on_scale(values, self._is_log) - self._low) * (self._length / self._span)

    def value(self, place: float) -> float:
        """With no more digits than half a pixel tells apart."""
        own, beside = (self._low + (at - self._start) * self._span / self._length for at in (place, place + 0.5))
        if self._is_log:
            own, beside = 10**own, 10**beside
        return round(float(own), -math.floor(math.log10(abs(beside - own) or 1)))

    def ticks(self) -> list[tuple[float, str]]:
        low, high = self._low, self._low + self._span
        if self._is_log and self._span > 1:
            powers = np.arange(math.floor(low), math.ceil(high) + 1, math.ceil(self._span / 6))
            values = np.outer(10.0**powers, [1, 2, 5] if self._span < 2.5 else [1]).ravel()
        else:
            low, high = (10**low, 10**high) if self._is_log else (low, high)
            power = 10.0 ** math.floor(math.log10((high - low) / 6))
            step = next(each * power for each in (1, 2, 5, 10) if (high - low) / (each * power) <= 6)
            values = np.arange(math.ceil(low / step), math.floor(high / step) + 1) * step
        places = zip(self.place(values), values, strict=True)
        return [(at, f"{value:.8g}") for at, value in places if 0 <= (at - self._start) / self._length <= 1]


class Scatter:
    def __init__(self, selection: Selection, settings: dict[str, Any]) -> None:
        self._selection, table = selection, selection.table
        self._numbers = number_columns(table)
        if not (self._numbers or (settings["x"] and settings["y"])):
            raise ValueError("There is nothing to plot, since the table has no column of numbers.")
        x = settings["x"] or self._numbers[0]
        y = settings["y"] or next((name for name in self._numbers if name != x and table[name].notna().any()), x)
        self.settings = settings | {"x": x, "y": y}
        self._log = "".join(axis for axis in "xy" if settings[f"log_{axis}"]) or None
        framed = selection.chosen if settings["zoom"] and selection.chosen is not None else slice(None)
        xs, ys = (numbers_of(table, name).to_numpy() for name in (x, y))
        self._across = Axis(xs[framed], settings["log_x"], LEFT, WIDTH)
        self._up = Axis(ys[framed], settings["log_y"], TOP + HEIGHT, -HEIGHT)
        self._x, self._y = self._across.place(xs), self._up.place(ys)
        self._is_drawn = (self._x > LEFT) & (self._x < LEFT + WIDTH) & (self._y > TOP) & (self._y < TOP + HEIGHT)
        self._names = [name for name in table.columns if isinstance(name, str)]
        self._rgb, self._key = self._colours(settings["color"])
        self.size = (LEFT + WIDTH + _KEY, TOP + HEIGHT + _BELOW)
        self._all = self._dots(self._is_drawn)
        self._chosen: tuple[Array | None, str] = (None, "")

    def controls(self) -> list[Control]:
        return [
            {"name": "x", "label": "X", "options": self._numbers},
            {"name": "log_x", "label": "log"},
            {"name": "y", "label": "Y", "options": self._numbers},
            {"name": "log_y", "label": "log"},
            {"name": "color", "label": "Colour", "options": [None, *self._names]},
            {"name": "zoom", "label": "Zoom"},
        ]

    def caption(self) -> str:
        count, rows = np.count_nonzero(self._is_drawn), len(self._x)
        lacking = f", and {rows - count:,} that have no place on these axes" if count < rows else ""
        return f"{count:,} rows{lacking}. Draw a lasso, or click a point."

    def draw(self) -> Markup:
        chosen, current = self._selection.chosen, self._selection.current
        if chosen is not None and chosen is not self._chosen[0]:
            self._chosen = chosen, self._dots(chosen & self._is_drawn)
        area = {"x": LEFT, "y": TOP, "width": WIDTH, "height": HEIGHT}
        faded = None if chosen is None else "filter:grayscale(1);opacity:0.3"
        parts = [self._axes(), self._key, tag("image", href=self._all, style=faded, **area)]
        if chosen is not None:
            parts += [tag("image", href=self._chosen[1], **area), *self._lassos()]
        if current is not None and self._is_drawn[current]:
            ring = {"cx": f"{self._x[current]:.1f}", "cy": f"{self._y[current]:.1f}", "r": 6}
            parts.append(tag("circle", fill="none", stroke="#ff3d00", stroke_width=2, **ring))
        return join([*parts, tag("rect", fill="transparent", class_="bifv-field", **area)])

    def respond(self, message: dict[str, Any]) -> None:
        if len(stroke := message.get("stroke", ())) >= 3:
            self.lasso([[self._across.value(x), self._up.value(y)] for x, y in stroke], within=message["shift"])
        elif stroke:
            distances = np.where(self._is_drawn, (self._x - stroke[0][0]) ** 2 + (self._y - stroke[0][1]) ** 2, np.inf)
            is_near, chosen = distances <= _REACH**2, self._selection.chosen
            if chosen is not None and (is_near & chosen).any():
                distances[~chosen] = np.inf
            if is_near.any():
                self._selection.look_at(int(distances.argmin()))
            else:
                self._selection.choose()

    def lasso(self, corners: list[list[float]], *, within: bool) -> None:
        gate = {"column_name": self.settings["x"], "y_column": self.settings["y"], "polygon": corners}
        self._selection.choose(*self._selection.gates * within, gate | ({"log": self._log} if self._log else {}))

    def _colours(self, name: str | None) -> tuple[Array | None, Markup]:
        if not name:
            return None, Markup()
        where = (LEFT + WIDTH + 8, TOP + 2, HEIGHT - 4)
        if not is_number(column := column_of(self._selection.table, name)):
            return (groups := Groups(column)).rgb, groups.key(*where)
        values = numbers_of(self._selection.table, name)
        scale = Scale(*values.quantile([0.005, 0.995]))
        return scale.rgb(values.to_numpy()), scale.key(*where)

    def _dots(self, rows: Array) -> str:
        """A picture of these rows. Where points cover each other their colours mix, and more of them are darker."""
        total = np.count_nonzero(self._is_drawn)
        sharpness, radius = next(each[1:] for each in _DOTS if total <= each[0])
        width, height = WIDTH * sharpness, HEIGHT * sharpness
        pixels = ((self._y[rows] - TOP) * sharpness).astype(np.intp) * width
        pixels += ((self._x[rows] - LEFT) * sharpness).astype(np.intp)
        weights = [None] if self._rgb is None else [None, *self._rgb[rows].T]
        sums = [np.bincount(pixels, each, width * height) for each in weights]
        # Only the pixels that hold points grow into dots, and there are never many of those.
        held, steps = np.flatnonzero(sums[0]), np.mgrid[-radius : radius + 1, -radius : radius + 1].reshape(2, -1)
        down, across = steps[:, (steps**2).sum(axis=0) <= radius**2 + radius // 2]
        discs = (held[:, None] // width + down).clip(0, height - 1) * width
        discs += (held[:, None] % width + across).clip(0, width - 1)
        counts, *light = (np.bincount(discs.ravel(), each[held].repeat(len(down)), width * height) for each in sums)
        picture, is_covered = np.zeros((height * width, 4), np.uint8), counts > 0
        counts = counts[is_covered]
        density = np.log(counts) / np.log(counts.max(initial=4))
        if light:
            picture[is_covered, :3] = np.transpose([each[is_covered] / counts for each in light])
        else:
            picture[is_covered, :3] = rgb_of(COLOURS[-1]) * (1 - density[:, None]) + np.outer(density, (0, 50, 130))
        picture[is_covered, 3] = 205 + 50 * density
        return png_url(bytes(png_encode(picture.reshape(height, width, 4), level=1, filter="none")))

    def _lassos(self) -> list[Markup]:
        axes, outlines = (self.settings["x"], self.settings["y"], self._log), []
        for gate in self._selection.gates:
            if (gate["column_name"], gate.get("y_column"), gate.get("log")) == axes:
                xs, ys = np.array(gate["polygon"], float).T
                points = " ".join(map("{:.1f},{:.1f}".format, self._across.place(xs), self._up.place(ys)))
                outlines.append(tag("polygon", points=points, fill="none", stroke="#ff3d00", stroke_dasharray="4 2"))
        return outlines

    def _axes(self) -> Markup:
        bottom, across, up = TOP + HEIGHT, self._across.ticks(), self._up.ticks()
        lines = "".join(
            [*(f"M{x:.1f} {TOP}v{HEIGHT}" for x, _ in across), *(f"M{LEFT} {y:.1f}h{WIDTH}" for y, _ in up)]
        )
        return join(
            [
                tag("path", d=lines, stroke="currentColor", opacity=0.1),
                tag("path", d=f"M{LEFT} {TOP}v{HEIGHT}h{WIDTH}", stroke="currentColor", fill="none", opacity=0.5),
                *(text(words, x, bottom + 15) for x, words in across),
                *(text(words, LEFT - 5, y + 4, "end") for y, words in up),
                text(shorten(self.settings["x"], 60), LEFT + WIDTH / 2, bottom + 34),
                text(shorten(self.settings["y"], 44), -TOP - HEIGHT / 2, 13, transform="rotate(-90)"),
            ]
        )
