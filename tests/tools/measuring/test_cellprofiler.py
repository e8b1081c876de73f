"""Our features on CellProfiler 4.2.8.1's own labels, against its values. The names come from the manual's tables."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile
from scipy import ndimage

MANUAL = Path(__file__).parents[3] / "docs" / "measurements.md"
ALL = "shape intensity texture radial colocalisation neighbours"
PARTS = {"C": "DNA|PH3", "D": "DNA|PH3", "N": r"\d", "M": r"\d", "K": r"\d", "DIR": r"\d\d"}
NEIGHBOURS = ["neighbour_count", "percent_touching", "nearest_distance", "second_nearest_distance", "nearest_angle"]


def their_names(columns):
    names = {}
    for ours, theirs in re.findall(r"^\| `([a-z]\S+)` \|.*\| `([A-Z]\S+)` \|$", MANUAL.read_text("utf-8"), re.M):
        pattern = re.sub(r"<(\w+)>", lambda part: f"(?P<{part[1]}>{PARTS[part[1]]})", ours)
        for match in filter(None, (re.fullmatch(pattern, column) for column in columns)):
            names[match[0]] = theirs.replace("<", "{").replace(">", "}").format(**match.groupdict())
    return names


@pytest.fixture(scope="module")
def compared(shared_data, features):
    """By compartment: the labels, our table, and CellProfiler's under our names and on our scale of grey values."""
    dna, ph3, _ = map(tifffile.imread, sorted((shared_data / "cellprofiler_human").glob("*.tif")))
    found = {}
    for name in ("Nuclei", "Cells", "Cytoplasm"):
        labels = tifffile.imread(shared_data / "cellprofiler_reference" / f"{name}.tiff")
        reference = pd.read_csv(shared_data / "cellprofiler_reference" / f"{name}.csv")
        ours = features(ALL, labels, {"DNA": dna, "PH3": ph3})
        names = their_names(ours.columns)
        assert names.keys() == set(ours.columns)
        theirs = {
            column: reference[other] * (255 if re.search("_intensity|radial_zernike", column) else 1)
            for column, other in names.items()
            if other in reference
        }
        found[name] = labels, ours, pd.DataFrame(theirs)
    return found


def agreement(ours, theirs):
    return pd.DataFrame(np.isclose(ours[theirs.columns], theirs, rtol=1e-4, atol=1e-7), columns=theirs.columns)


@pytest.mark.parametrize(("name", "count"), [("Nuclei", 113), ("Cells", 55), ("Cytoplasm", 55)])
def test_all_columns_but_the_listed_ones_agree(compared, name, count):
    agrees = agreement(*compared[name][1:])
    agrees = agrees.drop(columns=[each for each in agrees if re.match("zernike|radial", each) or each in NEIGHBOURS])

    assert agrees.shape == (289, count)
    assert agrees.pop("orientation").mean() > 0.99
    assert list(agrees.columns[~agrees.all()]) == []


@pytest.mark.parametrize("name", ["Nuclei", "Cells", "Cytoplasm"])
def test_zernike_moments_differ_only_by_pixels_on_the_circle(compared, name):
    _, ours, theirs = compared[name]
    moments = theirs.filter(like="zernike")
    lost = (1 - theirs["zernike_0_0"] / ours["zernike_0_0"]) * ours["area"]
    is_whole = lost.round() == 0

    np.testing.assert_allclose(lost, lost.round().clip(0, 4), atol=1e-3)
    assert is_whole.mean() > 0.5
    assert agreement(ours, moments)[is_whole].all(axis=None)
    # No polynomial is larger than 1, so this is the most that the lost pixels can do.
    most = ours["zernike_0_0"] - theirs["zernike_0_0"]
    assert (ours - theirs).filter(regex="^zernike").abs().le(most + 1e-6, axis=0).all(axis=None)


def test_rings_agree_wherever_one_pixel_is_the_deepest(compared):
    labels, ours, theirs = compared["Nuclei"]
    depths = [
        ndimage.distance_transform_edt(np.pad(labels[box] == n, 1))
        for n, box in enumerate(ndimage.find_objects(labels), 1)
    ]
    has_one = np.array([(depth == depth.max()).sum() == 1 for depth in depths])
    agrees = agreement(ours, theirs.filter(like="of4"))[has_one]

    assert agrees.shape == (153, 12)
    assert agrees.all(axis=None)


def test_neighbours_agree_away_from_the_cells_that_were_discarded_at_the_border(compared):
    _, ours, theirs = compared["Cells"]
    is_inner = (ours.filter(like="bbox_min").min(axis=1) > 30) & (ours.filter(like="bbox_max").max(axis=1) < 482)

    assert is_inner.sum() > 200
    assert agreement(ours, theirs[NEIGHBOURS])[is_inner].all(axis=None)
    assert (ours["neighbour_count"] <= theirs["neighbour_count"]).all()
    assert (ours["nearest_distance"] >= theirs["nearest_distance"] - 1e-4).all()
