"""Volumes, from the containers that they come in to what another program reads."""

import h5py
import numpy as np
import pytest
import tifffile
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from ome_zarr_models.v05.image import ImageAttrs
from ome_zarr_models.v05.image_label import ImageLabel
from scipy import ndimage

from bioimageflow_nb import Workflow
from bioimageflow_nb import tools as t


def embryo_study(folder, results):
    with Workflow(storage_path=results) as workflow:
        raw = t.Files()(path=folder, pattern="*.zarr")
        smooth = t.GaussianSmooth()(image=raw["path"], sigma=(0.5, 1, 1))
        mask = t.Threshold()(image=smooth["image"])
        nuclei = t.SplitTouching()(mask=mask["mask"], min_distance=7)
        kept = t.FilterObjects()(labels=nuclei["labels"], min_size=100)
        saved = t.SaveOmeZarr()(image=raw["path"], labels=kept["labels"], labels_name="nuclei", levels=2)
    return workflow.compute(saved)["path"].item()


def ovule_study(file, results):
    with Workflow(storage_path=results) as workflow:
        ovule = t.Files()(path=file)
        walls = t.ReadImage()(image=ovule["path"], dataset="raw")
        cells = t.ReadImage()(image=ovule["path"], dataset="label")
        table = t.MeasureObjects()(labels=cells["image"], image=walls["image"])
    return workflow.compute(table)


@pytest.mark.parametrize("small_voxels", [2**25, 2**16], ids=["small", "large"])
def test_the_embryos_nuclei_are_read_back_by_other_libraries(shared_data, tmp_path, monkeypatch, small_voxels):
    monkeypatch.setattr("bioimageflow_nb.authoring.writing.SMALL_VOXELS", small_voxels)

    group = zarr.open_group(embryo_study(shared_data / "omezarr_v05_sharded", tmp_path), mode="r")

    # Image.from_zarr of ome-zarr-models 1.6 fails on labels that leave out their optional colours.
    assert len(ImageAttrs.model_validate(group.attrs["ome"]).multiscales[0].datasets) == 2
    assert group["labels"].attrs["ome"]["labels"] == ["nuclei"]
    assert ImageLabel.from_zarr(group["labels/nuclei"]).ome_attributes.image_label.source.image == "../../"
    assert_array_equal(group["0"], tifffile.imread(shared_data / "qcanet_embryo/images/16_cell_stage.tif"))
    labels = group["labels/nuclei/0"][:]
    centres, count = ndimage.label(tifffile.imread(shared_data / "qcanet_embryo/centres/16_cell_stage.tif"))
    at_centres = ndimage.median(labels, centres, range(1, count + 1))
    assert count == 16
    assert sorted(at_centres) == np.unique(labels[labels > 0]).tolist()


def test_the_ovules_cells_are_measured_in_cubic_micrometres(shared_data, tmp_path):
    file = shared_data / "plantseg_ovule/sample_ovule.h5"

    table = ovule_study(file, tmp_path)

    with h5py.File(file) as datasets:
        labels, raw = datasets["label"][:], datasets["raw"][:]
    ids, voxels = np.unique(labels[labels > 0], return_counts=True)
    assert table["label"].tolist() == ids.tolist()
    assert set(table["unit"]) == {"µm"}
    assert_allclose(table["area"], voxels * 0.235 * 0.15 * 0.15)
    assert_allclose(table["mean_intensity"], ndimage.mean(raw, labels, ids))
