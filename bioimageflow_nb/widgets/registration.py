"""The views that the lower layers ask for through `core/views.py`. Each loads on first use: a repr needs no widget."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from bioimageflow_nb.core.views import register

if TYPE_CHECKING:
    from bioimageflow_nb.widgets.run.block_bar import BlockBar
    from bioimageflow_nb.widgets.workflow_view import WorkflowView
    from bioimageflow_nb.workflow.workflow import Inputs, Workflow


@register("html")
def _html(value: object) -> str:
    from bioimageflow_nb.widgets.static.reprs import html_repr

    return html_repr(value)


@register("live view")
def _live_view(workflow: "Workflow", inputs: "Inputs") -> "WorkflowView":
    from bioimageflow_nb.widgets.workflow_view import WorkflowView

    return WorkflowView._of(workflow, inputs)


@register("report")
def _report(workflow: "Workflow", path: str | os.PathLike[str], inputs: "Inputs") -> Path:
    from bioimageflow_nb.widgets.static.report import write_report

    return write_report(workflow, path, inputs)


@register("block bar")
def _block_bar(name: str, total: int, done: int) -> "BlockBar":
    from bioimageflow_nb.widgets.run.block_bar import BlockBar

    return BlockBar(name, total, done)
