"""zarr, OME-Zarr, N5 and HDF5."""

import functools
import http.server
import json
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import dask.array
import h5py
import numcodecs
import numpy as np
import pytest
import zarr

from bioimageflow_nb.sources import as_source, create_source, from_spec, open_source, write_tiff
from tests.abilities import needs_symlinks

NAMES = ["a.zarr", "a.ome.zarr", "a.n5", "a.h5"]
VOLUME = np.random.default_rng(0).integers(1, 60_000, (2, 9, 20, 21), dtype="uint16")


@pytest.mark.parametrize("name", NAMES)
def test_pixels_and_description_survive(tmp_path, name):
    description = {"axes": "CZYX", "pixel_size": {"Z": 2.0, "Y": 0.5, "X": 0.25}, "channel_names": ("DAPI", "GFP")}
    created = create_source(tmp_path / "new" / name, VOLUME.shape, ">u2", (1, 4, 8, 16), **description)
    assert not created[...].any()
    created[...] = VOLUME

    source = open_source(tmp_path / "new" / name)

    np.testing.assert_array_equal(source[...], VOLUME, strict=True)
    np.testing.assert_array_equal(source.to_dask()[1, 2:].compute(), VOLUME[1, 2:])
    assert {field: getattr(source, field) for field in description} == description
    assert (source.chunks, source.shards, source.writable) == ((1, 4, 8, 16), None, False)
    assert source.shares_storage(created)


@pytest.mark.parametrize("name", NAMES)
def test_threads_read_and_write_at_once(tmp_path, name):
    target = create_source(tmp_path / name, VOLUME.shape, VOLUME.dtype, (2, 1, 8, 8))
    reader = open_source(tmp_path / name)

    def write_and_read(z):
        target[:, z] = VOLUME[:, z]
        return reader[:, z]

    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(np.stack(list(pool.map(write_and_read, range(9))), axis=1), VOLUME)


@pytest.mark.parametrize("name", NAMES)
def test_a_spec_reopens_from_another_folder(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    source = create_source(name, (4, 4), "uint8")
    spec = pickle.dumps(source.to_spec())
    monkeypatch.chdir(tmp_path.parent)

    from_spec(pickle.loads(spec))[1] = 5

    assert pickle.loads(pickle.dumps(source))[:, 0].tolist() == [0, 5, 0, 0]


def test_other_libraries_read_what_is_created(tmp_path):
    sharded = create_source(
        tmp_path / "a.ome.zarr", VOLUME.shape, "uint16", (1, 2, 8, 8), (1, 4, 16, 16), pixel_size={"X": 3}
    )
    sharded[...] = create_source(tmp_path / "a.h5", VOLUME.shape, "uint16")[...] = VOLUME

    group = zarr.open_group(tmp_path / "a.ome.zarr", mode="r")
    np.testing.assert_array_equal(group["0"][...], VOLUME)
    assert (group["0"].chunks, group["0"].shards) == (sharded.chunks, sharded.shards) == ((1, 2, 8, 8), (1, 4, 16, 16))
    assert group["0"].metadata.dimension_names == tuple("czyx")
    assert group.attrs["ome"]["version"] == "0.5"
    (image,) = group.attrs["ome"]["multiscales"]
    assert image["axes"][::3] == [
        {"name": "c", "type": "channel"},
        {"name": "x", "type": "space", "unit": "micrometer"},
    ]
    assert image["datasets"] == [{"path": "0", "coordinateTransformations": [{"type": "scale", "scale": [1, 1, 1, 3]}]}]
    with h5py.File(tmp_path / "a.h5") as file:
        np.testing.assert_array_equal(file["data"], VOLUME)


@pytest.mark.parametrize(
    ("shape", "axes", "chunks"),
    [
        ((5000, 5000), None, (512, 512)),
        ((3, 500, 500, 500), None, (1, 64, 64, 64)),
        ((4, 5000, 5000), None, (4, 256, 256)),
        ((5000, 5000, 3), "YXS", (512, 512, 3)),
        ((0, 10), None, (1, 10)),
    ],
)
def test_default_chunks(tmp_path, shape, axes, chunks):
    assert create_source(tmp_path / "a.zarr", shape, bool, axes=axes).chunks == chunks


@pytest.mark.parametrize("name", NAMES)
def test_data_is_replaced_only_on_request(tmp_path, name):
    create_source(tmp_path / name, (4, 4), "uint8")[...] = 1
    with pytest.raises(FileExistsError, match="overwrite=True"):
        create_source(tmp_path / name, (4, 4), "uint8")
    with pytest.raises(ValueError, match="chunks"):
        create_source(tmp_path / name, (4, 4), "uint8", (0, 4), overwrite=True)
    assert open_source(tmp_path / name)[...].all()

    assert not create_source(tmp_path / name, (4, 4), "uint8", overwrite=True)[...].any()


def test_a_folder_of_other_files_is_never_replaced(tmp_path):
    (tmp_path / "thesis.txt").write_text("years of work")

    with pytest.raises(FileExistsError, match="not replaced"):
        create_source(tmp_path, (4, 4), "uint8", overwrite=True)
    assert (tmp_path / "thesis.txt").exists()


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("a.tif", {}, "write_tiff"),
        ("a.n5", {"dtype": bool}, "N5 has no bool"),
        ("a.h5", {"chunks": (1, 2, 2), "shards": (1, 4, 4)}, "Only zarr has shards"),
        ("a.zarr", {"chunks": (1, 3, 3), "shards": (1, 4, 4)}, "multiple of chunks"),
        ("a.zarr", {"chunks": (2048,) * 3}, "under 2 GiB"),
        ("a.zarr", {"dtype": object}, "numeric dtype"),
        ("a.zarr", {"axes": "YX"}, "each axis"),
        ("a.zarr", {"pixel_size": {"X": 0}}, "positive sizes"),
        ("a.zarr", {"axes": "CYX", "channel_names": ["one"]}, "each channel"),
        ("a.ome.zarr", {"axes": "YXS"}, "order 'TCZYX'"),
    ],
)
def test_a_bad_layout_creates_nothing(tmp_path, name, options, message):
    with pytest.raises(ValueError, match=message):
        create_source(tmp_path / name, (2, 8, 8), **{"dtype": "uint8", **options})
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "options",
    [
        {"shards": (2, 4, 16, 16)},
        {"serializer": zarr.codecs.BytesCodec(endian="big")},
        {"zarr_format": 2, "dtype": ">u2", "order": "F"},
        {"zarr_format": 2, "filters": [numcodecs.Delta("uint16")], "compressors": numcodecs.LZMA()},
    ],
)
def test_any_local_zarr_array_is_read_and_written(tmp_path, options):
    array = zarr.create_array(
        tmp_path, name="raw", shape=VOLUME.shape, chunks=(1, 2, 8, 8), **{"dtype": "u2", **options}
    )
    array[...] = VOLUME
    source = as_source(array)

    np.testing.assert_array_equal(source[:, 1:, 3:], VOLUME[:, 1:, 3:], strict=True)
    source[0] = 3
    assert (array[0] == 3).all()
    assert (source.chunks, source.shards) == (array.chunks, array.shards)
    assert source.shares_storage(open_source(tmp_path, "raw"))
    assert source.shares_storage(as_source(dask.array.from_zarr(array) + 1))
    assert not as_source(zarr.open_array(tmp_path / "raw", mode="r")).writable


def test_zarr_arrays_in_memory_are_told_apart():
    first, second = (zarr.create_array({}, data=VOLUME, dimension_names=list("czyx")) for _ in range(2))

    np.testing.assert_array_equal(as_source(first), VOLUME)
    assert as_source(first).axes == "CZYX"
    assert as_source(first).shares_storage(as_source(first))
    assert not as_source(first).shares_storage(as_source(second))
    with pytest.raises(ValueError, match="this process only"):
        as_source(first).to_spec()


def test_a_cached_source_sees_later_writes(tmp_path):
    source = create_source(tmp_path / "a.zarr", (8, 8), "uint8")
    cached = source.cached(2**20)

    for value in (1, 2):
        source[...] = value
        assert cached[...].sum() == 64 * value


@pytest.mark.parametrize("kept_bytes", [0, 20])
@pytest.mark.parametrize(("name", "chunk"), [("a.zarr", "c/0/0/0/0"), ("a.n5", "0/0/0/0")])
def test_a_damaged_chunk_is_named(tmp_path, name, chunk, kept_bytes):
    source = create_source(tmp_path / name, VOLUME.shape, "uint16")
    source[...] = VOLUME
    file = tmp_path / name / chunk
    file.write_bytes(file.read_bytes()[:kept_bytes])

    with pytest.raises(OSError, match=f"Cannot read .*{name}.*{chunk}") as raised:
        source[...]
    assert len(str(raised.value)) < 600


def test_a_flipped_bit_in_a_created_zarr_is_noticed(tmp_path):
    source = create_source(tmp_path / "a.zarr", VOLUME.shape, "uint16")
    source[...] = VOLUME
    content = bytearray((tmp_path / "a.zarr/c/0/0/0/0").read_bytes())
    content[1000] ^= 1
    (tmp_path / "a.zarr/c/0/0/0/0").write_bytes(content)

    with pytest.raises(OSError, match=r"Cannot read .*a\.zarr"):
        source[...]


def test_damaged_metadata_is_named(tmp_path):
    create_source(tmp_path / "a.zarr", (4, 4), "uint8")
    (tmp_path / "a.zarr/zarr.json").write_text('{"shape": [4')

    with pytest.raises(OSError, match=r"Cannot read .*a\.zarr/zarr\.json"):
        open_source(tmp_path / "a.zarr")


def test_a_newer_description_is_refused(tmp_path):
    create_source(tmp_path / "a.zarr", (4, 4), "uint8", axes="YX")
    node = json.loads((tmp_path / "a.zarr/zarr.json").read_text())
    node["attributes"]["bioimageflow_nb"]["version"] += 1
    (tmp_path / "a.zarr/zarr.json").write_text(json.dumps(node))

    with pytest.raises(OSError, match="newer bioimageflow-nb"):
        open_source(tmp_path / "a.zarr")


@pytest.mark.parametrize("name", ["a.zarr", "a.h5"])
def test_a_container_lists_its_arrays(tmp_path, name):
    path = tmp_path / name
    arrays = {"raw": VOLUME, "truth/cells": VOLUME[0]}
    if name == "a.h5":
        with h5py.File(path, "w") as file:
            file.update(arrays)
    else:
        for key, data in arrays.items():
            zarr.create_array(path, name=key, data=data)

    with pytest.raises(ValueError, match=r"holds 2 arrays. Pick one of 'raw', 'truth/cells'"):
        open_source(path)
    with pytest.raises(ValueError, match=r"has no array 'nuclei'. Pick one of 'raw'"):
        open_source(path, "nuclei")
    assert open_source(path, "/truth/cells").shape == VOLUME[0].shape
    assert not open_source(path, "raw").shares_storage(open_source(path, "truth/cells"))


def test_an_open_big_endian_hdf5_dataset(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        source = as_source(file.create_dataset("raw", data=VOLUME.astype(">u2")))
        source[0] = 0
        spec = source.to_spec()
        assert source.shares_storage(open_source(tmp_path / "a.h5"))

    np.testing.assert_array_equal(
        from_spec(spec)[...], VOLUME * np.array([0, 1], "u2")[:, None, None, None], strict=True
    )


@needs_symlinks
def test_a_link_shares_the_storage_of_its_target(tmp_path):
    source = create_source(tmp_path / "a.zarr", (4, 4), "uint8")
    (tmp_path / "link.zarr").symlink_to(tmp_path / "a.zarr")

    assert open_source(tmp_path / "link.zarr").shares_storage(source)


def test_paths_that_are_no_image(tmp_path):
    (tmp_path / "notes.docx").touch()

    with pytest.raises(FileNotFoundError, match=r"gone\.tif"):
        open_source(tmp_path / "gone.tif")
    with pytest.raises(ValueError, match="Convert it to OME-Zarr"):
        open_source(tmp_path / "notes.docx")
    with pytest.raises(ValueError, match="no zarr or N5"):
        open_source(tmp_path)
    with pytest.raises(ValueError, match="use create_source"):
        open_source(tmp_path, mode="w")


@pytest.fixture
def server(tmp_path):
    """The URL of `tmp_path`, and the paths that have been asked for."""
    requested = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *args):
            requested.append(self.path)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=tmp_path)) as httpd:
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{httpd.server_port}", requested
        httpd.shutdown()


def test_a_url_fetches_only_the_chunks_that_are_read(tmp_path, server):
    url, requested = server
    create_source(tmp_path / "a.ome.zarr", VOLUME.shape, "uint16", (1, 4, 8, 8), pixel_size={"X": 0.5})[...] = VOLUME

    source = from_spec(open_source(f"{url}/a.ome.zarr/").to_spec())

    assert (source.axes, source.pixel_size) == ("CZYX", {"X": 0.5})
    np.testing.assert_array_equal(source[1, :4, 8:12, :8], VOLUME[1, :4, 8:12, :8])
    assert [path for path in requested if "/c/" in path] == ["/a.ome.zarr/0/c/1/0/1/0"]
    with pytest.raises(FileNotFoundError, match="no zarr array"):
        open_source(f"{url}/b.zarr")


def test_a_remote_zarr_array_that_is_already_open(tmp_path, server):
    url, _ = server
    zarr.create_array(tmp_path / "a.zarr", data=VOLUME, zarr_format=2)
    source = as_source(zarr.open_array(f"{url}/a.zarr", mode="r"))

    np.testing.assert_array_equal(from_spec(pickle.loads(pickle.dumps(source.to_spec()))), VOLUME)
    assert source.shares_storage(open_source(f"{url}/a.zarr"))


def test_what_is_written_to_the_home_folder_is_read_from_there(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path / "home"))

    create_source("~/a.zarr", (2, 2), "uint8")[...] = 7
    write_tiff("~/a.tif", open_source("~/a.zarr"))

    assert open_source(tmp_path / "home/a.tif")[...].sum() == 28
    assert [path.name for path in tmp_path.iterdir()] == ["home"]


@pytest.mark.parametrize("job", [None, "17"])
def test_chunks_are_synced_only_within_a_cluster_job(tmp_path, monkeypatch, job):
    monkeypatch.setenv("SLURM_JOB_ID", job) if job else monkeypatch.delenv("SLURM_JOB_ID", raising=False)

    store = create_source(tmp_path / "image.zarr", (4, 4), "uint8")._store

    assert store.spec(unbind_context=True).to_json()["kvstore"]["file_io_sync"] == bool(job)
