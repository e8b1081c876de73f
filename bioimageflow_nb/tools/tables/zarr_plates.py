"""The fields of an OME-Zarr plate."""

import os
from collections import Counter
from collections.abc import Iterator
from typing import Any

from bioimageflow_nb.core.text.addresses import inside
from bioimageflow_nb.core.text.urls import is_url
from bioimageflow_nb.tools.tables.wells import well_name


def may_be_store(path: str) -> bool:
    if not is_url(path):
        return os.path.isdir(path)
    from bioimageflow_nb.sources.formats.folders import may_be_zarr

    return may_be_zarr(path)


def is_plate(path: str) -> bool:
    return may_be_store(path) and "plate" in _attributes(path)


def fields_of_plate(path: str) -> Iterator[tuple[str, str, str, str | None]]:
    """Each image's path within the plate, its well, its field and its acquisition, in natural order.

    Where a plate was imaged several times, the images of a well have distinct names though they show the same fields.
    So those of each acquisition are numbered from 0.
    """
    from natsort import natsorted

    from bioimageflow_nb.sources.remote.server import side_by_side

    wells = natsorted(_parts(path, "plate", "wells"), key=lambda well: (len(well.partition("/")[0]), well))
    each = side_by_side if is_url(path) else map
    images = dict(zip(wells, each(lambda well: _parts(inside(path, well), "well", "images"), wells), strict=True))
    has_cycles = len({image.get("acquisition") for each in images.values() for image in each.values()}) > 1
    for well in wells:
        counts = Counter[str | None]()
        for name in natsorted(images[well]):
            cycle = None if (stated := images[well][name].get("acquisition")) is None else str(stated)
            yield f"{well}/{name}", well_name(well) or well, str(counts[cycle]) if has_cycles else name, cycle
            counts[cycle] += 1


def _attributes(path: str) -> dict[str, Any]:
    from bioimageflow_nb.sources.formats.folders import ome_attributes

    return ome_attributes(path)


def _parts(path: str, kind: str, key: str) -> dict[str, dict[str, Any]]:
    try:
        return {str(entry["path"]): entry for entry in _attributes(path)[kind][key]}
    except (KeyError, TypeError):
        raise ValueError(
            f"{path} should be an OME-Zarr {kind}, but it is missing or does not list its {key}. "
            "Check that the plate was copied whole."
        ) from None
