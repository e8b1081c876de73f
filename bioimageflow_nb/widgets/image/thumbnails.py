"""Small still pictures of images of any size."""

from collections.abc import Mapping

import numpy as np

from bioimageflow_nb.sources import SourceLike
from bioimageflow_nb.widgets.image.colours import contrast_limits
from bioimageflow_nb.widgets.image.scene import Effort, Scene

THUMBNAIL_EFFORT = Effort(voxels=2**26, piece_bytes=2**28)
# The width in pixels of the field that sets an object's contrast. Scaled by itself, a cell with no signal looks bright.
_SURROUNDINGS = 1024


def thumbnail_png(image: SourceLike | None, labels: SourceLike | None = None, size: int = 96) -> bytes:
    """The middle plane of an image, of labels, or of labels over an image, with `size` pixels on its longer side.

    The work is bounded: of a very large image that has no pyramid, the picture shows the centre.

    >>> thumbnail_png(np.eye(500))[1:4]
    b'PNG'
    """
    scene, screen = Scene(image, labels), (size, size)
    camera = scene.widest(screen, THUMBNAIL_EFFORT)
    return scene.picture(scene.middle(), camera, screen, scene.channels(), 0.8 if image is None else 0.25).png


def object_png(
    image: SourceLike | None,
    labels: SourceLike | None,
    box: Mapping[str, tuple[float, float]],
    label: int | None,
    size: int,
) -> bytes:
    """A square around a box, with the object whose id is `label` outlined."""
    scene, screen = Scene(image, labels), (size, size)
    position, camera = scene.around(box, screen, margin=1.6)
    least_zoom = scene.widest(screen, THUMBNAIL_EFFORT).zoom
    camera = camera._replace(zoom=max(camera.zoom, least_zoom))
    surroundings = camera._replace(zoom=min(camera.zoom, max(size / _SURROUNDINGS, least_zoom)))
    for each in (surroundings, camera):
        scene.check(each, screen, THUMBNAIL_EFFORT)
    channels = scene.channels()
    for number, channel in enumerate(channels):
        if scene.image and channel["visible"] and not channel["limits"]:
            planes = [scene.plane(scene.image, number, position, each, screen) for each in (surroundings, camera)]
            channel["limits"] = contrast_limits(np.concatenate(planes, axis=None))
    return scene.picture(position, camera, screen, channels, 0.8 if image is None else 0, label).png
