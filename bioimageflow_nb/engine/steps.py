"""Run a graph one node at a time, at the caller's pace."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from bioimageflow_nb.core.environment import EnvironmentSpec
from bioimageflow_nb.core.tool import BaseTool
from bioimageflow_nb.engine.nodes.job import NodeJob
from bioimageflow_nb.engine.run import Run
from bioimageflow_nb.graph.node import Node

if TYPE_CHECKING:
    import pandas as pd


class NodeStep:
    """One node of `Workflow.compute_steps`. If you do not execute it, the loop does as it moves on."""

    def __init__(self, run: Run, node: Node) -> None:
        self._run = run
        self._node = node
        self._error: Exception | None = None

    @property
    def node_name(self) -> str:
        return self._node.name

    @property
    def tool(self) -> BaseTool:
        return self._node.tool

    @property
    def environment(self) -> EnvironmentSpec | None:
        return getattr(self.tool, "environment", None)

    @property
    def skipped(self) -> bool:
        return self.node_name in self._run.skipped

    @property
    def cached(self) -> bool:
        """Whether the node's result was stored before this step."""
        return not self.skipped and self._job is None

    def prepare(self) -> None:
        """Do what comes before the tool is called: look its result up and, if it has none, build its environment."""
        if not self.skipped and self._job:
            self._run.pool_for(self._job)

    def execute(self) -> "pd.DataFrame":
        """The node's table. The node runs at most once, however often this is called."""
        self._run.refuse_if_skipped([self.node_name])
        self._complete()
        if files := self._run.scope.temporary:
            files.provide(files.named_by(self.node_name))
        return self._run.frame(self.node_name)

    @cached_property
    def _job(self) -> NodeJob | None:
        return self._run.prepare(self.node_name)

    def _complete(self) -> None:
        if self._error:
            raise self._error
        try:
            if self._job and self.node_name not in self._run.scope.results:
                self._run.execute(self._job)
        except Exception as error:
            self._error = error
            raise

    def __repr__(self) -> str:
        return f"<NodeStep {self.node_name}>"


def steps_of(run: Run) -> Iterator[NodeStep]:
    for node in run.nodes:
        step = NodeStep(run, node)
        yield step
        if not step.skipped:
            step._complete()
