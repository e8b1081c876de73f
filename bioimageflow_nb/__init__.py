"""Cached, block-wise bioimage analysis workflows for Jupyter."""
