"""Small still pictures of images of any size."""

from bioimageflow_nb.sources import SourceLike
from bioimageflow_nb.widgets.scene import Scene

_THUMBNAIL_VOXELS = 2**26


def thumbnail_png(image: SourceLike | None, labels: SourceLike | None = None, size: int = 96) -> bytes:
    """The middle plane of an image, of labels, or of labels over an image, with `size` pixels on its longer side.

    The work is bounded: of a very large image that has no pyramid, the picture shows the centre.

    >>> import numpy as np
    >>> thumbnail_png(np.eye(500))[1:4]
    b'PNG'
    """
    scene, screen = Scene(image, labels), (size, size)
    camera = scene.widest(screen, _THUMBNAIL_VOXELS)
    return scene.picture(scene.middle(), camera, screen, scene.channels(), 0.8 if image is None else 0.25).png
