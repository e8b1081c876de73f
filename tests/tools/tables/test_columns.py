from datetime import datetime
from pathlib import Path

import pytest

from bioimageflow_nb import ColumnNotFoundError, tool
from bioimageflow_nb.tools import Collect, ColumnRegex, Files, FilterRows, InnerJoin, PairChannels, SelectColumns
from bioimageflow_nb.tools.tables.wells import ROWS

SITE = r"(?P<well>[A-P]\d+)_(?P<channel>[a-z]+)"


def test_regex_keeps_text_writes_wells_one_way_and_reports_misses(wf, table):
    names = table(name=["A1_001", "b02_1E5", "r03c12_7", "notes"])

    with pytest.warns(UserWarning, match="1 of 4 rows do not match.*'notes'"):
        parsed = ColumnRegex()(names, column_name="name", regex=r"(?P<well>\w+)_(?P<id>\w+)").compute().fillna("")

    assert parsed["well"].tolist() == ["A01", "B02", "C12", ""]
    assert parsed["id"].tolist() == ["001", "1E5", "7", ""]


@pytest.mark.parametrize(("regex", "message"), [("(", "cannot be read"), (r"(\d)", "names no column")])
def test_faulty_regex(wf, table, regex, message):
    with pytest.raises(ValueError, match=message):
        ColumnRegex()(table(name=["a"]), column_name="name", regex=regex).compute()


@pytest.mark.parametrize(
    ("conditions", "kept"),
    [
        ({"column_name": "n", "min": 2, "max": 3}, "bc"),
        ({"column_name": "n", "numbers_to_remove": "1, 3"}, "bd"),
        ({"column_name": "field", "min": 9}, "cd"),
        ({"column_name": "well", "values": ["a1", "B02"]}, "ac"),
        ({"column_name": "n", "min": 7}, ""),
    ],
)
def test_filter(wf, table, conditions, kept):
    rows = table(list("abcd"), n=[1, 2, 3, None], field=["01", "2", "09", "10"], well=["A01", "A10", "B2", None])

    assert FilterRows()(rows, **conditions).compute().index.tolist() == list(kept)


def test_dates_are_given_with_the_year_first(wf, table):
    rows = table(list("ab"), day=[datetime(2024, 3, 1), datetime(2024, 1, 3)])

    assert FilterRows()(rows, column_name="day", values=["2024-01-03"]).compute().index.tolist() == ["b"]
    with pytest.raises(ValueError, match="Write '01/03/2024' with the year first"):
        FilterRows()(rows, column_name="day", values=["01/03/2024"]).compute()


def test_filter_names_what_cannot_match(wf, table):
    rows = table(field=["1", "x"])

    with pytest.warns(UserWarning, match="No row has 'y' in 'field', which holds '1', 'x'"):
        FilterRows()(rows, column_name="field", values=["y"]).compute()
    with pytest.raises(TypeError, match="the text '1' never equals the number 1"):
        FilterRows()(rows, column_name="field", values=[1]).compute()
    with pytest.raises(ValueError, match=r"must hold numbers.*'x'"):
        FilterRows()(rows, column_name="field", min=0).compute()
    with pytest.raises(ValueError, match="min 5 is above max 0"):
        FilterRows()(rows, column_name="field", min=5, max=0).compute()
    with pytest.raises(ColumnNotFoundError, match="Did you mean: field"):
        FilterRows()(rows, column_name="Field", min=0).compute()


def test_rows_are_excluded_in_any_spelling_and_an_empty_value_stays(wf, table):
    rows = table(well=["A01", "B02", None, "C03"], dose=[1, 2, 3, 4])

    assert FilterRows()(rows, column_name="well", exclude=["b2", "r03c03"]).compute()["dose"].tolist() == [1, 3]
    assert FilterRows()(rows, column_name="dose", min=2, exclude=[3]).compute()["dose"].tolist() == [2, 4]
    with pytest.warns(UserWarning, match="No row has 'D04' in 'well'"):
        FilterRows()(rows, column_name="well", exclude=["D4"]).compute()
    with pytest.raises(TypeError, match="Write exclude="):
        FilterRows()(rows, column_name="dose", exclude=["1"]).compute()


def test_select_orders_and_renames(wf, folder):
    files = Files()(path=folder("a.tif"))
    node = SelectColumns()(files, columns=["stem", "filename"], rename={"stem": "sample"})

    assert list(node.get_output_schema()) == ["sample", "filename"]
    assert node.compute().to_dict() == {"sample": {"a.tif": "a"}, "filename": {"a.tif": "a.tif"}}
    with pytest.raises(ColumnNotFoundError, match="no column 'stme'"):
        SelectColumns()(files, rename={"stme": "sample"}).compute()
    with pytest.raises(ValueError, match="two columns named 'path'"):
        SelectColumns()(files, rename={"stem": "path"}).compute()


def named(images):
    return ColumnRegex()(Files()(path=images), column_name="filename", regex=SITE)


def test_channels_pair_and_stay_aligned(wf, folder):
    images = folder("A1_dapi.tif", "A01_gfp.tif", "A1_tl.tif", "A2_gfp.tif", "B1_dapi.tif", "B1_gfp.tif")
    files = named(images)
    sites = PairChannels()(files, channels={"dna": "dapi", "marker": "gfp"})

    with pytest.warns(UserWarning, match="1 of 3 sites are incomplete.*A2_gfp.tif lacks dapi"):
        joined = InnerJoin()(sites, files).compute()

    assert list(sites.get_output_schema()) == ["well", "dna", "marker"]
    assert joined["well"].tolist() == ["A01", "B01"]
    assert joined["marker"].tolist() == [str(images / "A01_gfp.tif"), str(images / "B1_gfp.tif")]
    assert joined["dna"].tolist() == joined["path"].tolist() == wf.trace(sites)["source"].tolist()


def test_channels_are_named_as_found_by_default(wf, folder):
    sites = PairChannels()(named(folder("A1_dapi.tif", "A1_gfp.tif")))

    assert sites.compute().columns.tolist() == ["well", "dapi", "gfp"]


def test_channels_that_cannot_pair(wf, folder):
    files = named(folder("A1_dapi_1.tif", "A1_dapi_2.tif"))

    with pytest.raises(ValueError, match=r"A1_dapi_1.tif and .*A1_dapi_2.tif are both the channel 'dapi'"):
        PairChannels()(files).compute()
    with pytest.raises(ValueError, match=r"'DAPI' are not all in 'channel', which holds 'dapi'"):
        PairChannels()(files, channels={"dna": "DAPI"}).compute()


def test_no_files_give_no_sites(wf, folder):
    none = FilterRows()(named(folder("A1_dapi.tif")), column_name="well", values=[])

    assert PairChannels()(none, channels={"dna": "dapi"}).compute().shape == (0, 2)


@pytest.mark.parametrize("prefix", ["", "screen_", "EXP12_", "2024-"])
@pytest.mark.parametrize(
    "regex", [r"(?P<well>[A-P]\d+)_(?P<channel>w\d)", r".*(?P<well>[A-Z]\d\d)_w", r"(?P<well>[A-Z]\d+)"]
)
def test_every_well_of_the_largest_plate_is_read_whole(wf, table, prefix, regex):
    wells = [f"{row}{column:02}" for row in ROWS if row[-1] <= "P" for column in (1, 10, 48)]
    names = table(name=[f"{prefix}{well}_w1.tif" for well in wells])

    assert ColumnRegex()(names, column_name="name", regex=regex).compute()["well"].tolist() == wells


@pytest.mark.parametrize(
    ("name", "regex", "found"),
    [
        ("AB01_w1", r"(?P<row>[A-P])(?P<column>\d+)_", {"row": "AB", "column": "01"}),
        ("ab01_w1", r"(?P<position>[a-p]\d+)_", {"position": "ab01"}),
        ("AB01_w1", r"(?P<plate>[A-C])(?P<well>[A-P]\d+)", {"plate": "A", "well": "B01"}),
        ("DNAB01_w1", r"DNA(?P<well>[A-P]\d+)", {"well": "B01"}),
        ("dnaB01_w1", r"(?P<well>[A-P]\d+)", {"well": "B01"}),
        ("B012", r"(?P<well>[A-P]\d\d)(?P<field>\d)", {"well": "B01", "field": "2"}),
        ("DNAB01_w1", r"(?P<well>[A-P]\d+)", None),
        ("A12_w1", r"(?P<well>[A-P]\d)", None),
    ],
)
def test_a_part_of_a_well_is_taken_only_where_the_pattern_spells_out_the_rest(wf, table, name, regex, found):
    parsed = ColumnRegex()(table(name=[name]), column_name="name", regex=regex)

    if found:
        assert parsed.compute().iloc[0].to_dict() == {"name": name, **found}
    else:
        with pytest.raises(ValueError, match=r"may be a part of the well '(AB01|A12)'"):
            parsed.compute()


def test_raw_files_are_never_paired_in_place_of_corrected_ones(wf, folder):
    images = folder("A1_dapi.tif", "A1_gfp.tif", "new/A1_dapi.tif", "new/A1_gfp.tif")

    @tool
    def corrected(file: Path) -> Path:
        return file.parent / "new" / file.name

    files = ColumnRegex()(Files()(path=images, pattern="*.tif"), column_name="filename", regex=SITE)
    both = Collect()(files, corrected(files["path"]))
    sites = PairChannels()(both, channels={"dna": "dapi", "marker": "gfp"}, path_column="corrected")

    assert list(sites.get_output_schema()) == list(sites.compute()) == ["well", "dna", "marker"]
    assert sites.compute()["marker"].item() == str(images / "new" / "A1_gfp.tif")
    for by in None, "well":
        with pytest.raises(ValueError, match=r"several columns of files: 'path', 'corrected'.*path_column='corrected'"):
            PairChannels()(both, by=by).compute()


def test_a_column_that_keeps_every_site_incomplete_is_named(wf, table):
    files = table(path=["/a", "/b"], well=["A01", "A01"], channel=["w1", "w2"], threshold=[3, 4])

    with pytest.raises(ValueError, match=r"No site has all.*'well', 'threshold'.*by="):
        PairChannels()(files).compute()
