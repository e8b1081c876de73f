"""The files that a table tool writes, such as a figure. It is offered a path for each output with a `Template`."""

from pathlib import Path

from bioimageflow_nb.core.disk.lengths import fitted
from bioimageflow_nb.core.model import Template, fields_of
from bioimageflow_nb.engine.nodes.job import NodeJob
from bioimageflow_nb.graph.alignment import ALL_ROWS
from bioimageflow_nb.graph.templates import OutputTemplate
from bioimageflow_nb.store import Asset, Table
from bioimageflow_nb.store.assets import seal
from bioimageflow_nb.store.running.offers import note_offered


class TableOutputs:
    def __init__(self, job: NodeJob) -> None:
        self._job = job
        self._paths: dict[str, Path] = {}

    def offer(self) -> dict[str, Path]:
        """The path of each output, in a folder of this run. A tool that a plan may run, or must, writes none."""
        job, tool = self._job, self._job.recipe.node.tool
        if getattr(tool, "run_in_plan", False) or getattr(tool, "volatile", False):
            return {}
        values = {"node_name": job.name, "row_index": ALL_ROWS, **job.recipe.values}
        names = {
            name: OutputTemplate(field.default.pattern, fields_of(tool.Inputs), f"output '{name}'").render(values)
            for name, field in fields_of(tool.Outputs).items()
            if field.is_path and isinstance(field.default, Template)
        }
        if names:
            assets = Path(folder := job.new_attempt(), "assets")
            names = {output: fitted(name, str(assets)) for output, name in names.items()}
            note_offered(folder, list(names.values()))
            self._paths = {output: assets / name for output, name in names.items()}
        for path in self._paths.values():
            path.parent.mkdir(parents=True, exist_ok=True)
        return self._paths

    def sealed(self, table: Table) -> list[Asset]:
        """Take charge of the files that the table names."""
        named = {name: str(path) for name, path in self._paths.items() if name in table.names}
        return [seal(path) for name, path in named.items() if path in table.column(name)]
