"""Figures that tools have drawn. Unlike an image, one is shown whole, large enough to read, and as it was drawn."""

import io
import os
from collections.abc import Iterable, Mapping

from bioimageflow_nb.authoring.figures import FIGURE, figure_outputs
from bioimageflow_nb.core.text.secrets import concealed
from bioimageflow_nb.graph.node import Node
from bioimageflow_nb.widgets.static.markup import GREY, Markup, png_url, shorten, tag

_SCREEN_DPI = 96
_MOST_PIXELS = (1600, 1600)


def figure_columns(names: Iterable[object], node: Node | None = None) -> list[str]:
    """The column `figure`, which keeps its name through joins and in a DataFrame, and others that a node declares."""
    declared = figure_outputs(node.tool.Outputs) if node and node.tool.Outputs else ()
    return [name for name in names if isinstance(name, str) and (name == FIGURE or name in declared)]


def is_figure_file(value: object) -> bool:
    return isinstance(value, str | os.PathLike) and os.path.isabs(value) and os.fspath(value).endswith(".png")


def figures_html(paths: Mapping[str, object]) -> Markup:
    """Each figure over its caption. A value that is no figure, as for a row that drew none, is left out."""
    figures = [
        tag("div", _picture(str(path)), tag("small", concealed(caption), style=f"display:block;color:{GREY}"))
        for caption, path in paths.items()
        if is_figure_file(path)
    ]
    return tag("div", *figures, style="display:flex;flex-wrap:wrap;gap:10px;margin:8px 0") if figures else Markup()


def _picture(path: str) -> Markup:
    from PIL import Image

    try:
        with Image.open(path) as figure:
            width = round(figure.width * _SCREEN_DPI / (figure.info.get("dpi", (0,))[0] or _SCREEN_DPI))
            figure.thumbnail(_MOST_PIXELS)
            figure.save(png := io.BytesIO(), "PNG")
    except (OSError, Image.DecompressionBombError) as error:
        return tag("div", shorten(f"{os.path.basename(path)} cannot be shown: {error}", 200))
    # Black text on a clear background would vanish in a dark theme.
    style = "max-width:100%;height:auto;background-color:white"
    return tag("img", src=png_url(png.getvalue()), width=width, alt="Figure", style=style)
