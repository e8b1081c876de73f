"""Write a tool as a function of arrays, and leave files, axes and blocks to the library."""

from bioimageflow_nb.tools.authoring.block_tool import BlockTool
from bioimageflow_nb.tools.authoring.functions import tool

__all__ = ["BlockTool", "tool"]
