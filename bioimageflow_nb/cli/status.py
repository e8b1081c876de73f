"""The exit statuses. 2, for a wrong option, is argparse's."""

import sys
from typing import TYPE_CHECKING

from bioimageflow_nb.core.text.secrets import concealed

if TYPE_CHECKING:
    from bioimageflow_nb.workflow.workflow import Workflow

DONE, FAILED, INCOMPLETE, OUTDATED, INTERRUPTED = 0, 1, 3, 4, 130


def report_failures(workflow: "Workflow") -> int:
    """Rows that failed alike share a line."""
    failures = workflow.failures
    for (node, error), alike in failures.groupby(["node", "error"], sort=False):
        print(concealed(f"Failed: {', '.join(alike['row'])} in {node}: {error}"), file=sys.stderr)
    return DONE if failures.empty else INCOMPLETE
