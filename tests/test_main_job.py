"""A folder of real images becomes a table of nuclei, cached image by image."""

import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import pandas as pd
import pytest
import tifffile
from skimage.measure import regionprops_table

from bioimageflow_nb import Workflow
from bioimageflow_nb.samples import remove_folder
from bioimageflow_nb.tools import Collect, Files, GaussianSmooth, LabelObjects, MeasureObjects, Threshold

STEPS = ["smooth", "mask", "nuclei", "cells"]
HALTING_RUN = """
import sys
from pathlib import Path
from tests.test_main_job import build

def halt(event):
    if (event.node_name, event.rows_done) == ("mask", 10):
        print("halted", flush=True)
        input()

wf = build(Path(sys.argv[1]), max_workers=1)
wf.on_progress = halt
wf.compute("cells")
"""


def build(folder, max_workers=2):
    with Workflow(storage_path=folder / "results", max_workers=max_workers) as wf:
        raw = Files()(path=folder / "images", pattern="*.png", name="raw")
        smooth = GaussianSmooth()(image=raw["path"], sigma=2.0, channel=0, name="smooth")
        mask = Threshold()(image=smooth["image"], method="otsu", name="mask")
        nuclei = LabelObjects()(mask=mask["mask"], name="nuclei")
        MeasureObjects()(labels=nuclei["labels"], image=raw["path"], channel=0, name="cells")
    return wf


def rows_run(wf):
    """How many rows of each step a run computes."""
    ran = Counter()
    wf.on_progress = lambda event: ran.update([event.node_name] * (event.status == "row_complete"))
    wf.compute("cells")
    return [ran[step] for step in STEPS]


def rows_foretold(wf):
    plan = wf.plan()
    return [plan[step].rows_total - plan[step].rows_cached for step in STEPS]


@pytest.fixture(scope="module")
def first_run(shared_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("main_job")
    shutil.copytree(shared_data / "dsb2018_nuclei/images", folder / "original", copy_function=shutil.copyfile)
    (folder / "original").chmod(0o755)
    shutil.copytree(folder / "original", folder / "images")
    tables = build(folder).compute("raw", "nuclei", "cells")
    shutil.copytree(folder / "results", folder / "first results")
    return folder, tables


@pytest.fixture
def folder(first_run):
    """As the first run left it."""
    folder = first_run[0]
    for name, original in (("images", "original"), ("results", "first results")):
        remove_folder(folder / name)
        shutil.copytree(folder / original, folder / name)
    return folder


@pytest.fixture
def images(folder):
    return sorted((folder / "images").iterdir())


def test_counts_agree_with_the_reference(first_run, expected):
    counts = first_run[1]["nuclei"]["count"]
    reference = pd.Series({f"{stem}.png": each["count"] for stem, each in expected["dsb2018_nuclei"]["values"].items()})

    differences = (counts - reference).abs()

    assert (len(counts), differences.count()) == (24, 24)
    assert differences.sum() <= 1


def test_areas_and_intensities_equal_those_of_scikit_image(first_run, folder):
    tables, columns = first_run[1], {"label": "label", "area": "area", "intensity_mean": "mean_intensity"}
    reference = pd.concat(
        pd.DataFrame(regionprops_table(tifffile.imread(labels), iio.imread(image)[..., 0], list(columns)))
        for labels, image in zip(tables["nuclei"]["labels"], tables["raw"]["path"], strict=True)
    )

    np.testing.assert_allclose(tables["cells"][list(columns.values())], reference, rtol=1e-12)


def test_a_second_run_calls_no_tool_and_gives_the_same_table(first_run, folder, monkeypatch):
    for tool in (GaussianSmooth, Threshold, LabelObjects, MeasureObjects):
        monkeypatch.setattr(tool, "process_row", pytest.fail)
    wf = build(folder)

    assert all(entry.cached for entry in wf.plan().values())
    pd.testing.assert_frame_equal(wf.compute("cells"), first_run[1]["cells"])


def test_an_added_image_runs_alone_and_adds_a_few_dozen_inodes(folder, images):
    iio.imwrite(folder / "images/0.png", iio.imread(images[0])[::-1])
    wf, before = build(folder), len(list(folder.glob("results/**/*")))

    assert wf.plan()["smooth"].reason == "1 new file"
    assert rows_foretold(wf) == rows_run(wf) == [1, 1, 1, 1]
    assert len(list(folder.glob("results/**/*"))) - before < 72


def test_the_store_holds_the_outputs_and_a_few_dozen_inodes_for_each_node(folder):
    paths = list(folder.glob("results/**/*"))
    outputs = [path for path in paths if path.suffix == ".tif"]

    assert len(outputs) == 3 * 24
    assert len(paths) - len(outputs) <= 5 * 24


def test_an_image_overwritten_with_the_same_size_and_time_runs_alone(folder, images):
    image, wf = images[0], build(folder)
    versions = [iio.imwrite("<bytes>", iio.imread(image)[::step], extension=".png") for step in (1, -1)]
    for version in versions:
        wf.compute("cells")
        image.write_bytes(version.ljust(max(map(len, versions)), b"\0"))
        os.utime(image, (1e9, 1e9))

    assert wf.plan()["smooth"].reason == f"1 changed file ({image.name})"
    assert rows_foretold(wf) == rows_run(wf) == [1, 1, 1, 1]


def test_a_touched_image_runs_nothing(folder, images):
    images[0].touch()
    wf = build(folder)

    assert rows_foretold(wf) == rows_run(wf) == [0, 0, 0, 0]


def test_another_sigma_reruns_from_its_node_on(folder):
    wf = build(folder)
    wf.nodes["smooth"].update(sigma=3)

    reasons = [entry.reason for entry in wf.plan().values()]

    assert reasons == [None, "sigma: 2.0 → 3.0", "after smooth", "after mask", "after nuclei"]
    assert rows_run(wf) == [24, 24, 24, 24]


def test_a_truncated_png_is_named_and_once_mended_only_unfinished_rows_run(first_run, folder):
    remove_folder(folder / "results")
    image = Path(first_run[1]["raw"]["path"].iloc[15])
    whole, wf = image.read_bytes(), build(folder, max_workers=1)
    image.write_bytes(whole[: len(whole) // 2])

    with pytest.raises((OSError, ValueError), match=re.escape(f"'smooth', row '{image.name}', reading {image}")):
        wf.compute("cells")

    image.write_bytes(whole)
    assert rows_foretold(wf) == rows_run(wf) == [9, 9, 9, 9]
    pd.testing.assert_frame_equal(wf.compute("cells"), first_run[1]["cells"])


def test_after_kill_9_only_unfinished_rows_run(first_run, folder):
    remove_folder(folder / "results")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "cwd": Path(__file__).parents[1]}
    with subprocess.Popen([sys.executable, "-c", HALTING_RUN, folder], **pipes) as child:
        assert child.stdout.readline().strip() == b"halted"
        child.kill()
    wf = build(folder)

    assert rows_foretold(wf) == rows_run(wf) == [14, 14, 15, 15]
    pd.testing.assert_frame_equal(wf.compute("cells"), first_run[1]["cells"])


def test_f8_a_cut_tiff_is_named_and_the_others_can_finish(tmp_path):
    image = np.random.default_rng(0).integers(0, 255, (64, 64), "uint8")
    for number in range(1, 6):
        tifffile.imwrite(tmp_path / f"{number}.tif", image)
    os.truncate(tmp_path / "3.tif", 100)
    with Workflow(tmp_path / "results") as wf:
        node = Threshold()(image=Files()(path=tmp_path, pattern="*.tif")["path"])

    with pytest.raises((OSError, ValueError), match=r"3\.tif"):
        node.compute()
    with pytest.warns(UserWarning, match=r"1 row failed.*'3\.tif'"):
        assert node.compute(on_error="continue").index.tolist() == ["1.tif", "2.tif", "4.tif", "5.tif"]
    assert wf.failures["row"].tolist() == ["3.tif"]
    tifffile.imwrite(tmp_path / "3.tif", image)
    assert len(node.compute()) == 5


def test_f13_an_image_with_no_object_is_counted_and_gives_no_row(tmp_path):
    for name, count in {"a": 2, "b": 0, "c": 1}.items():
        tifffile.imwrite(tmp_path / f"{name}.tif", np.diag([count > 0, 0, count > 1, 0]).astype("uint8"))
    with Workflow(tmp_path / "results") as wf:
        files = Files()(path=tmp_path, pattern="*.tif")
        nuclei = LabelObjects()(mask=files["path"])
        cells = MeasureObjects()(labels=nuclei["labels"])
    usual = cells.compute()
    assert usual.index.tolist() == ["a.tif::0", "a.tif::1", "c.tif::0"]
    assert nuclei.compute()["count"].tolist() == [2, 0, 1]

    files.update(pattern="b.tif")

    pd.testing.assert_frame_equal(wf.compute(Collect()(nuclei, cells))[usual.columns], usual[:0])
