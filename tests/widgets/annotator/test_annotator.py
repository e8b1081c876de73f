"""The Annotator without a browser."""

import threading
from pathlib import Path

import numpy as np
import pytest
import roifile
from skimage.draw import polygon2mask

from bioimageflow_nb import Workflow, open_source, provenance, samples
from bioimageflow_nb.sources import create_source, write_tiff
from bioimageflow_nb.tools import (
    ClassifyPixels,
    CorrectLabels,
    ExpandLabels,
    Files,
    GroupRows,
    Regions,
    Scribbles,
    TrainPixelClassifier,
)
from bioimageflow_nb.tools.annotations import files
from bioimageflow_nb.tools.annotations.hand_work import HandWork
from bioimageflow_nb.tools.classification.pixels import PixelClassifier
from bioimageflow_nb.widgets import Annotator

BLUE, YELLOW = [0x2F, 0x8F, 0xFF], [0xFF, 0xC8, 0]


@pytest.fixture
def annotate(showing, tmp_path, monkeypatch):
    """Opens a view at one pixel of the screen for each of a 440 × 440 image."""
    monkeypatch.chdir(tmp_path)
    opened = []

    def open_view(*arguments, predict=False, **options):
        opened.append(view := showing(Annotator(*arguments, folder="notes", **options)))
        view.show_prediction, view.brush_size = predict, 1
        return view

    yield open_view
    assert all(view._predictions.idle.wait(60) for view in opened)


def tiff(name, pixels=None, axes="YX"):
    write_tiff(
        name,
        np.random.default_rng(list(name.encode())).integers(0, 99, (440, 440), "uint8") if pixels is None else pixels,
        axes=axes,
    )
    return name


def two_cells(shift=0):
    labels = np.zeros((440, 440), "uint16")
    labels[100:150, 100:150], labels[100:150, 150 : 200 + shift] = 4, 9
    return tiff("labels.tif", labels)


def points_in(path):
    return [stroke["points"] for stroke in HandWork(path, "notes").read("scribbles")]


def send(view, **message):
    """What the kernel answers to a message from the page."""
    answers = []
    view.send = answers.append
    usual = {"id": "1", "class": view.current_class, "row": 0, "stamps": view._stamps(message.get("row", 0))}
    view._handle_custom_msg(usual | message, [])
    [answer] = answers
    return answer


def predicted(view):
    assert view._predictions.idle.wait(120)
    return view.prediction


def test_marks_are_drawn_where_they_were_made(annotate, decode):
    view = annotate(tiff("a.tif"), classes=["stroma", "tumour"])
    view.brush_size = 3
    view.draw("brush", [(10, 10), (10, 20), (10, 30)], "tumour")
    view.draw("eraser", [(10, 30)])
    view.draw("region", [(100, 100), (100, 200), (200, 200), (200, 100)])

    marks = decode(view.picture["marks"])

    assert (marks == YELLOW).all(2).sum() == 3 * 20
    assert (marks == BLUE).all(2).sum() == 100 * 100
    assert points_in("a.tif")[0] == [[10, 10], [10, 30]]
    assert decode(view._still_png())[100, 150].tolist() == BLUE
    view.draw("remove", [(150, 150)])
    assert view.status["summary"] == "2 strokes"
    for _ in range(3):
        view.undo()
    assert (decode(view.picture["marks"]) == YELLOW).all(2).sum() == 3 * 23


def test_two_views_lose_nothing_and_undo_only_their_own(annotate):
    first, second = annotate(tiff("a.tif")), annotate("a.tif")
    for at, view in enumerate([first, second, first, second]):
        view.draw("brush", [(at, at)])

    first.undo()
    first.undo()
    assert points_in("a.tif") == [[[1, 1]], [[3, 3]]]
    first.redo()
    first.redo()

    assert points_in("a.tif") == [[[at, at]] for at in range(4)]
    assert send(first, do="redo")["advice"] == "There is nothing to redo on this image."


def test_a_stroke_goes_to_the_image_and_plane_on_which_it_was_made(annotate):
    stack = np.random.default_rng(0).integers(0, 99, (5, 2, 40, 40), "uint8")
    view = annotate([tiff("a.tif", stack, "ZCYX"), tiff("b.tif", stack + 1, "ZCYX")])
    view.row = 1

    assert send(view, do="brush", lines=[{"plane": {"Z": 4}, "size": 1, "points": [[3.7, 4.2]]}]) == {"answers": "1"}

    assert (points_in("a.tif"), points_in("b.tif")) == ([[[3, 4]]], [])
    view.row = 0
    assert view.status["planes"] == [{"Z": 4}]
    view.undo()
    assert (view.position, points_in("a.tif")) == ({"Z": 4}, [])


def test_a_stroke_that_cannot_be_saved_says_so_and_is_not_shown(annotate, monkeypatch):
    def full(*_):
        raise OSError("No space left")

    view = annotate(tiff("a.tif"))
    monkeypatch.setattr(files, "write", full)

    answer = send(view, do="brush", lines=[{"plane": {}, "size": 1, "points": [[3, 4]]}])

    assert answer["problem"] == "That was not saved. No space left"
    assert (view.picture["marks"], view.status["can_undo"]) == (None, False)


def test_corrections_show_at_once_and_can_be_reverted_in_a_later_view(annotate):
    with Workflow("results"):
        corrected = CorrectLabels()(labels=two_cells(), image=tiff("a.tif"), folder="notes")
    view = annotate("a.tif", corrected["labels"])
    view.cursor, before = [120, 180], view.picture["png"]

    view.draw("merge", [(120, 120), (120, 180)])

    assert (view.status["summary"], view.readout[-7:]) == ("1 object · 1 correction", "label 4")
    assert view.picture["png"] != before
    assert corrected.compute()["count"].tolist() == [1]
    later = annotate("a.tif", corrected["labels"])
    later.draw("revert", [(110, 190)])
    assert (later.status["summary"], later.picture["png"]) == ("2 objects", before)


def test_outdated_corrections_are_marked_and_can_be_set_aside(annotate):
    view = annotate(tiff("a.tif"), two_cells())
    view.draw("delete", [(120, 120)])
    view.draw("delete", [(120, 180)])

    view = annotate("a.tif", two_cells(shift=1))
    assert [line["points"] for line in view.status["outdated"]] == [[[120, 180]]]
    view.set_aside()

    assert (view.status["summary"], view.status["outdated"]) == ("1 object · 1 correction", [])
    assert len(HandWork("a.tif", "notes").read("set_aside")) == 1


def test_labels_that_the_workflow_has_replaced_take_no_correction(annotate):
    with Workflow("results") as workflow:
        grown = ExpandLabels()(labels=two_cells(), distance=1)
        corrected = CorrectLabels()(labels=grown["labels"], image=tiff("a.tif"), folder="notes")
    workflow.compute(grown)
    view = annotate("a.tif", grown["labels"])
    waiting = {"stamps": view.picture["place"]["stamps"], "lines": [{"plane": {}, "size": 1, "points": [[120, 120]]}]}

    grown.update(distance=5)
    with pytest.raises(ValueError, match=r"work in vain.* no up-to-date rows"):
        view.draw("delete", [(120, 120)])
    workflow.compute(grown)
    for _ in range(2):
        assert "computed anew" in send(view, do="delete", **waiting)["problem"]
    assert send(view, do="brush", **waiting) == {"answers": "1"}

    for point, count in (((97, 120), 1), ((120, 180), 0)):
        view.draw("delete", [point])
        assert workflow.compute(corrected)["count"].tolist() == [count]


def test_work_goes_to_the_images_that_the_workflow_reads_now(annotate):
    for plate in "ab":
        Path(plate).mkdir()
        tiff(f"{plate}/x.tif")
    with Workflow("results") as workflow:
        raw = Files()(path="a")
    workflow.compute(raw)
    view = annotate(raw["path"])
    view.draw("brush", [(1, 1)])
    waiting = {"stamps": view.picture["place"]["stamps"], "lines": [{"plane": {}, "size": 1, "points": [[2, 2]]}]}

    raw.update(path="b")
    workflow.compute(raw)

    assert "not saved" in send(view, do="brush", **waiting)["problem"]
    assert not view.status["can_undo"]
    view.draw("brush", [(3, 3)])
    assert (points_in("a/x.tif"), points_in("b/x.tif")) == ([[[1, 1]]], [[[3, 3]]])


def test_a_region_with_a_corner_outside_the_image_keeps_its_edges(annotate):
    corners = [(60, 10), (60, 90), (-61, 50)]
    annotate(tiff("a.tif")).draw("region", corners)

    with Workflow("results"):
        found = Regions()(image="a.tif", folder="notes").compute()["labels"].iloc[0]

    assert np.array_equal(open_source(found)[...], polygon2mask((440, 440), np.array(corners) - 0.5))


def test_a_region_of_a_flat_movie_goes_to_its_slice_in_fiji(annotate):
    view = annotate(tiff("a.tif", np.ones((5, 20, 20), "uint8"), "TYX"))
    view.position = {"T": 3}
    view.draw("region", [(5, 5), (5, 15), (15, 15)])

    view.export_regions("RoiSet.zip")

    assert [(each.position, each.z_position) for each in roifile.roiread("RoiSet.zip")] == [(4, 0)]


def test_another_file_under_the_name_of_the_classes_is_left_alone(annotate):
    Path("notes").mkdir()
    Path("notes/classes.json").write_text(text := '{"version": 1, "classes": ["a"], "examples": []}')

    with pytest.raises(FileExistsError, match=r"holds 'examples'.* Give it another name"):
        annotate(tiff("a.tif"), classes=["a", "b"])
    assert Path("notes/classes.json").read_text() == text


def painted_square(annotate, **options):
    image = np.random.default_rng(0).normal(100, 5, (64, 64)).astype("float32")
    image[10:30, 10:30] += 200
    image[0, 0] = np.nan
    view = annotate([tiff("a.tif", image), tiff("b.tif", image + 1)], predict=True, **options)
    view.draw("brush", [(55, 2), (55, 60)], "background")
    view.draw("brush", [(15, 15), (25, 25)], "object")
    return view


def test_the_prediction_learns_anew_from_an_image_that_kept_the_work_of_another(annotate):
    before = predicted(view := painted_square(annotate))["png"]
    view.row = 1
    predicted(view)
    tiff("a.tif", 500 - open_source("a.tif")[...])
    view.row = 0

    view.resolve(keep=True)

    assert before != predicted(view)["png"] == predicted(annotate("a.tif", predict=True))["png"]


def test_a_prediction_that_fails_says_so(annotate):
    view = painted_square(annotate, classifier={"scales": 3})

    assert predicted(view)["note"].startswith("There is no prediction.")
    assert not view.is_predicting


def test_a_replaced_image_asks_before_it_shows_or_takes_work(annotate):
    annotate(tiff("a.tif")).draw("brush", [(1, 1)])
    view = annotate(tiff("a.tif", np.eye(440, dtype="uint8")))
    assert "other pixels" in view.status["question"]
    assert view.picture["marks"] is None
    assert "not saved" in send(view, do="brush", lines=[{"plane": {}, "size": 1, "points": [[3, 4]]}])["problem"]

    send(view, do="keep")

    assert (view.status["summary"], view.status["question"]) == ("1 stroke", "")


@pytest.mark.parametrize("name", ["regions.geojson", "RoiSet.zip"])
def test_regions_go_out_and_come_back_with_their_classes_and_planes(annotate, name):
    stack = np.random.default_rng(0).integers(0, 99, (3, 40, 40), "uint8")
    view = annotate([tiff("a.tif", stack, "ZYX"), tiff("b.tif", stack + 1, "ZYX")], classes=["stroma", "tumour"])
    view.position = {"Z": 2}
    view.draw("region", [(5, 10), (5, 30), (15, 30), (15, 10)], "tumour")
    view.export_regions(name)
    view.row = 1

    view.import_regions(name)

    with Workflow("results"):
        found = Regions()(image="b.tif", folder="notes", of_class="tumour").compute()["labels"].iloc[0]
    expected = np.zeros(stack.shape)
    expected[2, 5:15, 10:30] = 1
    assert np.array_equal(open_source(found)[...], expected)
    view.undo()
    assert view.status["summary"] == "nothing drawn"
    with pytest.raises(ValueError, match="outside the image"):
        annotate(tiff("small.tif", stack[:, :3], "ZYX")).import_regions(name)


def test_a_fiji_roi_without_a_position_lies_on_every_plane(annotate):
    roifile.ImagejRoi.frompoints([[2, 2], [9, 2], [9, 9]]).tofile("one.roi")
    view = annotate(tiff("a.tif", np.ones((2, 20, 20), "uint8"), "ZYX"))

    view.import_regions("one.roi")

    assert view.status["planes"] == [{"Z": 0}, {"Z": 1}]


def test_a_huge_volume_can_be_painted_corrected_and_predicted(annotate, decode):
    shape, middle = (2000, 100_000, 100_000), np.s_[1000, 50_000:50_020, 50_000:50_020]
    for name, value in (("image", 200), ("labels", 7)):
        create_source(f"{name}.ome.zarr", shape, "uint8", (1, 128, 128), axes="ZYX")[middle] = value
    view = annotate("image.ome.zarr", "labels.ome.zarr", classifier={"scales": [1]})
    view.position, view.camera = {"Z": 1000}, [50_010, 50_010, 10]

    view.draw("split", [(49_990, 50_005), (50_030, 50_005)])
    view.draw("brush", [(50_010, 50_002), (50_010, 50_017)], "object")
    view.draw("brush", [(49_995, 50_000), (49_995, 50_020)])
    view.show_prediction = True

    assert len(np.unique(view._editor.corrected[middle])) == 2
    prediction = predicted(view)
    assert decode(prediction["png"])[50_010 - prediction["top"], 50_010 - prediction["left"]].tolist() == YELLOW


def test_the_prediction_is_the_workflow_s_and_does_not_hold_up_painting(annotate, decode, monkeypatch):
    truths = [samples.nuclei((96, 96), 4, seed=seed) for seed in range(3)]
    Path("images").mkdir()
    paths = [tiff(f"images/{number}.tif", each.image) for number, each in enumerate(truths)]
    view = annotate(paths)
    view.brush_size = 5
    view.draw("brush", [np.argwhere(truths[0].truth == 1).mean(0)], "object")
    view = annotate(paths, predict=True)
    assert predicted(view)["note"] == "Paint two classes to see a prediction."

    gate, started, train = threading.Event(), threading.Event(), PixelClassifier.train
    monkeypatch.setattr(
        PixelClassifier,
        "train",
        lambda *given, **options: started.set() or (gate.wait(60) and train(*given, **options)),
    )
    view.row = 1
    view.draw("brush", [(0, 0), (0, 95)])
    assert started.wait(60)
    view.draw("brush", [(95, 0), (95, 95)])
    assert (len(points_in(paths[1])), view.is_predicting) == (2, True)
    gate.set()
    view.row = 2
    shown = (decode(predicted(view)["png"]) == YELLOW).all(2)

    with Workflow("results"):
        raw = Files()(path="images")
        both = GroupRows()(raw, Scribbles()(image=raw["path"], folder="notes"))
        model = TrainPixelClassifier()(images=both["path"], scribbles=both["scribbles"])
        table = ClassifyPixels()(image=raw["path"], model=model["model"]).compute()
    assert np.array_equal(shown, open_source(table["image"].iloc[2])[...].argmax(0) == 1)
    assert (shown == (truths[2].truth > 0)).mean() > 0.85
    assert (view.prediction["note"], view.is_predicting) == ("Learnt from 2 images.", False)


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (np.eye(3), {}, "belongs to a file"),
        ("a.tif", {"classes": "cell"}, "list of names"),
        ("a.tif", {"classes": ["cell", "cell"]}, "names that differ"),
        ("a.tif", {"classifier": {"sigma": 1}}, "got 'sigma'"),
        ("a.tif", {"labels": "small.tif"}, "one shape"),
    ],
)
def test_wrong_arguments_leave_no_widget(annotate, image, options, message):
    tiff("a.tif"), tiff("small.tif", np.ones((4, 4), "uint8"))

    with pytest.raises((TypeError, ValueError), match=message):
        annotate(image, **options)


def test_a_renamed_class_keeps_its_regions_and_another_view_follows(annotate):
    view, other = (annotate(tiff("a.tif"), classes=["stroma", "tumor"]) for _ in range(2))
    view.current_class = other.current_class = "tumor"
    view.draw("region", [(0, 0), (0, 9), (9, 9)])

    view.rename_class("tumor", "tumour")
    other.draw("region", [(20, 20), (20, 29), (29, 29)])

    with Workflow("results"):
        assert Regions()(image="a.tif", folder="notes", of_class="tumour").compute()["count"].item() == 2
    assert (view.current_class, other.current_class) == ("tumour", "tumour")
    with pytest.raises(ValueError, match="names that differ"):
        view.rename_class("tumour", "stroma")


def test_the_prediction_learns_from_an_image_that_was_renamed(annotate):
    view = annotate([tiff("a.tif"), tiff("b.tif")])
    view.draw("brush", [(0, 0), (0, 9)], "background")
    view.draw("brush", [(9, 0), (9, 9)], "object")
    Path("a.tif").rename("c.tif")

    view = annotate(["b.tif", "c.tif"], predict=True, classifier={"scales": [1]})

    assert predicted(view)["note"] == "Learnt from 1 image."


def test_a_model_of_plain_lists_classifies_a_table_and_is_in_its_provenance(annotate):
    Path("images").mkdir()
    paths = [tiff(f"images/{n}.tif", np.eye(20, dtype="uint8") * (n + 1)) for n in range(2)]
    strokes = tiff("strokes.tif", np.eye(20, dtype="uint8") + 1)
    with Workflow("results") as workflow:
        model = TrainPixelClassifier()(images=paths[:1], scribbles=[strokes], scales=[1])
        found = ClassifyPixels()(image=Files()(path="images")["path"], model=model["model"])

    table = workflow.compute(found)

    assert table.index.tolist() == ["0.tif", "1.tif"]
    assert np.array_equal(open_source(table["image"].iloc[0])[1] > 0.5, np.eye(20))
    assert "strokes.tif" in str(provenance(table["image"].iloc[1]))
