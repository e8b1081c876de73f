"""Tell a view when the stored results that it shows may have changed."""

import contextlib
from collections.abc import Callable

from IPython.core.getipython import get_ipython

from bioimageflow_nb.graph.graph import News
from bioimageflow_nb.widgets.model.debouncer import Debouncer
from bioimageflow_nb.widgets.static.titles import user_variables
from bioimageflow_nb.workflow.runs import replaces
from bioimageflow_nb.workflow.workflow import Workflow

MADE_AGAIN = "out of date, since their workflow was made again. Run this view's cell again."


class Watch:
    """Calls `catch_up` on a thread soon after each edit and run, and at once if the workflow's cell makes another.

    Attributes:
        has_news: Set by each edit and run. The view clears it before it reads the results again.
        is_replaced: Whether another workflow has taken this one's place, so that it will never run again.
    """

    def __init__(self, workflow: Workflow, catch_up: Callable[[], None]) -> None:
        self.workflow, self.has_news, self.is_replaced = workflow, False, False
        self._catch_up, self._reader = catch_up, Debouncer(catch_up, delay=0.2)
        self._following = contextlib.ExitStack()
        self._following.callback(workflow.subscribe(self._on_news))
        if shell := get_ipython():
            shell.events.register("post_run_cell", self._after_cell)
            self._following.callback(shell.events.unregister, "post_run_cell", self._after_cell)

    def close(self) -> None:
        self._following.close()
        self.has_news = False

    def _on_news(self, news: News) -> None:
        if isinstance(news, str):
            self.has_news = True
            self._reader.request()

    def _after_cell(self, _result: object) -> None:
        """A workflow is not told that its cell has made another."""
        workflows = (value for _, value in user_variables() if isinstance(value, Workflow))
        if any(replaces(each, self.workflow) for each in workflows):
            self._following.close()
            self.has_news = self.is_replaced = True
            self._catch_up()
