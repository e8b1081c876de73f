"""The scripts and styles of the views."""

import functools
from importlib.resources import files


@functools.cache
def script(*names: str) -> str:
    """Files under widgets/, joined. They travel with the widget, so the page loads nothing."""
    return "\n".join((files("bioimageflow_nb.widgets") / name).read_text(encoding="utf-8") for name in names)
