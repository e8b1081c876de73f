import datetime

import openpyxl
import pandas as pd
import pytest

from bioimageflow_nb.tools import JoinOnColumn, ReadPlateMap, ReadTable

CLEAN = "well,drug,dose,cells,id\nA01,DMSO,0.5,1200,001\nB02,Taxol µ,1500.25,800,1E5\n"
TABLE = {
    "well": ["A01", "B02"],
    "drug": ["DMSO", "Taxol µ"],
    "dose": [0.5, 1500.25],
    "cells": [1200, 800],
    "id": ["001", "1E5"],
}
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
GRID = ",1,2,10\nA,DMSO,,Taxol\nB,001,1E5,\n"
WELLS = {"well": ["A01", "A10", "B01", "B02"], "condition": ["DMSO", "Taxol", "001", "1E5"]}


@pytest.fixture
def read(wf, tmp_path):
    def read(tool, content, **options):
        if isinstance(content, openpyxl.Workbook):
            content.save(path := tmp_path / "table.XLSX")
        else:
            (path := tmp_path / "table.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        return tool()(path=path, **options).compute().to_dict("list")

    return read


def workbook(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return book


@pytest.mark.parametrize("tool", [ReadTable, ReadPlateMap])
@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        SEMICOLONS,
        SEMICOLONS.replace("1500", "1.500").replace("1200", "1.200"),
        "sep=;\n" + SEMICOLONS,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("0.5", '"0,5"').replace("1500.25", '"1500,25"'),
        CLEAN.replace("1200", '"1,200"'),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", ",,\r"),
        "\n" + CLEAN.replace("\n", "\n,,,,\n\n"),
        "My screen,,,,\n" + CLEAN,
        "My screen, day 3\nDate:,2024-02-01\n\n" + CLEAN,
        CLEAN.replace("\nA01", "\n----,---,-,=,\nA01") + "__________\n",
        "# By hand, twice\n" + CLEAN,
        CLEAN.encode("cp1252"),
        SEMICOLONS.encode("cp1252"),
        CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
        CLEAN.replace(",", "|"),
        "Screen\n" + SEMICOLONS,
        "Screen, day 3\n" + SEMICOLONS,
        "# One, two, three, four, five\n" + CLEAN,
        CLEAN.replace("\nB02", "\nwell,drug,dose,cells,id\nB02"),
    ],
)
def test_a_file_as_people_save_it(read, tool, text):
    assert read(tool, text) == TABLE


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        ("1 2 -3", [1, 2, -3]),
        ("1e-5 2.5E3 .5", [1e-5, 2500, 0.5]),
        ("1.234 5.678", [1.234, 5.678]),
        ("1 NA", [1, None]),
        ("NA None", ["NA", "None"]),
        ("TRUE false", [True, False]),
        ("001 2", ["001", "2"]),
        ("1E5 2", ["1E5", "2"]),
        ("12345678901234567890 1", ["12345678901234567890", "1"]),
        ("a;b c d e f", ["a;b", "c", "d", "e", "f"]),
    ],
)
def test_what_is_a_number(read, cells, values):
    assert read(ReadTable, "\n".join(["x", *cells.split()]))["x"] == values


@pytest.mark.parametrize(
    ("text", "table"),
    [
        ("genes\nTP53|MDM2\nEGFR|KRAS\nMYC|MAX", {"genes": ["TP53|MDM2", "EGFR|KRAS", "MYC|MAX"]}),
        ("file\na;1.tif\nb;2.tif", {"file": ["a;1.tif", "b;2.tif"]}),
        ("dose\n0,5\n2\n1,25\n", {"dose": [0.5, 2, 1.25]}),
        ("cell id,genes\nx,A|B|C|D\ny,E|F|G|H\n", {"cell id": ["x", "y"], "genes": ["A|B|C|D", "E|F|G|H"]}),
        ("n,files\n1,a;b;c\n2,d;e;f\n", {"n": [1, 2], "files": ["a;b;c", "d;e;f"]}),
        ("dose, µM;area, px\n0,5;1,5\n2,5;3,5\n", {"dose, µM": [0.5, 2.5], "area, px": [1.5, 3.5]}),
        ("Screen, day 3\ndose, µM;n\n0,5;1\n2,5;3\n", {"dose, µM": [0.5, 2.5], "n": [1, 3]}),
        ("a,b\nx,y\n-,-\n--,-\n", {"a": ["x", "-", "--"], "b": ["y", "-", "-"]}),
        ("# cells,area\n3,4\n5,6\n", {"# cells": [3, 5], "area": [4, 6]}),
        ("# By hand\n# cells,drug\n3,DMSO\n5,Taxol\n", {"# cells": [3, 5], "drug": ["DMSO", "Taxol"]}),
        ("plate,dose\n1.1,0.5\n1.10,0.50\n", {"plate": ["1.1", "1.10"], "dose": [0.5, 0.5]}),
        ("Plate_ID,ratio\n1.9,1.25\n1.10,1.10\n", {"Plate_ID": ["1.9", "1.10"], "ratio": [1.25, 1.1]}),
        ("control\ncontrol\ntaxol\n", {"control": ["control", "taxol"]}),
        ("x\n±\n×10\n", {"x": ["±", "×10"]}),
    ],
)
def test_every_row_and_the_header_are_kept(read, text, table):
    assert read(ReadTable, text) == table


def test_a_separator_can_be_named(read):
    assert read(ReadTable, "a:b\n1:2\n", separator=":") == {"a": [1], "b": [2]}
    assert read(ReadTable, "a b\n1 2\n", separator=" ") == {"a": [1], "b": [2]}
    assert read(ReadTable, "a,b\tc\nx,y\t2\n", separator=r"\t") == {"a,b": ["x,y"], "c": [2]}
    assert read(ReadTable, "a;b\nx;y\n", separator=",") == {"a;b": ["x;y"]}
    with pytest.raises(ValueError, match="takes one character"):
        read(ReadTable, CLEAN, separator="comma")


def test_a_gene_that_a_workbook_holds_as_a_date_is_pointed_out(read):
    with pytest.warns(UserWarning, match="Line 3 has '2024-03-01' in 'hit', which looks like a name"):
        read(ReadTable, workbook(["hit"], ["TP53"], [datetime.date(2024, 3, 1)]))


@pytest.mark.parametrize(
    ("content", "message", "option", "values"),
    [
        ("a;x\nq;1,234\n", "Line 2 .* '1,234' in 'x', which may be 1234 or 1.234", {"decimal": ","}, [1.234]),
        ('a,x\n"1,2",1.125\n', "'1.125' in 'x', which may be 1.125 or 1125", {"text_columns": "a"}, [1.125]),
        ("a;x\nq;1.234\n", "Name the decimal mark", {"decimal": ","}, [1234]),
        ("x\nконтроль\n".encode("cp1251"), "Save it as 'CSV UTF-8'", {"encoding": "cp1251"}, ["контроль"]),
        ("x\n対照\n".encode("cp932"), "'cp932'", {"encoding": "cp932"}, ["対照"]),
        ("x\nµ\n".encode("utf-16-le"), "name its encoding", {"encoding": "utf-16-le"}, ["µ"]),
        ("x\ny\n".encode("utf-16-le"), "name its encoding", {"encoding": "utf-16-le"}, ["y"]),
        ("x\nSmith, J\nDoe, J\n", "may be a title, or the header", {"header_row": 1}, ["Smith, J", "Doe, J"]),
        ("My genes\nx;y\nTP53;MYC\n", "header_row=2 or header_row=1", {"header_row": 2}, ["TP53"]),
        ("Date,today\na,b,x\n1,2,3\n", "Line 2 .* has 3 cells.*header_row=", {"header_row": 2}, [3]),
    ],
)
def test_an_ambiguous_file_names_the_option_that_settles_it(read, content, message, option, values):
    with pytest.raises(ValueError, match=message):
        read(ReadTable, content)

    assert read(ReadTable, content, **option)["x"] == values


@pytest.mark.parametrize(
    ("tool", "text", "message"),
    [
        (ReadTable, "\n", "is empty"),
        (ReadTable, "1,2\n3,4\n", "Line 1 .* holds numbers"),
        (ReadTable, "My areas\nx,1\ny,2\n", "Line 2 .* holds numbers"),
        (ReadTable, "Areas\nx,1\ny,2\n", "Line 1 .* may be a title"),
        (ReadPlateMap, "A1,x\nA2,y\n", "starts with the well A1"),
        (ReadTable, "a,b,a\n1,2,3\n", "names the column 'a' twice"),
        (ReadTable, 'dose uM,"dose\nuM"\n1,2\n', "names the column 'dose uM' twice"),
        (ReadTable, ",column_1,x\n1,2,3\n", "names the column 'column_1' twice"),
        (ReadTable, "a,b\n1,2\n1,2,5\n", "Line 3 .* has 3 cells"),
        (ReadTable, 'a,b\n1,"open\n2,3\n', "Line 2 .* quotation marks"),
        (ReadPlateMap, "well,drug\nA1,x\nA2-A4,y\n", "Line 3 .* 'A2-A4' in 'well', which is no well"),
        (ReadPlateMap, "well,drug\nA1,x\na01,y\n", "Lines 2 and 3 .* the well A01"),
        (ReadPlateMap, "from,to\nA1,B1\n", "well_column="),
        (ReadPlateMap, GRID + "B,x,y,z\n", "Line 4 .* repeats the row B"),
        (ReadPlateMap, GRID + "C,x,1,5,z\n", "Line 4 .* 'z' beyond"),
        (ReadPlateMap, GRID + "From here on, day 2\nC,,y\n", "Line 4 .* ends the grid.* wells of line 5 would be lost"),
        (ReadPlateMap, GRID + ",x,y\nD,x,y\n", "Line 4 .* '' is no row letter"),
        (ReadPlateMap, GRID + "C.,x,y\n", "Line 4 .* 'C.' is no row letter"),
        (ReadPlateMap, ",1,2,,3,4\nA,x,y,,u,v\n", "Line 1 .* gap between the grid's columns 2 and 3"),
        (ReadPlateMap, GRID + GRID, "has 2 grids"),
        (ReadPlateMap, f"Plate 1\n{GRID}\nPlate 2\n{GRID}", "For several plates"),
    ],
)
def test_a_faulty_file_is_refused(read, tool, text, message):
    with pytest.raises(ValueError, match=message):
        read(tool, text)


@pytest.mark.parametrize(
    ("tool", "text", "message"),
    [
        (ReadTable, CLEAN + "Total,,1500.75,2000,\n", "Line 4 starts with 'Total'"),
        (ReadTable, "start_date\n45323\n", "Line 2 has 45323 in 'start_date', which looks like .* days"),
        (ReadTable, "x\n(µM)\n1\n2\n", r"Line 2 has '\(µM\)' among the numbers of 'x'"),
        (ReadTable, "drug,x\nTaxol,1\nnone,2\nTAXOL,3\n", r"Lines 2, 4 .* \('Taxol', 'TAXOL'\)"),
        (ReadTable, "drug\nNone\nTaxol\nnone\n", r"Lines 2, 4 .* \('None', 'none'\)"),
        (ReadTable, "line\nMCF-7\nMCF–7\u200b\n", "Lines 2, 3 spell one value"),
        (ReadTable, "a;dose\nx;0,5\ny;1.5\nz;2,5\n", "Line 3 has '1.5' in 'dose', with another decimal mark"),
        (ReadTable, " ,Label,Area\n1,a,4\n2,Mean,4\n3,SD,0\n4,Min,4\n5,Max,4\n", "Lines 3 to 6 look like Fiji's"),
        (ReadTable, CLEAN + "\nB02 dried out\n", "Line 5 looks like a note"),
        (ReadTable, "gene,x\nTP53,1\n1-Mar,2\n", "Line 3 has '1-Mar' in 'gene', which looks like a name"),
        (ReadTable, "hit;x\nTP53;1\n02. Sep;2\n", "Line 3 has '02. Sep' in 'hit'"),
        (ReadTable, "gene\nTP53\nMYC\n45352\n", "Line 4 has '45352' in 'gene'"),
        (ReadTable, "x\n1.1\n1.10\n", "Line 3 has 1.10 in 'x', beside 1.1, so the column is text"),
        (ReadTable, "a,b\n1,2\n---,---\n3,4\n", "Dashes are taken as a rule, and left out, on line 3"),
        (ReadTable, "a,b\nx,y\na,b\n", "The header is repeated, and left out, on line 3"),
        (ReadTable, "genes,\nTP53,dim\nMYC,\n", "Line 2 is taken as the header.* from 'genes' on"),
        (ReadTable, "a,b\n1,2\n\nx,y,z\nu,v,3\nw,v,4\n", "Line 4 is taken as the header"),
        (ReadPlateMap, "drug,1,2\nA,DMSO,DMSO\nB,dmso.,y\n", r"Lines 2, 3 .* \('DMSO', 'dmso.'\)"),
    ],
)
def test_a_likely_slip_is_pointed_out(read, tool, text, message):
    with pytest.warns(UserWarning, match=f"table.csv: {message}"):
        read(tool, text)


def test_a_decimal_mark_that_does_not_fit_is_pointed_out(read):
    with pytest.warns(UserWarning, match="Line 3 has '0.5' in 'x', with another decimal mark"):
        read(ReadTable, "x\n1\n0.5\n", decimal=",")


@pytest.mark.filterwarnings("error")
def test_two_spellings_of_a_number_are_no_slip(read):
    assert read(ReadTable, "x\n1e-5\n1E-5\nInf\ninf\n") == {"x": [1e-5, 1e-5, float("inf"), float("inf")]}


def test_one_column_with_its_row_labels_as_pandas_saves_it(read):
    text = pd.DataFrame({"drug": ["DMSO", "Taxol"]}, ["A01", "A02"]).to_csv()

    assert read(ReadTable, text) == {"column_1": ["A01", "A02"], "drug": ["DMSO", "Taxol"]}
    assert read(ReadPlateMap, text) == {"well": ["A01", "A02"], "drug": ["DMSO", "Taxol"]}


def test_a_long_table_is_not_taken_for_a_grid(read):
    found = read(ReadPlateMap, "well,drug,dose,day\nA1,DMSO,1,2\nA2,A,3,4\n")

    assert found == {"well": ["A01", "A02"], "drug": ["DMSO", "A"], "dose": [1, 3], "day": [2, 4]}


def test_a_workbook_is_read_as_it_looks(read):
    book = workbook(
        ["Screen"],
        [],
        ["id", "drug", "dose", "day"],
        [1, "DMSO", 0.5, datetime.date(2024, 2, 1)],
        [20, None, 2, "later"],
    )
    book.active.merge_cells("A1:D1")
    book.active.merge_cells("B4:B5")
    book.active["A4"].number_format = book.active["A5"].number_format = "000"
    book.create_sheet("Read me", 0).append(["Typed by hand"])

    assert read(ReadTable, book) == {
        "id": ["001", "020"],
        "drug": ["DMSO"] * 2,
        "dose": [0.5, 2],
        "day": ["2024-02-01", "later"],
    }


@pytest.mark.parametrize("decimal", [None, ","])
def test_numbers_typed_as_text_do_not_change_those_that_a_workbook_stores(read, decimal):
    book = workbook(["typed", "stored"], ["0,5", 1.125])

    assert read(ReadTable, book, decimal=decimal) == {"typed": [0.5], "stored": [1.125]}


def test_stored_numbers_do_not_settle_those_typed_as_text(read):
    with pytest.raises(ValueError, match=r"may be 1125 or 1\.125"):
        read(ReadTable, workbook(["typed", "stored"], ["1,125", 0.5]))


def test_a_stored_fraction_is_not_read_as_thousands(read):
    with pytest.raises(ValueError, match=r"Line 2 .* has 3\.125 in 'dose', beside numbers with a decimal comma"):
        read(ReadTable, workbook(["dose"], [3.125], ["12,5"]))
    assert read(ReadTable, workbook(["dose"], ["1.250"], ["12,5"])) == {"dose": [1250, 12.5]}


def test_thousands_typed_as_text_follow_the_decimal_mark(read):
    book = workbook(["cells", "ratio"], ["1.125", 3.125], ["2.375", 0.5])

    assert read(ReadTable, book, decimal=",") == {"cells": [1125, 2375], "ratio": [3.125, 0.5]}
    assert read(ReadTable, book) == {"cells": [1.125, 2.375], "ratio": [3.125, 0.5]}
    assert read(ReadTable, book, text_columns="ratio")["ratio"] == ["3.125", "0.5"]


def test_a_workbook_that_needs_a_word(read, tmp_path):
    book = workbook(["x"], ["=1+1"])
    book.create_sheet("Other").append(["y"])
    (tmp_path / "text.xlsx").write_text("a,b")

    with pytest.raises(ValueError, match="has the sheets 'Sheet', 'Other'"):
        read(ReadTable, book)
    with pytest.raises(ValueError, match=r"Cell A2 .* formula with no stored result"):
        read(ReadTable, book, sheet="Sheet")
    with pytest.raises(ValueError, match=r"text\.xlsx is damaged"):
        ReadTable()(path=tmp_path / "text.xlsx").compute()
    assert read(ReadTable, book, sheet="Other") == {"y": []}


@pytest.mark.parametrize(
    "content",
    [
        GRID,
        GRID + ",low,mid,high\n\nKey:\nA,control\nN,negative\n",
        "Plate 1\n\nRow" + GRID.replace(",1,2", ",01,02").replace("\nB", "\n\nb") + "\nMade on Monday\n",
        GRID.replace("\n", "\n,").replace(",1,2", ",,1,2").replace(",", ";"),
        workbook([None, 1, 2, 10], ["A", "DMSO", None, "Taxol"], ["B", "001", "1E5"]),
        "Well Position,condition\nA1,DMSO\na10,Taxol\nr02c01,001\nB-2,1E5\n",
        "condition,where\nDMSO,A1\nTaxol,A10\n001,B1\n1E5,B2\n",
        "Row,Col,condition\nA,1,DMSO\nA,10,Taxol\n2,1,001\nB,2,1E5\n",
    ],
)
def test_layouts_of_a_plate_map(read, content):
    assert read(ReadPlateMap, content) == WELLS


@pytest.mark.parametrize(
    "text",
    [
        "drug,1,2\nA,x,y\n\ndose,1,2\nA,1,2\n",
        "drug\n,1,2\nA,x,y\ndose\n,1,2\nA,1,2\n",
        "drug,1,2,,dose,1,2\nA,x,y,,A,1,2\n",
    ],
)
def test_several_grids_give_several_columns(read, text):
    assert read(ReadPlateMap, text) == {"well": ["A01", "A02"], "drug": ["x", "y"], "dose": [1, 2]}


def test_several_plates_join_on_two_columns(wf, tmp_path, table):
    (tmp_path / "map.csv").write_text("plate,well,drug\n1,A1,x\n2,A1,y\n")
    plates = ReadPlateMap()(path=tmp_path / "map.csv", text_columns="plate")
    joined = JoinOnColumn()(table(plate=["2", "1"], well=["A01"] * 2), plates, join_column=["plate", "well"])

    assert joined.compute()["drug"].tolist() == ["y", "x"]
    (tmp_path / "map.csv").write_text("plate,well,drug\n1,A1,x\n2,A1,z\n")
    assert joined.compute()["drug"].tolist() == ["z", "x"]


def test_real_tables_equal_pandas(wf, shared_data):
    plate_map, compounds = (
        shared_data / f"cellpainting_plate/JUMP-Target-1_compound_{name}.tsv" for name in ("platemap", "metadata")
    )

    for tool, path in [(ReadPlateMap, plate_map), (ReadTable, compounds)]:
        expected = pd.read_csv(path, sep="\t", keep_default_na=False, na_values={"pubchem_cid": ["", "NA"]}).replace(
            "", None
        )
        found = tool()(path=path).compute().reset_index(drop=True)
        pd.testing.assert_frame_equal(found, expected.rename(columns={"well_position": "well"}), check_dtype=False)
