"""Write a tool as a function of arrays, and leave files, axes and blocks to the library."""

from bioimageflow_nb.authoring.block_tool import BlockTool
from bioimageflow_nb.authoring.functions import tool

__all__ = ["BlockTool", "tool"]
