"""Makes the pictures of the viewer and the tuner. It runs only when named: pytest tests/browser/image_screenshots.py"""

import io
from pathlib import Path

from PIL import Image
from playwright.sync_api import expect

from tests.browser.test_images import STUDY

IMAGES = Path(__file__).parents[2] / "docs" / "images"
VOLUME = """
import numpy as np
from scipy import ndimage
from bioimageflow_nb import create_source, view

dna = samples.nuclei((30, 260, 520), count=60)
rims = ndimage.morphological_gradient(ndimage.gaussian_filter(dna.image, 1), (1, 3, 3))
described = {"channel_names": ["DAPI", "Lamin"], "channel_colors": ["00A0FF", "FF3CD2"]}
described["pixel_size"] = {"Y": 0.65, "X": 0.65}
stack = create_source("stack.ome.zarr", (2, 30, 260, 520), "uint16", axes="CZYX", **described)
stack[...] = np.stack([dna.image, rims])
viewer = view("stack.ome.zarr")
viewer.channels = [each | {"limits": ends} for each, ends in zip(viewer.channels, ([260, 1400], [100, 500]))]
viewer
"""


def save(view, name):
    view.page.wait_for_timeout(2000)
    Image.open(io.BytesIO(view.screenshot())).save(IMAGES / name, quality=80)


def test_take_the_screenshots(notebook):
    notebook.page.add_style_tag(content="body { --jp-ui-font-family: Helvetica, Arial, sans-serif }")
    notebook.run(STUDY)
    viewer = notebook.run(VOLUME).locator(".bifv-image-view")
    expect(viewer.locator(".bifv-scale")).to_contain_text("µm")
    viewer.locator("canvas").hover()
    expect(viewer.locator(".bifv-readout")).to_contain_text("DAPI")
    save(viewer, "viewer.webp")

    tuner = notebook.run("tuner = Tuner(mask)\ntuner.set(value=900)\ntuner").locator(".bifv-tuner")
    expect(tuner.locator(".bifv-scale:visible")).to_have_text(["20 µm"] * 2)
    save(tuner, "tuner.webp")
