"""The fields of an OME-Zarr plate."""

import os
from collections.abc import Iterator
from typing import Any

from bioimageflow_nb.tools.wells import well_name


def is_plate(path: str) -> bool:
    return os.path.isdir(path) and "plate" in _attributes(path)


def fields_of_plate(path: str) -> Iterator[tuple[str, str, str]]:
    """Each field's path within the plate, its well and its name, in natural order."""
    from natsort import natsorted

    for well in natsorted(_parts(path, "plate", "wells"), key=lambda well: (len(well.partition("/")[0]), well)):
        for field in natsorted(_parts(os.path.join(path, well), "well", "images")):
            yield f"{well}/{field}", well_name(well) or well, field


def _attributes(path: str) -> dict[str, Any]:
    from bioimageflow_nb.sources.formats.folders import read_node

    node = read_node(path)
    return node.attributes.get("ome", node.attributes) if node else {}


def _parts(path: str, kind: str, key: str) -> list[str]:
    try:
        return [str(entry["path"]) for entry in _attributes(path)[kind][key]]
    except (KeyError, TypeError):
        raise ValueError(
            f"{path} should be an OME-Zarr {kind}, but it is missing or does not list its {key}. "
            "Check that the plate was copied whole."
        ) from None
