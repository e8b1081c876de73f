"""A contact sheet, to check a whole run by eye."""

import itertools
from pathlib import Path
from typing import Annotated

from bioimageflow_nb.authoring import Channel
from bioimageflow_nb.core import Arguments, Category, GUIMeta, IOModel, Range, Template
from bioimageflow_nb.tools.fields import FileTool, Foreground, ImageFile

_LARGEST_SHEET = 2**26


class Montage(FileTool):
    """Draw all rows side by side in a PNG, with the outlines of `labels`. Each row gives the sheet that it is on.

    A tile shows the middle plane of the first time point, at its own contrast: it is no way to compare brightness.

    The first four channels are green, magenta, blue and orange.
    """

    category = Category.UTILITIES

    class Inputs(IOModel):
        image: ImageFile
        labels: Foreground | None = None
        channel: Channel = None
        caption: Annotated[str | float | int | None, GUIMeta("Caption", "By default the image's name.")] = None
        columns: Annotated[int, Range(1), GUIMeta("Columns", "Tiles across a sheet.", max=20)] = 6
        rows: Annotated[int, Range(1), GUIMeta("Rows", "Tiles down a sheet. More go on further sheets.", max=20)] = 8
        tile_size: Annotated[int, Range(32), GUIMeta("Tile size", "In pixels.", max=1024, step=32)] = 256

    class Outputs(IOModel):
        montage: Path = Template("montage_{image.base}.png")

    def process_batch(self, arguments_list: list[Arguments]) -> list[Outputs]:
        from bioimageflow_nb.tools.montage.drawing import draw_sheet, draw_tile

        columns, rows, size = arguments_list[0].columns, arguments_list[0].rows, arguments_list[0].tile_size
        if min(columns * rows, len(arguments_list)) * size**2 > _LARGEST_SHEET:
            raise ValueError(
                f"A sheet has at most {_LARGEST_SHEET:,} "
                f"pixels; got columns={columns}, rows={rows} and tile_size={size}."
            )
        outputs = []
        for sheet in itertools.batched(arguments_list, columns * rows):
            tiles = [draw_tile(each.image, each.labels, each.channel, size) for each in sheet]
            captions = [each.image.name if each.caption is None else str(each.caption) for each in sheet]
            draw_sheet(tiles, captions, columns, size).save(sheet[0].montage)
            outputs += [self.Outputs(montage=sheet[0].montage)] * len(sheet)
        return outputs
