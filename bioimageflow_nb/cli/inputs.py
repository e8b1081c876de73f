"""A workflow's inputs as options of the command."""

import argparse
import contextlib
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bioimageflow_nb.core import Arguments
from bioimageflow_nb.core.model import Field, fields_of
from bioimageflow_nb.core.text.addresses import Url
from bioimageflow_nb.core.text.secrets import concealed, note_input
from bioimageflow_nb.core.text.urls import is_url

if TYPE_CHECKING:
    import pandas as pd

    from bioimageflow_nb.workflow.workflow import Workflow

_PREFIX = "input:"
# Those of all three commands, so that an input has one option whichever is used.
_TAKEN = {
    *("help", "traceback", "results", "target", "workers", "keep-going", "export", "quiet"),
    *("check", "dry-run", "keep-runs", "others"),
}


def add_inputs(parser: argparse.ArgumentParser, workflow: "Workflow") -> None:
    from bioimageflow_nb.graph.nesting import targets_of

    group, fields = parser.add_argument_group("inputs of the workflow"), _fields(workflow)
    for name, declared in workflow.inputs.items():
        if field := fields.get(name):
            kind, required = "VALUE", field.required
            note_input(name, field.default)
            note = "required" if required else concealed(f"default: {field.default}").replace("%", "%%")
        else:
            kind, required, note = "FILE", bool(targets_of(declared)), "a CSV, TSV or xlsx table"
        group.add_argument(_flag(name), dest=_PREFIX + name, metavar=kind, required=required, help=note)


def given_in(options: argparse.Namespace) -> dict[str, Any]:
    fields = _fields(options.workflow)
    return {
        name: _value(text, fields[name]) if name in fields else _table(text)
        for name in options.workflow.inputs
        if (text := getattr(options, _PREFIX + name)) is not None
    }


def unset_in(options: argparse.Namespace) -> list[str]:
    """The options that were left out, and have no default but None. A tool may still need one of them."""
    return [
        _flag(name)
        for name, field in _fields(options.workflow).items()
        if getattr(options, _PREFIX + name) is None and field.default is None
    ]


def _flag(name: str) -> str:
    word = name.replace("_", "-")
    return f"--input-{word}" if word in _TAKEN else f"--{word}"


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


def _table(text: str) -> "pd.DataFrame":
    import pandas as pd

    from bioimageflow_nb.tools import ReadTable

    path: Any = Url.of(text) if is_url(text) else Path(text)
    return ReadTable().transform(pd.DataFrame(), Arguments(**vars(ReadTable.Inputs(path=path))))
