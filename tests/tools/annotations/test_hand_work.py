"""The files of hand work, and the steps that read them."""

import json
import shutil
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage
from skimage.measure import points_in_poly

from bioimageflow_nb import Workflow, open_source, provenance
from bioimageflow_nb.authoring import open_labels, writing
from bioimageflow_nb.sources import as_source, create_source, from_spec, write_tiff
from bioimageflow_nb.tools import CorrectLabels, Files, GaussianSmooth, Project, Regions, Scribbles
from bioimageflow_nb.tools.annotations import files, hand_work
from bioimageflow_nb.tools.annotations.corrections import Corrected, NoEffectError
from bioimageflow_nb.tools.annotations.drawings import ScribbleImage
from bioimageflow_nb.tools.annotations.hand_work import HandWork, ReplacedImageError
from bioimageflow_nb.tools.annotations.shapes import brushed, enclosed
from bioimageflow_nb.widgets.annotator.editor import Editor, History


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (tmp_path / "project" / "notes").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "project")


def image(path, seed=0, shape=(40, 50), axes="YX"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    write_tiff(path, np.random.default_rng(seed).integers(0, 255, shape, np.uint8), axes=axes)
    return path


def line(*points, size=1, **plane):
    return {"plane": plane, "size": size, "points": [list(point) for point in points]}


def paint(path, *points, number=1, **options):
    stroke = {"id": uuid.uuid4().hex, "class": number, **line(*points, **options)}
    HandWork(path, "notes").change("scribbles", lambda strokes: [*strokes, stroke])


def painted(path, folder="notes"):
    return [stroke["points"] for stroke in HandWork(path, folder).read("scribbles")]


def scribbles_of(folder="images", **options):
    with Workflow("results") as workflow:
        Scribbles()(image=Files()(path=folder, **options)["path"], folder=Path("notes"), name="drawn")
    return workflow


def cached_rows(workflow, name):
    return workflow.plan()[name].rows_cached


def test_shapes_cover_what_independent_code_says():
    random, rows, columns = np.random.default_rng(0), np.arange(30), np.arange(40)
    centres = np.stack(np.meshgrid(columns, rows), axis=-1).reshape(-1, 2)
    for _ in range(20):
        ring, canvas = random.uniform(-10, 50, (7, 2)), np.zeros((30, 40), bool)
        window, covered = enclosed([ring], rows, columns)
        canvas[window] = covered
        assert np.array_equal(canvas.ravel(), points_in_poly(centres + 0.5, ring))

        ends, canvas = random.integers(-5, 45, (2, 2)), np.zeros((30, 40), bool)
        window, covered = brushed(ends, 3.5, rows, columns)
        canvas[window] = covered
        distance = np.linalg.norm(centres[:, None, ::-1] - np.linspace(*ends, 500), axis=2).min(1)
        assert canvas.ravel()[distance < 3.49].all()
        assert not canvas.ravel()[distance > 3.51].any()


def test_a_first_stroke_and_an_edit_run_their_image_alone_and_show_in_provenance():
    paths = [image(f"images/{number}.tif", number) for number in range(3)]
    workflow = scribbles_of()
    assert workflow.compute("drawn")["strokes"].tolist() == [0, 0, 0]

    for number, points in ((2, [(5, 5), (5, 14)]), (0, [(5, 14)])):
        paint(paths[1], *points, number=number)
        assert cached_rows(workflow, "drawn") == 2
        table = workflow.compute("drawn")

    expected = np.zeros((40, 50))
    expected[5, 5:14] = 2
    assert np.array_equal(open_source(table["scribbles"].iloc[1])[...], expected)
    assert any(path.endswith("scribbles.json") for path in provenance(table["scribbles"].iloc[1]).files)
    workflow.clean()
    assert len(painted(paths[1])) == 2


@pytest.mark.parametrize(("seed", "copied"), [(0, [[[1, 1]]]), (1, [])])
def test_images_of_one_name_keep_their_own_work_through_a_move(seed, copied):
    first, second = image("images/a/x.tif"), image("images/b/x.tif", seed)
    paint(first, (1, 1))
    assert scribbles_of(recursive=True).compute("drawn")["strokes"].tolist() == [1, len(copied)]
    paint(second, (2, 2))

    shutil.move("images", "moved")

    assert [painted(f"moved/{each}/x.tif") for each in "ab"] == [[[[1, 1]]], [*copied, [[2, 2]]]]


def test_work_follows_a_copied_project_and_a_renamed_image(tmp_path, monkeypatch):
    paint(image("images/x.tif"), (1, 1))
    scribbles_of().compute("drawn")
    monkeypatch.chdir(shutil.copytree(".", tmp_path / "copy"))
    paint("images/x.tif", (2, 2))
    assert scribbles_of().compute("drawn")["strokes"].tolist() == [2]

    paint(shutil.move("images/x.tif", "images/y.tif"), (3, 3))

    assert len(painted("images/y.tif")) == 3
    assert painted(image("images/x.tif", seed=1)) == []
    assert len(painted(tmp_path / "project/images/x.tif", tmp_path / "project/notes")) == 1


@pytest.mark.parametrize("keep", [True, False])
def test_a_replaced_image_is_refused_until_the_user_has_chosen(keep):
    paint(path := image("images/x.tif"), (1, 1))
    image(path, seed=1)
    with pytest.raises(ReplacedImageError, match=r"x\.tif has been replaced .* keep that work or to start afresh"):
        scribbles_of().compute("drawn")
    with pytest.raises(ReplacedImageError):
        paint(path, (2, 2))

    HandWork(path, "notes").resolve(keep=keep)

    assert scribbles_of().compute("drawn")["strokes"].tolist() == [int(keep)]
    assert painted(image(path)) == [[[1, 1]]]


def test_work_on_a_result_outlasts_the_store_but_not_a_change_of_its_pixels():
    def smoothed(sigma):
        with Workflow("results"):
            return GaussianSmooth()(image="x.tif", sigma=sigma).compute()["image"].iloc[0]

    image("x.tif")
    paint(smoothed(1), (1, 1))
    Path("results").rename("deleted")

    assert painted(smoothed(1)) == [[[1, 1]]]
    with pytest.raises(ReplacedImageError, match="computed anew"):
        painted(smoothed(2))


def paint_in_editor(path):
    Editor(path, None, "notes", History()).paint(line((1, 1)), 1)


def test_work_on_a_result_is_not_dropped_when_a_setting_renames_it():
    def projected(method):
        with Workflow("results") as workflow:
            flat = Project()(image=Files()(path="images")["path"], method=method)
            Scribbles()(image=flat["image"], folder="notes", name="drawn")
        return workflow, workflow.compute(flat)["image"]

    for seed, name in enumerate(["x-202401.tif", "x-202401_2.tif"]):
        image(f"images/{name}", seed, (3, 40, 50), "ZYX")
    paint_in_editor(projected("max")[1]["x-202401.tif"])

    workflow, means = projected("mean")
    with pytest.raises(ReplacedImageError, match="computed anew"):
        workflow.compute("drawn")
    Editor(means["x-202401.tif"], None, "notes", History()).work.resolve(keep=True)

    assert workflow.compute("drawn")["strokes"].to_dict() == {"x-202401.tif": 1, "x-202401_2.tif": 0}


def test_a_result_whose_name_would_not_last_is_not_painted():
    image("images/a/x.tif"), image("images/b/x.tif", 1)
    with Workflow("results") as workflow:
        smooth = GaussianSmooth()(image=Files()(path="images", recursive=True)["path"], sigma=1)
        later = GaussianSmooth()(image=smooth["image"], sigma=2)

    for node in (smooth, later):
        with pytest.raises(ValueError, match=r"another name whenever a setting changes.* Pass the raw files"):
            paint_in_editor(workflow.compute(node)["image"].iloc[1])
    assert not list(Path("notes").rglob("*.json"))

    first, second = workflow.compute(smooth)["image"]
    paint_in_editor(first)
    assert (painted(first), painted(second)) == ([[[1, 1]]], [])


def test_a_saved_workflow_reads_the_work_in_other_processes():
    paint(image("images/x.tif"), (1, 1))
    with Workflow("results", job_type="subprocess") as workflow:
        Scribbles()(image=Files()(path="images")["path"], folder="notes", name="drawn")
    assert workflow.compute("drawn")["strokes"].tolist() == [1]
    workflow.export("workflow.json")

    paint("images/x.tif", (2, 2))

    assert Workflow.load("workflow.json", storage_path="results").compute("drawn")["strokes"].tolist() == [2]


def test_many_writers_lose_nothing():
    path = image("x.tif")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda at: paint(path, (at, at)), range(24)))

    assert sorted(painted(path)) == [[[at, at]] for at in range(24)]


@pytest.mark.parametrize(("text", "error"), [('{"version": 1, "str', "damaged"), ('{"version": 2}', "newer")])
def test_a_file_that_cannot_be_read_is_not_written_over(text, error):
    paint(path := image("x.tif"), (1, 1))
    [file] = Path("notes").glob("*/scribbles.json")
    file.write_text(text)

    with pytest.raises(ValueError, match=error):
        paint(path, (2, 2))
    assert file.read_text() == text


def test_a_failed_write_leaves_the_earlier_strokes(monkeypatch):
    def full(_):
        raise OSError("No space left")

    paint(path := image("x.tif"), (1, 1))
    monkeypatch.setattr(files.os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        paint(path, (2, 2))

    assert painted(path) == [[[1, 1]]]
    assert not list(Path("notes").rglob("*.tmp"))


def test_wrong_folders_and_reordered_classes_are_refused():
    image("images/x.tif")
    Path("notes").rmdir()
    with pytest.raises(FileNotFoundError, match="no folder of hand work"):
        scribbles_of().compute("drawn")
    with pytest.raises(ValueError, match="lies in the store"):
        files.make_folder("results/notes")
    folder = files.make_folder("notes")
    files.declare_classes(folder, ["a", "b"])
    assert files.declare_classes(folder, ["a"]) == ["a", "b"]
    with pytest.raises(ValueError, match="other meanings"):
        files.declare_classes(folder, ["b", "a", "c"])


def test_a_stroke_in_a_petabyte_volume_takes_a_few_bytes():
    create_source("huge.ome.zarr", (100_000,) * 3, "uint8", (1, 256, 256), axes="ZYX")
    paint("huge.ome.zarr", (70_000, 80_000), size=3, Z=90_000)
    work = HandWork("huge.ome.zarr", "notes")

    drawing = from_spec(ScribbleImage.on(work.source, work.read("scribbles")).to_spec())

    assert drawing[89_999:90_002, 69_990:70_010, 79_990:80_010].sum((1, 2)).tolist() == [0, 9, 0]
    assert sum(file.stat().st_size for file in Path("notes").rglob("*.json")) < 1000


def test_regions_by_class_and_through_all_planes():
    def square(name, low, high, z):
        ring = [[low, low], [high, low], [high, high], [low, high], [low, low]]
        geometry = {"type": "Polygon", "coordinates": [ring], "plane": {"c": -1, "z": z, "t": 0}}
        return {"type": "Feature", "geometry": geometry, "properties": {"classification": {"name": name}}}

    def regions(**options):
        with Workflow("results"):
            return open_source(Regions()(image=path, folder="notes", **options).compute()["labels"].iloc[0])[...]

    path = image("x.tif", shape=(3, 2, 40, 50), axes="ZCYX")
    HandWork(path, "notes").change("regions", lambda _: [square("tumour", 2, 6, 1), square("stroma", 10, 12, 2)])

    assert regions().sum((1, 2)).tolist() == [0, 16, 2 * 4]
    assert regions(of_class="stroma", all_planes=True).sum((1, 2)).tolist() == [4, 4, 4]
    assert json.loads(next(Path("notes").glob("*/regions.geojson")).read_text())["type"] == "FeatureCollection"
    with pytest.raises(ValueError, match="no class 'tumor'"):
        regions(of_class="tumor")


def cells():
    labels = np.zeros((40, 50), np.uint8)
    labels[5:15, 5:15], labels[5:15, 15:25], labels[20:30, 5:35], labels[32:36, 40:45] = 3, 2, 7, 255
    return labels


def corrected(labels, *edits, axes="YX"):
    source = as_source(labels)
    source.axes = axes
    result = Corrected(source, int(labels.max()) + 1)
    for number, (action, *lines) in enumerate(edits):
        result.replay({"id": str(number), **result.edit(action, lines)})
    assert not result.outdated
    return result


def test_each_correction_does_what_it_says():
    expected = cells().astype(int)
    expected[5:15, 5:15], expected[20:30, 26:35], expected[32:36, 40:45] = 2, 256, 0
    expected[2:9, 35:42], expected[16, 10], expected[15, 10], expected[5, 5:8] = 257, 2, 2, 0
    expected[20:30, 26:35] = 2

    result = corrected(
        cells(),
        ("merge", line((10, 10), (10, 20))),
        ("split", line((18, 25), (32, 25))),
        ("delete", line((33, 41))),
        ("add", line((2, 35), (2, 41), (8, 41), (8, 35), (2, 35))),
        ("add", line((14, 10), (16, 10))),
        ("erase", line((5, 0), (5, 7))),
        ("merge", line((25, 30)), line((10, 10))),
    )

    assert np.array_equal(result[...], expected)
    assert np.array_equal(result[7:26, 9:38], expected[7:26, 9:38])


def test_a_split_goes_through_all_planes_of_its_own_frame():
    movie = np.tile(cells(), (2, 3, 1, 1))
    movie[:, 0, 30:32, 5:35] = 7  # It is wider there than the line is long.

    result = corrected(
        movie, ("split", line((19, 25), (30, 25), T=1, Z=1)), ("delete", line((6, 6), T=0, Z=0)), axes="TZYX"
    )

    expected = movie.astype(int)
    expected[0][movie[0] == 3] = 0
    expected[1, :, :, 26:35][movie[1, :, :, 26:35] == 7] = 256
    assert np.array_equal(result[...], expected)


@pytest.mark.parametrize(
    ("action", "points", "advice"),
    [
        ("split", [(18, 25), (24, 25)], "right across"),
        ("merge", [(6, 6)], "two objects"),
        ("delete", [(0, 0)], "no object"),
        ("add", [(6, 6)], "only where"),
        ("add", [(-9, -9)], "outside"),
    ],
)
def test_an_edit_without_effect_gives_advice(action, points, advice):
    with pytest.raises(NoEffectError, match=advice):
        corrected(cells()).edit(action, [line(*points)])


@pytest.mark.parametrize("is_large", [False, True])
def test_corrections_hold_for_new_ids_and_are_refused_for_new_outlines(is_large, monkeypatch):
    def compute(labels):
        write_tiff("labels.tif", labels, axes="YX")
        with Workflow("results"):
            return CorrectLabels()(labels="labels.tif", image=path, folder="notes").compute().iloc[0]

    if is_large:
        monkeypatch.setattr(writing, "SMALL_VOXELS", 100)
    path, edits = (
        image("x.tif"),
        corrected(cells(), ("merge", line((10, 10), (10, 20))), ("add", line((1, 40), size=3))).edits,
    )
    assert compute(cells())["count"] == 4
    HandWork(path, "notes").change("corrections", lambda _: edits)

    renumbered = np.array([0, 0, 9, 4, 0, 0, 0, 2], np.uint8)[cells() % 255]
    row = compute(renumbered)
    result = open_labels(row["labels"])[...]
    assert (row["count"], row["corrections"], result[1, 40]) == (3, 2, 10)
    assert (result[5:15, 5:25] == 4).all()

    with pytest.raises(ValueError, match=r"under 1 of its 2 corrections \(merge at y 10, x 10\)"):
        compute(ndimage.grey_dilation(cells(), 3))
    renumbered[0:3, 38:43] = 20
    with pytest.raises(ValueError, match="add at y 1, x 40"):
        compute(renumbered)


@pytest.mark.parametrize("folder", ["server/images", "scratch/data"])
def test_a_copy_of_the_images_begins_with_their_work_and_leaves_it_alone(folder):
    paint(image("images/x.tif"), (1, 1))
    shutil.copytree("images", folder)
    assert scribbles_of(folder).compute("drawn")["strokes"].tolist() == [1]

    paint(f"{folder}/x.tif", (2, 2))

    assert (painted("images/x.tif"), painted(f"{folder}/x.tif")) == ([[[1, 1]]], [[[1, 1]], [[2, 2]]])
    assert painted(shutil.copy("images/x.tif", "images/twin.tif")) == []


def test_a_copy_in_another_format_begins_with_the_work_of_its_original():
    paint(path := image("images/x.tif"), (1, 1))
    create_source("x.ome.zarr", (40, 50), "uint8", (16, 16), axes="YX")[...] = open_source(path)[...]

    assert painted("x.ome.zarr") == [[[1, 1]]]


@pytest.mark.parametrize("transfer", [shutil.move, shutil.copytree])
def test_the_work_on_an_abandoned_copy_never_passes_for_that_which_went_on(transfer):
    paint(image("laptop/images/x.tif"), (1, 1))
    [abandoned] = Path("notes").glob("x-*")
    shutil.copytree("laptop/images", "work")
    paint("work/x.tif", (2, 2))
    shutil.rmtree("laptop")

    transfer("work", "server/images")

    with pytest.raises(ValueError, match=f"several images.* {abandoned.name} and .* Move those that are not its own"):
        painted("server/images/x.tif")
    shutil.move(abandoned, "elsewhere")
    assert painted("server/images/x.tif") == [[[1, 1]], [[2, 2]]]


def test_a_copy_keeps_the_work_of_an_original_that_is_renamed():
    paint(image("images/x.tif"), (1, 1))
    shutil.copytree("images", "work")

    paint(shutil.move("images/x.tif", "images/control.tif"), (2, 2))

    assert painted("work/x.tif") == [[[1, 1]], [[2, 2]]]


@pytest.mark.parametrize("background", [(243, 241, 244), (np.nan,) * 3])
def test_a_coloured_background_tells_no_image_from_another(background, monkeypatch):
    monkeypatch.setattr(hand_work, "_WHOLE_VOXELS", 100)
    for mouse in (1, 2):
        scan = np.full((2000, 256, 3), background, "float32")
        scan[0, 0] = mouse
        Path(f"{mouse}").mkdir()
        write_tiff(f"{mouse}/scan.tif", scan, axes="YXS")
    paint("1/scan.tif", (1, 1))

    with pytest.raises(ReplacedImageError, match="too empty to tell"):
        painted("2/scan.tif")


def sparse(path, rows, seed):
    Path(path).parent.mkdir(parents=True)
    slide = create_source(path, (20_000, 256), "uint8", (256, 256), axes="YX")
    slide[rows] = np.random.default_rng(seed).integers(1, 255, slide[rows].shape)
    return path


def test_sparse_images_of_one_name_are_told_apart(monkeypatch):
    monkeypatch.setattr(hand_work, "_WHOLE_VOXELS", 100)
    rows = slice(3200, 4600)  # None of the first dozen patches lies here.
    paint(sparse("a/raw/x.ome.zarr", rows, 0), (1, 1))

    assert painted(sparse("b/raw/x.ome.zarr", rows, 1)) == []
    assert painted(sparse("c/raw/x.ome.zarr", rows, 0)) == [[[1, 1]]]


@pytest.mark.parametrize("keep", [True, False])
@pytest.mark.parametrize("has_gone", [True, False])
def test_an_image_too_empty_to_recognise_gets_no_work_until_the_user_has_chosen(has_gone, keep, monkeypatch):
    monkeypatch.setattr(hand_work, "_WHOLE_VOXELS", 100)
    paint(sparse("a/x.ome.zarr", slice(0, 1), 0), (1, 1))
    other = sparse("b/y.ome.zarr" if has_gone else "b/x.ome.zarr", slice(0, 1), 1)
    if has_gone:
        shutil.rmtree("a")
    with pytest.raises(ReplacedImageError, match=r"too empty to tell whether .* keep that work or to start afresh"):
        painted(other)

    HandWork(other, "notes").resolve(keep=keep)

    assert painted(other) == [[[1, 1]]] * keep
