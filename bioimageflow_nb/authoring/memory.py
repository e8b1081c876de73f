"""Refuse an image that a function could not take whole."""

import functools
from contextlib import suppress
from pathlib import Path

import psutil

from bioimageflow_nb.core.observing import unobserved
from bioimageflow_nb.sources import Source


def refuse_if_too_large(source: Source, path: object, tool_name: str) -> None:
    needed, limit = source.size * source.dtype.itemsize, memory_limit()
    if needed > limit / 2:
        raise MemoryError(
            f"{tool_name} takes {needed / 2**30:,.1f} GiB of {path} at once, which is more than half of the "
            f"{limit / 2**30:,.1f} GiB that this process may use. Let it work block by block, with @tool(halo=...)."
        )


@functools.cache
def memory_limit(root: Path = Path("/")) -> int:
    """The machine's memory, or less in a container or a job, whose control group or a parent of it sets a limit."""
    limits = [psutil.virtual_memory().total]
    with unobserved(), suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if controllers == "" or "memory" in controllers.split(","):
                mount, file = ("memory", "memory.limit_in_bytes") if controllers else ("", "memory.max")
                for folder in (own := Path(group.lstrip("/")), *own.parents):
                    with suppress(OSError, ValueError):  # No limit is written as "max".
                        limits.append(int((root / "sys/fs/cgroup" / mount / folder / file).read_text()))
    return min(limits)
