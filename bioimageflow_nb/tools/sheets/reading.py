"""Tools that start a workflow from a table in a file."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from bioimageflow_nb.core import Arguments, Connectable, GUIMeta, IOModel
from bioimageflow_nb.core.suggest import suggest
from bioimageflow_nb.tools.sheets.cells import read_sheet
from bioimageflow_nb.tools.sheets.doubts import doubts
from bioimageflow_nb.tools.sheets.header import columns_under_header
from bioimageflow_nb.tools.sheets.lines import Line
from bioimageflow_nb.tools.sheets.plate_maps import columns_of_grids, find_grids, with_wells
from bioimageflow_nb.tools.sheets.values import Columns, decimal_marks, typed_table
from bioimageflow_nb.tools.table_base import QuickTableTool, names_in

if TYPE_CHECKING:
    import pandas as pd


class ReadTable(QuickTableTool):
    """Read a CSV, TSV or xlsx file. The separator, the decimal mark and the header beneath a title are found.

    A column holds numbers only if all its values are plainly numbers: one with `001` or `1E5` stays text.
    """

    accepts_upstream = False

    class Inputs(IOModel):
        path: Annotated[Path, GUIMeta("File", "A CSV, TSV or xlsx file.", Connectable.NEVER)]
        sheet: Annotated[str | None, GUIMeta("Sheet", "Needed where a workbook has several.")] = None
        text_columns: Annotated[str | list[str] | None, GUIMeta("Text columns", "Never read as numbers.")] = None
        header_row: Annotated[int | None, GUIMeta("Header", "The line with the names, from 1.", min=1)] = None
        decimal: Annotated[Literal[".", ","] | None, GUIMeta("Decimal mark")] = None
        encoding: Annotated[str, GUIMeta("Encoding", "Of a text file, such as cp1252.")] = "utf-8-sig"

    def transform(self, df: "pd.DataFrame", arguments: Arguments) -> "pd.DataFrame":
        lines, separator = read_sheet(arguments.path, arguments.sheet, arguments.encoding)
        columns, as_text = self._columns(lines, arguments), names_in(arguments.text_columns)
        for name in as_text:
            if name not in columns:
                raise ValueError(f"{arguments.path} has no column {name!r}. {suggest(name, columns, 'columns')}")
        to_type = {name: cells for name, cells in columns.items() if name not in as_text}
        marks = decimal_marks(to_type, arguments.decimal, separator)
        for doubt in doubts(to_type, marks, arguments.decimal):
            self.warn(f"{arguments.path.name}: {doubt}")
        return typed_table(columns, as_text, marks, separator, arguments.path)

    def _columns(self, lines: list[Line], arguments: Arguments) -> Columns:
        return columns_under_header(lines, arguments.header_row, arguments.path)


class ReadPlateMap(ReadTable):
    """Read what each well holds, as `well` (written `A01`) and the map's other columns.

    The map is a long table with one line for each well, or a grid with 1, 2, 3... across and A, B, C... down. A grid's
    values go to the column that its top left corner names, by default `condition`. Several grids give several columns.
    """

    class Inputs(ReadTable.Inputs):
        well_column: Annotated[str | None, GUIMeta("Well column", "Needed only where it is not clear.")] = None

    def _columns(self, lines: list[Line], arguments: Arguments) -> Columns:
        below_notes = [line for line in lines if line.number >= (arguments.header_row or 1)]
        if arguments.well_column is None and (grids := find_grids(below_notes, arguments.path)):
            return columns_of_grids(grids, arguments.path)
        return with_wells(super()._columns(lines, arguments), arguments.well_column, arguments.path)
