import io
from types import SimpleNamespace

import numpy as np
import pytest
from ipywidgets.widgets.widget import _instances
from PIL import Image

from bioimageflow_nb import Workflow, samples
from bioimageflow_nb.tools import Files, GaussianSmooth, LabelObjects, MeasureObjects, Threshold


@pytest.fixture
def decode():
    return lambda png: np.asarray(Image.open(io.BytesIO(png)).convert("RGB"))


@pytest.fixture
def showing():
    """`showing(widget)` closes it after the test, which fails if any widget is then left."""
    before, shown = set(_instances), []
    yield lambda widget: shown.append(widget) or widget
    for widget in shown:
        widget.close()
    assert [type(_instances[key]).__name__ for key in set(_instances) - before] == []


@pytest.fixture
def study(tmp_path):
    """Three images, whose pixels are 0.65 µm wide. Nothing has run."""
    with Workflow(tmp_path / "results") as wf:
        raw = Files()(path=samples.write_nuclei(tmp_path, 3))
        smooth = GaussianSmooth()(image=raw["path"], sigma=2.0)
        mask = Threshold()(image=smooth["image"])
        nuclei = LabelObjects()(mask=mask["mask"])
        cells = MeasureObjects()(labels=nuclei["labels"], image=raw["path"])
    return SimpleNamespace(wf=wf, raw=raw, smooth=smooth, mask=mask, nuclei=nuclei, cells=cells, folder=tmp_path)
