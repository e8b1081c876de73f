"""`run`, `plan` and `clean`, for a saved workflow or a Python file with a `build_workflow` function."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from bioimageflow_nb.cli.inputs import add_inputs, given_in, unset_in
from bioimageflow_nb.cli.status import DONE, OUTDATED, report_failures
from bioimageflow_nb.core.text.secrets import concealed

if TYPE_CHECKING:
    from bioimageflow_nb.workflow.workflow import Workflow

_FILE = "a workflow saved with wf.export(), or a .py file that defines build_workflow()"


def add_options(parser: argparse.ArgumentParser, command: str, arguments: list[str]) -> None:
    """The workflow's own inputs are options too, so its file, the first of `arguments`, is loaded here."""
    add = parser.add_argument
    parser.usage = "%(prog)s FILE [options]"
    add("file", metavar="FILE", help=_FILE)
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
    parser.set_defaults(workflow=None)
    if arguments and not arguments[0].startswith("-"):
        early = argparse.ArgumentParser(parser.prog, parser.usage, add_help=False, allow_abbrev=False)
        early.add_argument("--results")
        workflow = _load(Path(arguments[0]), early.parse_known_args(arguments)[0].results)
        parser.set_defaults(workflow=workflow)
        add_inputs(parser, workflow)


def run(options: argparse.Namespace) -> int:
    from bioimageflow_nb.store import OutputView
    from bioimageflow_nb.widgets.run.terminal import ProgressBars

    workflow, inputs, bars = options.workflow, given_in(options), ProgressBars()
    if options.workers is not None:
        workflow.max_workers = options.workers
    if options.export:
        workflow.output_view = OutputView(options.export)
    if not options.quiet:
        workflow.subscribe(bars)
    try:
        result = workflow.compute(
            *options.target, inputs=inputs, on_error="continue" if options.keep_going else "raise"
        )
    except Exception as error:
        if not (options.keep_going or workflow.failures.empty):
            error.add_note("Finished rows are kept. With --keep-going, the other rows run too.")
        elif unset := unset_in(options):
            error.add_note(f"No value was given for {', '.join(unset)}.")
        raise
    finally:
        bars._close()
        workflow.close()
    if not options.quiet:
        for table in result.values() if isinstance(result, dict) else [result]:
            if not table.empty:
                print(concealed(table.to_string(max_rows=10)))
        print(f"Results: {workflow.storage_path}")
    return report_failures(workflow)


def plan(options: argparse.Namespace) -> int:
    from bioimageflow_nb.engine.planning.plan import ALWAYS_RUNS

    found = options.workflow.plan(inputs=given_in(options))
    print(concealed(str(found)))
    is_current = all(entry.cached or entry.skipped or entry.reason == ALWAYS_RUNS for entry in found.values())
    return OUTDATED if options.check and not is_current else DONE


def clean(options: argparse.Namespace) -> int:
    keep = {"keep_runs": options.keep_runs, "keep_others": not options.others}
    print(options.workflow.clean(dry_run=options.dry_run, inputs=given_in(options), **keep))
    return DONE


def _load(path: Path, results: str | None) -> "Workflow":
    from bioimageflow_nb.store.outputs.user_files import local_path
    from bioimageflow_nb.workflow.workflow import Workflow

    path, store = local_path(path), results and local_path(results)
    if not path.exists():
        raise FileNotFoundError(f"There is no file {path.absolute()}. FILE is {_FILE}.")
    if path.is_dir() or path.suffix == ".ipynb":
        kind = "folder" if path.is_dir() else "notebook"
        raise ValueError(f"{path} is a {kind}. FILE is {_FILE}.")
    return (Workflow.from_python if path.suffix == ".py" else Workflow.load)(path, storage_path=store)
