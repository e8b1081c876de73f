import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bioimageflow_nb import view
from bioimageflow_nb.sources import Source, as_source
from bioimageflow_nb.widgets.image.pyramid import Grid, Pyramid
from bioimageflow_nb.widgets.image.scene import Camera, Scene
from bioimageflow_nb.widgets.image.thumbnails import object_png, thumbnail_png


class Endless(Source):
    """Holds `value` everywhere, and notes what is read."""

    def __init__(self, shape, chunks, value=1, coarser=()):
        super().__init__(shape, "uint8", chunks=chunks)
        self.value, self.coarser, self.reads = value, coarser, []

    @property
    def levels(self):
        return (self, *self.coarser)

    def _getitem(self, roi):
        self.reads.append(roi)
        return np.full([part.stop - part.start for part in roi], self.value, "uint8")

    def pixels_read(self):
        return sum(np.prod([part.stop - part.start for part in roi]) for roi in self.reads)


@given(st.data(), st.permutations("ZYX"), st.none() | st.tuples(*[st.integers(1, 9)] * 3))
def test_a_plane_holds_the_values_that_numpy_picks(data, axes, chunks):
    volume = np.arange(3 * 60 * 50).reshape(3, 60, 50)
    source = as_source(volume.transpose(["ZYX".index(axis) for axis in axes]))
    source.chunks = chunks
    rows, columns = (np.sort(data.draw(st.lists(st.integers(0, size - 1), min_size=1))) for size in (60, 50))

    plane = Pyramid(source, "".join(axes)).read({"Z": 2}, 0, Grid(rows, columns, 1))

    np.testing.assert_array_equal(plane, volume[2][np.ix_(rows, columns)])


def test_only_the_pixels_on_the_screen_are_read():
    source = Endless((100, 100_000, 100_000), (64, 64, 64))
    scene = Scene(source)

    scene.picture({"Z": 7}, Camera(5000, 9000, 2), (400, 600), scene.channels())

    assert source.reads == [np.s_[7:8, 4900:5100, 8850:9150]]


@pytest.mark.parametrize(("zoom", "level"), [(8, 0), (1, 0), (0.5, 1), (0.25, 2), (0.01, 2)])
def test_the_fitting_level_is_read(zoom, level):
    coarser = [Endless((4096 >> number,) * 2, (64, 64), number) for number in (1, 2)]
    scene = Scene(Endless((4096, 4096), (64, 64), 0, coarser))

    assert set(scene.plane(scene.image, 0, {}, Camera(2048, 2048, zoom), (100, 100)).flat) == {level}


@pytest.mark.parametrize("chunks", [None, (64, 64, 64), (1, 512, 512), (1, 1, 100_000), (1, 8, 8)])
def test_a_thumbnail_of_a_terabyte_reads_little(decode, chunks):
    source = Endless((100, 100_000, 100_000), chunks)

    assert decode(thumbnail_png(source)).shape == (96, 96, 3)
    assert source.pixels_read() <= 2**25


@pytest.mark.parametrize(
    ("shape", "chunks"),
    [((100_000, 100_000), (100_000, 100_000)), ((2000, 2000, 2000),) * 2, ((200_000, 4000, 4000), (200_000, 8, 8))],
)
def test_chunks_that_are_too_large_are_refused_unread(shape, chunks):
    source = Endless(shape, chunks)

    with pytest.raises(ValueError, match=r"pieces of \(\d.*SaveOmeZarr"):
        thumbnail_png(source)
    viewer = view(source)
    viewer.cursor = [0, 0]
    viewer.close()

    assert "too much to decode" in viewer.picture["problem"]
    assert source.reads == []


def test_a_thumbnail_shows_the_middle_plane_and_keeps_its_proportions(decode):
    volume = np.zeros((5, 100, 200))
    volume[2, :, 100:] = 7
    volume[2, :, :10] = np.nan

    picture = decode(thumbnail_png(volume, size=50))

    assert picture.shape == (25, 50, 3)
    assert (picture[:, :25] == 0).all()
    assert (picture[:, 25:] == 255).all()


def test_rgb_keeps_its_colours(decode):
    image = np.random.default_rng(0).integers(0, 256, (32, 32, 3), "uint8")

    np.testing.assert_array_equal(decode(thumbnail_png(image, size=32)), image)


@pytest.mark.parametrize("ids", [(1000, 3), (2**63, 2**63 - 1), (2**64 - 1, 1)])
@pytest.mark.parametrize("size", [32, 16])
def test_f15_labels_are_never_mixed(decode, ids, size):
    labels = np.full((64, 64), ids[1], "uint64")
    labels[:, :31] = ids[0]
    scene = Scene(None, labels)

    plane = scene.plane(scene.labels, 0, {}, scene.fit((size, size)), (size, size))
    picture = decode(scene.picture({}, scene.fit((size, size)), (size, size), [], opacity=1).png)

    assert set(plane.flatten().tolist()) == set(ids)
    assert len(np.unique(picture.reshape(-1, 3), axis=0)) == 2


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int16", "uint64", "float16", "float32"])
def test_every_type_of_number_can_be_an_image_or_labels(decode, dtype):
    square = np.pad(np.ones((8, 8)), 8).astype(dtype)

    for picture in (thumbnail_png(square, size=24), thumbnail_png(None, square, size=24)):
        assert decode(picture)[12, 12].any()
        assert not decode(picture)[2, 2].any()


@pytest.mark.parametrize(
    ("image", "labels", "message"),
    [
        (np.zeros(5), None, "at least two axes"),
        (np.zeros((0, 5)), None, "none empty"),
        (np.zeros((5, 5), complex), None, "real numbers"),
        (np.zeros((8, 8)), np.zeros((8, 9)), r"shape \(8, 9\)"),
        (np.zeros((2, 8, 8)), np.zeros((5, 8, 8)), r"shape \(5, 8, 8\)"),
        (None, np.zeros((8, 8, 3)), "one channel"),
    ],
)
def test_what_cannot_be_shown_is_refused(image, labels, message):
    with pytest.raises(ValueError, match=message):
        thumbnail_png(image, labels)


def test_an_object_with_no_signal_is_darker_than_its_bright_neighbour(decode):
    image = np.random.default_rng(0).integers(100, 110, (200, 200), dtype="uint16")
    image[120:140, 120:140] = 1000

    dim, bright = (object_png(image, None, dict.fromkeys("YX", (at, at + 20)), None, 72) for at in (20, 120))

    assert decode(dim).max() < 10 < 250 < decode(bright).max()
