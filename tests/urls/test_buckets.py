"""Workflows that read from, and write to, a real S3 server."""

import shutil

import numpy as np
import pandas as pd
import pytest
import tifffile

from bioimageflow_nb import Workflow
from bioimageflow_nb.sources import open_source
from bioimageflow_nb.sources.remote import buckets
from bioimageflow_nb.tools import Files, Generate, ReadTable, SaveOmeZarr, SaveTable
from tests.urls.jobs import SECRET, files_with, main_job, run, spots, write_field, write_plate


def test_a_plate_in_a_bucket_is_as_the_one_on_disk(tmp_path, bucket):
    plate = write_plate(tmp_path / "plate.ome.zarr")
    url = bucket.put(plate, "my screen/plate.ome.zarr")
    local, _ = run(main_job(tmp_path / "local", plate))

    table, _ = run(main_job(tmp_path / "store", url))
    pd.testing.assert_frame_equal(table, local)
    assert len(table) == 6
    assert bucket.chunks_read()

    bucket.requests.clear()
    again, ran = run(wf := main_job(tmp_path / "store", url))
    pd.testing.assert_frame_equal(again, local)
    assert (ran, bucket.chunks_read()) == ({}, [])
    assert sum("list-type" in path for _, path in bucket.requests) == 3
    assert len(bucket.requests) <= 10
    assert wf.compute("mask")["mask"].iloc[0].endswith("plate_A_1_0_smooth_mask.tif")

    bucket.put(write_field(tmp_path / "field", 4) / "0/c", "my screen/plate.ome.zarr/A/1/1/0/c")
    assert wf.plan()["smooth"].rows_cached == 2
    table, ran = run(wf)
    assert (len(table), ran) == (8, dict.fromkeys(["smooth", "mask", "nuclei", "cells"], 1))
    assert {path.partition("/0/c/")[0][-5:] for path in bucket.chunks_read()} == {"A/1/1"}
    assert files_with(SECRET, tmp_path / "store") == []


def test_a_fifth_of_the_replies_may_be_503(tmp_path, bucket):
    url = bucket.put(plate := write_plate(tmp_path / "plate.zarr"), "plate.zarr")
    failed = bucket.fail_a_fifth()

    table, _ = run(main_job(tmp_path / "store", url, max_workers=2))

    pd.testing.assert_frame_equal(table, run(main_job(tmp_path / "local", plate))[0])
    assert sum("/c/" in path for path in failed) > 1


def test_tasks_read_from_the_bucket(tmp_path, bucket):
    url = bucket.put(write_field(tmp_path / "a.zarr", 3), "a.zarr")
    wf = main_job(tmp_path / "store", url)
    wf.nodes["smooth"].run_on("subprocess")

    assert len(wf.compute("cells")) == 3
    assert files_with(SECRET, tmp_path / "store") == []


@pytest.mark.parametrize("options", [{}, {"pattern": "*.TIF"}, {"recursive": True}, {"pattern": "day*/*"}])
def test_a_folder_is_listed_as_on_disk(tmp_path, bucket, options, monkeypatch):
    monkeypatch.setattr(buckets, "KEYS_PER_PAGE", 2)
    for name in ["img10.tif", "img2.tif", ".hidden.tif", "µ #1?+%20.tif", "day1/a.tif", "day1/deep/b.tif"]:
        (path := tmp_path / "images" / name).parent.mkdir(parents=True, exist_ok=True)
        tifffile.imwrite(path, spots(1))
    write_field(tmp_path / "images/volume", 1)
    url = bucket.put(tmp_path / "images", "images")

    with Workflow(storage_path=tmp_path / "store"):
        there, here = (Files()(path=path, **options).compute() for path in (f"{url}/", tmp_path / "images"))

    pd.testing.assert_frame_equal(there, here.assign(path=[f"{url}/{name}" for name in here.index]))
    assert all(np.array_equal(open_source(path), spots(1)) for path in there["path"])


def test_a_public_bucket_needs_no_keys(tmp_path, bucket, monkeypatch):
    url = bucket.put(write_field(tmp_path / "a.zarr", 2), "a.zarr")
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)

    assert len(main_job(tmp_path / "store", url).compute("cells")) == 2


def test_what_is_wrong_with_a_url_is_said(tmp_path, bucket, monkeypatch):
    url = bucket.put(write_field(tmp_path / "a.zarr", 1), "a.zarr")
    with Workflow(storage_path=tmp_path / "store"):
        for wrong, message in [(f"{bucket.s3}/imgaes", "no file or folder"), ("s3://no-such/x", "no bucket")]:
            with pytest.raises(FileNotFoundError, match=message):
                Files()(path=wrong).compute()
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "another-dummy")
    with pytest.raises(PermissionError, match=r"403.*AWS_ACCESS_KEY_ID"):
        open_source(url)


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx", "t.parquet"])
def test_a_table_replaces_only_its_own_file(tmp_path, bucket, name):
    def save(key, value):
        with Workflow(storage_path=tmp_path / "store"):
            SaveTable()(Generate()(column_name="x", values=[value]), path=f"{bucket.s3}/{key}").compute()

    (tmp_path / "theirs").write_text("well,drug\nA01,taxol\n")
    bucket.put(tmp_path / "theirs", f"their {name}")
    bucket.fail_a_fifth()
    for value in (1, 2):
        save(name, value)
        if name != "t.parquet":
            with Workflow(storage_path=tmp_path / "store"):
                assert ReadTable()(path=f"{bucket.s3}/{name}").compute()["x"].tolist() == [value]
    with pytest.raises(FileExistsError, match="something other than a table"):
        save(f"their {name}", 3)

    assert bucket.contents().keys() == {name, f"their {name}"}
    assert bucket.contents()[f"their {name}"] == b"well,drug\nA01,taxol\n"


class OnDisk:
    def __init__(self, folder):
        self.s3 = str(folder)
        self.folder = folder

    def put(self, path, key):
        (self.folder / key).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, self.folder / key)

    def contents(self):
        files = (path for path in self.folder.rglob("*") if path.is_file())
        return {path.relative_to(self.folder).as_posix(): path.read_bytes() for path in files}


@pytest.fixture(params=["disk", "bucket"])
def place(request, tmp_path):
    return OnDisk(tmp_path / "share") if request.param == "disk" else request.getfixturevalue("bucket")


def saving(tmp_path, place, image=None, **options):
    if not (tmp_path / "a.tif").exists():
        tifffile.imwrite(tmp_path / "a.tif", spots(2))
    with Workflow(storage_path=tmp_path / "store") as wf:
        SaveOmeZarr()(image=image or tmp_path / "a.tif", path=f"{place.s3}/out", name="saved", **options)
    return wf


def test_a_saved_zarr_follows_the_workflow(tmp_path, place):
    for levels, rows_run in [(3, 1), (3, 0), (1, 1), (3, 1), (3, 0)]:
        _, ran = run(saving(tmp_path, place, levels=levels), "saved")

        copy = open_source(f"{place.s3}/out/a.zarr")
        assert (len(copy.levels), ran.get("saved", 0)) == (levels, rows_run)
        assert any(name.startswith("out/a.zarr/2/") for name in place.contents()) == (levels == 3)
        np.testing.assert_array_equal(copy, spots(2))


@pytest.mark.parametrize(("is_ours", "name"), [(False, "zarr.json"), (True, "labels/mine"), (True, "0/c/0/0")])
def test_a_zarr_with_anything_of_the_users_is_not_replaced(tmp_path, place, is_ours, name):
    if is_ours:
        saving(tmp_path, place).compute()
    (tmp_path / "theirs").write_text("{}")
    place.put(tmp_path / "theirs", f"out/a.zarr/{name}")
    before = place.contents()

    with pytest.raises(FileExistsError, match=rf"did not write \({name}\)"):
        saving(tmp_path, place, levels=2).compute()

    assert place.contents() == before


def test_a_zarr_does_not_replace_its_own_input(tmp_path, place):
    saving(tmp_path, place).compute()

    with pytest.raises(ValueError, match="is an input of this row"):
        saving(tmp_path, place, image=f"{place.s3}/out/a.zarr").compute()


def test_a_copy_that_was_cut_short_is_no_image_and_is_finished_later(tmp_path, bucket):
    saving(tmp_path, bucket, levels=1).compute()
    bucket.fault = lambda request: 500 if request.command == "PUT" and "/1/c/" in request.path else None

    with pytest.raises(OSError, match="500"):
        saving(tmp_path, bucket, levels=2).compute()
    with pytest.raises(FileNotFoundError):
        open_source(f"{bucket.s3}/out/a.zarr")

    bucket.fault = lambda request: None
    saving(tmp_path, bucket, levels=2).compute()
    assert len(open_source(f"{bucket.s3}/out/a.zarr").levels) == 2
