"""Put what was measured in each part of a cell in one row."""

import re
from typing import TYPE_CHECKING, Annotated

from bioimageflow_nb.core import Arguments, GUIMeta, IOModel
from bioimageflow_nb.tools.tables.base import QuickTableTool, column_of, listed

if TYPE_CHECKING:
    import pandas as pd

_OF_THE_CELL = re.compile(r"label|time|time_s|unit|centroid_[zyx]|bbox_m(in|ax)_[zyx]")


class JoinCompartments(QuickTableTool):
    """One row for each object of the first table, with the measurements of every table under that table's prefix.

    The tables are of one segmentation, such as cells, their nuclei and their cytoplasm. A cell that one of the later
    tables lacks is kept, with empty values. Its label, time, place and unit are the first table's, and have no prefix.
    """

    class Inputs(IOModel):
        prefixes: Annotated[list[str], GUIMeta("Prefixes", "One for each table, as in ['cell', 'nucleus'].")]

    def _narrowed(self, dfs: list["pd.DataFrame"], arguments: Arguments) -> list["pd.DataFrame"]:
        prefixes = [prefix.removesuffix("_") for prefix in arguments.prefixes]
        if not dfs or not all(prefixes) or not len(dfs) == len(prefixes) == len(set(prefixes)):
            raise ValueError(
                f"Each of the {len(dfs)} tables needs a prefix of its own; got {arguments.prefixes}. Pass them as in "
                "JoinCompartments()(cells, nuclei, prefixes=['cell', 'nucleus'])."
            )
        if len(units := {unit for df in dfs if "unit" in df for unit in df["unit"].dropna().unique()}) > 1:
            raise ValueError(f"The tables are in {listed(sorted(units))}. Give each MeasureObjects a pixel_size.")
        cells = dfs[0]
        parts = [cells[[name for name in cells.columns if _OF_THE_CELL.fullmatch(name)]]]
        for prefix, df in zip(prefixes, dfs, strict=True):
            column_of(df, "label", f"The table for '{prefix}' must have a row for each object, but it")
            measured = df[[name for name in df.columns if not _OF_THE_CELL.fullmatch(name)]]
            parts.append(measured.add_prefix(f"{prefix}_").reindex(cells.index))
        return parts
