import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from roifile import ImagejRoi, roiwrite
from scipy import ndimage
from skimage.measure import points_in_poly

from bioimageflow_nb import Workflow, open_source, samples
from bioimageflow_nb import tools as t
from bioimageflow_nb.sources import as_source
from bioimageflow_nb.tools.annotations.drawings import class_of, polygons_of
from bioimageflow_nb.tools.outlines import tracing
from bioimageflow_nb.tools.outlines.files import read_outlines, write_outlines
from bioimageflow_nb.tools.outlines.filling import labels_of, numbered
from bioimageflow_nb.tools.outlines.geometry import area, plane_of
from bioimageflow_nb.tools.outlines.tracing import outlines_of

IMAGEJ = Path("/usr/share/java/ij.jar")


def named(array, axes="YX"):
    source = as_source(array)
    source.axes = axes
    return source


def confetti(shape, seed=0):
    """With holes, islands in holes, and parts that touch at a corner."""
    labels = np.random.default_rng(seed).choice([0, 3, 70_000], shape, p=[0.2, 0.65, 0.15]).astype("uint32")
    for depth in range(5):
        labels[..., depth : 10 - depth, depth : 10 - depth] = 9 * (depth % 2 == 0)
    return labels


def box(left, top, right, bottom, **more):
    ring = [[left, top], [right, top], [right, bottom], [left, bottom], [left, top]]
    return {"type": "Polygon", "coordinates": [ring]} | more


def feature(geometry, **properties):
    return {"type": "Feature", "geometry": geometry, "properties": properties}


@pytest.mark.parametrize("seed", range(4))
def test_outlines_are_valid_polygons_around_the_centres_of_their_pixels(monkeypatch, seed):
    labels = confetti((21, 28), seed)
    centres = np.argwhere(labels >= 0)[:, ::-1] + 0.5
    whole = outlines_of(labels)
    monkeypatch.setattr(tracing, "_TILE_SIDE", 7)

    assert outlines_of(labels) == whole
    for label, outline in numbered(whole):
        pieces, count = ndimage.label(labels == label)
        assert len(polygons_of(outline)) == count
        for shell, *holes in polygons_of(outline):
            inside = points_in_poly(centres, shell) & ~np.any([points_in_poly(centres, hole) for hole in holes], axis=0)
            assert np.array_equal(inside, pieces.ravel() == pieces.ravel()[inside].max())
            assert area(np.array(shell)) > 0 > max([area(np.array(hole)) for hole in holes], default=-1)
            assert all(len(set(map(tuple, ring))) == len(ring) - 1 for ring in (shell, *holes))


@pytest.mark.parametrize("program", ["qupath", "fiji"])
@pytest.mark.parametrize(
    ("labels", "axes"),
    [
        (confetti((2, 3, 12, 15)), "TZYX"),
        (confetti((2, 12, 15)), "TYX"),
        (confetti((12, 15)).astype("uint64") << 46, "YX"),
        (np.pad([[2, 3, 3], [2, 2, 0]], [(0, 0), (70_000, 1)]), "YX"),
        (np.zeros((4, 5), "uint8"), "YX"),
    ],
    ids=["stacks", "series", "huge ids", "wide", "empty"],
)
def test_labels_come_back_exactly(row, tiff, program, labels, axes):
    path = tiff(labels, axes)

    back = row(t.ImportOutlines, image=path, outlines=row(t.ExportOutlines, labels=path, program=program).path)

    assert np.array_equal(open_source(back.labels)[...], labels)
    assert back.count == np.count_nonzero(np.unique(labels))


@pytest.mark.parametrize("program", ["qupath", "fiji"])
def test_classes_go_out_and_come_back_to_the_same_objects(tmp_path, program):
    samples.write_nuclei(tmp_path, 2)
    with Workflow(tmp_path / "results") as workflow:
        truth = t.Files()(path=tmp_path / "truth")
        cells = t.MeasureObjects()(labels=truth["path"])
        stored = t.ExportOutlines()(labels=truth["path"], classes=cells["area"], program=program)
        back = t.ImportOutlines()(image=truth["path"], outlines=stored["path"])
        listed = t.ListOutlines()(labels=back["labels"], outlines=stored["path"])
        both = t.Collect()(listed, t.MeasureObjects()(labels=back["labels"]))

    table = workflow.compute(both)

    assert len(table) > 20
    assert table["outline_class"].astype(float).tolist() == table["area"].tolist()
    assert table["outline_name"].tolist() == [f"label {label}" for label in table["label"]]


def test_qupaths_nested_cells_lie_on_top_of_their_region(row, tiff, tmp_path):
    plane = {"plane": {"c": -1, "z": 1, "t": 0}}
    cell = feature(box(1, 1, 4, 4, **plane), classification={"names": ["Tumor", "Positive"]})
    cell["nucleusGeometry"] = box(2, 2, 3, 3, **plane)
    region = feature(box(0.4, 0.6, 5.6, 4.4, **plane), childObjects=[cell], classification={"name": "Tumor"})
    point = feature({"type": "Point", "coordinates": [1, 1]})
    (tmp_path / "drawn.geojson").write_text(json.dumps([point, region, feature(box(2, 0, 99, 1))]))
    given = {"image": tiff(np.ones((2, 3, 5, 7), "uint8"), "ZCYX"), "outlines": tmp_path / "drawn.geojson"}
    expected = np.zeros((2, 5, 7))
    expected[1, 1:4, :6], expected[1, 1:4, 1:4], expected[0, 0, 2:] = 1, 2, 3

    with pytest.warns(UserWarning, match="1 of the 4 outlines were left out"):
        every, cells, nuclei = (
            open_source(row(t.ImportOutlines, **given, **options).labels)[...]
            for options in ({}, {"of_class": "Tumor: Positive", "all_planes": True}, {"nuclei": True})
        )

    assert np.array_equal(every, expected)
    assert np.array_equal(cells, [2 * (expected[1] == 2)] * 2)
    assert np.argwhere(nuclei == 2).tolist() == np.argwhere(nuclei).tolist() == [[1, 2, 2]]


def test_what_does_not_show_is_reported(row, tiff, tmp_path):
    write_outlines(path := tmp_path / "twice.json", [feature(box(0, 0, 2, 2), classification={"name": "Tumor"})] * 2)
    image = tiff(np.eye(3), "YX")

    with pytest.warns(UserWarning, match="Others cover 1 of the outlines"):
        assert row(t.ImportOutlines, image=image, outlines=path).count == 1
    with pytest.warns(UserWarning, match="The classes in the file are: Tumor"):
        assert row(t.ImportOutlines, image=image, outlines=path, of_class="tumour").count == 0


@pytest.mark.parametrize(
    ("options", "axes", "planes"),
    [
        ({}, "TZYX", [[0, 0], [0, 1], [1, 0], [1, 1]]),
        ({"c_position": 2, "z_position": 1, "t_position": 2}, "TZCYX", [[1, 0]]),
        ({"position": 2}, "TCYX", [[1]]),
        ({"position": 2}, "CYX", [[]]),
        ({"name": "0002-0001-0001"}, "ZYX", [[1]]),
    ],
)
def test_fijis_positions_become_planes(tmp_path, options, axes, planes):
    roi = ImagejRoi.frompoints([[0, 0], [1, 0], [1, 1], [0, 1]])
    for name, value in options.items():
        setattr(roi, name, value)
    roiwrite(tmp_path / "one.roi", roi)
    image = named(np.zeros([2] * len(axes)), axes)

    labels = labels_of(numbered(read_outlines(tmp_path / "one.roi", image)), image)

    assert np.argwhere(labels[..., 0, 0]).tolist() == planes


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "", "must end in .geojson"),
        ("a.zip", "no archive", "ROI Manager"),
        ("a.roi", "Iout", "ROI Manager"),
        ("a.json", '{"name": 1}', "Export objects as GeoJSON"),
        ("a.json", json.dumps(box(0, 0, float("nan"), 1)), "finite points"),
        ("a.json", json.dumps(box(0, 0, 1, 1, plane={"z": -1})), "from 0 up"),
        ("a.json", json.dumps(box(50, 0, 60, 1)), "outside the image of 3 × 3"),
        ("a.json", json.dumps(box(0, 0, 1, 1, plane={"z": 2})), "z=2.*all_planes=True"),
    ],
)
def test_other_files_and_outlines_of_other_images_are_refused(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)

    with pytest.raises(ValueError, match=message):
        labels_of(numbered(read_outlines(tmp_path / name)), named(np.eye(3)))


def test_imagej_fills_the_same_pixels(tmp_path, require):
    require(IMAGEJ.exists() and shutil.which("javac"), "needs Debian's imagej and a JDK")
    stack = confetti((2, 64, 64))
    stack[1, 20:30, 20:25] = 5
    ours = outlines_of(named(stack, "ZYX"), {(0, 5): "Zelle ä: CD8\\α"})
    write_outlines(tmp_path / "ours.zip", [*ours, feature(box(70_000, 0, 70_005, 5))])
    options = ["-Djava.awt.headless=true", "-Dfile.encoding=UTF-8", "-Dstdout.encoding=UTF-8", "-cp", IMAGEJ]

    printed = subprocess.check_output(
        ["java", *options, Path(__file__).with_name("Judge.java"), tmp_path], encoding="utf-8"
    )

    masks = {name: np.fromfile(tmp_path / f"{name}.raw", bool).reshape(-1, 64, 64) for name in ("ours", "theirs")}
    lines = [line.split("|")[1:] for line in printed.splitlines() if line.startswith("ours")]
    assert lines.pop()[-1] == "70000"
    for (label, outline), mask, line in zip(numbered(ours), masks["ours"][:-1], lines, strict=True):
        assert np.array_equal(mask, stack[plane_of(outline)["z"]] == label)
        assert line[:3] == [f"label {label}", str(plane_of(outline)["z"] + 1), class_of(outline) or "null"]
    theirs = read_outlines(tmp_path / "theirs.zip")
    drawn = [labels_of([(1, each)], named(stack[0]), all_planes=True)[...] for each in theirs]
    assert [plane_of(each) for each in theirs[:3]] == [{"t": 3, "z": 2}, {"z": 8}, {}]
    assert class_of(theirs[2]) == "group 5"
    assert np.sum(masks["theirs"] != drawn, axis=(1, 2)).tolist() == [0] * 10
