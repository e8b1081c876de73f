"""Tools that start a workflow from a table in a file."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from bioimageflow_nb.core import Arguments, Connectable, GUIMeta, IOModel
from bioimageflow_nb.core.text.addresses import Url
from bioimageflow_nb.core.text.suggest import suggest
from bioimageflow_nb.tools.tables.base import QuickTableTool, names_in
from bioimageflow_nb.tools.tables.sheets.column_types import Columns, decimal_marks, typed_table
from bioimageflow_nb.tools.tables.sheets.header import columns_under_header
from bioimageflow_nb.tools.tables.sheets.likely_mistakes import likely_mistakes
from bioimageflow_nb.tools.tables.sheets.lines import Sheet
from bioimageflow_nb.tools.tables.sheets.plate_maps import columns_of_grids, find_grids, with_wells
from bioimageflow_nb.tools.tables.sheets.text_files import read_text_file
from bioimageflow_nb.tools.tables.sheets.workbooks import read_workbook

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
        encoding: Annotated[str | None, GUIMeta("Encoding", "Of a text file, such as cp1251.")] = None
        separator: Annotated[str | None, GUIMeta("Separator", r"Of a text file, such as ; or \t.")] = None

    def transform(self, df: "pd.DataFrame", arguments: Arguments) -> "pd.DataFrame":
        if isinstance(arguments.path, Url):
            from bioimageflow_nb.sources.remote import download

            copy = download(url := arguments.path)
            try:
                return self.transform(df, Arguments(**vars(arguments) | {"path": Path(copy)}))
            except (OSError, ValueError) as error:
                error.add_note(f"That file is a copy of {url}.")
                raise
        sheet = read_sheet(
            arguments.path, arguments.sheet, arguments.encoding, arguments.separator, arguments.header_row
        )
        columns, as_text = self._columns(sheet, arguments), names_in(arguments.text_columns)
        for name in as_text:
            if name not in columns:
                raise ValueError(f"{arguments.path} has no column {name!r}. {suggest(name, columns, 'columns')}")
        to_type = {name: cells for name, cells in columns.items() if name not in as_text}
        marks = decimal_marks(to_type, arguments.decimal, sheet.separator)
        for mistake in likely_mistakes(to_type, marks, arguments.decimal):
            self.warn(f"{arguments.path.name}: {mistake}")
        return typed_table(columns, as_text, marks, sheet.separator, arguments.path)

    def _columns(self, sheet: Sheet, arguments: Arguments) -> Columns:
        path = arguments.path
        return columns_under_header(sheet, arguments.header_row, path, lambda text: self.warn(f"{path.name}: {text}"))


class ReadPlateMap(ReadTable):
    """Read what each well holds, as `well` (written `A01`) and the map's other columns.

    The map is a long table with one line for each well, or a grid with 1, 2, 3... across and A, B, C... down. A grid's
    values go to the column that its top left corner names, by default `condition`. Several grids give several columns.
    """

    class Inputs(ReadTable.Inputs):
        well_column: Annotated[str | None, GUIMeta("Well column", "Needed only where it is not clear.")] = None

    def _columns(self, sheet: Sheet, arguments: Arguments) -> Columns:
        below_notes = [line for line in sheet.lines if line.number >= (arguments.header_row or 1)]
        if arguments.well_column is None and (grids := find_grids(below_notes, arguments.path)):
            return columns_of_grids(grids, arguments.path)
        return with_wells(super()._columns(sheet, arguments), arguments.well_column, arguments.path)


def read_sheet(
    path: Path,
    sheet: str | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    header_row: int | None = None,
) -> Sheet:
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path}. Check the path; the working folder is {Path.cwd()}.")
    suffix = path.suffix.lower()
    if suffix in (".xls", ".ods", ".numbers", ".parquet"):
        raise ValueError(f"{path} cannot be read as a table here. Save it as .xlsx or .csv.")
    if suffix in (".xlsx", ".xlsm"):
        if separator is not None:
            raise ValueError(f"{path} is a workbook, which has no separator. Leave out separator=.")
        return read_workbook(path, sheet)
    if sheet is not None:
        raise ValueError(f"{path} is a text file, which has no sheets. Leave out sheet=.")
    return read_text_file(path, encoding, separator, header_row)
