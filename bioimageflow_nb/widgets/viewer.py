"""What the views of images share: their scripts, their lifetime, and what a saved notebook shows in their place."""

from importlib.resources import files
from typing import Any

from ipywidgets import DOMWidget

from bioimageflow_nb.widgets.lifetime import close_parts, current_execution, note_display
from bioimageflow_nb.widgets.markup import NO_MATH, Markup, tag


class Viewer(DOMWidget):
    """A widget that frees its parts when it is closed, and has a still version. `repr` is that version's text."""

    def open(self) -> None:
        super().open()
        self._made_by = current_execution()

    def close(self) -> None:
        close_parts(self)
        super().close()

    def _still(self) -> Markup:
        raise NotImplementedError

    def _repr_mimebundle_(self, **options: Any) -> Any:
        still = {"text/plain": repr(self), "text/html": str(tag("div", self._still(), class_=NO_MATH))}
        if self.comm is None:
            return still
        note_display(self, self._made_by)
        live = {"version_major": 2, "version_minor": 0, "model_id": self.model_id}
        return still | {"application/vnd.jupyter.widget-view+json": live}


def script(*names: str) -> str:
    """Files of this folder, joined. They travel with the widget, so the page loads nothing."""
    return "\n".join((files(__package__) / name).read_text(encoding="utf-8") for name in names)
