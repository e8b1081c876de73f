import csv

import openpyxl
import pandas as pd
import pytest

from bioimageflow_nb.tools import ReadTable, SaveTable

LABELS = ["noyé 1.tif", "day 2/a[1].tif", "b.tif"]
COLUMNS = {
    "text": ["=1+1", "@SUM(A1)", "'=x"],
    "=name": ["+/-", "#N/A", 'a,"b"\nc'],
    "id": ["001", "1E5", "7"],
    "area": [0.1, 1e-9, 3.0],
    "count": [1, -2, 3],
    "kept": [True, False, True],
}


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".XLSX", ".parquet"])
def test_a_saved_table_reads_back_with_its_labels(wf, tmp_path, table, suffix):
    path = tmp_path / "new folder" / f"cells{suffix}"

    passed_on = SaveTable()(table(LABELS, **COLUMNS), path=path).compute()

    saved = pd.read_parquet(path) if suffix == ".parquet" else ReadTable()(path=path).compute()
    assert saved.to_dict("list") == {"row": LABELS} | COLUMNS
    assert passed_on.to_dict("list") == COLUMNS
    assert list(path.parent.iterdir()) == [path]


def test_no_spreadsheet_finds_a_formula(wf, tmp_path, table):
    for name in ("t.csv", "t.xlsx"):
        SaveTable()(table(LABELS, **COLUMNS), path=tmp_path / name).compute()

    cells = [cell for row in openpyxl.load_workbook(tmp_path / "t.xlsx").active for cell in row[:4]]
    assert {cell.data_type for cell in cells} == {"s"}
    saved = pd.read_csv(tmp_path / "t.csv")
    assert saved["text"].tolist() == ["'=1+1", "'@SUM(A1)", "''=x"]
    assert saved["'=name"][0] == "+/-"


@pytest.mark.parametrize(("suffix", "separator"), [(".csv", ","), (".tsv", "\t")])
def test_each_text_stays_one_cell_of_text(wf, tmp_path, table, suffix, separator):
    texts = ["cr\r=1+1", "+1+1", "-2+3", "\t=1+1", " @x", "-ctrl", "'-ctrl", "-", "-5"]
    SaveTable()(table(x=texts), path=(path := tmp_path / f"t{suffix}")).compute()

    with path.open(encoding="utf-8-sig", newline="") as file:
        cells = [row[1] for row in csv.reader(file, delimiter=separator)]
    assert cells == ["x", "cr\r=1+1", "'+1+1", "'-2+3", "'\t=1+1", "' @x", "'-ctrl", "''-ctrl", "-", "-5"]


@pytest.mark.parametrize(
    ("suffix", "read"), [(".csv", pd.read_csv), (".xlsx", pd.read_excel), (".parquet", pd.read_parquet)]
)
def test_awkward_columns(wf, tmp_path, table, suffix, read):
    path = tmp_path / f"t{suffix}"

    SaveTable()(table(row=["A", "B"], mixed=[1, "a"], gaps=[None, float("inf")]), path=path).compute()

    saved = read(path)
    assert saved.columns.tolist() == ["row_1", "row", "mixed", "gaps"]
    assert saved["mixed"].astype(str).tolist() == ["1", "a"]
    assert saved["gaps"].astype(float).fillna(0).tolist() == [0, float("inf")]


def test_a_plan_writes_nothing_and_every_run_writes(wf, tmp_path, table):
    path = tmp_path / "t.csv"
    SaveTable()(table(x=[1]), path=path)

    for _ in range(2):
        wf.plan()
        assert not path.exists()
        wf.compute()
        path.unlink()


def test_a_write_that_fails_midway_leaves_the_old_file(wf, tmp_path, table, monkeypatch):
    def fill_the_disk(self, path, **options):
        path.write_text("half")
        raise OSError("No space left on device")

    saved = SaveTable()(table(x=[0]), path=(path := tmp_path / "out/t.csv"))
    saved.compute()
    old = path.read_bytes()
    monkeypatch.setattr(pd.DataFrame, "to_csv", fill_the_disk)

    with pytest.raises(OSError, match=r"t\.csv was not written"):
        saved.compute()

    assert [each.read_bytes() for each in path.parent.iterdir()] == [old]


def test_what_cannot_be_saved_is_refused(wf, tmp_path, table, monkeypatch):
    monkeypatch.setattr("bioimageflow_nb.tools.tables.sheets.saving._XLSX_ROWS", 2)
    for values, name, message in [
        ([1], "t.xls", "must end in one of"),
        ([1, 2, 3], "long.xlsx", "A sheet holds 2 rows"),
        (["bell\a"], "t.xlsx", "control characters"),
    ]:
        with pytest.raises(ValueError, match=message):
            SaveTable()(table(x=values), path=tmp_path / name).compute()
