"""Let a tool say whose ids an output carries."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class IdsOf:
    """Declares that an output numbers its objects as an input does, so that their tables pair by `label`.

    It goes on an image, as in `-> Annotated[Labels, IdsOf("nuclei")]`, or on the column `label` of a tool that takes
    several label images, as in `label: Annotated[int, IdsOf("cells")]`.
    """

    input: str
