from collections import Counter

import numpy as np
import pandas as pd

from bioimageflow_nb import Workflow
from bioimageflow_nb.sources import create_source
from bioimageflow_nb.sources.formats.ome_zarr import write_group
from bioimageflow_nb.tools import Files, GaussianSmooth, LabelObjects, MeasureObjects, Threshold

SECRET = "SESAME"  # A part of each login, token and key of the servers.
FIELDS = ["A/1/0", "A/1/1", "B/2/0"]


def spots(count):
    image = np.random.default_rng(count).integers(1, 20, (48, 48), dtype="uint16")
    for number in range(count):
        image[20:26, 2 + 11 * number : 8 + 11 * number] = 1000
    return image


def write_field(path, count):
    field = create_source(path.with_name("new.ome.zarr"), (48, 48), "uint16", (24, 24), pixel_size={"Y": 2, "X": 2})
    field[...] = spots(count)
    path.with_name("new.ome.zarr").rename(path)
    return path


def write_plate(path):
    """Its fields have 1, 2 and 3 spots."""
    for count, name in enumerate(FIELDS, 1):
        write_field(path / name, count)
    write_group(path, {"ome": {"version": "0.5", "plate": {"wells": [{"path": "A/1"}, {"path": "B/2"}]}}})
    for well, names in {"A/1": "01", "B/2": "0"}.items():
        write_group(path / well, {"ome": {"version": "0.5", "well": {"images": [{"path": name} for name in names]}}})
    return path


def main_job(store, path, **options):
    with Workflow(storage_path=store, **options) as wf:
        raw = Files()(path=path, name="raw")
        smooth = GaussianSmooth()(image=raw["path"], sigma=1.0, name="smooth")
        mask = Threshold()(image=smooth["image"], method="otsu", name="mask")
        nuclei = LabelObjects()(mask=mask["mask"], name="nuclei")
        MeasureObjects()(labels=nuclei["labels"], image=raw["path"], name="cells")
    return wf


def run(wf, name="cells"):
    """The table without its paths, and how many rows of each step were computed."""
    ran = Counter()
    wf.on_progress = lambda event: ran.update([event.node_name] * (event.status == "row_complete"))
    return wf.compute(name).select_dtypes("number"), dict(ran)


def files_with(text, folder):
    """Parquet is compressed, so tables are looked into as well."""
    files = [path for path in folder.rglob("*") if path.is_file()]
    tables = [path for path in files if path.suffix == ".parquet" and text in pd.read_parquet(path).to_csv()]
    return [path for path in files if text.encode() in path.read_bytes()] + tables
