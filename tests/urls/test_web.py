"""Files and zarrs on a web server, which may be slow to tell, quick to forbid, or failing."""

import os
import pickle
import shutil
from contextlib import closing
from pathlib import Path

import h5py
import imageio.v3 as iio
import mrcfile
import nibabel
import numpy as np
import pandas as pd
import pytest
import tifffile
import zarr
from pylibCZIrw import czi as pyczi

from bioimageflow_nb import Image, IOModel, ProcessingTool, Workflow, provenance, tool
from bioimageflow_nb.cli import main
from bioimageflow_nb.core.text import addresses
from bioimageflow_nb.sources import create_source, open_source, write_tiff
from bioimageflow_nb.sources.remote import versions
from bioimageflow_nb.tools import Files, GaussianSmooth, ReadImage, ReadTable, SaveTable
from bioimageflow_nb.widgets import Tuner, view
from bioimageflow_nb.widgets.image.columns import as_columns, image_columns
from tests.urls.jobs import SECRET, files_with, main_job, run, spots, write_field, write_plate


@tool
def bright(image: Image) -> int:
    return int((image == 1000).sum()) // 36


@tool(halo=0)
def doubled(image: Image) -> Image:
    return image * 2


@tool
def content(file: Path) -> str:
    return f"{file.name}: {file.read_text()}"


@tool
def opens_itself(where: str) -> int:
    return int((open_source(where)[...] == 1000).sum()) // 36


def counted(store, url, **options):
    with Workflow(storage_path=store, **options) as wf:
        bright(image=url, name="bright")
    table, ran = run(wf, "bright")
    return table["bright"].item(), ran.get("bright", 0)


def write(path, count):
    if path.suffix == ".zarr":
        shutil.rmtree(path, ignore_errors=True)
        write_field(path, count)
    else:
        tifffile.imwrite(path, spots(count))


@pytest.mark.filterwarnings("ignore:Setting the dtype:DeprecationWarning")  # In mrcfile.
@pytest.mark.parametrize("name", ["a b.tif", "a.png", "a.h5", "a.npy", "a.mrc", "a.nii.gz", "a.czi"])
def test_a_file_is_read_whatever_its_format(web, name):
    path = web.root / name
    if path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            file["raw"] = spots(2)
    elif path.suffix == ".mrc":
        mrcfile.write(path, spots(2))
    elif path.suffix == ".gz":
        nibabel.save(nibabel.Nifti1Image(spots(2).T, np.eye(4)), path)
    elif path.suffix == ".czi":
        with pyczi.create_czi(str(path)) as file:
            file.write(spots(2)[..., None])
    else:
        {".tif": tifffile.imwrite, ".png": iio.imwrite, ".npy": np.save}[path.suffix](path, spots(2))

    source = open_source(f"{web.url}/{name}")

    sent = pickle.dumps(source)
    assert b"download" not in sent
    np.testing.assert_array_equal(np.squeeze(pickle.loads(sent)), spots(2))
    assert [method for method, _ in web.requests].count("GET") == 1


def test_a_file_whose_pixels_are_in_others_is_refused(web):
    layout = h5py.VirtualLayout((4, 4), "uint8")
    layout[...] = h5py.VirtualSource("part.h5", "raw", (4, 4))
    with h5py.File(web.root / "a.h5", "w") as file, h5py.File(web.root / "part.h5", "w") as part:
        part["raw"] = np.ones((4, 4), "uint8")
        file.create_virtual_dataset("raw", layout)

    with pytest.raises(OSError, match=rf"{web.url}/a.h5.*part.h5, which is not beside it.*download"):
        open_source(f"{web.url}/a.h5")


def test_scenes_are_rows_and_name_their_outputs(tmp_path, web):
    with tifffile.TiffWriter(web.root / "my plate.ome.tif") as file:
        file.write(spots(1))
        file.write(spots(2))

    with Workflow(storage_path=tmp_path / "store"):
        for path in (f"{web.url}/my%20plate.ome.tif", web.root / "my plate.ome.tif"):
            table = ReadImage()(image=Files()(path=path, scenes=True)["path"]).compute()

            assert list(table.index) == ["my plate.ome.tif/0", "my plate.ome.tif/1"]
            assert [Path(each).name for each in table["image"]] == ["my plate_0.tif", "my plate_1.tif"]
            np.testing.assert_array_equal(tifffile.imread(table["image"].iloc[1]), spots(2))


@pytest.mark.parametrize("knows_ranges", [True, False])
@pytest.mark.parametrize("missing", [404, 403])
@pytest.mark.parametrize("layout", [{"zarr_format": 2}, {"shards": (24, 48)}])
def test_only_a_chunk_that_is_not_there_is_empty(web, layout, missing, knows_ranges):
    image = spots(2) * (np.arange(48) < 24)[:, None]
    zarr.create_array(web.root / "a.zarr", data=image, chunks=(12, 12), **layout)
    web.missing, web.knows_ranges = missing, knows_ranges
    source = open_source(f"{web.url}/a.zarr")

    np.testing.assert_array_equal(source[14:30, :20], image[14:30, :20])
    shutil.rmtree(web.root / "a.zarr")
    with pytest.raises(OSError, match=r"has gone|403"):
        source[:4, :4]


@pytest.mark.parametrize(("fault", "message"), [(403, "403"), (503, "503.*tried 9 times"), ("cut", "broke off")])
def test_a_failed_read_is_never_zeros(web, fault, message):
    create_source(web.root / "a.zarr", (4, 4), "uint8")[...] = 1
    web.fault = lambda request: fault if "/c/" in request.path else None

    with pytest.raises(OSError, match=rf"a\.zarr/c/0/0.*{message}"):
        open_source(f"{web.url}/a.zarr")[...]


def test_a_reply_that_broke_off_is_asked_for_again(web):
    write(web.root / "a.tif", 2)
    faults = iter([None, "cut", 503, 429])
    web.fault = lambda request: next(faults, None)

    np.testing.assert_array_equal(open_source(f"{web.url}/a.tif"), spots(2))


@pytest.mark.parametrize(
    ("name", "says"), [("a.tif", "etag"), ("a.tif", "time"), ("a.tif", None), ("a.zarr", "etag"), ("a.zarr", None)]
)
def test_a_change_is_noticed_whatever_the_server_says(tmp_path, web, name, says):
    web.says, url = says, f"{web.url}/{name}"
    write(web.root / name, 1)
    assert counted(tmp_path / "store", url) == (1, 1)

    web.requests.clear()
    assert counted(tmp_path / "store", url) == (1, 0)
    assert any(method == "GET" and ".z" not in path[-8:] and "json" not in path for method, path in web.requests) == (
        says is None
    )

    write(web.root / name, 2)  # With the same size, and for a zarr the same description.
    assert counted(tmp_path / "store", url) == (2, 1)


@pytest.mark.parametrize("name", ["a.tif", "a.zarr"])
def test_a_url_that_a_tool_opens_by_itself_counts(tmp_path, web, name):
    for count, rows_run in [(1, 1), (1, 0), (2, 1)]:
        write(web.root / name, count)
        with Workflow(storage_path=tmp_path / "store") as wf:
            opens_itself(where=f"{web.url}/{name}", name="node")
        table, ran = run(wf, "node")
        assert (table["opens_itself"].item(), ran.get("node", 0)) == (count, rows_run)


def test_a_zarr_that_is_too_large_to_watch_is_refused(tmp_path, web, monkeypatch):
    write(web.root / "a.zarr", 1)
    monkeypatch.setattr(versions, "MOST_CHUNKS", 3)

    with pytest.raises(OSError, match="over 3 chunks and cannot be listed"):
        counted(tmp_path / "store", f"{web.url}/a.zarr")
    assert counted(tmp_path / "store", f"{web.url}/a.zarr", fingerprint="path") == (1, 1)


def test_a_server_that_is_down_stops_the_run(tmp_path):
    with pytest.raises(ConnectionError, match="does not answer"):
        counted(tmp_path, f"{os.environ['AWS_ENDPOINT_URL']}/a.tif")


def test_a_folder_cannot_be_listed(tmp_path, web):
    with Workflow(storage_path=tmp_path / "store"), pytest.raises(OSError, match=r"files=\[\.\.\.\]"):
        Files()(path=f"{web.url}/images/").compute()


def test_a_plate_behind_a_login_leaves_no_secret(tmp_path, web):
    plate, out = write_plate(web.root / "plate.zarr"), tmp_path / "out"
    wf = main_job(out / "store", web.lock()("plate.zarr"))
    wf.nodes["smooth"].run_on("subprocess")
    with wf:
        SaveTable()(wf.nodes["raw"], path=out / "raw.csv", name="saved")

    pd.testing.assert_frame_equal(run(wf)[0], run(main_job(tmp_path / "local", plate))[0])
    assert run(wf)[1] == {}
    wf.compute("saved")
    wf.report(out / "report.html")
    with pytest.raises(ValueError, match="a password or a token") as refused:
        wf.export(out / "workflow.json")
    shown = [refused.value, wf.nodes["raw"], provenance(wf.compute("mask")["mask"].iloc[0])]
    shown.append(view(wf.nodes["raw"]["path"], wf.nodes["nuclei"]["labels"])._repr_mimebundle_())
    assert SECRET not in "".join(f"{each} {each!r}" for each in shown)
    assert files_with(SECRET, out) == []


def test_a_failed_task_leaves_no_secret(tmp_path, web):
    (web.root / "a.tif").write_text("damaged")
    with Workflow(storage_path=tmp_path / "store", job_type="subprocess"):
        node = bright(image=web.lock()("a.tif"))

    with pytest.raises(OSError, match=r"Cannot read http://hidden-\w+@127.0.0.1:\d+/a.tif"):
        node.compute()

    assert files_with(SECRET, tmp_path / "store") == []


def test_a_table_of_signed_links_is_read_again_in_a_new_session(tmp_path, web, monkeypatch):
    (tmp_path / "links.csv").write_text(f"link\n{web.lock()('a.tif')}\n")
    for count in (1, 2):
        write(web.root / "a.tif", count)
        monkeypatch.setattr(addresses, "_hidden", {})
        monkeypatch.setattr(addresses, "_variable", lambda alias: "UNSET")
        with Workflow(storage_path=tmp_path / "store"):
            links = ReadTable()(path=tmp_path / "links.csv")["link"]
            assert bright(image=links).compute()["bright"].tolist() == [count]
            assert opens_itself(where=links).compute()["opens_itself"].tolist() == [count]
    assert files_with(SECRET, tmp_path / "store") == []


@pytest.mark.parametrize("options", [{}, {"max_workers": 2}, {"job_type": "subprocess"}])
def test_users_tools_get_arrays_and_copies(tmp_path, web, options):
    write(web.root / "a.zarr", 3)
    for name in "ab":
        (web.root / f"{name}.txt").write_text(name * 2)

    with Workflow(storage_path=tmp_path / "store", **options) as wf:
        content(file=Files()(files=[f"{web.url}/a.txt", f"{web.url}/b.txt"])["path"], name="texts")
        bright(image=f"{web.url}/a.zarr", name="bright")
        doubled(image=f"{web.url}/a.zarr", name="doubled")
    tables = wf.compute("texts", "bright", "doubled")

    assert tables["texts"]["content"].to_dict() == {"a.txt": "a.txt: aa", "b.txt": "b.txt: bb"}
    assert tables["bright"]["bright"].item() == 3
    np.testing.assert_array_equal(open_source(tables["doubled"]["image"].item()), spots(3) * 2)
    assert list((tmp_path / "store").rglob("a.txt")) == []
    (web.root / "b.txt").write_text("cc")
    assert run(wf, "texts")[1] == {"texts": 1}


def test_a_function_of_many_images_gets_a_copy_of_its_other_files(tmp_path, web):
    @tool
    def described(images: list[Image], note: Path) -> str:
        with open(note) as file:
            return f"{file.read()} {images[0].max()}"

    write(web.root / "a.zarr", 3)
    (web.root / "note.txt").write_text("peak")
    with Workflow(storage_path=tmp_path / "store"):
        table = described(images=[f"{web.url}/a.zarr"], note=f"{web.url}/note.txt").compute()

    assert table["described"].item() == "peak 1000"


def test_a_tool_gets_the_url_itself_if_it_says_that_it_can_open_one(tmp_path, web):
    class Peak(ProcessingTool):
        takes_urls = True

        class Inputs(IOModel):
            image: Path

        class Outputs(IOModel):
            peak: int

        def process_row(self, arguments):
            return self.Outputs(peak=open_source(arguments.image)[...].max())

    write(web.root / "a.zarr", 3)  # A web server lists no folders, so this could not be copied.
    with Workflow(storage_path=tmp_path / "store"):
        assert Peak()(image=f"{web.url}/a.zarr").compute()["peak"].item() == 1000


def test_a_tool_cannot_write_to_a_url_unawares(tmp_path, web):
    @tool
    def logs(file: Path) -> int:
        return file.write_text("lost")

    (web.root / "log.txt").write_text("")
    with Workflow(storage_path=tmp_path / "store"), pytest.raises(PermissionError, match="reaches no server"):
        logs(file=f"{web.url}/log.txt").compute()


def test_the_command_takes_a_url_and_a_saved_workflow_keeps_one(tmp_path, web, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(web.root / "a.tif", 1)
    write(web.root / "b.tif", 2)
    with Workflow(storage_path="store") as wf:
        both = Files()(files=[f"{web.url}/a.tif?download=1", f"{web.url}/b.tif"])
        SaveTable()(bright(image=both["path"]), path="kept.csv")
        SaveTable()(bright(image=wf.input("image", Path)), path="given.csv")
    wf.export("job.json")
    monkeypatch.setattr(addresses, "_hidden", {})

    assert main(["run", "job.json", "--results", "other", "--image", f"{web.url}/b.tif?x=//y"]) == 0

    assert [pd.read_csv(name)["bright"].tolist() for name in ("kept.csv", "given.csv")] == [[1, 2], [2]]
    assert {("GET", "/a.tif?download=1"), ("GET", "/b.tif?x=//y")} <= set(web.requests)


def test_a_link_in_a_column_of_text_is_not_followed(tmp_path, web):
    @tool
    def length(text: str) -> int:
        return len(text)

    (tmp_path / "notes.csv").write_text(f"link\n{web.url}/paper?id=3\n")
    with Workflow(storage_path=tmp_path / "store"):
        notes = ReadTable()(path=tmp_path / "notes.csv")
        assert notes.compute()["link"].item() == f"{web.url}/paper?id=3"
        length(text=notes["link"]).compute()

    assert web.requests == []


def test_a_url_is_shown_and_tuned(tmp_path, web):
    write_tiff(web.root / "a.tif", spots(2), pixel_size={"Y": 2, "X": 2}, origin={"Y": 100, "X": 100})
    url = web.lock()("a.tif")
    with Workflow(storage_path=tmp_path / "store"):
        smooth = GaussianSmooth()(image=url, sigma=1)

    with closing(view([url])) as viewer, closing(Tuner(smooth, region={"Y": (8, 40), "X": (0, 20)})) as tuner:
        tried = open_source(tuner.after["image"].item())
        assert (tried.shape, tried.origin) == ((32, 20), {"Y": 116, "X": 100})
        assert "48 × 48" in repr(viewer)
    assert list(as_columns([url])[0].index) == ["a.tif"]
    assert image_columns(pd.DataFrame({"link": [f"{web.url}/paper"], "path": [url]})) == ["path"]
