"""What can stop a run, apart from a tool's own exceptions."""


class DisabledNodeError(RuntimeError):
    """Every node that was asked for is disabled, or downstream of one that is."""


class WorkflowCancelledError(RuntimeError):
    """The run was cancelled. The rows that had finished are kept."""


class EnvironmentMismatchError(ValueError):
    """Two tools give one environment name to different dependencies."""


class InputChangedError(RuntimeError):
    """An input file changed while the workflow was using it."""
