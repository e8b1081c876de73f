"""Time `import pandas`, or importing us and building the main job's graph: python importing.py CONTENDER"""

import json
import sys

from meters import timed


def import_pandas():
    import pandas  # noqa: F401


def build_main_job(images="images", storage_path="results"):
    from bioimageflow_nb import Workflow
    from bioimageflow_nb.tools import Files, GaussianSmooth, LabelObjects, MeasureObjects, Threshold

    with Workflow(storage_path):
        raw = Files()(path=images, pattern="*.tif")
        smooth = GaussianSmooth()(image=raw["path"], sigma=2.0)
        mask = Threshold()(image=smooth["image"], method="otsu")
        nuclei = LabelObjects()(mask=mask["mask"])
        return MeasureObjects()(labels=nuclei["labels"], image=raw["path"])


if __name__ == "__main__":
    print(json.dumps(timed(import_pandas if sys.argv[1] == "pandas" else build_main_job)[1]))
