"""What the views of a table have in common."""

from collections.abc import Callable, Sequence
from typing import Any

from ipywidgets import VBox, Widget

from bioimageflow_nb.widgets.base.viewer import LastingViewer
from bioimageflow_nb.widgets.image.image_view import ImageView
from bioimageflow_nb.widgets.table.selection import Change, Selection


class LinkedView(LastingViewer, VBox):
    """A view of a `Selection`. A subclass makes its parts, calls `_follow`, and has `_draw` and `_still`.

    Attributes:
        selection: What it shares with the views that are linked to it.
        viewer: The `ImageView` of the row that is being looked at, once there has been one.
    """

    children: Sequence[Widget]
    selection: Selection
    viewer: ImageView | None = None

    def close(self) -> None:
        if hasattr(self, "selection"):
            self.selection.unsubscribe(self._on_change)
        super().close()

    def _follow(self, css_class: str, *parts: Widget) -> None:
        super().__init__(parts, _dom_classes=[css_class])
        with self.selection.lock:
            self.selection.subscribe(self._on_change)
            self._on_change("table")

    def _locked(self, handler: Callable[..., None]) -> Callable[..., None]:
        """For what the browser asks, since the end of a run replaces the table on another thread."""

        def handle(*arguments: Any) -> None:
            with self.selection.lock:
                handler(*arguments)

        return handle

    def _draw(self, change: Change) -> None:
        raise NotImplementedError

    def _on_change(self, change: Change) -> None:
        self._draw(change)
        if change != "notice":
            self._show(self.selection.current)

    def _show(self, row: int | None, *, whole: bool = False) -> None:
        """Show a row's object, or the whole of its image. With no row, the viewer is put away."""
        if row is None or not self.selection.images.exist:
            if self.viewer:
                self.viewer.layout.display = "none"
            return
        if self.viewer is None:
            self.viewer = ImageView(height=360)
            self.viewer.opacity = 0 if self.selection.images.has_objects else self.viewer.opacity  # Colours stay true.
            self.viewer.add_class("bifv-row-viewer")
            self.children = [*self.children, self.viewer]
        self.viewer.layout.display = None
        try:
            image, labels, box, label = self.selection.images.subject(row)
            self.viewer.show(image, labels)
            if whole:
                self.viewer.camera = None
            elif box:
                self.viewer.focus(box, label)
        except (OSError, ValueError, TypeError) as error:
            self.viewer._enter(None, str(error))
