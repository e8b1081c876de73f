"""Tracks over a movie, in a real JupyterLab."""

from playwright.sync_api import expect

from tests.browser.test_images import wait_for_centre


def test_tracks_follow_the_sliders(notebook):
    shown = notebook.run("""
import numpy as np, pandas as pd
from bioimageflow_nb import view

tracks = pd.DataFrame({"time": [0, 1, 2], "track": 1, "centroid_y": 54.5, "centroid_x": [10, 80, 100]})
view(np.zeros((3, 110, 110), "uint8"), tracks=tracks, axes="TYX")
""")
    canvas = shown.locator("canvas")
    wait_for_centre(canvas, "red == 0")
    expect(shown.get_by_role("checkbox", name="labels")).to_be_hidden()

    shown.get_by_role("slider", name="Time").fill("2")
    wait_for_centre(canvas, "red > 100")
    shown.get_by_role("slider", name="Length of the tracks").fill("1")
    wait_for_centre(canvas, "red == 0")
    shown.get_by_role("slider", name="Length of the tracks").fill("5")
    wait_for_centre(canvas, "red > 100")
    shown.get_by_role("checkbox", name="tracks").uncheck()
    wait_for_centre(canvas, "red == 0")
