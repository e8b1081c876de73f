import json

import dask.array
import numpy as np
import pandas as pd
import pytest

from bioimageflow_nb import create_source, open_source, view
from bioimageflow_nb.sources import write_tiff

HOSTILE = "<img src=x onerror=alert(1)>"


def test_the_sliders_choose_the_plane_and_the_cursor_reads_it(showing):
    movie = np.arange(2 * 5 * 20 * 30).reshape(2, 5, 20, 30)
    viewer = showing(view(dask.array.from_array(movie, chunks=7)))
    assert viewer.position == {"T": 0, "Z": 2}

    viewer.cursor = [3, 4]
    viewer.position = {"T": 1, "Z": 99}

    assert viewer.position == {"T": 1, "Z": 4}
    assert viewer.readout == f"y 3, x 4  ·  value {movie[1, 4, 3, 4]}"
    viewer.cursor = [3, 30]
    assert viewer.readout == ""


def test_the_cursor_gives_the_exact_label_however_far_the_view_is_zoomed_out(showing):
    labels = np.zeros((3000, 3000), "uint64")
    labels[1234, 567] = 2**63 - 1
    viewer = showing(view(labels=labels))

    viewer.cursor = [1234, 567]

    assert viewer.readout.endswith("label 9223372036854775807")


def test_channels_add_their_colours_within_their_limits(showing, decode):
    viewer = showing(view(np.stack([np.full((9, 9), 150), np.full((9, 9), 10)]), axes="CYX"))
    first, second = viewer.channels
    first |= {"color": "#ff0000", "limits": [100, 200]}
    second |= {"color": "#0000ff", "limits": [0, 5]}

    viewer.opacity = 0.5
    assert decode(viewer.picture["png"])[0, 0].tolist() == [128, 0, 255]
    viewer.channels = [first, second | {"visible": False}]
    assert decode(viewer.picture["png"])[0, 0].tolist() == [128, 0, 0]


def test_labels_can_be_hidden(showing):
    image, labels = np.eye(20), np.eye(20, dtype=int)
    viewer, plain = showing(view(image, labels)), showing(view(image))
    assert viewer.picture["png"] != plain.picture["png"]

    viewer.show_labels = False

    assert viewer.picture["png"] == plain.picture["png"]


def test_a_huge_image_without_a_pyramid_opens_on_its_centre_and_says_so(showing, tmp_path):
    source = create_source(tmp_path / "huge.zarr", (100, 100_000, 100_000), "uint16")
    viewer = showing(view(tmp_path / "huge.zarr"))
    source[50, 100:110, 100:110] = 900
    assert viewer.region == {"Y": (49_780, 50_220), "X": (49_640, 50_360)}
    assert "without a pyramid" in viewer.about["facts"]

    viewer.camera = [105, 105, 4]
    assert viewer.channels[0]["limits"] == [0, 900]  # The empty centre did not settle the contrast.

    viewer.camera = [50_000, 50_000, 1e-9]
    assert np.diff(viewer.region["X"]) < 5000


def test_a_column_gets_a_slider_for_its_rows(showing, study):
    study.wf.compute(study.nuclei)
    viewer = showing(view(study.raw["path"], labels=study.nuclei["labels"]))
    truth = open_source(study.folder / "truth" / "nuclei_3.tif")[...]
    y, x = np.argwhere(truth == 1).mean(axis=0).astype(int).tolist()

    viewer.row, viewer.cursor = 2, [y, x]

    assert (viewer.about["rows"], viewer.about["row_label"], viewer.about["micrometres"]) == (3, "nuclei_3.tif", 0.65)
    assert f"value {open_source(study.folder / 'images' / 'nuclei_3.tif')[y, x]}  ·  label" in viewer.readout
    assert showing(view(study.nuclei["labels"])).about["has_labels"]


def test_looking_runs_nothing(study):
    with pytest.raises(ValueError, match=r"wf.compute\('GaussianSmooth_1'\)"):
        view(study.smooth["image"])
    with pytest.raises(TypeError, match=r"GaussianSmooth_1\['image'\]"):
        view(study.smooth)


def test_columns_pair_by_row_label(showing):
    images = pd.Series({"a": np.full((9, 9), 1), "b": np.full((9, 9), 2)})
    labels = pd.Series({"b::0": np.full((9, 9), 7), "c": np.full((9, 9), 8)})
    viewer = showing(view(images, labels))

    viewer.cursor = [0, 0]

    assert viewer.readout.endswith("value 2  ·  label 7")
    with pytest.raises(ValueError, match="share no row"):
        view(images, labels[["c"]])


def test_a_broken_file_does_not_hide_the_other_rows(showing, tmp_path):
    (tmp_path / "broken.tif").write_bytes(b"II")
    write_tiff(tmp_path / "sound.tif", np.eye(9, dtype="uint8"))
    viewer = showing(view(pd.Series([tmp_path / "broken.tif", tmp_path / "sound.tif"])))
    assert "broken.tif" in viewer.picture["problem"]

    viewer.row = 1

    assert "png" in viewer.picture


def test_a_saved_notebook_gets_the_same_still_every_time(showing):
    bundles = [showing(view(pd.Series({HOSTILE: np.eye(9)})))._repr_mimebundle_() for _ in range(2)]

    assert bundles[0]["text/plain"] == "ImageView(9 × 9 (YX), float64)"
    assert bundles[0]["text/html"] == bundles[1]["text/html"]
    assert 'src="data:image/png' in bundles[0]["text/html"]
    assert "&lt;img src=x" in bundles[0]["text/html"]


def test_a_wrong_argument_leaves_no_widget(showing):
    with pytest.raises(FileNotFoundError):
        view("missing.tif")
    with pytest.raises(ValueError, match="axes must"):
        view(np.eye(9), axes="ZYX")


def test_lists_of_images_and_labels_are_paired_by_position(tmp_path, showing):
    paths = [tmp_path / name for name in ("b.tif", "a.tif")]
    for value, path in enumerate(paths):
        write_tiff(path, np.full((4, 4), value, "uint8"))
    viewer = showing(view(paths, [np.full((4, 4), label) for label in (7, 8)]))

    viewer.row, viewer.cursor = 1, [0, 0]

    assert (viewer.about["row_label"], viewer.readout) == ("a.tif", "y 0, x 0  ·  value 1  ·  label 8")
    with pytest.raises(ValueError, match="lists of 1 and 2"):
        view(paths, paths[:1])


@pytest.mark.parametrize(("gain", "word"), [(20, "brighter"), (0.05, "dimmer")])
def test_a_far_brighter_or_dimmer_image_gets_its_own_contrast_and_says_so(showing, decode, gain, word):
    ramp = np.linspace(200, 1200, 400).reshape(20, 20)
    viewer = showing(view([ramp, ramp * 1.5, ramp * gain]))
    first = decode(viewer.picture["png"]).astype(int)

    viewer.row = 1
    assert viewer.channels[0]["limits"] == [200, 1200]
    viewer.row = 2
    assert abs(decode(viewer.picture["png"]) - first).max() <= 1
    assert f"much {word}" in viewer.picture["histograms"][0]["note"]

    viewer.row = 0
    viewer.channels = [viewer.channels[0] | {"limits": [100, 1300]}]
    assert "note" not in viewer.picture["histograms"][0]
    viewer.row = 2
    assert viewer.channels[0]["limits"] == [100, 1300]
    assert "Press Auto" in viewer.picture["histograms"][0]["note"]


@pytest.mark.parametrize(("size", "on_screen"), [(20, 88), (100, 220), (2000, 352)])
def test_a_large_object_fills_the_screen_and_a_small_one_keeps_its_surroundings(showing, size, on_screen):
    viewer = showing(view(np.zeros((3000, 3000), "uint8")))

    viewer.focus({"Y": (500, 500 + size), "X": (500, 500 + size)})

    assert viewer.camera[2] * size == pytest.approx(on_screen)


@pytest.mark.parametrize("noise", [0, 5])
def test_a_sparse_volume_opens_on_a_plane_with_something_in_it(showing, noise):
    volume = np.random.default_rng(0).normal(100, noise, (40, 60, 60))
    volume[7, 20:23, 30:33] = 900

    assert showing(view(volume)).position == {"Z": 7}
    volume[20, 5, 5] = 500
    assert showing(view(volume)).position == {"Z": 20}


@pytest.mark.parametrize("name", ["huge.zarr", "huge.ome.zarr", "huge.n5"])
def test_a_huge_sparse_volume_opens_where_it_has_data(showing, tmp_path, decode, name):
    create_source(tmp_path / name, (100, 90_000, 100_000), "uint16")[71, 1000:1010, 7000:7010] = 900

    viewer = showing(view(tmp_path / name))

    assert viewer.position == {"Z": 71}
    assert np.count_nonzero(decode(viewer.picture["png"])[..., 0]) == 100


@pytest.mark.parametrize("axes", ["ZYX", "XZY"])
def test_max_shows_the_highest_values_along_z(showing, decode, tmp_path, axes):
    volume = np.random.default_rng(0).integers(0, 256, (5, 440, 30), "uint8")
    stored = volume.transpose(["ZYX".index(axis) for axis in axes])
    create_source(tmp_path / "a.zarr", stored.shape, "uint8", chunks=(2, 3, 64))[...] = stored
    viewer = showing(view(tmp_path / "a.zarr", axes=axes))

    viewer.channels, viewer.projected = [viewer.channels[0] | {"limits": [0, 255]}], True

    np.testing.assert_array_equal(decode(viewer.picture["png"])[..., 0], volume.max(axis=0))


def test_a_projection_that_would_take_minutes_is_refused(showing, tmp_path):
    viewer = showing(view(create_source(tmp_path / "deep.zarr", (50_000, 1000, 1000), "uint8")))

    viewer.projected = True

    assert "too much in view" in viewer.picture["problem"]


def test_an_ome_zarr_shows_its_own_colours_and_labels(showing, tmp_path):
    path = tmp_path / "image.ome.zarr"
    colours = ["FF0000", "FFFFFF", "FFFFFF"]
    create_source(path, (3, 9, 9), "uint8", axes="CYX", channel_colors=colours)
    for name, size, label in [("nuclei", 9, 4), ("cells", 9, 5), ("coarse", 3, 6)]:
        create_source(tmp_path / "labels.ome.zarr", (size, size), "uint8", axes="YX")[...] = label
        (path / "labels").mkdir(exist_ok=True)
        (tmp_path / "labels.ome.zarr").rename(path / "labels" / name)
    listed = {"ome": {"version": "0.5", "labels": ["nuclei", "cells", "coarse"]}}
    (path / "labels/zarr.json").write_text(json.dumps({"zarr_format": 3, "node_type": "group", "attributes": listed}))
    viewer, given = showing(view(path)), showing(view([path], [np.full((9, 9), 7)]))

    viewer.cursor = given.cursor = [0, 0]

    assert [channel["color"] for channel in viewer.channels] == ["#ff0000", "#00c8ff", "#ff3cd2"]
    assert (viewer.readout[-7:], given.readout[-7:]) == ("label 4", "label 7")
    viewer.label_set = "cells"
    assert viewer.readout.endswith("label 5")
    viewer.label_set = "coarse"
    assert "png" in viewer.picture
    assert "'coarse' are not shown" in viewer.about["facts"]


def test_the_view_of_a_node_follows_edits_and_runs_and_keeps_its_row(showing, study):
    def caught_up():
        assert viewer._watch._reader.idle.wait(30)
        return viewer.about["row_label"], "out of date" in viewer.about["facts"], viewer.picture["png"]

    study.wf.compute(study.nuclei)
    viewer = showing(view(study.raw["path"], study.nuclei["labels"]))
    viewer.row = 1
    label, _, before = caught_up()

    study.nuclei.update(min_size=10**6)
    assert caught_up() == (label, True, before)
    write_tiff(study.folder / "images" / "a.tif", np.eye(9, dtype="uint8"))
    table = study.wf.compute(study.nuclei)

    without_objects = showing(view(study.wf.compute(study.raw)["path"], table["labels"]))
    without_objects.row = 2
    without_objects.channels = viewer.channels
    assert caught_up() == (label, False, without_objects.picture["png"])
    assert (viewer.row, viewer.picture["png"] != before) == (2, True)
