"""Write profiles under the column names that pycytominer expects."""

import re
from typing import TYPE_CHECKING

from bioimageflow_nb.core import Arguments
from bioimageflow_nb.tools.profiles.selection import Columns, features_of
from bioimageflow_nb.tools.tables.base import column_of, listed
from bioimageflow_nb.tools.tables.sheets.saving import SaveTable, save_table

if TYPE_CHECKING:
    import pandas as pd

_COMPARTMENTS = {"nuclei": "Nuclei", "nucleus": "Nuclei", "cells": "Cells", "cell": "Cells", "cytoplasm": "Cytoplasm"}


class SaveProfiles(SaveTable):
    """Like `SaveTable`, with the names by which pycytominer tells measurements from the rest.

    `nuclei_area_mean` is saved as `Nuclei_area_mean`, a measurement of no named compartment as `Cells_…`, and any
    other column as `Metadata_…`. The table is passed on under its own names.
    """

    thread_safe = takes_urls = True

    class Inputs(SaveTable.Inputs):
        columns: Columns = None

    def transform(self, df: "pd.DataFrame", arguments: Arguments) -> "pd.DataFrame":
        features = {column_of(df, name).name for name in features_of(df, arguments.columns, [])}
        saved = df.rename(columns=lambda name: _as_feature(name) if name in features else _as_metadata(name))
        if len(twins := df.columns[saved.columns.duplicated(keep=False)]):
            raise ValueError(f"The columns {listed(twins)} would be saved under one name. Rename with SelectColumns.")
        save_table(saved, arguments.path)
        return df


def _as_feature(name: str) -> str:
    head, _, rest = name.partition("_")
    return f"{_COMPARTMENTS[head.lower()]}_{rest}" if rest and head.lower() in _COMPARTMENTS else f"Cells_{name}"


def _as_metadata(name: str) -> str:
    """
    >>> [_as_metadata(name) for name in ("well", "dose", "Metadata_Plate")]
    ['Metadata_Well', 'Metadata_dose', 'Metadata_Plate']
    """
    name = re.sub("^Metadata_", "", name)
    return f"Metadata_{name.title() if name in ('plate', 'well', 'site') else name}"
