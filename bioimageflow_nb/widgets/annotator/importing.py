"""Outlines from another program, as regions that can be edited."""

import os
import warnings
from itertools import product

import numpy as np

from bioimageflow_nb.tools.annotations.drawings import polygons_of
from bioimageflow_nb.tools.annotations.hand_work import HandWork, Record
from bioimageflow_nb.tools.outlines.files import read_outlines
from bioimageflow_nb.tools.outlines.filling import labels_of, numbered
from bioimageflow_nb.tools.outlines.geometry import area, plane_of

_MOST_REGIONS = 5000  # Each change reads and writes them all.


def regions_in(path: str | os.PathLike[str], work: HandWork, *, all_planes: bool) -> list[Record]:
    """One for each outline on each of its planes. The largest come first, so that they cover none of the others."""
    features = read_outlines(path, work.source)
    if len(outlines := numbered(features)) < len(features):
        count = len(features) - len(outlines)
        warnings.warn(f"{count} of the outlines in {path} enclose no area, and are left out.", stacklevel=3)
    labels_of(outlines, work.source, all_planes=all_planes)  # It refuses those that do not fit the image.
    regions: list[Record] = []
    for feature in sorted((feature for _, feature in outlines), key=_area, reverse=True):
        plane = {} if all_planes else plane_of(feature)
        spans = ([plane[axis]] if axis in plane else range(work.sizes.get(axis.upper(), 1)) for axis in "zt")
        placed = (feature["geometry"] | {"plane": {"c": -1, "z": z, "t": t}} for z, t in product(*spans))
        regions += (feature | {"geometry": geometry} for geometry in placed)
        if len(regions) > _MOST_REGIONS:
            raise ValueError(
                f"{path} gives over {_MOST_REGIONS} regions, too many to edit. Turn it into labels with "
                "ImportOutlines, and correct those."
            )
    return regions


def _area(feature: Record) -> float:
    return sum(abs(area(np.array(rings[0], float)[:, :2])) for rings in polygons_of(feature))
