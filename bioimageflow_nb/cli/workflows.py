"""`run`, `plan` and `clean`, for a saved workflow or a Python file with a `build_workflow` function."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bioimageflow_nb.cli.inputs import add_inputs, given_in
from bioimageflow_nb.cli.status import DONE, OUTDATED, report_failures

if TYPE_CHECKING:
    from bioimageflow_nb.workflow.workflow import Workflow

# Those of all three commands, so that an input has one option whichever is used.
_OWN_OPTIONS = {
    *("help", "traceback", "results", "target", "workers", "keep-going", "export", "quiet"),
    *("check", "dry-run", "keep-runs", "others"),
}


def add_options(parser: argparse.ArgumentParser, command: str, arguments: list[str]) -> None:
    """The workflow's own inputs are options too, so its file, the first of `arguments`, is loaded here."""
    add = parser.add_argument
    parser.usage = "%(prog)s FILE [options]"
    add("file", metavar="FILE", help="a saved workflow, or a .py file that defines build_workflow()")
    add("--results", metavar="FOLDER", help="the store (default: the workflow's own)")
    if command == "run":
        add("--target", action="append", default=[], metavar="NODE", help="run only what this node needs; repeatable")
        add("--workers", type=int, metavar="N", help="how many rows run at once")
        add("--keep-going", action="store_true", help="let the other rows finish when one fails")
        add("--export", choices=("symlink", "hardlink", "copy", "pointer"), help="show the files in outputs/latest")
        add("--quiet", action="store_true", help="print only warnings and errors")
    elif command == "plan":
        add("--check", action="store_true", help=f"exit with {OUTDATED} unless every result is cached")
    else:
        add("--dry-run", action="store_true", help="only say what would go")
        add("--keep-runs", type=int, default=1, metavar="N", help="how many of the last runs stay (default: 1)")
        add("--others", action="store_true", help="free the results of other workflows and other inputs too")
    parser.set_defaults(workflow=None, parser=parser)
    if arguments and not arguments[0].startswith("-"):
        early = argparse.ArgumentParser(parser.prog, parser.usage, add_help=False, allow_abbrev=False)
        early.add_argument("--results")
        workflow = _load(Path(arguments[0]), early.parse_known_args(arguments)[0].results)
        parser.set_defaults(workflow=workflow)
        add_inputs(parser, workflow, _OWN_OPTIONS)


def run(options: argparse.Namespace) -> int:
    from bioimageflow_nb.store import OutputView
    from bioimageflow_nb.widgets.terminal import ProgressBars

    workflow, inputs = _workflow_and_inputs(options)
    if options.workers is not None:
        workflow.max_workers = options.workers
    if options.export:
        workflow.output_view = OutputView(options.export)
    if not options.quiet:
        workflow._progress_listeners.append(ProgressBars())
    try:
        result = workflow.compute(
            *options.target, inputs=inputs, on_error="continue" if options.keep_going else "raise"
        )
    finally:
        workflow.close()
    if not options.quiet:
        for table in result.values() if isinstance(result, dict) else [result]:
            if not table.empty:
                print(table.to_string(max_rows=10))
        print(f"Results: {workflow.storage_path}")
    return report_failures(workflow)


def plan(options: argparse.Namespace) -> int:
    from bioimageflow_nb.engine.plan import ALWAYS_RUNS

    workflow, inputs = _workflow_and_inputs(options)
    found = workflow.plan(inputs=inputs)
    print(found)
    is_current = all(entry.cached or entry.skipped or entry.reason == ALWAYS_RUNS for entry in found.values())
    return OUTDATED if options.check and not is_current else DONE


def clean(options: argparse.Namespace) -> int:
    workflow, inputs = _workflow_and_inputs(options)
    keep = {"keep_runs": options.keep_runs, "keep_others": not options.others}
    print(workflow.clean(dry_run=options.dry_run, inputs=inputs, **keep))
    return DONE


def _load(path: Path, results: str | None) -> "Workflow":
    from bioimageflow_nb.workflow.workflow import Workflow

    return (Workflow.from_python if path.suffix == ".py" else Workflow.load)(path, storage_path=results)


def _workflow_and_inputs(options: argparse.Namespace) -> tuple["Workflow", dict[str, Any]]:
    if options.workflow is None:
        options.parser.error("FILE must come before the options")
    return options.workflow, given_in(options, options.workflow)
