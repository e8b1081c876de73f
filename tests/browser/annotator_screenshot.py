"""Makes the manual's picture of the Annotator. It runs only when named: pytest tests/browser/annotator_screenshot.py"""

import io
from pathlib import Path

from PIL import Image
from playwright.sync_api import expect

SCENE = """
import numpy as np
from bioimageflow_nb import samples
from bioimageflow_nb.sources import write_tiff
from bioimageflow_nb.widgets import Annotator

scenes = [samples.nuclei((220, 330), 24, radius=13, gap=-2, seed=seed) for seed in range(3)]
for number, scene in enumerate(scenes):
    write_tiff(f"nuclei_{number}.tif", scene.image, axes="YX", pixel_size={"Y": 0.65, "X": 0.65})
view = Annotator([f"nuclei_{n}.tif" for n in range(3)], folder="annotations", classes=["background", "nucleus"])
for label in (1, 2, 3, 4, 5):
    centre = np.argwhere(scenes[0].truth == label).mean(axis=0)
    view.draw("brush", centre + [(-5, -6), (2, -3), (-1, 3), (5, 6)], "nucleus")
    ring = [centre + 19 * np.array([np.sin(angle), np.cos(angle)]) for angle in np.linspace(0, 6, 40) + label]
    is_free = [scenes[0].truth[int(y) - 3 : int(y) + 4, int(x) - 3 : int(x) + 4].max(initial=0) == 0 for y, x in ring]
    for start in [at for at in range(26) if all(is_free[at : at + 14])][:1]:
        view.draw("brush", ring[start : start + 14], "background")
view.current_class = "nucleus"
view
"""


def test_take_the_screenshot(notebook):
    notebook.page.add_style_tag(content="body { --jp-ui-font-family: Helvetica, Arial, sans-serif }")
    view = notebook.run(SCENE).locator(".bifa-annotator")
    expect(view.locator(".bifa-note")).to_have_text("Learnt from 1 image.")
    notebook.page.wait_for_timeout(2000)
    picture = Image.open(io.BytesIO(view.screenshot()))
    picture.save(Path(__file__).parents[2] / "docs" / "images" / "annotator.webp", quality=75)
