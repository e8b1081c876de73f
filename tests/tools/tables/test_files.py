import itertools
import random
import shutil
import unicodedata

import numpy as np
import pytest
import tifffile
import zarr

from bioimageflow_nb.sources import create_source, open_source
from bioimageflow_nb.tools import CrossJoin, Files, Generate, JoinOnColumn, ReadPlateMap, Threshold
from tests.abilities import WINDOWS


def test_hidden_files_are_left_out(wf, folder):
    images = folder("a.tif", "b.TIF", "._a.tif", "._b.tif", ".DS_Store", "Thumbs.db", "~$map.xlsx")

    for pattern in ("*.tif", "*"):
        assert Files()(path=images, pattern=pattern).compute().index.tolist() == ["a.tif", "b.TIF"]


def test_natural_order_is_kept_downstream(wf, folder):
    names = [f"z{number}.tif" for number in range(1, 13)]
    files = Files()(path=folder(*random.Random(0).sample(names, 12)))

    swept = CrossJoin()(files, Generate()(column_name="sigma", values=[1, 2]))

    assert files.compute().index.tolist() == names
    assert swept.compute()["filename"].tolist() == [name for name in names for _ in range(2)]


def test_odd_names_stay_distinct_and_traceable(wf, folder):
    names = ["a b.tif", "noyé.ome.tif", "x[1].tif", "a", "a%3A%3A0", "a%253A%253A0"] + ["a::0"] * (not WINDOWS)
    images = folder(*names)
    files = Files()(path=images)
    swept = CrossJoin()(files, Generate()(column_name="sigma", values=[1, 2]))

    listed = files.compute()

    assert sorted(listed["filename"]) == sorted(names)
    assert listed.index.is_unique
    assert listed.loc["noyé.ome.tif", "stem"] == "noyé"
    assert wf.trace(swept)["source"].tolist() == [str(images / name) for name in listed["filename"] for _ in range(2)]


@pytest.mark.parametrize(
    ("options", "found"),
    [
        ({"pattern": "x[1].tif"}, ["x[1].tif"]),
        ({"pattern": "é*"}, [unicodedata.normalize("NFD", "é.png")]),
        ({"pattern": "day*/*.tif"}, ["day2/a.tif", "day10/a.tif"]),
        ({"pattern": "**/b.tif"}, ["day2/deep/b.tif"]),
        ({"pattern": "*.tif", "recursive": True}, ["day2/a.tif", "day2/deep/b.tif", "day10/a.tif", "x[1].tif"]),
        ({"pattern": "*.zarr", "recursive": True}, ["v.zarr"]),
    ],
)
def test_patterns(wf, folder, options, found):
    accented = unicodedata.normalize("NFD", "é.png")
    images = folder("x[1].tif", accented, "day10/a.tif", "day2/a.tif", "day2/deep/b.tif", "v.zarr/0/c.tif")

    assert Files()(path=images, **options).compute().index.tolist() == found


def test_no_match_says_what_is_there(wf, folder):
    with pytest.warns(UserWarning, match=r"holds \.png \(2\)"):
        listed = Files()(path=folder("a.png", "b.png"), pattern="*.tif").compute()

    assert listed.columns.tolist() == ["path", "filename", "stem"]
    assert listed.empty


def test_the_other_spelling_of_an_ending_is_not_left_out_silently(wf, folder):
    with pytest.warns(UserWarning, match=r"'a\*.tif' leaves out the files that end in .tiff \(1\): 'a2.TIFF'"):
        listed = Files()(path=folder("a1.tif", "a2.TIFF", "b.tiff"), pattern="a*.tif").compute()

    assert listed.index.tolist() == ["a1.tif"]


def write_ome_set(folder, *images):
    """Each image is given by the values of its planes. Each plane has a file of its own, which describes them all."""
    plane = '<TiffData FirstZ="{0}" PlaneCount="1"><UUID FileName="{1}.ome.tif">urn:uuid:{1}</UUID></TiffData>'
    image = (
        '<Image><Pixels DimensionOrder="XYZCT" Type="uint8" SizeX="6" SizeY="5" SizeZ="{}" SizeC="1" SizeT="1">'
        "{}</Pixels></Image>"
    )
    body = "".join(image.format(len(each), "".join(map(plane.format, range(9), each))) for each in images)
    for value in itertools.chain(*images):
        xml = f'<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:uuid:{value}">{body}</OME>'
        tifffile.imwrite(folder / f"{value}.ome.tif", np.full((5, 6), value, "uint8"), description=xml, metadata=None)


@pytest.mark.parametrize("scenes", [False, True])
def test_the_files_of_one_image_count_once(wf, tmp_path, scenes):
    write_ome_set(tmp_path, [1, 2], [3, 4])

    paths = Files()(path=tmp_path, pattern="*.tif", scenes=scenes).compute()["path"]

    assert [open_source(path)[:, 0, 0].tolist() for path in paths] == [[1, 2], [3, 4]]


def test_a_split_image_is_noticed_after_whole_ones(wf, tmp_path):
    tifffile.imwrite(tmp_path / "0_overview.ome.tif", np.zeros((5, 6), "uint8"))
    write_ome_set(tmp_path, [1], [2, 3])

    listed = Files()(path=tmp_path, pattern="*.tif").compute()

    assert listed["stem"].tolist() == ["0_overview", "1", "2"]


@pytest.mark.filterwarnings("error")
def test_each_file_of_a_set_of_positions_is_its_own_position(wf, tmp_path):
    write_ome_set(tmp_path, [1], [2], [3])

    levels = Threshold()(image=Files()(path=tmp_path, pattern="*.tif")["path"], method="mean").compute()

    assert levels["threshold"].tolist() == [1, 2, 3]


def test_a_list_keeps_its_order(wf, folder):
    images = folder("one/a.tif", "two/a.tif")

    listed = Files()(files=[images / "two/a.tif", images / "one/a.tif"]).compute()

    assert listed.index.tolist() == ["two/a.tif", "one/a.tif"]


def test_faulty_sources_are_refused(wf, folder):
    file = folder("a.tif") / "a.tif"
    for inputs, message in [
        ({}, "either path="),
        ({"path": file, "files": [file]}, "not both"),
        ({"path": file.parent / "nowhere"}, "no folder .*nowhere"),
        ({"files": [file.with_name("b.tif")]}, "no file .*b.tif"),
        ({"files": [file, file]}, "more than once"),
    ]:
        with pytest.raises(ValueError, match=message):
            Files()(**inputs).compute()


def make_plate(path, zarr_format):
    def describe(group, attributes):
        content = {"ome": attributes} if zarr_format == 3 else attributes
        zarr.create_group(path / group, zarr_format=zarr_format, attributes=content)

    wells = ["B/10", "A/1", "B/2"]
    describe("", {"plate": {"wells": [{"path": well} for well in wells]}})
    for number, well in enumerate(wells):
        describe(well, {"well": {"images": [{"path": "0"}, {"path": "1"}]}})
        for field in range(2):
            image = path.parent / "field.ome.zarr"
            create_source(image, (4, 4), "uint8", axes="YX")[...] = 10 * number + field
            image.rename(path / well / str(field))
    return path


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_a_plate_gives_its_fields_which_join_a_plate_map(wf, tmp_path, zarr_format):
    (tmp_path / "map.csv").write_text("Well,drug\nA1,x\nB2,y\nB10,z\n")
    fields = Files()(path=make_plate(tmp_path / "screen.ome.zarr", zarr_format))
    joined = JoinOnColumn()(fields, ReadPlateMap()(path=tmp_path / "map.csv"), join_column="well")

    table, means = wf.compute(joined, Threshold()(image=fields["path"], method="mean")).values()

    assert list(fields.get_output_schema()) == ["path", "filename", "stem", "plate", "well", "field", "acquisition"]
    assert table["stem"].tolist() == [f"screen_{well}_{field}" for well in ("A01", "B02", "B10") for field in "01"]
    assert table["drug"].tolist() == list("xxyyzz")
    assert means["threshold"].tolist() == [10, 11, 20, 21, 0, 1]


def test_several_plates_and_a_broken_one(wf, tmp_path, folder):
    plates = [make_plate(folder("notes.txt") / f"p{number}.zarr", 3) for number in (1, 2)]
    both = Files()(files=[*plates, plates[0].with_name("notes.txt")])

    assert both.compute()["plate"].fillna("").tolist() == ["p1"] * 6 + ["p2"] * 6 + [""]
    with pytest.warns(UserWarning, match="a whole plate is one row"):
        Files()(path=plates[0].parent).compute()
    shutil.rmtree(plates[1] / "B/2")
    with pytest.raises(ValueError, match=r"p2.zarr.B.2 should be an OME-Zarr well"):
        both.compute()
