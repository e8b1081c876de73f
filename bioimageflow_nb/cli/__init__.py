"""The `bioimageflow-nb` command."""

import argparse
import io
import signal
import sys
import traceback
import warnings
from collections.abc import Sequence
from importlib.metadata import version

from bioimageflow_nb.cli import demo, tutorials, workflows
from bioimageflow_nb.cli.status import FAILED, INTERRUPTED
from bioimageflow_nb.core.text.secrets import concealed

__all__ = ["main"]


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns the exit status."""
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A pipe on Windows cannot encode the plan's "→".
    # A scheduler ends a job with SIGTERM, which should wind the run down as Ctrl-C does.
    former = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with warnings.catch_warnings(action="default", category=UserWarning):
            warnings.filterwarnings("ignore", ".*see wf.failures")
            warnings.showwarning = lambda message, *_, **__: print(concealed(f"Warning: {message}"), file=sys.stderr)
            options = _options(arguments)
            return options.action(options)
    except KeyboardInterrupt:
        print("\nInterrupted. Finished images are kept: run the same command to go on.", file=sys.stderr)
        return INTERRUPTED
    except Exception as error:
        describe = traceback.format_exception if "--traceback" in arguments else traceback.format_exception_only
        text = "".join(describe(error)).removeprefix(f"{type(error).__module__}.")
        print(concealed(text), end="", file=sys.stderr)
        return FAILED
    finally:
        signal.signal(signal.SIGTERM, former)


def _options(arguments: list[str]) -> argparse.Namespace:
    """A slip is answered with the usage of its own command, and no command with the list of them."""
    options, unknown = _parser(arguments).parse_known_args(arguments or ["--help"])
    if "workflow" in options and options.workflow is None:
        options.parser.error("FILE must come before the options")
    if unknown:
        options.parser.error(f"unrecognized arguments: {concealed(' '.join(unknown))}. Add --help to list the options.")
    return options


def _parser(arguments: list[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="bioimageflow-nb", description="Cached bioimage analysis workflows.")
    parser.add_argument("--version", action="version", version=f"%(prog)s {version('bioimageflow-nb')}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, action, summary in (
        ("run", workflows.run, "run what is not cached"),
        ("plan", workflows.plan, "say what would run, and why"),
        ("clean", workflows.clean, "free a workflow's old results"),
        ("demo", demo.run, "find and measure the nuclei in a folder of images"),
        ("tutorials", tutorials.run, "copy the tutorial notebooks into a folder"),
    ):
        command = commands.add_parser(name, help=summary, description=f"{summary.capitalize()}.", allow_abbrev=False)
        command.set_defaults(action=action, parser=command)
        command.add_argument("--traceback", action="store_true", help="show where in the code an error arose")
        if name == "demo":
            demo.add_options(command)
        elif name == "tutorials":
            tutorials.add_options(command)
        else:
            workflows.add_options(command, name, arguments[1:] if arguments[:1] == [name] else [])
    return parser
