"""A workflow's inputs as options of the command."""

import argparse
import contextlib
import json
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bioimageflow_nb.core import Arguments
from bioimageflow_nb.core.model import Field, fields_of

if TYPE_CHECKING:
    import pandas as pd

    from bioimageflow_nb.workflow.workflow import Workflow

_PREFIX = "input:"


def add_inputs(parser: argparse.ArgumentParser, workflow: "Workflow", taken: Collection[str]) -> None:
    """An input whose option is `taken` gets the prefix `--input-`."""
    from bioimageflow_nb.graph.nesting import targets_of

    group, fields = parser.add_argument_group("inputs of the workflow"), _fields(workflow)
    for name, declared in workflow.inputs.items():
        word = name.replace("_", "-")
        if field := fields.get(name):
            kind, required = "VALUE", field.required
            note = "required" if required else f"default: {field.default}".replace("%", "%%")
        else:
            kind, required, note = "FILE", bool(targets_of(declared)), "a CSV, TSV or xlsx table"
        flag = f"--input-{word}" if word in taken else f"--{word}"
        group.add_argument(flag, dest=_PREFIX + name, metavar=kind, required=required, help=note)


def given_in(options: argparse.Namespace, workflow: "Workflow") -> dict[str, Any]:
    fields = _fields(workflow)
    return {
        name: _value(text, fields[name]) if name in fields else _table(Path(text))
        for name in workflow.inputs
        if (text := getattr(options, _PREFIX + name)) is not None
    }


def _fields(workflow: "Workflow") -> dict[str, Field]:
    """The inputs that are not tables."""
    from bioimageflow_nb.graph.nesting import WorkflowNode

    return fields_of(WorkflowNode(workflow, workflow, workflow.name, is_named=True).tool.Inputs)


def _value(text: str, field: Field) -> Any:
    """JSON where the input can take it, so that `0` is a channel's number; else text, so that `[12]` is a pattern."""
    from bioimageflow_nb.graph.parameters import converter

    with contextlib.suppress(ValueError):
        if not isinstance(value := json.loads(text), str):
            return converter(field)(value)
    return text


def _table(path: Path) -> "pd.DataFrame":
    import pandas as pd

    from bioimageflow_nb.tools import ReadTable

    return ReadTable().transform(pd.DataFrame(), Arguments(**vars(ReadTable.Inputs(path=path))))
