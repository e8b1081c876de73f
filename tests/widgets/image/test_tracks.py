import numpy as np
import pandas as pd
import pytest
from imagecodecs import png_decode

from bioimageflow_nb import view
from bioimageflow_nb.sources import as_source

# A mother goes right, and then one daughter up and one down.
OBJECTS = [(0, 1, 0, 50, 10), (1, 1, 0, 50, 50), (2, 2, 1, 20, 50), (2, 3, 1, 80, 50)]
ON_MOTHER, ON_DAUGHTER = (50, 30), (70, 50)


def table(movie="a.tif", scale=1):
    tracks = pd.DataFrame(OBJECTS, columns=["time", "track", "parent_track", "centroid_y", "centroid_x"])
    tracks[["centroid_y", "centroid_x"]] *= scale
    return tracks.set_axis([f"{movie}::{row}" for row in range(4)]).assign(unit="px" if scale == 1 else "µm")


def dark(pixel_size=None):
    movie = as_source(np.zeros((3, 110, 110), "uint8"))
    movie.axes, movie.pixel_size = "TYX", pixel_size
    return movie


def colour_at(viewer, place):
    """The movie is 440 pixels high on the screen, so each of its own takes 4."""
    return np.atleast_1d(png_decode(viewer.picture["png"])[4 * place[0] + 2, 4 * place[1] + 2]).tolist()


def drawn(viewer):
    return [any(colour_at(viewer, place)) for place in (ON_MOTHER, ON_DAUGHTER)]


@pytest.mark.parametrize("scale", [1, 2])
def test_tracks_are_drawn_up_to_the_frame_and_as_far_back_as_the_tail(scale):
    viewer = view(dark({"Y": 2, "X": 2}), tracks=table(scale=scale))

    assert drawn(viewer) == [False, False]
    viewer.position = {"T": 1}
    assert drawn(viewer) == [True, False]
    viewer.position = {"T": 2}
    assert drawn(viewer) == [True, True]
    viewer.tail = 1
    assert drawn(viewer) == [False, True]
    viewer.show_tracks = False
    assert drawn(viewer) == [False, False]


def test_a_track_has_the_colour_of_that_label():
    labels = np.zeros((110, 110), "uint8")
    labels[:9, :9] = 3
    viewer = view(dark(), labels, tracks=table())

    viewer.position, viewer.opacity = {"T": 2}, 1

    assert colour_at(viewer, ON_DAUGHTER) == pytest.approx(colour_at(viewer, (4, 4)), abs=1)


def test_each_row_shows_its_own_tracks():
    viewer = view(pd.Series({"a.tif": dark(), "b.tif": dark()}), tracks=table("b.tif"))
    viewer.position = {"T": 2}

    assert drawn(viewer) == [False, False]
    viewer.row = 1
    assert drawn(viewer) == [True, True]


def test_tracks_that_do_not_fit_are_explained():
    with pytest.raises(ValueError, match="tracks has no column 'track'"):
        view(dark(), tracks=table().drop(columns="track"))
    with pytest.raises(ValueError, match="holds 2 movies, and there is one image"):
        view(dark(), tracks=pd.concat([table(), table("b.tif")]))
    with pytest.raises(ValueError, match="No track is of these rows"):
        view(pd.Series({"c.tif": dark()}), tracks=table())
    assert "has no pixel size" in view(dark(), tracks=table(scale=2)).picture["problem"]
