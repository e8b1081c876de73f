"""The base of tools that are written for one block and run on an image of any size."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Literal

from bioimageflow_nb.authoring.annotations import Per
from bioimageflow_nb.authoring.image_fields import (
    image_kinds,
    item_of,
    make_model,
    role_of,
    with_channel,
    with_templates,
)
from bioimageflow_nb.core import Arguments, Category, ProcessingTool
from bioimageflow_nb.core.model import fields_of


class BlockTool(ProcessingTool):
    """A step from images to images of the same size, in which each pixel depends only on those near it.

    Declare `Inputs` and `Outputs` with `Image`, `Mask` or `Labels`, set `halo`, and write `process_block`. A large
    image runs block by block, and after an interrupt only the unfinished blocks run. The tool gains the input
    `channel`, which picks one channel of each `Image`, unless it declares one itself.

    Attributes:
        per: What a block is cut from: a "frame" (one time point), a "plane" (Y and X alone) or the whole "series".
        halo: How many pixels around itself a result pixel depends on: one number, one for each axis apart from the
            channels, or a method that takes `arguments` and returns either.
        block_shape: The size of a block without its halo, along the same axes. By default it suits the file.
        stitch: For a segmenter, whose one output is `Labels`: join the objects that neighbouring blocks agree on
            within the halo, which should be about the size of an object. Its `per` is "frame" by default.
            With "whole", each object is taken whole from the block that sees it best.
    """

    category = Category.IMAGE_PROCESSING
    blockwise = True
    per: ClassVar[Per | None] = None
    halo: ClassVar[int | Sequence[int] | Callable[..., int | Sequence[int]]] = 0
    block_shape: ClassVar[Sequence[int] | None] = None
    stitch: ClassVar[bool | Literal["whole"]] = False
    _from_whole: ClassVar[Mapping[str, Callable[..., Any]]] = {}
    _authored_methods = ("process_block",)
    _gives_one_row = True

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.process_row is BlockTool.process_row and not cls.blockwise:  # Whatever it does with each block.
            cls.blockwise = True
        if "Inputs" in vars(cls):
            cls.Inputs = with_channel(cls.Inputs, cls)
        if "Outputs" in vars(cls):
            _check(cls)
            outputs = with_templates(fields_of(cls.Outputs).values(), cls.Inputs, cls.__name__)
            cls.Outputs = make_model("Outputs", cls, outputs)

    def process_block(self, arguments: Arguments) -> Any:
        """Process one block. Several threads may call this at once if the tool is `thread_safe`.

        Each image in `arguments` is an array: the block with its halo, and all its channels. Return an array of the
        same shape, with or without the channel axis; or `Outputs` of such arrays, if there are several.
        """
        raise NotImplementedError(f"{type(self).__name__} must implement process_block.")

    def process_row(self, arguments: Arguments, *, task: Any = None) -> Any:
        from bioimageflow_nb.authoring.block_calls import run_block_tool

        return self.Outputs(**run_block_tool(self, arguments, task))


def check_per(per: object) -> None:
    if per not in (None, "frame", "plane", "series"):
        raise ValueError(f"per must be 'frame', 'plane' or 'series'; got {per!r}.")


def _check(tool: type[BlockTool]) -> None:
    name, inputs, outputs = tool.__name__, image_kinds(tool.Inputs), image_kinds(tool.Outputs)
    if tool.process_block is BlockTool.process_block:
        raise TypeError(f"{name} must implement process_block.")
    if not inputs or not outputs or len(outputs) < len(fields_of(tool.Outputs)):
        raise TypeError(
            f"{name} works block by block, so it must take an Image, Mask or Labels, and give nothing but those. "
            f"Measure its result in a step of its own."
        )
    check_per(tool.per)
    for field in fields_of(tool.Inputs).values():
        if (role := role_of(field)) and (role.is_source or item_of(field)):
            raise TypeError(f"{name} works block by block, so its input '{field.name}' must be one array.")
    if tool.stitch not in (False, True, "whole"):
        raise ValueError(f"stitch must be False, True or 'whole'; got {tool.stitch!r}.")
    if tool.stitch and list(outputs.values()) != ["labels"]:
        raise TypeError(f"{name} stitches objects, so its one output must be Labels.")
    if "labels" in outputs.values() and "labels" not in inputs.values() and not tool.stitch:
        raise TypeError(
            f"{name} would number its objects anew in each block, and cut those that cross a seam. Set stitch=True, "
            f"or return a Mask and follow it with LabelObjects."
        )
