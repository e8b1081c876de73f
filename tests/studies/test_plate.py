"""A plate: names → wells → plate map → measurements per condition → a spreadsheet."""

import numpy as np
import pandas as pd
import pytest
import tifffile
from scipy import ndimage
from skimage import filters, measure

from bioimageflow_nb import Workflow
from bioimageflow_nb.tools import (
    Aggregate,
    ColumnRegex,
    Files,
    GaussianSmooth,
    JoinOnColumn,
    LabelObjects,
    MeasureObjects,
    PairChannels,
    ReadPlateMap,
    SaveTable,
    Threshold,
)


def study(folder, regex, channels, plate_map, results):
    with Workflow(storage_path=results) as wf:
        files = Files()(path=folder, pattern="*.tif*")
        named = ColumnRegex()(files, column_name="filename", regex=regex)
        paired = PairChannels()(named, channels=channels)
        sites = JoinOnColumn()(paired, ReadPlateMap()(path=plate_map), join_column="well", how="left")

        smooth = GaussianSmooth()(image=sites["dna"], sigma=2.0)
        mask = Threshold()(image=smooth["image"])
        nuclei = LabelObjects()(mask=mask["mask"], min_size=30)
        cells = MeasureObjects()(labels=nuclei["labels"], image=sites["marker"])

        summary = Aggregate()(cells, sites, by="broad_sample", columns=["area", "mean_intensity"])
        SaveTable()(summary, path=results / "conditions.xlsx")
    wf.compute()


def nuclei_by_scikit_image(dna, marker):
    smooth = ndimage.gaussian_filter(tifffile.imread(dna).astype(float), 2.0, mode="mirror", truncate=3)
    regions = measure.regionprops(measure.label(smooth > filters.threshold_otsu(smooth)), tifffile.imread(marker))
    return np.array([(region.area, region.intensity_mean) for region in regions if region.area >= 30])


@pytest.mark.parametrize(
    ("folder", "regex", "channels", "well"),
    [
        (
            "cellpainting_plate/images",
            r"(?P<well>r\d+c\d+)f(?P<field>\d+).*-(?P<channel>ch\d)",
            {"dna": "ch5", "marker": "ch4"},
            "A01",
        ),
        (
            "cellprofiler_human",
            r"(?P<well>[A-P]\d+)f(?P<field>\d+)(?P<channel>d\d)",
            {"dna": "d0", "marker": "d1"},
            "D03",
        ),
    ],
)
def test_plate(shared_data, tmp_path, folder, regex, channels, well):
    plate_map = shared_data / "cellpainting_plate/JUMP-Target-1_compound_platemap.tsv"

    study(shared_data / folder, regex, channels, plate_map, tmp_path)

    (row,) = pd.read_excel(tmp_path / "conditions.xlsx").to_dict("records")
    nuclei = nuclei_by_scikit_image(*(next((shared_data / folder).glob(f"*{each}*")) for each in channels.values()))
    assert row["broad_sample"] == pd.read_csv(plate_map, sep="\t", index_col=0).loc[well, "broad_sample"]
    assert row["image_count"] == 1
    assert row["count"] == pytest.approx(len(nuclei), abs=1)
    assert [row["area_mean"], row["mean_intensity_mean"]] == pytest.approx(nuclei.mean(axis=0), rel=0.01)
