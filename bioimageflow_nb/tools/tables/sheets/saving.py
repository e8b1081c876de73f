"""Write a table to a file outside the store."""

import functools
import math
import re
import warnings
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from bioimageflow_nb.core import Arguments, Category, Connectable, GUIMeta, IOModel
from bioimageflow_nb.core.columns import values_of
from bioimageflow_nb.core.text.addresses import Url
from bioimageflow_nb.graph.schema import Passthrough
from bioimageflow_nb.graph.table_tool import DataFrameTool, free_name
from bioimageflow_nb.tools.delivery import replacing_anywhere
from bioimageflow_nb.tools.tables.sheets.formulas import guarded

if TYPE_CHECKING:
    import pandas as pd

_XLSX_ROWS, _XLSX_COLUMNS, _XLSX_CHARACTERS = 1_048_575, 16_384, 32_767
_PARQUET_ROWS = 2**17
_SHEET = "Table"
_LABELS = r"row(_\d+)?"


class SaveTable(DataFrameTool):
    """Write a table as .csv, .tsv, .xlsx or .parquet on every run, and pass it on. It replaces only its own file.

    The first column, `row`, holds each row's label, which starts with the name of its source file. Text that looks
    like a formula stays text: in CSV and TSV it gets an apostrophe before it, which `ReadTable` takes off.

    Two nodes with one path are an error, and so is a path that the table was read from.
    """

    category = Category.UTILITIES
    volatile = True
    thread_safe = True
    takes_urls = True
    _destinations = ("path",)

    class Inputs(IOModel):
        path: Annotated[Path, GUIMeta("File", "Ending in .csv, .tsv, .xlsx or .parquet.", Connectable.NEVER)]

    class Outputs(Passthrough):
        pass

    def transform(self, df: "pd.DataFrame", arguments: Arguments) -> "pd.DataFrame":
        save_table(df, arguments.path)
        return df


def save_table(df: "pd.DataFrame", path: Path | Url) -> None:
    if (form := _FORMATS.get(Path(path.name).suffix.lower())) is None:
        raise ValueError(f"The name {path} must end in one of {', '.join(_FORMATS)}.")
    if df.columns.empty:
        raise ValueError("SaveTable got no table. Pass its node by position, as in SaveTable()(cells, path=...).")
    with replacing_anywhere(path, "a table as SaveTable wrote it", form.is_ours) as draft:
        form.write(df.reset_index(names=free_name("row", df.columns) if "row" in df.columns else "row"), draft)


def _write_text(table: "pd.DataFrame", path: Path, separator: str) -> None:
    table = table.copy()
    texts = table.columns[[dtype.kind == "O" for dtype in table.dtypes]]
    for name in texts:
        table[name] = table[name].map(guarded)
    # Python quotes a lone carriage return only where lines end in one.
    has_return = any(
        "\r" in str(value) for column in (table.columns, *(table[name] for name in texts)) for value in column
    )
    ending = "\r\n" if has_return else None
    # With a byte-order mark, Excel shows µm rather than Âµm.
    table.rename(columns=guarded).to_csv(path, sep=separator, index=False, encoding="utf-8-sig", lineterminator=ending)


def _is_our_text(path: Path) -> bool:
    with path.open(encoding="utf-8", errors="replace") as file:
        return re.match(f"\ufeff{_LABELS}[,\t]", file.read(100)) is not None


def _write_parquet(table: "pd.DataFrame", path: Path) -> None:
    """A column of Parquet has one type, so one that mixes types is written as text."""
    mixed = [
        name for name in table.columns if table[name].dtype == object and table[name].dropna().map(type).nunique() > 1
    ]
    # Labels and measurements seldom repeat, and looking for repeats among them would take most of the time.
    repeating = [name for name, dtype in list(table.dtypes.items())[1:] if dtype.kind != "f"]
    table = table.astype(dict.fromkeys(mixed, "str")) if mixed else table
    table.to_parquet(path, index=False, use_dictionary=repeating or False, row_group_size=_PARQUET_ROWS)


def _is_our_parquet(path: Path) -> bool:
    import pyarrow.parquet as pq

    try:
        with path.open("rb") as file:
            return re.fullmatch(_LABELS, pq.read_schema(file).names[0]) is not None
    except (ValueError, IndexError):
        return False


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
    sheet = book.create_sheet(_SHEET)
    sheet.freeze_panes = "A2"

    def as_text(text: str) -> Any:
        cell = WriteOnlyCell(sheet, text)
        cell.data_type = "s"
        return cell

    with path.open("wb") as file:
        for row in zip(*columns, strict=True):
            sheet.append([as_text(value) if isinstance(value, str) else value for value in row])
        book.save(file)


def _is_our_workbook(path: Path) -> bool:
    """Ours is streamed, and so states no size. One that does was saved again since, perhaps with notes or a chart."""
    from openpyxl import load_workbook

    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        try:
            with closing(load_workbook(file, read_only=True)) as book:
                is_untouched = book.properties.creator == "openpyxl" and book.worksheets[0].max_row is None
                return is_untouched and book.sheetnames == [_SHEET]
        except Exception:  # openpyxl meets a foreign file with whichever exception comes first.
            return False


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


class _Format(NamedTuple):
    write: Callable[["pd.DataFrame", Path], None]
    is_ours: Callable[[Path], bool]


_FORMATS = {
    ".csv": _Format(functools.partial(_write_text, separator=","), _is_our_text),
    ".tsv": _Format(functools.partial(_write_text, separator="\t"), _is_our_text),
    ".xlsx": _Format(_write_xlsx, _is_our_workbook),
    ".parquet": _Format(_write_parquet, _is_our_parquet),
}
