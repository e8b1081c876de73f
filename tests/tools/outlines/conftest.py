from tests.tools.images.conftest import lower_limits, row, run, size, tiff  # noqa: F401
