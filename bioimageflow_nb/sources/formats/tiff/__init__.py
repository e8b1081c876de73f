"""TIFF files: plain, ImageJ and OME."""

from bioimageflow_nb.sources.formats.tiff.writer import write_tiff

__all__ = ["write_tiff"]
