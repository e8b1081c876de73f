"""Small files that claim to be vast. Each is refused, by name, in a process that has little memory to spare."""

import json
import re
import struct
import subprocess
import sys
import zipfile
import zlib

import h5py
import numpy as np
import openpyxl
import pytest
import tifffile
import zarr
from PIL import Image

from bioimageflow_nb.sources import create_source, open_source

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a limit on address space")

CHILD = """
import json, resource, sys
from pathlib import Path
import h5py, imagecodecs, openpyxl, pandas, psutil, tifffile, zarr
from bioimageflow_nb.sources import open_source
from bioimageflow_nb.tools.tables.sheets.reading import read_sheet

def read(path):
    if path.suffix in (".xlsx", ".csv"):
        return [line.cells for line in read_sheet(path).lines]
    source = open_source(path)
    return source[(0,) * source.ndim].item()

open_source(sys.argv[2])[...]  # Starts tensorstore's threads, whose stacks count as address space.
cap = psutil.Process().memory_info().vms + 2**29
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
outcomes = {}
for path in Path(sys.argv[1]).iterdir():
    try:
        outcomes[path.name] = json.dumps(read(path))
    except Exception as error:
        outcomes[path.name] = f"{type(error).__name__}: {error}"
print(json.dumps(outcomes))
"""
PLANE = np.ones((16, 16), "uint8")


def zeros_deflated(mebibytes):
    """A zlib stream without its end, of which each repeated piece inflates to 1 MiB."""
    packer = zlib.compressobj()
    first, further = (packer.compress(bytes(2**20)) + packer.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    return first + further * (mebibytes - 1)


def tiff(tags=None, **options):
    def write(path):
        tifffile.imwrite(path, PLANE, metadata=None, **options)
        with tifffile.TiffFile(path, mode="r+") as file:
            for name, value in (tags or {}).items():
                file.pages.first.tags[name].overwrite(value, dtype=4)

    return write


def ome(sizes, data="<TiffData/>", prologue=""):
    sizes = " ".join(
        f'Size{axis}="{size}"' for axis, size in ({"X": 16, "Y": 16, "Z": 1, "C": 1, "T": 1} | sizes).items()
    )
    pixels = f'<Pixels DimensionOrder="XYZCT" Type="uint8" {sizes}>{data}</Pixels>'
    return tiff(description=f'<?xml version="1.0"?>{prologue}<OME><Image>{pixels}</Image></OME>')


def looping_pages(path):
    tifffile.imwrite(path, np.ones((120, 2, 2), "uint8"), metadata=None)
    with tifffile.TiffFile(path) as file:
        first, last_link = file.pages.first.offset, file.pages.next_page_offset
    with path.open("r+b") as stream:
        stream.seek(last_link)
        stream.write(struct.pack("<I", first))


def inflating_strip(path):
    tifffile.imwrite(path, iter([zeros_deflated(1024)]), shape=(16, 16), dtype="uint8", compression="zlib")


def picture(offset, layout, side):
    def write(path):
        Image.fromarray(PLANE).save(path)
        data = bytearray(path.read_bytes())
        struct.pack_into(layout, data, offset(data), side, side)
        path.write_bytes(data)

    return write


def zarr_2(shape, chunks, chunk=None):
    def write(path):
        path.mkdir()
        fields = {"zarr_format": 2, "dtype": "|u1", "order": "C", "fill_value": 0, "filters": None}
        fields |= {"shape": shape, "chunks": chunks, "compressor": {"id": "zlib", "level": 1}}
        (path / ".zarray").write_text(json.dumps(fields))
        if chunk:
            (path / "0.0").write_bytes(zeros_deflated(chunk))

    return write


def own_level(path):
    path.mkdir()
    attributes = {"multiscales": [{"axes": ["y", "x"], "datasets": [{"path": "."}]}]}
    (path / "zarr.json").write_text(json.dumps({"zarr_format": 3, "node_type": "group", "attributes": attributes}))


def hdf5(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("a", (2**30, 2**30), "uint8", chunks=(16, 16))


def workbook(old, new):
    def write(path):
        book = openpyxl.Workbook()
        book.active.append(["a", "b"])
        book.active.append([1, 2])
        book.save(path)
        with zipfile.ZipFile(path) as archive:
            parts = {name: archive.read(name) for name in archive.namelist()}
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in parts.items():
                archive.writestr(name, content.replace(old.encode(), new().encode()) if "/sheet1" in name else content)

    return write


def after_rows(text):
    return workbook("</sheetData>", lambda: text)


def sparse_file(path):
    with path.open("wb") as stream:
        stream.truncate(2**30)


LAUGHS = "".join(f'<!ENTITY e{level + 1} "{f"&e{level};" * 10}">' for level in range(10))
TABLE = r'^\[\["a", "b"\], \["1", "2"\]\]$'
PIECE, PLANES, VOXELS = "in one compressed piece, and the limit is 4 GiB", "planes, and the limit", "limit is .* voxels"
CASES = {
    "wide.tif": (tiff({"ImageWidth": 2**31, "ImageLength": 2**20, "RowsPerStrip": 2**20}), "Cannot read"),
    "strip.tif": (tiff({"ImageWidth": 2**31}, compression="zlib"), PIECE),
    "tile.tif": (tiff({"TileWidth": 2**20, "TileLength": 2**20}, compression="zlib", tile=(16, 16)), PIECE),
    "tiles.tif": (tiff({"ImageWidth": 2**31, "ImageLength": 2**31}, tile=(16, 16)), "too few strips or tiles"),
    "loop.tif": (looping_pages, "pages form a loop"),
    "inflating.tif": (inflating_strip, "Cannot read"),
    "imagej.tif": (tiff(description="ImageJ=1.5\nframes=99999\nslices=99999\n", compression="zlib"), PLANES),
    "shaped.tif": (tiff(description='{"shape": [9999999999, 16, 16]}', compression="zlib"), "^1$"),
    "depth.ome.tif": (ome({"Z": 10**10}), PLANES),
    "width.ome.tif": (ome({"X": 10**12}), PLANES),
    "count.ome.tif": (ome({}, '<TiffData PlaneCount="9999999999"/>'), PLANES),
    "laughs.ome.tif": (ome({}, "&e10;", f'<!DOCTYPE OME [<!ENTITY e0 "ha">{LAUGHS}]>'), "^1$"),
    "vast.png": (picture(lambda data: 16, ">II", 10**6), PIECE),
    "vast.bmp": (picture(lambda data: 18, "<II", 10**6), "limit of .* pixels"),
    "vast.jpg": (picture(lambda data: data.index(b"\xff\xc0") + 5, ">HH", 65_000), "limit of .* pixels"),
    "shape.zarr": (zarr_2([2**30] * 2, [16, 16]), VOXELS),
    "chunk.zarr": (zarr_2([16, 16], [2**20] * 2), PIECE),
    "inflating.zarr": (zarr_2([16, 16], [16, 16], chunk=1024), "Cannot read"),
    "level.zarr": (own_level, "is no array"),
    "shape.h5": (hdf5, VOXELS),
    "far format.xlsx": (after_rows('<row r="1048576"><c r="XFD1048576" s="0"/></row></sheetData>'), TABLE),
    "far link.xlsx": (after_rows('</sheetData><hyperlinks><hyperlink ref="A1:XFD999999"/></hyperlinks>'), TABLE),
    "far merge.xlsx": (after_rows('</sheetData><mergeCells><mergeCell ref="B2:XFD999999"/></mergeCells>'), TABLE),
    "far row.xlsx": (after_rows('<row r="99999999999"><c><v>1</v></c></row></sheetData>'), "rows beyond"),
    "inflating.xlsx": (workbook("</row>", lambda: "<c/>" * 2**21 + "</row>"), "200 times its size"),
    "ragged.csv": (lambda path: path.write_text("a," * 10_000 + "\n" + "1,2\n" * 10_000), "20,000,000 cells"),
    "long.csv": (sparse_file, "limit for a table is 512 MiB"),
}


def test_each_is_refused_or_read_within_a_memory_cap(tmp_path):
    (folder := tmp_path / "files").mkdir()
    for name, (write, _) in CASES.items():
        write(folder / name)
    create_source(tmp_path / "a.zarr", (64, 64), "uint8", (8, 8))[...] = 1

    child = subprocess.run([sys.executable, "-c", CHILD, folder, tmp_path / "a.zarr"], capture_output=True, text=True)

    assert child.returncode == 0, child.stderr
    outcomes = json.loads(child.stdout)
    assert {name: outcomes[name] for name, (_, wanted) in CASES.items() if not re.search(wanted, outcomes[name])} == {}
    assert all(name in outcomes[name] for name, (_, wanted) in CASES.items() if not wanted.startswith("^"))


def test_a_shard_of_too_many_chunks_is_refused(tmp_path):
    zarr.create_array(tmp_path / "a.zarr", shape=(2**13, 2**13), dtype="uint8", chunks=(1, 1), shards=(2**13, 2**13))

    with pytest.raises(OSError, match="67,108,864 chunks in one shard"):
        open_source(tmp_path / "a.zarr")


def test_a_petavoxel_volume_is_within_the_limits(tmp_path):
    volume = create_source(tmp_path / "a.zarr", (5000, 700_000, 1_000_000), "uint8")
    volume[-1, -1, -1] = 7

    assert open_source(tmp_path / "a.zarr")[-1, -1, -2:].tolist() == [0, 7]
