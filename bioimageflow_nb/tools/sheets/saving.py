"""Write a table to a file outside the store."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from bioimageflow_nb.core import Arguments, Category, Connectable, GUIMeta, IOModel
from bioimageflow_nb.graph.schema import Passthrough
from bioimageflow_nb.graph.table_tool import DataFrameTool, free_name
from bioimageflow_nb.store.files import unique_name
from bioimageflow_nb.tools.sheets.cells import FORMULA
from bioimageflow_nb.tools.table_base import values_of

if TYPE_CHECKING:
    import pandas as pd

_XLSX_ROWS, _XLSX_COLUMNS, _XLSX_CHARACTERS = 1_048_575, 16_384, 32_767


class SaveTable(DataFrameTool):
    """Write a table as .csv, .tsv, .xlsx or .parquet on every run, and pass it on. The file is replaced whole.

    The first column, `row`, holds each row's label, which starts with the name of its source file. Text that looks
    like a formula stays text: in CSV and TSV it gets an apostrophe before it, which `ReadTable` takes off.
    """

    category = Category.UTILITIES
    volatile = True

    class Inputs(IOModel):
        path: Annotated[Path, GUIMeta("File", "Ending in .csv, .tsv, .xlsx or .parquet.", Connectable.NEVER)]

    class Outputs(Passthrough):
        pass

    def transform(self, df: "pd.DataFrame", arguments: Arguments) -> "pd.DataFrame":
        path = arguments.path.resolve()
        if (write := _WRITERS.get(arguments.path.suffix.lower())) is None:
            raise ValueError(f"The name {arguments.path} must end in one of {', '.join(_WRITERS)}.")
        if df.columns.empty:
            raise ValueError("SaveTable got no table. Pass its node by position, as in SaveTable()(cells, path=...).")
        table = df.reset_index(names=free_name("row", df.columns) if "row" in df.columns else "row")
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{unique_name()}.tmp")
        try:
            write(table, draft)
            draft.replace(path)
        except OSError as error:
            error.add_note(f"{path} was not written. If it is open in another program, close it there.")
            raise
        finally:
            draft.unlink(missing_ok=True)
        return df


def _write_text(table: "pd.DataFrame", path: Path, separator: str) -> None:
    def guarded(value: Any) -> Any:
        return f"'{value}" if isinstance(value, str) and FORMULA.match(value) else value

    table = table.copy()
    for name in table.columns[[dtype.kind == "O" for dtype in table.dtypes]]:
        table[name] = table[name].map(guarded)
    # With a byte-order mark, Excel shows µm rather than Âµm.
    table.rename(columns=guarded).to_csv(path, sep=separator, index=False, encoding="utf-8-sig")


def _write_parquet(table: "pd.DataFrame", path: Path) -> None:
    """A column of Parquet has one type, so one that mixes types is written as text."""
    mixed = [
        name for name in table.columns if table[name].dtype == object and table[name].dropna().map(type).nunique() > 1
    ]
    table.astype(dict.fromkeys(mixed, "str")).to_parquet(path, index=False)


def _write_xlsx(table: "pd.DataFrame", path: Path) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    if len(table) > _XLSX_ROWS or len(table.columns) > _XLSX_COLUMNS:
        raise ValueError(
            f"A sheet holds {_XLSX_ROWS:,} rows and {_XLSX_COLUMNS:,} columns, and this table has {len(table):,} and "
            f"{len(table.columns):,}. Save it as .parquet or .csv, or summarise it with Aggregate."
        )
    columns = [[_xlsx_value(value, name) for value in (name, *values_of(table[name]))] for name in table.columns]
    book = Workbook(write_only=True)
    sheet = book.create_sheet("Table")
    sheet.freeze_panes = "A2"

    def as_text(text: str) -> Any:
        cell = WriteOnlyCell(sheet, text)
        cell.data_type = "s"
        return cell

    with path.open("wb") as file:
        for row in zip(*columns, strict=True):
            sheet.append([as_text(value) if isinstance(value, str) else value for value in row])
        book.save(file)


def _xlsx_value(value: Any, column: str) -> Any:
    """A sheet's numbers are finite floats. Anything else goes as text."""
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    if (
        value is None
        or (isinstance(value, float) and math.isfinite(value))
        or (isinstance(value, int) and abs(value) < 1e15)
    ):
        return value
    text = str(value)
    if len(text) > _XLSX_CHARACTERS or ILLEGAL_CHARACTERS_RE.search(text):
        raise ValueError(
            f"A sheet cannot hold {text!r:.60} of '{column}', with control characters or over {_XLSX_CHARACTERS:,} "
            "letters. Save the table as .parquet or .csv."
        )
    return text


_WRITERS: dict[str, Callable[["pd.DataFrame", Path], None]] = {
    ".csv": lambda table, path: _write_text(table, path, ","),
    ".tsv": lambda table, path: _write_text(table, path, "\t"),
    ".xlsx": _write_xlsx,
    ".parquet": _write_parquet,
}
