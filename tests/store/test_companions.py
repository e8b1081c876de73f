import shutil

import pytest
import tifffile

from bioimageflow_nb import Image, Workflow, tool


@tool
def total(image: Image) -> int:
    return image.sum()


@pytest.mark.parametrize("kind", ["master", "companion"])
def test_a_change_in_another_file_of_an_ome_tiff_is_noticed(shared_data, tmp_path, kind):
    folder = shutil.copytree(shared_data / "ome_tiff" / kind, tmp_path / "stack", copy_function=shutil.copyfile)
    with Workflow(tmp_path / "results") as wf:
        node = total(image=folder / "multifile-Z2.ome.tiff")
    before = wf.compute(node)["total"].item()
    assert wf.plan()[node.name].cached

    with tifffile.TiffFile(other := folder / "multifile-Z4.ome.tiff", is_ome=False) as tiff:
        offset, first = tiff.pages.first.dataoffsets[0], tiff.pages.first.asarray()[0, 0]
    with other.open("r+b") as file:
        file.seek(offset)
        file.write(bytes([77]))

    assert wf.compute(node)["total"].item() == before - int(first) + 77 != before
