import pytest

from bioimageflow_nb import ColumnNotFoundError
from bioimageflow_nb.tools import ColumnRegex, Files, FilterRows, InnerJoin, PairChannels, SelectColumns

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


def test_filter_names_what_cannot_match(wf, table):
    rows = table(field=["1", "x"])

    with pytest.warns(UserWarning, match="No row has 1 in 'field', which holds '1', 'x'"):
        FilterRows()(rows, column_name="field", values=[1]).compute()
    with pytest.raises(ValueError, match=r"must hold numbers.*'x'"):
        FilterRows()(rows, column_name="field", min=0).compute()
    with pytest.raises(ValueError, match="min 5 is above max 0"):
        FilterRows()(rows, column_name="field", min=5, max=0).compute()
    with pytest.raises(ColumnNotFoundError, match="Did you mean: field"):
        FilterRows()(rows, column_name="Field", min=0).compute()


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
