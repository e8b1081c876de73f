"""Views of workflows, tables and images. They read a plan and listen to events, and hold no workflow logic.

Names are loaded on first use, so that a static repr or a terminal's bars need no ipywidgets.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bioimageflow_nb.widgets.annotator.annotator import Annotator as Annotator
    from bioimageflow_nb.widgets.explore.classifier import ObjectClassifier as ObjectClassifier
    from bioimageflow_nb.widgets.explore.views import Explorer as Explorer
    from bioimageflow_nb.widgets.explore.views import PlateView as PlateView
    from bioimageflow_nb.widgets.explore.views import ScatterView as ScatterView
    from bioimageflow_nb.widgets.forms.parameter_form import ParameterForm as ParameterForm
    from bioimageflow_nb.widgets.graph.graph_view import GraphView as GraphView
    from bioimageflow_nb.widgets.image.image_view import ImageView as ImageView
    from bioimageflow_nb.widgets.image.image_view import view as view
    from bioimageflow_nb.widgets.run.plan_table import PlanTable as PlanTable
    from bioimageflow_nb.widgets.run.progress_view import ProgressView as ProgressView
    from bioimageflow_nb.widgets.run.terminal import ProgressBars as ProgressBars
    from bioimageflow_nb.widgets.table.table_view import TableView as TableView
    from bioimageflow_nb.widgets.tuner.tuner import Tuner as Tuner
    from bioimageflow_nb.widgets.workflow_view import WorkflowView as WorkflowView

_MODULES = {
    "Annotator": "annotator.annotator",
    "Explorer": "explore.views",
    "GraphView": "graph.graph_view",
    "ImageView": "image.image_view",
    "ObjectClassifier": "explore.classifier",
    "ParameterForm": "forms.parameter_form",
    "PlanTable": "run.plan_table",
    "PlateView": "explore.views",
    "ProgressBars": "run.terminal",
    "ProgressView": "run.progress_view",
    "ScatterView": "explore.views",
    "TableView": "table.table_view",
    "Tuner": "tuner.tuner",
    "WorkflowView": "workflow_view",
    "view": "image.image_view",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
