"""What the image tools share."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from bioimageflow_nb.authoring import Lengths, MaskSource, parse_length, tool
from bioimageflow_nb.core import Category, Connectable, GUIMeta, ImageSpec, ProcessingTool, Range, Semantic

PIN = Connectable.BY_DEFAULT  # An input that the graph editor shows with a pin.

ImageFile = Annotated[Path, ImageSpec(), GUIMeta("Image", connectable=PIN)]
IntensityFile = Annotated[Path, ImageSpec({Semantic.INTENSITY}), GUIMeta("Image", connectable=PIN)]
LabelsFile = Annotated[Path, ImageSpec({Semantic.LABEL}), GUIMeta("Labels", connectable=PIN)]
Foreground = Annotated[MaskSource, ImageSpec({Semantic.BINARY, Semantic.LABEL})]
PixelSize = Annotated[
    float | tuple[float, ...] | None,
    GUIMeta("Pixel size", "In µm, in place of the file's: one number, or one for each of Z, Y and X.", min=0),
]
Sigma = Annotated[
    Lengths, Range(0), GUIMeta("Sigma", "In pixels or as 0.8 µm: one, or one for each of Z, Y and X.", max=20, step=0.1)
]
MinSize = Annotated[int, Range(0), GUIMeta("Smallest size", "Objects with fewer pixels are removed.")]


def built_in(category: Category, **options: Any) -> Callable[[Callable[..., Any]], type[ProcessingTool]]:
    """`@tool`, giving the tool's class, so that it is called as in `GaussianSmooth()(image=...)`."""

    def decorate(function: Callable[..., Any]) -> type[ProcessingTool]:
        made = type(tool(thread_safe=True, repeatable=True, **options)(function))
        made.category, made.needs_library = category, True
        return made

    return decorate


def in_pixels(length: float | str, pixel: float | None, name: str) -> float:
    """The input `name` of a tool that has a `pixel_size` of its own. `pixel` is that along X, in µm."""
    number, has_unit = parse_length(length) if isinstance(length, str) else (length, False)
    if not has_unit:
        return float(number)
    if pixel is None:
        raise ValueError(f"{name} is {length!r}, and the pixel size is not known. Pass pixel_size=... too.")
    return float(number / pixel)


class FileTool(ProcessingTool):
    """The base of the tools that name, open or write files by themselves."""

    thread_safe = repeatable = blockwise = needs_library = takes_urls = True
