"""Seeded synthetic images with their truth, for tutorials and tests that run offline."""

from bioimageflow_nb.core.disk.busy_files import remove_folder
from bioimageflow_nb.samples.movies import Movie, movie, write_movie
from bioimageflow_nb.samples.stills import Sample, nuclei, write_nuclei, write_plate, write_screen, write_volume
from bioimageflow_nb.samples.tiles import write_tiles

__all__ = [
    "Movie",
    "Sample",
    "movie",
    "nuclei",
    "remove_folder",
    "write_movie",
    "write_nuclei",
    "write_plate",
    "write_screen",
    "write_tiles",
    "write_volume",
]
