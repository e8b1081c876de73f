"""Colours for the values of a column, and the SVG that explains them."""

import numpy as np
import pandas as pd

from bioimageflow_nb.kernels.regions import Array
from bioimageflow_nb.tools.figures.base import COLOURS
from bioimageflow_nb.widgets.static.markup import Markup, join, shorten, tag
from bioimageflow_nb.widgets.table.query import cell_text

MISSING = "#9aa0a6"
_VIRIDIS = ("#440154", "#472d7b", "#3b528b", "#2c728e", "#21918c", "#28ae80", "#5ec962", "#addc30", "#fde725")
_GROUPS = (*COLOURS, "#7a4fa3", "#8c564b", "#b5bd00", "#e7298a")
_BAR_STEPS = 48


def rgb_of(*colours: str) -> Array:
    """
    >>> rgb_of("#ff0010").tolist()
    [[255, 0, 16]]
    """
    return np.array([list(bytes.fromhex(colour[1:])) for colour in colours], np.uint8)


def group_colour(number: int) -> str:
    return _GROUPS[number] if 0 <= number < len(_GROUPS) else MISSING


def text(words: str, x: float, y: float, anchor: str = "middle", **attributes: object) -> Markup:
    return tag("text", words, x=f"{x:.1f}", y=f"{y:.1f}", text_anchor=anchor, fill="currentColor", **attributes)


class Scale:
    """Numbers as shades from `low` to `high`. Those beyond take the colours of the ends."""

    def __init__(self, low: float, high: float) -> None:
        self.low, self.high = low, high

    def rgb(self, values: Array) -> Array:
        shares = (values - self.low) / (self.high - self.low or 1)
        stops, steps = rgb_of(*_VIRIDIS).T, np.linspace(0, len(_VIRIDIS) - 1, 256)
        shades = np.transpose([np.interp(steps, range(len(_VIRIDIS)), sample).round() for sample in stops])
        numbers = np.where(np.isfinite(shares), shares.clip(0, 1) * 255 + 0.5, 256).astype(np.intp)
        return np.concatenate([shades, rgb_of(MISSING)]).astype(np.uint8)[numbers]

    def key(self, left: float, top: float, height: float) -> Markup:
        step, values = height / _BAR_STEPS, np.linspace(self.high, self.low, _BAR_STEPS)
        parts = [
            tag("rect", x=left, y=f"{top + at * step:.1f}", width=10, height=f"{step + 1:.1f}", fill=hex_of(rgb))
            for at, rgb in enumerate(self.rgb(values))
        ]
        ends = ((self.high, top + 8), (self.low, top + height))
        return join([*parts, *(text(f"{value:.4g}", left + 14, y, "start") for value, y in ends)])


class Groups:
    """Texts as distinct colours. Past the ten that most rows have, they are grey."""

    def __init__(self, column: "pd.Series[str]") -> None:
        codes, names = column.astype("str").factorize(sort=True)
        common = np.sort(np.argsort(-np.bincount(codes[codes >= 0]), kind="stable")[: len(_GROUPS)])
        numbers = np.full(len(names) + 1, len(_GROUPS))
        numbers[common] = range(len(common))
        self.rgb = rgb_of(*_GROUPS, MISSING)[numbers[codes]]
        self._entries = [(cell_text(names[code]), group_colour(at)) for at, code in enumerate(common.tolist())]
        if len(names) > len(common) or (codes < 0).any():
            self._entries.append(("other", MISSING))

    def key(self, left: float, top: float, _height: float) -> Markup:
        return join(
            tag(
                "g",
                tag("title", name),
                tag("circle", cx=left + 4, cy=top + 4 + 16 * at, r=4, fill=colour),
                text(shorten(name, 10), left + 12, top + 8 + 16 * at, "start"),
            )
            for at, (name, colour) in enumerate(self._entries)
        )


def hex_of(rgb: Array) -> str:
    return f"#{rgb.tobytes().hex()}"
